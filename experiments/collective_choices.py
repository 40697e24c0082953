"""The candidates for the default collective classifier, on validation nodes.

python experiments/collective_choices.py
"""

from dataclasses import replace
from functools import partial

import numpy as np
from _report import mean, publish, remembered, share
from sklearn.model_selection import KFold

import jmlcc
from jmlcc import CollectiveClassifier

SETS = ["dblp", "imdb", "humloc", "pcg"]
ITERATED = {"dependencies": (2, 3), "aggregate": "fraction", "bootstrap": "attributes"}
CANDIDATES = {
    "default": CollectiveClassifier(),
    "no stacked rounds": CollectiveClassifier(max_rounds=0),
    "fractions over one hop": CollectiveClassifier(aggregate="fraction"),
    "no chain": CollectiveClassifier(dependencies=(2, 3)),
    "a mixture for the chain": CollectiveClassifier(local=jmlcc.ChainMixture(n_restarts=1)),
    "tuned ML-ICA": CollectiveClassifier(update="synchronous", **ITERATED),
    "tuned ML-ICA, soft": CollectiveClassifier(update="soft", **ITERATED),
    "tuned ML-ICA, cautious": CollectiveClassifier(update="cautious", **ITERATED),
}


def validate(name: str, candidate: str, labelled: float) -> list[float]:
    """Subset loss and macro-AP, with the test nodes of the study's first fold never labelled."""
    data = jmlcc.data.load(name)
    usable, test = next(KFold(5, shuffle=True, random_state=0).split(data.Y))
    nodes = np.split(np.random.default_rng(0).permutation(usable), [round(labelled * len(data.Y))])

    class OneSplit:
        def split(self, *_: object) -> list[list[np.ndarray]]:
            return [nodes]

    Y = data.Y.copy()
    Y[test] = np.nan
    found = jmlcc.evaluate({candidate: CANDIDATES[candidate]}, replace(data, Y=Y), folds=OneSplit())
    return [1 - mean(found, "exact_match"), mean(found, "macro_ap")]


def cell(candidate: str, labelled: float) -> str:
    each = [
        remembered(f"choices/{labelled}/{x}/{candidate}", partial(validate, x, candidate, labelled))
        for x in SETS
    ]
    return " / ".join(map(share, np.mean(each, axis=0)))


def main() -> None:
    rows = [[candidate, cell(candidate, 0.6), cell(candidate, 0.1)] for candidate in CANDIDATES]
    publish("results-graphs", "choices", ["", "60% labelled", "10% labelled"], rows)


if __name__ == "__main__":
    main()
