"""Thresholds on the labels' probabilities that do well on micro-F1 and macro-F1."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

TRUST = 0.5
"""A label's best threshold follows the noise of its few rows. So an outcome counts this much, and
its predicted probability, whose best threshold is smooth, counts for the rest."""


class Thresholds(NamedTuple):
    """A label is predicted where its probability exceeds these."""

    micro_f1: Float[np.ndarray, " d"]
    macro_f1: Float[np.ndarray, " d"]


def tune_thresholds(
    chances: Float[np.ndarray, "n d"], Y: Float[np.ndarray, "n d"], weight: Float[np.ndarray, " n"]
) -> Thresholds:
    """From probabilities out of fold. Labels that are NaN are left out."""
    weights = np.where(np.isnan(Y), 0, weight[:, None])
    Y = np.nan_to_num(Y)

    def best(chances: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> float:
        order = np.argsort(-chances)
        chances, weights = np.r_[chances[order], 0], weights[order]
        hits = np.cumsum(weights * outcomes[order])
        f1 = 2 * hits / (np.cumsum(weights) + hits[-1] + 1e-30) * (chances[:-1] > chances[1:])
        return chances[f1.argmax() :][:2].mean() if f1.any() else 0.5

    smoothed = TRUST * Y + (1 - TRUST) * chances
    shared = best(chances.ravel(), smoothed.ravel(), weights.ravel())
    own = [best(*label) for label in zip(chances.T, smoothed.T, weights.T, strict=True)]
    return Thresholds(np.full(Y.shape[1], shared), np.array(own))
