"""Check an accelerator's results against the CPU's, and time large fits on both.

It needs no network. Without Bibtex under `JMLCC_DATA`, a generated set of its shape stands in.
With no accelerator, `JMLCC_BACKEND=jax` runs an accelerator's code on the CPU, and `SHARE` takes
only that share of the rows.

python experiments/gpu.py [SHARE]
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np
import scipy.sparse
from _chains import features_and_labels
from _timing import CORES, seconds
from scale import planted_labels, sparse_rows

import jmlcc
from jmlcc._backend import _programs
from jmlcc.fitting import _regressions

LARGEST_DIFFERENCE = 0.05
"""In any one probability or log-probability. Solvers stop at slightly different places."""


def answers() -> dict[str, Any]:
    """Each part of the core, run once on the default device."""
    X, Y = features_and_labels("yeast")
    key, words = jax.random.key(0), scipy.sparse.csr_array((X > 1.2).astype(np.float32))
    ensemble, _ = jmlcc.fit_ensemble(X, Y, 4, key=key, penalty=100, label_penalty=1)
    mixture, _ = jmlcc.fit_em(ensemble, X, Y, penalty=100, label_penalty=1, max_steps=3)
    on_words, _ = jmlcc.fit(jmlcc.structures.chain(np.arange(14)), words, Y, penalty=10)
    tree, _ = jmlcc.fit(jmlcc.structures.tree(np.arange(14) - 1), X, Y, penalty=100)
    edges = np.random.default_rng(0).integers(len(X), size=(10 * len(X), 2))
    known = np.where(np.arange(len(X))[:, None] % 2, Y, np.nan)
    collective = jmlcc.CollectiveClassifier.paper("ml-ica", conditional="linear", max_rounds=0)
    default = jmlcc.CollectiveClassifier(penalty=100.0, max_rounds=2).fit(X, known, graph=edges)
    fixed: Any = {"penalty": 100.0, "label_penalty": 1.0}
    estimators = {
        "kernel": jmlcc.ClassifierChain(range(14), conditional="kernel", penalty=1.0),
        "growth": jmlcc.ChainMixture(n_experts=2, **fixed),
        "module": jmlcc.ClassifierChain(range(14), conditional="mlp", penalty=300.0),
    }
    return {name: each.fit(X, Y).predict_proba(X) for name, each in estimators.items()} | {
        "graph rounds": default.predict_proba(X, graph=edges, known=known),
        "ensemble": jmlcc.log_prob(ensemble, X, Y),
        "sparse chain": jmlcc.log_prob(on_words, words, Y),
        "EM": jmlcc.log_prob(mixture, X, Y),
        "modes": jmlcc.mode(mixture, X).log_prob,
        "marginals": jmlcc.marginals(mixture, X).probabilities,
        "max-sum": jmlcc.mode(tree, X).log_prob,
        "graph": collective.fit(X, known, graph=edges).predict_proba(X, graph=edges, known=known),
    }


@contextmanager
def on_the_cpu() -> Iterator[None]:
    with jax.default_device(jax.devices("cpu")[0]), mock.patch.dict(os.environ, JMLCC_BACKEND=""):
        yield


def check_against_the_cpu() -> None:
    found, differing = answers(), []
    with on_the_cpu():
        expected = answers()
    for name, values in expected.items():
        difference = np.abs(np.asarray(found[name]) - np.asarray(values)).max()
        print(f"{name}: largest difference from the CPU {difference:.1e}")
        differing += [] if difference < LARGEST_DIFFERENCE else [name]
    if differing:
        raise SystemExit(f"These results differ from the CPU's: {', '.join(differing)}.")


def dense(n: int, m: int, d: int) -> tuple[Any, np.ndarray]:
    X = np.random.default_rng(0).standard_normal((n, m), np.float32)
    return X, planted_labels(X, d)


def words(n: int) -> tuple[Any, np.ndarray]:
    return (X := sparse_rows(n)), planted_labels(X, 20)


def bibtex(n: int) -> tuple[Any, np.ndarray]:
    if (Path(os.environ.get("JMLCC_DATA", ".")) / "bibtex").is_dir():
        data = jmlcc.data.load("bibtex")
        return data.X[:n], data.Y[:n]
    return (X := sparse_rows(n, 150)[:, :1836]), planted_labels(X, 159)


WORK: dict[str, tuple[Any, int, Callable[[int], tuple]]] = {
    "chain, 100 features, 20 labels": (jmlcc.ClassifierChain(), 10**6, lambda n: dense(n, 100, 20)),
    "ten chains, 768 features, 50 labels": (
        jmlcc.ChainEnsemble(),
        200_000,
        lambda n: dense(n, 768, 50),
    ),
    "chain, words": (jmlcc.ClassifierChain(), 200_000, words),
    "mixture, Bibtex": (jmlcc.ChainMixture(), 4880, bibtex),
}


@contextmanager
def watching() -> Iterator[dict[str, int]]:
    """Count the times that the host reads a result after a launch, and note the largest block."""
    counts, is_running = {"waits": 0, "block": 0}, [False]
    program, block_of_problems = _programs._program, _regressions.block_of_problems

    def launch(*given: Any) -> Any:
        is_running[0] = True
        return program(*given)

    def block(*given: Any) -> int:
        counts["block"] = max(counts["block"], size := block_of_problems(*given))
        return size

    def reading(method: Callable[..., Any]) -> Callable[..., Any]:
        def read(*given: Any, **options: Any) -> Any:
            counts["waits"], is_running[0] = counts["waits"] + is_running[0], False
            return method(*given, **options)

        return read

    array = type(jax.numpy.zeros(()))
    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(_programs, "_program", launch))
        patches.enter_context(mock.patch.object(_regressions, "block_of_problems", block))
        for name in "__array__", "__bool__", "__float__", "__int__":
            patches.enter_context(mock.patch.object(array, name, reading(getattr(array, name))))
        yield counts


def time_on_both(share: float) -> None:
    header = "rows", "cold, s", "warm, s", "CPU cold, s", "CPU warm, s", "ratio", "waits", "block"
    print(f"\n| work | {' | '.join(header)} |\n{'| --- ' * 9}|")
    for name, (estimator, n, make) in WORK.items():
        X, Y = make(round(share * n))

        def fit(estimator: Any = estimator, X: Any = X, Y: Any = Y) -> None:
            estimator.fit(X, Y)

        with watching() as counts:
            cold = seconds(fit, within=0)
        warm = seconds(fit, within=0)
        with on_the_cpu():
            # NumPy compiles nothing, so a second long run would tell no more than the first.
            cpu_cold = seconds(fit, within=0)
            cpu_warm = seconds(fit, within=0) if cpu_cold < 30 else cpu_cold
        times = (f"{x:.1f}" for x in (cold, warm, cpu_cold, cpu_warm))
        row = name, f"{len(Y):,}", *times, f"{cpu_warm / warm:.1f}×", *map(str, counts.values())
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    device = jax.devices()[0]
    print(f"{device.device_kind}, jax {jax.__version__}, beside {CORES} cores")
    if device.platform == "cpu" and not os.environ.get("JMLCC_BACKEND"):
        raise SystemExit(
            "There is no accelerator here. Set JMLCC_BACKEND=jax to run its code anyway."
        )
    check_against_the_cpu()
    time_on_both(float(sys.argv[1]) if sys.argv[1:] else 1)
