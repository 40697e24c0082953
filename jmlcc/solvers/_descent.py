"""Preconditioned non-linear conjugate gradients, on a whole batch of regressions at once.

A step costs two products with the shared inputs, as the line search runs on the scores alone.
It needs about half the products of Newton-CG, which discards its directions at every Newton step.
"""

from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int

from ._arrays import namespace
from ._losses import Loss, Scores
from ._objective import TINY, Coefficients, Inputs, Problems
from ._preconditioner import Preconditioner, preconditioner
from ._staging import staged

TOLERANCE = 1e-7
MAX_STEPS = 500
MAX_TRIES = 20
"""Of a step length."""

PerProblem = Float[Array, " B"]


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


class _Heading(NamedTuple):
    """The direction of the next step, the objective's slope along it, and how it is chosen."""

    direction: Coefficients
    slope: PerProblem
    preconditioner: Preconditioner
    enough: PerProblem


@staged
def solve(
    loss: Loss,
    inputs: Inputs,
    problems: Problems,
    start: Coefficients,
    tolerance: Float[Array, ""],
    max_steps: Int[Array, ""],
) -> Solution:
    """Minimise every problem's objective.

    A problem has converged when the predicted further gain is below `tolerance` times the size
    of its objective, for which twice the loss's total curvature stands.
    """
    xp = namespace(start)
    if inputs.axes is not None:
        wider = [(0, 0), (0, start.shape[1] - inputs.axes.directions.shape[1])]
        axes = inputs.axes._replace(directions=xp.pad(inputs.axes.directions, wider))
        inputs = inputs._replace(axes=axes)

    def dot(one: Coefficients, other: Coefficients) -> PerProblem:
        return loss.total(xp.vecdot(one, other))

    def step(both: tuple[_State, _Heading]) -> tuple[_State, _Heading]:
        state, (direction, slope, inverse, enough) = both
        length, point = _line_search(loss, state, direction, slope, inputs.scores(direction))
        distance = state.distance + length[:, None] * direction
        gradient = inputs.sums(point.residuals)
        gradient += state.problems.penalty * distance

        steepest = inverse.apply(gradient, inputs.axes)
        gain, leftover = dot(gradient, steepest), dot(gradient, direction)
        # Hestenes and Stiefel's rule, restarted where it would not descend.
        beta = (gain - dot(state.gradient, steepest)) / (leftover - slope + TINY)
        beta = xp.where((beta > 0) & (beta * leftover < gain) & ~state.converged, beta, 0)
        heading = _Heading(
            beta[:, None] * direction - steepest, beta * leftover - gain, inverse, enough
        )
        progress = state.converged | (gain <= enough), state.steps + ~state.converged
        moved = distance, point.scores, point.curvature, gradient
        return _State(state.problems, *moved, *progress), heading

    def stretch(state: _State) -> _State:
        # The Hessian settles quickly, so it is measured ever more rarely: at steps 0, 3, 12, 39...
        inverse = preconditioner(inputs, state.problems, state.curvature)
        until = xp.minimum(3 * state.steps.max() + 3, max_steps)
        size = loss.total(2 * inverse.mass + 1e-2 * state.problems.weights.max(1))
        direction = -inverse.apply(state.gradient, inputs.axes)
        heading = _Heading(direction, dot(state.gradient, direction), inverse, 2 * tolerance * size)
        state = state._replace(converged=state.converged | (heading.slope >= 0))
        return xp.until_done(step, (state, heading), lambda both: done(both[0], until))[0]

    def done(state: _State, until: Any) -> Bool[Array, " B"]:
        return state.converged | (state.steps >= until)

    prior = 0 if problems.prior is None else problems.prior
    distance, point = start - prior, _at(loss, problems, inputs.scores(start))
    gradient = inputs.sums(point.residuals) + problems.penalty * distance
    progress = xp.zeros(len(start), bool), xp.zeros(len(start), int)
    state = _State(problems, distance, point.scores, point.curvature, gradient, *progress)
    state = xp.until_done(stretch, state, lambda state: done(state, max_steps))
    return Solution(state.distance + prior, state.scores, state.converged, state.steps)


def _at(loss: Loss, problems: Problems, scores: Scores) -> _Point:
    return _Point(scores, *loss.derivatives(scores, problems.targets, problems.weights))


def _line_search(
    loss: Loss, state: _State, direction: Coefficients, first_slope: PerProblem, change: Scores
) -> tuple[PerProblem, _Point]:
    """A step length near the minimum along each direction, by Newton's method in a bracket."""
    xp = namespace(change)
    shrinkage = state.problems.penalty * direction
    penalty_slope = xp.vecdot(shrinkage, state.distance)
    penalty_bend = xp.vecdot(shrinkage, direction)

    def bend_at(curvature: Scores) -> PerProblem:
        return loss.total(loss.bend(curvature, change) + penalty_bend) + TINY

    def attempt(search: tuple) -> tuple:
        length, low, high, found, tries, _ = search
        scores = length[:, None] * change
        scores += state.scores
        point = _at(loss, state.problems, scores)
        slope = xp.vecdot(point.residuals, change) + penalty_slope + length * penalty_bend
        slope, bend = loss.total(slope), bend_at(point.curvature)
        # Past the minimum, a small slope on a flat stretch may hide a climb before it.
        on_the_way_up = (slope > 0) & (bend * length < -0.5 * first_slope)
        found = (
            found | ((abs(slope) <= -0.25 * first_slope) & ~on_the_way_up) | (tries == MAX_TRIES)
        )
        low, high = xp.where(slope <= 0, length, low), xp.where(slope <= 0, high, length)
        newton, ceiling = length - slope / bend, xp.minimum(high, 4 * length)
        fallback = xp.where(xp.isinf(high), ceiling, low + (high - low) / 4)
        following = xp.where((low <= newton) & (newton <= ceiling), newton, fallback)
        # The objective is convex, so it falls all the way to `low`.
        following = xp.where(tries + 1 == MAX_TRIES, low, following)
        return xp.where(found, length, following), low, high, found, tries + 1, point

    guess = xp.where(state.converged, 0, xp.minimum(-first_slope / bend_at(state.curvature), 8))
    zero, unused = xp.zeros_like(guess), _Point(change, change, change)
    search = guess, zero, zero + xp.inf, state.converged, 0, unused
    search = xp.while_loop(lambda search: ~search[3].all() | (search[4] == 0), attempt, search)
    return search[0], search[-1]
