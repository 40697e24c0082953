"""Modules beside the linear chain: a user's own, our networks, and a mixture of low-rank chains.

python experiments/conditionals.py [chains | mixtures | noise]
"""

import sys
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from _report import evaluated, mean, publish, remembered, share, turn_to
from mixture_study import SETS

import jmlcc
from jmlcc.evaluation import Evaluation, IterativeStratification, metrics

PAGE, FOLDS, SEEDS = "results-structures", 3, 5


class OwnLinear(eqx.Module):
    weights: jax.Array
    coupling: jax.Array
    intercept: jax.Array

    def __init__(self, m: int, d: int, *, key: jax.Array):
        self.weights, self.coupling, self.intercept = map(jnp.zeros, [(m, d), (d, d), d])

    def encode(self, X: Any) -> jax.Array:
        return X @ self.weights + self.intercept

    def logit(self, code: Any, label: Any, y: Any, parents: Any) -> jax.Array:
        return code[label] + y @ self.coupling[label]


class LowRank(eqx.Module):
    weights: jax.Array
    factors: jax.Array
    intercept: jax.Array

    def __init__(self, m: int, d: int, *, key: jax.Array):
        self.weights, self.intercept = jnp.zeros((m, d)), jnp.zeros(d)
        self.factors = jax.random.normal(key, (2, d, 4)) / 10

    def encode(self, X: Any) -> jax.Array:
        return X @ self.weights + self.intercept

    def logit(self, code: Any, label: Any, y: Any, parents: Any) -> jax.Array:
        return code[label] + y @ self.factors[0] @ self.factors[1, label]


CONDITIONALS = {
    "linear": "linear",
    "the same as a user's module": OwnLinear,
    "mlp": "mlp",
    "recurrent": "recurrent",
}


def run(name: str, method: str, estimator: Any, count: int = FOLDS) -> Evaluation:
    """On the first folds of the mixture study."""
    data = turn_to(name)
    folds = list(IterativeStratification(10, random_state=0).split(data.X, data.Y))[:count]
    return evaluated("conditionals", name, method, estimator, folds=folds)


def chains() -> None:
    def cell(data: str, method: str) -> str:
        found = run(data, method, jmlcc.ClassifierChain(conditional=CONDITIONALS[method]))
        seconds = max(found.fit_seconds[method])
        return (
            f"{share(mean(found, 'exact_match'))} / {mean(found, 'cll_loss'):.1f} / {seconds:.0f}"
        )

    rows = [[method, *(cell(data, method) for data in SETS)] for method in CONDITIONALS]
    publish(PAGE, "conditionals", ["", *(data.title() for data in SETS)], rows)


def mixtures() -> None:
    def losses(data: str, kind: Any) -> Iterator[float]:
        for seed in range(SEEDS):
            estimator = kind(conditional=LowRank, random_state=seed)
            yield mean(run(data, f"{kind.__name__} {seed}", estimator, 1), "cll_loss")

    def row(data: str) -> list[str]:
        alone, mixed = (
            np.array([*losses(data, x)]) for x in (jmlcc.ClassifierChain, jmlcc.ChainMixture)
        )
        worst = (mixed / alone).max() - 1
        return [data.title(), f"{alone.mean():.1f}", f"{mixed.mean():.1f}", f"{worst:+.1%}"]

    header = ["CLL-loss", "one chain", "mixture", "its worst seed"]
    publish(PAGE, "low rank", header, map(row, ["emotions", "yeast"]))


def noise() -> None:
    data = turn_to("goemotions")
    rows = np.r_[:4000, data.n_train : len(data.Y)]
    words, Y = data.X.iloc[rows].reset_index(drop=True), data.Y[rows]
    columns = np.random.default_rng(0).normal(size=(200, len(Y))).T
    beside = words.join(pd.DataFrame(columns).add_prefix("noise "))

    def macro_ap(X: Any) -> float:
        model = jmlcc.ClassifierChain().fit(X[:4000], Y[:4000])
        return metrics(Y[4000:], model.predict(X[4000:]), model.predict_proba(X[4000:]))["macro_ap"]

    found = remembered("conditionals/noise", lambda: [macro_ap(words), macro_ap(beside)])
    publish(PAGE, "noise", ["", "words", "with the noise"], [["macro-AP", *map(share, found)]])


if __name__ == "__main__":
    parts = {"chains": chains, "mixtures": mixtures, "noise": noise}
    for part in sys.argv[1:] or parts:
        parts[part]()
