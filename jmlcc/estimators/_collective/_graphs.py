"""From any graph that a user may pass to one sparse matrix for each edge type."""

import warnings
from collections.abc import Mapping, Sized
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ..._alignment import index_of
from ..._inputs import FeaturesLike, GraphLike, LabelsLike
from ..._wording import listed
from ...data import adjacency
from ...preprocessing import as_features, shape
from ._edge_lists import EdgeList, Edges, as_several, is_networkx, read_edges
from ._node_names import (
    NodeNames,
    Source,
    as_index,
    find,
    is_default,
    names_or_numbers,
    refuse_shuffled_numbers,
)


class AlignedGraph(NamedTuple):
    """A user's graph, lined up with the rows of `X`.

    Attributes:
        X: The features, with no columns if none were given.
        edges: An `[n, n]` matrix for each edge type.
        edge_types: The names of those types, if they have any.
        nodes: Which row each node is.
    """

    X: FeaturesLike
    edges: tuple[sparse.csr_array, ...]
    edge_types: list[str] | None
    nodes: NodeNames


def read_graph(
    X: FeaturesLike | GraphLike | None,
    graph: GraphLike | None,
    labels: LabelsLike | None,
    nodes: str,
    edge_type: str | None,
    trained: list[str] | None = None,
) -> AlignedGraph:
    """Line a graph up with `X`. Without `X`, the rows are the graph's nodes in its own order.

    `labels` only tells the number of nodes, where nothing else does. `nodes` and `edge_type` are
    the estimator's, and `trained` the edge types of training, which a later graph must keep to.
    """
    if graph is None and is_networkx(X):
        X, graph = None, X
    if graph is None:
        raise ValueError(
            "A collective classifier needs graph=: a SciPy sparse matrix, an edge list or a "
            "networkx graph."
        )
    features = None if X is None else as_features(X)
    parts, types = read_edges(graph, None if X is None else shape(features)[0], edge_type, trained)
    graphs = list(filter(is_networkx, as_several(graph)))
    own_order = as_index({node: None for each in graphs for node in each})
    ends = [part.ends.ravel() for part in parts if isinstance(part, EdgeList)]
    mentioned = own_order if graphs else as_index([])
    if len(ends) > len(graphs):
        mentioned = as_index(np.concatenate([own_order.to_numpy(object), *ends])).unique()

    if features is None:
        names, source = _names_without_features(parts, mentioned, bool(graphs), labels, nodes)
        features, in_edges = np.empty((len(names), 0)), names
    else:
        names, source, in_edges = _names_beside(features, own_order, mentioned, nodes)
    edges = tuple(_matrix(part, in_edges) if isinstance(part, EdgeList) else part for part in parts)
    if len(lost := own_order[find(own_order, in_edges) < 0]):
        warnings.warn(f"X has no row for the isolated nodes {listed(lost)}.", stacklevel=4)
    named = NodeNames(names, source, in_edges, mentioned, nodes, graphs)
    return AlignedGraph(features, edges, types, named)


def _names_beside(
    X: FeaturesLike, own_order: pd.Index, mentioned: pd.Index, nodes: str
) -> tuple[pd.Index, Source, pd.Index]:
    """The name of each row of `X`, what gave it, and what the edges call that row."""
    index, numbers = index_of(X), pd.RangeIndex(shape(X)[0])
    is_unnamed = index is None or (is_default(index) and not mentioned.isin(index).all())
    names = numbers if index is None else index
    if len(mentioned) == 0:
        return names, "X", numbers
    if not (is_unnamed and len(own_order) == len(numbers)):
        return names, "X", names_or_numbers(mentioned, names, nodes, "The graph's nodes")
    if names_or_numbers(mentioned, own_order, nodes, "The graph's nodes") is not own_order:
        return names, "X", numbers
    if nodes != "names":
        refuse_shuffled_numbers(own_order, "X")
    return own_order, "graph", own_order


def _names_without_features(
    parts: list[Edges], mentioned: pd.Index, has_order: bool, labels: object, nodes: str
) -> tuple[pd.Index, Source]:
    if has_order:
        return pd.RangeIndex(len(mentioned)) if nodes == "rows" else mentioned, "graph alone"
    if matrices := [part for part in parts if not isinstance(part, EdgeList)]:
        return pd.RangeIndex(shape(matrices[0])[0]), "graph alone"
    has_rows = isinstance(labels, Sized) and not isinstance(labels, str | Mapping)
    numbers = pd.RangeIndex(max(shape(labels)[0] if has_rows else 0, len(mentioned)))
    if nodes != "names" and mentioned.isin(numbers).all():
        return numbers, "graph alone"
    return mentioned, "edges alone"


def _matrix(edges: EdgeList, index: pd.Index) -> sparse.csr_array:
    ends, weights = edges.ends, edges.weights
    rows = find(as_index(ends.ravel()), index).reshape(-1, 2)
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
