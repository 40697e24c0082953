"""Time and peak memory on large problems, each in a fresh process. Run nothing else meanwhile.

python experiments/scale.py
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from _report import publish, remembered, share
from _timing import in_a_fresh_process, seconds

import jmlcc

N_LABELS = 20


def real(name: str, estimator: Any) -> dict[str, Any]:
    train, test = halves(jmlcc.data.load(name))
    start = time.perf_counter()
    estimator.fit(*train)
    fitted = time.perf_counter()
    found = estimator.mode(test[0])
    exact_match = (found.labels == test[1]).all(1).mean()
    note = f"exact match {share(exact_match)}, {found.certified.mean():.0%} certified"
    return {"first": fitted - start, "predict": time.perf_counter() - fitted, "note": note}


def halves(data: jmlcc.data.Dataset) -> list[tuple[Any, np.ndarray]]:
    return [
        (data.X[rows], data.Y[rows]) for rows in (slice(data.n_train), slice(data.n_train, None))
    ]


def dense_rows(n: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((n, 100), np.float32)


def sparse_rows(n: int, words: int = 50) -> Any:
    """Documents over 100,000 words, whose frequencies follow Zipf's law."""
    columns = (100_000 ** np.random.default_rng(0).random(n * words)).astype(np.int32) - 1
    parts = np.ones(n * words, np.float32), columns, np.arange(n + 1) * words
    return scipy.sparse.csr_array(parts, (n, 100_000)).sign()


def planted_labels(X: Any, d: int) -> np.ndarray:
    """Labels that follow from the features, and from a hidden cause that they share."""
    n, random = X.shape[0], np.random.default_rng(1)
    signal = X @ random.standard_normal((X.shape[1], d), np.float32)
    noise = random.logistic(size=(n, d)) + random.normal(size=(n, 1))
    return (2 * (signal - signal.mean(0)) / signal.std(0) + noise > 1).astype(np.int8)


def generated(make: Callable[[int], Any], n: int) -> dict[str, Any]:
    """A chain with every default."""
    Y = planted_labels(X := make(n), N_LABELS)
    chain = jmlcc.ClassifierChain()
    return {"first": seconds(lambda: chain.fit(X, Y), within=0)}


WORK = {
    "M-CC, Bibtex": partial(real, "bibtex", jmlcc.ChainMixture()),
    "tree, Delicious": partial(real, "delicious", jmlcc.ClassifierTree()),
    "chain, 100,000 dense rows": partial(generated, dense_rows, 100_000),
    "chain, 1,000,000 dense rows": partial(generated, dense_rows, 1_000_000),
    "chain, 20,000 sparse rows": partial(generated, sparse_rows, 20_000),
    "chain, 200,000 sparse rows": partial(generated, sparse_rows, 200_000),
}


def main() -> None:
    rows = []
    for name, work in WORK.items():
        found = remembered(f"scale/{name}", partial(in_a_fresh_process, work))
        figures = [found.get(field) for field in ("first", "predict", "memory")]
        rows.append([name, *(f"{x:.1f}" if x else "" for x in figures), found.get("note", "")])
    header = ["", "fit, s", "predict, s", "peak GiB", ""]
    publish("speed", "scale", header, rows)


if __name__ == "__main__":
    main()
