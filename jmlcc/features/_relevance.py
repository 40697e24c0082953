"""Scaling sparse features by how much they matter, since most words say nothing of any label."""

from __future__ import annotations

import dataclasses

from jaxtyping import Bool, Float

from .._backend import Array, cond, is_traced, item, map_items, step, xp
from ..fitting import (
    LOGISTIC,
    SEARCH_TOLERANCE,
    Candidate,
    Penalties,
    Rows,
    Task,
    as_linear,
    by_column,
    cross_validate,
    fold_task,
    mean_of_folds,
    try_penalties,
)
from ..models import Linear, Standardize, Structure
from ..solvers import moments

PENALTY_FACTORS = (1, 3)
RELEVANCE_FOLDS = 3
DENSE_KINDS = ("measurements", "vectors", "embeddings")


def scale_by_relevance(
    structure: Structure, rows: Rows, held_out: Float[Array, "F n"], plain: Candidate
) -> tuple[tuple[Standardize, ...], Rows, Penalties]:
    """A feature map, the rows under it and their penalties; or no map, if that validates better.

    Each feature is scaled by its largest weight in the `plain` fit: one step towards a group lasso.
    Every inner fold finds its own scales, since ones that had seen its rows would always win.
    """
    helps, scaling, penalties = _compare(structure, rows, held_out, plain)
    if not is_traced(helps) and not helps:
        return (), rows, penalties
    return (scaling,), rows.mapped(scaling), penalties


@step
def _compare(
    structure: Structure, rows: Rows, held_out: Float[Array, "F n"], plain: Candidate
) -> tuple[Bool[Array, ""], Standardize, Penalties]:
    by_fold, factors = as_linear(plain.conditionals), xp.floats(PENALTY_FACTORS)
    scaled_kinds = rows.columns.keys() - DENSE_KINDS
    candidates = {
        name: value * (factors if name in scaled_kinds else factors**0)
        for name, value in plain.penalties.items()
    }

    def in_fold(fold: tuple[Linear, Array]) -> Float[Array, " factors"]:
        linear, own = fold
        scaling = relevance_scaling(rows, linear.weights, 1 - own)
        start = dataclasses.replace(linear, weights=linear.weights * scaling.scale[None])
        task = fold_task(structure, own[None], {}, item(start, None))
        found = try_penalties(LOGISTIC, rows.mapped(scaling), task, candidates, SEARCH_TOLERANCE)
        return found.loss * (own @ rows.weight)

    losses = map_items(in_fold, item((by_fold, held_out), slice(RELEVANCE_FOLDS))).sum(0)
    helps = losses.min() < plain.by_fold[:RELEVANCE_FOLDS].sum() * (held_out @ rows.weight).sum()
    whole = Task(item(structure, None), xp.ones((1, len(rows.Y))), plain.penalties)

    def scaled() -> tuple[Standardize, Penalties]:
        linear = mean_of_folds(by_fold, held_out)
        if len(held_out) < RELEVANCE_FOLDS:
            # Every row is in the training set of most folds, but only where there are several.
            fitted = LOGISTIC.fit(rows, whole._replace(start=item(linear, None)), SEARCH_TOLERANCE)
            linear = item(as_linear(fitted.conditionals), 0)
        return relevance_scaling(rows, linear.weights, 1), item(candidates, losses.argmin())

    return helps, *cond(
        helps, scaled, (Standardize(None, xp.ones(rows.X.shape[1])), plain.penalties)
    )


@step
def relevance_scaling(rows: Rows, weights: Float[Array, "d m"], share: Array | int) -> Standardize:
    """Each feature by its largest weight. A kind's total variance stays, and so its penalty."""
    relevance, scale = abs(weights).max(0) + 1e-6, xp.ones(weights.shape[1])
    variance = moments(rows.X, rows.weight * share)[1] + 1e-12
    for kind, places in rows.columns.items():
        if kind not in DENSE_KINDS:
            typical = (variance[places] @ relevance[places] ** 2 / variance[places].sum()) ** 0.5
            scale = xp.write(scale, places, typical / relevance[places])
    return Standardize(None, scale)


@step
def scale_by_penalties(rows: Rows, penalties: Penalties) -> Standardize:
    """Each kind of column in the units at which one penalty does as well as its own."""
    strengths = by_column(rows.columns, [penalties[kind] + 1e-12 for kind in rows.columns])
    return Standardize(None, (strengths / strengths.min()) ** 0.5)


@step
def relevance_without(
    structure: Structure, rows: Rows, held_out: Float[Array, "F n"], penalties: Penalties
) -> Standardize:
    """The scaling that the rows outside all these folds would give."""
    outside = held_out.max(0, keepdims=True)
    linear = as_linear(cross_validate(LOGISTIC, structure, rows, outside, penalties).conditionals)
    return relevance_scaling(rows, linear.weights[0], 1 - outside[0])
