"""Preconditioned non-linear conjugate gradients, on a whole batch of regressions at once.

A step costs two products with the shared matrix, as the line search runs on the scores alone.
It needs about half the products of Newton-CG, which discards its directions at every Newton step.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from ._losses import Scores
from ._objective import TINY, Coefficients, Objective, PerProblem
from ._preconditioner import Preconditioner, preconditioner
from ._sparse import scores


class _State(NamedTuple):
    coefficients: Coefficients
    scores: Scores
    gradient: Coefficients
    direction: Coefficients
    slope: PerProblem
    length: PerProblem
    converged: Bool[Array, "B 1"]
    steps: Int[Array, ""]


def descend(
    objective: Objective, start: Coefficients, tolerance: float | Array, max_steps: int | Array
) -> tuple[Coefficients, Scores, Bool[Array, " B"], Int[Array, ""]]:
    """Minimise every objective: the coefficients, their scores, which converged, and the steps.

    A problem has converged when the predicted further gain is below `tolerance` times the size
    of its objective, for which twice the loss's total curvature stands.
    """
    floor = 1e-2 * objective.weights.max(1, keepdims=True)

    def step(state: _State, precondition: Preconditioner) -> _State:
        change = scores(objective.matrix, state.direction)
        length = _line_search(objective, state, change)
        coefficients = state.coefficients + length * state.direction
        current = state.scores + length * change
        gradient = objective.gradient(coefficients, current)

        steepest = precondition(gradient)
        gain = objective.total(gradient * steepest)
        leftover = objective.total(gradient * state.direction)
        # Hestenes and Stiefel's rule, restarted where it would not descend.
        beta = (gain - objective.total(state.gradient * steepest)) / (leftover - state.slope + TINY)
        beta = jnp.where((beta > 0) & (beta * leftover < gain) & ~state.converged, beta, 0)
        direction, slope = beta * state.direction - steepest, beta * leftover - gain
        size = objective.total(2 * precondition.mass + floor)
        converged = state.converged | (gain / 2 <= tolerance * size)
        return _State(
            coefficients, current, gradient, direction, slope, length, converged, state.steps + 1
        )

    def running(state: _State, until: int | Array) -> Bool[Array, ""]:
        return ~state.converged.all() & (state.steps < until)

    def stretch(state: _State) -> _State:
        # The Hessian settles quickly, so it is measured ever more rarely: at steps 0, 3, 12, 39...
        precondition = preconditioner(objective, state.scores)
        until = jnp.minimum(3 * state.steps + 3, max_steps)
        direction = -precondition(state.gradient)
        slope = objective.total(state.gradient * direction)
        state = state._replace(
            direction=direction, slope=slope, converged=state.converged | (slope >= 0)
        )
        return jax.lax.while_loop(
            lambda state: running(state, until), lambda state: step(state, precondition), state
        )

    current = scores(objective.matrix, start)
    gradient = objective.gradient(start, current)
    one = jnp.ones_like(floor)
    state = _State(start, current, gradient, start, one, one, one < 0, jnp.zeros((), int))
    state = jax.lax.while_loop(lambda state: running(state, max_steps), stretch, state)
    return state.coefficients, state.scores, state.converged[:, 0], state.steps


def _line_search(objective: Objective, state: _State, change: Scores) -> PerProblem:
    """The step length at the minimum along each direction, by Newton's method in a bracket."""
    shrinkage = objective.penalty * state.direction
    penalty_slope = objective.total(shrinkage * state.coefficients)
    penalty_curvature = objective.total(shrinkage * state.direction)

    def refine(search: tuple) -> tuple:
        length, low, high, found, tries = search
        slope, curvature = objective.along(state.scores + length * change, change)
        slope += penalty_slope + length * penalty_curvature
        curvature += penalty_curvature + TINY
        newton = length - slope / curvature
        low, high = jnp.where(slope <= 0, length, low), jnp.where(slope <= 0, high, length)
        ceiling = jnp.minimum(high, 4 * length)
        inside = (low <= newton) & (newton <= ceiling)
        # Newton's answer is trusted where it is near, or where the way here was nearly quadratic.
        near = (jnp.abs(slope) <= -0.3 * state.slope) & (jnp.abs(newton - length) <= 0.3 * length)
        quadratic = jnp.abs(slope - state.slope - curvature * length) <= 0.2 * curvature * length
        fallback = jnp.where(jnp.isinf(high), ceiling, low + (high - low) / 4)
        length = jnp.where(found, length, jnp.where(inside, newton, fallback))
        return length, low, high, found | (inside & (near | quadratic)), tries + 1

    zero = jnp.zeros_like(state.length)
    guess = jnp.where(state.converged, 0, jnp.where(state.length > 0, state.length, 1))
    length, low, _, found, _ = jax.lax.while_loop(
        lambda search: ~search[3].all() & (search[4] < 20),
        refine,
        (guess, zero, zero + jnp.inf, state.converged, 0),
    )
    # The objective is convex, so it falls all the way to `low`.
    return jnp.where(found, length, low)
