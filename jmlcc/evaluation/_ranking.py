"""Ranks of methods, and tests of whether their differences are more than chance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats

from .._wording import listed
from ._metrics import is_loss
from ._results import Evaluation, Json


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """How methods compare on one metric.

    Attributes:
        metric: The metric.
        scores: Its mean over folds, with a row per data set and a column per method.
        ranks: The rank of each score in its row: 1 is best, and ties share their mean rank.
        average_rank: Each method's mean rank, best first.
        p_values: For each pair of methods, the two-sided p-value after Holm's correction.
        friedman: Friedman's p-value for "all methods are alike". It is None unless there are
            several data sets and at least three methods.
        left_out: Each method that is not ranked, with the reason.
    """

    metric: str
    scores: pd.DataFrame
    ranks: pd.DataFrame
    average_rank: pd.Series
    p_values: pd.DataFrame
    friedman: float | None
    left_out: dict[str, str] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Json]:
        """Every attribute, as plain values that `json` can write. Tables go column by column."""
        return {name: _plain(value) for name, value in vars(self).items()}

    def __repr__(self) -> str:
        order = self.average_rank.index
        table = self.p_values.loc[order, order].map("{:.3g}".format).replace("nan", "–")
        table.insert(0, "average rank", self.average_rank.map("{:.2f}".format))
        lines = [f"Ranks by {self.metric}, and p-values with Holm's correction", table.to_string()]
        if self.friedman is not None:
            lines.append(f"Friedman's test that all methods are alike: p = {self.friedman:.3g}")
        lines += [f"{name} is left out: it {reason}." for name, reason in self.left_out.items()]
        return "\n".join(lines)


def _plain(value: pd.DataFrame | pd.Series | Json) -> Json:
    """Every digit is kept, which pandas' `to_json` would not do for a small p-value."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return {str(name): _plain(each) for name, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def rank(
    evaluations: Mapping[str, Evaluation] | Evaluation, metric: str = "exact_match"
) -> Ranking:
    """Rank the methods that give a metric on every data set, and test each pair of them.

    Over several data sets the test is Wilcoxon's signed-rank test on their means (Demšar 2006).
    On one, it is the corrected resampled t-test over the folds of all repeats (Nadeau and
    Bengio 2003).

    Parameters:
        evaluations: A study, the result of `evaluate` for each data set by name, or one result.
        metric: The metric to rank by.
    """
    sets = {"data": evaluations} if isinstance(evaluations, Evaluation) else evaluations
    means = pd.DataFrame({name: each.by_fold(metric).mean() for name, each in sets.items()}).T
    left_out = _reasons_to_leave_out(sets, means)
    scores = means.dropna(axis="columns")
    if scores.empty:
        raise ValueError(f"No method gives {metric} on every data set. Rank by another metric.")
    noise = rounding_noise(scores.to_numpy())
    tied = scores.apply(lambda row: _with_ties(row, noise), axis="columns", result_type="broadcast")
    ranks = pd.DataFrame(tied).rank(axis="columns", ascending=is_loss(metric))
    methods = list(scores.columns)

    pairs = list(combinations(methods, 2))
    if len(sets) > 1:
        raw = [_wilcoxon(_differences(scores, a, b, noise), noise) for a, b in pairs]
    else:
        [only] = sets.values()
        overlap = sum(only.test_sizes) / sum(only.train_sizes)
        by_fold = only.by_fold(metric)
        raw = [_resampled_t(_differences(by_fold, a, b, noise), overlap) for a, b in pairs]
    p_values = pd.DataFrame(np.nan, index=scores.columns, columns=scores.columns)
    for (first, second), p_value in zip(pairs, _holm(np.array(raw)), strict=True):
        p_values.loc[first, second] = p_values.loc[second, first] = p_value

    average = pd.Series(ranks.mean()).sort_values(kind="stable")
    friedman = _friedman(ranks.to_numpy()) if len(sets) > 1 and len(methods) > 2 else None
    return Ranking(metric, scores, ranks, average, p_values, friedman, left_out)


def _reasons_to_leave_out(sets: Mapping[str, Evaluation], means: pd.DataFrame) -> dict[str, str]:
    """For each method without a mean on every data set, where and why it has none."""
    reasons = {}
    for method in means.columns[means.isna().any()]:
        if failed := [name for name, each in sets.items() if method in each.failures]:
            reasons[method] = f"failed on {listed(failed)}"
        else:
            lacking = [name for name in sets if np.isnan(means.loc[name, method])]
            reasons[method] = f"has no value on {listed(lacking)}"
    return reasons


def rounding_noise(scores: np.ndarray) -> float:
    """How far apart two equal means can come out, when their terms are added in another order."""
    return 1e-12 * float(np.abs(scores[np.isfinite(scores)]).max(initial=0))


def fewest_sets(n_methods: int) -> int:
    """How many data sets a clean sweep needs to reach p ≤ 0.05 after Holm's correction."""
    return math.ceil(math.log2(2 * math.comb(n_methods, 2) / 0.05))


def _with_ties(values: pd.Series | np.ndarray, noise: float) -> Float[np.ndarray, " values"]:
    """The values, with each run of those within `noise` of the next set to its least."""
    distinct, place = np.unique(values, return_inverse=True)
    starts_run = np.diff(distinct, prepend=-np.inf) > noise
    return np.maximum.accumulate(np.where(starts_run, distinct, -np.inf))[place]


def _differences(
    scores: pd.DataFrame, first: str, second: str, noise: float
) -> Float[np.ndarray, " pairs"]:
    differences = np.asarray((scores[first] - scores[second]).dropna())
    return np.where(np.abs(differences) > noise, differences, 0)


def _wilcoxon(differences: Float[np.ndarray, " sets"], noise: float) -> float:
    """The exact p-value over all patterns of signs, without zeros and with mean ranks for ties.

    With ties, SciPy 1.17 approximates it past 13 sets, and was off by a factor of two on 18. Its
    exact permutation test took 4 seconds for one pair of methods on 15, and doubles with each.
    """
    differences = differences[differences != 0]
    doubled = (2 * stats.rankdata(_with_ties(np.abs(differences), noise))).astype(int)
    probabilities = np.ones(1)  # Of each sum of the positive differences' doubled ranks.
    for each in doubled:
        probabilities = (np.pad(probabilities, (0, each)) + np.pad(probabilities, (each, 0))) / 2
    lesser = min(doubled[differences > 0].sum(), doubled[differences < 0].sum())
    return min(1.0, 2 * float(probabilities[: lesser + 1].sum()))


def _friedman(ranks: Float[np.ndarray, "sets methods"]) -> float:
    if np.ptp(ranks) == 0:
        return 1.0
    return float(stats.friedmanchisquare(*ranks.T).pvalue)


def _resampled_t(differences: Float[np.ndarray, " folds"], overlap: float) -> float:
    """Folds share training rows, so the variance of their mean gains `n_test / n_train`."""
    k = len(differences)
    if k < 2 or not np.isfinite(differences).all():
        return np.nan
    error = np.sqrt((1 / k + overlap) * differences.var(ddof=1))
    if error == 0:
        return float(not differences.any())
    return float(2 * stats.t.sf(abs(differences.mean()) / error, k - 1))


def _holm(p_values: Float[np.ndarray, " tests"]) -> Float[np.ndarray, " tests"]:
    """The i-th smallest of k p-values is multiplied by k - i + 1, and their order is kept."""
    order = np.argsort(p_values)
    scaled = p_values[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]
