"""Which rows are copies of one another, and so must share an inner fold.

A copy in training gives away its twin's labels, which makes validation favour overfitting. Rows
that are alike only because the features take few values are no copies: new rows will be like them
too, so validation must see that.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._backend import (
    Array,
    Matrix,
    Seed,
    SparseMatrix,
    Table,
    as_array,
    as_matrix,
    by_blocks_of_rows,
    cond,
    fold_in,
    host_step,
    shape_of,
    uniform,
    xp,
)
from ..solvers import moments

CHANCE_FACTOR = 3
"""A row may repeat by chance this many times as often as independent columns would make it."""
MANY_REPEATS = 10
"""A bootstrap sample hardly ever has so many. With different labels, they are separate rows."""
TABLE_SIZE, FEW_COLUMNS = 2**22, 32


def random_direction(
    X: Matrix, weight: Float[Array, " n"], seed: Seed | int, standardized: bool = True
) -> Float[Array, " m"]:
    """Random weights on the columns, which a constant column among them leaves as they were."""
    mean, variance = moments(X, weight)
    varies = variance > 1e-9 * mean**2
    draws = uniform(seed, xp.cumsum(varies)) - 0.5
    return xp.where(varies, draws / (variance**0.5 + 1e-30) if standardized else draws, 0)


def _project(X: Matrix, directions: Float[Array, "k m"]) -> Float[Array, "n k"]:
    """Equal rows get equal sums, which BLAS, rounding by a row's place, would not give."""
    if isinstance(X, SparseMatrix):
        return X @ directions.T
    size = 1 + 2**16 // (X.shape[1] + 1)
    return by_blocks_of_rows(lambda X: (X[:, None] * directions[None]).sum(2), X, size=size)


class _Runs(NamedTuple):
    """The rows sorted by random projections, where their features change, and chance repeats."""

    order: Int[Array, " n"]
    starts: Bool[Array, " n"]
    by_chance: Bool[Array, " n"]


def _runs(X: Matrix, Y: Float[Array, "n d"], weight: Float[Array, " n"]) -> _Runs:
    counts, n = weight > 0, len(Y)
    direction = random_direction(X, weight, 0)
    first, second = _project(
        X, xp.stack([direction, direction * uniform(1, xp.cumsum(direction != 0))])
    ).T
    labels = _project(xp.where(Y == Y, Y, 2), uniform(2, xp.arange(Y.shape[1]))[None])[:, 0]
    order = xp.lexsort((labels, second, xp.where(counts, first, xp.inf)))
    starts = changes(first[order]) | changes(second[order]) | ~counts[order]

    def explained_by_chance() -> Bool[Array, " n"]:
        run = xp.cumsum(starts) - 1
        sums = xp.floats(xp.stack([counts[order], changes(labels[order]) & ~starts], axis=1))
        repeats, n_changes = xp.segment_sum(sums, run, n)[run].T
        is_common = (repeats >= MANY_REPEATS) & (n_changes > 0)

        def is_likely(columns: Matrix) -> Bool[Array, " n"]:
            expected = counts.sum() * xp.exp(_log_probability(columns, xp.floats(counts)))[order]
            return (repeats > 1) & (repeats - 1 <= CHANCE_FACTOR * expected)

        # Each further column makes a row less likely, so a few often settle it.
        if isinstance(X, SparseMatrix) or X.shape[1] <= 4 * FEW_COLUMNS:
            return is_common | is_likely(X)
        by_few = is_likely(X[:, :FEW_COLUMNS])
        return is_common | cond(by_few.any(), lambda: is_likely(X), by_few)

    return _Runs(order, starts, cond(~starts.all(), explained_by_chance, xp.zeros(n, bool)))


def number_copies(
    X: Matrix, Y: Float[Array, "n d"], weight: Float[Array, " n"]
) -> Int[Array, " n"]:
    """A number for each row, which its copies share, and which the order of the rows leaves be."""
    order, starts, by_chance = _runs(X, Y, weight)
    return numbered(order, starts | by_chance)


@host_step
def repeats_by_chance(X: Table, Y: Table) -> Bool[Array, " n"]:
    """Which rows have the features of others without being copies of them."""
    order, _, by_chance = _runs(as_matrix(X), as_array(Y), xp.ones(shape_of(Y)[0]))
    return xp.write(by_chance.copy(), order, by_chance)


def changes(values: Array) -> Bool[Array, " n"]:
    """Where each run of equal values starts."""
    return xp.concatenate([xp.ones(1, bool), values[1:] != values[:-1]])


def numbered(order: Int[Array, " n"], starts: Bool[Array, " n"]) -> Int[Array, " n"]:
    """Each row's run, where `starts` marks the runs of the rows in that `order`."""
    return xp.write(xp.zeros(len(order), int), order, xp.cumsum(starts) - 1)


def _log_probability(X: Matrix, counts: Float[Array, " n"]) -> Float[Array, " n"]:
    """The log-probability of each row, were its columns drawn apart from their own values."""
    (n, m), total = X.shape, counts.sum()

    def log_frequencies(values: Array, columns: Array, counted: Array) -> Array:
        size = min(TABLE_SIZE, 16 * values.size + 1)
        cells = fold_in(columns, (values.astype("float32") + 0.0).view(np.uint32)) % np.uint32(size)
        tally = xp.segment_sum(counted.ravel(), cells.ravel(), size)
        return xp.log(xp.clip(tally[cells], 1, total) / total)

    if not isinstance(X, SparseMatrix):
        # The first columns of a large table are enough to tell, and take less memory.
        X = X[:, : max(FEW_COLUMNS, TABLE_SIZE // n)]
        counted = xp.broadcast_to(counts[:, None], X.shape)
        return log_frequencies(X, xp.arange(X.shape[1])[None], counted).sum(1)
    values, rows, columns = X.rows.coordinates()
    counted = counts[rows] * (values != 0)
    of_zero = xp.log(xp.maximum(total - xp.segment_sum(counted, columns, m), 1) / total)
    in_its_place = counted * (log_frequencies(values, columns, counted) - of_zero[columns])
    of_dense = _log_probability(X.dense, counts)
    return of_zero.sum() + xp.segment_sum(in_its_place, rows, n) + of_dense
