"""Finding the labels that are most likely wrong."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

from .._inputs import ColumnLike, FeaturesLike, GraphLike, LabelsLike
from ..estimators import MultiLabelEstimator, Progress
from ..fitting import find_groups
from ..preprocessing import Encoder
from ._arguments import read_arguments
from ._examples import Examples
from ._folds import Fold
from ._noise import probability_wrong
from ._stratification import check_folds
from ._trial import by_position, fit_on, uses_graph


def audit(
    estimator: MultiLabelEstimator,
    X: FeaturesLike | None,
    Y: LabelsLike,
    *,
    graph: GraphLike | None = None,
    groups: ColumnLike | None = None,
    folds: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """Every known label with the probability that it is wrong, the likeliest first.

    Each is scored by a copy of the estimator that was fitted without its row, given the features
    and the row's other labels. The probabilities allow for a rate of wrong labels, which is
    estimated, so their sum is about the number that are wrong.

    Parameters:
        estimator: Any of jmlcc's. It need not be fitted, and is not changed.
        X: The features, in any form that `fit` takes, and `Y` the labels.
        graph: The graph, for a `CollectiveClassifier`.
        groups: Rows of one group are held out together, as the copies of a row always are.
        folds: How many copies of the estimator to fit.
        seed: The seed of the folds.

    Returns:
        A frame of `row`, `label`, `given` and `probability`. Rows and labels go by name, or by
        position where they have none.
    """
    if not isinstance(estimator, MultiLabelEstimator):
        raise ValueError(
            f"audit takes a jmlcc estimator, not {estimator!r}. For another library's classifier, "
            "give BinaryRelevance(conditional=it)."
        )
    data, _, _, names = read_arguments((X, Y), None, graph, groups, None, [estimator])
    table = audit_examples(estimator, data, folds, seed)
    return (
        table if names is None else table.assign(row=names.take(table["row"].to_numpy()).to_list())
    )


def audit_examples(
    estimator: MultiLabelEstimator, data: Examples, folds: int, seed: int
) -> pd.DataFrame:
    """`audit`, with the rows by position."""
    if uses_graph(estimator) != (data.graph is not None):
        raise ValueError("A CollectiveClassifier needs a graph, and no other estimator takes one.")
    labels = data.label_names or list(range(data.Y.shape[1]))
    against = _out_of_fold(by_position(estimator, labels), data, folds, seed)
    row, label = np.nonzero(~np.isnan(data.Y))
    given, against = data.Y[row, label] == 1, against[row, label]
    probability = probability_wrong(against, given)
    order = np.lexsort((-against, -probability))
    named = pd.Index(labels, tupleize_cols=False)[label]
    columns = {"row": row, "label": named, "given": given.astype(int), "probability": probability}
    return pd.DataFrame({name: values[order] for name, values in columns.items()})


def _out_of_fold(
    estimator: object, data: Examples, folds: int, seed: int
) -> Float[np.ndarray, "n d"]:
    labelled = np.flatnonzero(~np.isnan(data.Y).all(1))
    groups = _groups(data)[labelled]
    check_folds(folds, len(np.unique(groups)), "labelled rows or groups")
    against, progress = np.zeros(data.Y.shape), Progress("audit", folds, "folds")
    splitter = GroupKFold(folds, shuffle=True, random_state=seed)
    for train, test in splitter.split(labelled, groups=groups):
        fold, fitted = Fold.within(data, labelled[train], labelled[test]), clone(estimator)
        assert isinstance(fitted, MultiLabelEstimator)
        fit_on(fitted, fold.train)
        known = None if data.graph is None else fold.query.Y
        query = fitted._query(fold.query.X, known, data.graph)
        against[labelled[test]] = query.flip_odds(fold.truth_by_row())[fold.scored]
        progress.advance()
    return against


def _groups(data: Examples) -> np.ndarray:
    """A copy of a row in training would vouch for its labels, right or wrong."""
    is_table = data.graph is None and len(getattr(data.X, "shape", ())) == 2
    if data.groups is not None or not is_table:
        return np.arange(len(data.Y)) if data.groups is None else data.groups
    X = Encoder.fit(data.X).transform(data.X)
    return np.asarray(find_groups(X, data.Y, np.ones(len(data.Y)), None))
