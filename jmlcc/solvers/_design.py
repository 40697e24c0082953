"""The features in the basis where the solver converges fastest."""

from typing import NamedTuple

from jaxtyping import Array, Float

from ._arrays import namespace
from ._random import uniform
from ._sparse import Matrix, SparseMatrix, scores
from ._staging import staged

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
    further, intercept = coefficients[:, weights.shape[1] : -1], coefficients[:, -1:]
    return namespace(weights).concatenate([weights, further, intercept + shift[:, None]], axis=1)


def moments(X: Matrix, weight: Float[Array, " n"]) -> tuple[Float[Array, " m"], Float[Array, " m"]]:
    """Each column's weighted mean and variance."""
    share = weight / (weight.sum() + 1e-30)
    mean = share @ X
    if isinstance(X, SparseMatrix):
        return mean, namespace(mean).maximum(share @ X**2 - mean**2, 0)
    return mean, share @ (X - mean[None]) ** 2


@staged
def design_of(X: Matrix, weight: Float[Array, " n"], turned: bool = True) -> Design:
    """Prepare `X` once, for any number of calls to the solver. Under L1 it cannot be `turned`."""
    xp, (n, m) = namespace(weight), X.shape
    share = weight / (weight.sum() + 1e-30)
    if isinstance(X, SparseMatrix):
        return Design(X, X**2, xp.zeros(m), None, _leading_axes(X, share) if turned else None)
    mean = share @ X
    centred = X - mean[None]
    if not turned:
        return Design(centred, centred**2, mean, None, None)
    if not 1 < m <= min(LARGEST_ROTATION, 4 * n):
        return Design(centred, centred**2, mean, None, _leading_axes(centred, share))
    # Only speed depends on the rotation, so some of the rows will do.
    stride = 1 + n // 50_000
    spread = centred[::stride] * share[::stride, None] ** 0.5
    rotation = xp.eigh(xp.nan_to_num(spread.T @ spread))[1]
    centred = centred @ rotation
    return Design(centred, centred**2, mean, rotation, None)


def _leading_axes(X: Matrix, share: Float[Array, " n"]) -> Axes | None:
    """Two rounds of subspace iteration from a fixed start. Only speed depends on it."""
    xp, m = namespace(share), X.shape[1]
    if m < 4 * LEADING_AXES:
        return None

    def along(directions: Float[Array, "k m"]) -> Float[Array, "k n"]:
        rows = scores(X, directions)
        return xp.by_rows(rows - (rows @ share)[:, None])

    directions = uniform(xp.uint32(0), xp.arange(LEADING_AXES)[:, None], xp.arange(m)[None]) - 0.5
    for _ in range(2):
        directions = xp.linalg.qr(((along(directions) * share[None]) @ X).T)[0].T
    return Axes(directions, along(directions))
