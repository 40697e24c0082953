"""What an estimator may see of each fold, kept apart from the labels it is scored on."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from ..preprocessing import RowNumbers
from ._examples import Examples


class Split(NamedTuple):
    """The rows that a fold trains on, and those that it tests on."""

    train: RowNumbers
    test: RowNumbers


@dataclass(frozen=True)
class Fold:
    """One round of training and testing.

    Attributes:
        train: What to fit on.
        query: What to predict. Its `Y` holds only labels that the estimator may be told.
        scored: The rows of `query` that count.
        truth: The labels of those rows.
    """

    train: Examples
    query: Examples
    scored: RowNumbers
    truth: Float[np.ndarray, "rows d"]

    @classmethod
    def between(cls, train: Examples, test: Examples) -> Self:
        """Train on one data set, and test on another, of which no label is known."""
        query = replace(test, Y=np.full_like(test.Y, np.nan))
        return cls(train, query, np.arange(len(test.Y)), test.Y)

    @classmethod
    def within(cls, data: Examples, train: RowNumbers, test: RowNumbers) -> Self:
        """Split a table's rows. A graph stays whole, with only the training nodes labelled."""
        if data.graph is None:
            return cls.between(data.take(train), data.take(test))
        visible = replace(data, Y=np.full_like(data.Y, np.nan))
        visible.Y[train] = data.Y[train]
        return cls(visible, visible, test, data.Y[test])

    def without_graph(self, *, partly_known: bool) -> Self:
        """The labelled rows and the scored rows, as plain tables."""
        known = ~np.isnan(self.train.Y)
        labelled = np.flatnonzero(known.any(axis=1) if partly_known else known.all(axis=1))
        train = self.train.take(labelled)
        query = self.query.take(self.scored)
        return type(self)(train, query, np.arange(len(self.scored)), self.truth)

    def by_row(self, labels: Float[np.ndarray, "rows d"]) -> Float[np.ndarray, "n d"]:
        """Labels for the scored rows among all rows of `query`, with NaN at the others."""
        Y = np.full_like(self.query.Y, np.nan)
        Y[self.scored] = labels
        return Y

    def truth_by_row(self) -> Float[np.ndarray, "n d"]:
        return self.by_row(self.truth)


@dataclass(frozen=True, eq=False)
class SplitData:
    """A data set with the rows of each of its folds. A fold's own arrays are made when needed.

    Attributes:
        data: The rows.
        splits: The training rows and the test rows of each fold.
        test: Other rows to test on. There is then one fold, which trains on all of `data`.
    """

    data: Examples
    splits: list[Split]
    test: Examples | None = None

    @classmethod
    def with_test(cls, data: Examples, test: Examples) -> Self:
        if data.n_edge_types != test.n_edge_types:
            raise ValueError(
                "The training and test data must have the same types of edge. Give a test graph "
                "as Dataset(X, Y, graph=matrix)."
            )
        return cls(data, [Split(np.arange(len(data.Y)), np.arange(len(test.Y)))], test)

    def fold(self, number: int) -> Fold:
        if self.test is not None:
            return Fold.between(self.data, self.test)
        split = self.splits[number]
        return Fold.within(self.data, split.train, split.test)

    def truth(self, number: int) -> Float[np.ndarray, "rows d"]:
        """The labels of a fold's test rows."""
        tested = self.data if self.test is None else self.test
        return tested.Y[self.splits[number].test]
