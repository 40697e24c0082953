"""A cheap inverse of each problem's Hessian."""

from __future__ import annotations

from typing import NamedTuple

from jaxtyping import Float

from .._backend import Array, SparseMatrix, densify, map_items, xp
from ._design import Axes
from ._losses import Scores
from ._objective import TINY, Coefficients, Inputs, Problems

ROWS_PER_COLUMN = 32
"""So many rows give the correlations of the columns well enough."""
TALL = 1000
"""With fewer rows, a step is too quick for the whole Hessian to save any time."""


class Preconditioner(NamedTuple):
    """The Hessian's diagonal, after centring each column under the Hessian's own row weights.

    Along any leading axes, where unrotated features are most correlated, it is the whole block.
    A tall dense problem has the `whole` Hessian.
    """

    centre: Coefficients
    inverse_diagonal: Coefficients
    mass: Float[Array, " B"]
    inverse_block: Float[Array, "B k k"] | None
    whole: Float[Array, "B p p"] | None = None

    def apply(self, gradient: Coefficients, axes: Axes | None) -> Coefficients:
        step = gradient - self.centre * gradient[:, -1:]
        if self.whole is not None:
            step = (self.whole @ step[:, :, None])[:, :, 0]
        elif axes is None or self.inverse_block is None:
            step *= self.inverse_diagonal
        else:
            directions = axes.directions
            along = step @ directions.T
            step -= along @ directions
            step *= self.inverse_diagonal
            solved = xp.vecdot(self.inverse_block, along[:, None])
            step += (solved - step @ directions.T) @ directions
        return xp.write(step, (slice(None), -1), step[:, -1] - xp.vecdot(self.centre, step))


def diagonal_preconditioner(
    inputs: Inputs, problems: Problems, curvature: Scores
) -> tuple[Preconditioner, Scores, Coefficients]:
    """The diagonal alone, with the row weights that it used and the loss's part of it."""
    curvature = curvature + 1e-6 * problems.weights
    first = inputs.sums(curvature)
    second = inputs.sums(curvature, squared=True)
    mass = first[:, -1:] + TINY
    centre = xp.write(first / mass * problems.free, (slice(None), -1), 0)
    # The floors stand in for what rounding leaves of a column that is constant.
    spread = xp.maximum(second - centre * first, 1e-5 * second + 1e-12 * mass)
    inverse = problems.free / (spread + problems.penalty + TINY)
    return Preconditioner(centre, inverse, mass[:, 0], None), curvature, spread


def preconditioner(inputs: Inputs, problems: Problems, curvature: Scores) -> Preconditioner:
    """Measure the Hessian, whose row weights are `curvature`."""
    diagonal, curvature, spread = diagonal_preconditioner(inputs, problems, curvature)
    centre = diagonal.centre
    mass = diagonal.mass[:, None]
    is_dense = not any(isinstance(block, SparseMatrix) for block in inputs.blocks)
    # Measuring the whole Hessian then takes as long as eight steps at most.
    if is_dense and max(TALL, 2 * centre.shape[1] ** 2) <= curvature.shape[1]:
        return diagonal._replace(whole=_whole_inverse(inputs, problems, curvature, centre, spread))
    if inputs.axes is None:
        return diagonal

    rows = inputs.axes.rows
    k = len(rows)
    products = xp.scan(lambda _, row: (_, (curvature * row[None]) @ rows.T), None, rows)[1]
    products = products.swapaxes(0, 1)
    sums = curvature @ rows.T
    rounding = 1e-5 * xp.trace(products, axis1=1, axis2=2)[:, None] + 1e-20
    ridge = problems.penalty @ (inputs.axes.directions**2).T + rounding
    block = products - sums[:, None] * (sums / mass)[:, :, None]
    block += ridge[:, None] * xp.eye(k)[None]
    return diagonal._replace(inverse_block=xp.inverses(block) * problems.free[:, :1, None])


def _whole_inverse(
    inputs: Inputs,
    problems: Problems,
    curvature: Scores,
    centre: Coefficients,
    spread: Coefficients,
) -> Float[Array, "B p p"]:
    """The Hessian's own diagonal, with the correlations that some of the rows show, inverted."""
    p = centre.shape[1]
    some = slice(None, None, max(1, curvature.shape[1] // max(2000, ROWS_PER_COLUMN * p)))
    columns = xp.concatenate([densify(block)[some] for block in inputs.blocks], axis=1)

    def sampled(each: tuple[Array, Array]) -> Float[Array, "p p"]:
        weighted = (columns - each[0][None]) * each[1][:, None] ** 0.5
        return weighted.T @ weighted

    hessian = map_items(sampled, (centre, curvature[:, some]))
    # Each column's share of its diagonal that is not penalty, over its spread in those rows.
    total = spread + problems.penalty + TINY
    scale = problems.free * (spread / total / (hessian.diagonal(0, 1, 2) + TINY)) ** 0.5
    correlation = 0.999 * hessian * scale[:, :, None] * scale[:, None]
    outer = problems.free / total**0.5
    inverse = xp.inverses(xp.where(xp.eye(p, dtype=bool)[None], 1, correlation))
    return inverse * outer[:, :, None] * outer[:, None]
