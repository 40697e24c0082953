"""Choosing penalties by cross-validation inside the training rows."""

from __future__ import annotations

import math
from collections.abc import Collection

from jaxtyping import Float

from .._backend import Array, Seed, in_numpy, is_cpu, item, map_arrays, step, xp
from ..models import AnyConditional, Structure, repeat
from ..solvers import MAX_STEPS
from ._convex import Convex
from ._coordinate_descent import Candidate, coordinate_descent
from ._fitters import Fitter, Task
from ._penalties import Penalties, first_guess, fixed_penalties, linear_roles
from ._regressions import block_of_problems
from ._rows import Rows

SEARCH_TOLERANCE = 3e-4
SEARCH_STEPS = 60
FULL_CARD = 2**20
"""A solver's block with so many rows times regressions keeps an accelerator busy."""


def fold_task(
    structure: Structure,
    held_out: Float[Array, "F n"],
    penalties: Penalties,
    start: AnyConditional | None,
) -> Task:
    """The task of fitting a structure without each fold, and scoring it on that fold."""
    return Task(repeat(structure, len(held_out)), 1 - held_out, penalties, start, held_out=held_out)


@step
def cross_validate(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    penalties: Penalties,
    start: AnyConditional | None = None,
    tolerance: float = SEARCH_TOLERANCE,
) -> Candidate:
    """Fit a structure without each fold, and score it on that fold."""
    task = fold_task(structure, held_out, penalties, start)
    task = task._replace(start=fitter.start(rows, task))
    return item(try_penalties(fitter, rows, task, item(penalties, None), tolerance), 0)


def try_penalties(
    fitter: Fitter, rows: Rows, task: Task, candidates: Penalties, tolerance: float
) -> Candidate:
    """A trial for each candidate. All their folds go through the fitter together."""
    assert task.held_out is not None
    count = len(next(iter(candidates.values())))
    folds = len(task.row_weights)
    total = (task.held_out @ rows.weight).sum() + 1e-30
    if count > 1:
        task = map_arrays(lambda leaf: xp.concatenate([leaf] * count), task._replace(penalties={}))
    task = task._replace(penalties={name: xp.repeat(x, folds) for name, x in candidates.items()})
    fitted = fitter.fit(rows, task, tolerance, SEARCH_STEPS if fitter.is_convex else MAX_STEPS)
    assert fitted.held_out_loss is not None
    by_fold = fitted.held_out_loss.reshape(count, folds, -1).sum(2) / total
    loss = xp.where(by_fold.sum(1) >= 0, by_fold.sum(1), xp.inf)
    conditionals = map_arrays(lambda x: x.reshape(count, folds, *x.shape[1:]), fitted.conditionals)
    return Candidate(candidates, loss, by_fold, conditionals)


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
) -> Candidate:
    """Move each named penalty to its least held-out loss, if it bears on any weight.

    They stay as they are unless the moves gain the share `least_gain` of that loss.
    """
    has_weights = {"features": rows.X.shape[1] > 0, "labels": structure.max_parents != 0}
    roles = fitter.roles(rows)
    turns = [name for name, role in roles.items() if name in names and has_weights.get(role, True)]
    # Penalties that bear on the same logits move one another's best value, so they get two turns.
    on_features = [name for name in turns if roles[name] == "features"]
    if len(on_features) > 1:
        turns += [name for name in on_features if name != turns[-1]]
    modules = None if seed is None else fitter.modules([seed] * len(held_out))
    return _search(
        fitter, structure, rows, held_out, penalties, tuple(turns), tolerance, least_gain, modules
    )


@step
def _search(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    penalties: Penalties,
    turns: tuple[str, ...],
    tolerance: float,
    least_gain: float,
    modules: AnyConditional | None,
) -> Candidate:
    task = fold_task(structure, held_out, penalties, modules)
    task = task._replace(start=fitter.start(rows, task))

    def try_all(candidates: Penalties, best: Candidate) -> Candidate:
        next_task = task._replace(
            start=best.conditionals if fitter.is_convex else task.start,
            to_beat=best.by_fold * (held_out @ rows.weight).sum(),
        )
        return try_penalties(fitter, rows, next_task, candidates, tolerance)

    # An accelerator has room to try several penalties at once.
    regressions = len(held_out) * rows.Y.shape[1]
    room = min(FULL_CARD // len(rows.Y), block_of_problems(rows, 5 * regressions)) // regressions
    at_once = 1 if in_numpy() or is_cpu() else max(1, room)
    untried = Candidate(
        penalties, xp.filled((), xp.inf), xp.filled(len(held_out), xp.inf), task.start
    )
    factor = math.e if fitter.is_convex else 4
    return coordinate_descent(try_all, untried, turns, factor, at_once, least_gain)


def tune_linear(
    fitter: Convex,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    given: Penalties,
    tolerance: float = SEARCH_TOLERANCE,
) -> Candidate:
    """Search, from a first guess, for those of a linear model's penalties that are not `given`."""
    roles = linear_roles(rows)
    fixed = fixed_penalties(given, roles)
    start = first_guess(rows, fitter.l1_ratio) | fixed
    return search_penalties(
        fitter, structure, rows, held_out, start, roles.keys() - fixed, tolerance
    )
