"""`AutoClassifier` under rules: four hierarchies, and targets with several classes.

python experiments/hierarchies.py [SET...]
"""

import sys
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from _peers import as_numbers
from _report import publish, remembered, share, turn_to
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold
from sklearn.multioutput import MultiOutputClassifier

import jmlcc

PAGE = "results-structures"
# Micro-AP of C-HMCNN, as Giunchiglia and Lukasiewicz (2020) report it.
PUBLISHED = {"cellcycle-fun": 0.255, "eisen-fun": 0.306, "eisen-go": 0.455, "imclef07a": None}


def hierarchy(name: str) -> dict[str, Any]:
    data: Any = turn_to(name)
    train, test = np.split(np.arange(len(data.Y)), [data.n_train])
    X = data.X.iloc if isinstance(data.X, pd.DataFrame) else data.X
    rules = data.constraints.by_position(data.Y.shape[1], data.label_names)
    start = perf_counter()
    model = jmlcc.AutoClassifier(constraints=rules).fit(X[train], data.Y[train])
    chances, seconds = model.predict_proba(X[test]), perf_counter() - start

    children, parents = np.transpose(rules.implies)
    answers = [model.predict(X[test], loss) for loss in ("subset", "hamming", "micro_f1")]
    # The published figures leave out the roots of the Gene Ontology.
    scored = np.isin(np.arange(data.Y.shape[1]), children) | (not name.endswith("-go"))
    truth, frequencies = data.Y[test][:, scored], np.tile(data.Y[train].mean(0), (len(test), 1))
    return {
        "auto": average_precision_score(truth.ravel(), chances[:, scored].ravel()),
        "frequencies": average_precision_score(truth.ravel(), frequencies[:, scored].ravel()),
        "broken": sum(int((x[:, children] > x[:, parents]).sum()) for x in answers),
        "labels": int(scored.sum()),
        "seconds": seconds,
    }


def classes() -> dict[str, list[float]]:
    """Exact match over Thyroid's seven targets, fold by fold."""
    data: Any = turn_to("thyroid-classes")
    X, y, found = data.X, data.label_frame(), {"auto": [], "forest": []}
    codes = y.apply(lambda column: column.cat.codes).to_numpy()
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        ours = jmlcc.AutoClassifier().fit(X.iloc[train], y.iloc[train]).predict(X.iloc[test])
        found["auto"].append((ours == y.iloc[test]).all(axis="columns").mean())
        numbers, new = as_numbers(X.iloc[train], X.iloc[test], with_characters=False)
        forest = MultiOutputClassifier(RandomForestClassifier(300, random_state=0))
        theirs = forest.fit(numbers, codes[train]).predict(new)
        found["forest"].append((theirs == codes[test]).all(1).mean())
    return found


def result(name: str) -> Any:
    work = classes if name == "thyroid-classes" else partial(hierarchy, name)
    return remembered(f"hierarchies/{name}", work)


def main() -> None:
    found = [result(name) for name in PUBLISHED]
    rows = [
        ["`auto`", *(share(x["auto"]) for x in found)],
        ["C-HMCNN, published", *(share(x) if x else "" for x in PUBLISHED.values())],
        ["label frequencies", *(share(x["frequencies"]) for x in found)],
        ["labels scored", *(f"{x['labels']:,}" for x in found)],
        ["rules that `auto` broke", *(x["broken"] for x in found)],
        ["its seconds", *(f"{x['seconds']:.0f}" for x in found)],
    ]
    publish(PAGE, "hierarchies", ["micro-AP", *PUBLISHED], rows)
    cells = [
        f"{share(np.mean(x))} ± {share(np.std(x))}" for x in result("thyroid-classes").values()
    ]
    header = ["", "`auto`", "`MultiOutputClassifier` with a forest"]
    publish(PAGE, "classes", header, [["exact match", *cells]])


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, result(name))
    if not sys.argv[1:]:
        main()
