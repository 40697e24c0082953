"""A cheap inverse of each problem's Hessian."""

from typing import NamedTuple

from jaxtyping import Array, Float

from ._arrays import namespace
from ._design import Axes
from ._losses import Scores
from ._objective import TINY, Coefficients, Inputs, Problems


class Preconditioner(NamedTuple):
    """The Hessian's diagonal, after centring each column under the Hessian's own row weights.

    Along any leading axes, where unrotated features are most correlated, it is the whole block.
    """

    centre: Coefficients
    inverse_diagonal: Coefficients
    mass: Float[Array, " B"]
    inverse_block: Float[Array, "B k k"] | None

    def apply(self, gradient: Coefficients, axes: Axes | None) -> Coefficients:
        xp = namespace(gradient)
        step = gradient - self.centre * gradient[:, -1:]
        if axes is None or self.inverse_block is None:
            step *= self.inverse_diagonal
        else:
            directions = axes.directions
            along = step @ directions.T
            step -= along @ directions
            step *= self.inverse_diagonal
            solved = xp.vecdot(self.inverse_block, along[:, None])
            step += (solved - step @ directions.T) @ directions
        return xp.write(step, (slice(None), -1), step[:, -1] - xp.vecdot(self.centre, step))


def preconditioner(inputs: Inputs, problems: Problems, curvature: Scores) -> Preconditioner:
    """Measure the Hessian, whose row weights are `curvature`."""
    xp = namespace(curvature)
    curvature = curvature + 1e-6 * problems.weights
    first, second = inputs.sums(curvature), inputs.sums(curvature, squared=True)
    mass = first[:, -1:] + TINY
    centre = xp.write(first / mass * problems.free, (slice(None), -1), 0)
    # The floors stand in for what rounding leaves of a column that is constant.
    spread = xp.maximum(second - centre * first, 1e-5 * second + 1e-12 * mass)
    inverse = problems.free / (spread + problems.penalty + TINY)
    if inputs.axes is None:
        return Preconditioner(centre, inverse, mass[:, 0], None)

    rows = inputs.axes.rows
    k = len(rows)
    products = xp.stack([(curvature * row[None]) @ rows.T for row in rows], axis=1)
    sums = curvature @ rows.T
    ridge = problems.penalty[:, 0] + 1e-5 * xp.trace(products, axis1=1, axis2=2) + 1e-20
    block = products - sums[:, None] * (sums / mass)[:, :, None]
    block += ridge[:, None, None] * xp.eye(k)[None]
    inverse_block = xp.linalg.inv(block) * problems.free[:, :1, None]
    return Preconditioner(centre, inverse, mass[:, 0], inverse_block)
