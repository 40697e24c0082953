"""Scaling the features, and choosing between dense and sparse storage, by what they hold.

Neither depends on a measurement's units, on constant columns, or on how the matrix came stored.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from ..models import Standardize
from ..solvers import over_hosts

SMALL = 100_000
"""Up to this many entries, a matrix is faster dense whatever it holds."""
MOSTLY_ZERO, LARGELY_FILLED = 1 / 4, 1 / 3
VOCABULARY = 32
"""So many mostly zero columns of small numbers are taken for words with weights, as in tf-idf."""

PerColumn = Float[np.ndarray, " m"]


class _Columns(NamedTuple):
    """`filled` is the share of each column that is not zero, and `fractional` is not whole."""

    low: PerColumn
    high: PerColumn
    mean: PerColumn
    variance: PerColumn
    filled: PerColumn
    fractional: Bool[np.ndarray, " m"]


def fit_scaling(
    X: Any, weight: Float[np.ndarray, " n"], standardize: str | bool, mesh: Mesh | None
) -> Standardize:
    """With `"auto"`, measurements get unit variance; indicators and sparse counts do not."""
    if not weight.all():
        X, weight = X[weight > 0], weight[weight > 0]
    low, high, mean, variance, filled, fractional = _describe(X, weight, mesh)
    varies = high - low > 1e-12 * abs(high)
    # Only a column of two values has so much variance, and it is an indicator in other units.
    has_two_values = varies & (variance >= (1 - 1e-9) * (mean - low) * (high - mean))
    base = np.where(has_two_values | ~varies, low * (filled > 0.5), mean * (filled > 0.5))
    at_high = (mean - low) / np.where(varies, high - low, 1)
    filled = np.where(has_two_values & (base != 0), at_high, filled)
    density = filled[varies].mean() if varies.any() else 1

    scale = np.sqrt(variance)
    if standardize == "auto":
        is_small = (density < LARGELY_FILLED) & (variance + mean**2 <= 100 * filled)
        is_word = varies & is_small & (base == 0) & (filled <= 0.5)
        is_word &= ~fractional | ((is_word & fractional).sum() >= VOCABULARY)
        scale = np.select([is_word, has_two_values], [1, high - low], scale)
    scale = np.where(varies & bool(standardize), scale, 1)

    entries = over_hosts(X.shape[0], mesh).sum() * varies.sum()
    if density < MOSTLY_ZERO and entries > SMALL:
        return Standardize(base if base.any() else None, scale, sparse=True)  # pyright: ignore
    return Standardize(np.where(varies, mean, low), scale)  # pyright: ignore


def _describe(X: Any, weight: Float[np.ndarray, " n"], mesh: Mesh | None) -> _Columns:
    """Variances are sums of squared distances from the mean, which keeps 1.7e9 ± 100 exact."""

    def summed(values: Any) -> Any:
        return over_hosts(values, mesh).sum(0)

    share, m = weight / summed(weight.sum()), X.shape[1]
    mean = summed(share @ X)
    if scipy.sparse.issparse(X):
        X = scipy.sparse.csr_array(X)
        column, of_row = X.indices, np.repeat(share, np.diff(X.indptr))
        filled = np.bincount(column, of_row * (X.data != 0), m)
        has_zeros = np.bincount(column, minlength=m) < X.shape[0]
        low, high = (np.where(has_zeros, 0, edge) for edge in (np.inf, -np.inf))
        np.minimum.at(low, column, X.data)
        np.maximum.at(high, column, X.data)
        unstored = has_zeros * np.maximum(share.sum() - np.bincount(column, of_row, m), 0)
        variance = (
            np.bincount(column, of_row * (X.data - mean[column]) ** 2, m) + unstored * mean**2
        )
        fractional = np.bincount(column[X.data != X.data.round()], minlength=m)
    else:
        low, high, variance, filled = X.min(0), X.max(0), np.zeros(m), np.zeros(m)
        step = max(1, 2**16 // max(m, 1))
        for rows in (slice(first, first + step) for first in range(0, len(X), step)):
            variance += share[rows] @ (X[rows] - mean) ** 2
            filled += share[rows] @ (X[rows] != 0)
        fractional, thin = np.ones(m), X[:, summed(filled) <= 0.5]
        fractional[summed(filled) <= 0.5] = (thin != thin.round()).any(0)
    ends = over_hosts(low, mesh).min(0), over_hosts(high, mesh).max(0)
    return _Columns(*ends, mean, summed(variance), summed(filled), summed(fractional) > 0)
