"""What an estimator may see of each fold, kept apart from the labels it is scored on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from ..data import Dataset
from ..data._dataset import in_order

Rows = Int[np.ndarray, " rows"]


@dataclass(frozen=True)
class Fold:
    """One round of training and testing.

    Attributes:
        train: What to fit on.
        query: What to predict. Its `Y` holds only labels that the estimator may be told.
        scored: The rows of `query` that count.
        truth: The labels of those rows.
        groups: The group of each row of `train`, as a number.
    """

    train: Dataset
    query: Dataset
    scored: Rows
    truth: Float[np.ndarray, "rows d"]
    groups: Rows | None = None

    @classmethod
    def between(cls, train: Dataset, test: Dataset, groups: Rows | None = None) -> Self:
        """Train on one data set, and test on another, of which no label is known."""
        if len(train.edge_types) != len(test.edge_types):
            raise ValueError("The training and test data must have the same types of edge.")
        X = in_order(test.X, test.feature_names, train.feature_names)
        truth = in_order(test.Y, test.label_names, train.label_names)
        query = replace(test, X=X, Y=np.full_like(truth, np.nan))
        return cls(train, query, np.arange(len(truth)), truth, groups)

    @classmethod
    def within(cls, data: Dataset, train: Rows, test: Rows, groups: Rows | None = None) -> Self:
        """Split a table's rows. A graph stays whole, with only the training nodes labelled."""
        if data.graph is None:
            return cls.between(take(data, train), take(data, test), _of(groups, train))
        visible = replace(data, Y=np.full_like(data.Y, np.nan))
        visible.Y[train] = data.Y[train]
        return cls(visible, visible, test, data.Y[test], groups)

    def without_graph(self, *, partly_known: bool) -> Self:
        """The labelled rows and the scored rows, as plain tables."""
        known = ~np.isnan(self.train.Y)
        labelled = np.flatnonzero(known.any(axis=1) if partly_known else known.all(axis=1))
        train, query = take(self.train, labelled), take(self.query, self.scored)
        scored = np.arange(len(self.scored))
        return type(self)(train, query, scored, self.truth, _of(self.groups, labelled))


def _of(groups: Rows | None, rows: Rows) -> Rows | None:
    return None if groups is None else groups[rows]


def take(data: Dataset, rows: Rows) -> Dataset:
    """Some rows of a data set, without its graph."""
    return Dataset(
        data.X.iloc[rows] if isinstance(data.X, pd.DataFrame) else data.X[rows],
        data.Y[rows],
        data.feature_names,
        data.label_names,
        sample_weight=None if data.sample_weight is None else data.sample_weight[rows],
        constraints=data.constraints,
    )
