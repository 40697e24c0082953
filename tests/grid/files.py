"""The planted data as files, and the command line for each case."""

import json

import numpy as np
import pandas as pd
import scipy.sparse

from tests.grid import planted

METHODS = {
    "chain": "pcc",
    "tree": "ctbn",
    "ensemble": "epcc",
    "mixture": "m-cc",
    "mixed": "ml-me",
    "auto": "auto --effort low",
}


def write_data(case):
    """Write a file of all rows, of which only the training rows have labels. Give its flags."""
    rows = np.arange(planted.N)
    is_later = ~np.isin(rows, planted.TRAIN)
    labels = planted.labels("rules" if case.labels == "binary" else case.labels, rows)
    flags = "--labels animal,big,cat,dog"
    if case.labels == "tags":
        labels = pd.DataFrame({"tags": ["|".join(each) for each in labels]})
        flags = "--tags tags --empty-tags empty --unknown ?"
    elif case.labels == "classes":
        flags = "--labels big,kind --classes kind"
    labels = labels.astype(object).mask(labels.isna() | is_later[:, None], "?")

    X = planted.inputs(case.inputs, rows)
    if scipy.sparse.issparse(X):
        _write_sparse_arff(X, labels)
        return "data.arff", f"{flags} --id name"
    if isinstance(X, list):
        flags += " --text x_0"
    features = pd.DataFrame(X).rename(columns=lambda name: f"x_{name}").set_axis(rows)
    features.join(labels).assign(name=planted.NAMES).to_csv("data.csv", index=False)
    return "data.csv", f"{flags} --id name"


def _write_sparse_arff(X, labels):
    m = X.shape[1]
    others = labels.assign(name=planted.NAMES).astype(str)
    types = {"tags": "string", "name": "string", "kind": "{cat,dog,other}"}
    lines = ["@relation planted", *(f"@attribute x{column} numeric" for column in range(m))]
    lines += [f"@attribute {name} {types.get(name, 'numeric')}" for name in others]
    lines.append("@data")
    for row, cells in zip(X.toarray(), others.to_numpy(), strict=True):
        entries = [f"{column} 1" for column in np.flatnonzero(row)]
        entries += [f"{m + place} {cell or repr(cell)}" for place, cell in enumerate(cells)]
        lines.append("{" + ",".join(entries) + "}")
    with open("data.arff", "w") as file:
        file.write("\n".join(lines))


def commands(case):
    """A line that fits the case, and one that writes its predictions to `out.csv`."""
    name, reading = write_data(case)
    flags = f"--method {METHODS.get(case.estimator, case.estimator)}"
    if case.conditional != "linear":
        flags += f" --conditional {case.conditional}"
    if case.inputs == "frozen":
        flags += " --encoder tests.grid.planted:embed"
    if case.labels == "rules":
        with open("rules.json", "w") as file:
            json.dump(planted.RULES, file)
        flags += " --constraints rules.json"
    edges = ""
    if case.estimator == "collective" or case.inputs == "graph":
        source, target = scipy.sparse.triu(planted.graph(case.inputs)).nonzero()
        table = pd.DataFrame({"source": planted.NAMES[source], "target": planted.NAMES[target]})
        table.to_csv("edges.csv", index=False)
        edges = "--edges edges.csv"
    return (
        f"fit {name} {reading} {edges} {flags} --out model.jmlcc",
        f"predict model.jmlcc {name} {edges} --out out.csv",
    )
