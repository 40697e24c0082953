"""`AutoClassifier` against tuned peers, on public data sets and on generated tables.

uv run --with mlrl-boomer --with lightgbm python experiments/records.py

With arguments, such as `auto emotions`, it only computes those methods on those sets.
"""

import functools
import hashlib
import sys
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from _peers import PEERS, tuned
from _report import HERE, OUTPUT, publish, remembered, share, turn_to
from _tables import KINDS, generated

import jmlcc
from jmlcc.evaluation import IterativeStratification, metrics

SETS = ["emotions", "yeast", "image", "scene", "medical", "enron", "birds", "thyroid"]
GIVEN = ["bibtex", "goemotions"]
METHODS = ["auto", *PEERS]
METRICS = {"exact_match": "exact match", "micro_f1": "micro-F1", "macro_ap": "macro-AP"}
SEEDS = range(3)


def splits(name: str) -> Iterator[tuple[Any, np.ndarray, Any, np.ndarray]]:
    """The training and test rows of each fold, or of each draw of a generated table."""
    for data in [generated(name, seed) for seed in SEEDS] if name in KINDS else [turn_to(name)]:
        rows = [np.split(np.arange(len(data.Y)), [data.n_train or 0])]
        if name in SETS:
            rows = IterativeStratification(10, random_state=0).split(data.X, data.Y)
        X = data.X.iloc if isinstance(data.X, pd.DataFrame) else data.X
        yield from ((X[train], data.Y[train], X[test], data.Y[test]) for train, test in rows)


def scored(method: str, X: Any, Y: np.ndarray, test: Any, truth: np.ndarray) -> dict[str, Any]:
    if method in PEERS:
        found, log_probs = tuned(method, X, Y, test), None
    else:
        start, model = perf_counter(), jmlcc.AutoClassifier().fit(X, Y)
        found = {"labels": model.predict(test), "seconds": perf_counter() - start}
        found |= {"scores": model.predict_proba(test), "for_f1": model.predict(test, "micro_f1")}
        log_probs = model.log_prob(test, truth)
    figures = metrics(truth, found["labels"], found["scores"], log_probs)
    micro_f1 = metrics(truth, found["for_f1"])["micro_f1"]
    return figures | {"micro_f1": micro_f1, "seconds": found["seconds"]}


@functools.cache
def by_fold(method: str, name: str) -> pd.DataFrame:
    """A peer's results depend on its own code and on the rows, and so outlast changes to jmlcc."""
    found, code = [], b"".join((HERE / x).read_bytes() for x in ("_peers.py", "_tables.py"))
    for split in splits(name):
        key = hashlib.sha256(code + split[3].tobytes()).hexdigest()[:12]
        folder = OUTPUT.parent / "peers" if method in PEERS else OUTPUT
        compute = functools.partial(scored, method, *split)
        found.append(remembered(f"records/{name}/{method}/{key}", compute, folder))
    return pd.DataFrame(found)


def table(names: list[str], metric: str) -> list[list[str]]:
    """A peer is bold where it leads `auto` by over .01 and over two paired standard errors."""
    means = pd.DataFrame({x: {m: by_fold(m, x)[metric].mean() for m in METHODS} for x in names})

    def cell(method: str, name: str) -> str:
        leads = by_fold(method, name)[metric] - by_fold("auto", name)[metric]
        is_clear = leads.mean() > max(0.01, 2 * np.nan_to_num(leads.sem()))
        return ("**{}**" if is_clear else "{}").format(share(means[name][method]))

    ranks = means.rank(ascending=False).mean(axis="columns")
    return [[m, *(cell(m, x) for x in names), f"{ranks[m]:.1f}"] for m in METHODS]


def main() -> None:
    titles = [name.title().replace("Goe", "GoE") for name in SETS + GIVEN]
    for metric, title in METRICS.items():
        rows = table(SETS + GIVEN, metric)
        publish("results", f"auto {title}", [title, *titles, "mean rank"], rows)
    parts = zip(*(table(KINDS, metric) for metric in METRICS), strict=True)
    rows = [
        [x[0][0], *(" / ".join(cells) for cells in list(zip(*x, strict=True))[1:])] for x in parts
    ]
    publish("results", "auto generated", ["", *KINDS, "mean rank"], rows)
    cells = [f"{by_fold('auto', name)['cll_loss'].mean():.1f}" for name in SETS[:6]]
    publish("results", "auto CLL-loss", ["", *titles[:6]], [["auto", *cells]])


if __name__ == "__main__":
    if asked := sys.argv[1:]:
        for name in [x for x in asked if x not in METHODS]:
            for method in [x for x in asked if x in METHODS] or METHODS:
                print(name, method, by_fold(method, name)[[*METRICS, "seconds"]].mean().tolist())
    else:
        main()
