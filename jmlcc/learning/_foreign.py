"""Any scikit-learn classifier as a stage, through its scores out of fold."""

from typing import Any

import numpy as np
from jaxtyping import Float

from ..models import Classifiers, Foreign
from ..solvers import Seed, as_scipy, real
from ._rows import Rows


def is_foreign(conditional: Any) -> bool:
    return hasattr(conditional, "fit") and hasattr(conditional, "get_params")


def fit_foreign(
    classifier: Any, rows: Rows, seed: Seed
) -> tuple[Foreign, Float[np.ndarray, "n d"]]:
    """A copy of the classifier for each label, and each row's log-odds out of fold."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    X, Y, weight = as_scipy(rows.X), np.asarray(rows.Y, int), np.asarray(rows.weight, float)
    observed, takes_weights = (
        np.asarray(rows.observed),
        has_fit_parameter(classifier, "sample_weight"),
    )
    if not takes_weights and (weight != weight.round()).any():
        raise ValueError(f"{type(classifier).__name__} takes no sample_weight but whole numbers.")

    def fit_label(label: int, weight: np.ndarray) -> Any:
        picked = np.flatnonzero(weight * observed[:, label])
        ones = Y[picked, label].sum()
        if ones in (0, len(picked)):
            return (ones + 0.5) / (len(picked) + 1)
        own: Any = clone(classifier)
        settings = own.get_params()
        unseeded = [x for x in settings if x.endswith("random_state") and settings[x] is None]
        own.set_params(**dict.fromkeys(unseeded, int(seed) >> 1))
        if takes_weights and (weight[picked] != 1).any():
            return own.fit(X[picked], Y[picked, label], sample_weight=weight[picked])
        picked = np.repeat(picked, weight[picked].astype(int))
        return own.fit(X[picked], Y[picked, label])

    def fit(weight: np.ndarray) -> Classifiers:
        return Classifiers(tuple(fit_label(label, weight) for label in range(Y.shape[1])))

    logits = np.zeros(Y.shape, real())
    for held_out in np.asarray(rows.folds(seed)) > 0:
        if held_out.any():
            logits[held_out] = fit(weight * ~held_out).logits(X[held_out])
    return Foreign(fit(weight)), logits
