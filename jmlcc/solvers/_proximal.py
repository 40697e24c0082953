"""Accelerated proximal gradient steps (FISTA), for a batch of regressions with an L1 penalty.

Steps are measured in the Hessian's diagonal after centring. The intercept has no penalty, so in
that metric the L1 term still shrinks each weight on its own. A step costs two products.
"""

from __future__ import annotations

from typing import NamedTuple

from jaxtyping import Bool, Int

from .._backend import Array, Scalar, xp
from ._descent import Solution
from ._losses import Loss, PerProblem, Scores
from ._objective import TINY, Coefficients, Inputs, Problems
from ._preconditioner import Preconditioner, diagonal_preconditioner

STEPS_PER_STEP = 6
"""These steps gain less than those of conjugate gradients, so `max_steps` counts in sixes."""


class _Point(NamedTuple):
    """`distance` is the coefficients less their prior."""

    distance: Coefficients
    scores: Scores


class _State(NamedTuple):
    """`run` counts the steps since momentum was last dropped, and `length` is the step's."""

    problems: Problems
    point: _Point
    before: _Point
    run: PerProblem
    length: PerProblem
    converged: Bool[Array, " B"]
    steps: Int[Array, " B"]


def proximal_gradients(
    loss: Loss,
    inputs: Inputs,
    problems: Problems,
    start: Coefficients,
    tolerance: Scalar,
    max_steps: int | Array,
) -> Solution:
    """`solve`, for problems that have an `l1` term."""
    max_steps = STEPS_PER_STEP * max_steps

    def descend(carry: tuple[_State, Preconditioner, PerProblem]) -> tuple:
        state, metric, least_gain = carry
        problems = state.problems
        momentum = (state.run / (state.run + 3))[:, None]
        pairs = zip(state.point, state.before, strict=True)
        ahead = _Point(*(now + momentum * (now - old) for now, old in pairs))
        residuals, _ = loss.derivatives(ahead.scores, problems.targets, problems.weights)
        gradient = inputs.sums(residuals) + problems.penalty * ahead.distance
        gradient -= metric.centre * gradient[:, -1:]

        reach = state.length[:, None] * metric.inverse_diagonal
        plain = ahead.distance - reach * gradient
        assert problems.l1 is not None
        bar = reach * problems.l1
        distance = plain - xp.clip(plain, -bar, bar)
        move = distance - ahead.distance
        pull = move / (metric.inverse_diagonal + TINY)
        size = loss.total(xp.vecdot(pull, move))
        recentred = distance[:, -1] - xp.vecdot(metric.centre, move)
        distance = xp.write(distance, (slice(None), -1), recentred)
        scores = inputs.scores(distance if problems.prior is None else distance + problems.prior)

        # The step is sound if the loss curved no more along it than its length assumed.
        later, _ = loss.derivatives(scores, problems.targets, problems.weights)
        curvature = xp.vecdot(later - residuals, scores - ahead.scores)
        curvature = loss.total(curvature + xp.vecdot(problems.penalty * move, move))
        is_small = size <= least_gain * state.length**2
        taken = ((curvature * state.length <= size) | is_small) & ~state.converged
        turns_back = loss.total(xp.vecdot(pull, distance - state.point.distance)) < 0

        def if_taken(new: _Point, old: _Point) -> _Point:
            return _Point(*(xp.where(taken[:, None], *pair) for pair in zip(new, old, strict=True)))

        state = _State(
            problems,
            if_taken(_Point(distance, scores), state.point),
            if_taken(state.point, state.before),
            xp.where(taken, (state.run + 1) * ~turns_back, state.run),
            xp.where(taken, xp.minimum(1.05 * state.length, 4), state.length / 2),
            state.converged | is_small,
            state.steps + ~state.converged,
        )
        return state, metric, least_gain

    def with_new_metric(state: _State) -> _State:
        problems = state.problems
        _, curvature = loss.derivatives(state.point.scores, problems.targets, problems.weights)
        metric = diagonal_preconditioner(inputs, problems, curvature)[0]
        until = xp.minimum(2 * state.steps.max() + 6, max_steps)
        least_gain = 2 * tolerance * loss.total(2 * metric.mass + 1e-2 * problems.weights.max(1))
        return xp.until_done(
            descend, (state, metric, least_gain), lambda each: done(each[0], until)
        )[0]

    def done(state: _State, until: int | Array) -> Bool[Array, " B"]:
        return state.converged | (state.steps >= until)

    prior = 0 if problems.prior is None else problems.prior
    count = len(start)
    point = _Point(start - prior, inputs.scores(start))
    progress = xp.zeros(count), xp.filled(count, 0.25), xp.zeros(count, bool), xp.zeros(count, int)
    state = _State(problems, point, point, *progress)
    state = xp.until_done(with_new_metric, state, lambda state: done(state, max_steps))
    return Solution(state.point.distance + prior, state.point.scores, state.converged, state.steps)
