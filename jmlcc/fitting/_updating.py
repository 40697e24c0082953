"""Learning from more rows, without the earlier ones.

About the weights so far, the earlier rows' loss depends only on their inputs and on the model's own
probabilities there. So made-up rows with the same moments stand in for them, with those
probabilities as targets. A Gaussian prior about the weights so far holds the rest: the penalty, and
what the stand-ins lack of the diagonal of the earlier rows' Hessian, as for rare words.
"""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Bool, Float, PRNGKeyArray

from .. import _backend as backend
from .. import inference, models
from .._backend import Array, ArrayOrSparse, Features, Seed, SparseMatrix, xp
from ..models import AbstractLinear, Expert, Linear, ListedLinear, Model, PerParent, Structure
from ..solvers import MAX_STEPS, Design
from ._empty_set import empty_set_log_odds, empty_set_weight, whole_row_weights
from ._fitters import FINAL_TOLERANCE, FitInfo, Task
from ._missing import draw_unknown
from ._penalties import Penalties, by_column
from ._regressions import Packed, StandIns, measure_curvature, regress
from ._rows import Rows, rows_of
from ._stand_ins import STAND_INS, Moments, draw_dense, draw_sparse, moments_of, pooled

MOST_KEPT = 2**24
"""An expert with more weights than this keeps no curvature."""
MOST_APART = 2**22
"""Where all the experts together have more, they share their mean curvature on the features."""
LEAST_ON_INTERCEPT = 0.1
"""This keeps an intercept finite where a label's rows are all alike."""


class Curvature(NamedTuple):
    """The diagonal of the earlier rows' penalised Hessian, and what else an update needs of them.

    Attributes:
        on_labels: It has no columns where no label has a parent.
        mean: Dense features are centred on this, and then turned by any `rotation`.
        penalties: On each column and then on a parent, for a label that is new.
        moments: A file of format 3 has none.
    """

    on_columns: Float[Array, "#K d ... m"]
    on_labels: Float[Array, "K d ... _"]
    on_intercept: Float[Array, "K d ... 1"]
    mean: Float[Array, " m"] | None
    rotation: Float[Array, "m m"] | None
    penalties: Float[Array, " m+1"]
    class_weight: Float[Array, "2 d"] | None
    moments: Moments | None = None


def can_keep(m: int, d: int, structure: Structure) -> bool:
    return d * (m + d * (structure.max_parents != 0)) <= MOST_KEPT


@backend.step
def curvature_of(model: Model, rows: Rows, penalties: Penalties) -> Curvature | None:
    """For linear experts that were fitted to these rows, unless they are too large."""
    experts = models.as_mixture(model).experts
    if not can_keep(rows.X.shape[1], rows.Y.shape[1], experts.structure):
        return None
    design = rows.design
    assert design is not None
    task = Task(experts.structure, xp.ones((len(experts.structure.order), len(rows.Y))), penalties)
    precision = measure_curvature(rows, task, _linear(experts), None)
    on_columns = by_column(rows.columns, [penalties[kind] for kind in rows.columns])
    return Curvature(
        *_split(precision, len(on_columns), experts.structure),
        mean=None if isinstance(design.matrix, SparseMatrix) else design.mean,
        rotation=design.rotation,
        penalties=xp.append(on_columns, penalties["labels"]),
        class_weight=rows.class_weight,
        moments=moments_of(rows, with_factors=design.rotation is None),
    )


def side_by_side(blocks: list[Curvature]) -> Curvature:
    """The curvature of independent labels, from that of each block of them."""
    first = blocks[0]
    by_label = [(*each[:3], each.class_weight, _moments(each).counts[None]) for each in blocks]
    joined = backend.map_arrays(lambda *parts: np.concatenate(parts, axis=1), *by_label)
    on_columns, on_labels, on_intercept, class_weight, counts = joined
    return first._replace(
        on_columns=on_columns,
        on_labels=on_labels,
        on_intercept=on_intercept,
        class_weight=class_weight,
        moments=_moments(first)._replace(counts=counts[0]),
    )


def _linear(experts: Expert) -> AbstractLinear:
    linear = models.linear_form(experts.conditional)
    assert linear is not None
    return linear


def _moments(curvature: Curvature) -> Moments:
    assert curvature.moments is not None
    return curvature.moments


def _split(precision: Packed, m: int, structure: Structure) -> tuple[Array, Array, Array]:
    on_columns = precision[..., :m]
    on_labels = precision[..., m:-1]
    return (
        on_columns if on_columns.size <= MOST_APART else on_columns.mean(0, keepdims=True),
        on_labels[..., :0] if structure.max_parents == 0 else on_labels,
        xp.maximum(precision[..., -1:], LEAST_ON_INTERCEPT),
    )


@backend.host_step
def with_moments(curvature: Curvature, n_rows: int) -> Curvature:
    """The same. If it has no moments, they are estimated from the Hessian of so many rows."""
    if curvature.moments is not None:
        return curvature
    by_label = tuple(range(curvature.on_columns.ndim - 1))
    of_loss = np.maximum(curvature.on_columns - curvature.penalties[:-1], 0).mean(by_label)
    squares = of_loss / curvature.on_intercept.mean()
    by_column = squares if curvature.rotation is None else curvature.rotation**2 @ squares
    # Sparse values are taken to be 1.
    mean = np.where(squares < 0.5, squares, 0) if curvature.mean is None else 0 * squares
    moments = Moments(
        weight=xp.floats(n_rows),
        counts=xp.filled(curvature.on_intercept.shape[1], n_rows),
        mean=mean,
        variance=squares - mean**2,
        factors=xp.zeros((0, len(mean))),
        nonzero=np.minimum(by_column, 1) * (by_column > 1e-8),
    )
    return curvature._replace(moments=moments)


def unused_columns(curvature: Curvature) -> Bool[np.ndarray, " m"]:
    """The columns that the conditionals have seen only zeros in, and so have no weights on."""
    return np.asarray(_moments(curvature).nonzero) == 0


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
    seed = backend.seed_of(key)
    features = _with_room(model.features, unused_columns(curvature))
    mapped = backend.as_scipy(models.apply_features(features, backend.place(None, X)))
    made_X, made_Y = _stand_ins(model, curvature, Y.shape[1], backend.fold_in(seed, 2))
    if isinstance(made_X, np.ndarray):
        all_X = np.vstack([made_X, backend.as_array(mapped)])
    else:
        all_X = scipy.sparse.csr_array(scipy.sparse.vstack([made_X, mapped]))
    n = STAND_INS + len(Y)
    n = n if backend.in_numpy() else backend.bucket(n)

    old = models.as_mixture(model).experts
    experts, curvature = _widened(old, curvature, Y.shape[1])
    rows = rows_of(
        backend.pad_rows(all_X, n),
        backend.pad_rows(np.vstack([made_Y, Y]), n),
        backend.pad_rows(np.append(np.ones(STAND_INS), sample_weight), n),
        mesh=mesh,
        for_folds=False,
        for_solver=False,
        rules=experts.structure.rules,
    )
    experts, curvature, info = _update(
        experts,
        curvature,
        rows,
        backend.place_column(mesh, np.arange(n) < STAND_INS),
        model.n_labels,
        seed,
        subsample,
    )
    seen = model.seen and models.SeenSets(_with_sets_of(model.seen.label_sets, Y, sample_weight))
    if isinstance(model, Expert):
        only = backend.host_step(backend.item)(experts, 0)
        return dataclasses.replace(only, features=features, seen=seen), curvature, info
    return (
        dataclasses.replace(model, experts=experts, features=features, seen=seen),
        curvature,
        info,
    )


@backend.host_step
def _with_room(
    features: tuple[models.FeatureMap, ...], is_unused: Bool[np.ndarray, " m"]
) -> tuple[models.FeatureMap, ...]:
    """The same maps, in which no column is scaled away as irrelevant before any row has had it."""
    return tuple(
        dataclasses.replace(each, scale=np.where(is_unused, each.scale.clip(max=1), each.scale))
        if isinstance(each, models.Standardize) and each.scale.shape == is_unused.shape
        else each
        for each in features
    )


@backend.host_step
def _stand_ins(
    model: Model, curvature: Curvature, d: int, seed: Seed
) -> tuple[ArrayOrSparse, Float[np.ndarray, "stand_ins d"]]:
    """Made-up features as the conditionals read them, and labels for them that the model draws."""
    if curvature.mean is None:
        X = draw_sparse(_moments(curvature), seed)
    else:
        X = draw_dense(_moments(curvature), seed)
        X = curvature.mean + (X if curvature.rotation is None else X @ curvature.rotation.T)
    Y = np.zeros((STAND_INS, d))
    structure = models.as_mixture(model).experts.structure
    # The labels serve only as parents, and to tell which others the rules leave free.
    if structure.max_parents != 0 or structure.rules is not None:
        core = dataclasses.replace(model, features=(), seen=None)
        Y[:, : model.n_labels] = inference.sample(core, X, key=backend.key_of(seed))
    return X, Y


@backend.step
def _update(
    experts: Expert,
    curvature: Curvature,
    rows: Rows,
    is_stand_in: Bool[Array, " n"],
    n_old_labels: int,
    seed: Seed,
    subsample: float | None,
) -> tuple[Expert, Curvature, FitInfo]:
    n, m = rows.X.shape
    structure = experts.structure
    n_experts = len(structure.order)
    earlier = _moments(curvature)
    rows = rows._replace(design=_design(rows, curvature))
    if not rows.is_complete:
        rows = rows._replace(Y=draw_unknown(experts, rows, backend.fold_in(seed, 0)))
    # Together the stand-ins count for as much as the earlier rows did, label by label.
    counts = xp.floats(rows.counts & is_stand_in[:, None])
    counts = counts * (earlier.counts / xp.maximum(counts.sum(0), 1))[None]
    stand_ins = StandIns(is_stand_in, counts)
    rows = rows._replace(class_weight=curvature.class_weight)

    draws = backend.uniform(
        backend.fold_in(seed, 1), xp.arange(n_experts)[:, None], xp.arange(n)[None]
    )
    real = xp.floats((draws < (subsample or 1)) & ~is_stand_in[None]) / (subsample or 1)
    made_up = xp.broadcast_to(xp.floats(is_stand_in), real.shape)
    task = Task(structure, real, dict.fromkeys(("features", "labels"), xp.zeros(())))

    linear = _linear(experts)
    whole, penalty = _precision_and_penalty(experts, curvature)
    covered = measure_curvature(rows, task._replace(row_weights=made_up), linear, None, stand_ins)
    fitted = regress(
        rows,
        task._replace(row_weights=real + made_up),
        linear,
        FINAL_TOLERANCE,
        MAX_STEPS,
        precision=xp.maximum(whole - covered, penalty),
        stand_ins=stand_ins,
    )
    updated = Expert(structure, fitted.conditionals)
    if experts.empty_set_weight is not None:
        b = _empty_set_weight(experts, updated, rows, is_stand_in, n_old_labels, earlier.weight)
        updated = models.with_empty_set_weight(updated, xp.filled(n_experts, b))

    precision = measure_curvature(rows, task, _linear(updated), whole)
    on_columns, on_labels, on_intercept = _split(precision, m, structure)
    later = moments_of(rows.weighted(rows.weight * ~is_stand_in), with_factors=True)
    curvature = curvature._replace(
        on_columns=on_columns,
        on_labels=on_labels,
        on_intercept=on_intercept,
        moments=pooled(earlier, later),
    )
    converged = xp.all(fitted.converged)
    info = FitInfo(converged, fitted.steps.max(), xp.ones((), bool), backend.current())
    return updated, curvature, info


def _design(rows: Rows, curvature: Curvature) -> Design:
    """The features in the basis of the first fit."""
    if curvature.mean is None:
        return Design(rows.X, rows.X**2, xp.zeros(rows.X.shape[1]), None, None)
    X = backend.densify(rows.X) - curvature.mean[None]
    X = X if curvature.rotation is None else X @ curvature.rotation
    return Design(X, X**2, curvature.mean, curvature.rotation, None)


def _precision_and_penalty(experts: Expert, curvature: Curvature) -> tuple[Packed, Packed]:
    """The kept diagonal in the solver's layout, and the penalty's part of it."""
    K, d = experts.structure.order.shape
    on_labels = curvature.on_labels
    if experts.structure.max_parents == 0 and not isinstance(_linear(experts), PerParent):
        on_labels = xp.zeros((K, d, d))
    on_columns = xp.broadcast_to(curvature.on_columns, (K, *curvature.on_columns.shape[1:]))
    whole = xp.concatenate([on_columns, on_labels, curvature.on_intercept], axis=-1)
    on_parents = xp.filled(on_labels.shape[-1], curvature.penalties[-1])
    parts = [curvature.penalties[:-1], on_parents, xp.filled(1, LEAST_ON_INTERCEPT)]
    return whole, xp.broadcast_to(xp.concatenate(parts), whole.shape)


def _empty_set_weight(
    before: Expert,
    after: Expert,
    rows: Rows,
    is_stand_in: Bool[Array, " n"],
    n_old_labels: int,
    earlier_weight: Float[Array, ""],
) -> Float[Array, ""]:
    """The weight for the updated chains. A stand-in is as likely to be empty as it was before."""
    assert before.empty_set_weight is not None
    b = before.empty_set_weight[0]
    # Of a stand-in, only the old labels are known.
    is_old = xp.arange(rows.Y.shape[1]) < n_old_labels
    asked = is_old[None] | ~is_stand_in[:, None]
    expected = xp.sigmoid(empty_set_log_odds(before, rows, asked) + b)
    targets = xp.where(is_stand_in[None], expected, (rows.Y.sum(1) == 0)[None])
    weight = xp.where(is_stand_in, earlier_weight / is_stand_in.sum(), whole_row_weights(rows))
    return empty_set_weight(
        empty_set_log_odds(after, rows, asked), targets, weight[None] / len(targets), b
    )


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
    moments = _moments(curvature)
    experts = dataclasses.replace(experts, structure=structure, conditional=linear)
    return experts, curvature._replace(
        on_columns=longer(curvature.on_columns, curvature.penalties[:-1]),
        on_labels=longer(on_labels, penalty),
        on_intercept=longer(curvature.on_intercept, LEAST_ON_INTERCEPT),
        class_weight=None if class_weight is None else longer(class_weight, 1),
        moments=moments._replace(counts=longer(moments.counts, axis=0)),
    )


@backend.host_step
def _with_sets_of(
    label_sets: Bool[Array, "S _"], Y: Float[Array, "n d"], weight: Float[Array, " n"]
) -> Bool[Array, "_ d"]:
    earlier = np.pad(label_sets, [(0, 0), (0, Y.shape[1] - label_sets.shape[1])])
    return np.unique(np.vstack([earlier, Y[(weight > 0) & ~np.isnan(Y).any(1)] == 1]), axis=0)
