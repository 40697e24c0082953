"""Fitting the weight of the empty label set, once the experts are fitted.

A chain leaks probability to the empty set, and among many rare labels that becomes the mode. With
`P(y | x) ∝ P_chain(y | x)·exp(b·[y = ∅])`, the log-odds of the empty set are the chain's plus `b`.
So `b` is the intercept of a logistic regression on whether a row is empty.
"""

from __future__ import annotations

import dataclasses

from jaxtyping import Float

from .. import _backend as backend
from .. import fitting, models
from .._backend import Array, xp
from ..fitting import Rows
from ..models import Expert, Mixture, Model, ModelType

PRIOR_VARIANCE = 9.0
"""Without a prior on `b`, rows that are never empty would send it to −∞."""

LIMIT = 10.0
"""Past this, float32 would lose the normaliser where the empty set is nearly certain."""

NEWTON_STEPS = 20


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


@backend.part_step
def _fit_weight(model: Model, rows: Rows) -> Float[Array, "*K"]:
    mixture = models.as_mixture(model)
    # A row with an unknown label may be empty or not, so only the whole rows count.
    weight = rows.weight * rows.observed.all(1)
    is_empty = rows.Y.sum(1) == 0
    if rows.class_weight is not None:
        absent, present = rows.class_weight
        weight = weight * xp.where(
            is_empty, absent.mean(), rows.Y @ present / (rows.Y.sum(1) + 1e-30)
        )

    whole = rows._replace(observed=rows.observed | True, class_weight=None, rules=None)
    log_empty = fitting.log_likelihoods(mixture.experts, whole._replace(Y=0 * rows.Y))
    log_empty = xp.clip(xp.nan_to_num(log_empty), -50, -1e-6)
    log_odds = log_empty - xp.log(-xp.expm1(log_empty))
    # In a mixture, each expert answers for its share of each row.
    weights = weight[None]
    if len(mixture.active) > 1:
        log_joint = fitting.log_likelihoods(mixture.experts, whole) + mixture.log_weights(rows.X).T
        weights = weights * xp.nan_to_num(xp.softmax(log_joint, axis=0))
    precision = xp.minimum(rows.weight.max(), 1) / PRIOR_VARIANCE

    def newton_step(b: Array, _: Array) -> tuple[Array, None]:
        probability = xp.sigmoid(log_odds + b)
        slope = (weights * (probability - is_empty[None])).sum() + precision * b
        curvature = (weights * probability * (1 - probability)).sum() + precision
        return b - xp.clip(slope / curvature, -1, 1), None

    b, _ = xp.scan(newton_step, xp.zeros(()), xp.arange(NEWTON_STEPS))
    b = xp.clip(b, -LIMIT, LIMIT)
    return xp.filled(() if isinstance(model, Expert) else len(mixture.active), b)
