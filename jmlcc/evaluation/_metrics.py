"""The metrics, each over the labels that are known."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.stats import rankdata

from ..data._labels import encode_labels

METRICS = (
    "exact_match",
    "cll_loss",
    "hamming_loss",
    "micro_f1",
    "macro_f1",
    "instance_f1",
    "macro_ap",
    "macro_auc",
)


def check_metric(metric: str) -> None:
    if metric not in METRICS:
        raise ValueError(f'There is no metric "{metric}". Choose from {", ".join(METRICS)}.')


def is_loss(metric: str) -> bool:
    """Whether lower is better."""
    return metric.endswith("_loss")


def metrics(
    Y: Any, predictions: Any, scores: Any = None, log_probs: Any = None
) -> dict[str, float | None]:
    """Score predictions against the true labels, leaving out those that are unknown.

    Where F1 is 0/0, it is 1 for a row, since the empty set was rightly predicted, and 0 for a
    label, as in scikit-learn. Macro-AP leaves out a label with no positive row, and macro-AUC
    one that lacks either class.

    Parameters:
        Y: The true labels, `[n, d]`, with NaN for unknown.
        predictions: The predicted labels, in any form that `Y` may take.
        scores: Probabilities or decision values, `[n, d]`, for `macro_ap` and `macro_auc`.
        log_probs: The log-probability of each row's true labels, `[n]`, for `cll_loss`.

    Returns:
        `exact_match`, `cll_loss`, `hamming_loss`, `micro_f1`, `macro_f1`, `instance_f1`,
        `macro_ap` and `macro_auc`. One that the arguments do not determine is None.
    """
    Y, label_format = encode_labels(Y)
    predictions = _checked("predictions", label_format.encode(predictions), Y.shape)
    known = ~np.isnan(Y)
    rows, labels = known.any(axis=1), known.any(axis=0)
    values: dict[str, float | None] = dict.fromkeys(METRICS)
    if not known.any():
        return values

    hits, errors = (Y == 1) & (predictions == 1), known & (predictions != Y)
    values["exact_match"] = _mean(~errors.any(axis=1)[rows])
    values["hamming_loss"] = _mean(errors[known])
    values["micro_f1"] = float(_f1(hits, errors, axis=None, if_empty=0))
    values["macro_f1"] = _mean(_f1(hits, errors, axis=0, if_empty=0)[labels])
    values["instance_f1"] = _mean(_f1(hits, errors, axis=1, if_empty=1)[rows])
    if log_probs is not None:
        values["cll_loss"] = -float(_checked("log_probs", log_probs, rows.shape)[rows].sum())
    if scores is not None:
        columns = zip(Y.T, _checked("scores", scores, Y.shape).T, strict=True)
        pairs = [(score[y == 1], score[y == 0]) for y, score in columns if (y == 1).any()]
        values["macro_ap"] = _mean([_average_precision(*pair) for pair in pairs])
        values["macro_auc"] = _mean([_area_under_roc(*pair) for pair in pairs if len(pair[1])])
    return values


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
    """The chance that a positive row outscores a negative one, a tie counting half."""
    overall = rankdata(np.concatenate([positive, negative]))[: len(positive)]
    return float(np.mean(overall - rankdata(positive)) / len(negative))


def _mean(values: np.ndarray | list[float]) -> float | None:
    return float(np.mean(values)) if len(values) else None


def _checked(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(values, float)
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape} to match Y, not {values.shape}.")
    if np.isnan(values).any():
        raise ValueError(f"{name} holds NaN.")
    return values
