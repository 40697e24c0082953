"""One configuration against the best published figures, and two strong peers on the same folds.

uv run --with mlrl-boomer python experiments/records.py
"""

from typing import Any, Self

import numpy as np
import scipy.sparse
from _report import evaluated, mean, publish, share
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier

import jmlcc

# The best exact match that we found in print; the manual names the sources.
PUBLISHED = {
    "emotions": 0.37,
    "yeast": 0.264,
    "image": 0.474,
    "scene": 0.738,
    "medical": 0.71,
    "enron": 0.19,
    "bibtex": 0.233,
}


class PowersetForest(BaseEstimator):
    """Label powerset: each label set is one class of a 100-tree random forest."""

    def fit(self, X: Any, Y: np.ndarray) -> Self:
        self.label_sets_, classes = np.unique(Y, axis=0, return_inverse=True)
        self.forest_ = RandomForestClassifier(100, n_jobs=-1, random_state=0).fit(X, classes)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.label_sets_[self.forest_.predict(X)]


class Boomer(BaseEstimator):
    """BOOMER's boosted rules, with the loss that its authors give for exact match."""

    def fit(self, X: Any, Y: np.ndarray) -> Self:
        from mlrl.boosting import BoomerClassifier

        X = scipy.sparse.csc_array(X) if scipy.sparse.issparse(X) else X
        self.rules_ = BoomerClassifier(loss="logistic-non-decomposable", random_state=1).fit(X, Y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.rules_.predict(X)


METHODS = {
    "jmlcc": jmlcc.ChainEnsemble(5, conditional="kernel", n_landmarks=2500, inference="powerset"),
    "powerset forest": PowersetForest(),
    "BOOMER": Boomer(),
}


def cell(method: str, data: str, *metrics: str) -> str:
    folds = "given" if data == "bibtex" else 10
    evaluation = evaluated("records", data, method, METHODS[method], folds=folds)
    return " / ".join(share(mean(evaluation, metric)) for metric in metrics)


def table(*metrics: str) -> list[list[str]]:
    return [[method, *(cell(method, data, *metrics) for data in PUBLISHED)] for method in METHODS]


def main() -> None:
    header = ["", *map(str.title, PUBLISHED)]
    published = ["best published", *map(share, PUBLISHED.values())]
    publish("results", "records", header, [*table("exact_match"), published])
    publish("results", "other metrics", header, table("hamming_loss", "micro_f1"))


if __name__ == "__main__":
    main()
