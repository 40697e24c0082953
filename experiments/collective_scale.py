"""Time and peak memory on generated graphs, each in a fresh process. Run nothing else meanwhile.

python experiments/collective_scale.py
"""

from functools import partial
from typing import Any

import numpy as np
from _report import publish, remembered, share
from _timing import in_a_fresh_process, seconds

import jmlcc

N_LABELS, N_FEATURES, N_COMMUNITIES = 20, 10, 50
SIZES = [(100_000, 1_000_000), (1_000_000, 10_000_000)]
METHODS = {
    "ICML": jmlcc.CollectiveClassifier.paper(directed=False),
    "default": jmlcc.CollectiveClassifier(directed=False),
}


def communities(n: int, n_edges: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, labels and edges. Half the edges stay within a community, which sets the labels."""
    random = np.random.default_rng(0)
    community = np.arange(n) % N_COMMUNITIES
    rates = np.where(random.random((N_COMMUNITIES, N_LABELS)) < 0.15, 0.9, 0.02)
    Y = (random.random((n, N_LABELS), np.float32) < rates[community]).astype(np.float32)
    X = Y[:, :N_FEATURES] + random.standard_normal((n, N_FEATURES), np.float32)
    sources, targets = random.integers(n, size=(2, n_edges), dtype=np.int32)
    alike = targets - community[targets] + community[sources]
    return X, Y, np.column_stack([sources, np.where(np.arange(n_edges) % 2, alike, targets)])


def measure(method: str, n: int, n_edges: int) -> dict[str, Any]:
    """Fit with half the nodes labelled, and label the rest."""
    X, Y, edges = communities(n, n_edges)
    known, model, answers = Y.copy(), METHODS[method], []
    known[n // 2 :] = np.nan
    fit = seconds(lambda: model.fit(X, known, graph=edges), within=0)
    predict = seconds(lambda: answers.append(model.predict(X, known=known, graph=edges)), within=0)
    return {"fit": fit, "predict": predict, "loss": float((answers[0] != Y)[n // 2 :].mean())}


def main() -> None:
    rows = []
    for method in METHODS:
        for n, n_edges in SIZES:
            work = partial(in_a_fresh_process, partial(measure, method, n, n_edges))
            found = remembered(f"collective/scale/{method}-{n}", work)
            figures = (f"{found[field]:.1f}" for field in ("fit", "predict", "memory"))
            rows.append([method, f"{n:,}", f"{n_edges:,}", *figures, share(found["loss"])])
    header = ["", "nodes", "edges", "fit, s", "predict, s", "peak GiB", "Hamming loss"]
    publish("results-graphs", "scale", header, rows)


if __name__ == "__main__":
    main()
