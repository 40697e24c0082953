"""How well `audit` finds labels that were made wrong, and how seldom it accuses right ones.

uv run --with cleanlab python experiments/audit.py [mistakes | paths | misfits]
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from _report import publish, share, turn_to
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold

import jmlcc

PAGE = "audit"
SEEDS = range(5)
FLIPPED = 0.02
SWAPPED = 0.05


def flipped(Y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return abs(Y - (random.random(Y.shape) < FLIPPED))


def swapped(Y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """In some rows, one present label gives way to an absent one."""
    given = Y.copy()
    for row in np.flatnonzero((random.random(len(Y)) < SWAPPED) & Y.any(1) & ~Y.all(1)):
        given[row, random.choice(np.flatnonzero(Y[row] == 1))] = 0
        given[row, random.choice(np.flatnonzero(Y[row] == 0))] = 1
    return given


def audited(chain: Any, X: Any, given: np.ndarray, truth: np.ndarray) -> list[float]:
    """The audit's average precision, and the sum of its probabilities over the wrong labels."""
    found = jmlcc.audit(chain, X, given)
    is_wrong = (given != truth)[found["row"], found["label"]]
    probability = found["probability"]
    return [average_precision_score(is_wrong, probability), probability.sum() / is_wrong.sum()]


def cleanlab(chain: Any, X: Any, given: np.ndarray, truth: np.ndarray) -> float:
    """Its average precision, from the same chain's marginals out of fold."""
    from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class

    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    marginals = np.zeros(given.shape)
    for train, test in KFold(5, shuffle=True, random_state=0).split(given):
        marginals[test] = chain.fit(rows[train], given[train]).predict_proba(rows[test])
    tags = [np.flatnonzero(y).tolist() for y in given]
    quality = get_label_quality_scores_per_class(tags, marginals)
    return average_precision_score((given != truth).ravel(), -np.ravel(quality))


def cells(chain: Any, X: Any, Y: np.ndarray, corrupt: Callable) -> list[str]:
    figures = []
    for seed in SEEDS:
        given = corrupt(Y, np.random.default_rng(seed))
        figures.append([*audited(chain, X, given, Y), cleanlab(chain, X, given, Y)])
    ours, ratios, theirs = np.transpose(figures)
    return [share(ours.mean()), share(theirs.mean()), f"{ratios.min():.2f} to {ratios.max():.2f}"]


HEADER = ["", "`audit`", "cleanlab", "sum of probabilities / wrong labels"]


def mistakes() -> None:
    for corrupt in flipped, swapped:
        rows = []
        for name in "emotions", "yeast", "scene":
            data = turn_to(name)
            rows.append([name.title(), *cells(jmlcc.ClassifierChain(), data.X, data.Y, corrupt)])
        publish(PAGE, corrupt.__name__, HEADER, rows)


def paths() -> None:
    """On 2,000 X-rays of ImageCLEF, whose labels are paths of three levels."""
    data = turn_to("imclef07a")
    d = data.Y.shape[1]
    rules = data.constraints.by_position(d, data.label_names)
    some = np.random.default_rng(0).permutation(len(data.Y))[:2000]
    known_paths = np.unique(data.Y, axis=0)

    def other_path(Y: np.ndarray, random: np.random.Generator) -> np.ndarray:
        drawn = known_paths[random.integers(len(known_paths), size=len(Y))]
        return np.where(random.random((len(Y), 1)) < SWAPPED, drawn, Y)

    def one_more_path(Y: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return np.maximum(Y, other_path(Y, random))

    model = jmlcc.BinaryRelevance(constraints=rules)
    X = data.X.iloc[some] if isinstance(data.X, pd.DataFrame) else data.X[some]
    kinds = {"another path": other_path, "one path too many": one_more_path}
    rows = [[name, *cells(model, X, data.Y[some], corrupt)] for name, corrupt in kinds.items()]
    publish(PAGE, "paths", HEADER, rows)


MISFITS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "`0 < a < 1.8`": lambda a, b: (a > 0) & (a < 1.8),
    "`a > 0`, reversed where `b > 1.8`": lambda a, b: (a > 0) ^ (b > 1.8),
    "`a > 0.5` or `abs(b) > 2.2`": lambda a, b: (a > 0.5) | (abs(b) > 2.2),
    "`abs(a) > 2.3`": lambda a, b: abs(a) > 2.3,
}


def misfits() -> None:
    """1,000 rows of three labels, each from two normal columns `a` and `b`, and none wrong."""
    rows = []
    for name, rule in MISFITS.items():
        figures = []
        for seed in SEEDS:
            X = np.random.default_rng(seed).normal(size=(1000, 6))
            found = jmlcc.audit(jmlcc.ClassifierChain(), X, rule(X[:, :3], X[:, 3:]))["probability"]
            figures.append([(found > 0.9).sum(), found.sum()])
        rows.append([name, *(f"{value:.1f}" for value in np.mean(figures, axis=0))])
    publish(PAGE, "misfits", ["label", "labels over .9", "sum of probabilities"], rows)


if __name__ == "__main__":
    parts = {"mistakes": mistakes, "paths": paths, "misfits": misfits}
    for part in sys.argv[1:] or parts:
        parts[part]()
