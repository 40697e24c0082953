"""From any graph that a user may pass to one sparse matrix for each edge type."""

import warnings
from collections.abc import Mapping, Sequence, Sized
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse

from ..._alignment import index_of
from ..._inputs import DataObject, FeaturesLike, GraphLike, LabelsLike
from ..._wording import listed
from ...data import adjacency
from ...preprocessing import as_features, shape
from ._data_objects import edges_of, features_of, is_data_object
from ._edge_lists import (
    EdgeList,
    EdgesOfOneType,
    as_several,
    is_networkx,
    read_edges,
    split_by_type,
)
from ._node_names import (
    NamedBy,
    NodeNames,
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
    X, graph = features_and_graph(X, graph)
    if is_data_object(graph) and X is None:
        X = features_of(graph)
    features = None if X is None else as_features(X)
    n = None if features is None else shape(features)[0]
    if is_data_object(graph):
        parts, types = _read_data_object(graph, n, labels, edge_type, trained)
    else:
        parts, types = read_edges(graph, n, edge_type, trained)
    graphs = list(filter(is_networkx, as_several(graph)))
    own_order = as_index({node: None for each in graphs for node in each})
    ends = [part.ends.ravel() for part in parts if isinstance(part, EdgeList)]
    mentioned = own_order if graphs else as_index([])
    if len(ends) > len(graphs):
        mentioned = as_index(np.concatenate([own_order.to_numpy(object), *ends])).unique()

    if features is None:
        names, source = _names_without_features(parts, mentioned, bool(graphs), labels, nodes)
        features = np.empty((len(names), 0))
        in_edges = names
    else:
        names, source, in_edges = _names_beside(features, own_order, mentioned, nodes)
    edges = tuple(_matrix(part, in_edges) if isinstance(part, EdgeList) else part for part in parts)
    if types is not None and edge_type is None:
        edges = (sparse.csr_array(sum(edges[1:], edges[0])),)
        types = None
    if len(lost := own_order[find(own_order, in_edges) < 0]):
        warnings.warn(f"X has no row for the isolated nodes {listed(lost)}.", stacklevel=4)
    named = NodeNames(names, source, in_edges, mentioned, nodes, graphs)
    return AlignedGraph(features, edges, types, named)


def features_and_graph(
    X: FeaturesLike | GraphLike | None, graph: GraphLike | None
) -> tuple[FeaturesLike | None, GraphLike]:
    """The two arguments. A graph that can be nothing else may come in the place of `X`."""
    if graph is None and (is_networkx(X) or is_data_object(X)):
        return None, cast(GraphLike, X)
    if graph is None:
        raise ValueError(
            "A collective classifier needs graph=: a SciPy sparse matrix, an edge list, a "
            "networkx graph or an object with edge_index."
        )
    if is_data_object(X):
        raise ValueError("X is a graph, and so is graph=. To use other edges, pass its x as X.")
    return cast(FeaturesLike | None, X), graph


def _read_data_object(
    data: DataObject,
    n: int | None,
    labels: LabelsLike | None,
    edge_type: str | None,
    trained: list[str] | None,
) -> tuple[list[EdgesOfOneType], list[str] | None]:
    """Its edges as matrices, since their ends are rows whatever the rows are called."""
    edges = edges_of(data, edge_type)
    rows = pd.RangeIndex(n or _count_rows(labels) or int(edges.ends.max(initial=-1)) + 1)
    if edges.types is None:
        return [_matrix(edges, rows)], None
    parts, names = split_by_type(edges, edges.types, "edge_type", trained)
    return [_matrix(part, rows) for part in parts], names


def _count_rows(labels: LabelsLike | None) -> int:
    """The number of nodes, if the labels have a row for each, and else 0."""
    has_rows = isinstance(labels, Sized) and not isinstance(labels, str | Mapping)
    return shape(labels)[0] if has_rows else 0


def _names_beside(
    X: FeaturesLike, own_order: pd.Index, mentioned: pd.Index, nodes: str
) -> tuple[pd.Index, NamedBy, pd.Index]:
    """The name of each row of `X`, what gave it, and what the edges call that row."""
    index = index_of(X)
    numbers = pd.RangeIndex(shape(X)[0])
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
    parts: Sequence[EdgesOfOneType],
    mentioned: pd.Index,
    has_order: bool,
    labels: LabelsLike | None,
    nodes: str,
) -> tuple[pd.Index, NamedBy]:
    if has_order:
        return pd.RangeIndex(len(mentioned)) if nodes == "rows" else mentioned, "graph alone"
    if matrices := [part for part in parts if not isinstance(part, EdgeList)]:
        return pd.RangeIndex(shape(matrices[0])[0]), "graph alone"
    numbers = pd.RangeIndex(max(_count_rows(labels), len(mentioned)))
    if nodes != "names" and mentioned.isin(numbers).all():
        return numbers, "graph alone"
    return mentioned, "edges alone"


def _matrix(edges: EdgeList, index: pd.Index) -> sparse.csr_array:
    ends = edges.ends
    weights = edges.weights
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
