"""A cheap inverse of each problem's Hessian."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ._losses import Scores
from ._objective import TINY, Coefficients, Objective, PerProblem


class Preconditioner(NamedTuple):
    """The Hessian's diagonal, after centring each column under the Hessian's own row weights.

    Along any leading `axes`, where unrotated features are most correlated, it is the whole block.
    """

    centre: Coefficients
    inverse_diagonal: Coefficients
    mass: PerProblem
    axes: Float[Array, "k p"] | None
    inverse_block: Float[Array, "B k k"] | None

    def __call__(self, gradient: Coefficients) -> Coefficients:
        centred = gradient - self.centre * gradient[:, -1:]
        if self.axes is None or self.inverse_block is None:
            step = centred * self.inverse_diagonal
        else:
            along = centred @ self.axes.T
            step = (centred - along @ self.axes) * self.inverse_diagonal
            solved = (self.inverse_block * along[:, None]).sum(2)
            step += (solved - step @ self.axes.T) @ self.axes
        return step.at[:, -1].add(-(self.centre * step).sum(1))


def preconditioner(objective: Objective, current: Scores) -> Preconditioner:
    """Measure the Hessian at the current scores."""
    _, curvature = objective.loss.derivatives(current, objective.targets)
    curvature = objective.weights * jnp.maximum(curvature, 1e-6)
    first, second = curvature @ objective.matrix, curvature @ objective.matrix**2
    mass = first[:, -1:] + TINY
    centre = jnp.where(objective.free, first / mass, 0).at[:, -1].set(0)
    # The floors stand in for what rounding leaves of a column that is constant.
    spread = jnp.maximum(second - centre * first, 1e-5 * second + 1e-12 * mass)
    inverse = jnp.where(objective.free, 1 / (spread + objective.penalty + TINY), 0)
    if objective.axes is None:
        return Preconditioner(centre, inverse, mass, None, None)

    directions, rows = objective.axes
    k, m = directions.shape
    products = (curvature @ (rows[:, None] * rows[None]).reshape(k * k, -1).T).reshape(-1, k, k)
    sums = curvature @ rows.T
    ridge = objective.penalty[:, :1] + 1e-5 * jnp.trace(products, axis1=1, axis2=2)[:, None] + 1e-20
    block = products - sums[:, None] * (sums / mass)[:, :, None] + ridge[:, None] * jnp.eye(k)[None]
    inverse_block = jnp.where(objective.free[:, :1, None], _invert(block), 0)
    axes = jnp.pad(directions, [(0, 0), (0, inverse.shape[1] - m)])
    return Preconditioner(centre, inverse, mass, axes, inverse_block)


def _invert(blocks: Float[Array, "B k k"]) -> Float[Array, "B k k"]:
    """Gauss-Jordan without pivoting, which positive definite blocks allow.

    LAPACK takes them one at a time, and leaves threads spinning on the cores that XLA needs.
    """
    k = blocks.shape[-1]

    def eliminate(pivot: Array, blocks: Array) -> Array:
        is_pivot = (jnp.arange(k) == pivot)[None]
        row = jnp.where(is_pivot, 1, blocks[:, pivot]) / blocks[:, pivot, pivot, None]
        column = jnp.where(is_pivot, -1, blocks[:, :, pivot])
        rest = jnp.where(is_pivot[:, None] | is_pivot[:, :, None], 0, blocks)
        return rest - column[:, :, None] * row[:, None]

    return jax.lax.fori_loop(0, k, eliminate, blocks)
