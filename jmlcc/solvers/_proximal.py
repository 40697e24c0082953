"""Accelerated proximal gradient steps (FISTA), for a batch of regressions with an L1 penalty.

Steps are measured in the Hessian's diagonal after centring. The intercept has no penalty, so in
that metric the L1 term still shrinks each weight on its own. A step costs two products.
"""

from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int

from ._arrays import namespace
from ._descent import PerProblem, Solution
from ._losses import BinaryLoss, Scores
from ._objective import TINY, Coefficients, Inputs, Problems
from ._preconditioner import Preconditioner, diagonal_preconditioner
from ._staging import staged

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


@staged
def solve_with_l1(
    loss: BinaryLoss,
    inputs: Inputs,
    problems: Problems,
    start: Coefficients,
    tolerance: Float[Array, ""],
    max_steps: Int[Array, ""],
) -> Solution:
    """`solve`, for problems that have an `l1` term."""
    xp, max_steps = namespace(start), STEPS_PER_STEP * max_steps

    def step(carry: tuple[_State, Preconditioner, PerProblem]) -> tuple:
        state, metric, enough = carry
        problems, momentum = state.problems, (state.run / (state.run + 3))[:, None]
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
        size = xp.vecdot(pull, move)
        recentred = distance[:, -1] - xp.vecdot(metric.centre, move)
        distance = xp.write(distance, (slice(None), -1), recentred)
        scores = inputs.scores(distance if problems.prior is None else distance + problems.prior)

        # The step is sound if the loss bent no more along it than its length assumed.
        later, _ = loss.derivatives(scores, problems.targets, problems.weights)
        bend = xp.vecdot(later - residuals, scores - ahead.scores)
        bend += xp.vecdot(problems.penalty * move, move)
        is_small = size <= enough * state.length**2
        taken = ((bend * state.length <= size) | is_small) & ~state.converged
        turns_back = xp.vecdot(pull, distance - state.point.distance) < 0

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
        return state, metric, enough

    def stretch(state: _State) -> _State:
        problems = state.problems
        _, curvature = loss.derivatives(state.point.scores, problems.targets, problems.weights)
        metric = diagonal_preconditioner(inputs, problems, curvature)[0]
        until = xp.minimum(2 * state.steps.max() + 6, max_steps)
        enough = 2 * tolerance * (2 * metric.mass + 1e-2 * problems.weights.max(1))
        return xp.until_done(step, (state, metric, enough), lambda each: done(each[0], until))[0]

    def done(state: _State, until: Any) -> Bool[Array, " B"]:
        return state.converged | (state.steps >= until)

    prior, count = 0 if problems.prior is None else problems.prior, len(start)
    point = _Point(start - prior, inputs.scores(start))
    progress = xp.zeros(count), xp.full(count, 0.25), xp.zeros(count, bool), xp.zeros(count, int)
    state = _State(problems, point, point, *progress)
    state = xp.until_done(stretch, state, lambda state: done(state, max_steps))
    return Solution(state.point.distance + prior, state.point.scores, state.converged, state.steps)
