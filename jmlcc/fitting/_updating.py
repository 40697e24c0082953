"""Learning from more rows, with the earlier ones as a Gaussian prior (the Laplace approximation).

The prior's mean is the weights so far. Its precision is the penalty plus the earlier rows'
curvature, of which only the diagonal is kept. For dense features that is along their principal
axes, where the Hessian is nearly diagonal.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, PRNGKeyArray

from .. import _backend as backend
from .. import models
from .._backend import Array, Features, Seed, SparseMatrix, xp
from ..models import AbstractLinear, Expert, Linear, ListedLinear, Model, PerParent, Structure
from ..solvers import MAX_STEPS, Design
from ._fitters import FINAL_TOLERANCE, FitInfo, Task
from ._missing import draw_unknown
from ._penalties import Penalties, by_column
from ._regressions import Packed, measure_curvature, regress
from ._rows import Rows, rows_of

MOST_KEPT = 2**24
"""An expert with more weights than this keeps no curvature."""
MOST_APART = 2**22
"""Where all the experts together have more, they share their mean curvature on the features."""
LEAST_ON_INTERCEPT = 0.1
"""This keeps an intercept finite where a label's rows are all alike."""


class Curvature(NamedTuple):
    """The precision of the prior, and what else an update keeps from the first fit.

    Attributes:
        on_labels: It has no columns where no label has a parent.
        mean: Dense features are centred on this, and then turned by any `rotation`.
        penalties: On each column and then on a parent, for a label that is new.
    """

    on_columns: Float[Array, "#K d ... m"]
    on_labels: Float[Array, "K d ... _"]
    on_intercept: Float[Array, "K d ... 1"]
    mean: Float[Array, " m"] | None
    rotation: Float[Array, "m m"] | None
    penalties: Float[Array, " m+1"]
    class_weight: Float[Array, "2 d"] | None


def can_keep(m: int, d: int, structure: Structure) -> bool:
    return d * (m + d * (structure.max_parents != 0)) <= MOST_KEPT


@backend.step
def curvature_of(model: Model, rows: Rows, penalties: Penalties) -> Curvature | None:
    """For linear experts that were fitted to these rows, unless they are too large."""
    experts, design = models.as_mixture(model).experts, rows.design
    if not can_keep(rows.X.shape[1], rows.Y.shape[1], experts.structure):
        return None
    assert design is not None
    task = Task(experts.structure, xp.ones((len(experts.structure.order), len(rows.Y))), penalties)
    precision = measure_curvature(rows, task, _linear(experts), None)
    on_columns = by_column(rows.columns, [penalties[kind] for kind in rows.columns])
    return Curvature(
        *_split(precision, len(on_columns), experts.structure),
        None if isinstance(design.matrix, SparseMatrix) else design.mean,
        design.rotation,
        xp.append(on_columns, penalties["labels"]),
        rows.class_weight,
    )


def _linear(experts: Expert) -> AbstractLinear:
    linear = models.linear_form(experts.conditional)
    assert linear is not None
    return linear


def _split(precision: Packed, m: int, structure: Structure) -> tuple[Array, Array, Array]:
    on_columns, on_labels = precision[..., :m], precision[..., m:-1]
    return (
        on_columns if on_columns.size <= MOST_APART else on_columns.mean(0, keepdims=True),
        on_labels[..., :0] if structure.max_parents == 0 else on_labels,
        xp.maximum(precision[..., -1:], LEAST_ON_INTERCEPT),
    )


@backend.entry
def update(
    model: Model,
    curvature: Curvature,
    X: Features,
    Y: Float[Array, "n d"],
    sample_weight: Float[Array, " n"],
    *,
    key: PRNGKeyArray,
    subsample: float | None,
    mesh: Mesh | None,
    memory_budget: int,
) -> tuple[Model, Curvature, FitInfo]:
    """The model after these rows too. Columns of `Y` past its labels become new labels.

    With `subsample`, each expert sees each row with that probability.
    """
    experts, curvature = _widened(models.as_mixture(model).experts, curvature, Y.shape[1])
    rows = rows_of(
        X,
        Y,
        sample_weight,
        features=model.features,
        mesh=mesh,
        for_folds=False,
        for_solver=False,
        padded=not backend.in_numpy(),
        rules=experts.structure.rules,
    )
    experts, curvature, info = _update(experts, curvature, rows, backend.seed_of(key), subsample)
    seen = model.seen and models.SeenSets(_with_sets_of(model.seen.label_sets, Y, sample_weight))
    if isinstance(model, models.Mixture):
        return dataclasses.replace(model, experts=experts, seen=seen), curvature, info
    only = backend.host_step(backend.item)(experts, 0)
    return Expert(only.structure, only.conditional, model.features, seen), curvature, info


@backend.step
def _update(
    experts: Expert, curvature: Curvature, rows: Rows, seed: Seed, subsample: float | None
) -> tuple[Expert, Curvature, FitInfo]:
    X, (n, d), structure, linear = rows.X, rows.Y.shape, experts.structure, _linear(experts)
    mean, rotation, slots = curvature.mean, curvature.rotation, len(structure.order)
    X = X if mean is None else backend.densify(X) - mean[None]
    X = X if rotation is None else X @ rotation
    design = Design(X, X**2, xp.zeros(X.shape[1]) if mean is None else mean, rotation, None)
    rows = rows._replace(design=design, class_weight=curvature.class_weight)
    if not rows.is_complete:
        rows = rows._replace(Y=draw_unknown(experts, rows, backend.fold_in(seed, 0)))
    draws = backend.uniform(backend.fold_in(seed, 1), xp.arange(slots)[:, None], xp.arange(n)[None])
    shares = xp.floats(draws < (subsample or 1)) / (subsample or 1)
    on_columns, on_labels, on_intercept = curvature[:3]
    if structure.max_parents == 0 and not isinstance(linear, PerParent):
        on_labels = xp.zeros((slots, d, d))
    on_columns = xp.broadcast_to(on_columns, (slots, *on_columns.shape[1:]))
    prior = xp.concatenate([on_columns, on_labels, on_intercept], axis=-1)
    task = Task(structure, shares, dict.fromkeys(("features", "labels"), xp.zeros(())))
    fitted = regress(rows, task, linear, FINAL_TOLERANCE, MAX_STEPS, prior)
    experts = Expert(structure, fitted.conditionals)
    precision = _split(
        measure_curvature(rows, task, _linear(experts), prior), X.shape[1], structure
    )
    info = FitInfo(
        xp.all(fitted.converged), fitted.steps.max(), xp.ones((), bool), backend.current()
    )
    return experts, Curvature(*precision, *curvature[3:]), info


@backend.host_step
def _widened(experts: Expert, curvature: Curvature, d: int) -> tuple[Expert, Curvature]:
    """With room for `d` labels. The new ones come last, and read the others only in a chain."""
    structure, linear = experts.structure, _linear(experts)
    old = structure.order.shape[1]
    if d == old:
        return experts, curvature

    def longer(values: Array, fill: Array | float = 0, axis: int = 1) -> Array:
        shape = (*values.shape[:axis], d - old, *values.shape[axis + 1 :])
        return np.concatenate([values, np.broadcast_to(fill, shape).astype(values.dtype)], axis)

    order, parents = longer(structure.order, np.arange(old, d)), np.asarray(structure.parents)
    parents = longer(longer(parents, axis=2))
    if structure.max_parents is None:
        parents[:, old:] = np.tri(d, k=-1, dtype=bool)[old:]
    rules = structure.rules and dataclasses.replace(structure.rules, n_labels=d)
    structure = Structure(parents, order, structure.max_parents, rules=rules)
    weights, intercept = longer(linear.weights), longer(linear.intercept)
    if isinstance(linear, Linear):
        linear = Linear(weights, longer(longer(linear.label_weights, axis=2)), intercept)
    elif isinstance(linear, ListedLinear):
        linear = ListedLinear(
            weights, longer(linear.listed), longer(linear.listed_weights), intercept
        )
    else:
        linear = PerParent(weights, intercept)
    on_labels, penalty = curvature.on_labels, curvature.penalties[-1]
    on_labels = longer(on_labels, penalty, axis=2) if on_labels.shape[-1] else on_labels
    class_weight = curvature.class_weight
    return Expert(structure, linear), curvature._replace(
        on_columns=longer(curvature.on_columns, curvature.penalties[:-1]),
        on_labels=longer(on_labels, penalty),
        on_intercept=longer(curvature.on_intercept, LEAST_ON_INTERCEPT),
        class_weight=None if class_weight is None else longer(class_weight, 1),
    )


@backend.host_step
def _with_sets_of(
    label_sets: Bool[Array, "S _"], Y: Float[Array, "n d"], weight: Float[Array, " n"]
) -> Bool[Array, "_ d"]:
    earlier = np.pad(label_sets, [(0, 0), (0, Y.shape[1] - label_sets.shape[1])])
    return np.unique(np.vstack([earlier, Y[(weight > 0) & ~np.isnan(Y).any(1)] == 1]), axis=0)
