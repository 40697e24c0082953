"""Modules beside the linear chain: a user's own and our networks.

python experiments/conditionals.py [chains | noise]
"""

import sys
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from _report import mean, publish, share, studied, turn_to
from mixture_study import SETS

import jmlcc
from jmlcc.evaluation import Evaluation, IterativeStratification

PAGE = "results-structures"
FOLDS = 3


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


CONDITIONALS = {
    "linear": "linear",
    "the same as a user's module": OwnLinear,
    "mlp": "mlp",
    "recurrent": "recurrent",
}


def first_folds(sets: list[str], count: int) -> dict[str, list]:
    """Those of the mixture study."""
    splitter = IterativeStratification(10, random_state=0)
    return {name: list(splitter.split(turn_to(name).X, turn_to(name).Y))[:count] for name in sets}


def chains() -> None:
    def cell(evaluation: Evaluation, method: str) -> str:
        exact_match = share(mean(evaluation, method, "exact_match"))
        seconds = max(evaluation.fit_seconds[method])
        return f"{exact_match} / {mean(evaluation, method, 'cll_loss'):.1f} / {seconds:.0f}"

    methods = {name: jmlcc.ClassifierChain(conditional=x) for name, x in CONDITIONALS.items()}
    # The seconds are those of a fit that has the machine to itself.
    found = studied(methods, SETS, folds=first_folds(SETS, FOLDS), n_jobs=1)
    rows = [[method, *(cell(found[data], method) for data in SETS)] for method in methods]
    publish(PAGE, "conditionals", ["", *(data.title() for data in SETS)], rows)


def noise() -> None:
    data = turn_to("goemotions")
    rows = np.r_[:4000, data.n_train : len(data.Y)]
    words = data.X.iloc[rows].reset_index(drop=True)
    columns = np.random.default_rng(0).normal(size=(200, len(rows))).T
    features = {
        "words": words,
        "with the noise": words.join(pd.DataFrame(columns).add_prefix("noise ")),
    }
    sets = {name: jmlcc.data.Dataset(X, data.Y[rows], n_train=4000) for name, X in features.items()}
    found = studied({"chain": jmlcc.ClassifierChain()}, sets, folds="given")
    cells = [share(mean(evaluation, "chain", "macro_ap")) for evaluation in found.values()]
    publish(PAGE, "noise", ["", *sets], [["macro-AP", *cells]])


if __name__ == "__main__":
    parts = {"chains": chains, "noise": noise}
    for part in sys.argv[1:] or parts:
        parts[part]()
