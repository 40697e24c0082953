"""The weight `b` of the empty label set: the intercept of a regression on whether a row is empty.

With `P(y | x) ∝ P_chain(y | x)·exp(b·[y = ∅])`, the empty set's log-odds are the chain's plus `b`.
"""

from __future__ import annotations

from jaxtyping import Bool, Float

from .._backend import Array, xp
from ..models import Expert
from ._likelihood import log_likelihoods
from ._rows import Rows

PRIOR_VARIANCE = 9.0
"""Without a prior on `b`, rows that are never empty would send it to −∞."""

LIMIT = 10.0
"""Past this, float32 would lose the normaliser where the empty set is nearly certain."""

NEWTON_STEPS = 20


def whole_row_weights(rows: Rows) -> Float[Array, " n"]:
    """How much each row counts. One with an unknown label may be empty or not, and does not."""
    weight = rows.weight * rows.observed.all(1)
    if rows.class_weight is None:
        return weight
    absent, present = rows.class_weight
    size = rows.Y.sum(1)
    return weight * xp.where(size == 0, absent.mean(), rows.Y @ present / (size + 1e-30))


def empty_set_log_odds(
    experts: Expert, rows: Rows, among: Bool[Array, "n d"]
) -> Float[Array, "K n"]:
    """Each chain's log-odds that none of some labels is on, which must come first in its order."""
    empty = rows._replace(Y=0 * rows.Y, observed=among, class_weight=None, rules=None)
    log_empty = xp.clip(xp.nan_to_num(log_likelihoods(experts, empty)), -50, -1e-6)
    return log_empty - xp.log(-xp.expm1(log_empty))


def empty_set_weight(
    log_odds: Float[Array, "K n"],
    is_empty: Float[Array, "#K n"],
    weights: Float[Array, "#K n"],
    prior_mean: Float[Array, ""],
    prior_weight: Float[Array, ""] | float = 1.0,
) -> Float[Array, ""]:
    """The most probable `b`, by Newton's method."""
    precision = prior_weight / PRIOR_VARIANCE

    def newton_step(b: Array, _: Array) -> tuple[Array, None]:
        probability = xp.sigmoid(log_odds + b)
        slope = (weights * (probability - is_empty)).sum() + precision * (b - prior_mean)
        curvature = (weights * probability * (1 - probability)).sum() + precision
        return b - xp.clip(slope / curvature, -1, 1), None

    b, _ = xp.scan(newton_step, prior_mean, xp.arange(NEWTON_STEPS))
    return xp.clip(b, -LIMIT, LIMIT)
