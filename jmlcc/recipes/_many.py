"""Independent labels in their thousands, from a sparse `Y` that is never made dense."""

import numpy as np
import scipy.sparse

from .. import _backend as backend
from .. import fitting
from .._backend import Features, SciPySparse, Seed
from ..fitting import Curvature, FitInfo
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
    return (
        is_plain
        and backend.shape_of(Y)[1] > MANY
        and not np.isnan(scipy.sparse.csr_array(Y).data).any()
    )


def fit_sparse_labels(
    settings: Settings, X: Features, Y: SciPySparse, seed: Seed
) -> tuple[Expert, RecipeInfo]:
    """Tune on a sample of the labels, and then fit them all, a block at a time."""
    by_label = scipy.sparse.csc_array(Y, dtype=backend.real())
    n_given, d = backend.shape_of(Y)
    refuse_non_binary(by_label.data[:, None], "Y")
    sample = by_label[:, backend.host_step(fitting.sample_of_labels)(by_label.sum(0))].toarray()
    tuned = prepare(
        settings, no_parents(sample.shape[1], 0), X, sample, seed, for_folds=False, is_sample=True
    )
    rows = tuned.rows
    roles = checked_roles(settings, tuned.fitter.roles(tuned.rows), tuned.fitter)
    n, m = rows.X.shape
    infos = []
    curvatures = []
    weights = np.empty((d, m), backend.real())
    intercept = np.empty(d, backend.real())
    size = max(1, min(CELLS, rows.memory_budget // 32) // max(n, m))
    for labels in np.array_split(np.arange(d), -(-d // size)):
        block = np.zeros((len(labels), n), backend.real()).T  # Rows may have been padded.
        block[:n_given] = by_label[:, labels].toarray()
        some = rows._replace(Y=block, observed=block >= 0)
        some = some.with_class_weight(None if settings.class_weight is None else "balanced")
        alone = no_parents(len(labels), 0)
        expert, info = backend.device_get(
            fitting.fit_expert(tuned.fitter, alone, some, tuned.penalties, seed, TOLERANCE_FOR_MANY)
        )
        weights[labels] = (linear := fitting.as_linear(expert.conditional)).weights
        intercept[labels] = linear.intercept
        infos.append(info)
        if settings.for_updates and fitting.can_keep(m, d, alone):
            curvatures.append(
                backend.device_get(fitting.curvature_of(expert, some, tuned.penalties))
            )
    converged, steps, valid = np.array(infos).T
    info = FitInfo(np.array(converged.all()), np.array(steps.max()), np.array(valid.all()))
    linear = ListedLinear(
        weights,
        np.zeros((d, 0), int),
        np.zeros((d, 0), backend.real()),
        intercept,
        linear_fitter(settings).loss,
    )
    model = Expert(no_parents(d, 0), linear)
    model, report = finish(settings, tuned, model, roles, tuned.penalties, info.converged, info)
    return model, report._replace(curvature=_side_by_side(curvatures) if curvatures else None)


def _side_by_side(blocks: list[Curvature]) -> Curvature:
    first = blocks[0]
    by_label = [(*each[:3], each.class_weight) for each in blocks]
    joined = backend.map_arrays(lambda *parts: np.concatenate(parts, axis=1), *by_label)
    return Curvature(*joined[:3], first.mean, first.rotation, first.penalties, joined[3])
