"""What hidden training labels cost, and whether each `loss=` wins on its own metric.

python experiments/decisions.py
"""

from typing import Any, Self

import numpy as np
from _report import mean, publish, share, studied

import jmlcc

SETS = ["emotions", "yeast"]
METRICS = {"subset": "exact_match", "hamming": "hamming_loss", "f1": "instance_f1"}


class Hiding(jmlcc.ClassifierChain):
    """A chain that is not shown a random 30% of its training labels."""

    stand_in = np.nan

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        hidden = np.random.default_rng(0).random(y.shape) < 0.3
        return super().fit(X, np.where(hidden, self.stand_in, y), sample_weight)


class Zeroing(Hiding):
    """The same, told that those labels are off."""

    stand_in = 0


def missing_labels() -> None:
    methods = {"whole": jmlcc.ClassifierChain(), "hidden": Hiding(), "zeros": Zeroing()}
    rows = []
    for data, evaluation in studied(methods, SETS).items():
        whole, *others = (mean(evaluation, method, "cll_loss") for method in methods)
        cells = [f"{loss:.1f} ({loss / whole - 1:+.1%})" for loss in others]
        rows.append([data.title(), f"{whole:.1f}", *cells])
    header = ["CLL-loss", "nothing hidden", "30% unknown", "30% set to zero"]
    publish("results", "missing labels", header, rows)


def decisions() -> None:
    """Each metric under each loss, averaged over the data sets."""
    rows = []
    for loss in METRICS:
        frame = studied({"chain": jmlcc.ClassifierChain()}, SETS, loss=loss).frame
        means = frame.groupby("metric")["value"].mean()
        rows.append([f'`"{loss}"`', *(share(means[metric]) for metric in METRICS.values())])
    publish("results", "decisions", ["`loss=`", "exact match", "Hamming loss", "instance F1"], rows)


if __name__ == "__main__":
    missing_labels()
    decisions()
