"""Independent labels in their thousands, from a sparse `Y` that is never made dense."""

import numpy as np
import scipy.sparse

from .._backend import (
    Features,
    SciPySparse,
    Seed,
    device_get,
    host_step,
    map_arrays,
    real,
    shape_of,
)
from ..fitting import (
    Curvature,
    FitInfo,
    as_linear,
    can_keep,
    curvature_of,
    fit_expert,
    sample_of_labels,
)
from ..models import MANY, Expert, ListedLinear, no_parents, refuse_non_binary
from ._preparing import checked_roles, finish, prepare
from ._settings import RecipeInfo, Settings
from ._tuning import linear_fitter

CELLS = 2**25
"""So many labels are made dense at a time that they, or their weights, have this many entries."""
TOLERANCE_FOR_MANY = 1e-4
"""Among hundreds of labels, the last steps take much time and change no ranking."""


def stays_sparse(settings: Settings, Y: SciPySparse) -> bool:
    """Whether `fit_sparse_labels` can serve these settings and labels."""
    is_plain = settings.is_one_of("linear", "svm", "kernel") and settings.inference == "exact"
    is_plain &= not settings.constraints and settings.mesh is None
    is_plain &= isinstance(settings.class_weight, str | None)
    return is_plain and shape_of(Y)[1] > MANY and not np.isnan(scipy.sparse.csr_array(Y).data).any()


def fit_sparse_labels(
    settings: Settings, X: Features, Y: SciPySparse, seed: Seed
) -> tuple[Expert, RecipeInfo]:
    """Tune on a sample of the labels, and then fit them all, a block at a time."""
    by_label, (n_given, d) = scipy.sparse.csc_array(Y, dtype=real()), shape_of(Y)
    refuse_non_binary(by_label.data[:, None], "Y")
    sample = by_label[:, host_step(sample_of_labels)(by_label.sum(0))].toarray()
    tuned = prepare(
        settings, no_parents(sample.shape[1], 0), X, sample, seed, for_folds=False, is_sample=True
    )
    rows, roles = tuned.rows, checked_roles(settings, tuned.fitter.roles(tuned.rows), tuned.fitter)
    (n, m), infos, curvatures = rows.X.shape, [], []
    weights, intercept = np.empty((d, m), real()), np.empty(d, real())
    size = max(1, min(CELLS, rows.memory_budget // 32) // max(n, m))
    for labels in np.array_split(np.arange(d), -(-d // size)):
        block = np.zeros((len(labels), n), real()).T  # Rows may have been padded.
        block[:n_given] = by_label[:, labels].toarray()
        some = rows._replace(Y=block, observed=block >= 0)
        some = some.with_class_weight(None if settings.class_weight is None else "balanced")
        alone = no_parents(len(labels), 0)
        expert, info = device_get(
            fit_expert(tuned.fitter, alone, some, tuned.penalties, seed, TOLERANCE_FOR_MANY)
        )
        weights[labels] = (linear := as_linear(expert.conditional)).weights
        intercept[labels] = linear.intercept
        infos.append(info)
        if settings.for_updates and can_keep(m, d, alone):
            curvatures.append(device_get(curvature_of(expert, some, tuned.penalties)))
    converged, steps, valid = np.array(infos).T
    info = FitInfo(np.array(converged.all()), np.array(steps.max()), np.array(valid.all()))
    linear = ListedLinear(
        weights,
        np.zeros((d, 0), int),
        np.zeros((d, 0), real()),
        intercept,
        linear_fitter(settings).loss,
    )
    model = Expert(no_parents(d, 0), linear)
    model, report = finish(settings, tuned, model, roles, tuned.penalties, info.converged, info)
    return model, report._replace(curvature=_side_by_side(curvatures) if curvatures else None)


def _side_by_side(blocks: list[Curvature]) -> Curvature:
    first, by_label = blocks[0], [(*each[:3], each.class_weight) for each in blocks]
    joined = map_arrays(lambda *parts: np.concatenate(parts, axis=1), *by_label)
    return Curvature(*joined[:3], first.mean, first.rotation, first.penalties, joined[3])
