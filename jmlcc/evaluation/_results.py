"""What an evaluation found."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass, field
from typing import TypeAlias, TypedDict

import numpy as np
import pandas as pd

from .._wording import counted, listed
from ._metrics import METRICS, check_metric

Json: TypeAlias = dict[str, "Json"] | list["Json"] | str | float | None


class FailedFold(TypedDict):
    """A fold on which a method raised an exception."""

    fold: int
    error: str
    traceback: str


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Several methods' scores on the same folds. Each list has one value per fold.

    The folds of several repeats follow one another.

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
        label_results: By method, the columns of `by_label`, with one value per label.
        level_results: By method, the columns of `by_level`. It is empty without a hierarchy.
        repeats: How many times the folds were drawn.
        failures: For each method that failed in a study, the `fold`, `error` and `traceback` of
            each failure. Its metrics and times are None on those folds.
    """

    results: dict[str, dict[str, list[float | None]]]
    fit_seconds: dict[str, list[float | None]]
    predict_seconds: dict[str, list[float | None]]
    uncertified: dict[str, list[int]]
    sampled: dict[str, list[bool]]
    train_sizes: list[int]
    test_sizes: list[int]
    loss: str
    seed: int
    label_results: dict[str, dict[str, list[Hashable]]] = field(default_factory=dict)
    level_results: dict[str, dict[str, list[float | None]]] = field(default_factory=dict)
    repeats: int = 1
    failures: dict[str, list[FailedFold]] = field(default_factory=dict)

    @property
    def metric_names(self) -> list[str]:
        """Our metrics, and then any of the user's own."""
        given = [metric for values in self.results.values() for metric in values]
        return list(dict.fromkeys([*METRICS, *given]))

    def by_fold(self, metric: str) -> pd.DataFrame:
        """One metric, with a row per fold and a column per method.

        A method that failed on any fold has none, since its mean would be over other folds.
        """
        check_metric(metric, self.metric_names)
        nothing = [None] * len(self.test_sizes)
        columns = {
            method: nothing if method in self.failures else values.get(metric, nothing)
            for method, values in self.results.items()
        }
        return pd.DataFrame(columns, dtype=float)

    def by_label(self, method: str | None = None) -> pd.DataFrame:
        """A row per label for one `method`, or by default a row per method and label.

        `rows` counts the test rows that have the label, and `predicted` those that were given it.
        `precision`, `recall` and `f1` come from the counts of all folds, with 0 for 0/0. `ap` and
        `auc` are means over the folds in which they are defined, and missing if there is none.
        """
        if method is None:
            tables = {name: self.by_label(name) for name in self.label_results}
            return pd.concat(tables, names=["method"])
        if method not in self.label_results:
            raise ValueError(f'There are no figures by label for "{method}".')
        table = pd.DataFrame(self.label_results[method]).set_index("label")
        return table.astype({"ap": float, "auc": float})

    def by_level(self, method: str | None = None) -> pd.DataFrame:
        """A row per depth of the hierarchy for one `method`, or by default for every method.

        Level 1 holds the labels without a parent, and any other label lies one level below its
        deepest parent. `labels` counts them. `micro_f1` and `micro_ap` are over those labels alone,
        as means over the folds in which some test row has one.
        """
        if not self.level_results:
            raise ValueError(
                "These labels have no hierarchy. Give data that has one, or estimators with "
                "constraints=jmlcc.Constraints(implies=...)."
            )
        if method is None:
            tables = {name: self.by_level(name) for name in self.level_results}
            return pd.concat(tables, names=["method"])
        if method not in self.level_results:
            raise ValueError(f'There are no figures by level for "{method}".')
        table = pd.DataFrame(self.level_results[method]).set_index("level")
        return table.astype({"micro_f1": float, "micro_ap": float})

    def notes(self) -> list[str]:
        """A sentence for each method that failed, or never predicts a label of the test rows."""
        notes = [
            f"{method} failed on {len(failed):,} of {counted(len(self.test_sizes), 'fold')}: "
            + " ".join(failed[0]["error"].split())
            for method, failed in self.failures.items()
        ]
        for method in self.label_results:
            table = self.by_label(method)
            if len(missed := table.query("predicted == 0 and rows > 0").index):
                notes.append(
                    f"{method} never predicts {counted(len(missed), 'label')} of "
                    f"{len(table):,}: {listed(missed)}."
                )
        return notes

    def summary(self) -> pd.DataFrame:
        """A row per method, with the `mean` and the sample `std` of each metric over folds."""
        with np.errstate(invalid="ignore"):  # An infinite loss has no deviation.
            parts = {
                metric: self.by_fold(metric).agg(["mean", "std"]).T for metric in self.metric_names
            }
        return pd.concat(parts, axis="columns")

    def to_dict(self) -> dict[str, Json]:
        """Every attribute, as plain values that `json` can write."""
        return asdict(self)

    def __repr__(self) -> str:
        means = pd.DataFrame({metric: self.by_fold(metric).mean() for metric in self.metric_names})
        table = means.dropna(axis="columns", how="all").T.round(3)
        for method in self.failures:
            table[method] = "failed"
        return "\n".join([table.to_string(), *self.notes()])
