"""Why a fitted estimator gives a label: its coefficients, and each row's terms."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Int

from .. import explanation
from .._alignment import RowNames
from .._inputs import FeaturesLike, GraphLike, LabelsLike
from .._wording import listed
from ..models import Model
from ._encoders import CutTextWarning
from ._fitted import FittedMixin
from ._parameters import check_count
from ._queries import Query

CHUNK_ROWS = 2048
MAX_LINES = 20_000_000
MAX_NODE_PREDICTIONS = 50_000_000

NamesOrMask = Hashable | Iterable[Hashable]
"""One name, several, or a mask."""


class Explanations(FittedMixin):
    """Both methods give data frames in the user's own names and units."""

    def coefficients(self) -> pd.DataFrame:
        """A linear model's weights on the log-odds: a row for each term, a column for each label.

        A column's weight is per unit of that column, and a word's per unit of its TF-IDF weight.
        With several experts, the columns are pairs of an expert and a label. If the model gives
        all rows one length, the weights are for a row of that `attrs["row_length"]`. Any
        weight of the empty label set is in `attrs["empty_set_weight"]`.
        """
        model = self.model_
        if self._embedder.reads_text:
            raise ValueError("Words act through the encoder, and have no weights. Use explain(X).")
        experts = explanation.linear_models(model)
        if experts is None:
            raise ValueError("This model is not linear, so it has no coefficients. Use explain(X).")
        on_graph = None if isinstance(model, Model) else model
        edge_types = getattr(self, "edge_types_", None)
        names = explained_labels(self)
        return explanation.coefficient_table(experts, self._encoder, names, on_graph, edge_types)

    def explain(
        self,
        X: FeaturesLike | None = None,
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
        rows: NamesOrMask = None,
        labels: NamesOrMask = None,
        top: int | None = None,
    ) -> pd.DataFrame:
        """What each column, category, word, label and neighbour adds to each label's log-odds.

        The frame has the columns `row`, `label`, `kind`, `term`, `value` and `contribution`. The
        contributions to one label of one row sum to its log-odds, or to an SVM's margin.

        `attrs["method"]` is `"exact"` for one linear expert on a table, whose log-odds are given
        the predicted labels before it. For any other model it is `"occlusion"`: a term contributes
        what the log-odds of `predict_proba` lose when it alone is absent.

        Args:
            X: The rows, as for `predict`.
            known: Labels to hold fixed. They explain the others, and are not explained.
            graph: The graph, for a `CollectiveClassifier`.
            rows: Which rows or nodes to explain, by name if they have names. By default all.
            labels: Which labels to explain, by name if they have names. By default all.
            top: Keep this many of the largest terms of each row and label, and sum the rest.
        """
        if top is not None:
            check_count("top", top)
        if self._embedder.replaces_rows:
            raise ValueError("An encoder's inputs are not columns or words, so there are no terms.")
        query = self._query(X, known, graph)
        names = explained_labels(self)
        row_names = query.row_names
        wanted = np.zeros(query.known.shape, bool)
        wanted[np.ix_(_picked(rows, row_names, "row"), _picked(labels, names, "label"))] = 1
        wanted &= np.isnan(query.known)
        if len(chosen := np.flatnonzero(wanted.any(1))) == 0:
            raise ValueError("There is nothing to explain: every label asked about is in known.")
        if rows is None and query.edges:
            _refuse_a_large_graph(query, len(chosen))

        method, terms_of = _method(self, query)
        tables = []
        for some in np.split(chosen, range(CHUNK_ROWS, len(chosen), CHUNK_ROWS)):
            tables.append(explanation.tabulate(terms_of(some), wanted, top, row_names, names))
            if len(tables[0]) * len(chosen) > MAX_LINES * CHUNK_ROWS:
                raise ValueError(
                    f"This explanation would have over {MAX_LINES:,} lines. Narrow it with rows=, "
                    "labels= or top=."
                )
        table = pd.concat(tables, ignore_index=True)
        table.attrs["method"] = method
        return table


def _method(
    estimator: FittedMixin, query: Query
) -> tuple[str, Callable[[np.ndarray], explanation.Terms]]:
    """The name of the method that suits a model, and a function from some rows to their terms."""
    is_embedded = estimator._embedder.reads_text
    features = explanation.NamedFeatures(estimator._encoder, query.given_X, every_word=is_embedded)
    names = explained_labels(estimator)
    experts = None if query.edges or is_embedded else explanation.linear_models(estimator.model_)
    if experts is not None and len(experts) == 1 and estimator._rules is None:
        predicted = query.best_labels()
        return "exact", partial(explanation.exact_terms, experts[0], features, predicted, names)
    query.scores()  # This names a row that has no answer, which its copies would not.

    def log_odds(
        X: FeaturesLike, known: np.ndarray, graph: GraphLike | None, rows: np.ndarray
    ) -> np.ndarray:
        # The query has said how many texts are cut, and these are only copies of them.
        with warnings.catch_warnings(action="ignore", category=CutTextWarning):
            return estimator._query(X, known, graph).log_odds(rows)

    def occluded(rows: np.ndarray) -> explanation.Terms:
        if not query.edges:
            return explanation.occlude_on_table(log_odds, features, query.known, names, rows)
        return explanation.occlude_on_graph(
            log_odds, features, query.known, names, query.edges, query.row_names, rows
        )

    return "occlusion", occluded


def _refuse_a_large_graph(query: Query, n_chosen: int) -> None:
    terms = sum(len(each.nonzero()[0]) for each in (query.X, *query.edges))
    if n_chosen * terms > MAX_NODE_PREDICTIONS:
        raise ValueError(
            "Each term of each node takes a run over the whole graph, which is too many for all "
            f"{n_chosen:,} nodes. Choose some with rows=."
        )


def explained_labels(estimator: FittedMixin) -> list[Hashable]:
    """What explanations call the labels. A single target goes by its second class."""
    targets = estimator._fitted()._targets
    if targets.classes is not None:
        return targets.classes[-1:].tolist()
    return targets.format.names or list(range(targets.format.n_labels))


def _picked(
    chosen: NamesOrMask, names: pd.Index | Sequence[Hashable], noun: str
) -> Int[np.ndarray, " some"]:
    """The positions of one name or several."""
    names = pd.Index(names, tupleize_cols=False)
    if chosen is None:
        return np.arange(len(names))
    if isinstance(chosen, pd.Series) and pd.api.types.is_bool_dtype(chosen):
        chosen = RowNames(X=names.to_series()).align(chosen, f"{noun}s")
    is_one = isinstance(chosen, str) or (isinstance(chosen, tuple) and chosen in names)
    several = list(chosen) if isinstance(chosen, Iterable) and not is_one else [chosen]
    if several and all(isinstance(each, bool | np.bool) for each in several):
        if len(several) != len(names):
            raise ValueError(f"There are {len(names)} {noun}s, but the mask has {len(several)}.")
        return np.flatnonzero(np.array(several))
    if missing := [each for each in several if each not in names]:
        raise ValueError(f"There is no {noun} {listed(missing)}. They are {listed(names)}.")
    return np.flatnonzero(names.isin(several))
