"""Each column's kind and scale, and whether to store the features sparsely, by what they hold.

None of this depends on a measurement's units, on constant columns, or on how the matrix is stored.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from .._backend import over_hosts, shape_of
from ..models import Standardize
from ._codes import find_codes
from ._matrices import HostMatrix

SMALL = 100_000
"""Up to this many entries, a matrix is faster dense whatever it holds."""
MOSTLY_ZERO = 1 / 4
"""A matrix with a smaller share of its cells filled is stored sparsely."""
LARGELY_FILLED = 1 / 3
"""A matrix with a larger share of its cells filled has no counts of words."""
VOCABULARY = 32
"""So many mostly zero columns are taken for words."""

PerColumn = Float[np.ndarray, " m"]
Mask = Bool[np.ndarray, " m"]
Kinds = Mapping[str, Int[np.ndarray, " _"]]
"""The positions of the columns of each kind."""


class _Summary(NamedTuple):
    """What each column holds.

    Attributes:
        nonzero: The share of its values that are not zero.
        least: Its least positive value, if its lowest is zero.
    """

    low: PerColumn
    high: PerColumn
    mean: PerColumn
    variance: PerColumn
    nonzero: PerColumn
    least: PerColumn


def fit_scaling(
    X: HostMatrix,
    weight: Float[np.ndarray, " n"],
    standardize: str | bool,
    mesh: Mesh | None,
    known: Kinds,
) -> tuple[Standardize, Kinds]:
    """The scaling, and which of its columns are measurements, indicators, words and vectors.

    With `"auto"`, measurements get unit variance, indicators a range of 1, and words a usual value
    of 1, which leaves counts and TF-IDF weights alone. `known` has the kinds that encoding gave.
    """
    if not weight.all():
        X = X[weight > 0]
        weight = weight[weight > 0]

    def known_as(*kinds: str) -> Mask:
        mask = np.zeros(shape_of(X)[1], bool)
        for kind in known.keys() & kinds:
            mask[known[kind]] = True
        return mask

    codes = None
    if standardize == "auto":
        codes = find_codes(X, weight, ~known_as("words", "indicators", "embeddings"), mesh)
    if codes is not None:
        added = shape_of(X)[1] + np.arange(len(codes.marked_columns))
        known = {**known, "indicators": np.r_[known.get("indicators", added[:0]), added]}
        X = codes.transform(X)

    low, high, mean, variance, nonzero, least = _summarise(X, weight, mesh)
    varies = high - low > 1e-12 * abs(high)
    # Only a column of two values has so much variance, and it is an indicator in other units.
    has_two_values = varies & (variance >= (1 - 1e-9) * (mean - low) * (high - mean))
    # Sparse storage subtracts this from a column, and keeps the share `filled` of its cells.
    origin = np.where(has_two_values | ~varies, low, mean) * (nonzero > 0.5)
    share_high = (mean - low) / np.where(varies, high - low, 1)
    filled = np.where(has_two_values & (origin != 0), share_high, nonzero)
    is_embedding = known_as("embeddings")
    counted = varies & ~is_embedding
    density = filled[counted].mean() if counted.any() else 1

    usual = ((variance + mean**2) / np.maximum(filled, 1e-30)) ** 0.5
    is_number = varies & ~known_as("indicators", "vectors", "embeddings", "words")
    is_mostly_zero = is_number & (density < LARGELY_FILLED) & (origin == 0) & (filled <= 0.5)
    is_like_a_count = is_number & (low == 0) & (usual <= 3 * least)
    is_count = is_mostly_zero & is_like_a_count
    is_fraction = is_number & (low == 0) & (high <= 1) & (least < 1)
    is_tf_idf = known_as("words") | _have_unit_rows(X, is_fraction, mesh)
    is_weighted = is_mostly_zero & ~is_count & ~is_tf_idf
    is_weighted &= is_weighted.sum() >= VOCABULARY

    scale = np.sqrt(variance)
    if standardize == "auto":
        scale = np.select(
            [is_tf_idf, has_two_values, is_count, is_weighted], [1, high - low, least, usual], scale
        )
    scale = np.where(varies & bool(standardize), scale, 1)

    is_word = is_tf_idf | is_weighted
    if (is_count | is_weighted).sum() >= VOCABULARY:
        # Beside a vocabulary of counts, a column that is often 1 is one more word.
        is_word |= is_like_a_count
    kind = np.select(
        [is_word, known_as("vectors", "embeddings"), has_two_values],
        ["words", "vectors", "indicators"],
        "measurements",
    )
    if varies.any():
        # A constant column joins the commonest kind, and so adds no penalty to tune.
        names, counts = np.unique(kind[varies], return_counts=True)
        kind = np.where(varies, kind, names[counts.argmax()])
    kind = np.where(is_embedding, "embeddings", kind)
    kinds = {str(name): np.flatnonzero(kind == name) for name in np.unique(kind)}

    entries = over_hosts(shape_of(X)[0], mesh).sum() * varies.sum()
    if density < MOSTLY_ZERO and entries > SMALL:
        shift = origin * ~is_word
        # Compiled code can replace a code of 0 only in a matrix that a shift has made dense.
        has_shift = shift.any() or (codes is not None and (codes.values == 0).any())
        return Standardize(shift if has_shift else None, scale, sparse=True, codes=codes), kinds
    return Standardize(np.where(varies, mean, low), scale, codes=codes), kinds


def _have_unit_rows(X: HostMatrix, picked: Mask, mesh: Mesh | None) -> Mask:
    """The picked columns, if most rows have one length in them, as TF-IDF leaves them, or none."""
    if picked.sum() < VOCABULARY:
        return picked & False
    squares = (X[:: 1 + shape_of(X)[0] // 2000] ** 2) @ picked
    typical = np.median(squares)
    is_level = np.mean(abs(squares - typical) < 1e-4 * typical) > 0.5
    return picked & over_hosts(is_level, mesh).all()


def _summarise(X: HostMatrix, weight: Float[np.ndarray, " n"], mesh: Mesh | None) -> _Summary:
    """Variances are sums of squared distances from the mean, which keeps 1.7e9 ± 100 exact."""
    share = weight / over_hosts(weight.sum(), mesh).sum()
    mean = over_hosts(share @ X, mesh).sum(0)
    if isinstance(X, np.ndarray):
        on_host = _summarise_dense(X, share, mean)
    else:
        on_host = _summarise_sparse(scipy.sparse.csr_array(X), share, mean)
    return _Summary(
        low=over_hosts(on_host.low, mesh).min(0),
        high=over_hosts(on_host.high, mesh).max(0),
        mean=mean,
        variance=over_hosts(on_host.variance, mesh).sum(0),
        nonzero=over_hosts(on_host.nonzero, mesh).sum(0),
        least=over_hosts(on_host.least, mesh).min(0),
    )


def _summarise_dense(
    X: Float[np.ndarray, "n m"], share: Float[np.ndarray, " n"], mean: PerColumn
) -> _Summary:
    n, m = X.shape
    variance = np.zeros(m)
    nonzero = np.zeros(m)
    step = max(1, 2**16 // max(m, 1))
    for first in range(0, n, step):
        rows = slice(first, first + step)
        variance += share[rows] @ (X[rows] - mean) ** 2
        nonzero += share[rows] @ (X[rows] != 0)
    low = X.min(0)
    from_zero = X[:, low == 0]
    least = np.full(m, np.inf)
    least[low == 0] = np.where(from_zero > 0, from_zero, np.inf).min(0)
    return _Summary(low, X.max(0), mean, variance, nonzero, least)


def _summarise_sparse(
    X: scipy.sparse.csr_array, share: Float[np.ndarray, " n"], mean: PerColumn
) -> _Summary:
    n, m = shape_of(X)
    column = X.indices
    share_of_cell = np.repeat(share, np.diff(X.indptr))
    has_zeros = np.bincount(column, minlength=m) < n
    low = np.where(has_zeros, 0, np.inf)
    high = np.where(has_zeros, 0, -np.inf)
    least = np.full(m, np.inf)
    np.minimum.at(low, column, X.data)
    np.maximum.at(high, column, X.data)
    np.minimum.at(least, column, np.where(X.data > 0, X.data, np.inf))
    unstored = has_zeros * np.maximum(share.sum() - np.bincount(column, share_of_cell, m), 0)
    variance = np.bincount(column, share_of_cell * (X.data - mean[column]) ** 2, m)
    nonzero = np.bincount(column, share_of_cell * (X.data != 0), m)
    return _Summary(low, high, mean, variance + unstored * mean**2, nonzero, least)
