"""Dealing rows into inner folds, for every search and for growth.

Rows are dealt by units: a group, the copies of a row, or a row alone. Units are numbered by what
they hold, so folds depend on neither the order of the rows nor their padding.
"""

from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..solvers import Matrix, Seed, fetched, is_traced, moments, namespace, staged, uniform
from ._copies import changes, numbered, units_of

FOLDS = 5


def random_direction(X: Matrix, weight: Float[Array, " n"], seed: Seed) -> Float[Array, " m"]:
    """Random weights on the columns, which a constant column among them leaves as they were."""
    xp, (mean, variance) = namespace(weight), moments(X, weight)
    varies = variance > 1e-9 * mean**2
    return varies * (uniform(seed, xp.cumsum(varies)) - 0.5)


def numbered_groups(groups: Any, n: int) -> Int[Array, " n"]:
    """Groups as small whole numbers, which float32 holds exactly."""
    if np.shape(groups) != (n,):
        raise ValueError(f"X has {n} rows, but groups has shape {np.shape(groups)}.")
    xp, room = (namespace(groups), {"size": n}) if is_traced(groups) else (namespace(), {})
    return xp.unique(xp.asarray(groups), return_inverse=True, **room)[1]


@staged
def find_units(
    X: Matrix, Y: Float[Array, "n d"], weight: Float[Array, " n"], groups: Array | None
) -> Int[Array, " n"]:
    """The unit of each row: its group if there are `groups`, or else it and its copies."""
    xp = namespace(weight)
    if groups is None:
        return units_of(X, Y, weight > 0, X @ random_direction(X, weight, xp.uint32(0)))
    order = xp.lexsort((groups, weight == 0))
    return numbered(order, changes(groups[order]))


@staged
def shuffled(unit: Int[Array, " n"], counts: Bool[Array, " n"], seed: Seed) -> Int[Array, " n"]:
    """Each row's unit's place in a random order. Units with no row that `counts` come last."""
    xp, n = namespace(unit), len(unit)
    in_use = xp.segment_sum(xp.floats(counts), unit, n) > 0
    return xp.ranks(xp.where(in_use, uniform(seed, xp.arange(n)), 2))[unit]


@staged
def deal_folds(
    unit: Int[Array, " n"], weight: Float[Array, " n"], folds: int, seed: Seed
) -> Float[Array, "folds n"]:
    """Which rows each fold holds out, as 0 or 1. The folds have equally many units."""
    xp, fold = namespace(unit), shuffled(unit, weight > 0, seed) % folds
    return xp.floats((fold[None] == xp.arange(folds)[:, None]) & (weight > 0)[None])


def inner_folds(held_out: Float[Array, "folds n"], d: int) -> Float[Array, "F n"]:
    """The folds that a search needs: fewer as the data grow. Under `jit`, the rest are empty."""
    n = fetched(_count_rows(held_out))
    xp = namespace(n)
    count = xp.maximum(1, xp.minimum(12_000 // n, 400_000 // d // n))
    if is_traced(count):
        return held_out * (xp.arange(len(held_out)) < count)[:, None]
    return _first(held_out, int(count))


@staged
def _count_rows(held_out: Float[Array, "folds n"]) -> Int[Array, ""]:
    return namespace(held_out).maximum((held_out > 0).sum(), 1)


@staged
def _first(held_out: Float[Array, "folds n"], count: int) -> Float[Array, "F n"]:
    return held_out[:count]
