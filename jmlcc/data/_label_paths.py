"""Hierarchies that a table gives itself or takes from a taxonomy: by paths, levels or names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from .._constraints import Constraints
from .._wording import quoted
from ..preprocessing import HostMatrix, is_null
from ._dialect import unescaped
from ._hierarchy import lineage, parents_in, with_ancestors
from ._label_columns import is_unknown
from ._layout import Layout
from ._table import Cell, Table, as_text
from ._tag_syntax import path_parts
from ._tags import Tags

_UNKNOWN = "?"


class Hierarchy(NamedTuple):
    """The node that each of some tags or columns stands for, and the parents of every node."""

    nodes: list[str]
    parents: dict[str, list[str]]


class Levels(NamedTuple):
    """Each row's path as a tag, and for some paths the rows in which the rest is unknown."""

    tags: Tags
    unfinished: dict[str, Int[np.ndarray, " rows"]]


def read_levels(table: Table, layout: Layout, unknown: Sequence[str]) -> Levels:
    """A blank ends a path. A row without a first level, and a column not there, are unknown."""
    separator = layout.path_separator or ""
    known_parts = {part for label in layout.labels for part in path_parts(label, separator)}
    blank = _UNKNOWN if layout.empty_tags == "unknown" else ""

    def part_in(cell: Cell) -> str:
        text = unescaped(as_text(cell))
        if is_null(cell) or not text:
            return blank
        return _UNKNOWN if is_unknown(cell, unknown) and text not in known_parts else text

    columns = [table.find(level) for level in layout.levels]
    n = len(table.lines)
    parts = [table.parse(name, part_in) if name else [_UNKNOWN] * n for name in columns]
    code_of: dict[tuple[str, ...], int] = {}
    codes = np.array([code_of.setdefault(row, len(code_of)) for row in zip(*parts, strict=True)])
    cells = []
    unfinished: dict[str, list[int]] = {}
    for row, code in code_of.items():
        depth = next((place for place, x in enumerate(row) if x in ("", _UNKNOWN)), len(row))
        for place in range(depth + 1, len(row)):
            if row[place] not in ("", _UNKNOWN):
                raise table.error(
                    np.argmax(codes == code),
                    str(columns[place]),
                    f"{quoted(row[place])} has nothing above it in {quoted(layout.levels[depth])}. "
                    "Give each row its whole path.",
                )
        path = separator.join(row[:depth])
        cells.append({path: 1.0} if path else {})
        if path and row[depth : depth + 1] == (_UNKNOWN,):
            unfinished.setdefault(path, []).append(code)
    others = np.array([0 if cell else np.nan for cell in cells])
    rows = {path: np.flatnonzero(np.isin(codes, each)) for path, each in unfinished.items()}
    return Levels(Tags(cells, others, codes, [], "names"), rows)


def mark_unfinished(Y: Float[np.ndarray, "n d"], layout: Layout, levels: Levels) -> None:
    """Make unknown all the labels below the end of a path that is only partly known."""
    labels = np.array([label.casefold() for label in layout.labels])
    for path, rows in levels.unfinished.items():
        is_below = np.strings.startswith(labels, f"{path}{layout.path_separator}".casefold())
        Y[np.ix_(rows, is_below)] = np.nan


def with_ancestor_tags(
    table: Table, layout: Layout, Y: HostMatrix, n_known: int
) -> tuple[HostMatrix, Layout]:
    """Rows that list tags, with the ancestors of those. The first `n_known` labels stay first."""
    nodes, parents = _hierarchy(table, layout, Y, n_known)
    labels = lineage(nodes, parents)
    if n_known == 0 and not layout.aliases:
        labels.sort()
    alias_of = dict(zip(nodes, layout.aliases, strict=False))
    aliases = [alias_of.get(label, label) for label in labels] if layout.aliases else []
    layout = replace(layout, labels=labels, aliases=aliases)
    return with_ancestors(Y, nodes, labels, parents), layout


def hierarchy_rules(table: Table, layout: Layout, Y: HostMatrix, n_known: int) -> Constraints:
    """Each label implies the nearest of its ancestors that are labels too.

    With a column for each level, a row also has just one path.
    """
    nodes, parents = _hierarchy(table, layout, Y, n_known)
    label_of = dict(zip(nodes, layout.labels, strict=True))
    above_gaps = {x: parents[x] for x in lineage(nodes, parents) if x not in label_of}
    implies = [
        (label, label_of[ancestor])
        for node, label in label_of.items()
        for ancestor in lineage(parents.get(node, ()), above_gaps)
        if ancestor in label_of
    ]
    if not layout.levels:
        return Constraints(implies)
    children = parents_in((parent, child) for child, parent in implies)
    siblings = [group for group in children.values() if len(group) > 1]
    tops = [label for node, label in label_of.items() if not parents.get(node)]
    return Constraints(implies, at_most_one=siblings, exactly_one=[tops])


def _hierarchy(table: Table, layout: Layout, Y: HostMatrix, n_known: int) -> Hierarchy:
    """Where the layout's labels stand. Only the first `n_known` may lack a place in a taxonomy."""
    taxonomy = layout.taxonomy
    separator = layout.path_separator
    present = sparse.csc_array(Y == 1)

    def refuse_if_new(place: int) -> None:
        if place < n_known:
            return
        label = layout.labels[place]
        problem = f"the taxonomy has no {'path' if separator else 'label'} {quoted(label)}."
        rows = present[:, [place]].nonzero()[0]
        if len(rows) == 0 or not (layout.tags or layout.levels):
            raise ValueError(f"{table.path}: {problem}")
        raise table.error(rows.min(), layout.tags or "", problem)

    nodes = list(layout.labels)
    if taxonomy and not separator:
        for place, label in enumerate(layout.labels):
            node = label if label in taxonomy.parents and place < n_known else None
            node = node or taxonomy.spellings.get(label.casefold())
            if node is None:
                refuse_if_new(place)
            nodes[place] = node or label
        return Hierarchy(nodes, taxonomy.parents)

    # Of paths that differ only in case, the model's gives the name, or else the commonest.
    new_places = n_known + np.argsort(-present.sum(axis=0)[n_known:], kind="stable")
    spellings: dict[str, str] = {}
    parents: dict[str, list[str]] = {}
    for place in [*range(n_known), *new_places]:
        parts = path_parts(layout.labels[place], separator or "")
        if _UNKNOWN in parts and place >= n_known:
            raise ValueError(
                f"{table.path}: the path {quoted(layout.labels[place])} is partly unknown. Only a "
                "column for each level can say that, with --levels."
            )
        if taxonomy:
            named = taxonomy.follow(parts)
            if named is None:
                refuse_if_new(place)
            parts = named or parts
        above: list[str] = []
        for part in parts:
            path = (separator or "").join([*above, part])
            node = spellings.setdefault(path.casefold(), path)
            parents[node] = above
            above = [node]
        nodes[place] = above[0]
    return Hierarchy(nodes, parents)
