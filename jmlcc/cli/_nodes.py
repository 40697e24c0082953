"""`--nodes`: whether edge lists give ids or row numbers. By default, ids where there are any."""

from dataclasses import replace

from ..data import Dataset, read_edges
from ._reading import Reading


def while_reading(reading: Reading, nodes: str | None) -> Reading:
    """The flags to read a file with. `linked` adds any edges that these leave out."""
    if nodes == "rows" and reading.edges:
        return replace(reading, edges=None, edge_weight=None, directed=False)
    return reading


def linked(data: Dataset, reading: Reading, nodes: str | None) -> Dataset:
    if nodes == "names" and reading.edges and data.ids is None:
        raise ValueError("--nodes names needs the column that holds the names. Give it in --id.")
    if nodes != "rows" or not reading.edges:
        return data
    if data.graph is not None:
        raise ValueError("--nodes rows is for data whose edges are all in --edges files.")
    graphs = tuple(
        read_edges(path, len(data.Y), directed=reading.directed, weight=reading.edge_weight)
        for path in reading.edges
    )
    return replace(data, graph=graphs if graphs[1:] else graphs[0], directed=reading.directed)
