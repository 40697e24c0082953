"""Preconditioned non-linear conjugate gradients, on a whole batch of regressions at once.

A step costs two products with the shared inputs, as the line search runs on the scores alone.
It needs about half the products of Newton-CG, which discards its directions at every Newton step.
"""

from __future__ import annotations

from typing import NamedTuple

from jaxtyping import Bool, Int

from .._backend import Array, Scalar, while_loop, xp
from ._losses import Loss, PerProblem, Scores
from ._objective import TINY, Coefficients, Inputs, Problems
from ._preconditioner import Preconditioner, preconditioner

MAX_TRIES = 20
"""Of a step length."""


class Solution(NamedTuple):
    """Where each regression ended."""

    coefficients: Coefficients
    scores: Scores
    converged: Bool[Array, " B"]
    steps: Int[Array, " B"]


class _Point(NamedTuple):
    """The scores, and the loss's weighted derivatives there."""

    scores: Scores
    residuals: Scores
    curvature: Scores


class _State(NamedTuple):
    """`distance` is the coefficients less their prior."""

    problems: Problems
    distance: Coefficients
    scores: Scores
    curvature: Scores
    gradient: Coefficients
    converged: Bool[Array, " B"]
    steps: Int[Array, " B"]


class _Direction(NamedTuple):
    """The next step's direction, the objective's slope along it, and when to stop."""

    change: Coefficients
    slope: PerProblem
    preconditioner: Preconditioner
    least_gain: PerProblem


def conjugate_gradients(
    loss: Loss,
    inputs: Inputs,
    problems: Problems,
    start: Coefficients,
    tolerance: Scalar,
    max_steps: int | Array,
) -> Solution:
    """`solve`, for smooth problems."""
    if inputs.axes is not None:
        wider = [(0, 0), (0, start.shape[1] - inputs.axes.directions.shape[1])]
        axes = inputs.axes._replace(directions=xp.pad(inputs.axes.directions, wider))
        inputs = inputs._replace(axes=axes)

    def dot(one: Coefficients, other: Coefficients) -> PerProblem:
        return loss.total(xp.vecdot(one, other))

    def descend(both: tuple[_State, _Direction]) -> tuple[_State, _Direction]:
        state, (direction, slope, inverse, least_gain) = both
        length, point = _line_search(loss, state, direction, slope, inputs.scores(direction))
        distance = state.distance + length[:, None] * direction
        gradient = inputs.sums(point.residuals)
        gradient += state.problems.penalty * distance

        steepest = inverse.apply(gradient, inputs.axes)
        gain = dot(gradient, steepest)
        new_slope = dot(gradient, direction)
        # Hestenes and Stiefel's rule, restarted where it would not descend.
        beta = (gain - dot(state.gradient, steepest)) / (new_slope - slope + TINY)
        beta = xp.where((beta > 0) & (beta * new_slope < gain) & ~state.converged, beta, 0)
        following = _Direction(
            beta[:, None] * direction - steepest, beta * new_slope - gain, inverse, least_gain
        )
        progress = state.converged | (gain <= least_gain), state.steps + ~state.converged
        moved = distance, point.scores, point.curvature, gradient
        return _State(state.problems, *moved, *progress), following

    def with_new_preconditioner(state: _State) -> _State:
        # The Hessian settles quickly, so it is measured ever more rarely: at steps 0, 3, 12, 39...
        inverse = preconditioner(inputs, state.problems, state.curvature)
        until = xp.minimum(3 * state.steps.max() + 3, max_steps)
        size = loss.total(2 * inverse.mass + 1e-2 * state.problems.weights.max(1))
        direction = -inverse.apply(state.gradient, inputs.axes)
        following = _Direction(
            direction, dot(state.gradient, direction), inverse, 2 * tolerance * size
        )
        state = state._replace(converged=state.converged | (following.slope >= 0))
        return xp.until_done(descend, (state, following), lambda both: done(both[0], until))[0]

    def done(state: _State, until: int | Array) -> Bool[Array, " B"]:
        return state.converged | (state.steps >= until)

    prior = 0 if problems.prior is None else problems.prior
    distance = start - prior
    point = _at(loss, problems, inputs.scores(start))
    gradient = inputs.sums(point.residuals) + problems.penalty * distance
    progress = xp.zeros(len(start), bool), xp.zeros(len(start), int)
    state = _State(problems, distance, point.scores, point.curvature, gradient, *progress)
    state = xp.until_done(with_new_preconditioner, state, lambda state: done(state, max_steps))
    return Solution(state.distance + prior, state.scores, state.converged, state.steps)


def _at(loss: Loss, problems: Problems, scores: Scores) -> _Point:
    return _Point(scores, *loss.derivatives(scores, problems.targets, problems.weights))


class _Bracket(NamedTuple):
    """The step length to try next, bounds on the best one, and the point that was last tried."""

    length: PerProblem
    low: PerProblem
    high: PerProblem
    found: Bool[Array, " B"]
    tries: Int[Array, ""]
    point: _Point


def _line_search(
    loss: Loss, state: _State, direction: Coefficients, first_slope: PerProblem, change: Scores
) -> tuple[PerProblem, _Point]:
    """A step length near the minimum along each direction, by Newton's method in a bracket."""
    shrinkage = state.problems.penalty * direction
    penalty_slope = xp.vecdot(shrinkage, state.distance)
    penalty_curvature = xp.vecdot(shrinkage, direction)

    def curvature_at(second: Scores) -> PerProblem:
        return loss.total(loss.curvature(second, change) + penalty_curvature) + TINY

    def attempt(bracket: _Bracket) -> _Bracket:
        length, low, high, found, tries, _ = bracket
        scores = length[:, None] * change
        scores += state.scores
        point = _at(loss, state.problems, scores)
        slope = xp.vecdot(point.residuals, change) + penalty_slope + length * penalty_curvature
        slope = loss.total(slope)
        curvature = curvature_at(point.curvature)
        # Past the minimum, a small slope on a flat stretch may hide a climb before it.
        has_climbed = (slope > 0) & (curvature * length < -0.5 * first_slope)
        found = found | ((abs(slope) <= -0.25 * first_slope) & ~has_climbed) | (tries == MAX_TRIES)
        low = xp.where(slope <= 0, length, low)
        high = xp.where(slope <= 0, high, length)
        newton = length - slope / curvature
        ceiling = xp.minimum(high, 4 * length)
        fallback = xp.where(xp.isinf(high), ceiling, low + (high - low) / 4)
        following = xp.where((low <= newton) & (newton <= ceiling), newton, fallback)
        # The objective is convex, so it falls all the way to `low`.
        following = xp.where(tries + 1 == MAX_TRIES, low, following)
        return _Bracket(xp.where(found, length, following), low, high, found, tries + 1, point)

    newton = -first_slope / curvature_at(state.curvature)
    guess = xp.where(state.converged, 0, xp.minimum(newton, 8))
    zero = xp.zeros_like(guess)
    untried = _Point(change, change, change)
    bracket = _Bracket(guess, zero, zero + xp.inf, state.converged, xp.zeros((), int), untried)
    bracket = while_loop(lambda each: ~each.found.all() | (each.tries == 0), attempt, bracket)
    return bracket.length, bracket.point
