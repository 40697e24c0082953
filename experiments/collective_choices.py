"""The candidates for the default collective classifier, on validation nodes.

python experiments/collective_choices.py
"""

from dataclasses import replace
from functools import partial

import numpy as np
from _report import mean, publish, remembered, share, turn_to
from sklearn.model_selection import KFold

import jmlcc
from jmlcc import CollectiveClassifier

SETS = ["humloc", "dblp", "imdb"]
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
    data = turn_to(name)
    usable, test = next(KFold(5, shuffle=True, random_state=0).split(data.Y))
    nodes = np.split(np.random.default_rng(0).permutation(usable), [round(labelled * len(data.Y))])

    class OneSplit:
        def split(self, *_: object) -> list[list[np.ndarray]]:
            return [nodes]

    Y = data.Y.copy()
    Y[test] = np.nan
    found = jmlcc.evaluate({candidate: CANDIDATES[candidate]}, replace(data, Y=Y), folds=OneSplit())
    return [1 - mean(found, "exact_match"), mean(found, "macro_ap")]


def figures(name: str, candidate: str, labelled: float) -> list[float]:
    work = partial(validate, name, candidate, labelled)
    return remembered(f"choices/{labelled}/{name}/{candidate}", work)


def main() -> None:
    each = [[[figures(x, y, z) for z in (0.6, 0.1)] for y in CANDIDATES] for x in SETS]
    rows = [
        [candidate, *(" / ".join(map(share, pair)) for pair in means)]
        for candidate, means in zip(CANDIDATES, np.mean(each, axis=0), strict=True)
    ]
    publish("results-graphs", "choices", ["", "60% labelled", "10% labelled"], rows)


if __name__ == "__main__":
    main()
