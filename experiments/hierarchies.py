"""`AutoClassifier` under rules: four hierarchies, and targets with several classes.

python experiments/hierarchies.py [SET...]
"""

import sys
from typing import Any, Self

import numpy as np
from _peers import as_numbers
from _report import mean, publish, share, studied, turn_to
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold
from sklearn.multioutput import MultiOutputClassifier

import jmlcc

PAGE = "results-structures"
# Micro-AP of C-HMCNN, as Giunchiglia and Lukasiewicz (2020) report it.
PUBLISHED = {"cellcycle-fun": 0.255, "eisen-fun": 0.306, "eisen-go": 0.455, "imclef07a": None}


def hierarchy(name: str) -> dict[str, str]:
    """One column of the table."""
    data = turn_to(name)
    d = data.Y.shape[1]
    children, parents = np.transpose(data.constraints.by_position(d, data.label_names).implies)
    # The published figures leave out the roots of the Gene Ontology.
    scored = np.isin(np.arange(d), children) | (not name.endswith("-go"))

    def scored_ap(truth: np.ndarray, labels: np.ndarray, probabilities: np.ndarray) -> float:
        return average_precision_score(truth[:, scored].ravel(), probabilities[:, scored].ravel())

    def broken(truth: np.ndarray, labels: np.ndarray, probabilities: np.ndarray) -> int:
        answers = np.vstack([labels, probabilities > 0.5])
        return int((answers[:, children] > answers[:, parents]).sum())

    methods = {"auto": jmlcc.AutoClassifier(), "frequencies": DummyClassifier()}
    own = {"scored_ap": scored_ap, "broken": broken}
    # The seconds are those of a fit that has the machine to itself.
    found = studied(methods, [name], folds="given", metrics=own, n_jobs=1)[name]
    return {
        "`auto`": share(mean(found, "auto", "scored_ap")),
        "C-HMCNN, published": share(PUBLISHED[name]) if PUBLISHED[name] else "",
        "label frequencies": share(mean(found, "frequencies", "scored_ap")),
        "labels scored": f"{scored.sum():,}",
        "rules that `auto` broke": f"{mean(found, 'auto', 'broken'):.0f}",
        "seconds to fit it": f"{found.fit_seconds['auto'][0]:.0f}",
    }


class ForestOfClasses:
    """A forest for each target, whose classes are these groups of labels."""

    def __init__(self, targets: list[list[int]]):
        self.targets = targets

    def fit(self, X: Any, Y: np.ndarray) -> Self:
        self.X = X
        self.classes = np.column_stack([Y[:, labels].argmax(1) for labels in self.targets])
        self.n_labels = Y.shape[1]
        return self

    def predict(self, X: Any, loss: str) -> np.ndarray:
        numbers, new = as_numbers(self.X, X, with_characters=False)
        forest = MultiOutputClassifier(RandomForestClassifier(300, random_state=0))
        chosen = forest.fit(numbers, self.classes).predict(new)
        Y = np.zeros((len(chosen), self.n_labels))
        for labels, classes in zip(self.targets, chosen.T, strict=True):
            Y[np.arange(len(Y)), np.take(labels, classes)] = 1
        return Y


def classes() -> None:
    """Exact match over Thyroid's seven targets."""
    data = turn_to("thyroid-classes")
    targets = [list(map(data.label_names.index, labels)) for labels in data.targets.values()]
    methods = {
        "`auto`": jmlcc.AutoClassifier(),
        "`MultiOutputClassifier` with a forest": ForestOfClasses(targets),
    }
    found = studied(methods, {"thyroid": data}, folds=KFold(5, shuffle=True, random_state=0))
    by_fold = found["thyroid"].by_fold("exact_match")
    cells = [f"{share(by_fold[x].mean())} ± {share(by_fold[x].std())}" for x in methods]
    publish(PAGE, "classes", ["", *methods], [["exact match", *cells]])


def main() -> None:
    columns = [hierarchy(name) for name in PUBLISHED]
    rows = [[row, *(column[row] for column in columns)] for row in columns[0]]
    publish(PAGE, "hierarchies", ["micro-AP", *PUBLISHED], rows)
    classes()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, hierarchy(name))
    if not sys.argv[1:]:
        main()
