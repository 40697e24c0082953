"""Giving rows the ancestors of their labels, whichever way the hierarchy was written."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TypeVar

import numpy as np
from scipy import sparse

from .._constraints import Constraints
from .._wording import counted, listed, warn
from ..preprocessing import HostMatrix, shape

Node = TypeVar("Node", bound=Hashable)


def parents_in(implies: Iterable[Sequence[Node]]) -> dict[Node, list[Node]]:
    """The parents of each child among some pairs `(child, parent)`."""
    parents: dict[Node, list[Node]] = {}
    for child, parent in implies:
        parents.setdefault(child, []).append(parent)
    return parents


def lineage(nodes: Iterable[Node], parents: Mapping[Node, Sequence[Node]]) -> list[Node]:
    """Some nodes, and then all their ancestors, each once."""
    found = list(dict.fromkeys(nodes))
    seen = set(found)
    for node in found:
        for parent in parents.get(node, ()):
            if parent not in seen:
                seen.add(parent)
                found.append(parent)
    return found


def refuse_cycle(parents: Mapping[str, Sequence[str]], path: Path | str) -> None:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = listed(error.args[1][1:])
        raise ValueError(f"{path}: the hierarchy has a cycle, through {cycle}.") from None


def with_ancestors(
    Y: HostMatrix,
    columns: Sequence[Node],
    labels: Sequence[Node],
    parents: Mapping[Node, Sequence[Node]],
) -> HostMatrix:
    """`Y` with a column for each of the `labels`, which is 1 wherever a descendant is.

    `columns` says which label each column of `Y` stands for. Elsewhere a label keeps its own value.
    One without a column is unknown where a descendant is, and otherwise 0.
    """
    place_of = {label: place for place, label in enumerate(labels)}
    has_column = set(columns)
    implied = []
    informed = []
    for label in columns:
        ancestors = lineage([label], parents)[1:]
        added = [each for each in ancestors if each not in has_column]
        implied.append([place_of[each] for each in (label, *ancestors)])
        informed.append([place_of[each] for each in (label, *added)])
    present = sparse.csr_array(Y == 1) @ indicators(implied, len(labels)) > 0
    unknown = sparse.csr_array(Y != Y) @ indicators(informed, len(labels)) > 0
    unknown = sparse.csr_array(unknown > present, dtype=float)
    unknown.data[:] = np.nan
    completed = sparse.csr_array(present + unknown)
    return completed.toarray() if isinstance(Y, np.ndarray) else completed


def most_specific(Y: HostMatrix, rules: Constraints) -> sparse.csr_array:
    """Marks the labels that a row has without any of their descendants. Rules go by position."""
    parents = parents_in([int(child), int(parent)] for child, parent in rules.implies)
    present = sparse.csr_array(Y == 1)
    d = shape(Y)[1]
    ancestors = indicators([lineage([label], parents)[1:] for label in range(d)], d)
    return sparse.csr_array(present > (present @ ancestors > 0))


def indicators(rows: Sequence[Sequence[int]], width: int) -> sparse.csr_array:
    """A matrix with a 1 at each of the places that a row lists."""
    starts = np.cumsum([0, *map(len, rows)])
    places = np.array([place for row in rows for place in row], int)
    return sparse.csr_array((np.ones(len(places)), places, starts), (len(rows), width))


def with_implied_tags(
    Y: HostMatrix, tags: Sequence[Hashable], rules: Constraints
) -> tuple[HostMatrix, list[Hashable]]:
    """Rows that list tags, with those that the rules imply, and the labels' names.

    An ancestor that no row lists becomes a label, and a warning names it. A rule that names any
    other unlisted tag is refused.
    """
    if not rules.implies:
        return Y, list(tags)
    spellings = {str(tag).casefold() for tag in tags}
    numbers_are_names = any(isinstance(tag, int) for tag in tags)
    added = [
        ancestor
        for ancestor in lineage(tags, parents_in(rules.implies))
        if str(ancestor).casefold() not in spellings
        and (numbers_are_names or isinstance(ancestor, str))
    ]
    labels = [*tags, *sorted(added, key=tag_order)]
    if list(tags) == sorted(tags, key=tag_order):
        labels.sort(key=tag_order)
    positions = Constraints(rules.implies).by_position(len(labels), labels).implies
    parents = parents_in([labels[int(label)] for label in pair] for pair in positions)
    if added:
        warn(
            f"Added {counted(len(added), 'label')} that the rules imply and no row lists: "
            f"{listed(sorted(added, key=tag_order), 30)}."
        )
    return with_ancestors(Y, tags, labels, parents), labels


def tag_order(tag: Hashable) -> tuple[bool, int, str]:
    """The key that sorts tags: numbers, and then words."""
    return (False, tag, "") if isinstance(tag, int) else (True, 0, str(tag))
