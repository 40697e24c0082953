"""Which rows each fold trains on, and which it tests on."""

from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Protocol, runtime_checkable

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold, KFold

from .._wording import counted
from ..preprocessing import RowNumbers
from ._examples import Examples
from ._folds import Split
from ._stratification import IterativeStratification, check_folds


@runtime_checkable
class Splitter(Protocol):
    """A scikit-learn splitter, whose `split` yields pairs of training and test rows."""

    @property
    def split(self) -> Callable[..., Iterable[Iterable[ArrayLike]]]: ...


Folds = int | str | Splitter | Iterable[Iterable[ArrayLike]]


def splits(
    data: Examples, folds: Folds, seed: int, labelled: float | None, time: RowNumbers | None = None
) -> list[Split]:
    """The training rows and the test rows of each fold. `evaluate` describes the arguments."""
    n = len(data.Y)
    groups = data.groups
    if labelled is not None:
        found = _shares(n, groups, folds, seed, labelled)
    elif time is not None:
        found = _periods(time, folds)
    else:
        found = _folds(data, folds, seed)
    checked = [_checked(split, number, n) for number, split in enumerate(found)]
    if not checked:
        raise ValueError("folds holds no splits. A generator can be used only once: give a list.")
    if groups is not None:
        shared = set()
        for split in checked:
            shared.update(np.intersect1d(groups[split.train], groups[split.test]))
        if shared:
            raise ValueError(
                "These folds train and test on rows of the same group, for "
                f"{counted(len(shared), 'group')}, which would overstate the scores on new groups. "
                "Give a number of folds or a splitter by group, or leave out groups (--groups)."
            )
    return checked


def _folds(data: Examples, folds: Folds, seed: int) -> Iterable[Iterable[ArrayLike]]:
    n = len(data.Y)
    groups = data.groups
    X = jax.tree.leaves(data.X)[0]
    if isinstance(folds, str):
        if folds != "given" or data.n_train is None:
            raise ValueError('Only a set published in two files has a "given" split.')
        return [(np.arange(data.n_train), np.arange(data.n_train, n))]
    if isinstance(folds, Splitter):
        return folds.split(X, data.Y, **{} if groups is None else {"groups": groups})
    if isinstance(folds, Iterable):
        return folds
    if not isinstance(folds, Integral):
        raise ValueError(f"folds is a whole number, a splitter or a list of splits, not {folds!r}.")
    check_folds(int(folds), n)
    if data.graph is None:
        return IterativeStratification(int(folds), random_state=seed).split(X, data.Y, groups)
    # Stratifying would let a hidden label decide which of its neighbours are labelled.
    if groups is None:
        return KFold(int(folds), shuffle=True, random_state=seed).split(data.Y)
    check_folds(int(folds), groups.max() + 1, "groups")
    return GroupKFold(int(folds), shuffle=True, random_state=seed).split(data.Y, groups=groups)


def _shares(
    n: int, groups: RowNumbers | None, folds: Folds, seed: int, labelled: float
) -> Iterator[Split]:
    """Evenly spaced windows on one random order, so that training sets overlap least."""
    unit = "rows" if groups is None else "groups"
    group = np.arange(n) if groups is None else groups
    n = int(group.max()) + 1
    if not isinstance(folds, Integral) or not 1 <= int(folds) <= n:
        raise ValueError(f"With a labelled share, folds must be a number from 1 to {n}.")
    if not (0 < labelled < 1 and 0 < round(labelled * n) < n):
        raise ValueError(
            f"A labelled share of {labelled:g} must leave some of the {n} {unit} for training and "
            "some for testing. Give a share between 0 and 1, such as 0.1."
        )
    order = np.random.default_rng(seed).permutation(n)
    for fold in range(folds):
        trains = np.isin(group, np.roll(order, -(fold * n // int(folds)))[: round(labelled * n)])
        yield Split(np.flatnonzero(trains), np.flatnonzero(~trains))


def _periods(time: RowNumbers, folds: Folds) -> Iterator[Split]:
    """Periods of about equal numbers of rows, which never part rows of the same time."""
    n_times = int(time.max()) + 1
    if not isinstance(folds, Integral) or not 1 <= int(folds) < n_times:
        raise ValueError(
            f"Folds by time need a number of folds below the {counted(n_times, 'distinct time')}, "
            "since the first period is only trained on."
        )
    earlier = np.append(0, np.bincount(time).cumsum())
    starts = [0]
    for left in range(int(folds), 0, -1):
        # Share out what is left, and leave at least one time for each later period.
        done = earlier[starts[-1]]
        nearest = np.abs(earlier - (done + (len(time) - done) / (left + 1))).argmin()
        starts.append(int(np.clip(nearest, starts[-1] + 1, n_times - left)))
    for start, end in zip(starts[1:], [*starts[2:], n_times], strict=True):
        yield Split(np.flatnonzero(time < start), np.flatnonzero((start <= time) & (time < end)))


def _checked(split: Iterable[ArrayLike], number: int, n: int) -> Split:
    """A pair of row numbers or masks, as row numbers."""
    parts = [np.asarray(part) for part in split] if isinstance(split, Iterable) else []
    parts = [np.flatnonzero(x) if (x.dtype, x.shape) == (bool, (n,)) else x for x in parts]
    if len(parts) != 2 or not all(
        rows.ndim == 1 and rows.dtype.kind in "iu" and len(rows) and 0 <= min(rows) <= max(rows) < n
        for rows in parts
    ):
        raise ValueError(
            f"Split {number} must be a pair (train, test), each a mask or a list of row numbers "
            f"from 0 to {n - 1}, and neither empty."
        )
    for row in np.intersect1d(parts[0], parts[1]):
        raise ValueError(f"Split {number} both trains and tests on row {row}.")
    return Split(parts[0], parts[1])
