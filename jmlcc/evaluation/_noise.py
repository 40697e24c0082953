"""From a model's log-odds to the probability that a given label is wrong.

The model has learned from the wrong labels too, so it is never as sure as the truth would allow.
A true label is taken to be 1 with probability `σ(a·z + b)` at log-odds `z`, and then to have been
flipped at a rate that depends on its value. The rates show where the model is surest, as the share
of labels that still disagree with it. Each of a row's corrections then weighs as much as its odds
times the rate of the mistakes that it would undo, and EM shares the mistakes out among their kinds.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax
from scipy.stats import rankdata

from ..preprocessing import LabelMatrix
from ._corrections import Corrections, Mistake

BINS = 400
TIE = 20
ALIKE = 0.5
"""A heavy-tailed prior keeps the two rates' log-odds within about `ALIKE`, unless many cells
object. A model is seldom sure of a 1, so its own errors would otherwise pass for missed labels."""
CLEAN_CELLS = 10
"""A prior worth so many right labels. Where the model knows nothing, no rate is likelier."""
SKILL = 3
"""A label tells of the rates only if the model ranks it so many standard errors above chance."""
PRIOR_RATE = 0.03
PRIOR_ROWS = 100
"""Before the data, so many rows are taken to have had swaps, and wrong paths, at that rate."""
PRIOR_FLIPS = 5
"""So many flips are never taken for halves of swaps, which on few rows look much like them."""
EM_STEPS = 50


class Doubts(NamedTuple):
    """What models that never saw a row say against its labels.

    Attributes:
        conditional: The log-odds against each label, given the features and the row's other labels.
        marginal: The same, given the features alone. An unknown label counts as absent.
        corrections: The other label sets that were weighed.
    """

    conditional: LabelMatrix
    marginal: LabelMatrix
    corrections: Corrections


class Flips(NamedTuple):
    """The `a` and `b` of the true labels, and the log-odds of an added 1 and of a missed one."""

    slope: float
    shift: float
    added: float
    missed: float

    def log_prior(self, given: Bool[np.ndarray, "n d"]) -> LabelMatrix:
        """What a label's log-odds of being wrong has beside `slope` times the model's."""
        return np.where(given, self.added - self.shift, self.missed + self.shift)


def fit_flips(Y: LabelMatrix, against: LabelMatrix) -> Flips:
    """`against` is the model's log-odds, out of fold, that each label has the other value."""
    log_odds = np.where(Y == 1, -against, against)
    counts = ~np.isnan(Y) & np.isfinite(against)
    counts &= _has_skill(np.where(counts, Y, np.nan), log_odds)[None]
    place = np.round((log_odds[counts].clip(-20, 20) + 20) * BINS / 40).astype(int)
    grid = np.linspace(-20, 20, BINS + 1)
    ones = np.bincount(place, Y[counts], BINS + 1)
    zeros = np.bincount(place, 1 - Y[counts], BINS + 1)

    def loss(theta: Float[np.ndarray, " 4"]) -> float:
        scaled = np.exp(theta[0]) * grid + theta[1]
        on = expit(scaled)
        off = expit(-scaled)
        added, missed = expit(theta[2:])
        likelihood = ones @ np.log(on * (1 - missed) + off * added)
        likelihood += zeros @ np.log(off * (1 - added) + on * missed)
        tie = TIE * np.log1p(((theta[2] - theta[3]) / ALIKE) ** 2)
        return theta[:2] @ theta[:2] / 2 + tie + CLEAN_CELLS * (added + missed) - likelihood

    bounds = [(-2, 2), (-10, 10), (-12, -0.5), (-12, -0.5)]
    starts = np.array([[0, 0, -4.0, -4.0], [0, 0, -5.0, -2.0]])
    found = [minimize(loss, start, method="L-BFGS-B", bounds=bounds) for start in starts]
    theta = min(found, key=lambda each: each.fun).x
    return Flips(slope=np.exp(theta[0]), shift=theta[1], added=theta[2], missed=theta[3])


def _has_skill(Y: LabelMatrix, log_odds: LabelMatrix) -> Bool[np.ndarray, " d"]:
    """Mann and Whitney's test. The rare 1s of a label that is not learned would pass for noise."""
    ranks = rankdata(np.where(np.isnan(Y), np.nan, log_odds), axis=0, nan_policy="omit")
    ones = (Y == 1).sum(axis=0)
    zeros = (Y == 0).sum(axis=0)
    excess = np.where(Y == 1, ranks, 0).sum(axis=0) - ones * (ones + zeros + 1) / 2
    return excess > SKILL * np.sqrt(ones * zeros * (ones + zeros + 1.0) / 12)


def probability_wrong(Y: LabelMatrix, evidence: Doubts) -> LabelMatrix:
    """For each known label, the probability that the true label set differs in it."""
    corrections = evidence.corrections
    flips = fit_flips(Y, evidence.conditional)
    log_prior = flips.log_prior(Y == 1)
    n_changed = np.column_stack([each.sum(axis=1) for each in corrections.changes])
    priors = np.column_stack([(each * log_prior).sum(axis=1) for each in corrections.changes])
    as_flips = flips.slope * corrections.log_odds + priors

    # Swaps hide from `conditional`, so only the marginals show how far they have blunted the model.
    # Marginals also need sharpening for other reasons, so half of theirs is taken.
    slope = max(flips.slope, fit_flips(Y, evidence.marginal).slope ** 0.5)
    as_one_slip = slope * corrections.log_odds - np.log(_ways_to_slip(Y, corrections))
    weights, flip_share = _weigh(as_flips, n_changed, as_one_slip, corrections.mistakes)

    probability = np.zeros(Y.shape)
    is_weighed = np.zeros(Y.shape, bool)
    for changed, weight in zip(corrections.changes, weights.T, strict=True):
        rows, labels = changed.nonzero()
        probability[rows, labels] += weight[rows]
        is_weighed[rows, labels] = True
    alone = expit(flips.slope * evidence.conditional + log_prior + np.log(flip_share))
    return np.where(is_weighed, probability.clip(max=1), alone * ~np.isnan(Y))


def _ways_to_slip(Y: LabelMatrix, corrections: Corrections) -> Float[np.ndarray, "n S"]:
    """How many mistakes of its kind each correction stands among."""
    present = np.maximum((Y == 1).sum(axis=1), 1)[:, None]
    absent = np.maximum((Y == 0).sum(axis=1), 1)[:, None]
    return np.where(corrections.mistakes == Mistake.SWAP, present * absent, present + absent)


def _weigh(
    as_flips: Float[np.ndarray, "n S"],
    n_changed: Float[np.ndarray, "n S"],
    as_one_slip: Float[np.ndarray, "n S"],
    mistakes: Int[np.ndarray, "n S"],
) -> tuple[Float[np.ndarray, "n S"], float]:
    """Each correction's posterior, and the share of the apparent flips that are flips indeed.

    A correction has two explanations: a flip of each label that it changes, or one slip.
    """
    n = len(as_flips)

    def posterior(flip_share: float, rates: np.ndarray) -> list[Float[np.ndarray, "n S"]]:
        by_flips = as_flips + n_changed * np.log(flip_share)
        by_slip = as_one_slip + logit(rates)[mistakes]
        log_weights = np.hstack([np.zeros((n, 1)), by_flips, by_slip])
        return np.hsplit(softmax(log_weights, axis=1)[:, 1:], 2)

    by_flips, _ = posterior(1.0, np.zeros(len(Mistake)))
    apparent_flips = np.sum(by_flips * n_changed)
    flip_share = 1.0
    rates = np.full(len(Mistake), PRIOR_RATE)
    rates[Mistake.NONE] = 0
    for _ in range(EM_STEPS):
        by_flips, by_slip = posterior(flip_share, rates)
        flip_share = (np.sum(by_flips * n_changed) + PRIOR_FLIPS) / (apparent_flips + PRIOR_FLIPS)
        for kind in Mistake.PATH, Mistake.SWAP:
            count = by_slip[mistakes == kind].sum() + PRIOR_RATE * PRIOR_ROWS
            rates[kind] = count / ((mistakes == kind).any(axis=1).sum() + PRIOR_ROWS)
    by_flips, by_slip = posterior(flip_share, rates)
    return by_flips + by_slip, float(flip_share)
