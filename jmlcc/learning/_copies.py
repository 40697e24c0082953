"""Which rows are copies of one another, and so must share an inner fold.

A copy in training gives away its twin's labels, which makes validation favour overfitting. Rows
that are alike only because the features take few values are no copies: new rows will be like them
too, so validation must see that.
"""

from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from ..solvers import Matrix, SparseMatrix, cond, namespace, scramble, staged

CHANCE_FACTOR = 3
"""A row may repeat by chance this many times as often as independent columns would make it."""
MANY_REPEATS = 10
"""A bootstrap sample hardly ever has so many. With different labels, they are separate rows."""
TABLE_SIZE = 2**22


@staged
def units_of(
    X: Matrix, Y: Float[Array, "n d"], counts: Bool[Array, " n"], place: Float[Array, " n"]
) -> Int[Array, " n"]:
    """A number for each row that `counts`, from 0 up in order of `place`, which copies share."""
    xp, first = namespace(Y), _first_alike(X, counts, place)
    by_chance = _by_chance(X, Y, counts, first)
    order = xp.lexsort((_hash_rows(Y), first, place[first], ~counts))
    return numbered(order, changes(first[order]) | by_chance[order])


@staged
def repeats_by_chance(X: Matrix, Y: Float[Array, "n d"]) -> Bool[Array, " n"]:
    """Which rows have the features of others without being copies of them."""
    xp = namespace(Y)
    counts = xp.ones(len(Y), bool)
    return _by_chance(X, Y, counts, _first_alike(X, counts, xp.zeros(len(Y))))


def changes(values: Array) -> Bool[Array, " n"]:
    """Where each run of equal values starts."""
    xp = namespace(values)
    return xp.concatenate([xp.ones(1, bool), values[1:] != values[:-1]])


def numbered(order: Int[Array, " n"], starts: Bool[Array, " n"]) -> Int[Array, " n"]:
    """Each row's run, where `starts` marks the runs of the rows in that `order`."""
    xp = namespace(order)
    return xp.write(xp.zeros(len(order), int), order, xp.cumsum(starts) - 1)


def _first_alike(X: Matrix, counts: Bool[Array, " n"], place: Array) -> Int[Array, " n"]:
    """The first row with the same features. `place` tells apart those whose hashes collide."""
    xp, hashes = namespace(place), _hash_rows(X)
    order = xp.lexsort((hashes, ~counts))
    apart = abs(xp.diff(place[order], prepend=place[order[:1]])) > 1e-4 * abs(place).max()
    starts = changes(hashes[order]) | apart | ~counts[order]
    return order[xp.argsort(~starts, stable=True)][numbered(order, starts)]


def _by_chance(X: Matrix, Y: Array, counts: Array, first: Int[Array, " n"]) -> Bool[Array, " n"]:
    xp, n = namespace(Y), len(Y)
    repeats = xp.segment_sum(xp.floats(counts), first, n)[first]

    def explained(X: Matrix) -> Bool[Array, " n"]:
        expected = counts.sum() * xp.exp(_log_chance(X, xp.floats(counts)))
        labels = _hash_rows(Y)
        differ = xp.segment_sum(xp.floats(labels != labels[first]), first, n)[first] > 0
        is_common = (repeats >= MANY_REPEATS) & differ
        return (repeats > 1) & ((repeats - 1 <= CHANCE_FACTOR * expected) | is_common)

    possible = (repeats > 1).any()
    if xp.is_host and possible and not isinstance(X, SparseMatrix):
        # Further columns only lower a row's chance, and among measurements a few rule it out.
        possible = explained(X[:, :8]).any()
    return cond(possible, lambda: explained(X), xp.zeros(n, bool))


def _hash_entries(values: Array, columns: Array) -> UInt32[Array, "..."]:
    """Zero hashes to zero, so that sparse and dense rows hash alike."""
    bits = (values.astype("float32") + 0.0).view(np.uint32)
    bits = (bits ^ (bits >> 15)) * (scramble(columns) | np.uint32(1))
    return bits ^ (bits >> 13)


def _hash_rows(X: Matrix) -> UInt32[Array, " n"]:
    xp, (n, m) = namespace(X), X.shape
    if isinstance(X, SparseMatrix):
        values, rows, columns = X.rows.coordinates()
        return xp.segment_sum(_hash_entries(values, columns), rows, n) + _hash_rows(X.dense)
    step, columns = max(1, 2**18 // max(m, 1)) if xp.is_host else n, xp.arange(m)[None]
    blocks = (_hash_entries(X[row : row + step], columns) for row in range(0, n, step))
    return xp.concatenate([block.sum(1, dtype=np.uint32) for block in blocks])


def _log_chance(X: Matrix, counts: Float[Array, " n"]) -> Float[Array, " n"]:
    """The log-probability of each row, were its columns drawn apart from their own values."""
    xp, (n, m), total = namespace(counts), X.shape, counts.sum()

    def log_shares(values: Array, columns: Array, counted: Array) -> Array:
        size = min(TABLE_SIZE, 16 * values.size + 1)
        cells: Any = scramble(_hash_entries(values, columns), columns) % np.uint32(size)
        tally = xp.segment_sum(counted.ravel(), cells.ravel(), size)
        return xp.log(xp.clip(tally[cells], 1, total) / total)

    if not isinstance(X, SparseMatrix):
        # The first columns of a large table are enough to tell, and take less memory.
        X = X[:, : max(32, 2**24 // n)]
        counted = xp.broadcast_to(counts[:, None], X.shape)
        return log_shares(X, xp.arange(X.shape[1])[None], counted).sum(1)
    values, rows, columns = X.rows.coordinates()
    counted = counts[rows] * (values != 0)
    of_zero = xp.log(xp.maximum(total - xp.segment_sum(counted, columns, m), 1) / total)
    in_its_place = counted * (log_shares(values, columns, counted) - of_zero[columns])
    return of_zero.sum() + xp.segment_sum(in_its_place, rows, n) + _log_chance(X.dense, counts)
