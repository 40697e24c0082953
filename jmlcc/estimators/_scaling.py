"""Scaling the features, and choosing between dense and sparse storage, by what they hold."""

from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Float

from ..models._features import Standardize
from ..solvers._placement import over_hosts

SMALL = 100_000
"""Up to this many entries, a matrix is faster dense whatever it holds."""
MOSTLY_ZERO, LARGELY_FILLED = 1 / 8, 1 / 3


@dataclass(frozen=True)
class Scaling:
    """`(x − shift) / scale` in float64, before anything is rounded. No `shift` means sparse."""

    shift: Float[np.ndarray, " m"] | None
    scale: Float[np.ndarray, " m"]

    @classmethod
    def fit(
        cls, X: Any, weight: Float[np.ndarray, " n"], standardize: str | bool, mesh: Mesh | None
    ) -> Self:
        """With `"auto"`, measurements get unit variance; indicators and sparse counts do not."""

        def summed(values: Any) -> np.ndarray:
            return over_hosts(np.asarray(values, float), mesh).sum(0)

        def mean_of(values: Any) -> np.ndarray:
            return summed(weight @ values) / summed(weight.sum())

        is_sparse = scipy.sparse.issparse(X)
        mean, filled = mean_of(X), mean_of(X != 0)
        square = mean_of(X * X) if is_sparse else None
        variance = mean_of((X - mean) ** 2) if square is None else np.maximum(square - mean**2, 0)
        density = filled.mean() if len(filled) else 1

        scaled = variance > (1e-12 if is_sparse else 1e-24) * mean**2
        if standardize == "auto":
            is_indicator = np.isclose(mean_of(X == 1), filled, rtol=1e-6, atol=0)
            is_large = variance + mean**2 > 100 * filled
            scaled &= ~is_indicator & ((density >= LARGELY_FILLED) | (filled > 0.5) | is_large)
        scale = np.sqrt(np.where(scaled & bool(standardize), variance, 1))

        limit = LARGELY_FILLED if is_sparse else MOSTLY_ZERO
        stays_sparse = density < limit and summed(X.shape[0]) * X.shape[1] > SMALL
        return cls(None if stays_sparse else mean, scale)

    def transform(self, X: Any) -> Any:
        """Scaled rows, in the precision that JAX computes in."""
        dtype = jnp.result_type(float)
        if self.shift is None:
            X = scipy.sparse.csr_array(X)
            values = (X.data / self.scale[X.indices]).astype(dtype)
            return scipy.sparse.csr_array((values, X.indices, X.indptr), X.shape)
        centred = (X.toarray() if scipy.sparse.issparse(X) else X) - self.shift
        return np.divide(centred, self.scale, out=centred).astype(dtype)

    def as_feature_map(self) -> Standardize:
        shift = None if self.shift is None else jnp.asarray(self.shift, float)
        return Standardize(shift, jnp.asarray(self.scale, float))
