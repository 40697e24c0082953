"""The metrics, each over the labels that are known.

They equal scikit-learn's, which cannot leave out the unknown labels of a row. Label by label it
could, but its AP and AUC took six to nine times as long as these, on 14 to 4,000 labels.
"""

from collections.abc import Collection

import numpy as np
from jaxtyping import Bool, Float
from scipy.stats import rankdata

from .._inputs import LabelsLike, MatrixLike
from ._label_ranks import ranking_metrics
from ._outputs import MatchedLabels, checked

RANKING_METRICS = (
    "precision_at_1",
    "precision_at_3",
    "precision_at_5",
    "ndcg_at_5",
    "micro_ap",
    "lrap",
    "ranking_loss",
    "coverage",
)
METRICS = (
    "exact_match",
    "cll_loss",
    "hamming_loss",
    "micro_f1",
    "macro_f1",
    "instance_f1",
    "macro_ap",
    "macro_auc",
    *RANKING_METRICS,
)


def check_metric(metric: str, names: Collection[str] = METRICS) -> None:
    if metric not in names:
        raise ValueError(f'There is no metric "{metric}". Choose from {", ".join(names)}.')


def is_loss(metric: str) -> bool:
    """Whether lower is better. For a user's own metric, whatever its name, higher is."""
    return metric in ("cll_loss", "hamming_loss", "ranking_loss", "coverage")


def metrics(
    Y: LabelsLike,
    predictions: LabelsLike,
    scores: MatrixLike | None = None,
    log_probs: MatrixLike | None = None,
) -> dict[str, float | None]:
    """Score predictions against the true labels, leaving out those that are unknown.

    Where F1 is 0/0, it is 1 for a row, since the empty set was rightly predicted, and 0 for a
    label, as in scikit-learn. Macro-AP leaves out a label with no positive row, and macro-AUC
    one that lacks either class. Data frames are matched by the names of their rows and columns.

    Parameters:
        Y: The true labels, `[n, d]`, with NaN for unknown.
        predictions: The predicted labels, in any form that `Y` may take.
        scores: Probabilities or decision values, `[n, d]`, for the metrics that rank.
        log_probs: The log-probability of each row's true labels, `[n]`, for `cll_loss`.

    Returns:
        `exact_match`, `cll_loss`, `hamming_loss`, `micro_f1`, `macro_f1`, `instance_f1`,
        `macro_ap`, `macro_auc`, `precision_at_1`, `precision_at_3`, `precision_at_5`, `ndcg_at_5`,
        `micro_ap`, `lrap`, `ranking_loss` and `coverage`. One that the arguments do not determine
        is None.
    """
    matched = MatchedLabels(Y, predictions=predictions, scores=scores, log_probs=log_probs)
    Y = matched.Y
    predictions = checked(matched.labels(predictions, "predictions"), "predictions", Y.shape)
    known = ~np.isnan(Y)
    rows = known.any(axis=1)
    labels = known.any(axis=0)
    values: dict[str, float | None] = dict.fromkeys(METRICS)
    if not known.any():
        return values

    hits = (Y == 1) & (predictions == 1)
    errors = known & (predictions != Y)
    values["exact_match"] = _mean(~errors.any(axis=1)[rows])
    values["hamming_loss"] = _mean(errors[known])
    values["micro_f1"] = micro_f1(Y, predictions)
    values["macro_f1"] = _mean(_f1(hits, errors, axis=0, if_empty=0)[labels])
    values["instance_f1"] = _mean(_f1(hits, errors, axis=1, if_empty=1)[rows])
    if log_probs is not None:
        log_probs = checked(matched.rows.align(log_probs, "log_probs"), "log_probs", (len(Y),))
        values["cll_loss"] = -float(log_probs[rows].sum())
    if scores is not None:
        scores = matched.scores(scores, "scores")
        for name, each in zip(("macro_ap", "macro_auc"), areas(Y, scores), strict=True):
            values[name] = _mean(each[~np.isnan(each)])
        if (Y == 1).any():
            values["micro_ap"] = micro_ap(Y, scores)
        values.update(ranking_metrics(Y[rows], scores[rows]))
    return values


def micro_f1(Y: Float[np.ndarray, "n d"], predictions: Float[np.ndarray, "n d"]) -> float:
    """F1 over all known labels of all rows."""
    hits = (Y == 1) & (predictions == 1)
    errors = ~np.isnan(Y) & (predictions != Y)
    return float(_f1(hits, errors, axis=None, if_empty=0))


def micro_ap(Y: Float[np.ndarray, "n d"], scores: Float[np.ndarray, "n d"]) -> float:
    """Average precision over all known labels of all rows, of which some must be present."""
    return _average_precision(scores[Y == 1], scores[Y == 0])


def areas(
    Y: Float[np.ndarray, "n d"], scores: Float[np.ndarray, "n d"]
) -> Float[np.ndarray, "2 d"]:
    """Each label's average precision and area under the ROC curve, NaN where it has none."""
    found = np.full((2, Y.shape[1]), np.nan)
    for label, (truth, score) in enumerate(zip(Y.T, scores.T, strict=True)):
        positive = score[truth == 1]
        negative = score[truth == 0]
        if len(positive):
            found[0, label] = _average_precision(positive, negative)
        if len(positive) and len(negative):
            found[1, label] = _area_under_roc(positive, negative)
    return found


def _f1(
    hits: Bool[np.ndarray, "n d"], errors: Bool[np.ndarray, "n d"], axis: int | None, if_empty: int
) -> np.ndarray:
    """2·TP / (2·TP + FP + FN), with counts summed along an axis."""
    twice = 2 * hits.sum(axis)
    total = twice + errors.sum(axis)
    return np.where(total > 0, twice / np.maximum(total, 1), if_empty)


def _average_precision(
    positive: Float[np.ndarray, " p"], negative: Float[np.ndarray, " q"]
) -> float:
    """The precision at each positive row's score, averaged."""
    overall = rankdata(-np.concatenate([positive, negative]), method="max")[: len(positive)]
    return float(np.mean(rankdata(-positive, method="max") / overall))


def _area_under_roc(positive: Float[np.ndarray, " p"], negative: Float[np.ndarray, " q"]) -> float:
    """The probability that a positive row outscores a negative one, a tie counting half."""
    overall = rankdata(np.concatenate([positive, negative]))[: len(positive)]
    return float(np.mean(overall - rankdata(positive)) / len(negative))


def _mean(values: np.ndarray | list[float]) -> float | None:
    return float(np.mean(values)) if len(values) else None
