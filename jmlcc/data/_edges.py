"""Edge lists, whose ends are row numbers or the values of an id column."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from .._wording import listed, quoted, warn
from ..preprocessing import folded, spelling
from ._adjacency import adjacency
from ._dataset import Dataset
from ._dialect import GUESSED
from ._layout import Layout
from ._numbers import decimal_mark, numbers
from ._options import ReadOptions, as_list
from ._table import INDEX, Table, as_text, objects
from .readers import Hints, Text, open_text, read_delimited, uncompressed

_NODE_NAMES = re.compile(r"(.* )?(id|idx|index|node|vertex)|node ?(id|name)|name")
_ATTRIBUTES = re.compile(r"([ \t,;])(\{(?:'.*)?\})[ \t]*$", re.MULTILINE)
_END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))
_ADJACENCY_ADVICE = "If each line is a node and its neighbours, give the file the suffix .adjlist."


class _EdgeFile(NamedTuple):
    """A file's cells, its two columns of ends, and any column of weights."""

    table: Table
    ends: list[str]
    weight: str | None


def with_graph(data: Dataset, table: Table, layout: Layout, options: ReadOptions) -> Dataset:
    """The rows, linked by the graph that their file holds and by those of any edge lists."""
    directed = options.directed
    paths = [options.edges] if isinstance(options.edges, str | os.PathLike) else options.edges or []
    graphs = []
    if (own := table.graph) is not None:
        graphs.append(own if directed else sparse.csr_array(own.maximum(own.T)))
    if paths:
        _check_nodes(table, layout, data)
    encoding = table.dialect.encoding
    files = [_open_edges(Path(path), data.ids, options.edge_weight, encoding) for path in paths]
    if files and not (graphs or layout.features or layout.sparse_labels):
        data = _with_unlisted_nodes(data, files)
    for file in files:
        graphs.append(_graph(file, data.Y.shape[0], data.ids, directed))
        if data.ids is None:
            ignored = table.select([*layout.ignored, *as_list(options.ignore)], must_exist=False)
            _refuse_other_numbers(table, graphs[-1], {*ignored, *layout.label_columns})
    if graphs:
        return replace(data, graph=tuple(graphs) if graphs[1:] else graphs[0], directed=directed)
    if directed or options.edge_weight:
        raise ValueError("--directed and --edge-weight describe a graph. Give it with --edges.")
    return data


def _with_unlisted_nodes(data: Dataset, files: list[_EdgeFile]) -> Dataset:
    """Without features a node needs no row, so one that only edges name is added as unlabelled."""
    if data.ids is None:
        return data
    ids = set(map(spelling, data.ids))
    ends = {}
    for file in files:
        pairs = zip(*map(file.table.strings, file.ends), strict=True)
        ends.update(dict.fromkeys(spelling(end) for pair in pairs for end in pair))
    # An end that is an id in another case, or edges that meet no row, are mistakes.
    taken = {"", *map(folded, ids)}
    unlisted = [end for end in ends if end not in ids and folded(end) not in taken]
    if not unlisted or ids.isdisjoint(ends):
        return data
    if not set(map(_pattern, unlisted)) <= set(map(_pattern, ids)):
        for table, titles, _ in files:
            if table.dialect.header and tuple(map(folded, titles)) not in _END_NAMES:
                raise ValueError(
                    f"{table.path}: {listed(titles)} could be a header, or an edge between "
                    "unlabelled nodes. Give the file the header source,target."
                )
    weight = data.sample_weight
    return replace(
        data,
        X=np.empty((len(data.ids) + len(unlisted), 0)),
        Y=np.vstack([data.Y, np.full((len(unlisted), data.Y.shape[1]), np.nan)]),
        ids=data.ids + unlisted,
        sample_weight=None if weight is None else np.append(weight, np.ones(len(unlisted))),
    )


def _check_nodes(table: Table, layout: Layout, data: Dataset) -> None:
    """Refuse rows that an edge could not name without doubt."""
    if data.ids is not None and layout.id:
        for row in np.flatnonzero(pd.Index(map(spelling, data.ids)).duplicated()):
            problem = f"the id {quoted(data.ids[row])} is used twice. Each node needs its own."
            raise table.error(row, layout.id, problem)
    elif table.blank_lines and not layout.features:
        raise ValueError(
            f"{table.path}, {table.unit} {table.blank_lines[0]} is empty, so row numbers are in "
            "doubt. Write ? for the unknown labels of a node, or remove the row."
        )


def _refuse_other_numbers(table: Table, graph: sparse.csr_array, passed_over: set[str]) -> None:
    """Refuse edges by row number where a column numbers the same nodes in another way."""
    ends = np.unique(graph.nonzero())
    for place, name in enumerate(table.names):
        is_likely = place == 0 or name == INDEX or _NODE_NAMES.fullmatch(folded(name))
        if is_likely and name in table.cells and name not in passed_over:
            nodes = pd.Index([spelling(text) for text in table.strings(name)])
            rows = nodes.get_indexer(pd.Index(map(str, ends))) if nodes.is_unique else ends
            if (rows >= 0).all() and (rows != ends).any():
                raise ValueError(
                    f"The edges could name nodes by the column {quoted(name)} of {table.path}, or "
                    f"by row number, and the two differ. Give --id {quoted(name)} for the first, "
                    f"or --ignore {quoted(name)} for the second (id= or ignore= in Python)."
                )


def read_edges(path: Path, n: int, *, directed: bool, weight: str | None) -> sparse.csr_array:
    """The graph of an edge list or an adjacency list, whose ends are row numbers."""
    return _graph(_open_edges(path, None, weight, None), n, None, directed)


def _graph(file: _EdgeFile, n: int, ids: list[str] | None, directed: bool) -> sparse.csr_array:
    nodes = None if ids is None else pd.Index(map(spelling, ids))
    ends = np.column_stack([_rows(file.table, name, n, nodes) for name in file.ends])
    weights = None if file.weight is None else _weights(file.table, file.weight)
    used = (*file.ends, file.weight, INDEX, *file.table.no_features)
    if unused := [name for name in file.table.names if name not in used]:
        warn(
            f"{file.table.path}: {listed(unused)} went unused. Name a column of weights in "
            f"--edge-weight. {_ADJACENCY_ADVICE}"
        )
    return adjacency(ends, n, weights, directed=directed)


def _open_edges(
    path: Path, ids: list[str] | None, weight: str | None, encoding: str | None
) -> _EdgeFile:
    patterns = {"0"} if ids is None else {_pattern(spelling(id)) for id in ids}

    def is_header(cells: list[str]) -> bool:
        # A first edge between unknown nodes must be reported, not taken for a header.
        return not any(_pattern(spelling(cell)) in patterns for cell in cells[:2])

    file = open_text(path, usual=encoding)
    is_adjacency_list = uncompressed(path).suffix.lower() == ".adjlist"
    if is_adjacency_list and weight is not None:
        raise ValueError(f"{path} is an adjacency list, which has no weights for --edge-weight.")
    table = _adjacency_list(file) if is_adjacency_list else _edge_list(file, is_header, weight)
    if weight is not None:
        # Networkx's weighted lists have no header, and their third column is the weight.
        is_third = not table.named and (weight == "weight" or f"'{weight}': " in file.content)
        position = "3" if is_third else weight
        weight = table.find(weight) or table.find(f"column {position}") or table.require(weight)
    return _EdgeFile(table, _end_columns(table), weight)


def _edge_list(file: Text, is_header: Callable[[list[str]], bool], weight: str | None) -> Table:
    """Of the attributes that networkx prints, as in `{'weight': 2}`, the weight is a column."""

    def column(printed: re.Match[str]) -> str:
        found = re.search(
            rf"'{re.escape(weight or 'weight')}': (?:np\.\w+\()?([^,)}}]+)", printed[2]
        )
        return printed[1] + (found[1] if found else "1") if has_weights else ""

    has_weights = f"'{weight or 'weight'}': " in file.content
    content = _ATTRIBUTES.sub(column, re.sub(r"(?m)^[#%]([ \t#%].*)?$", "", file.content))
    try:
        return read_delimited(
            replace(file, content=content), GUESSED, Hints(is_header=is_header, texts=["*"])
        )
    except ValueError as error:
        problem, is_ragged, _ = str(error).partition(" Put quotes around")
        raise ValueError(f"{problem} {_ADJACENCY_ADVICE}" if is_ragged else problem) from None


def _adjacency_list(file: Text) -> Table:
    """A node, then its neighbours, on each line. A loop at each node has its name checked."""
    rows = []
    for line, text in enumerate(file.lines(), 1):
        text = re.sub(r"(^|\s)#.*", "", text)
        cells = re.split("[,;\t]", text) if re.search("[,;]", text) else text.split()
        nodes = [cell.strip().strip('"') for cell in cells if cell.strip()]
        rows += [(line, nodes[0], node) for node in nodes]
    if not rows:
        raise ValueError(f"{file.path} is empty.")
    lines, nodes, neighbours = zip(*rows, strict=True)
    cells = {"node": objects(nodes), "neighbour": objects(neighbours)}
    return Table(file.path, list(cells), np.array(lines), cells)


def _pattern(name: str) -> str:
    """What `s07` and `S99` have in common."""
    return re.sub(r"-?\d+", "0", name.lower())


def _end_columns(table: Table) -> list[str]:
    for pair in _END_NAMES:
        if all(map(table.find, pair)):
            return list(map(table.require, pair))
    names = [name for name in table.names if name not in (INDEX, *table.no_features)]
    if len(names) < 2:
        raise ValueError(f"{table.path} needs two columns, one for each end of an edge.")
    return names[:2]


def _rows(table: Table, name: str, n: int, nodes: pd.Index | None) -> Int[np.ndarray, " edges"]:
    """The row that each cell of a column stands for."""
    if nodes is None:
        advice = f"Nodes are rows 0 to {n - 1}, unless --id names a column of ids."
        rows = numbers(table, name, ".", advice)
        is_node = (rows >= 0) & (rows < n) & (rows == np.floor(rows))
    else:
        advice = "Each end must be a value of the id column."
        codes, cells = table.factorized(name)
        rows = nodes.get_indexer(pd.Index([spelling(as_text(cell)) for cell in cells]))[codes]
        is_node = rows >= 0
    for row in np.flatnonzero(~is_node):
        raise table.error(
            row, name, f"there is no node {quoted(table.column(name)[row])}. {advice}"
        )
    return rows.astype(int)


def _weights(table: Table, name: str) -> Float[np.ndarray, " edges"]:
    advice = "A weight must be finite, and not negative."
    values = numbers(table, name, decimal_mark(table, [name]), advice)
    for row in np.flatnonzero(~np.isfinite(values) | (values < 0)):
        raise table.error(row, name, f"{quoted(table.column(name)[row])} is no weight. {advice}")
    return values
