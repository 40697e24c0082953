"""Choosing penalties by cross-validation inside the training rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from ..models._mixture import map_arrays
from ..models._structure import Structure
from ..solvers._blocks import MEMORY_BUDGET
from ..solvers._compile import compiled
from ._regressions import ConditionalName, Family, base_rates, family_named, regress
from ._rows import Penalty, Rows, inner_folds, rows_of

SEARCH_TOLERANCE = 3e-4
LOG_STEP = 1.0
MAX_TRIALS = 14


class Selection(NamedTuple):
    """The chosen penalties, and the least mean loss per held-out row that the search saw."""

    penalty: Float[Array, ""]
    label_penalty: Float[Array, ""]
    held_out_loss: Float[Array, ""]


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
    given = [jnp.nan if value is None else value for value in (penalty, label_penalty)]
    return search_penalties(
        family_named(conditional), structure, rows, jnp.array(given, float), key
    )


@compiled
def search_penalties(
    family: Family, structure: Structure, rows: Rows, given: Float[Array, " 2"], key: PRNGKeyArray
) -> Selection:
    """`select_penalty` on prepared rows. NaN in `given` marks a penalty to choose."""
    held_out = inner_folds(rows, key=key)
    structures = map_arrays(lambda leaf: jnp.stack([leaf] * len(held_out)), structure)

    def trial(values: Float[Array, " 2"], start: Any) -> tuple[Array, Any]:
        fitted, solution = regress(
            family,
            structures,
            rows,
            1 - held_out,
            Penalty(values[0], values[1], values[0]),
            held_out=held_out,
            start=start,
            tolerance=SEARCH_TOLERANCE,
            max_steps=60,
        )
        assert solution.held_out_loss is not None
        return solution.held_out_loss.sum(), fitted

    def tune(which: Array, state: tuple) -> tuple:
        values, loss, start = state
        factor, found, start = _walk(
            lambda factor, start: trial(values.at[which].multiply(factor), start),
            start,
            wanted[which],
        )
        return values.at[which].multiply(factor), jnp.minimum(loss, found), start

    has_label_weights = structure.max_parents != 0 and not family.per_parent
    wanted = jnp.isnan(given) & jnp.array([rows.X.shape[1] > 0, has_label_weights])
    values = jnp.where(jnp.isnan(given), first_guess(rows), given)
    state = values, jnp.array(jnp.inf), base_rates(family, rows, 1 - held_out)
    values, loss, _ = jax.lax.fori_loop(0, 2, tune, state)
    return Selection(values[0], values[1], loss / (held_out @ rows.weight).sum())


def total_variance(rows: Rows) -> Float[Array, ""]:
    """The sum of the features' variances, or 1 if they have none."""
    share, matrix = rows.weight / rows.weight.sum(), rows.design.matrix
    variance = (share @ matrix**2 - (share @ matrix) ** 2).sum()
    return jnp.where(variance > 0, variance, 1)


@compiled
def first_guess(rows: Rows) -> Float[Array, " 2"]:
    """Penalties of the right order: a quarter of the features' total variance; 0.2 on labels."""
    row = jnp.minimum(rows.weight @ rows.weight / rows.weight.sum(), 1)
    return jnp.nan_to_num(row, nan=1) * jnp.stack([total_variance(rows) / 4, 0.2])


def _walk(
    trial: Callable[[Array, PyTree], tuple[Array, PyTree]], start: PyTree, wanted: Bool[Array, ""]
) -> tuple[Float[Array, ""], Float[Array, ""], PyTree]:
    """Minimise `trial(factor, start)` over `factor = e^i`: the factor, its loss and its fit."""

    def next_place(losses: Array, best: Array) -> Array:
        untried = jnp.isnan(losses)
        return jnp.where(untried[best], best, jnp.where(untried[best - 1], best - 1, best + 1))

    def running(state: tuple) -> Array:
        losses, best, _ = state
        budget_left = (~jnp.isnan(losses)).sum() < MAX_TRIALS
        return wanted & budget_left & jnp.isnan(losses[next_place(losses, best)])

    def visit(state: tuple) -> tuple:
        losses, best, best_fit = state
        place = next_place(losses, best)
        loss, fitted = trial(factor_at(place.astype(float)), best_fit)
        better = (place == best) | (loss < losses[best] * (1 - 1e-4))
        best_fit = jax.tree.map(lambda new, old: jnp.where(better, new, old), fitted, best_fit)
        loss = jnp.nan_to_num(loss, nan=jnp.inf)
        return losses.at[place].set(loss), jnp.where(better, place, best), best_fit

    def factor_at(place: Array) -> Array:
        return jnp.exp(LOG_STEP * (place - MAX_TRIALS))

    state = jnp.full(2 * MAX_TRIALS + 1, jnp.nan), jnp.array(MAX_TRIALS), start
    losses, best, best_fit = jax.lax.while_loop(running, visit, state)
    below, lowest, above = losses[best - 1], losses[best], losses[best + 1]
    bend = below - 2 * lowest + above
    vertex = jnp.where(bend > 0, jnp.clip((below - above) / (2 * bend), -0.5, 0.5), 0)
    factor = factor_at(best.astype(float) + jnp.nan_to_num(vertex))
    return factor, jnp.nan_to_num(lowest, nan=jnp.inf, posinf=jnp.inf), best_fit
