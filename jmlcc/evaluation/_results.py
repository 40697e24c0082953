"""What an evaluation found."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ._metrics import METRICS, check_metric


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Several methods' scores on the same folds. Each list has one value per fold.

    Attributes:
        results: `results[method][metric]`, with None where a method cannot give the metric.
        fit_seconds: By method, the time taken to fit, compilation included.
        predict_seconds: By method, the time taken to predict and to give probabilities.
        uncertified: By method, how many predicted label sets are not proven most probable.
        sampled: By method, whether marginal probabilities were estimated from samples.
        train_sizes: The number of training rows.
        test_sizes: The number of test rows.
        loss: The loss that predictions were asked to minimise.
        seed: The seed of the folds.
    """

    results: dict[str, dict[str, list[float | None]]]
    fit_seconds: dict[str, list[float]]
    predict_seconds: dict[str, list[float]]
    uncertified: dict[str, list[int]]
    sampled: dict[str, list[bool]]
    train_sizes: list[int]
    test_sizes: list[int]
    loss: str
    seed: int

    def by_fold(self, metric: str) -> pd.DataFrame:
        """One metric, with a row per fold and a column per method."""
        check_metric(metric)
        columns = {method: values[metric] for method, values in self.results.items()}
        return pd.DataFrame(columns, dtype=float)

    def summary(self) -> pd.DataFrame:
        """A row per method, with the `mean` and the sample `std` of each metric over folds."""
        with np.errstate(invalid="ignore"):  # An infinite loss has no deviation.
            parts = {metric: self.by_fold(metric).agg(["mean", "std"]).T for metric in METRICS}
        return pd.concat(parts, axis="columns")

    def to_dict(self) -> dict[str, Any]:
        """Every attribute, as plain values that `json` can write."""
        return asdict(self)

    def __repr__(self) -> str:
        means = pd.DataFrame({metric: self.by_fold(metric).mean() for metric in METRICS})
        return means.round(3).to_string()
