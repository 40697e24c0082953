"""Fitting the weight of the empty label set, once the experts are fitted.

A chain leaks probability to the empty set, and among many rare labels that becomes the mode.
"""

from __future__ import annotations

import dataclasses

from jaxtyping import Float

from .. import _backend as backend
from .. import fitting, models
from .._backend import Array, xp
from ..fitting import Rows
from ..models import Expert, Mixture, Model, ModelType


def fit_empty_set_weight(model: ModelType, rows: Rows) -> ModelType:
    """The model with the one weight that suits all its experts. `rows` are under its maps."""
    rules = model.rules
    if model.n_labels == 1 or (rules is not None and not rules.allows_empty_set):
        return model
    core = dataclasses.replace(model, features=(), seen=None)
    return models.with_empty_set_weight(model, _fit_weight(core, rows._replace(design=None)))


def refitted_like(given: Model, fitted: ModelType, rows: Rows) -> ModelType:
    """A model that was refitted without the weight gets one again, if the `given` one had it."""
    experts = given.experts if isinstance(given, Mixture) else given
    return fitted if experts.empty_set_weight is None else fit_empty_set_weight(fitted, rows)


def log_factors_of_empty_set(experts: Expert, rows: Rows) -> Float[Array, "K n"]:
    """What the weight adds to each expert's `ln P(y | x)`, at rows whose labels are all known."""
    assert experts.empty_set_weight is not None
    b = experts.empty_set_weight[:, None]
    log_odds = fitting.empty_set_log_odds(experts, rows, rows.observed | True)
    log_normaliser = xp.softplus(log_odds + b) - xp.softplus(log_odds)
    log_factors = b * (rows.Y.sum(1) == 0)[None] - log_normaliser
    return xp.where(fitting.whole_row_weights(rows)[None] > 0, log_factors, 0)


@backend.part_step
def _fit_weight(model: Model, rows: Rows) -> Float[Array, "*K"]:
    mixture = models.as_mixture(model)
    whole = rows._replace(observed=rows.observed | True, class_weight=None, rules=None)
    # In a mixture, each expert answers for its share of each row.
    weights = fitting.whole_row_weights(rows)[None]
    if len(mixture.active) > 1:
        log_joint = fitting.log_likelihoods(mixture.experts, whole) + mixture.log_weights(rows.X).T
        weights = weights * xp.nan_to_num(xp.softmax(log_joint, axis=0))
    b = fitting.empty_set_weight(
        log_odds=fitting.empty_set_log_odds(mixture.experts, rows, whole.observed),
        is_empty=xp.floats(rows.Y.sum(1) == 0)[None],
        weights=weights,
        prior_mean=xp.zeros(()),
        prior_weight=xp.minimum(rows.weight.max(), 1),
    )
    return xp.filled(() if isinstance(model, Expert) else len(mixture.active), b)
