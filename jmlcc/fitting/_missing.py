"""Learning from rows whose labels are only partly known."""

from typing import NamedTuple

from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .._backend import Array, Seed, xp
from ..inference import Joint, batch_of, resample
from ..models import AnyConditional, Expert, Mixture, Structure, with_constraints
from ._copies import random_direction
from ._fitters import Fitter, Task
from ._penalties import Penalties, first_guess
from ._rows import Rows

BURN_IN = 4
AVERAGED = 8
EM_TOLERANCE = 1e-5


def draw_unknown(experts: Expert, rows: Rows, seed: Seed) -> Float[Array, "n d"]:
    """The labels, with a draw from `P(unknown labels | x, known labels)` for the guesses."""
    d = rows.Y.shape[1]
    is_partial = ~rows.observed.all(1) & (rows.weight > 0)
    tries = max(4, min(32, 2**18 // d**2))

    def on_block(joint: Joint, known: Array, place: Array) -> Array:
        return resample(joint, known, place, 1, tries, seed)[:, 0]

    known = xp.where(rows.observed, rows.Y, xp.nan)
    batch = batch_of(Mixture(experts), rows.inputs, known)
    # Draws go by the groups and the rows' values, and so not by the order that they came in.
    order = xp.lexsort((rows.X @ random_direction(rows.X, rows.weight, 0), rows.group))
    drawn = batch.map(on_block, 6 * tries * d, xp.argsort(order), where=is_partial)
    return xp.ascontiguousarray(xp.where(is_partial[:, None], drawn, rows.Y).T).T


class _Iteration(NamedTuple):
    number: Int[Array, ""]
    latest: AnyConditional
    mean: AnyConditional
    Y: Float[Array, "n d"]


def _iterate(
    fitter: Fitter, rows: Rows, task: Task, seed: Seed, first: int, end: int
) -> _Iteration:
    """Fit, and then draw, from iteration `first` to `end`. Before iteration 0 nothing is drawn."""
    start = fitter.start(rows, task)

    def iterate(state: _Iteration) -> _Iteration:
        number, latest, mean, Y = state
        experts = Expert(task.structures, latest)
        Y = backend.cond(
            number >= 0, lambda: draw_unknown(experts, rows, backend.fold_in(seed, number)), Y
        )
        latest = fitter.fit(rows._replace(Y=Y), task._replace(start=latest), EM_TOLERANCE)[0]
        share = 1 / xp.floats(xp.maximum(number - BURN_IN + 1, 1))
        mean = backend.map_arrays(lambda mean, new: mean + share * (new - mean), mean, latest)
        return _Iteration(number + 1, latest, mean, Y)

    has_unknown = (~rows.observed.all(1) & (rows.weight > 0)).any()
    state = _Iteration(xp.asarray(first), start, start, rows.Y)
    return backend.while_loop(lambda state: has_unknown & (state.number < end), iterate, state)


@backend.step
def stochastic_em(
    fitter: Fitter, expert: Expert, rows: Rows, penalties: Penalties, seed: Seed
) -> Expert:
    """Alternate drawing the unknown labels and refitting, and take the mean of the late fits.

    A drawn label serves only as a parent. As a target it would add noise and slow the iteration,
    and leaving it out keeps the estimate consistent.
    """
    structures, start = backend.item((expert.structure, expert.conditional), None)
    task = Task(structures, xp.ones((1, len(rows.Y))), penalties, start)
    end = _iterate(fitter, rows, task, seed, 0, BURN_IN + AVERAGED)
    return Expert(expert.structure, backend.item(end.mean, 0))


def impute(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    penalties: Penalties | None,
    seed: Seed,
    draws: int = 8,
) -> Rows:
    """Rows whose unknown labels, if any, are drawn from a linear model of that structure.

    Without `penalties`, a guess at them will do.
    """
    if rows.is_complete:
        return rows
    structure = with_constraints(structure, rows.rules)
    return rows._replace(Y=_impute(fitter, structure, rows, penalties, seed, draws))


@backend.step
def _impute(
    fitter: Fitter,
    structure: Structure,
    rows: Rows,
    penalties: Penalties | None,
    seed: Seed,
    draws: int,
) -> Float[Array, "n d"]:
    penalties = penalties or first_guess(rows, fitter.linear.l1_ratio)
    task = Task(backend.item(structure, None), xp.ones((1, len(rows.Y))), penalties)
    return _iterate(fitter, rows, task, seed, -1, draws).Y


def with_guesses_as_truth(rows: Rows) -> Rows:
    """The same rows, with every label taken as observed."""
    return (
        rows
        if rows.is_complete
        else rows._replace(observed=_all_true(rows.observed), is_complete=True)
    )


@backend.step
def _all_true(mask: Bool[Array, "n d"]) -> Bool[Array, "n d"]:
    return mask | True
