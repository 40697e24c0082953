"""The hierarchies of Clus's ARFF files, in which a label implies its ancestors."""

from dataclasses import replace

import numpy as np

from ..._wording import quoted
from .._hierarchy import lineage, refuse_cycle
from .._table import Table, check_size

_ROOT = "root"


def with_hierarchy(table: Table, name: str, declared: list[str]) -> Table:
    """A 0/1 column for each label, in place of one that joins a row's lowest labels by `@`."""
    parents = _parents(declared)
    check_size(table.path, len(table.lines), len(table.names), len(parents))
    places = {label: place for place, label in enumerate(parents)}
    refuse_cycle(parents, table.path)
    implied = {label: [places[each] for each in lineage([label], parents)] for label in parents}

    Y = np.zeros((len(table.lines), len(places)))
    for row, cell in enumerate(table.strings(name)):
        if cell == "?":
            Y[row] = np.nan
            continue
        for label in map(str.strip, cell.split("@")):
            if label in implied:
                Y[row, implied[label]] = 1
            elif label not in ("", _ROOT):
                raise table.error(row, name, f"{quoted(label)} is not in the declared hierarchy.")
    implies = [(child, parent) for child in parents for parent in sorted(set(parents[child]))]
    others = replace(table, names=[each for each in table.names if each != name])
    return replace(
        others.with_columns(dict(zip(places, Y.T, strict=True))),
        labels=[*(each for each in table.labels if each != name), *places],
        no_features=[*table.no_features, *places],
        implies=table.implies + implies,
    )


def _parents(declared: list[str]) -> dict[str, list[str]]:
    """A tree lists paths such as `1/2/5`. A DAG lists edges `parent/child`, under `root`."""
    paths = [each.split("/") for each in declared]
    parents: dict[str, list[str]] = {}
    if all(len(path) == 2 for path in paths) and any(path[0] == _ROOT for path in paths):
        for parent, child in paths:
            above = [] if parent == _ROOT else [parent]
            for label in [*above, child]:
                parents.setdefault(label, [])
            parents[child] += above
        return parents
    for path in paths:
        for depth in range(1, len(path) + 1):
            parent = "/".join(path[: depth - 1])
            parents["/".join(path[:depth])] = [parent] if parent else []
    return parents
