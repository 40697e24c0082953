"""From any graph that a user may pass to one sparse matrix for each edge type."""

import hashlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Int

from ..._wording import listed, quoted
from ...data._adjacency import adjacency
from ...preprocessing import as_features, to_pandas
from .._targets import index_of
from ._edge_lists import EdgeList, edge_lists, is_networkx
from ._node_names import as_index, edge_index, find, is_default, rows_by_name


@dataclass(frozen=True)
class Network:
    """A user's graph, lined up with the rows of `X`.

    Attributes:
        X: The features, with no columns if none were given.
        edges: An `[n, n]` matrix for each edge type.
        edge_types: The names of those types, if they came from a multigraph.
        index: The name of each row's node, if nodes have names.
        ends: What the edges call each row's node: its name, or its row number.
        graphs: The networkx graphs that were given, whose nodes may have attributes.
        nodes: The estimator's `nodes`, which says how to read whole numbers.
        names_from: Whether `index` is that of `X` or of the graph.
    """

    X: Any
    edges: tuple[Any, ...]
    edge_types: list[str] | None
    index: pd.Index | None
    ends: pd.Index
    graphs: list[Any]
    nodes: str
    names_from: str

    def align(self, values: Any, name: str) -> tuple[Any, Int[np.ndarray, " given"] | None]:
        """An argument with a value per node, and which rows it is about: None for all, in order.

        It may be the name of a node attribute, a dictionary by node, or have the nodes' names as
        its index. Anything else has a row for each node.
        """
        names = pd.RangeIndex(len(self.ends)) if self.index is None else self.index
        if isinstance(values, str):
            return _from_mapping(self._attribute(values, name), [self.ends], name)
        if isinstance(values, Mapping):
            numbers = pd.RangeIndex(len(names))
            readings = {"auto": [names, numbers], "names": [names], "rows": [numbers, names]}
            return _from_mapping(values, readings[self.nodes], name)
        rows = None
        if values is not None and self.nodes != "rows":
            rows = rows_by_name(index_of(values), names, name, self.nodes, self._source())
        column = to_pandas(values)
        if getattr(column, "ndim", None) == 1 and (missing := np.asarray(pd.isna(column))).any():
            if rows is None and len(column) != len(names):
                raise ValueError(f"X has {len(names)} rows, but {name} has {len(column)}.")
            return column[~missing], (np.arange(len(names)) if rows is None else rows)[~missing]
        return values, rows

    def _source(self) -> str:
        return "none" if self.index is None else self.names_from

    def _attribute(self, attribute: str, name: str) -> dict[Any, Any]:
        if not self.graphs:
            raise ValueError(f"{name}={attribute!r} names a node attribute, so it needs networkx.")
        held = [each for graph in self.graphs for each in graph.nodes(data=True)]
        if found := {node: data[attribute] for node, data in held if attribute in data}:
            return found
        others = listed(sorted({str(key) for _, data in held for key in data})) or "none"
        raise ValueError(f"No node has the attribute {quoted(attribute)}. They have {others}.")


def read_network(
    X: Any, graph: Any, labels: Any, nodes: str, edge_type: Any, types: list[str] | None = None
) -> Network:
    """Line a graph up with `X`. Without `X`, the rows are the graph's nodes in its own order.

    `labels` only tells the number of nodes, where nothing else does. `types` are the edge types of
    training, which a later multigraph must keep to.
    """
    if graph is None and is_networkx(X):
        X, graph = None, X
    if graph is None:
        raise ValueError(
            "A collective classifier needs graph=: a SciPy sparse matrix, an edge list or a "
            "networkx graph."
        )
    X = None if X is None else as_features(X)
    parts, types, graphs = edge_lists(graph, None if X is None else X.shape[0], edge_type, types)
    lists = [part for part in parts if isinstance(part, EdgeList)]
    own_order = as_index({node: None for graph in graphs for node in graph}) if graphs else None
    index, names_from = index_of(X), "X"
    if X is None:
        index, names_from = _nodes_of(parts, own_order, labels, nodes), "graph alone"
        X = np.empty((len(index), 0))
    ends = edge_index(lists, own_order, index, X.shape[0], nodes, names_from)
    if ends is own_order and (index is None or is_default(index)) and names_from == "X":
        index, names_from = ends, "graph"
    edges = tuple(_matrix(part, ends) if isinstance(part, EdgeList) else part for part in parts)
    if own_order is not None and len(lost := own_order[find(own_order, ends) < 0]):
        warnings.warn(f"X has no row for the isolated nodes {listed(lost)}.", stacklevel=4)
    return Network(X, edges, types, index, ends, graphs, nodes, names_from)


def _nodes_of(parts: list[Any], own_order: pd.Index | None, labels: Any, nodes: str) -> pd.Index:
    """The nodes of a graph that comes without `X`."""
    if own_order is not None:
        return pd.RangeIndex(len(own_order)) if nodes == "rows" else own_order
    if matrices := [part for part in parts if not isinstance(part, EdgeList)]:
        return pd.RangeIndex(matrices[0].shape[0])
    named = as_index(np.concatenate([part.ends.ravel() for part in parts])).unique()
    is_positional = hasattr(labels, "__len__") and not isinstance(labels, str | Mapping)
    n = (getattr(labels, "shape", None) or [len(labels)])[0] if is_positional else 0
    are_rows = named.dtype.kind in "iuf" and (find(named, pd.RangeIndex(max(n, len(named)))) >= 0)
    if nodes != "names" and np.all(are_rows):
        return pd.RangeIndex(max(n, len(named)))
    if is_positional and index_of(labels) is None:
        raise ValueError(
            "The edges name their ends, and nothing says which row of the labels is which node. "
            "Give the labels as a dictionary by node, or as a frame with the nodes as its index."
        )
    return named


def _matrix(edges: EdgeList, index: pd.Index) -> Any:
    ends, weights = edges.ends, edges.weights
    rows = find(ends.ravel(), index).reshape(-1, 2)
    for edge, end in np.argwhere(rows < 0):
        raise ValueError(
            f"Edge {edge}, from {ends[edge, 0]} to {ends[edge, 1]}: there is no node "
            f"{ends[edge, end]}. Nodes are rows 0 to {len(index) - 1} of X, or names in its index."
        )
    if weights is not None:
        given = np.asarray(weights)
        weights = np.asarray(pd.to_numeric(given, errors="coerce"), float)
        for edge in np.flatnonzero(~np.isfinite(weights) | (weights < 0)):
            raise ValueError(
                f"Edge {edge} has weight {given[edge]}. A weight must be finite, and not negative."
            )
    return adjacency(rows, len(index), weights, directed=edges.directed)


def _from_mapping(
    values: Mapping[Any, Any], readings: list[pd.Index], name: str
) -> tuple[Any, Int[np.ndarray, " given"]]:
    """A dictionary's values that are not missing, and their rows by the reading that fits best."""
    values = {node: each for node, each in values.items() if pd.isna(each) is not True}
    nodes, given = as_index(values), list(values.values())
    rows = min((find(nodes, index) for index in readings), key=lambda rows: (rows < 0).sum())
    if (rows < 0).any():
        raise ValueError(f"{name} names nodes that are not there: {listed(nodes[rows < 0])}.")
    by_label = given and all(isinstance(each, Mapping) for each in given)
    return pd.DataFrame(given) if by_label else given, rows


def fingerprint(matrices: tuple[Any, ...]) -> str:
    """A digest of the nodes' degrees, by which a graph is known again in any numbering."""
    digest = hashlib.sha256()
    for A in map(scipy.sparse.csr_array, matrices):
        degrees = np.diff(A.indptr), np.bincount(A.indices, minlength=len(A.indptr) - 1)
        digest.update(np.sort(np.concatenate(degrees)).astype("<i8").tobytes())
    return digest.hexdigest()[:16]
