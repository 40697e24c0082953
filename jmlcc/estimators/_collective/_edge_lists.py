"""The forms of a graph, each as a sparse matrix or a list of edges for every edge type."""

from collections.abc import Collection, Hashable, Mapping, Sequence, Set
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple, TypeGuard, cast

import numpy as np
import pandas as pd
from jaxtyping import Bool, Shaped
from scipy import sparse

from ..._inputs import FeaturesLike, GraphLike
from ..._wording import listed, quoted
from ...collective import JaxSparse, from_jax_sparse
from ...preprocessing import to_pandas

if TYPE_CHECKING:
    import networkx as nx

MAX_GUESSED_TYPES = 32
"""More names than this on the edges could be ids, and not types."""
END_NAMES = (("source", "target"), ("from", "to"), ("src", "dst"))


class EdgeList(NamedTuple):
    """Pairs of nodes as the user names them, and perhaps their weights and the names of types."""

    ends: Shaped[np.ndarray, "edges 2"]
    weights: Shaped[np.ndarray, " edges"] | None = None
    types: Shaped[np.ndarray, " edges"] | None = None
    directed: bool = True

    def only(self, kept: Bool[np.ndarray, " edges"]) -> "EdgeList":
        weights = None if self.weights is None else self.weights[kept]
        return EdgeList(self.ends[kept], weights, None, self.directed)


EdgesOfOneType = EdgeList | sparse.csr_array


def is_networkx(graph: GraphLike | FeaturesLike | None) -> TypeGuard["nx.Graph"]:
    return hasattr(type(graph), "is_directed")


def is_by_type(graph: GraphLike) -> TypeGuard[Mapping[Hashable, GraphLike]]:
    """Whether a graph is `{type: edges}`. A networkx graph's `edges` are a mapping too."""
    return isinstance(graph, Mapping) and not isinstance(graph, Set)


def as_several(graph: GraphLike) -> Sequence[GraphLike]:
    """The graphs in a tuple, list or dictionary of them, or else the one graph."""
    if is_by_type(graph):
        return list(graph.values())
    if isinstance(graph, tuple | list) and len(graph) > 0 and all(map(_is_graph, graph)):
        return graph
    return [graph]


def read_edges(
    graph: GraphLike, n: int | None, edge_type: str | None, trained: list[str] | None
) -> tuple[Sequence[EdgesOfOneType], list[str] | None]:
    """The edges of each type, and any names of the types. Those of training are `trained`."""
    if is_by_type(graph):
        return _read_by_type(graph, n, edge_type, trained)
    graphs = as_several(graph)
    if graphs[0] is graph and (is_networkx(graph) or _is_frame(graph)):
        edges = _read(graph, n, edge_type, is_typed=trained is not None)
        if isinstance(edges, EdgeList) and edges.types is not None:
            return split_by_type(edges, edges.types, edge_type, trained)
        return [edges], None
    if edge_type not in ("auto", None) and trained is None:
        raise ValueError(
            f"edge_type={edge_type!r} names an attribute of one networkx graph, or a column of "
            "one data frame."
        )
    return [_read_one_type(each, n, edge_type) for each in graphs], None


def _read_one_type(graph: GraphLike, n: int | None, edge_type: str | None) -> EdgesOfOneType:
    edges = _read(graph, n, edge_type if _is_frame(graph) else None)
    if isinstance(edges, EdgeList) and edges.types is not None and len(set(edges.types)) > 1:
        raise ValueError(
            "Each graph of a tuple or a dictionary is one type of edge, but a frame in it has "
            "several. Pass one frame with all the edges, or drop its column of types."
        )
    return edges


def _read_by_type(
    graphs: Mapping[Hashable, GraphLike],
    n: int | None,
    edge_type: str | None,
    trained: list[str] | None,
) -> tuple[list[EdgesOfOneType], list[str]]:
    by_name = {str(name): graph for name, graph in graphs.items()}
    if not graphs or len(by_name) < len(graphs) or "edge_index" in by_name:
        raise ValueError(
            "A dictionary is read as {type: edges}, with a name of its own for each of one or more "
            f"types, and this one has the keys [{listed(list(graphs))}]. For a graph with "
            "edge_index, pass types.SimpleNamespace(**graph)."
        )
    if edge_type not in ("auto", None) and trained is None:
        raise ValueError(f"The dictionary's keys are the types, so leave out {edge_type=}.")
    for name in graphs:
        if isinstance(name, tuple) and len(name) == 3 and name[0] != name[2]:
            raise ValueError(
                f"The edges {name} join two kinds of node. Number all nodes as the rows of one X, "
                "and give each type of edge a plain name."
            )
    names = _type_names(set(by_name), trained)
    parts = []
    for name in names:
        try:
            parts.append(_read_one_type(by_name.get(name, []), n, None))
        except ValueError as error:
            raise ValueError(f"In {{type: edges}}, under {quoted(name)}: {error}") from None
    return parts, names


def _type_names(found: set[str], trained: list[str] | None) -> list[str]:
    names = trained or sorted(found)
    if unseen := found - set(names):
        raise ValueError(
            f"The graph has edges of type {listed(sorted(unseen))}, but the model was fitted on "
            f"{listed(names)}."
        )
    return names


def _is_frame(graph: GraphLike) -> bool:
    return isinstance(to_pandas(graph), pd.DataFrame)


def _is_graph(value: GraphLike) -> bool:
    """Whether an item of a list is a whole graph, and not one edge."""
    if isinstance(value, tuple | list):
        return not value or isinstance(value[0], tuple | list | np.ndarray)
    return is_networkx(value) or len(getattr(value, "shape", ())) == 2


def _read(
    graph: GraphLike, n: int | None, edge_type: str | None, is_typed: bool = False
) -> EdgesOfOneType:
    if sparse.issparse(graph):
        return sparse.csr_array(graph)
    if isinstance(graph, JaxSparse):
        return from_jax_sparse(graph)
    if is_networkx(graph):
        return _from_networkx(graph, edge_type, is_typed)
    if isinstance(frame := to_pandas(graph), pd.DataFrame):
        return _from_frame(frame, edge_type)
    is_array = hasattr(graph, "__array__")
    edges = np.asarray(graph) if is_array else _listed_edges(graph)
    edges = edges.reshape(0, 2) if edges.size == 0 else edges
    is_square = is_array and edges.shape == (n or len(edges),) * 2
    if is_square and len(edges) > 3:
        return sparse.csr_array(edges)
    if is_array and edges.dtype.kind in "biuf" and (is_square or edges.shape in ((2, 2), (2, 3))):
        raise ValueError(
            f"An array of shape {edges.shape} can be read as a graph in several ways. Pass "
            "graph.tolist() if each row is an edge, graph.T.tolist() if each column is, or a "
            "SciPy sparse matrix if it is an adjacency matrix."
        )
    if edges.ndim == 2 and len(edges) == 2 and edges.shape[1] not in (2, 3):
        edges = edges.T  # PyTorch Geometric's `edge_index`.
    if edges.ndim != 2 or edges.shape[1] not in (2, 3):
        raise ValueError(
            "An edge list has a row for each edge, with its two ends and perhaps a weight, or is "
            f"2 × edges. This graph has shape {edges.shape}{f', and X has {n} rows' if n else ''}."
        )
    return EdgeList(edges[:, :2], edges[:, 2] if edges.shape[1] == 3 else None)


def _listed_edges(graph: GraphLike) -> Shaped[np.ndarray, "..."]:
    """NumPy would take any other object apart item by item, which may never end."""
    is_listed = isinstance(graph, Collection) and not isinstance(graph, str | bytes)
    edges = list(cast(Collection[GraphLike], graph)) if is_listed else []
    if not is_listed or is_by_type(graph) or any(map(_is_whole_graph, edges)):
        raise ValueError(
            "A graph is a SciPy sparse matrix or a BCOO, an edge list, a networkx graph, an object "
            "with edge_index, or a tuple or dictionary with a matrix, edge list or networkx graph "
            f"for each type of edge. This {type(graph).__name__} is none of those."
        )
    return np.asarray(edges, object)


def _is_whole_graph(item: GraphLike) -> bool:
    if isinstance(item, tuple | list):
        return False
    return len(getattr(item, "shape", ())) > 1 or hasattr(item, "edge_index")


def _from_frame(frame: pd.DataFrame, edge_type: str | None) -> EdgeList:
    """Columns go by name. Ends of no usual name are the two columns that are left."""
    if list(frame.columns) == [0, 1, 2] and edge_type in ("auto", None):
        frame = frame.set_axis(["source", "target", "weight"], axis="columns")
    columns = {str(name).strip().lower(): column.to_numpy() for name, column in frame.items()}
    if len(columns) < frame.shape[1]:
        raise ValueError(f"The edges' columns {listed(frame.columns)} need names that differ.")
    is_named = edge_type not in ("auto", None)
    types = columns.pop(str(edge_type).strip().lower() if is_named else "type", None)
    if is_named and types is None:
        raise ValueError(f"The edges have no column {quoted(edge_type)}, which edge_type names.")
    weights = columns.pop("weight", None)
    if len(columns) != 2:
        raise ValueError(
            f"The edges have the columns {listed(frame.columns)}. Keep those of the two ends, and "
            'call a column of weights "weight" and one of edge types "type". Drop any others.'
        )
    pair = next((pair for pair in END_NAMES if set(pair) == set(columns)), columns)
    ends = np.column_stack([columns[name] for name in pair])
    return EdgeList(ends, weights, None if edge_type is None else types)


def _from_networkx(graph: "nx.Graph", edge_type: str | None, is_typed: bool) -> EdgeList:
    edges = np.empty((graph.number_of_edges(), 3), object)
    for row, edge in zip(edges, graph.edges(data="weight"), strict=True):
        row[0], row[1], row[2] = edge
    unweighted = pd.isna(edges[:, 2])
    weights = None if unweighted.all() else np.where(unweighted, 1, edges[:, 2])
    types = None if edge_type is None else _networkx_types(graph, edge_type, is_typed)
    return EdgeList(edges[:, :2], weights, types, graph.is_directed())


def _networkx_types(graph: "nx.Graph", edge_type: str, is_typed: bool) -> np.ndarray | None:
    """The type of each edge, or None if they are all of one kind."""
    is_automatic = edge_type == "auto"
    if is_automatic and not (graph.is_multigraph() or is_typed):
        return None
    found = [value for *_, value in graph.edges(data="type" if is_automatic else edge_type)]
    if is_automatic and graph.is_multigraph() and all(value is None for value in found):
        # networkx numbers parallel edges itself, so only other keys are names.
        found = [None if isinstance(key, Integral) else key for *_, key in graph.edges]
    if is_typed or (found and not is_automatic) or any(value is not None for value in found):
        return np.fromiter(found, object, len(found))
    if others := {key for *_, data in graph.edges(data=True) for key in data} - {"weight"}:
        raise ValueError(
            f"The multigraph's edges have {listed(sorted(others, key=str))}. If one of those holds "
            "their types, name it in edge_type=. Pass edge_type=None to read them all as one type."
        )
    return None


def split_by_type(
    edges: EdgeList, types: np.ndarray, edge_type: str | None, trained: list[str] | None
) -> tuple[list[EdgeList], list[str]]:
    """The edges of each type, and the names of the types."""
    for source, target in edges.ends[pd.isna(types)]:
        attribute = quoted("type" if edge_type == "auto" else edge_type)
        raise ValueError(
            f"The edge from {source} to {target} has no {attribute}. Give every edge a type, or "
            "fit with edge_type=None to read them all as one."
        )
    types = np.array(list(map(str, types)), object)
    names = _type_names(set(types), trained)
    if edge_type == "auto" and trained is None and len(names) > MAX_GUESSED_TYPES:
        raise ValueError(
            f"The edges have {len(names):,} types, which could be ids. Name what holds them in "
            "edge_type= if they are types, or pass edge_type=None to read them all as one."
        )
    return [edges.only(types == name) for name in names], names
