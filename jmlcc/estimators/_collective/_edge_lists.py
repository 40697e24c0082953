"""The forms of a graph, each as a sparse matrix or a list of edges for every edge type."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from ..._wording import listed, quoted

MAX_GUESSED_TYPES = 32
"""More names than this on a multigraph's edges are taken for ids, and not for types."""


class EdgeList(NamedTuple):
    """Pairs of nodes as the user names them, `[edges, 2]`, and perhaps their weights."""

    ends: np.ndarray
    weights: np.ndarray | None
    directed: bool


def is_networkx(graph: Any) -> bool:
    return hasattr(type(graph), "is_directed")


def edge_lists(
    graph: Any, n: int | None, edge_type: str | None, types: list[str] | None
) -> tuple[list[Any], list[str] | None, list[Any]]:
    """Each edge type's edges, the types' names if they have any, and any networkx graphs."""
    if is_networkx(graph) and (found := _edge_types(graph, edge_type, types)) is not None:
        types = types or sorted(set(found))
        if unseen := set(found) - set(types):
            raise ValueError(
                f"The graph has edges of type {listed(sorted(unseen))}, but the model was fitted "
                f"on {listed(types)}."
            )
        edges, kinds = _from_networkx(graph), np.array(found, object)
        return [_only(edges, kinds == name) for name in types], types, [graph]
    if edge_type not in ("auto", None) and not is_networkx(graph) and types is None:
        raise ValueError(f"edge_type={edge_type!r} names an attribute of one networkx graph.")
    several = isinstance(graph, tuple | list) and len(graph) > 0 and all(map(_is_graph, graph))
    graphs = list(graph) if several else [graph]
    return [_read(each, n) for each in graphs], None, list(filter(is_networkx, graphs))


def _is_graph(value: Any) -> bool:
    """Whether an item of a list is a whole graph, and not one edge."""
    if isinstance(value, tuple | list):
        return not value or isinstance(value[0], tuple | list | np.ndarray)
    return is_networkx(value) or len(getattr(value, "shape", ())) == 2


def _read(graph: Any, n: int | None) -> Any:
    if scipy.sparse.issparse(graph):
        return graph
    if is_networkx(graph):
        return _from_networkx(graph)
    edges = np.asarray(graph, None if hasattr(graph, "shape") else object)
    edges = edges.reshape(0, 2) if edges.size == 0 else edges
    if isinstance(graph, np.ndarray) and graph.shape == (n or len(graph),) * 2 and len(graph) > 3:
        return scipy.sparse.csr_array(graph)
    if edges.ndim == 2 and len(edges) == 2 and not hasattr(graph, "columns"):
        if edges.shape[1] not in (2, 3):
            edges = edges.T  # PyTorch Geometric's `edge_index`.
        elif hasattr(graph, "shape") and edges.dtype.kind in "iu":
            warnings.warn(
                f"A graph of shape {edges.shape} is read as two edges, one in each row. If it has "
                "an edge in each column, pass list(zip(*graph)).",
                stacklevel=6,
            )
    if edges.ndim != 2 or edges.shape[1] not in (2, 3):
        raise ValueError(
            "An edge list has a row for each edge, with its two ends and perhaps a weight, or is "
            f"2 × edges. This graph has shape {edges.shape}{f', and X has {n} rows' if n else ''}."
        )
    return EdgeList(edges[:, :2], edges[:, 2] if edges.shape[1] == 3 else None, directed=True)


def _from_networkx(graph: Any) -> EdgeList:
    edges = np.empty((graph.number_of_edges(), 3), object)
    for row, edge in zip(edges, graph.edges(data="weight"), strict=True):
        row[0], row[1], row[2] = edge
    unweighted = pd.isna(edges[:, 2])
    weights = None if unweighted.all() else np.where(unweighted, 1, edges[:, 2])
    return EdgeList(edges[:, :2], weights, graph.is_directed())


def _only(edges: EdgeList, kept: np.ndarray) -> EdgeList:
    weights = None if edges.weights is None else edges.weights[kept]
    return EdgeList(edges.ends[kept], weights, edges.directed)


def _edge_types(graph: Any, edge_type: str | None, types: list[str] | None) -> list[str] | None:
    """The type of each edge of a networkx graph, or None if they are all of one kind."""
    if edge_type is None or (edge_type == "auto" and not (graph.is_multigraph() or types)):
        return None
    attribute = "type" if edge_type == "auto" else edge_type
    found = [value for *_, value in graph.edges(data=attribute)]
    if edge_type == "auto" and all(value is None for value in found) and graph.is_multigraph():
        # networkx numbers parallel edges itself, so only other keys are names.
        found = [None if isinstance(key, Integral) else key for *_, key in graph.edges(keys=True)]
    named = {str(value) for value in found if value is not None}
    if edge_type == "auto" and not types and not 0 < len(named) <= MAX_GUESSED_TYPES:
        attributes = {key for *_, data in graph.edges(data=True) for key in data} - {"weight"}
        if named or attributes:
            warnings.warn(
                "The multigraph's edges are read as one type. If an attribute holds their types, "
                "name it in edge_type=, or else pass edge_type=None.",
                stacklevel=6,
            )
        return None
    for (source, target), value in zip(graph.edges(), found, strict=True):
        if value is None:
            raise ValueError(
                f"The edge from {source} to {target} has no {quoted(attribute)}. Give every edge "
                "a type, or fit with edge_type=None to read them all as one."
            )
    return list(map(str, found)) if found or types else None
