"""Time jmlcc beside its peers, and write the table of the manual. Run nothing else meanwhile.

uv pip install --no-deps dacaf-mlc scikit-multilearn-ng requests
python experiments/benchmark.py
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from _chains import Chains, features_and_labels
from _report import publish, remembered
from _timing import CORES, seconds
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import ClassifierChain

import jmlcc

DENSE, SPARSE = ["emotions", "yeast", "scene"], ["medical", "enron", "bibtex", "tmc2007"]
SOLVERS = ["lbfgs", "newton-cholesky"]


class Timing(NamedTuple):
    work: str
    ours: float
    first_call: float | None
    theirs: float
    peer: str

    def cells(self) -> list[str]:
        first = "" if self.first_call is None else f"{self.first_call:.1f}"
        ours, theirs, ratio = (
            f"{float(f'{x:.3g}'):,.9g}" for x in (self.ours, self.theirs, self.theirs / self.ours)
        )
        return [self.work, ours, first, theirs, f"**{ratio}×**", self.peer]


def ten_chains(name: str) -> Iterator[Timing]:
    chains = Chains(name)
    first, later = chains.time_ours()
    yield Timing(f"ten chains, {name.title()}", later, first, *chains.time_theirs())


def grid_from_a_cold_start() -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(data := f"{folder}/yeast.npz", *features_and_labels("yeast"))
        scores = []

        def process(*arguments: Any, **environment: str) -> float:
            command = [sys.executable, Path(__file__).with_name("_grid.py"), data, *arguments]

            def run() -> None:
                printed = subprocess.check_output(
                    list(map(str, command)), env=os.environ | environment
                )
                scores.append(np.array(printed.split(), float))

            return seconds(run)

        theirs, peer = min(
            (
                process(solver, jobs, OPENBLAS_NUM_THREADS="1"),
                f"GridSearchCV, {solver}, {jobs} jobs",
            )
            for solver in SOLVERS
            for jobs in (1, CORES)
        )
        yield Timing("ten folds × seven penalties, cold", process("jmlcc"), None, theirs, peer)
        cache = {
            "JAX_COMPILATION_CACHE_DIR": folder,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        process("jmlcc", **cache)
        yield Timing(
            "the same, compiled code on disk", process("jmlcc", **cache), None, theirs, peer
        )
        np.testing.assert_allclose(scores, [scores[0]] * len(scores), atol=0.01)


def enumerate_with_numpy(chain: Any, X: np.ndarray) -> np.ndarray:
    """Double the prefixes label by label, on blocks of rows that stay in the cache."""
    d = len(chain.intercept)
    codes = X @ np.asarray(chain.weights).T + np.asarray(chain.intercept)
    bits = (np.arange(2**d)[:, None] >> np.arange(d) & 1).astype(np.float32)
    shifts = [bits[: 2**i] @ np.asarray(chain.label_weights[i]) for i in range(d)]

    def best(block: np.ndarray) -> np.ndarray:
        log_probs = np.zeros((len(block), 1), np.float32)
        for i, shift in enumerate(shifts):
            logits = block[:, i, None] + shift
            off = log_probs - np.log1p(np.exp(logits))
            log_probs = np.hstack([off, off + logits])
        return bits[log_probs.argmax(1)]

    blocks = np.array_split(codes, len(codes) // 16)
    return np.vstack(Parallel(CORES, prefer="threads")(map(delayed(best), blocks)))


def exact_map() -> Iterator[Timing]:
    from dacaf_mlc import ProbabilisticClassifierChain as Dacaf
    from skmultilearn.problem_transform import ProbabilisticClassifierChain as Multilearn

    X, Y = features_and_labels("yeast")
    model, _ = jmlcc.fit(jmlcc.structures.chain(np.arange(Y.shape[1])), X, Y)
    first, later = (seconds(lambda: jmlcc.mode(model, X), within=each) for each in (0, 3))
    agreement = (enumerate_with_numpy(model.conditional, X) == jmlcc.mode(model, X).labels).all(1)
    np.testing.assert_allclose(agreement.mean(), 1, atol=1e-3)

    dacaf, multilearn = Dacaf(LogisticRegression()), Multilearn(LogisticRegression())
    dacaf.fit(X, Y)
    multilearn.fit(X, Y)
    # scikit-multilearn-ng scores every label of every label set by a call of its own.
    call = seconds(lambda: multilearn.classifiers_[0].predict_proba(X[:1]), within=0.2)
    peers = {
        "NumPy enumeration": seconds(lambda: enumerate_with_numpy(model.conditional, X)),
        "dacaf-mlc, from 100 rows": len(X) / 100 * seconds(lambda: dacaf.predict_subset(X[:100])),
        "scikit-multilearn-ng, from one call": call * Y.size * 2 ** Y.shape[1],
    }
    for peer, theirs in peers.items():
        yield Timing("exact MAP, Yeast, all rows", later, first, theirs, peer)


def whole_mixture() -> Iterator[Timing]:
    X, Y = features_and_labels("yeast")
    jax.clear_caches()
    first, later = (seconds(lambda: jmlcc.ChainMixture().fit(X, Y), within=each) for each in (0, 5))

    def tuned_chain(solver: str, seed: int) -> GridSearchCV:
        regression = LogisticRegression(solver=solver, tol=1e-3)
        chain = ClassifierChain(regression, order="random", random_state=seed)
        return GridSearchCV(chain, {"estimator__C": np.logspace(-3, 0, 7)}, cv=3).fit(X, Y)

    def ten_tuned_chains(solver: str) -> float:
        return seconds(lambda: Parallel(CORES)(delayed(tuned_chain)(solver, k) for k in range(10)))

    theirs, solver = min((ten_tuned_chains(solver), solver) for solver in SOLVERS)
    yield Timing("M-CC, Yeast", later, first, theirs, f"ten tuned chains, {solver}, {CORES} jobs")


def main() -> None:
    parts = {name: lambda name=name: ten_chains(name) for name in DENSE + SPARSE}
    parts |= {"grid": grid_from_a_cold_start, "map": exact_map, "mixture": whole_mixture}
    rows = [
        Timing(*fields).cells()
        for name, part in parts.items()
        for fields in remembered(f"speed/{name}", lambda part=part: list(part()))
    ]
    publish(
        "speed", "speed", ["work", "jmlcc, s", "first call, s", "peer, s", "ratio", "peer"], rows
    )


if __name__ == "__main__":
    main()
