"""Which rows are copies of one another, and so must share an inner fold.

A copy in training gives away its twin's labels, which makes validation favour overfitting. Rows
that are alike only because the features take few values are no copies: new rows will be like them
too, so validation must see that.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .._backend import Array, ArrayOrSparse, Matrix, Seed, SparseMatrix, xp
from ..solvers import moments
from ._hashes import hash_cells, hash_rows

CHANCE_FACTOR = 3
"""A row may repeat by chance this many times as often as independent columns would make it."""
MANY_REPEATS = 10
"""A bootstrap sample hardly ever has so many. With different labels, they are separate rows."""
TABLE_SIZE = 2**22
"""How often each value occurs is counted in a hash table of at most this size."""
FEW_COLUMNS = 32


def random_direction(
    X: Matrix, weight: Float[Array, " n"], seed: Seed | int, standardized: bool = True
) -> Float[Array, " m"]:
    """Random weights on the columns, which a constant column among them leaves as they were."""
    mean, variance = moments(X, weight)
    varies = variance > 1e-9 * mean**2
    draws = backend.uniform(seed, xp.cumsum(varies)) - 0.5
    return xp.where(varies, draws / (variance**0.5 + 1e-30) if standardized else draws, 0)


def _project(X: Matrix, direction: Float[Array, " m"]) -> Float[Array, " n"]:
    """Equal rows get equal sums, which BLAS, rounding by a row's place, would not give."""
    if isinstance(X, SparseMatrix):
        return X @ direction
    size = 1 + 2**20 // (X.shape[1] + 1)
    return backend.by_blocks_of_rows(lambda X: (X * direction[None]).sum(1), X, size=size)


class _Runs(NamedTuple):
    """The rows in an order that brings equal features together.

    Attributes:
        starts: Where in that order each run of equal features starts.
        by_chance: Which places in that order belong to a run that chance explains.
    """

    order: Int[Array, " n"]
    starts: Bool[Array, " n"]
    by_chance: Bool[Array, " n"]


def _runs(X: Matrix, Y: Float[Array, "n d"], weight: Float[Array, " n"]) -> _Runs:
    n, d = Y.shape
    counts = xp.asarray(weight > 0)
    hashes = xp.asarray(hash_rows(X))
    # The order sets the folds. That of the hashes would change with a column's units.
    position = _project(X, random_direction(X, weight, 0))
    labels = _project(xp.where(Y == Y, Y, 2), backend.uniform(2, xp.arange(d)))
    order = xp.lexsort((labels, hashes, xp.where(counts, position, xp.inf)))
    starts = changes(position[order]) | changes(hashes[order]) | ~counts[order]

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
        return is_common | backend.cond(by_few.any(), lambda: is_likely(X), by_few)

    return _Runs(order, starts, backend.cond(~starts.all(), explained_by_chance, xp.zeros(n, bool)))


def number_copies(
    X: Matrix, Y: Float[Array, "n d"], weight: Float[Array, " n"]
) -> Int[Array, " n"]:
    """A number for each row, which its copies share, and which the order of the rows leaves be."""
    order, starts, by_chance = _runs(X, Y, weight)
    return numbered(order, starts | by_chance)


@backend.host_step
def repeats_by_chance(X: ArrayOrSparse, Y: ArrayOrSparse) -> Bool[Array, " n"]:
    """Which rows have the features of others without being copies of them."""
    labels = backend.as_array(Y)
    order, _, by_chance = _runs(backend.as_matrix(X), labels, xp.ones(len(labels)))
    return xp.write(by_chance.copy(), order, by_chance)


def changes(values: Array) -> Bool[Array, " n"]:
    """Where each run of equal values starts."""
    return xp.concatenate([xp.ones(1, bool), values[1:] != values[:-1]])


def numbered(order: Int[Array, " n"], starts: Bool[Array, " n"]) -> Int[Array, " n"]:
    """Each row's run, where `starts` marks the runs of the rows in that `order`."""
    return xp.write(xp.zeros(len(order), int), order, xp.cumsum(starts) - 1)


def _log_probability(X: Matrix, counts: Float[Array, " n"]) -> Float[Array, " n"]:
    """The log-probability of each row, were its columns drawn apart from their own values."""
    n, m = X.shape
    total = counts.sum()

    def log_frequencies(values: Array, columns: Array, counted: Array) -> Array:
        size = min(TABLE_SIZE, 16 * values.size + 1)
        cells = hash_cells(values, columns) % np.uint32(size)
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
