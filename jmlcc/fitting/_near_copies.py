"""Rows that are nearly copies: the same but for a column, or but for a little noise.

A flexible model recalls a row's labels from such a twin as well as from an exact one.
"""

import jax
import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from .._backend import (
    Array,
    Matrix,
    SparseMatrix,
    as_matrix,
    as_scipy,
    host_step,
    is_traced,
    scale_columns,
)
from ._copies import number_copies, random_direction
from ._rows import Rows

BANDS = 4
"""Rows are compared without each of so many shares of the columns."""
NEIGHBOURS, GAP = 10, 0.2
"""A neighbour is a twin if it is closer than this share of the distance to the tenth nearest."""
MOST_FOR_NEIGHBOURS = 20_000
FEW = 0.1
"""A smaller share of near copies is chance, as among short texts, and new rows will have it."""
LARGEST = 30
"""A larger cluster is a feature of the data, which new rows will fall in too."""


def with_near_copies(rows: Rows) -> Rows:
    """The same rows, with the groups of near copies joined. Traced rows stay as they are."""
    if is_traced(rows) or not getattr(rows.weight, "is_fully_addressable", True):
        return rows
    joined = _joined_groups(rows.X, rows.Y, rows.weight, rows.group)
    sharding = getattr(rows.group, "sharding", None)
    return rows._replace(group=joined if sharding is None else jax.device_put(joined, sharding))


@host_step
def _joined_groups(X: Matrix, Y: Array, weight: Array, group: Array) -> Int[Array, " n"]:
    from scipy.sparse.csgraph import connected_components

    X, (n, m), counted = as_matrix(as_scipy(X)), X.shape, np.flatnonzero(weight)
    band = np.cumsum(random_direction(X, weight, 0) != 0) % BANDS
    pairs = [np.zeros((2, 0), int)]
    for left_out in range(BANDS if band.max(initial=0) > 1 else 0):
        number = np.asarray(number_copies(scale_columns(X, band != left_out), Y, weight))
        _, first, copy_of = np.unique(number, return_index=True, return_inverse=True)
        pairs.append(np.stack([first[copy_of], np.arange(n)]))
    if (
        not isinstance(X, SparseMatrix)
        and m > 2
        and NEIGHBOURS < len(counted) <= MOST_FOR_NEIGHBOURS
    ):
        pairs.append(counted[_close_pairs(np.asarray(X)[counted])])
    ends = np.asarray(group)[np.hstack(pairs)]
    links = scipy.sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (n, n))
    cluster = connected_components(links, directed=False)[1]
    lowest = np.unique(cluster, return_index=True)[1][cluster]
    is_small = np.bincount(cluster[group], weight > 0, n)[cluster[group]] <= LARGEST
    joined = np.where(is_small, lowest[group], group)
    before, after = (len(np.unique(each[counted])) for each in (group, joined))
    return joined if after < (1 - FEW) * before else group


def _close_pairs(X: Float[np.ndarray, "n m"]) -> Int[np.ndarray, "2 pairs"]:
    from sklearn.neighbors import NearestNeighbors

    distance, neighbour = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(X).kneighbors()
    # Exact copies were judged already, and may be alike by chance.
    row, rank = np.nonzero(distance < GAP * distance[:, -1:])
    pairs = np.stack([row, neighbour[row, rank]])
    return pairs[:, (X[pairs[0]] != X[pairs[1]]).any(1)]
