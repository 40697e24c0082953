"""From a fold's predictions to its figures, by our metrics and by a user's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np
from jaxtyping import Float, Int

from ._by_label import label_figures
from ._by_level import level_figures
from ._metrics import METRICS, metrics
from ._trial import Predicted, Trial

Metric = Callable[[np.ndarray, np.ndarray, np.ndarray | None], SupportsFloat | None]
"""A function of a fold's true labels, predicted labels and probabilities. Higher is better."""


@dataclass(frozen=True)
class FoldScores:
    """What is kept of a trial, which is far smaller than its predictions."""

    metrics: dict[str, float | None]
    by_label: Float[np.ndarray, "5 d"]
    by_level: Float[np.ndarray, "2 levels"]
    fit_seconds: float
    predict_seconds: float
    uncertified: int
    sampled: bool


def check_own_metrics(own: Mapping[str, Metric]) -> None:
    if not isinstance(own, Mapping) or not all(map(callable, own.values())):
        raise ValueError(
            'Give metrics by name, as in {"recall": function}. Each is called as '
            "function(truth, labels, probabilities)."
        )
    for name in own:
        if name in METRICS:
            raise ValueError(f'"{name}" is a metric already. Give yours another name.')


def score_trial(
    trial: Trial,
    truth: Float[np.ndarray, "n d"],
    levels: Int[np.ndarray, " d"],
    own: Mapping[str, Metric],
) -> FoldScores:
    predicted = trial.predicted
    values = metrics(truth, predicted.labels, predicted.scores, trial.log_probs)
    for name, metric in own.items():
        values[name] = _own_value(name, metric, truth, predicted)
    return FoldScores(
        metrics=values,
        by_label=label_figures(truth, predicted.labels, predicted.scores),
        by_level=level_figures(truth, predicted.labels, predicted.scores, levels),
        fit_seconds=trial.fit_seconds,
        predict_seconds=trial.predict_seconds,
        uncertified=predicted.uncertified,
        sampled=predicted.sampled,
    )


def _own_value(
    name: str, metric: Metric, truth: Float[np.ndarray, "n d"], predicted: Predicted
) -> float | None:
    """None if the metric gives none, or needs the probabilities of a method that has none."""
    probabilities = np.array(predicted.scores) if predicted.are_probabilities else None
    try:
        value = metric(truth.copy(), predicted.labels.copy(), probabilities)
    except Exception:
        if probabilities is not None:
            raise
        # If it raises with an array in their place too, the fault is the metric's own.
        metric(truth.copy(), predicted.labels.copy(), np.full(truth.shape, 0.5))
        return None
    if value is None:
        return None
    if shape := getattr(value, "shape", ()):
        raise ValueError(f'The metric "{name}" must give one number, not an array of {shape}.')
    return None if np.isnan(float(value)) else float(value)
