"""Finding wrong labels, learning in batches, and answering for one row.

uv run --with cleanlab python experiments/upkeep.py [audit | updates | latency]
"""

import sys
import time
import tracemalloc
from functools import partial
from typing import Any

import numpy as np
from _report import publish, remembered, share, turn_to
from _timing import seconds
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold

import jmlcc

PAGE, FLIPPED, BATCHES, SEEDS = "upkeep", 0.02, 5, 3


def audited(name: str, seed: int) -> list[float]:
    """Our average precision and cleanlab's, and the sum of our probabilities over the flips."""
    from cleanlab.multilabel_classification.rank import get_label_quality_scores_per_class

    data = turn_to(name)
    flips = np.random.default_rng(seed).random(data.Y.shape) < FLIPPED
    Y, chain = abs(data.Y - flips), jmlcc.ClassifierChain()
    found, marginals = jmlcc.audit(chain, data.X, Y), np.zeros(Y.shape)
    for train, test in KFold(5, shuffle=True, random_state=0).split(Y):
        marginals[test] = chain.fit(data.X[train], Y[train]).predict_proba(data.X[test])
    quality = get_label_quality_scores_per_class([np.flatnonzero(y).tolist() for y in Y], marginals)
    return [
        average_precision_score(flips[found["row"], found["label"]], found["probability"]),
        average_precision_score(flips.ravel(), -np.ravel(quality)),
        found["probability"].sum() / flips.sum(),
    ]


def audit() -> None:
    rows = []
    for name in "emotions", "yeast", "scene", "enron":
        each = [remembered(f"audit/{name} {x}", partial(audited, name, x)) for x in range(SEEDS)]
        ours, theirs, ratios = np.transpose(each)
        span = f"{ratios.min():.2f} to {ratios.max():.2f}"
        rows.append([name.title(), share(ours.mean()), share(theirs.mean()), span])
    publish(PAGE, "audit", ["", "`audit`", "cleanlab", "sum of probabilities / flips"], rows)


def updated(name: str, seed: int) -> list[float]:
    """Test log loss after the first batch, all of them and a refit; two batches' ms and MiB."""
    data = turn_to(name)
    order = np.random.default_rng(seed).permutation(len(data.Y))
    train, test = np.split(order, [len(order) * 2 // 3])
    model, losses, costs = jmlcc.ClassifierChain(), [], []

    def loss(model: Any) -> float:
        return -float(model.log_prob(data.X[test], data.Y[test]).mean())

    for rows in np.array_split(train, BATCHES):
        tracemalloc.start()
        start = time.perf_counter()
        model.partial_fit(data.X[rows], data.Y[rows])
        costs.append(
            [1000 * (time.perf_counter() - start), tracemalloc.get_traced_memory()[1] / 2**20]
        )
        tracemalloc.stop()
        losses.append(loss(model))
    refit = jmlcc.ClassifierChain().fit(data.X[train], data.Y[train])
    return [losses[0], losses[-1], loss(refit), *costs[1], *costs[-1]]


def updates() -> None:
    rows = []
    for name in "yeast", "scene", "medical":
        each = [remembered(f"updates/{name} {x}", partial(updated, name, x)) for x in range(SEEDS)]
        first, last, refit, *costs = np.mean(each, axis=0)
        losses = f"{first:.3f}", f"{last:.3f} ({last / refit - 1:+.1%})", f"{refit:.3f}"
        rows.append(
            [name.title(), *losses, *("{:.0f} / {:.1f}".format(*costs[x:]) for x in (0, 2))]
        )
    header = ["", "first batch", "all five", "a refit", "second, ms / MiB", "fifth, ms / MiB"]
    publish(PAGE, "updates", header, rows)


def latency() -> None:
    data, rows = turn_to("goemotions"), []
    texts = list(data.X.iloc[:4020, 0])
    for estimator in jmlcc.ClassifierChain(), jmlcc.AutoClassifier():
        predict = estimator.fit(texts[:4000], data.Y[:4000]).predict
        each = [seconds(partial(predict, [text]), within=0.1) for text in texts[4000:]]
        rows.append([f"`{estimator}`", f"{1000 * np.median(each):.1f}"])
    publish(PAGE, "latency", ["", "ms"], rows)


if __name__ == "__main__":
    parts = {"audit": audit, "updates": updates, "latency": latency}
    for part in sys.argv[1:] or parts:
        parts[part]()
