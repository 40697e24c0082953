"""`AutoClassifier` against tuned peers, on public data sets and on generated tables.

uv run --with mlrl-boomer --with lightgbm python experiments/records.py

With arguments, such as `auto emotions`, it only computes those methods on those sets.
"""

import sys
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from _peers import PEERS, Peer, around_a_half
from _report import publish, share, studied
from _tables import KINDS, generated

import jmlcc
from jmlcc.evaluation import metrics

SETS = ["emotions", "yeast", "image", "scene", "medical", "enron", "birds", "thyroid"]
GIVEN = ["bibtex", "goemotions"]
METRICS = {"exact_match": "exact match", "tuned_micro_f1": "micro-F1", "macro_ap": "macro-AP"}
SEEDS = range(3)


class Auto:
    """`AutoClassifier`, with its scores in the form that the peers give."""

    def fit(self, X: Any, Y: np.ndarray) -> Self:
        self.model = jmlcc.AutoClassifier().fit(X, Y)
        return self

    def predict(self, X: Any, loss: str) -> np.ndarray:
        return self.model.predict(X, loss)

    def predict_proba(self, X: Any) -> np.ndarray:
        thresholds = np.asarray(self.model.thresholds_.micro_f1)
        return around_a_half(self.model.predict_proba(X), thresholds)

    def log_prob(self, X: Any, Y: np.ndarray) -> np.ndarray:
        return self.model.log_prob(X, Y)


METHODS = {"auto": Auto()} | {name: Peer(name) for name in PEERS}


def tuned_micro_f1(truth: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> float | None:
    return metrics(truth, scores >= 0.5)["micro_f1"]


def results(methods: list[str], names: list[str]) -> pd.DataFrame:
    """The study's frame, with each set's `name`. A generated table's draws stand for folds."""
    datasets = {}
    for name in names:
        if name in KINDS:
            datasets |= {f"{name}/{seed}": generated(name, seed) for seed in SEEDS}
        else:
            # No peer can use rules, so `auto` gets none.
            datasets[name] = replace(jmlcc.data.load(name), constraints=None)
    frame = studied(
        {method: METHODS[method] for method in methods},
        datasets,
        folds={name: "given" for name in datasets if name not in SETS},
        metrics={"tuned_micro_f1": tuned_micro_f1},
    ).frame
    frame["name"] = frame["data"].str.partition("/")[0]
    return frame


def table(found: pd.DataFrame, names: list[str], metric: str) -> list[list[str]]:
    """A peer is bold where it leads `auto` by over .01 and over two paired standard errors."""

    def by_fold(name: str, method: str) -> pd.Series:
        rows = found[found["metric"] == metric].query("name == @name and method == @method")
        return rows["value"].reset_index(drop=True)

    means = pd.DataFrame({x: {m: by_fold(x, m).mean() for m in METHODS} for x in names})

    def cell(method: str, name: str) -> str:
        leads = by_fold(name, method) - by_fold(name, "auto")
        is_clear = leads.mean() > max(0.01, 2 * np.nan_to_num(leads.sem()))
        return ("**{}**" if is_clear else "{}").format(share(means[name][method]))

    ranks = means.rank(ascending=False).mean(axis="columns")
    return [[m, *(cell(m, x) for x in names), f"{ranks[m]:.1f}"] for m in METHODS]


def main() -> None:
    found = results(list(METHODS), SETS + GIVEN + KINDS)
    titles = [name.title().replace("Goe", "GoE") for name in SETS + GIVEN]
    for metric, title in METRICS.items():
        rows = table(found, SETS + GIVEN, metric)
        publish("results", f"auto {title}", [title, *titles, "mean rank"], rows)
    parts = zip(*(table(found, KINDS, metric) for metric in METRICS), strict=True)
    rows = [
        [x[0][0], *(" / ".join(cells) for cells in list(zip(*x, strict=True))[1:])] for x in parts
    ]
    publish("results", "auto generated", ["", *KINDS, "mean rank"], rows)
    losses = (
        found.query("metric == 'cll_loss' and method == 'auto'").groupby("name")["value"].mean()
    )
    cells = [f"{losses[name]:.1f}" for name in SETS[:6]]
    publish("results", "auto CLL-loss", ["", *titles[:6]], [["auto", *cells]])


if __name__ == "__main__":
    if asked := sys.argv[1:]:
        methods = [x for x in asked if x in METHODS] or list(METHODS)
        names = [x for x in asked if x not in METHODS] or SETS + GIVEN + KINDS
        means = results(methods, names).pivot_table("value", ["name", "method"], "metric")
        print(means.filter([*METRICS, "cll_loss"]).round(3).to_string())
    else:
        main()
