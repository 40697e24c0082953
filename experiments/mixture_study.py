"""The study of Hong, Batal and Hauskrecht: eight methods on six data sets, and ablations.

python experiments/mixture_study.py [methods | default | ablations | forced]

The papers' models give the empty label set no weight of its own, so here `learn_empty_set` is off,
except where the default is set beside them.
"""

import sys
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from _report import mean, publish, share, studied
from jaxtyping import Array, Float, PRNGKeyArray
from sklearn.base import BaseEstimator, clone

import jmlcc
from jmlcc.evaluation import Evaluation

SETS = ["emotions", "yeast", "image", "scene", "medical", "enron"]
DEFAULTS = {
    "BR": jmlcc.BinaryRelevance(),
    "CC": jmlcc.ClassifierChain(inference="greedy"),
    "ECC": jmlcc.ChainEnsemble(inference="vote"),
    "PCC": jmlcc.ClassifierChain(),
    "EPCC": jmlcc.ChainEnsemble(),
    "CTBN": jmlcc.ClassifierTree(),
    "M-CTBN": jmlcc.ChainMixture("tree"),
    "M-CC": jmlcc.ChainMixture(),
}


def as_published(estimator: BaseEstimator, **settings: Any) -> BaseEstimator:
    if "learn_empty_set" not in estimator.get_params():
        return clone(estimator).set_params(**settings)
    return clone(estimator).set_params(learn_empty_set=False, **settings)


METHODS = {name: as_published(estimator) for name, estimator in DEFAULTS.items()}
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
    "no gate": as_published(DEFAULTS["M-CC"], gate=BlindGate(jnp.zeros(8))),
    "random orders": as_published(DEFAULTS["M-CC"], structure=random_order),
    "annealed MAP": as_published(DEFAULTS["M-CC"], inference="anneal"),
}
FORCED = {
    "grown": {},
    "four experts": {"n_experts": 4},
    "four experts, `penalty=1`": {"n_experts": 4, "penalty": 1.0},
}
BESIDE_THE_DEFAULT = ["PCC"]
SELDOM_GROWN = {"M-CTBN": "enron", "M-CC": "scene"}


def exact_match_cell(evaluation: Evaluation, method: str, data: str) -> str:
    folds = evaluation.by_fold("exact_match")[method]
    published = dict(zip(METHODS, PUBLISHED[data], strict=True))[method]
    beside = "" if published is None else f" ({share(published)[:-1]})"
    return f"{share(folds.mean())} ± {share(folds.std())}{beside}"


def both_cell(evaluation: Evaluation, method: str) -> str:
    exact_match = mean(evaluation, method, "exact_match")
    return f"{share(exact_match)} / {mean(evaluation, method, 'cll_loss'):.1f}"


def eight_methods(sets: list[str]) -> None:
    found = studied(METHODS, sets)
    titles = [data.title() for data in sets]
    ranks = found.rank("exact_match").average_rank
    rows = [
        [name, *(exact_match_cell(found[data], name, data) for data in sets), f"{ranks[name]:.1f}"]
        for name in METHODS
    ]
    publish("results", "exact match", ["", *titles, "mean rank"], rows)
    losses = found.table("cll_loss").loc[sets].map(lambda cell: cell.strip("*"))
    rows = [[name, *losses[name]] for name in METHODS if name not in ("CC", "ECC")]
    publish("results", "CLL-loss", ["", *titles], rows)


def default(sets: list[str]) -> None:
    methods = {}
    for name in BESIDE_THE_DEFAULT:
        methods[f"{name}, as published"] = METHODS[name]
        methods[f"{name}, by default"] = DEFAULTS[name]
    found = studied(methods, sets)
    rows = [[name, *(both_cell(found[data], name) for data in sets)] for name in methods]
    publish("results", "empty set", ["", *(data.title() for data in sets)], rows)


def ablations(sets: list[str]) -> None:
    sets = sets[:2]
    found = studied(ABLATIONS, sets)
    rows = [[name, *(both_cell(found[data], name) for data in sets)] for name in ABLATIONS]
    publish("results", "ablations", ["", *(data.title() for data in sets)], rows)


def forced(sets: list[str]) -> None:
    columns = {}
    for method, data in SELDOM_GROWN.items():
        if data in sets:
            variants = {name: as_published(DEFAULTS[method], **x) for name, x in FORCED.items()}
            found = studied(variants, [data])[data]
            columns[f"{method}, {data.title()}"] = [both_cell(found, name) for name in FORCED]
    publish("results", "forced", ["", *columns], zip(FORCED, *columns.values(), strict=True))


if __name__ == "__main__":
    parts = {"methods": eight_methods, "default": default, "ablations": ablations, "forced": forced}
    for part in sys.argv[1:] or parts:
        parts[part](SETS)
