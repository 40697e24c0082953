"""Dealing rows into inner folds, for every search and for growth.

Rows are dealt by groups: those that the user gave, or else the copies of a row. Groups are numbered
by what they hold, so folds depend on neither the order of the rows nor their padding.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from .._backend import (
    Array,
    Features,
    Seed,
    Table,
    as_array,
    as_matrix,
    cond,
    host_step,
    is_traced,
    shape_of,
    step,
    uniform,
    xp,
)
from ._copies import changes, number_copies, numbered

FOLDS = 5
LARGEST_GROUP = 0.6
"""Without a group that has more than this share of the rows, too few are left to learn from."""


@host_step
def find_groups(
    X: Features, Y: Table, weight: Float[Array, " n"], given: ArrayLike | None
) -> Int[Array, " n"]:
    """Each row's group. A `given` group that holds most of the rows is dealt row by row."""
    weight = xp.floats(weight)

    def copies() -> Int[Array, " n"]:
        return number_copies(as_matrix(X), as_array(Y), weight)

    return copies() if given is None else number_groups(given, weight, copies)


def number_groups(
    given: ArrayLike, weight: Float[Array, " n"], alone: Callable[[], Int[Array, " n"]]
) -> Int[Array, " n"]:
    """Groups from 0 up, those that count first. One that is too large takes the numbers `alone`."""
    if shape_of(given) != ((n := len(weight)),):
        raise ValueError(f"X has {n} rows, but groups has shape {shape_of(given)}.")

    def renumbered(names: Array) -> Int[Array, " n"]:
        order = xp.lexsort((names, weight == 0))
        return numbered(order, changes(names[order]))

    # Names become small whole numbers first, which JAX can hold.
    names = given if is_traced(given) else np.unique(given, return_inverse=True)[1]
    group = renumbered(xp.asarray(names))
    is_too_large = xp.segment_sum(weight, group, n)[group] > LARGEST_GROUP * weight.sum()
    return cond(
        is_too_large.any(), lambda: renumbered(xp.where(is_too_large, n + alone(), group)), group
    )


def shuffled(group: Int[Array, " n"], counts: Bool[Array, " n"], seed: Seed) -> Int[Array, " n"]:
    """The place of each row's group in a random order. Those with no row that counts come last."""
    n = len(group)
    in_use = xp.segment_sum(xp.floats(counts), group, n) > 0
    return xp.ranks(xp.where(in_use, uniform(seed, xp.arange(n)), 2))[group]


@step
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
