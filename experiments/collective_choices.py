"""The candidates for the default collective classifier, on validation nodes.

python experiments/collective_choices.py
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from _report import publish, share, studied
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


def validated(labelled: float) -> pd.DataFrame:
    """Each candidate's metrics, with the test nodes of the study's first fold never labelled."""
    datasets = {}
    folds = {}
    for name in SETS:
        data = jmlcc.data.load(name)
        usable, test = next(KFold(5, shuffle=True, random_state=0).split(data.Y))
        nodes = np.random.default_rng(0).permutation(usable)
        folds[name] = [np.split(nodes, [round(labelled * len(data.Y))])]
        Y = data.Y.copy()
        Y[test] = np.nan
        datasets[name] = replace(data, Y=Y)
    frame = studied(CANDIDATES, datasets, folds=folds).frame
    return frame.pivot_table("value", "method", "metric")


def main() -> None:
    """Subset loss and macro-AP, averaged over the graphs."""
    rows = [[candidate] for candidate in CANDIDATES]
    for labelled in 0.6, 0.1:
        means = validated(labelled)
        for row in rows:
            figures = means.loc[row[0]]
            row.append(f"{share(1 - figures['exact_match'])} / {share(figures['macro_ap'])}")
    publish("results-graphs", "choices", ["", "60% labelled", "10% labelled"], rows)


if __name__ == "__main__":
    main()
