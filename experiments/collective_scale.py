"""Time and peak memory on generated graphs, each in a fresh process. Run nothing else meanwhile.

python experiments/collective_scale.py
"""

from functools import partial
from typing import Any

import numpy as np
from _process import cold
from _report import publish, remembered, share

N_LABELS, N_FEATURES, N_COMMUNITIES = 20, 10, 50
ICML = "jmlcc.CollectiveClassifier.paper(directed=False)"
DEFAULT = "jmlcc.CollectiveClassifier(directed=False)"
WORK = [
    ("ICML", ICML, 1_000_000),
    ("default", DEFAULT, 100_000),
    ("default", DEFAULT, 1_000_000),
]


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


def measure(estimator: str, n: int) -> dict[str, Any]:
    """Fit with half the nodes labelled, and label the rest."""
    X, Y, edges = communities(n, 10 * n)
    known, graph = Y.copy(), {"X": X, "graph": edges}
    known[n // 2 :] = np.nan
    found = cold(estimator, graph | {"y": known}, graph | {"known": known})
    wrong = found.pop("answer") != Y
    return found | {"loss": float(wrong[n // 2 :].mean())}


def main() -> None:
    rows = []
    for method, estimator, n in WORK:
        work = partial(measure, estimator, n)
        found = remembered(f"collective/scale/{method}-{n}", work)
        figures = (f"{found[field]:.1f}" for field in ("fit", "predict", "memory"))
        rows.append([method, f"{n:,}", *figures, share(found["loss"])])
    header = ["", "nodes", "fit, s", "predict, s", "peak GiB", "Hamming loss"]
    publish("results-graphs", "scale", header, rows)


if __name__ == "__main__":
    main()
