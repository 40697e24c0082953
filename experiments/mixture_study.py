"""The study of Hong, Batal and Hauskrecht: eight methods on six data sets, and ablations.

python experiments/mixture_study.py [SET...]
"""

import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from _report import evaluated, mean, publish, share
from jaxtyping import Array, Float, PRNGKeyArray
from sklearn.base import clone

import jmlcc
from jmlcc.evaluation import Evaluation

SETS = ["emotions", "yeast", "image", "scene", "medical", "enron"]
METHODS = {
    "BR": jmlcc.BinaryRelevance(),
    "CC": jmlcc.ClassifierChain(inference="greedy"),
    "ECC": jmlcc.ChainEnsemble(inference="vote"),
    "PCC": jmlcc.ClassifierChain(),
    "EPCC": jmlcc.ChainEnsemble(),
    "CTBN": jmlcc.ClassifierTree(),
    "M-CTBN": jmlcc.ChainMixture("tree"),
    "M-CC": jmlcc.ChainMixture(),
}
# Exact match as the authors report it (CIKM 2014; Medical, AAAI 2015), in the order of METHODS.
PUBLISHED = {
    "emotions": [0.27, 0.27, 0.29, 0.32, 0.34, 0.32, 0.35, None],
    "yeast": [0.15, 0.19, 0.20, 0.23, 0.22, 0.19, 0.24, None],
    "image": [0.28, 0.43, 0.41, 0.45, 0.44, 0.41, 0.46, None],
    "scene": [0.54, 0.63, 0.66, 0.67, 0.67, 0.63, 0.68, None],
    "medical": [0.64, 0.69, None, None, None, 0.67, None, 0.71],
    "enron": [0.16, 0.17, 0.18, None, None, 0.17, 0.19, None],
}


class BlindGate(eqx.Module):
    """Mixing weights that are learned, but do not depend on the features."""

    logits: Float[Array, " K"]

    def log_weights(self, X: Float[Array, "n m"]) -> Float[Array, "n K"]:
        return jnp.tile(self.logits, (X.shape[0], 1))


def random_order(X: Array, Y: Array, weight: Array, *, key: PRNGKeyArray) -> jmlcc.Structure:
    return jmlcc.structures.chain(jax.random.permutation(key, Y.shape[1]))


ABLATIONS = {
    "M-CC": METHODS["M-CC"],
    "no gate": jmlcc.ChainMixture(gate=BlindGate(jnp.zeros(8))),
    "random orders": jmlcc.ChainMixture(random_order),
    "annealed MAP": jmlcc.ChainMixture(inference="anneal"),
}
FORCED = {
    "four experts": {"n_experts": 4},
    "four experts, `penalty=1`": {"n_experts": 4, "penalty": 1.0},
}
SELDOM_GROWN = {"M-CTBN": "enron", "M-CC": "scene"}


def run(method: str, data: str, forced: str = "") -> Evaluation:
    estimator = clone((METHODS | ABLATIONS)[method]).set_params(**FORCED.get(forced, {}))
    return evaluated(f"mixtures/{forced}", data, method, estimator)


def exact_match_cell(method: str, data: str) -> str:
    folds = run(method, data).by_fold("exact_match")[method]
    published = dict(zip(METHODS, PUBLISHED[data], strict=True))[method]
    beside = "" if published is None else f" ({share(published)[:-1]})"
    return f"{share(folds.mean())} ± {share(folds.std())}{beside}"


def cll_cell(method: str, data: str) -> str:
    folds = run(method, data).by_fold("cll_loss")[method]
    return f"{folds.mean():.1f} ± {folds.std():.1f}"


def both_cell(method: str, data: str, forced: str = "") -> str:
    evaluation = run(method, data, forced)
    return f"{share(mean(evaluation, 'exact_match'))} / {mean(evaluation, 'cll_loss'):.1f}"


def main(sets: list[str]) -> None:
    titles = [data.title() for data in sets]
    means = {
        data: {name: mean(run(name, data), "exact_match") for name in METHODS} for data in sets
    }
    ranks = pd.DataFrame(means).rank(ascending=False).mean(axis="columns")
    publish(
        "results",
        "exact match",
        ["", *titles, "mean rank"],
        [
            [name, *(exact_match_cell(name, data) for data in sets), np.round(ranks[name], 1)]
            for name in METHODS
        ],
    )
    joint = [name for name in METHODS if name not in ("CC", "ECC")]
    rows = [[name, *(cll_cell(name, data) for data in sets)] for name in joint]
    publish("results", "CLL-loss", ["", *titles], rows)
    columns = [[both_cell(name, data) for name in ABLATIONS] for data in sets[:2]]
    publish("results", "ablations", ["", *titles[:2]], zip(ABLATIONS, *columns, strict=True))
    cases = [(method, data) for method, data in SELDOM_GROWN.items() if data in sets]
    rows = [[x or "grown", *(both_cell(*case, x) for case in cases)] for x in ("", *FORCED)]
    publish("results", "forced", ["", *(f"{x}, {data.title()}" for x, data in cases)], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
