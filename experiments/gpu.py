"""Check an accelerator's results against the CPU's, then time it beside scikit-learn.

It needs no network: Yeast is bundled, and other sets are used only if `JMLCC_DATA` has them.

python experiments/gpu.py
"""

import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
import scipy.sparse
from _chains import DENSE, SPARSE, Chains, features_and_labels
from _timing import CORES, seconds

import jmlcc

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
        "module": jmlcc.ClassifierChain(range(14), conditional="mlp", **fixed),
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


def check_against_the_cpu() -> None:
    found, differing = answers(), []
    with jax.default_device(jax.devices("cpu")[0]):
        expected = answers()
    for name, values in expected.items():
        difference = np.abs(np.asarray(found[name]) - np.asarray(values)).max()
        print(f"{name}: largest difference from the CPU {difference:.1e}")
        differing += [] if difference < LARGEST_DIFFERENCE else [name]
    if differing:
        raise SystemExit(f"These results differ from the CPU's: {', '.join(differing)}.")


def time_beside_scikit_learn() -> None:
    folder = Path(os.environ.get("JMLCC_DATA", "."))
    print("\n| work | jmlcc, s | first call, s | scikit-learn, s | ratio | its settings |")
    print("|---" * 6 + "|")
    for name in DENSE + SPARSE:
        if name == "yeast" or (folder / name).is_dir():
            chains = Chains(name)
            (first, later), (theirs, settings) = chains.time_ours(), chains.time_theirs()
            figures = f"{later:.3g} | {first:.1f} | {theirs:.3g} | {theirs / later:.1f}×"
            print(f"| ten chains, {name.title()} | {figures} | {settings} |", flush=True)
    X, Y = features_and_labels("yeast")
    mixture = jmlcc.ChainMixture()
    first, later = (seconds(lambda: mixture.fit(X, Y), within=each) for each in (0, 3))
    print(f"| M-CC, Yeast | {later:.3g} | {first:.1f} | | | |")
    first, later = (seconds(lambda: mixture.mode(X), within=each) for each in (0, 3))
    print(f"| its exact MAP, all rows | {later:.3g} | {first:.1f} | | | |")


if __name__ == "__main__":
    device = jax.devices()[0]
    print(f"{device.device_kind}, jax {jax.__version__}, beside {CORES} cores")
    if device.platform == "cpu":
        print("There is no accelerator here, so the CPU is only compared with itself.")
    check_against_the_cpu()
    time_beside_scikit_learn()
