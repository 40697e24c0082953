"""Dealing rows into inner folds, for every search and for growth.

Rows are dealt by groups: those that the user gave, and the copies and near copies of a row. Groups
are numbered by what they hold, so folds depend on neither the order of the rows nor their padding.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from .. import _backend as backend
from .._backend import Array, ArrayOrSparse, Features, Seed, xp
from . import _near_copies
from ._copies import changes, number_copies, numbered

FOLDS = 5
LARGEST_GROUP = 0.6
"""Without a group that has more than this share of the rows, too few are left to learn from."""


@backend.host_step
def find_groups(
    X: Features, Y: ArrayOrSparse, weight: Float[Array, " n"], given: ArrayLike | None
) -> Int[Array, " n"]:
    """Each row's group, which holds its copies and near copies, and its `given` group.

    Where each row is given a group of its own, the rows are taken to be independent. Under `jit`
    near copies are not looked for, and neither are copies beside given groups.
    """
    X = backend.as_matrix(X)
    Y = backend.as_array(Y)
    weight = xp.floats(weight)

    def copies() -> Int[Array, " n"]:
        return number_copies(X, Y, weight)

    group = copies() if given is None else number_groups(given, weight, copies)
    if backend.is_traced(X, Y, group):
        return group
    counted = np.flatnonzero(weight)
    if given is not None and len(np.unique(np.asarray(given)[counted])) == len(counted):
        return group

    group = np.asarray(group)
    copy = group if given is None else np.asarray(copies())
    rows = counted[np.lexsort((group[counted], copy[counted]))]
    near = _near_copies.near_copies(backend.as_scipy(X), np.asarray(Y), group, rows)
    exact = np.stack([rows[:-1], rows[1:]])[:, copy[rows[:-1]] == copy[rows[1:]]]
    return _joined(group, group[np.hstack([exact, near])], counted)


def _joined(
    group: Int[np.ndarray, " n"], links: Int[np.ndarray, "2 links"], counted: Int[np.ndarray, " k"]
) -> Int[np.ndarray, " n"]:
    """The groups with the linked ones joined, except where a chain of links joins very many."""
    if (links[0] == links[1]).all():
        return group
    cluster = _near_copies.clusters(links, len(group))
    size = np.bincount(cluster)[cluster[group]]
    n_groups = len(np.unique(group[counted]))
    joined = np.where(_near_copies.is_small(size, n_groups), cluster[group], group)
    return np.unique(joined, return_inverse=True)[1]


def number_groups(
    given: ArrayLike, weight: Float[Array, " n"], alone: Callable[[], Int[Array, " n"]]
) -> Int[Array, " n"]:
    """Groups from 0 up, those that count first. One that is too large takes the numbers `alone`."""
    n = len(weight)
    if backend.shape_of(given) != (n,):
        raise ValueError(f"X has {n} rows, but groups has shape {backend.shape_of(given)}.")

    def renumbered(names: Array) -> Int[Array, " n"]:
        order = xp.lexsort((names, weight == 0))
        return numbered(order, changes(names[order]))

    # Names become small whole numbers first, which JAX can hold.
    names = given if backend.is_traced(given) else np.unique(given, return_inverse=True)[1]
    group = renumbered(xp.asarray(names))
    is_too_large = xp.segment_sum(weight, group, n)[group] > LARGEST_GROUP * weight.sum()
    return backend.cond(
        is_too_large.any(), lambda: renumbered(xp.where(is_too_large, n + alone(), group)), group
    )


def shuffled(group: Int[Array, " n"], counts: Bool[Array, " n"], seed: Seed) -> Int[Array, " n"]:
    """The place of each row's group in a random order. Those with no row that counts come last."""
    n = len(group)
    in_use = xp.segment_sum(xp.floats(counts), group, n) > 0
    return xp.ranks(xp.where(in_use, backend.uniform(seed, xp.arange(n)), 2))[group]


@backend.step
def deal_folds(
    group: Int[Array, " n"],
    weight: Float[Array, " n"],
    seed: Seed,
    folds: int,
    kept: int | None = None,
) -> Float[Array, "F n"]:
    """Which rows each fold, or each of the first `kept`, holds out. All have as many groups."""
    fold = shuffled(group, weight > 0, seed) % folds
    return xp.floats((fold[None] == xp.arange(kept or folds)[:, None]) & (weight > 0)[None])


def folds_for_search(n: int, d: int) -> int:
    """How many of the five folds a search needs: fewer as the data grow."""
    return max(1, min(FOLDS, 12_000 // max(n, 1), 400_000 // max(n * d, 1)))
