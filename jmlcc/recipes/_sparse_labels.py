"""Independent labels in their thousands, from a sparse `Y` that is never made dense."""

import numpy as np
import scipy.sparse

from .. import _backend as backend
from .. import fitting
from .._backend import Features, SciPySparse, Seed
from ..models import MANY, Expert, ListedLinear, no_parents, refuse_non_binary
from ._options import Options
from ._preparing import checked_roles, finish, prepare
from ._report import RecipeInfo, recipe_info

CELLS = 2**25
"""So many labels are made dense at a time that they, or their weights, have this many entries."""
TOLERANCE_FOR_MANY = 1e-4
"""Among hundreds of labels, the last steps take much time and change no ranking."""


def stays_sparse(options: Options, Y: SciPySparse) -> bool:
    """Whether `fit_sparse_labels` can serve these options and labels."""
    is_plain = options.is_one_of("linear", "svm", "kernel") and options.inference == "exact"
    is_plain &= not options.constraints and options.mesh is None
    is_plain &= isinstance(options.class_weight, str | None)
    return (
        is_plain
        and backend.shape_of(Y)[1] > MANY
        and not np.isnan(scipy.sparse.csr_array(Y).data).any()
    )


def fit_sparse_labels(
    options: Options, X: Features, Y: SciPySparse, seed: Seed
) -> tuple[Expert, RecipeInfo]:
    """Tune on a sample of the labels, and then fit them all, a block at a time."""
    by_label = scipy.sparse.csc_array(Y, dtype=backend.real())
    n_given, d = backend.shape_of(Y)
    refuse_non_binary(by_label.data[:, None], "Y")
    sample = by_label[:, backend.host_step(fitting.sample_of_labels)(by_label.sum(0))].toarray()
    independent = no_parents(sample.shape[1], 0)
    tuned = prepare(options, independent, X, sample, seed, for_folds=False, is_sample=True)
    roles = checked_roles(options, tuned)

    n, m = tuned.rows.X.shape
    weights = np.empty((d, m), backend.real())
    intercept = np.empty(d, backend.real())
    infos = []
    curvatures = []
    size = max(1, min(CELLS, backend.budget() // 32) // max(n, m))
    for labels in np.array_split(np.arange(d), -(-d // size)):
        block = np.zeros((len(labels), n), backend.real()).T  # Rows may have been padded.
        block[:n_given] = by_label[:, labels].toarray()
        rows = tuned.rows._replace(Y=block, observed=block >= 0)
        rows = rows.with_class_weight(None if options.class_weight is None else "balanced")
        independent = no_parents(len(labels), 0)
        fitted = fitting.fit_expert(
            tuned.fitter, independent, rows, tuned.penalties, seed, TOLERANCE_FOR_MANY
        )
        expert, info = backend.device_get(fitted)
        linear = fitting.as_linear(expert.conditional)
        weights[labels] = linear.weights
        intercept[labels] = linear.intercept
        infos.append(info)
        if options.for_updates and fitting.can_keep(m, d, independent):
            curvatures.append(
                backend.device_get(fitting.curvature_of(expert, rows, tuned.penalties))
            )

    linear = ListedLinear(
        weights=weights,
        listed=np.zeros((d, 0), int),
        listed_weights=np.zeros((d, 0), backend.real()),
        intercept=intercept,
        loss=options.convex.loss,
    )
    info = fitting.combined(infos)
    report = recipe_info(info.converged, tuned.penalties, roles, info)
    report = report._replace(curvature=fitting.side_by_side(curvatures) if curvatures else None)
    return finish(options, tuned, Expert(no_parents(d, 0), linear)), report
