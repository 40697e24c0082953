"""Edge lists, whose ends are row numbers or the values of an id column."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from .._wording import listed, quoted, warn
from ..preprocessing import spelling
from ._adjacency import adjacency
from ._cells import decimal_mark, numbers
from ._delimited import split_lines
from ._files import Text, open_text, uncompressed
from ._grid import INDEX
from ._table import TEXT, Table

_END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))
_ADJACENCY_ADVICE = "If each line is a node and its neighbours, give the file the suffix .adjlist."


def read_edges(
    path: Path,
    n: int,
    ids: list[str] | None,
    *,
    directed: bool,
    weight: str | None,
    encoding: str | None,
) -> sparse.csr_array:
    nodes = None if ids is None else pd.Index(map(spelling, ids))
    patterns = {"0"} if nodes is None else set(map(_pattern, nodes))

    def is_header(cells: list[str]) -> bool:
        # A first edge between unknown nodes must be reported, not taken for a header.
        return not any(_pattern(spelling(cell)) in patterns for cell in cells[:2])

    file = open_text(path, usual=encoding)
    if uncompressed(path).suffix.lower() == ".adjlist":
        if weight is not None:
            raise ValueError(
                f"{path} is an adjacency list, which has no weights for --edge-weight."
            )
        table = _adjacency_list(file)
    else:
        table = _edge_list(file, is_header)
    used = _end_columns(table)
    ends = np.column_stack([_rows(table, name, n, nodes) for name in used])
    if weight is not None:
        used.append(table.find(f"column {weight}") or table.require(weight))
    # An edge without attributes is `{}` to networkx.
    unused = [name for name in table.names if name not in (*used, INDEX)]
    if unused := [name for name in unused if set(table.cells[name]) != {"{}"}]:
        warn(
            f"{path}: {listed(unused)} went unused. Name a column of weights in --edge-weight. "
            f"{_ADJACENCY_ADVICE}"
        )
    weights = None if weight is None else _weights(table, used[-1])
    return adjacency(ends, n, weights, directed=directed)


def _edge_list(file: Text, is_header: Callable[[list[str]], bool]) -> Table:
    lines = ("\n" if re.match(r"[#%](\s|$|[#%])", text) else text for text in file.lines())
    try:
        return split_lines(file.path, lines, is_header)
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
    lines, *ends = zip(*rows, strict=True)
    cells = {
        name: np.array(end, TEXT) for name, end in zip(("node", "neighbour"), ends, strict=True)
    }
    return Table(file.path, list(cells), np.array(lines), cells)


def _pattern(name: str) -> str:
    """What `s07` and `S99` have in common."""
    return re.sub(r"-?\d+", "0", name.lower())


def _end_columns(table: Table) -> list[str]:
    for pair in _END_NAMES:
        if all(map(table.find, pair)):
            return list(map(table.require, pair))
    names = [name for name in table.names if name != INDEX]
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
        rows = nodes.get_indexer(pd.Index(map(spelling, table.strings(name))))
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
