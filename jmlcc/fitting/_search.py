"""Choosing penalties by cross-validation inside the training rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from jaxtyping import Float, Int, PyTree

from .._backend import Array, Seed, choose, is_cpu, item, map_arrays, step, while_loop, xp
from ..models import AnyConditional, Structure, repeat
from ..solvers import MAX_STEPS
from ._fitters import Fitter, Task
from ._penalties import Penalties, first_guess, fixed_penalties, linear_roles
from ._regressions import block_of_problems
from ._rows import Rows

SEARCH_TOLERANCE = 3e-4
SEARCH_STEPS = 60
REACH = 14
"""A penalty moves at most so many places along its grid."""
FULL_CARD = 2**20
"""A solver's block with so many rows times regressions keeps an accelerator busy."""


class Trial(NamedTuple):
    """Penalties, the mean loss per held-out row under them, and each fold's part and model."""

    penalties: Penalties
    loss: Float[Array, ""]
    by_fold: Float[Array, " F"]
    conditionals: PyTree


def fold_task(
    structure: Structure,
    held_out: Float[Array, "F n"],
    penalties: Penalties,
    start: AnyConditional | None,
) -> Task:
    return Task(repeat(structure, len(held_out)), 1 - held_out, penalties, start, None, held_out)


@step
def cross_validate(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    penalties: Penalties,
    start: AnyConditional | None = None,
    tolerance: float = SEARCH_TOLERANCE,
) -> Trial:
    """Fit a structure without each fold, and score it on that fold."""
    task = fold_task(structure, held_out, penalties, start)
    task = task._replace(start=fitter.start(rows, task))
    return item(try_penalties(fitter, rows, task, item(penalties, None), tolerance), 0)


def try_penalties(
    fitter: Fitter, rows: Rows, task: Task, candidates: Penalties, tolerance: float
) -> Trial:
    """A trial for each candidate. All their folds go through the fitter together."""
    assert task.held_out is not None
    count = len(next(iter(candidates.values())))
    folds = len(task.shares)
    total = (task.held_out @ rows.weight).sum() + 1e-30
    if count > 1:
        task = map_arrays(lambda leaf: xp.concatenate([leaf] * count), task._replace(penalties={}))
    task = task._replace(penalties={name: xp.repeat(x, folds) for name, x in candidates.items()})
    fitted = fitter.fit(rows, task, tolerance, SEARCH_STEPS if fitter.is_convex else MAX_STEPS)
    assert fitted.held_out_loss is not None
    by_fold = fitted.held_out_loss.reshape(count, folds, -1).sum(2) / total
    loss = xp.where(by_fold.sum(1) >= 0, by_fold.sum(1), xp.inf)
    conditionals = map_arrays(lambda x: x.reshape(count, folds, *x.shape[1:]), fitted.conditionals)
    return Trial(candidates, loss, by_fold, conditionals)


def search_penalties(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    penalties: Penalties,
    names: Collection[str],
    tolerance: float = SEARCH_TOLERANCE,
    seed: Seed | None = None,
    least_gain: float = 0,
) -> Trial:
    """Move each named penalty to its least held-out loss, if it bears on any weight.

    They stay as they are unless the moves gain the share `least_gain` of that loss.
    """
    has_weights = {"features": rows.X.shape[1] > 0, "labels": structure.max_parents != 0}
    roles = fitter.roles(rows)
    names = tuple(x for x, role in roles.items() if x in names and has_weights.get(role, True))
    modules = None if seed is None else fitter.modules([seed] * len(held_out))
    return _search(
        fitter, structure, rows, held_out, penalties, names, tolerance, least_gain, modules
    )


@step
def _search(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    penalties: Penalties,
    names: tuple[str, ...],
    tolerance: float,
    least_gain: float,
    modules: AnyConditional | None,
) -> Trial:
    task = fold_task(structure, held_out, penalties, modules)
    task = task._replace(start=fitter.start(rows, task))

    def try_all(candidates: Penalties, best: Trial) -> Trial:
        start = best.conditionals if fitter.is_convex else task.start
        to_beat = best.by_fold * (held_out @ rows.weight).sum()
        return try_penalties(
            fitter, rows, task._replace(start=start, to_beat=to_beat), candidates, tolerance
        )

    regressions = len(held_out) * rows.Y.shape[1]
    room = min(FULL_CARD // len(rows.Y), block_of_problems(rows, 5 * regressions)) // regressions
    start = Trial(penalties, xp.filled((), xp.inf), xp.filled(len(held_out), xp.inf), task.start)
    # Penalties that bear on the same logits move one another's best value, so they get two turns.
    twice = [x for x in names if fitter.roles(rows)[x] == "features"]
    turns = (*names, *(x for x in twice if twice[1:] and x != names[-1]))
    factor = math.e if fitter.is_convex else 4
    at_once = 1 if is_cpu() else max(1, room)
    return coordinate_descent(try_all, start, turns, factor, at_once, least_gain)


class _Walk(NamedTuple):
    """One penalty's walk along its grid, whose middle is where its turn began.

    Attributes:
        losses: At each place of the grid, or NaN where not tried.
        between: For each penalty, how far from its best place the least loss seems to lie.
        first_loss: That of the penalties that the search began with.
    """

    best: Trial
    turn: Int[Array, ""]
    place: Int[Array, ""]
    losses: Float[Array, " grid"]
    between: Float[Array, " groups"]
    first_loss: Float[Array, ""]


def coordinate_descent(
    try_all: Callable[[Penalties, Trial], Trial],
    start: Trial,
    turns: Sequence[str],
    factor: float,
    at_once: int = 1,
    least_gain: float = 0,
) -> Trial:
    """Walk one penalty after another downhill by a `factor`, until its neighbours are both worse.

    `try_all(candidates, best)` scores the `at_once` untried places that are nearest to the best.
    Each penalty ends at the vertex of the parabola through its best three losses.
    """
    if not turns:
        return item(try_all(item(start.penalties, None), start), 0)
    names = sorted(set(turns))
    grid = xp.arange(2 * REACH + 3)
    whose = xp.asarray([names.index(name) for name in turns])

    def new_grid(loss: Array) -> Array:
        is_edge = (grid == 0) | (grid == 2 * REACH + 2)
        return xp.where(is_edge, xp.inf, xp.where(grid == REACH + 1, loss, xp.nan))

    def moved(penalties: Penalties, places: Float[Array, "groups ..."]) -> Penalties:
        factors = dict(zip(names, factor ** xp.floats(places), strict=True))
        return {
            name: x * factors.get(name, 0 * factors[names[0]] + 1) for name, x in penalties.items()
        }

    def visit(walk: _Walk) -> _Walk:
        best, turn, place, losses, between, first_loss = walk
        # While every fit has been abandoned, all the penalties rise together.
        is_lost = xp.isinf(losses[place])
        is_moving = (xp.arange(len(names)) == whose[turn]) | is_lost
        # The stronger of two penalties goes first, as it is quicker to fit.
        distance = xp.where(xp.isnan(losses), abs(grid - place - 0.25), len(grid))
        tried = xp.argsort(distance)[:at_once]
        found = try_all(moved(best.penalties, is_moving[:, None] * (tried - place)[None]), best)
        losses = xp.write(losses, tried, found.loss)
        first_loss = xp.where(turn == 0, losses[REACH + 1], first_loss)
        # A gain must be worth the move, or a flat loss would lead anywhere.
        priced = found.loss * (1 + 1e-4 * abs(tried - place))
        winner = xp.where(xp.isinf(priced.min()), tried.argmax(), priced.argmin())
        is_better = (priced[winner] < best.loss) | (tried[winner] == place)
        is_better |= is_lost & (tried[winner] > place)
        best, place = choose(is_better, (item(found, winner), tried[winner]), (best, place))
        below = losses[place - 1]
        above = losses[place + 1]
        curvature = below - 2 * best.loss + above
        vertex = xp.nan_to_num(xp.where(curvature > 0, (below - above) / (2 * curvature), 0))
        # Beside a penalty at which a network overfits, a fit to more rows may overfit too.
        vertex = xp.where(xp.isinf(below) & xp.isfinite(above), 0.5, vertex)
        between = xp.where(is_moving & ~is_lost, xp.clip(vertex, -0.5, 0.5), between)
        same = _Walk(best, turn, place, losses, between, first_loss)
        following = same._replace(turn=turn + 1, place=middle, losses=new_grid(best.loss))
        return choose(xp.isnan(below + above), same, following)

    zero = xp.zeros((), int)
    untried = xp.filled((), xp.nan)
    middle = zero + REACH + 1
    walk = _Walk(start, zero, middle, new_grid(untried), xp.zeros(len(names)), untried)
    walk = while_loop(lambda walk: walk.turn < len(turns), visit, walk)
    penalties = moved(walk.best.penalties, walk.between)
    if least_gain:
        is_worth = walk.best.loss < (1 - least_gain) * walk.first_loss
        penalties = choose(is_worth, penalties, start.penalties)
    return walk.best._replace(penalties=penalties)


def tune_linear(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    given: Penalties,
    tolerance: float = SEARCH_TOLERANCE,
) -> Trial:
    """Search, from a first guess, for those of a linear model's penalties that are not `given`."""
    roles = linear_roles(rows)
    fixed = fixed_penalties(given, roles)
    start = first_guess(rows) | fixed
    names = roles.keys() - fixed
    return search_penalties(fitter, structure, rows, held_out, start, names, tolerance)
