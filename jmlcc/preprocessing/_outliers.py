"""Values, such as 999 for "missing", so far from the rest that they would set a column's scale.

A heavy tail thins out by degrees, and is left alone. These lie beyond a wide gap.
"""

import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Bool, Float

from .._backend import over_hosts, shape_of
from ._matrices import Matrix

GAP = 8
"""An outlier is so many times as far from the median as any other value."""
MOST = 0.1
"""Outliers are at most this share of the values that differ from the median."""
SAMPLE = 500
MARGIN = 2
"""They are clipped to so many times the others' distance, and so remain the most extreme."""

PerColumn = Float[np.ndarray, " m"]


def outlier_limits(
    X: Matrix,
    weight: Float[np.ndarray, " n"],
    low: PerColumn,
    high: PerColumn,
    among: Bool[np.ndarray, " m"],
    mesh: Mesh | None,
) -> Float[np.ndarray, "2 m"] | None:
    """The lowest and highest value to allow in each column, if any column has outliers."""
    limits = np.array([[-np.inf], [np.inf]]).repeat(len(low), axis=1)
    suspects = np.flatnonzero(among & _may_have_outliers(X, low, high))
    columns = (
        X[:, suspects] if isinstance(X, np.ndarray) else scipy.sparse.csc_array(X[:, suspects])
    )
    for place, column in enumerate(suspects):
        values = columns[:, [place]]
        limits[:, column] = _limits(
            (values if isinstance(values, np.ndarray) else values.toarray())[:, 0], weight
        )
    of_hosts = over_hosts(limits, mesh)
    limits = np.stack([of_hosts[:, 0].max(0), of_hosts[:, 1].min(0)])
    return limits if np.isfinite(limits).any() else None


def _may_have_outliers(X: Matrix, low: PerColumn, high: PerColumn) -> Bool[np.ndarray, " m"]:
    """A quick test, which most columns fail."""
    n, m = shape_of(X)
    if isinstance(X, np.ndarray):
        ordered = np.sort(X[:: 1 + n // SAMPLE].T)
        median = ordered[:, ordered.shape[1] // 2, None]
        # A sample may miss the extremes, so the steps out to them count too.
        distances = np.sort(abs(np.c_[ordered, low, high] - median))[:, ordered.shape[1] // 2 :]
        nearer, further = distances[:, :-1], distances[:, 1:]
        return ((further > GAP / 2 * nearer) & (nearer > 0)).sum(1) > 0
    some = scipy.sparse.csr_array(X[:: 1 + n // (4 * SAMPLE)])
    counts = np.bincount(some.indices, minlength=m)
    logs = np.bincount(some.indices, np.log(abs(some.data) + (some.data == 0)), m)
    # A column that is mostly filled has a median other than zero.
    usual = np.where(2 * counts > shape_of(some)[0], 0, np.exp(logs / np.maximum(counts, 1)))
    return (counts > 0) & (high - low > GAP / 2 * usual)


def _limits(
    values: Float[np.ndarray, " n"], weight: Float[np.ndarray, " n"]
) -> tuple[float, float]:
    median = np.quantile(values, 0.5, weights=weight, method="inverted_cdf")
    differs = values != median
    distance = abs(values[differs] - median)
    order = np.argsort(-distance)
    distance, share = distance[order], np.cumsum(weight[differs][order]) / weight[differs].sum()
    gaps = np.flatnonzero((distance[:-1] > GAP * distance[1:]) & (share[:-1] <= MOST))
    reach = MARGIN * distance[gaps[-1] + 1] if len(gaps) else np.inf
    return (
        median - reach if values.min() < median - reach else -np.inf,
        median + reach if values.max() > median + reach else np.inf,
    )
