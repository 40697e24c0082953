"""Thresholds on the labels' probabilities that do well on micro-F1 and macro-F1."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from .._backend import Array

TRUST = 0.5
"""A label's best threshold follows the noise of its few rows. So an outcome counts this much, and
its predicted probability, whose best threshold is smooth, counts for the rest."""


class Thresholds(NamedTuple):
    """A label is predicted where its probability exceeds these."""

    micro_f1: Float[np.ndarray, " d"]
    macro_f1: Float[np.ndarray, " d"]


def tune_thresholds(
    probabilities: Float[Array, "n d"], Y: Float[Array, "n d"], weight: Float[Array, " n"]
) -> Thresholds:
    """From probabilities out of fold. Labels that are NaN are left out."""
    weights = np.where(np.isnan(Y), 0, weight[:, None])
    Y = np.nan_to_num(Y)
    probabilities = np.asarray(probabilities)

    def best(probabilities: np.ndarray, outcomes: np.ndarray, weights: np.ndarray) -> float:
        order = np.argsort(-probabilities)
        probabilities = np.r_[probabilities[order], 0]
        weights = weights[order]
        hits = np.cumsum(weights * outcomes[order])
        f1 = 2 * hits / (np.cumsum(weights) + hits[-1] + 1e-30)
        # No threshold parts equal probabilities.
        f1 *= probabilities[:-1] > probabilities[1:]
        return probabilities[f1.argmax() :][:2].mean() if f1.any() else 0.5

    smoothed = np.asarray(TRUST * Y + (1 - TRUST) * probabilities)
    shared = best(probabilities.ravel(), smoothed.ravel(), weights.ravel())
    own = [best(*label) for label in zip(probabilities.T, smoothed.T, weights.T, strict=True)]
    # A label that no row has can gain nothing, whatever its probability.
    occurs = (weights * Y).any(0)
    return Thresholds(np.where(occurs, shared, 1), np.where(occurs, own, 1))
