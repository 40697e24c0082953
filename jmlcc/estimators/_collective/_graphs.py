"""From any graph that a user may pass to one sparse matrix for each edge type."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Float, Int

from ...data._adjacency import adjacency
from .._training_set import _hash_rows


def read_graph(graph: Any, X: Any) -> tuple[Any, ...]:
    """A graph over the rows of `X`. Nodes are row numbers, or names in a data frame's index."""
    if graph is None:
        raise ValueError(
            "A collective classifier needs graph=: a SciPy sparse matrix, an edge list or a "
            "networkx graph."
        )
    several = isinstance(graph, tuple | list) and len(graph) > 0 and all(map(_is_graph, graph))
    index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(X.shape[0])
    return tuple(_matrix(each, index) for each in (graph if several else [graph]))


def _is_graph(value: Any) -> bool:
    """Whether an item of a list is a whole graph, and not one edge."""
    if isinstance(value, tuple | list):
        return not value or isinstance(value[0], tuple | list | np.ndarray)
    return hasattr(value, "is_directed") or getattr(value, "ndim", 0) == 2


def _matrix(graph: Any, index: pd.Index) -> Any:
    n = len(index)
    if scipy.sparse.issparse(graph):
        return graph
    if hasattr(graph, "is_directed"):
        return _from_networkx(graph, index)
    if isinstance(graph, np.ndarray) and graph.shape == (n, n) and n > 3:
        return scipy.sparse.csr_array(graph)
    edges = np.asarray(graph, None if hasattr(graph, "shape") else object)
    edges = edges.reshape(0, 2) if edges.size == 0 else edges
    if edges.ndim != 2 or edges.shape[1] not in (2, 3):
        raise ValueError(
            "An edge list has a row for each edge, with its two ends and perhaps a weight. "
            f"This graph has shape {edges.shape}, and X has {n} rows."
        )
    weights = edges[:, 2] if edges.shape[1] == 3 else None
    return _from_edges(edges[:, :2], weights, index, directed=True)


def _from_networkx(graph: Any, index: pd.Index) -> Any:
    """Nodes that are neither row numbers nor in the index stand for the rows in their own order."""
    nodes = list(graph)
    if len(nodes) == len(index) and not any(isinstance(x, Integral) or x in index for x in nodes):
        index = pd.Index(nodes, tupleize_cols=False)
    edges = np.empty((graph.number_of_edges(), 3), object)
    for row, edge in zip(edges, graph.edges(data="weight"), strict=True):
        row[0], row[1], row[2] = edge
    unweighted = pd.isna(edges[:, 2])
    weights = None if unweighted.all() else np.where(unweighted, 1, edges[:, 2])
    return _from_edges(edges[:, :2], weights, index, directed=graph.is_directed())


def _from_edges(ends: np.ndarray, weights: Any, index: pd.Index, *, directed: bool) -> Any:
    rows = _rows(ends, index)
    if (rows < 0).any():
        edge, end = np.argwhere(rows < 0)[0]
        raise ValueError(
            f"Edge {edge}, from {ends[edge, 0]} to {ends[edge, 1]}: there is no node "
            f"{ends[edge, end]}. Nodes are rows 0 to {len(index) - 1} of X, or names in its index."
        )
    if weights is not None:
        given, weights = weights, np.asarray(pd.to_numeric(weights, errors="coerce"), float)
        for edge in np.flatnonzero(~np.isfinite(weights) | (weights < 0)):
            raise ValueError(
                f"Edge {edge} has weight {given[edge]}. A weight must be finite, and not negative."
            )
    return adjacency(rows, len(index), weights, directed=directed)


def _rows(ends: np.ndarray, index: pd.Index) -> Int[np.ndarray, "edges 2"]:
    """The row that each end stands for, or −1."""
    kind = pd.api.types.infer_dtype(ends.ravel())
    if kind in ("integer", "floating", "mixed-integer-float", "empty"):
        numbers = ends if ends.dtype.kind in "iu" else ends.astype(float)
        is_node = (numbers >= 0) & (numbers < len(index)) & (numbers % 1 == 0)
        return np.where(is_node, numbers, -1).astype(int)
    if not index.is_unique:
        raise ValueError("The edges name their ends, but names repeat in the index of X.")
    return index.get_indexer(pd.Index(ends.ravel(), tupleize_cols=False)).reshape(-1, 2)


def canonical_order(
    X: Any, Y: Float[np.ndarray, "n d"], matrices: tuple[Any, ...]
) -> Int[np.ndarray, " n"]:
    """The nodes sorted by a hash of their content and of all within two hops.

    Inner folds are dealt in this order, so that a fit does not depend on how nodes are numbered.
    """
    hashes = _hash_rows(X, seed=0) + _hash_rows(np.nan_to_num(Y, nan=2), seed=1)
    for A in matrices:
        linked = scipy.sparse.csr_array(A != 0, dtype=np.uint64)
        loops = linked.diagonal()
        for _ in range(2):
            hashes = (hashes + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(29)
            around = linked @ hashes + linked.T @ hashes - np.uint64(2) * loops * hashes
            hashes = np.uint64(3) * hashes + around
    return np.argsort(hashes, kind="stable")
