"""Any scikit-learn classifier as a stage, through its scores out of fold."""

from __future__ import annotations

import dataclasses
from typing import TypeGuard

import numpy as np
import scipy.sparse
from jaxtyping import Float

from .._backend import Matrix, Seed, as_scipy, host_step, real, take_rows
from ..fitting import Rows
from ..models import Classifier, Classifiers, SklearnAdapter


def is_classifier(conditional: object) -> TypeGuard[Classifier]:
    return hasattr(conditional, "fit") and hasattr(conditional, "get_params")


@dataclasses.dataclass(frozen=True, eq=False)
class _Input:
    """Features as a classifier's tags ask for them: sparse or dense, and perhaps never negative.

    Attributes:
        lowest: Each column's least value in training, which is to become 0.
    """

    takes_sparse: bool
    lowest: Float[np.ndarray, " m"] | None

    def __call__(self, X: Matrix) -> np.ndarray | scipy.sparse.csr_array:
        given = as_scipy(X)
        if not (isinstance(given, np.ndarray) or (self.takes_sparse and not np.any(self.lowest))):
            given = given.toarray()
        if isinstance(given, np.ndarray):
            return given if self.lowest is None else np.maximum(given - self.lowest, 0)
        values = given.data if self.lowest is None else np.maximum(given.data, 0)
        # scikit-learn's trees and solvers take only 32-bit indices.
        parts = values, given.indices.astype(np.int32), given.indptr.astype(np.int32)
        return scipy.sparse.csr_array(parts, given.shape)


def _input_for(classifier: Classifier, rows: Rows) -> _Input:
    from sklearn.utils import get_tags

    # A pipeline or a wrapper may not pass on what the steps within it need.
    inner = [x for x in classifier.get_params().values() if hasattr(x, "__sklearn_tags__")]
    tags = [get_tags(each).input_tags for each in (classifier, *inner)]
    lowest = None
    if any(each.positive_only for each in tags):
        least = as_scipy(rows.X)[np.asarray(rows.weight) > 0].min(0)
        lowest = np.minimum(least if isinstance(least, np.ndarray) else least.toarray(), 0)
    return _Input(tags[0].sparse, lowest)


@host_step
def fit_classifiers(
    classifier: Classifier, rows: Rows, seed: Seed
) -> tuple[SklearnAdapter, Float[np.ndarray, "n d"]]:
    """A copy of the classifier for each label, and each row's log-odds out of fold."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    prepare = _input_for(classifier, rows)
    X = prepare(rows.X)
    Y = np.asarray(rows.Y, int)
    weight = np.asarray(rows.weight, float)
    observed = np.asarray(rows.observed)
    takes_weights = has_fit_parameter(classifier, "sample_weight")
    if not takes_weights and (weight != weight.round()).any():
        raise ValueError(f"{type(classifier).__name__} takes no sample_weight but whole numbers.")

    def fit_label(label: int, weight: np.ndarray) -> Classifier | float:
        picked = np.flatnonzero(weight * observed[:, label])
        ones = Y[picked, label].sum()
        if ones in (0, len(picked)):
            return float(ones + 0.5) / (len(picked) + 1)
        own = clone(classifier)
        assert is_classifier(own)
        settings = own.get_params()
        unseeded = [x for x in settings if x.endswith("random_state") and settings[x] is None]
        own.set_params(**dict.fromkeys(unseeded, int(seed) >> 1))
        if takes_weights and (weight[picked] != 1).any():
            return own.fit(X[picked], Y[picked, label], sample_weight=weight[picked])
        picked = np.repeat(picked, weight[picked].astype(int))
        return own.fit(X[picked], Y[picked, label])

    def fit(weight: np.ndarray) -> Classifiers:
        return Classifiers(tuple(fit_label(label, weight) for label in range(Y.shape[1])), prepare)

    logits = np.zeros(Y.shape, real())
    for held_out in np.asarray(rows.folds(seed)) > 0:
        if held_out.any():
            logits[held_out] = fit(weight * ~held_out).logits(
                take_rows(rows.X, np.flatnonzero(held_out))
            )
    return SklearnAdapter(fit(weight)), logits
