"""Rows that are nearly copies: the same but for a column, a word or a little noise.

A model recalls a row's labels from such a twin as well as from an exact one. Twins count only
where they are common, and give away far more of a row's labels than its other neighbours do. A
sample of the rows shows whether that is so, and only then are all rows searched.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int, UInt

from .._backend import shape_of
from ._hashes import HostMatrix, hash_rows

SAMPLE = 64
LEAST_GAP = 1.15
"""A row's other neighbours are at least so many times as far from it as its twins."""
BANDS = 4
"""Rows are also compared without each of so many shares of the columns."""
FEW = 0.15
"""A smaller share of rows with twins is chance, as among short texts, and new rows will have it."""
LARGEST = 100
LARGEST_SHARE = 0.04
"""A cluster of more rows is a feature of the data, which new rows will fall in too."""
NEIGHBOURS = 2 * LARGEST + 32
BLOCK = 4096
"""Among more rows, twins are looked for within random blocks of similar rows, several times."""
ROUNDS = 6

T = TypeVar("T")
Pairs = Int[np.ndarray, "2 pairs"]


class _Neighbours(NamedTuple):
    """Some rows, and the rows nearest to each with their distances, nearest first."""

    rows: Int[np.ndarray, " some"]
    nearest: Int[np.ndarray, "some k"]
    distances: Float[np.ndarray, "some k"]


def near_copies(
    X: HostMatrix,
    Y: Float[np.ndarray, "n d"],
    group: Int[np.ndarray, " n"],
    rows: Int[np.ndarray, " some"],
) -> Pairs:
    """Pairs of twins among some `rows`, unless their `group` already holds most together."""
    found = [np.zeros((2, 0), int)]
    if shape_of(X)[1] < 2:
        return found[0]
    by_band = np.array([(2 * band + 1) * hash_rows(X[:, band::BANDS]) for band in range(BANDS)])
    # Exact copies were judged already, and may be alike by chance.
    rows = rows[np.sort(np.unique(by_band.sum(0)[rows], return_index=True)[1])]
    if LARGEST_SHARE * len(rows) < 2:
        return found[0]
    X = X[rows]
    if isinstance(X, np.ndarray):
        X -= X.mean(0)
    sample = _neighbours(X, np.unique(np.linspace(0, len(rows) - 1, SAMPLE).astype(int)))
    pairs = _equal_but_for_a_band(by_band[:, rows])
    if _give_labels_away(pairs, sample, Y[rows], group[rows]):
        found.append(pairs)
    if _give_labels_away(_before_a_gap(sample), sample, Y[rows], group[rows]):
        for block in _blocks(X):
            found.append(block[_before_a_gap(_neighbours(X[block], np.arange(len(block))))])
    return rows[np.hstack(found)]


def clusters(pairs: Pairs, count: int) -> Int[np.ndarray, " count"]:
    """For each of `count` items, the lowest one that a chain of `pairs` links it to."""
    from scipy.sparse.csgraph import connected_components  # This takes long to import.

    links = scipy.sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count))
    component = connected_components(links, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]


def is_small(size: Int[np.ndarray, " some"], total: int) -> Bool[np.ndarray, " some"]:
    """Whether clusters of these sizes, among `total` rows, may be the copies of one row each."""
    return size <= min(LARGEST, LARGEST_SHARE * total)


def _give_labels_away(
    pairs: Pairs, sample: _Neighbours, Y: Float[np.ndarray, "n d"], group: Int[np.ndarray, " n"]
) -> bool:
    """Whether many rows have a twin, whose labels differ half as often as the next neighbour's."""
    pairs = pairs[:, group[pairs[0]] != group[pairs[1]]]
    twin = np.full(len(Y), -1)
    twin[pairs[1]] = pairs[0]
    twin[pairs[0]] = pairs[1]
    has_twin = twin[sample.rows] >= 0
    if has_twin.mean() < FEW:
        return False
    cluster = clusters(pairs, len(Y))
    size = np.bincount(cluster)[cluster[sample.rows]]
    is_other = cluster[sample.nearest] != cluster[sample.rows, None]
    has_twin &= is_small(size, len(Y)) & is_other.any(1)
    if has_twin.mean() < FEW:
        return False
    rows = sample.rows[has_twin]
    # Where few other rows have a cluster's labels, it is a class, and no fold could spare it.
    row, label = np.nonzero(Y[rows] == 1)
    is_confined = (Y == 1).sum(0)[label] <= 2 * size[has_twin][row]
    if 2 * is_confined.sum() > len(label):
        return False
    others = sample.nearest[has_twin, is_other[has_twin].argmax(1)]
    from_twins = np.nansum(abs(Y[rows] - Y[twin[rows]]))
    from_others = np.nansum(abs(Y[rows] - Y[others]))
    # Two more differences, so that a handful cannot decide.
    return bool(2 * (from_twins + 2) < from_others)


def _equal_but_for_a_band(by_band: UInt[np.ndarray, "bands n"]) -> Pairs:
    """Rows that differ only within one band of the columns, from the hash of each band."""
    pairs = []
    for hashes in by_band.sum(0) - by_band:
        order = np.argsort(hashes, stable=True)
        repeats = np.flatnonzero(hashes[order[1:]] == hashes[order[:-1]])
        pairs.append([order[repeats], order[repeats + 1]])
    return np.hstack(pairs)


def _before_a_gap(neighbours: _Neighbours) -> Pairs:
    """Each row with the neighbours that lie before a gap in its distances.

    A gap is a step by a larger factor than the next few dozen steps together. That holds in any
    number of dimensions, although among many all distances are much alike.
    """
    rows, nearest, distances = neighbours
    last = distances.shape[1] - 1
    ranks = np.arange(min(LARGEST, last // 2))
    after = distances[:, ranks + 1]
    later = distances[:, np.minimum(2 * ranks + 32, last)]
    steps = after / distances[:, ranks]
    is_gap = steps > np.maximum(LEAST_GAP, later / after)
    # Past a wide gap, a narrow one only parts other rows.
    is_gap &= steps**2 > (steps * is_gap).max(1, keepdims=True)
    row, rank = np.nonzero(np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1])
    return np.stack([rows[row], nearest[row, rank]])


def _neighbours(X: HostMatrix, rows: Int[np.ndarray, " some"]) -> _Neighbours:
    """The nearest other rows to each of some, by Euclidean distance."""
    n, m = shape_of(X)
    count = min(NEIGHBOURS, n - 1)
    lengths = (X * X) @ np.ones(m, X.dtype)
    nearest = []
    distances = []
    for some in np.array_split(rows, 1 + len(rows) * max(n, m) // 2**23):
        block = X[some] if isinstance(X, np.ndarray) else X[some].toarray()
        squares = np.add((-2 * block) @ X.T, lengths[None], order="C")
        squares[np.arange(len(some)), some] = np.inf
        kept = np.argpartition(squares, count - 1, axis=1)[:, :count]
        squares = np.take_along_axis(squares, kept, axis=1) + lengths[some, None]
        # Less than this is rounding.
        squares = np.maximum(squares, 1e-5 * lengths[some, None] + 1e-30)
        order = np.argsort(squares)
        nearest.append(np.take_along_axis(kept, order, axis=1))
        distances.append(np.take_along_axis(squares, order, axis=1) ** 0.5)
    return _Neighbours(rows, np.vstack(nearest), np.vstack(distances))


def _blocks(X: HostMatrix) -> Iterator[Int[np.ndarray, " some"]]:
    """The leaves of random projection trees, which seldom part two rows that are close."""
    n, m = shape_of(X)
    random = np.random.default_rng(0)
    for _ in range(ROUNDS if n > BLOCK else 1):
        blocks = [np.arange(n)]
        while len(blocks[0]) > BLOCK:
            position = X @ random.normal(size=m)
            ordered = [block[np.argsort(position[block])] for block in blocks]
            blocks = [half for block in ordered for half in np.array_split(block, 2)]
        yield from blocks


def with_near_copies(rows: T) -> T:
    """`find_groups` has joined them already."""
    return rows
