"""Why a fitted estimator gives a label: its coefficients, and each row's terms."""

from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import logit

from .. import explanation
from .._wording import listed

CHUNK_ROWS = 2048
MAX_LINES = 20_000_000
MAX_NODE_PREDICTIONS = 50_000_000
NEARLY_SURE = 1 - 1e-6
"""Above this, a float32 probability no longer tells log-odds apart."""


class Explanations:
    """Both methods give data frames in the user's own names and units."""

    def coefficients(self: Any) -> pd.DataFrame:
        """A linear model's weights on the log-odds: a row for each term, a column for each label.

        A column's weight is per unit of that column, and a word's per unit of its TF-IDF weight.
        With several experts, the columns are pairs of an expert and a label. If the model gives
        all rows one length, the weights are for a row of that `attrs["row_length"]`.
        """
        model = self.model_
        if (experts := explanation.linear_models(model)) is None:
            raise ValueError("This model is not linear, so it has no coefficients. Use explain(X).")
        about = self._encoder, label_names(self), model if hasattr(model, "local") else None
        return explanation.coefficient_table(experts, *about)

    def explain(
        self: Any,
        X: Any = None,
        known: Any = None,
        *,
        graph: Any = None,
        rows: Any = None,
        labels: Any = None,
        top: int | None = None,
    ) -> pd.DataFrame:
        """What each column, category, word, label and neighbour adds to each label's log-odds.

        The frame has the columns `row`, `label`, `kind`, `term`, `value` and `contribution`. The
        contributions to one label of one row sum to its log-odds, or to an SVM's margin.

        `attrs["method"]` is `"exact"` for one linear expert on a table, whose log-odds are given
        the label's predicted parents. For any other model it is `"occlusion"`: a term contributes
        what the log-odds of `predict_proba` lose when it alone is absent.

        Args:
            X: The rows, as for `predict`.
            known: Labels to hold fixed. They explain the others, and are not explained.
            graph: The graph, for a `CollectiveClassifier`.
            rows: Which rows or nodes to explain, by name if they have names. By default all.
            labels: Which labels to explain, by name if they have names. By default all.
            top: Keep this many of the largest terms of each row and label, and sum the rest.
        """
        if top is not None and not (isinstance(top, Integral) and top >= 1):
            raise ValueError(f"top is a whole number from 1 up, not {top!r}.")
        if self._network is not None:
            raise ValueError("An encoder's inputs are not columns or words, so there are no terms.")
        question, names = self._question(X, known, graph), label_names(self)
        n = len(question.known)
        row_names = pd.RangeIndex(n) if question.index is None else question.index
        wanted = np.zeros(question.known.shape, bool)
        wanted[np.ix_(_picked(rows, row_names, "row"), _picked(labels, names, "label"))] = 1
        wanted &= np.isnan(question.known)
        if len(asked := np.flatnonzero(wanted.any(1))) == 0:
            raise ValueError("There is nothing to explain: every label asked about is in known.")
        if rows is None and _network(question):
            _refuse_a_large_graph(question, len(asked))

        method, terms_of = _method(self, question, row_names)
        tables = []
        for some in np.split(asked, range(CHUNK_ROWS, len(asked), CHUNK_ROWS)):
            tables.append(explanation.tabulate(terms_of(some), wanted, top, row_names, names))
            if len(tables[0]) * len(asked) > MAX_LINES * CHUNK_ROWS:
                raise ValueError(
                    f"This explanation would have over {MAX_LINES:,} lines. Narrow it with rows=, "
                    "labels= or top=."
                )
        table = pd.concat(tables, ignore_index=True)
        table.attrs["method"] = method
        return table


def _method(
    estimator: Any, question: Any, row_names: pd.Index
) -> tuple[str, Callable[[np.ndarray], explanation.Terms]]:
    """The name of the method that suits a model, and a function from some rows to their terms."""
    features = explanation.Features(estimator._encoder, question.given_X)
    names, known, network = label_names(estimator), question.known, _network(question)
    experts = None if network else explanation.linear_models(estimator.model_)
    if experts is not None and len(experts) == 1 and estimator._rules is None:
        model, predicted = experts[0], estimator._best_labels(question)
        return "exact", partial(explanation.exact_terms, model, features, predicted, names)
    estimator._scores(question)  # This names a row that has no answer, which its copies would not.
    about = partial(_log_odds, estimator), features, known, names
    if network is None:
        return "occlusion", partial(explanation.occlude_on_table, *about)
    return "occlusion", partial(explanation.occlude_on_graph, *about, network.edges, row_names)


def _network(question: Any) -> Any:
    return getattr(question, "network", None)


def _refuse_a_large_graph(question: Any, n_asked: int) -> None:
    terms = (question.X != 0).sum() + sum(A.nnz for A in question.network.edges)
    if n_asked * terms > MAX_NODE_PREDICTIONS:
        raise ValueError(
            "Each term of each node takes a run over the whole graph, which is too many for all "
            f"{n_asked:,} nodes. Choose some with rows=."
        )


def _log_odds(estimator: Any, X: Any, known: Any, graph: Any = None) -> Float[np.ndarray, "n d"]:
    """The estimator's own answer, with a column for each label even of a single target."""
    n, d = known.shape
    if not hasattr(estimator, "predict_proba"):
        return estimator.decision_function(X, known, graph=graph).reshape(n, d)
    return logit(estimator.predict_proba(X, known, graph=graph)[:, -d:].clip(1e-38, NEARLY_SURE))


def label_names(estimator: Any) -> list[Any]:
    """What explanations call the labels. A single target goes by its second class."""
    targets = estimator._fitted()._targets
    if targets.classes is not None:
        return targets.classes[-1:].tolist()
    return targets.format.names or list(range(targets.format.n_labels))


def _picked(chosen: Any, names: Any, noun: str) -> Int[np.ndarray, " some"]:
    """The positions of one name or several."""
    names = pd.Index(names, tupleize_cols=False)
    if chosen is None:
        return np.arange(len(names))
    is_one = isinstance(chosen, str | tuple) and chosen in names
    chosen = [chosen] if is_one or not isinstance(chosen, Iterable) else chosen
    chosen = [chosen] if isinstance(chosen, str) else list(chosen)
    if chosen and all(isinstance(each, bool | np.bool) for each in chosen):
        if len(chosen) != len(names):
            raise ValueError(f"There are {len(names)} {noun}s, but the mask has {len(chosen)}.")
        return np.flatnonzero(chosen)
    if missing := [each for each in chosen if each not in names]:
        raise ValueError(f"There is no {noun} {listed(missing)}. They are {listed(names)}.")
    return np.flatnonzero(names.isin(chosen))
