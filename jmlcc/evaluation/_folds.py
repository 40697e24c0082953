"""What an estimator may see of each fold, kept apart from the labels it is scored on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from sklearn.model_selection import KFold

from ..data import Dataset
from ..data._dataset import in_order
from ._stratification import IterativeStratification, check_folds

Rows = Int[np.ndarray, " rows"]


@dataclass(frozen=True)
class Fold:
    """One round of training and testing.

    Attributes:
        train: What to fit on.
        query: What to predict. Its `Y` holds only labels that the estimator may be told.
        scored: The rows of `query` that count.
        truth: The labels of those rows.
    """

    train: Dataset
    query: Dataset
    scored: Rows
    truth: Float[np.ndarray, "rows d"]

    @classmethod
    def between(cls, train: Dataset, test: Dataset) -> Self:
        """Train on one data set, and test on another, of which no label is known."""
        if len(train.edge_types) != len(test.edge_types):
            raise ValueError("The training and test data must have the same types of edge.")
        X = in_order(test.X, test.feature_names, train.feature_names)
        truth = in_order(test.Y, test.label_names, train.label_names)
        query = replace(test, X=X, Y=np.full_like(truth, np.nan))
        return cls(train, query, np.arange(len(truth)), truth)

    @classmethod
    def within(cls, data: Dataset, train: Rows, test: Rows) -> Self:
        """Split a table's rows. A graph stays whole, with only the training nodes labelled."""
        if data.graph is None:
            return cls.between(take(data, train), take(data, test))
        visible = replace(data, Y=np.full_like(data.Y, np.nan))
        visible.Y[train] = data.Y[train]
        return cls(visible, visible, test, data.Y[test])

    def without_graph(self, *, partly_known: bool) -> Self:
        """The labelled rows and the scored rows, as plain tables."""
        known = ~np.isnan(self.train.Y)
        labelled = np.flatnonzero(known.any(axis=1) if partly_known else known.all(axis=1))
        train, query = take(self.train, labelled), take(self.query, self.scored)
        return type(self)(train, query, np.arange(len(self.scored)), self.truth)


def take(data: Dataset, rows: Rows) -> Dataset:
    """Some rows of a data set, without its graph."""
    return Dataset(
        data.X.iloc[rows] if isinstance(data.X, pd.DataFrame) else data.X[rows],
        data.Y[rows],
        data.feature_names,
        data.label_names,
        sample_weight=None if data.sample_weight is None else data.sample_weight[rows],
    )


def splits(
    data: Dataset, folds: Any, seed: int, labelled: float | None
) -> Iterator[tuple[Rows, Rows]]:
    """The training rows and the test rows of each fold."""
    n = len(data.Y)
    if labelled is not None:
        return _shares(n, folds, seed, labelled)
    if isinstance(folds, str):
        if folds != "given" or data.n_train is None:
            raise ValueError('Only a set published in two files has a "given" split.')
        return iter([(np.arange(data.n_train), np.arange(data.n_train, n))])
    if not isinstance(folds, Integral):
        return folds.split(data.X, data.Y)
    check_folds(int(folds), n)
    if data.graph is None:
        return IterativeStratification(int(folds), random_state=seed).split(data.X, data.Y)
    # Stratifying would let a hidden label decide which of its neighbours are labelled.
    return KFold(int(folds), shuffle=True, random_state=seed).split(data.Y)


def _shares(n: int, folds: Any, seed: int, labelled: float) -> Iterator[tuple[Rows, Rows]]:
    """Evenly spaced windows on one random order, so that training sets overlap least."""
    if not isinstance(folds, Integral) or not 1 <= int(folds) <= n:
        raise ValueError(f"With a labelled share, folds must be a number from 1 to {n}.")
    if not (0 < labelled < 1 and 0 < round(labelled * n) < n):
        raise ValueError(
            f"A labelled share of {labelled:g} must leave some of the {n} rows for training and "
            "some for testing. Give a share between 0 and 1, such as 0.1."
        )
    order = np.random.default_rng(seed).permutation(n)
    for fold in range(folds):
        train, test = np.split(np.roll(order, -(fold * n // int(folds))), [round(labelled * n)])
        yield np.sort(train), np.sort(test)
