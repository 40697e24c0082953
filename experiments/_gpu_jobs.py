"""The jobs of `gpu.py`. Each prints its own results, as soon as it has them.

python experiments/_gpu_jobs.py (check | time) NAME SHARE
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
from _timing import seconds
from scale import planted_labels, sparse_rows

import jmlcc
from jmlcc._backend import _programs
from jmlcc.fitting import _regressions

LARGEST_DIFFERENCE = 0.05
"""In any one probability or log-probability. Solvers stop at slightly different places."""

PENALTIES: Any = {"penalty": 100.0, "label_penalty": 1.0}


def solver_and_inference(X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[str, Any]]:
    ensemble, _ = jmlcc.fit_ensemble(X, Y, 4, key=jax.random.key(0), **PENALTIES)
    yield "ensemble", jmlcc.log_prob(ensemble, X, Y)
    yield "modes", jmlcc.mode(ensemble, X).log_prob
    yield "marginals", jmlcc.marginals(ensemble, X).probabilities
    tree, _ = jmlcc.fit(jmlcc.structures.tree(np.arange(14) - 1), X, Y, penalty=100)
    yield "max-sum", jmlcc.mode(tree, X).log_prob
    counts = scipy.sparse.csr_array((X > 1.2).astype(np.float32))
    chain, _ = jmlcc.fit(jmlcc.structures.chain(np.arange(14)), counts, Y, penalty=10)
    yield "sparse chain", jmlcc.log_prob(chain, counts, Y)


def mixtures(X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[str, Any]]:
    grown = jmlcc.ChainMixture(n_experts=2, random_state=0, **PENALTIES).fit(X, Y)
    yield "growth", grown.predict_proba(X)
    refitted, _ = jmlcc.fit_em(grown.model_, X, Y, max_steps=3, **PENALTIES)
    yield "EM", jmlcc.marginals(refitted, X).probabilities


def conditionals(X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[str, Any]]:
    for name, penalty in {"kernel": 1.0, "mlp": 300.0, "crf": 100.0}.items():
        chain = jmlcc.ClassifierChain(range(8), conditional=name, penalty=penalty, random_state=0)
        yield name, chain.fit(X, Y[:, :8]).predict_proba(X)


def graphs(X: np.ndarray, Y: np.ndarray) -> Iterator[tuple[str, Any]]:
    edges = np.random.default_rng(0).integers(len(X), size=(10 * len(X), 2))
    known = np.where(np.arange(len(X))[:, None] % 2, Y, np.nan)
    models = {
        "ML-ICA": jmlcc.CollectiveClassifier.paper("ml-ica", conditional="linear", max_rounds=0),
        "default": jmlcc.CollectiveClassifier(penalty=100.0, max_rounds=2, random_state=0),
    }
    for name, model in models.items():
        yield name, model.fit(X, known, graph=edges).predict_proba(X, graph=edges, known=known)


CHECKS = {each.__name__: each for each in (solver_and_inference, mixtures, conditionals, graphs)}


def check(name: str) -> None:
    """Compare the device's answers on Yeast with NumPy's. So small a job has to be forced there."""
    X, Y = features_and_labels("yeast")
    cpu = jax.devices("cpu")[0]
    with jax.default_device(cpu), mock.patch.dict(os.environ, JMLCC_BACKEND="numpy"):
        expected = dict(CHECKS[name](X, Y))
    os.environ["JMLCC_BACKEND"] = "jax"
    differing = []
    for part, found in CHECKS[name](X, Y):
        difference = np.abs(np.asarray(found) - np.asarray(expected[part])).max()
        print(f"  {part}: largest difference from NumPy {difference:.1e}", flush=True)
        if not difference < LARGEST_DIFFERENCE:
            differing.append(part)
    if differing:
        raise SystemExit(f"  These differ from NumPy's results: {', '.join(differing)}.")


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


FITS: dict[str, tuple[Any, int, Callable[[int], tuple]]] = {
    "yeast": (jmlcc.ClassifierChain(), 2417, lambda _: features_and_labels("yeast")),
    "dense": (jmlcc.ClassifierChain(), 10**6, lambda n: dense(n, 100, 20)),
    "ensemble": (jmlcc.ChainEnsemble(), 50_000, lambda n: dense(n, 768, 50)),
    "words": (jmlcc.ClassifierChain(), 200_000, words),
    "mixture": (jmlcc.ChainMixture(), 4880, bibtex),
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


def time(name: str, share: float) -> None:
    """A default fit from a cold start and, if that compiled, once more."""
    estimator, n, make = FITS[name]
    X, Y = make(round(share * n))
    with watching() as counts:
        cold = seconds(lambda: estimator.fit(X, Y), within=0)
    backend = estimator.info_.backend
    print(
        f"  {type(estimator).__name__}, {X.shape[0]:,} × {X.shape[1]:,}, {Y.shape[1]} labels, in "
        f"{backend} on {jax.devices()[0].device_kind}: cold {cold:.1f} s",
        flush=True,
    )
    if backend == "jax":
        warm = seconds(lambda: estimator.fit(X, Y), within=0)
        print(f"  warm {warm:.1f} s, {counts['waits']} waits, blocks of {counts['block']}")


if __name__ == "__main__":
    kind, name, share = sys.argv[1:]
    if kind == "check":
        check(name)
    else:
        time(name, float(share))
