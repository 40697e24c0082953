"""Preconditioned non-linear conjugate gradients, on a whole batch of regressions at once.

A step costs two products with the shared matrix. The line search runs on the scores alone, and
the preconditioner is the Hessian's diagonal after centring each column under the Hessian's weights.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ._losses import Loss, Scores, Softmax
from ._sparse import Matrix, scores

Coefficients = Float[Array, "B p"]
PerProblem = Float[Array, "B 1"]
TINY = 1e-30


class Objective(eqx.Module):
    """`Σ_n weights · loss(θ · x_n, targets) + ½ Σ_j penalty_j · θ_j²`, over the `free` θ_j.

    The last column of `matrix` is the constant 1.
    """

    matrix: Matrix
    loss: Loss
    targets: Scores
    weights: Scores
    penalty: Coefficients
    free: Bool[Array, "B p"]

    def total(self, terms: Float[Array, "B _"]) -> PerProblem:
        """Sum over rows or coefficients, and over the batch too where that is one problem."""
        sums = terms.sum(1, keepdims=True)
        return jnp.full_like(sums, sums.sum()) if isinstance(self.loss, Softmax) else sums

    def gradient(self, coefficients: Coefficients, current: Scores) -> Coefficients:
        residuals, _ = self.loss.derivatives(current, self.targets)
        gradient = (self.weights * residuals) @ self.matrix + self.penalty * coefficients
        return jnp.where(self.free, gradient, 0)

    def along(self, current: Scores, change: Scores) -> tuple[PerProblem, PerProblem]:
        """The loss's slope and curvature as the scores move by `change`."""
        if isinstance(self.loss, Softmax):
            probability = self.loss.probabilities(current)
            change = change - (probability * change).sum(0)
            residuals, curvature = probability - self.targets, probability
        else:
            residuals, curvature = self.loss.derivatives(current, self.targets)
        weighted = self.weights * change
        return self.total(residuals * weighted), self.total(curvature * weighted * change)


class _Preconditioner(NamedTuple):
    centre: Coefficients
    inverse_diagonal: Coefficients
    mass: PerProblem

    def __call__(self, gradient: Coefficients) -> Coefficients:
        step = (gradient - self.centre * gradient[:, -1:]) * self.inverse_diagonal
        is_intercept = jnp.arange(step.shape[1]) == step.shape[1] - 1
        return jnp.where(is_intercept, step - (self.centre * step).sum(1, keepdims=True), step)


def _preconditioner(objective: Objective, current: Scores) -> _Preconditioner:
    _, curvature = objective.loss.derivatives(current, objective.targets)
    curvature = objective.weights * jnp.maximum(curvature, 1e-6)
    first, second = curvature @ objective.matrix, curvature @ objective.matrix**2
    mass = first[:, -1:] + TINY
    centre = jnp.where(objective.free, first / mass, 0).at[:, -1].set(0)
    # The floors stand in for what rounding leaves of a column that is constant.
    spread = jnp.maximum(second - centre * first, 1e-5 * second + 1e-12 * mass)
    inverse = jnp.where(objective.free, 1 / (spread + objective.penalty + TINY), 0)
    return _Preconditioner(centre, inverse, mass)


class _State(NamedTuple):
    coefficients: Coefficients
    scores: Scores
    gradient: Coefficients
    last_direction: Coefficients
    gradient_change: Coefficients
    converged: Bool[Array, "B 1"]
    steps: Int[Array, ""]


def _line_search(
    objective: Objective, state: _State, direction: Coefficients, change: Scores
) -> PerProblem:
    """The step length at the minimum along each direction, by Newton's method in a bracket."""
    penalty_slope = objective.total(objective.penalty * state.coefficients * direction)
    penalty_curvature = objective.total(objective.penalty * direction**2)
    first_slope = objective.total(state.gradient * direction)

    def refine(search: tuple) -> tuple:
        length, low, high, found, tries = search
        slope, curvature = objective.along(state.scores + length * change, change)
        slope = slope + penalty_slope + length * penalty_curvature
        newton = length - slope / (curvature + penalty_curvature + TINY)
        low, high = jnp.where(slope <= 0, length, low), jnp.where(slope <= 0, high, length)
        ceiling = jnp.minimum(high, 4 * jnp.maximum(length, 1))
        fallback = jnp.where(jnp.isinf(high), ceiling, low + (high - low) / 3)
        inside = (low <= newton) & (newton <= ceiling)
        close = (jnp.abs(slope) <= -0.3 * first_slope) & (jnp.abs(newton - length) <= 0.3 * length)
        length = jnp.where(found, length, jnp.where(inside, newton, fallback))
        return length, low, high, found | (close & inside), tries + 1

    zero = jnp.zeros_like(first_slope)
    length, low, _, found, _ = jax.lax.while_loop(
        lambda search: ~search[3].all() & (search[4] < 20),
        refine,
        (zero, zero, zero + jnp.inf, state.converged, 0),
    )
    # The objective is convex, so it falls all the way to `low`.
    return jnp.where(found, length, low)


def descend(
    objective: Objective,
    start: Coefficients,
    tolerance: float | Array,
    max_steps: int | Array,
) -> tuple[Coefficients, Scores, Bool[Array, " B"], Int[Array, ""]]:
    """Minimise every objective: the coefficients, their scores, which converged, and the steps.

    A problem has converged when the predicted further gain is below `tolerance` times the size
    of its objective.
    """
    floor = 1e-2 * objective.weights.max(1, keepdims=True)

    def step(state: _State, precondition: _Preconditioner) -> _State:
        steepest = precondition(state.gradient)
        # Hestenes and Stiefel's rule, restarted where it would not descend.
        beta = objective.total(steepest * state.gradient_change) / (
            objective.total(state.last_direction * state.gradient_change) + TINY
        )
        direction = jnp.maximum(beta, 0) * state.last_direction - steepest
        descends = objective.total(direction * state.gradient) < 0
        direction = jnp.where(descends, direction, -steepest)

        change = scores(objective.matrix, direction)
        length = _line_search(objective, state, direction, change)
        coefficients = state.coefficients + length * direction
        current = state.scores + length * change
        gradient = objective.gradient(coefficients, current)

        gain = 0.5 * objective.total(gradient * precondition(gradient))
        size = objective.total(2 * precondition.mass + floor)
        converged = state.converged | (gain <= tolerance * size)
        return _State(
            coefficients,
            current,
            gradient,
            direction,
            gradient - state.gradient,
            converged,
            state.steps + 1,
        )

    def running(state: _State, until: int | Array) -> Bool[Array, ""]:
        return ~state.converged.all() & (state.steps < until)

    def stretch(state: _State) -> _State:
        # The Hessian settles quickly, so it is measured ever more rarely: at steps 0, 3, 9, 21...
        precondition = _preconditioner(objective, state.scores)
        until = jnp.minimum(2 * state.steps + 3, max_steps)
        return jax.lax.while_loop(
            lambda state: running(state, until), lambda state: step(state, precondition), state
        )

    current = scores(objective.matrix, start)
    gradient = objective.gradient(start, current)
    settled = objective.total(jnp.abs(gradient)) == 0
    zero = jnp.zeros_like(start)
    state = _State(start, current, gradient, zero, zero, settled, jnp.array(0))
    state = jax.lax.while_loop(lambda state: running(state, max_steps), stretch, state)
    return state.coefficients, state.scores, state.converged[:, 0], state.steps
