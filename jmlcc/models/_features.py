"""Maps that a model applies to the features before its conditionals see them."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..solvers._sparse import Matrix, SparseMatrix, append_columns, scale_columns


class Standardize(eqx.Module):
    """`(x − shift) / scale`. Shifted columns are dense, so sparse input takes a shift of zero."""

    shift: Float[Array, " m"] | None
    scale: Float[Array, " m"]

    def __call__(self, X: Matrix) -> Matrix:
        if self.shift is None:
            return scale_columns(X, 1 / self.scale)
        if isinstance(X, SparseMatrix):
            X = X @ jnp.eye(len(self.scale))
        return (X - self.shift[None]) / self.scale[None]


class Nystrom(eqx.Module):
    """Features whose inner products approximate the kernel `exp(−γ·‖x − x'‖²)`.

    They are `k(x, landmarks) · K^(−1/2)`, where `K` is the kernel among the landmarks. If `linear`
    is given, `x` times that number stands before them, which adds a linear kernel.
    """

    landmarks: Float[Array, "L m"]
    gamma: Float[Array, ""]
    whitening: Float[Array, "L L"]
    linear: Float[Array, ""] | None = None

    def __call__(self, X: Matrix) -> Matrix:
        features = gaussian_kernel(X, self.landmarks, self.gamma) @ self.whitening
        if self.linear is None:
            return features
        return append_columns(scale_columns(X, jnp.full(X.shape[1], self.linear)), features)


def gaussian_kernel(
    X: Matrix, landmarks: Float[Array, "L m"], gamma: Float[Array, ""]
) -> Float[Array, "n L"]:
    lengths = (X**2) @ jnp.ones(X.shape[1])
    distances = lengths[:, None] - 2 * (X @ landmarks.T) + (landmarks**2).sum(1)[None]
    return jnp.exp(-gamma * jnp.maximum(distances, 0))
