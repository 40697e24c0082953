"""Maps that a model applies to the features before its conditionals see them."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..solvers._sparse import Matrix, SparseMatrix, append_columns, scale_columns


class Standardize(eqx.Module):
    """`(x − shift) / scale`. Shifted columns are dense, so sparse features have no shift."""

    shift: Float[Array, " m"] | None
    scale: Float[Array, " m"]

    def __call__(self, X: Matrix) -> Matrix:
        if self.shift is None:
            return scale_columns(X, 1 / self.scale)
        return (_dense(X) - self.shift[None]) / self.scale[None]


class Nystrom(eqx.Module):
    """Features whose inner products approximate the kernel `exp(−γ·distance(x, x'))`.

    They are `k(x, landmarks) · K^(−1/2)`, where `K` is the kernel among the landmarks. If `linear`
    is given, `x` times that number stands before them, which adds a linear kernel.
    """

    landmarks: Float[Array, "L m"]
    gamma: Float[Array, ""]
    whitening: Float[Array, "L L"]
    linear: Float[Array, ""] | None
    laplacian: bool = eqx.field(static=True)

    def __call__(self, X: Matrix) -> Matrix:
        return self.at(X, distances(X, self.landmarks, self.laplacian))

    def at(self, X: Matrix, distance: Float[Array, "n L"]) -> Matrix:
        """The features of rows whose distances to the landmarks are known."""
        features = jnp.exp(-self.gamma * distance) @ self.whitening
        if self.linear is None:
            return features
        return append_columns(scale_columns(X, jnp.full(X.shape[1], self.linear)), features)


def distances(X: Matrix, landmarks: Float[Array, "L m"], laplacian: bool) -> Float[Array, "n L"]:
    """`‖x − x'‖₁` for the Laplacian kernel, or `‖x − x'‖₂²` for the Gaussian."""
    if not laplacian:
        lengths = (X**2) @ jnp.ones(X.shape[1])
        return jnp.maximum(
            lengths[:, None] - 2 * (X @ landmarks.T) + (landmarks**2).sum(1)[None], 0
        )

    def add_feature(total: Array, columns: tuple[Array, Array]) -> tuple[Array, None]:
        return total + jnp.abs(columns[0][:, None] - columns[1][None]), None

    zero = jnp.zeros((X.shape[0], len(landmarks)))
    return jax.lax.scan(add_feature, zero, (_dense(X).T, landmarks.T), unroll=16)[0]


def _dense(X: Matrix) -> Float[Array, "n m"]:
    return X @ jnp.eye(X.shape[1]) if isinstance(X, SparseMatrix) else X
