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
from ._matrices import Matrix
from ._outliers import outlier_limits

SMALL = 100_000
"""Up to this many entries, a matrix is faster dense whatever it holds."""
MOSTLY_ZERO, LARGELY_FILLED = 1 / 4, 1 / 3
VOCABULARY = 32
"""So many mostly zero columns are taken for words."""

PerColumn = Float[np.ndarray, " m"]
Kinds = Mapping[str, Int[np.ndarray, " _"]]


class _Columns(NamedTuple):
    """`filled` is the share of each column that is not zero, and `least` its least such size."""

    low: PerColumn
    high: PerColumn
    mean: PerColumn
    variance: PerColumn
    filled: PerColumn
    least: PerColumn


def fit_scaling(
    X: Matrix,
    weight: Float[np.ndarray, " n"],
    standardize: str | bool,
    mesh: Mesh | None,
    known: Kinds,
) -> tuple[Standardize, Kinds]:
    """The scaling, and which columns are measurements, indicators, words and vectors.

    With `"auto"`, measurements get unit variance, indicators a range of 1, and words a usual value
    of 1, which leaves counts and TF-IDF weights alone. `known` has the kinds that encoding gave.
    """
    if not weight.all():
        X, weight = X[weight > 0], weight[weight > 0]
    found, m = _describe(X, weight, mesh), shape_of(X)[1]
    is_known = {
        kind: np.isin(np.arange(m), known.get(kind, []))
        for kind in ("words", "indicators", "vectors")
    }
    is_embedding = np.isin(np.arange(m), known.get("embeddings", []))
    is_known["vectors"] |= is_embedding
    limits = None
    if standardize == "auto":
        limits = outlier_limits(X, weight, found.low, found.high, ~is_known["words"], mesh)
    if limits is not None:
        X = Standardize(None, np.ones(m), limits=limits).clipped(X)
        found = _describe(X, weight, mesh)
    low, high, mean, variance, filled, least = found
    varies = high - low > 1e-12 * abs(high)
    # Only a column of two values has so much variance, and it is an indicator in other units.
    has_two_values = varies & (variance >= (1 - 1e-9) * (mean - low) * (high - mean))
    base = np.where(has_two_values | ~varies, low * (filled > 0.5), mean * (filled > 0.5))
    filled = np.where(
        has_two_values & (base != 0), (mean - low) / np.where(varies, high - low, 1), filled
    )
    density = filled[own].mean() if (own := varies & ~is_embedding).any() else 1

    usual = ((variance + mean**2) / np.maximum(filled, 1e-30)) ** 0.5
    is_number = varies & ~is_known["indicators"] & ~is_known["vectors"] & ~is_known["words"]
    is_thin = is_number & (density < LARGELY_FILLED) & (base == 0) & (filled <= 0.5)
    is_count = is_thin & (low == 0) & (usual <= 3 * least)
    is_tf_idf = is_known["words"] | _have_unit_rows(
        X, is_number & (low == 0) & (high <= 1) & (least < 1), mesh
    )
    is_weighted = is_thin & ~is_count & ~is_tf_idf
    is_weighted &= is_weighted.sum() >= VOCABULARY

    scale = np.sqrt(variance)
    if standardize == "auto":
        scale = np.select(
            [is_tf_idf, has_two_values, is_count, is_weighted], [1, high - low, least, usual], scale
        )
    scale = np.where(varies & bool(standardize), scale, 1)

    # Beside a vocabulary of counts, a column that is often 1 is one more word.
    is_word = is_tf_idf | is_weighted
    if (is_count | is_weighted).sum() >= VOCABULARY:
        is_word |= is_count | (is_number & (low == 0) & (usual <= 3 * least))
    names = ["words", "vectors", "indicators"]
    kind = np.select([is_word, is_known["vectors"], has_two_values], names, "measurements")
    if varies.any():
        each, counts = np.unique(kind[varies], return_counts=True)
        kind = np.where(varies, kind, each[counts.argmax()])
    kind = np.where(is_embedding, "embeddings", kind)
    kinds = {str(name): np.flatnonzero(kind == name) for name in np.unique(kind)}

    entries = over_hosts(shape_of(X)[0], mesh).sum() * varies.sum()
    if density < MOSTLY_ZERO and entries > SMALL:
        base = base * ~is_word
        return Standardize(base if base.any() else None, scale, True, limits), kinds
    return Standardize(np.where(varies, mean, low), scale, False, limits), kinds


def _have_unit_rows(
    X: Matrix, picked: Bool[np.ndarray, " m"], mesh: Mesh | None
) -> Bool[np.ndarray, " m"]:
    """The picked columns, if most rows have one length in them, as TF-IDF leaves them, or none."""
    if picked.sum() < VOCABULARY:
        return picked & False
    squares = (X[:: 1 + shape_of(X)[0] // 2000] ** 2) @ picked
    typical = np.median(squares)
    is_level = np.mean(abs(squares - typical) < 1e-4 * typical) > 0.5
    return picked & over_hosts(is_level, mesh).all()


def _describe(X: Matrix, weight: Float[np.ndarray, " n"], mesh: Mesh | None) -> _Columns:
    """Variances are sums of squared distances from the mean, which keeps 1.7e9 ± 100 exact."""

    def summed(values: np.ndarray) -> np.ndarray:
        return over_hosts(values, mesh).sum(0)

    share, (n, m) = weight / summed(weight.sum()), shape_of(X)
    mean, least = summed(share @ X), np.full(m, np.inf)
    if isinstance(X, np.ndarray):
        low, high, variance, filled = X.min(0), X.max(0), np.zeros(m), np.zeros(m)
        step = max(1, 2**16 // max(m, 1))
        for rows in (slice(first, first + step) for first in range(0, n, step)):
            variance += share[rows] @ (X[rows] - mean) ** 2
            filled += share[rows] @ (X[rows] != 0)
        from_zero = X[:, low == 0]
        least[low == 0] = np.where(from_zero > 0, from_zero, np.inf).min(0)
    else:
        X = scipy.sparse.csr_array(X)
        column, of_row = X.indices, np.repeat(share, np.diff(X.indptr))
        filled = np.bincount(column, of_row * (X.data != 0), m)
        has_zeros = np.bincount(column, minlength=m) < n
        low, high = (np.where(has_zeros, 0, edge) for edge in (np.inf, -np.inf))
        np.minimum.at(low, column, X.data)
        np.maximum.at(high, column, X.data)
        np.minimum.at(least, column, np.where(X.data > 0, X.data, np.inf))
        unstored = has_zeros * np.maximum(share.sum() - np.bincount(column, of_row, m), 0)
        variance = (
            np.bincount(column, of_row * (X.data - mean[column]) ** 2, m) + unstored * mean**2
        )
    ends = over_hosts(low, mesh).min(0), over_hosts(high, mesh).max(0)
    return _Columns(*ends, mean, summed(variance), summed(filled), over_hosts(least, mesh).min(0))
