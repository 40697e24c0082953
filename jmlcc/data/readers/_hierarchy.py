"""The hierarchies of Clus's ARFF files, in which a label implies its ancestors."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from ..._wording import listed, quoted
from .._table import Table, check_size

_ROOT = "root"


def with_hierarchy(table: Table, name: str, declared: list[str]) -> Table:
    """A 0/1 column for each label, in place of one that joins a row's lowest labels by `@`."""
    parents = _parents(declared)
    check_size(table.path, len(table.lines), len(table.names), len(parents))
    places = {label: place for place, label in enumerate(parents)}
    implied: dict[str, set[int]] = {}
    try:
        for label in TopologicalSorter(parents).static_order():
            implied[label] = {places[label]}.union(*(implied[each] for each in parents[label]))
    except CycleError as error:
        cycle = listed(error.args[1][1:])
        raise ValueError(f"{table.path}: the hierarchy has a cycle, through {cycle}.") from None

    Y = np.zeros((len(table.lines), len(places)))
    for row, cell in enumerate(table.strings(name)):
        if cell == "?":
            Y[row] = np.nan
            continue
        for label in map(str.strip, cell.split("@")):
            if label in implied:
                Y[row, list(implied[label])] = 1
            elif label not in ("", _ROOT):
                raise table.error(row, name, f"{quoted(label)} is not in the declared hierarchy.")
    others = replace(table, names=[each for each in table.names if each != name])
    return replace(
        others.with_columns(dict(zip(places, Y.T, strict=True))),
        labels=[*(each for each in table.labels if each != name), *places],
        no_features=[*table.no_features, *places],
        implies=[
            *table.implies,
            *((child, x) for child in parents for x in sorted(parents[child])),
        ],
    )


def _parents(declared: list[str]) -> dict[str, set[str]]:
    """A tree lists paths such as `1/2/5`. A DAG lists edges `parent/child`, under `root`."""
    paths = [each.split("/") for each in declared]
    parents: dict[str, set[str]] = {}
    if all(len(path) == 2 for path in paths) and any(path[0] == _ROOT for path in paths):
        for parent, child in paths:
            if parent != _ROOT:
                parents.setdefault(parent, set())
            parents.setdefault(child, set()).update({parent} - {_ROOT})
        return parents
    for path in paths:
        for depth in range(1, len(path) + 1):
            parents["/".join(path[:depth])] = {"/".join(path[: depth - 1])} - {""}
    return parents
