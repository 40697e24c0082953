"""From a model's log-odds to the probability that a given label is wrong.

The model has learned from the wrong labels too, so it is never as sure as the truth would allow.
A true label is taken to be 1 with probability `σ(a·z + b)` at log-odds `z`, and then to have been
flipped at a rate that depends on its value. The rates show where the model is surest, as the share
of labels that still disagree with it.
"""

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import minimize
from scipy.special import expit

BINS = 400
TIE, ALIKE = 20, 0.5
"""A heavy-tailed prior keeps the two rates' log-odds within about `ALIKE`, unless many cells
object. A model is seldom sure of a 1, so its own errors would otherwise pass for missed labels."""


def probability_wrong(
    against: Float[np.ndarray, " cells"], given: Bool[np.ndarray, " cells"]
) -> Float[np.ndarray, " cells"]:
    """`against` is the model's log-odds, out of fold, that each cell has the other value."""
    is_free = np.isfinite(against)
    log_odds = np.where(given, -against, against).clip(-20, 20)
    place = np.round((log_odds[is_free] + 20) * BINS / 40).astype(int)
    grid = np.linspace(-20, 20, BINS + 1)
    ones, zeros = (np.bincount(place, each[is_free], BINS + 1) for each in (given, ~given))

    def joint(theta: np.ndarray, log_odds: np.ndarray) -> tuple[np.ndarray, ...]:
        """The probabilities of a right 1, a wrong 1, a right 0 and a wrong 0."""
        scaled, (added, missed) = np.exp(theta[0]) * log_odds + theta[1], expit(theta[2:])
        on, off = expit(scaled), expit(-scaled)
        return on * (1 - missed), off * added, off * (1 - added), on * missed

    def loss(theta: np.ndarray) -> float:
        right_1, wrong_1, right_0, wrong_0 = joint(theta, grid)
        fit = ones @ np.log(right_1 + wrong_1) + zeros @ np.log(right_0 + wrong_0)
        return (
            theta[:2] @ theta[:2] / 2 + TIE * np.log1p(((theta[2] - theta[3]) / ALIKE) ** 2) - fit
        )

    bounds = [(-2, 2), (-10, 10), (-12, -0.5), (-12, -0.5)]
    starts = np.array([[0, 0, -4.0, -4.0], [0, 0, -5.0, -2.0]])
    found = [minimize(loss, start, method="L-BFGS-B", bounds=bounds) for start in starts]
    theta = min(found, key=lambda each: each.fun).x
    right_1, wrong_1, right_0, wrong_0 = joint(theta, log_odds)
    return is_free * np.where(given, wrong_1 / (right_1 + wrong_1), wrong_0 / (right_0 + wrong_0))
