"""`jmlcc predict`."""

from pathlib import Path

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float

from .._wording import counted, listed, quoted
from ..data import Layout, class_label, escaped, join_tags, most_specific, path_parts
from ..evaluation import predict_with_scores
from ..preprocessing import HostMatrix
from ._options import Deciding, LossChoice
from ._outputs import Outputs
from ._query import Job, OutputColumns, hierarchy_of, note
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
    job = Job.open(path, argument, reading, known, outputs, out)
    if deciding.needs_distribution and not hasattr(job.model, "top_label_sets"):
        raise ValueError(
            f"{deciding.needs_distribution} needs the probabilities of whole label sets, which "
            f"{path} does not give. Fit a method such as pcc or collective, and no SVM."
        )
    if deciding.most_specific and not hierarchy_of(job.model, job.layout):
        raise ValueError(
            f"--most-specific is for a hierarchy, and {path} has none. Fit with --path-separator, "
            "--levels, --taxonomy or --constraints."
        )
    if deciding.label_sets or deciding.coverage is not None:
        _write_label_sets(job, deciding)
    else:
        _write_predictions(job, deciding)


def _write_predictions(job: Job, deciding: Deciding) -> None:
    """Ids, then the predicted labels in the training file's form, then a score for each.

    Sparse labels come as one column of tags, with no scores.
    """
    model = job.model
    X = job.data.X
    layout = job.layout
    costs = _costs(deciding.costs, layout.labels) if deciding.costs else None
    loss = LossChoice.hamming if costs else deciding.loss
    if layout.sparse_labels and deciding.abstain_below is None:
        found = scipy.sparse.csr_array(
            model.predict(X, loss.value, costs=costs, top_k=deciding.top_k)
        )
        ids = job.id_column(np.arange(len(found.indptr) - 1))
        return job.write([ids, _tag_column(job, deciding, found)], "prediction")
    decision = {"costs": costs, "top_k": deciding.top_k} if costs or deciding.top_k else None
    answers = predict_with_scores(model, X, loss.value, decision, **job.context)
    scores = []
    if answers.scores is not None:
        kind = "P" if hasattr(model, "predict_proba") else "score"
        names = (f"{kind}({name})" for name in layout.labels)
        scores += zip(names, answers.scores.T, strict=True)

    doubtful = np.zeros(len(answers.labels), bool)
    if deciding.abstain_below is not None:
        confidence = np.exp(model.log_prob(X, answers.labels, **job.context))
        doubtful = confidence < deciding.abstain_below
        scores.append(("confidence", confidence))
    # A doubtful row shows only what is known.
    known = job.context.get("known", np.full(answers.labels.shape, np.nan))
    hidden = doubtful[:, None] & np.isnan(known)
    labels = _label_columns(job, deciding, answers.labels, hidden)
    job.write([job.id_column(np.arange(len(answers.labels))), *labels, *scores], "prediction")
    if deciding.abstain_below is not None:
        note(f"Abstained on {doubtful.sum():,} of {counted(len(doubtful), 'row')}.")
    if answers.uncertified:
        note(f"Not proven the most probable: {counted(answers.uncertified, 'label set')}.")
    if answers.sampled:
        note("The probabilities are approximate: they were estimated from samples.")


def _write_label_sets(job: Job, deciding: Deciding) -> None:
    """A line for each of a row's label sets, best first."""
    model = job.model
    X = job.data.X
    d = len(job.layout.labels)
    if deciding.label_sets:
        top = model.top_label_sets(X, min(deciding.label_sets, 2**d), **job.context)
        possible = top.log_prob > -np.inf
        sizes = possible.sum(1)
        labels = top.labels[possible]
        probabilities = np.exp(top.log_prob[possible])
        n_unsure = int((~top.certified).sum())
        flags = []
        summary = n_unsure and f"Not proven the most probable: {counted(n_unsure, 'list')}."
    else:
        if "known" in job.context and "graph" not in job.context:
            raise ValueError("--coverage was calibrated with no label known. Leave out --known.")
        limit = deciding.max_sets
        sets = model.prediction_sets(X, deciding.coverage, max_sets=limit, **job.context)
        sizes = sets.sizes
        labels = np.vstack(sets.labels)
        probabilities = np.hstack(sets.probabilities)
        flags = [("cut_short", sets.cut_short.repeat(sizes).astype(int))]
        summary = f"The lists have {sizes.mean():.1f} label sets on average."
    rows = np.arange(len(sizes)).repeat(sizes)
    rank = 1 + np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows]
    columns = [job.id_column(rows), ("rank", rank)]
    columns += _label_columns(job, deciding, labels, hidden=np.zeros(labels.shape, bool))
    job.write([*columns, ("probability", probabilities), *flags], "label set")
    if summary:
        note(summary)


def _label_columns(
    job: Job, deciding: Deciding, labels: Float[np.ndarray, "n d"], hidden: Bool[np.ndarray, "n d"]
) -> OutputColumns:
    """A column for each label or for each level, or one of tags, with ? for what is `hidden`."""
    layout = job.layout
    if layout.tags or deciding.most_specific:
        name, tags = _tag_column(job, deciding, labels)
        return [(name, np.where(hidden.any(1), UNKNOWN, np.array(tags, object)))]
    if layout.levels:
        return _level_columns(layout, labels, hidden)
    cells = np.where(hidden, UNKNOWN, np.where(labels == 1, "1", "0"))
    columns = dict(enumerate(zip(layout.labels, cells.T, strict=True)))
    for target, classes in layout.targets.items():
        first = (layout.aliases or layout.labels).index(class_label(target, classes[0]))
        part = slice(first, first + len(classes))
        chosen = _class_cells(np.array(classes, object), labels[:, part], hidden[:, part])
        columns[first] = (target, chosen)
        for place in range(first + 1, part.stop):
            del columns[place]
    return list(columns.values())


def _tag_column(job: Job, deciding: Deciding, labels: HostMatrix) -> tuple[str, list[str]]:
    layout = job.layout
    if deciding.most_specific:
        labels = most_specific(labels, hierarchy_of(job.model, layout))
    present = scipy.sparse.csr_array(labels == 1).sorted_indices()
    rows = np.split(present.indices, present.indptr[1:-1])
    tags = join_tags([layout.labels[label] for label in row] for row in rows)
    return layout.tags or "labels", tags


def _level_columns(
    layout: Layout, labels: Float[np.ndarray, "n d"], hidden: Bool[np.ndarray, "n d"]
) -> OutputColumns:
    """Each part of a row's path in the column of its level, which is blank past the path's end."""
    paths = [path_parts(label, layout.path_separator or "") for label in layout.labels]
    last_parts = np.array([path[-1] for path in paths], object)
    depths = np.array(list(map(len, paths)))
    columns = []
    for depth, level in enumerate(layout.levels, 1):
        at_level = depths == depth
        cells = _class_cells(last_parts[at_level], labels[:, at_level], hidden[:, at_level])
        columns.append((level, cells))
    return columns


def _class_cells(
    classes: np.ndarray, labels: Float[np.ndarray, "n c"], hidden: Bool[np.ndarray, "n c"]
) -> np.ndarray:
    """Each row's class. Only --top-k can give a row several."""
    chosen = np.array([escaped("|".join(classes[row == 1])) for row in labels], object)
    return np.where(hidden.any(1), UNKNOWN, chosen)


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
