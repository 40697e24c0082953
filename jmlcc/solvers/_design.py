"""The features in the basis where the solver converges fastest."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from jaxtyping import Float, Int

from .._backend import Array, Matrix, SparseMatrix, for_products, scores, uniform, xp

LARGEST_ROTATION = 900
"""Past this many features the eigendecomposition costs more than the steps that it saves."""
LEADING_AXES = 16


class Axes(NamedTuple):
    """The leading principal axes of features that cannot be rotated, and the rows along them."""

    directions: Float[Array, "k m"]
    rows: Float[Array, "k n"]


class Design(NamedTuple):
    """`(X − mean) · rotation`: dense features centred and turned to their principal axes.

    The penalty is the same in any orthonormal basis, and in this one the Hessian is nearly
    diagonal. Coefficients are laid out as `[features, further inputs, intercept]`.
    """

    matrix: Matrix
    squares: Matrix
    mean: Float[Array, " m"]
    rotation: Float[Array, "m m"] | None
    axes: Axes | None

    def enter(self, coefficients: Float[Array, "B p"]) -> Float[Array, "B p"]:
        """Coefficients on `X` as coefficients on `matrix`."""
        weights = coefficients[:, : len(self.mean)]
        turned = weights if self.rotation is None else weights @ self.rotation
        return _replace(coefficients, turned, weights @ self.mean)

    def leave(self, coefficients: Float[Array, "B p"]) -> Float[Array, "B p"]:
        """Coefficients on `matrix` as coefficients on `X`."""
        turned = coefficients[:, : len(self.mean)]
        weights = turned if self.rotation is None else turned @ self.rotation.T
        return _replace(coefficients, weights, -(weights @ self.mean))


def _replace(
    coefficients: Float[Array, "B p"], weights: Float[Array, "B m"], shift: Float[Array, " B"]
) -> Float[Array, "B p"]:
    further = coefficients[:, weights.shape[1] : -1]
    intercept = coefficients[:, -1:]
    return xp.concatenate([weights, further, intercept + shift[:, None]], axis=1)


def moments(X: Matrix, weight: Float[Array, " n"]) -> tuple[Float[Array, " m"], Float[Array, " m"]]:
    """Each column's weighted mean and variance."""
    share = weight / (weight.sum() + 1e-30)
    mean = share @ X
    if isinstance(X, SparseMatrix):
        return mean, xp.maximum(share @ X**2 - mean**2, 0)
    return mean, share @ (X - mean[None]) ** 2


def design_of(
    X: Matrix, weight: Float[Array, " n"], blocks: Collection[Int[Array, " _"]] | None
) -> Design:
    """Prepare `X` once, for any number of calls to the solver.

    Columns are rotated within each of the `blocks` that share a penalty. None rotates nothing, as
    an L1 penalty needs.
    """
    n, m = X.shape
    share = weight / (weight.sum() + 1e-30)
    is_rotated = not isinstance(X, SparseMatrix) and 1 < m <= min(LARGEST_ROTATION, 4 * n)
    X = for_products(X)
    mean = xp.zeros(m)
    if not isinstance(X, SparseMatrix):
        mean = share @ X
        X = X - mean[None]
    if blocks is None or not is_rotated or isinstance(X, SparseMatrix):
        return Design(X, X**2, mean, None, None if blocks is None else _leading_axes(X, share))
    # Only speed depends on the rotation, so some of the rows will do.
    stride = 1 + n // 50_000
    spread = X[::stride] * share[::stride, None] ** 0.5
    covariance = xp.nan_to_num(spread.T @ spread)
    rotation = xp.eye(m)
    if len(blocks) == 1:
        rotation = xp.eigh(covariance)[1]
    for block in blocks if len(blocks) > 1 else ():
        square = block[:, None], block[None]
        rotation = xp.write(rotation, square, xp.eigh(covariance[square])[1])
    X = X @ rotation
    return Design(X, X**2, mean, rotation, None)


def _leading_axes(X: Matrix, share: Float[Array, " n"]) -> Axes | None:
    """Two rounds of subspace iteration from a fixed start. Only speed depends on it."""
    m = X.shape[1]
    if m < 4 * LEADING_AXES:
        return None

    def along(directions: Float[Array, "k m"]) -> Float[Array, "k n"]:
        rows = scores(X, directions)
        return xp.ascontiguousarray(rows - (rows @ share)[:, None])

    directions = uniform(0, xp.arange(LEADING_AXES)[:, None], xp.arange(m)[None]) - 0.5

    def iterate(directions: Float[Array, "k m"], _: Array) -> tuple[Array, None]:
        return xp.linalg.qr(((along(directions) * share[None]) @ X).T)[0].T, None

    directions = xp.scan(iterate, directions, xp.arange(2))[0]
    return Axes(directions, along(directions))
