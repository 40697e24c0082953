"""Choosing penalties by cross-validation inside the training rows."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..models import Structure, repeat
from ..solvers import (
    MEMORY_BUDGET,
    as_array,
    choose,
    fetched,
    moments,
    namespace,
    public,
    seed_of,
    staged,
    while_loop,
)
from ._fitters import ConditionalName, convex_named
from ._regressions import Convex, base_rates, regress
from ._rows import Penalty, Rows, rows_of

SEARCH_TOLERANCE = 3e-4
SEARCH_STEPS = 60
MAX_TRIALS = 14
SAMPLED_LABELS = 64


class Selection(NamedTuple):
    """The chosen penalties, and the least mean loss per held-out row that the search saw."""

    penalty: Float[Array, ""]
    label_penalty: Float[Array, ""]
    held_out_loss: Float[Array, ""]


@public
def select_penalty(
    structure: Structure,
    X: Any,
    Y: Any,
    *,
    key: PRNGKeyArray,
    sample_weight: Any = None,
    penalty: ArrayLike | None = None,
    label_penalty: ArrayLike | None = None,
    conditional: ConditionalName = "linear",
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Selection:
    """Pick `penalty`, then `label_penalty`, by held-out loss. One that is given stays as it is.

    Each walks downhill on a logarithmic grid with warm starts, and ends at the vertex of the
    parabola through the best three points.
    """
    rows = rows_of(X, Y, sample_weight, mesh=mesh, memory_budget=memory_budget)
    given = {"features": penalty, "labels": label_penalty}
    start = first_guess(rows)._replace(
        **{k: as_array(x) for k, x in given.items() if x is not None}
    )
    names, held_out = [k for k, x in given.items() if x is None], rows.search_folds(seed_of(key))
    found = search_penalties(convex_named(conditional), structure, rows, held_out, start, names)
    return Selection(found.penalty.features, found.penalty.labels, found.loss)


def sample_of_labels(counts: Float[Array, " d"]) -> Int[Array, " some"]:
    """Labels that stand for all in a search: evenly spaced from the rarest to the commonest."""
    d = len(counts)
    places = ((np.arange(min(d, SAMPLED_LABELS)) + 0.5) * d / min(d, SAMPLED_LABELS)).astype(int)
    return namespace(counts).argsort(counts, stable=True)[places]


class Trial(NamedTuple):
    """Penalties, the mean loss per held-out row under them, and each fold's conditional."""

    penalty: Penalty
    loss: Float[Array, ""]
    conditionals: Any


def cross_validate(
    fitter: Convex,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    penalty: Penalty,
    start: Any = None,
    tolerance: float = SEARCH_TOLERANCE,
) -> Trial:
    """Fit a structure in each fold that holds out any rows, and score it on those."""
    structures, (shares, active) = repeat(structure, len(held_out)), _training_shares(held_out)
    options: Any = {"tolerance": tolerance, "max_steps": SEARCH_STEPS, "active": active}
    fitted = regress(
        fitter, structures, rows, shares, penalty, held_out=held_out, start=start, **options
    )
    loss = _mean_loss(fitted.held_out_loss, held_out, rows.weight)
    return Trial(penalty, fetched(loss), fitted.conditionals)


@staged
def _training_shares(held_out: Float[Array, "F n"]) -> tuple[Array, Array]:
    return 1 - held_out, (held_out > 0).any(1)


@staged
def _mean_loss(losses: Any, held_out: Array, weight: Array) -> Float[Array, ""]:
    mean = losses.sum() / ((held_out @ weight).sum() + 1e-30)
    return namespace(mean).where(mean >= 0, mean, float("inf"))


def search_penalties(
    fitter: Convex,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    penalty: Penalty,
    names: Collection[str],
    tolerance: float = SEARCH_TOLERANCE,
) -> Trial:
    """Move each named penalty in turn to its least held-out loss, if it bears on any weight."""
    matters = {
        "features": rows.X.shape[1] > 0,
        "labels": structure.max_parents != 0 and not fitter.per_parent,
        "neighbours": rows.relational is not None,
    }

    def trial(penalty: Penalty, start: Any) -> Trial:
        return cross_validate(fitter, structure, rows, held_out, penalty, start, tolerance)

    names = [name for name in matters if name in names and matters[name]]
    if not names:
        return trial(penalty, None)
    shares, structures = _training_shares(held_out)[0], repeat(structure, len(held_out))
    best = Trial(penalty, as_array(float("inf")), base_rates(fitter, rows, shares, structures))
    for name in names:
        best = _walk(trial, name, best)
    return best


def _walk(trial: Callable[[Penalty, Any], Trial], name: str, start: Trial) -> Trial:
    """Multiply one penalty by `e^i`, for whole `i`, while a neighbour of the best is untried."""

    def moved(place: Array) -> Penalty:
        xp = namespace(place, start.penalty)
        value = getattr(start.penalty, name) * xp.exp(xp.floats(place) - MAX_TRIALS)
        return start.penalty._replace(**{name: value})

    def next_place(losses: Array, place: Array) -> Array:
        xp = namespace(losses, place)
        untried = xp.isnan(losses)
        return xp.where(untried[place], place, xp.where(untried[place - 1], place - 1, place + 1))

    def running(state: tuple) -> Array:
        losses, place, _ = state
        untried = namespace(losses, place).isnan(losses)
        return ((~untried).sum() < MAX_TRIALS) & untried[next_place(losses, place)]

    def visit(state: tuple) -> tuple:
        losses, place, best = state
        tried = next_place(losses, place)
        found = trial(moved(tried), best.conditionals)
        better = (tried == place) | (found.loss < best.loss * (1 - 1e-4))
        xp = namespace(losses, found.loss)
        losses = xp.where(xp.arange(len(losses)) == tried, found.loss, losses)
        return losses, *choose(better, (tried, found), (place, best))

    untried = namespace().full(2 * MAX_TRIALS + 1, float("nan"))
    losses, place, best = while_loop(
        running, visit, (untried, namespace().asarray(MAX_TRIALS), start)
    )
    xp, below, above = namespace(losses), losses[place - 1], losses[place + 1]
    bend = below - 2 * best.loss + above
    vertex = xp.nan_to_num(xp.where(bend > 0, xp.clip((below - above) / (2 * bend), -0.5, 0.5), 0))
    return Trial(moved(place + vertex), xp.minimum(best.loss, start.loss), best.conditionals)


@staged
def total_variance(rows: Rows) -> Float[Array, ""]:
    """The sum of the features' variances, or 1 if they have none."""
    variance = moments(rows.X, rows.weight)[1].sum()
    return namespace(variance).where(variance > 0, variance, 1)


def first_guess(rows: Rows) -> Penalty:
    """Penalties of the right order: a quarter of the features' total variance; 0.2 on labels."""
    return fetched(_first_guess(rows))


@staged
def _first_guess(rows: Rows) -> Penalty:
    row = namespace(rows.Y).minimum(rows.weight @ rows.weight / (rows.weight.sum() + 1e-30), 1)
    features = row * total_variance(rows) / 4
    guess = Penalty(features, 0.2 * row, features, 8 * row * rows.Y.shape[1])
    if rows.l1_ratio is None:
        return guess
    # L1 keeps a weight at zero while its slope is within λ, and noise alone gives it this much.
    xp, variance = namespace(rows.Y), moments(rows.X, rows.weight)[1]
    typical = variance @ variance / total_variance(rows)
    rates = moments(rows.Y, rows.weight)[1].mean()
    noise = 0.5 * xp.sqrt(row * rows.weight.sum() * typical * rates) + 1e-3 * row
    return guess._replace(features=1 / (rows.l1_ratio / noise + (1 - rows.l1_ratio) / features))
