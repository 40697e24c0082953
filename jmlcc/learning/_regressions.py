"""Linear conditionals as problems for the batched solver."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ..models._conditionals import Linear, PerParent
from ..models._mixture import map_arrays
from ..models._structure import Structure, independent
from ..solvers._batch import MAX_STEPS, TOLERANCE, Problem, Solution, solve
from ..solvers._losses import BinaryLoss, Logistic, SquaredHinge
from ..solvers._sparse import SparseMatrix
from ._rows import Penalty, Rows

ConditionalName = Literal["linear", "svm", "per-parent"]


class Family(NamedTuple):
    """A kind of linear conditional."""

    loss: BinaryLoss
    per_parent: bool


LOGISTIC = Family(Logistic(), False)
FAMILIES = {
    "linear": LOGISTIC,
    "svm": Family(SquaredHinge(), False),
    "per-parent": Family(Logistic(), True),
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise ValueError(f"conditional is one of {list(FAMILIES)} or a module, not {name!r}.")
    return FAMILIES[name]


def family_of(conditional: Linear | PerParent) -> Family:
    return Family(conditional.loss, isinstance(conditional, PerParent))


def regress(
    family: Family,
    structures: Structure,
    rows: Rows,
    shares: Float[Array, "K n"],
    penalty: Penalty,
    *,
    held_out: Float[Array, "K n"] | None = None,
    start: Linear | PerParent | None = None,
    active: Bool[Array, " K"] | None = None,
    tolerance: float | Array = TOLERANCE,
    max_steps: int | Array = MAX_STEPS,
) -> tuple[Linear | PerParent, Solution]:
    """Fit `K` stacked structures in one batch, each to its own `shares` of the rows' weights."""
    slots, d = structures.order.shape
    if d != rows.Y.shape[1]:
        raise ValueError(f"The structure has {d} labels, but Y has {rows.Y.shape[1]} columns.")
    if family.per_parent and not structures.is_tree:
        raise ValueError("One regression per parent value needs a tree: at most one parent each.")
    if start is None and isinstance(rows.X, SparseMatrix) and slots > 4 and not structures.is_tree:
        start = _shared_start(family, rows, shares, penalty)
    shape = (slots, d, 2) if family.per_parent else (slots, d)
    inputs = rows.Y[:, :0] if family.per_parent or structures.max_parents == 0 else rows.Y

    def describe(item: Int[Array, " _"]) -> Problem:
        slot, label = item[0], item[1]
        targets, weights = rows.column(label)
        parents = structures.parents[slot, label]
        if family.per_parent:
            parent = rows.Y @ parents.astype(rows.Y.dtype)
            weights = weights * jnp.where(item[2] == 1, parent, 1 - parent)
        return Problem(
            targets,
            weights * shares[slot],
            parents[: inputs.shape[1]],
            penalty.features,
            penalty.labels,
            None if held_out is None else weights * held_out[slot],
        )

    # Labels of like frequency take a like number of steps, so they share blocks.
    # Idle slots go last.
    items = jnp.indices(shape).reshape(len(shape), -1).T
    urgency = (rows.weight @ rows.Y)[items[:, 1]]
    if active is not None:
        urgency = jnp.where(active[items[:, 0]], urgency, -1)
    queue = jnp.argsort(-urgency)
    solution = solve(
        rows.design,
        inputs,
        family.loss,
        describe,
        items[queue],
        start=None if start is None else _pack(start, len(items), inputs.shape[1])[queue],
        count=None if active is None else (urgency >= 0).sum(),
        tolerance=tolerance,
        max_steps=max_steps,
        memory_budget=rows.memory_budget,
    )
    place = jnp.zeros_like(queue).at[queue].set(jnp.arange(len(queue)))
    solution = jax.tree.map(lambda leaf: leaf[place].reshape(*shape, *leaf.shape[1:]), solution)
    return _unpack(family, solution.coefficients, rows.X.shape[1]), solution


def _shared_start(
    family: Family, rows: Rows, shares: Float[Array, "K n"], penalty: Penalty
) -> Linear | PerParent:
    """A rough fit without parents. Structures over one `X` have most of their work in common."""
    alone = map_arrays(lambda leaf: leaf[None], independent(rows.Y.shape[1]))
    fitted, _ = regress(family, alone, rows, shares.mean(0)[None], penalty, tolerance=1e-3)
    return map_arrays(lambda leaf: jnp.repeat(leaf, len(shares), axis=0), fitted)


def _pack(conditional: Linear | PerParent, count: int, q: int) -> Float[Array, "B p"]:
    parts = [conditional.weights, conditional.intercept[..., None]]
    if isinstance(conditional, Linear):
        parts.insert(1, conditional.label_weights[..., :q])
    return jnp.concatenate(parts, axis=-1).reshape(count, -1)


def _unpack(family: Family, coefficients: Float[Array, "K d ... p"], m: int) -> Linear | PerParent:
    weights, on_labels, intercept = jnp.split(coefficients, [m, coefficients.shape[-1] - 1], -1)
    if family.per_parent:
        return PerParent(weights, intercept[..., 0], family.loss)
    if on_labels.shape[-1] == 0:
        on_labels = jnp.zeros((*weights.shape[:2], weights.shape[1]))
    return Linear(weights, on_labels, intercept[..., 0], family.loss)


def base_rates(family: Family, rows: Rows, shares: Float[Array, "K n"]) -> Linear | PerParent:
    """`K` conditionals that know only each label's rate: a start for a loop around the solver."""
    weights = shares * rows.weight[None]
    row = jnp.minimum(rows.weight.max(), 1)
    known = rows.observed.astype(weights.dtype)
    rate = (weights @ (rows.Y * known) + row / 2) / (weights @ known + row)
    intercept = family.loss.intercept(jnp.clip(rate, 1e-7, 1 - 1e-7))
    if family.per_parent:
        intercept = jnp.stack([intercept, intercept], axis=-1)
    m = rows.X.shape[1]
    coefficients = jnp.zeros((*intercept.shape, m + 1)).at[..., -1].set(intercept)
    return _unpack(family, coefficients, m)
