"""Independent labels in their thousands, from a sparse `Y` that is never made dense."""

from typing import Any, Unpack

import numpy as np
import scipy.sparse
from jaxtyping import PRNGKeyArray

from ..learning import FitInfo, fit_expert, sample_of_labels
from ..models import Expert, ListedLinear, no_parents
from ..solvers import real, to_host
from ._tuning import Options, RecipeInfo, Tuned, is_one_of, tuned_fit

CELLS = 2**25
"""So many labels are made dense at a time that they, or their weights, have this many entries."""
TOLERANCE_FOR_MANY = 1e-4
"""Among hundreds of labels, the last steps take much time and change no ranking."""


def stays_sparse(options: Any) -> bool:
    """Whether `fit_sparse_labels` can serve these options."""
    is_plain = is_one_of(options.get("conditional", "linear"), "linear", "svm", "kernel")
    others = options.get("constraints"), options.get("mesh"), options.get("class_weight")
    return is_plain and all(each is None or isinstance(each, str) for each in others)


def fit_sparse_labels(
    X: Any, Y: Any, key: PRNGKeyArray, **options: Unpack[Options]
) -> tuple[Expert, RecipeInfo]:
    """Tune on a sample of the labels, and then fit them all, a block at a time."""
    Y, d = scipy.sparse.csc_array(Y, dtype=real()), Y.shape[1]
    sample = Y[:, sample_of_labels(Y.sum(0))].toarray()

    def fit(tuned: Tuned) -> tuple:
        rows, fitter, penalty, _, seed = tuned
        (n, m), converged, steps = rows.X.shape, True, 0
        weights, intercept = np.empty((d, m), real()), np.empty(d, real())
        size = max(1, min(CELLS, rows.memory_budget // 32) // max(n, m))
        for labels in np.array_split(np.arange(d), -(-d // size)):
            block: Any = np.zeros((len(labels), n), real()).T  # Rows may have been padded.
            block[: Y.shape[0]] = Y[:, labels].toarray()
            some = rows.with_labels(block, options.get("class_weight"))
            alone = no_parents(len(labels), 0)
            found: Any = to_host(
                fit_expert(fitter, alone, some, penalty, seed, tolerance=TOLERANCE_FOR_MANY)
            )
            linear, info = found[0].conditional, found[1]
            weights[labels], intercept[labels] = linear.weights, linear.intercept
            converged, steps = converged & info.converged, np.maximum(steps, info.steps)
        parts: Any = weights, np.zeros((d, 0), int), np.zeros((d, 0), real()), intercept
        report: Any = converged, steps, np.True_
        expert = Expert(no_parents(d, 0), ListedLinear(*parts, fitter.loss))  # pyright: ignore
        return expert, FitInfo(*report), converged

    alone = no_parents(sample.shape[1], 0)
    return tuned_fit(fit, alone, X, sample, key, options, needs_folds=False, is_sample=True)
