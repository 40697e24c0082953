"""The features in the basis where the solver converges fastest."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ._sparse import Matrix, SparseMatrix, scores

LARGEST_ROTATION = 900
"""Past this many features the eigendecomposition costs more than the steps that it saves."""


LEADING_AXES = 16


class Axes(NamedTuple):
    """The leading principal axes of features that cannot be rotated, and the rows along them."""

    directions: Float[Array, "k m"]
    rows: Float[Array, "k n"]


class Design(eqx.Module):
    """`(X − mean) · rotation`: dense features centred and turned to their principal axes.

    The penalty is the same in any orthonormal basis, and in this one the Hessian is nearly
    diagonal. Coefficients are laid out as `[features, further inputs, intercept]`.
    """

    matrix: Matrix
    mean: Float[Array, " m"]
    rotation: Float[Array, "m m"] | None
    axes: Axes | None = None

    def enter(self, coefficients: Float[Array, "B p"]) -> Float[Array, "B p"]:
        """Coefficients on `X` as coefficients on `matrix`."""
        weights = coefficients[:, : len(self.mean)]
        turned = weights if self.rotation is None else weights @ self.rotation
        return _replace(coefficients, turned, weights @ self.mean)

    def leave(self, coefficients: Float[Array, "B p"]) -> Float[Array, "B p"]:
        """Coefficients on `matrix` as coefficients on `X`."""
        turned = coefficients[:, : len(self.mean)]
        weights = turned if self.rotation is None else turned @ self.rotation.T
        return _replace(coefficients, weights, -weights @ self.mean)


def _replace(
    coefficients: Float[Array, "B p"], weights: Float[Array, "B m"], shift: Float[Array, " B"]
) -> Float[Array, "B p"]:
    further, intercept = coefficients[:, weights.shape[1] : -1], coefficients[:, -1:]
    return jnp.concatenate([weights, further, intercept + shift[:, None]], axis=1)


def design_of(X: Matrix, weight: Float[Array, " n"]) -> Design:
    """Prepare `X` once, for any number of calls to the solver."""
    n, m = X.shape
    share = weight / jnp.maximum(weight.sum(), 1e-30)
    if isinstance(X, SparseMatrix):
        return Design(X, jnp.zeros(m), None, _leading_axes(X, share))
    mean = share @ X
    centred = X - mean[None]
    if not 1 < m <= min(LARGEST_ROTATION, 4 * n):
        return Design(centred, mean, None, _leading_axes(centred, share))
    _, rotation = jnp.linalg.eigh((centred.T * share[None]) @ centred)
    return Design(centred @ rotation, mean, rotation)


def _leading_axes(X: Matrix, share: Float[Array, " n"]) -> Axes | None:
    """Two rounds of subspace iteration from a fixed start. Only speed depends on it."""
    m = X.shape[1]
    if m < 4 * LEADING_AXES:
        return None

    def along(directions: Float[Array, "k m"]) -> Float[Array, "k n"]:
        rows = scores(X, directions)
        return rows - (rows @ share)[:, None]

    start = jnp.asarray(np.random.default_rng(0).normal(size=(LEADING_AXES, m)), float)
    directions = jax.lax.fori_loop(
        0,
        2,
        lambda _, directions: jnp.linalg.qr(((along(directions) * share[None]) @ X).T)[0].T,
        start,
    )
    return Axes(directions, along(directions))
