"""`jmlcc predict`."""

from pathlib import Path

import numpy as np
import scipy.sparse

from .._wording import counted, listed, quoted
from ..data import Layout, class_label, escaped, join_tags
from ..evaluation import predict_with_scores
from ._options import Deciding, Loss
from ._outputs import Outputs
from ._query import Columns, Query, note
from ._reading import Reading

UNKNOWN = "?"


def predict_and_write(
    path: Path,
    argument: str,
    reading: Reading,
    deciding: Deciding,
    known: bool,
    outputs: Outputs,
    out: Path | None,
) -> None:
    query = Query.open(path, argument, reading, known, outputs, out)
    if deciding.needs_distribution and not hasattr(query.model, "top_label_sets"):
        raise ValueError(
            f"{deciding.needs_distribution} needs the probabilities of whole label sets, which "
            f"{path} does not give. Fit a method such as pcc or collective, and no SVM."
        )
    if deciding.label_sets or deciding.coverage is not None:
        _write_label_sets(query, deciding)
    else:
        _write_predictions(query, deciding)


def _write_predictions(query: Query, deciding: Deciding) -> None:
    """Ids, then the predicted labels in the training file's form, then a score for each.

    Sparse labels come as one column of tags, with no scores.
    """
    model, X, layout = query.model, query.data.X, query.layout
    costs = _costs(deciding.costs, layout.labels) if deciding.costs else None
    loss = Loss.hamming if costs else deciding.loss
    if layout.sparse_labels and deciding.abstain_below is None:
        found = scipy.sparse.csr_array(
            model.predict(X, loss.value, costs=costs, top_k=deciding.top_k)
        )
        rows = np.split(found.indices, found.indptr[1:-1])
        tags = join_tags([layout.labels[label] for label in row] for row in rows)
        columns = [query.id_column(np.arange(len(rows))), (layout.tags or "labels", tags)]
        return query.write(columns, "prediction")
    decision = {"costs": costs, "top_k": deciding.top_k} if costs or deciding.top_k else None
    answers = predict_with_scores(model, X, loss.value, decision, **query.context)
    labels, scores = _label_columns(layout, answers.labels), []
    if answers.scores is not None:
        kind = "P" if hasattr(model, "predict_proba") else "score"
        names = (f"{kind}({name})" for name in layout.labels)
        scores += zip(names, answers.scores.T, strict=True)

    doubtful = None
    if deciding.abstain_below is not None:
        confidence = np.exp(model.log_prob(X, answers.labels, **query.context))
        doubtful = confidence < deciding.abstain_below
        labels = _label_columns(layout, answers.labels, doubtful, query.context.get("known"))
        scores.append(("confidence", confidence))
    query.write([query.id_column(np.arange(len(answers.labels))), *labels, *scores], "prediction")
    if doubtful is not None:
        note(f"Abstained on {doubtful.sum():,} of {counted(len(doubtful), 'row')}.")
    if answers.uncertified:
        note(f"Not proven the most probable: {counted(answers.uncertified, 'label set')}.")
    if answers.sampled:
        note("The probabilities are approximate: they were estimated from samples.")


def _write_label_sets(query: Query, deciding: Deciding) -> None:
    """A line for each of a row's label sets, best first."""
    model, X, d = query.model, query.data.X, len(query.layout.labels)
    if deciding.label_sets:
        top = model.top_label_sets(X, min(deciding.label_sets, 2**d), **query.context)
        possible = top.log_prob > -np.inf
        sizes = possible.sum(1)
        labels = top.labels[possible]
        probabilities = np.exp(top.log_prob[possible])
        n_unsure, flags = int((~top.certified).sum()), []
        summary = n_unsure and f"Not proven the most probable: {counted(n_unsure, 'list')}."
    else:
        if "known" in query.context and "graph" not in query.context:
            raise ValueError("--coverage was calibrated with no label known. Leave out --known.")
        limit = deciding.max_sets
        sets = model.prediction_sets(X, deciding.coverage, max_sets=limit, **query.context)
        sizes = sets.sizes
        labels = np.vstack(sets.labels)
        probabilities = np.hstack(sets.probabilities)
        flags = [("cut_short", sets.cut_short.repeat(sizes).astype(int))]
        summary = f"The lists have {sizes.mean():.1f} label sets on average."
    rows = np.arange(len(sizes)).repeat(sizes)
    rank = 1 + np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows]
    columns = [query.id_column(rows), ("rank", rank), *_label_columns(query.layout, labels)]
    query.write([*columns, ("probability", probabilities), *flags], "label set")
    if summary:
        note(summary)


def _label_columns(
    layout: Layout,
    labels: np.ndarray,
    doubtful: np.ndarray | bool = False,
    known: np.ndarray | None = None,
) -> Columns:
    """A column for each label, or one of tags. A `doubtful` row shows only what is `known`."""
    hidden = np.zeros(labels.shape, bool) | np.reshape(doubtful, (-1, 1))
    hidden &= True if known is None else np.isnan(known)
    if layout.tags:
        names = np.array(layout.labels, object)
        tags = np.array(join_tags(names[row == 1].tolist() for row in labels), object)
        return [(layout.tags, np.where(hidden.any(1), UNKNOWN, tags))]
    cells = np.where(hidden, UNKNOWN, np.where(labels == 1, "1", "0"))
    columns = dict(enumerate(zip(layout.labels, cells.T, strict=True)))
    for target, classes in layout.targets.items():
        first = (layout.aliases or layout.labels).index(class_label(target, classes[0]))
        part = slice(first, first + len(classes))
        # Only --top-k can give a row several classes, or none.
        names = np.array(classes, object)
        chosen = np.array([escaped("|".join(names[row == 1])) for row in labels[:, part]], object)
        columns[first] = target, np.where(hidden[:, part].any(1), UNKNOWN, chosen)
        for place in range(first + 1, part.stop):
            del columns[place]
    return list(columns.values())


def _costs(given: list[str], labels: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """`FP,FN` is for every label, and `LABEL=FP,FN` for one, whichever comes first."""
    costs = np.ones((len(labels), 2))
    for text in sorted(given, key=lambda text: "=" in text):
        label, is_named, numbers = text.rpartition("=")
        if is_named and label not in labels:
            raise ValueError(f"--costs: {quoted(label)} is not among the labels {listed(labels)}.")
        try:
            false_positive, false_negative = map(float, numbers.split(","))
        except ValueError:
            raise ValueError(
                "--costs takes the cost of a wrong label and of a missed one, as in 1,5 or "
                f"{labels[0]}=1,5, and not {quoted(text)}."
            ) from None
        costs[labels.index(label) if is_named else slice(None)] = false_positive, false_negative
    return costs[:, 0], costs[:, 1]
