"""Folds that each get their share of every label."""

# The base class has no annotations, so pyright infers return types that no subclass can match.
# pyright: reportIncompatibleMethodOverride=false

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Int
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state, indexable

from .._alignment import RowNames
from .._inputs import ColumnLike, FeaturesLike, LabelsLike
from ..data import encode_labels
from ._row_keys import group_numbers


class IterativeStratification(BaseCrossValidator):
    """K folds that spread rare labels evenly, as a scikit-learn splitter.

    This is the iterative stratification of Sechidis, Tsoumakas and Vlahavas (2011), with fold
    sizes held within one row of each other. An unknown label counts as absent.

    Given `groups`, `split` keeps each group within one fold, and evens out the labels and the
    sizes as far as that allows.

    Parameters:
        n_splits: The number of folds.
        random_state: The seed for the order of rows and for ties.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_splits: int = 10, *, random_state: int | None = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(
        self,
        X: FeaturesLike | None = None,
        y: LabelsLike | None = None,
        groups: ColumnLike | None = None,
    ) -> int:
        return self.n_splits

    def split(
        self, X: FeaturesLike, y: LabelsLike | None = None, groups: ColumnLike | None = None
    ) -> Iterator[tuple[Int[np.ndarray, " train"], Int[np.ndarray, " test"]]]:
        """Yield the training rows and the test rows of each fold."""
        if y is None:
            raise ValueError("Stratified folds need the labels: call split(X, Y).")
        indexable(X, y, groups)
        align = RowNames(X=X, y=y).align
        Y, _ = encode_labels(align(y, "y"))
        groups = align(groups, "groups")
        check_folds(self.n_splits, len(Y))
        random = check_random_state(self.random_state)
        if groups is None:
            folds = _assign(Y == 1, self.n_splits, random)
        else:
            folds = _assign_groups(Y == 1, group_numbers(groups, len(Y)), self.n_splits, random)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def check_folds(n_folds: int, n: int, unit: str = "rows") -> None:
    if not 2 <= n_folds <= n:
        raise ValueError(f"Cannot cut {n} {unit} into {n_folds} folds. Ask for 2 to {n}.")


def _assign(
    Y: Bool[np.ndarray, "n d"], n_folds: int, random: np.random.RandomState
) -> Int[np.ndarray, " n"]:
    """Take the label with the fewest rows left, and deal them to the folds that have fewest."""
    n, d = Y.shape
    folds = np.full(n, -1)
    room = np.bincount(np.arange(n) % n_folds)
    placed = np.zeros((n_folds, d), int)
    left = Y.sum(axis=0)
    while left.any():
        label = np.where(left > 0, left, n + 1).argmin()
        rows = random.permutation(np.flatnonzero(Y[:, label] & (folds < 0)))
        for row, jitter in zip(rows, random.rand(len(rows), n_folds), strict=True):
            # Of the folds with room: fewest of this label, then most room, then by chance.
            fold = np.lexsort((jitter, -room, placed[:, label], room == 0))[0]
            folds[row] = fold
            room[fold] -= 1
            placed[fold] += Y[row]
        left -= Y[rows].sum(axis=0)
    folds[folds < 0] = random.permutation(np.repeat(np.arange(n_folds), room))
    return folds


def _assign_groups(
    Y: Bool[np.ndarray, "n d"],
    group: Int[np.ndarray, " n"],
    n_folds: int,
    random: np.random.RandomState,
) -> Int[np.ndarray, " n"]:
    """Deal each group, the hardest to fit in first, where it leaves the folds most alike."""
    n_groups = group.max() + 1
    d = Y.shape[1]
    check_folds(n_folds, n_groups, "groups")
    counts = np.zeros((n_groups, d + 1))
    np.add.at(counts, group, np.column_stack([Y, np.ones(len(Y))]))
    # Each group's share of each label and, counting as much as all labels, of the rows.
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    shares[:, -1] *= d**0.5
    # Jitter lets the seed matter where no two groups are alike.
    bulk = shares.max(axis=1) * random.uniform(1, 1.5, n_groups)
    placed = np.zeros((n_folds, d + 1))
    folds = np.empty(n_groups, int)
    for each in np.argsort(-bulk):
        # This fold adds least to the sum of squared shares.
        folds[each] = (placed @ shares[each]).argmin()
        placed[folds[each]] += shares[each]
    return folds[group]
