"""What hidden training labels cost, and whether each `loss=` wins on its own metric.

python experiments/decisions.py
"""

from typing import Any, Self

import numpy as np
from _report import evaluated, mean, publish, share

import jmlcc

SETS = ["emotions", "yeast", "image", "scene", "medical", "enron"]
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


def missing_labels(data: str) -> list[str]:
    methods = {"subset": jmlcc.ClassifierChain(), "hidden": Hiding(), "zeros": Zeroing()}
    whole, *others = (
        mean(evaluated("decisions", data, name, estimator), "cll_loss")
        for name, estimator in methods.items()
    )
    return [data.title(), f"{whole:.1f}", *(f"{x:.1f} ({x / whole - 1:+.1%})" for x in others)]


def decisions(data: str) -> list[list[float]]:
    """Each metric under each loss."""
    runs = [evaluated("decisions", data, x, jmlcc.ClassifierChain(), loss=x) for x in METRICS]
    return [[mean(run, metric) for metric in METRICS.values()] for run in runs]


def main() -> None:
    header = ["CLL-loss", "nothing hidden", "30% unknown", "30% set to zero"]
    publish("results", "missing labels", header, list(map(missing_labels, SETS[:2])))
    header = ["`loss=`", "exact match", "Hamming loss", "instance F1"]
    means = zip(METRICS, np.mean(list(map(decisions, SETS)), axis=0), strict=True)
    publish("results", "decisions", header, [[f'`"{x}"`', *map(share, row)] for x, row in means])


if __name__ == "__main__":
    main()
