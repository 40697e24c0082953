"""Edge lists, whose ends are row numbers or the values of an id column."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from ._adjacency import adjacency
from ._cells import decimal_mark, numbers
from ._delimited import split_lines
from ._files import text_lines
from ._grid import INDEX
from ._table import Table
from ._vocabularies import spelling
from ._wording import quoted

_END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))


def read_edges(
    path: Path, n: int, ids: list[str] | None, *, directed: bool, weight: str | None
) -> sparse.csr_array:
    nodes = None if ids is None else pd.Index(map(spelling, ids))
    patterns = {"0"} if nodes is None else set(map(_pattern, nodes))

    def is_header(cells: list[str]) -> bool:
        # A first edge between unknown nodes must be reported, not taken for a header.
        return not any(_pattern(spelling(cell)) in patterns for cell in cells[:2])

    lines = ("\n" if re.match(r"[#%](\s|$|[#%])", text) else text for text in text_lines(path))
    table = split_lines(path, lines, is_header)
    ends = np.column_stack([_rows(table, name, n, nodes) for name in _end_columns(table)])
    weights = None if weight is None else _weights(table, weight)
    return adjacency(ends, n, weights, directed=directed)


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


def _weights(table: Table, weight: str) -> Float[np.ndarray, " edges"]:
    name = table.find(f"column {weight}") or table.require(weight)
    advice = "A weight must be finite, and not negative."
    values = numbers(table, name, decimal_mark(table, [name]), advice)
    for row in np.flatnonzero(~np.isfinite(values) | (values < 0)):
        raise table.error(row, name, f"{quoted(table.column(name)[row])} is no weight. {advice}")
    return values
