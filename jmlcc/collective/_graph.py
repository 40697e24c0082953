"""Graphs as arrays of fixed shape, whose only operation is a sum over each node's neighbours."""

import dataclasses
from collections.abc import Sequence
from itertools import count
from typing import Literal, Protocol, runtime_checkable

import equinox as eqx
import jax
import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Float, Int

from .. import _backend as backend
from .._backend import Array, Compressed, Entries, PlainModule, SciPySparse, Tree, xp

OUTLIER = 100
"""An edge counts towards the usual weight as at most this many times the median."""


@backend.runs_in_numpy
class Adjacency(PlainModule):
    """One relation, as a sparse `[n, n]` matrix with an empty diagonal: `A @ V`, `A.T`, `A**2`.

    `unit` is the weight of a usual edge, which no one edge can move far.
    """

    forward: Entries
    backward: Entries | None
    unit: Float[Array, ""]
    mean_weight: Float[Array, ""]
    totals: tuple[Float[Array, "n 1"], Float[Array, "n 1"]] | None = None
    """The weight out of each node and into it, if that is at hand."""

    @property
    def T(self) -> "Adjacency":
        if self.backward is None:
            return self
        totals = None if self.totals is None else (self.totals[1], self.totals[0])
        return Adjacency(self.backward, self.forward, self.unit, self.mean_weight, totals)

    def __matmul__(self, values: Float[Array, "n ..."]) -> Float[Array, "n ..."]:
        sums = self.forward.times(values.reshape(len(values), -1).astype(backend.real()))
        return sums.reshape(sums.shape[0] * sums.shape[1], *values.shape[1:])

    def __pow__(self, power: float) -> "Adjacency":
        backward = None if self.backward is None else self.backward**power
        return Adjacency(self.forward**power, backward, self.unit**power, self.mean_weight**power)

    def degrees(self) -> Float[Array, "n 1"]:
        """Each node's total weight, in usual edges, and at least 1."""
        nodes = self.forward.n_shards * self.forward.n_rows
        totals = self @ xp.ones((nodes, 1)) if self.totals is None else self.totals[0]
        return xp.maximum(totals / self.unit, 1)

    def into(self, nodes: Int[np.ndarray, " f"] | None) -> "Adjacency":
        """A matrix whose products have only the rows of these nodes. None stands for all."""
        if nodes is None or not isinstance(self.forward, Compressed):
            return self
        return Adjacency(
            Compressed(scipy.sparse.csr_array(self.forward.matrix[nodes])),
            None,
            self.unit,
            self.mean_weight,
        )


@backend.runs_in_numpy
class Graph(PlainModule):
    """A matrix for each edge type, and perhaps a colouring in which no neighbours are alike."""

    edge_types: tuple[Adjacency, ...]
    colours: Int[Array, " n"] | None
    n_nodes: int = eqx.field(static=True)

    @property
    def directed(self) -> bool:
        return self.edge_types[0].backward is not None

    @property
    def relations(self) -> tuple[Adjacency, ...]:
        """Each kind of neighbour: by edge type, and if directed, out- and then in-neighbours."""
        return tuple(way for A in self.edge_types for way in ((A, A.T) if self.directed else (A,)))


@runtime_checkable
class JaxSparse(Protocol):
    """A matrix of `jax.experimental.sparse`, such as a `BCOO`."""

    @property
    def nse(self) -> int: ...

    def todense(self) -> jax.Array: ...


SparseEdges = SciPySparse | JaxSparse
AdjacencyLike = Graph | SparseEdges | Sequence[SparseEdges]
"""A graph as a user may give it to the pure functions."""


def graph(
    edges: SparseEdges | Sequence[SparseEdges],
    *,
    directed: bool | Literal["auto"] = "auto",
    coloured: bool = False,
    mesh: Mesh | None = None,
) -> Graph:
    """Convert a SciPy or JAX sparse matrix, so that it can be an argument under `jit` and `vmap`.

    Outside them, every function takes the matrix itself. Self-loops are dropped.

    Args:
        edges: Entry `i, j` is the weight of the edge from `i` to `j`. A tuple of such matrices
            gives several edge types.
        directed: Whether to keep out- and in-neighbours apart. `"auto"` does unless every matrix is
            symmetric. If not, an edge has the larger weight of its two directions.
        coloured: Also colour the nodes, which node-by-node updates and Gibbs sampling need.
        mesh: Devices to split the nodes over.
    """
    return backend.device_put(_converted(edges, directed, coloured, mesh))


def _converted(
    edges: SparseEdges | Sequence[SparseEdges],
    directed: bool | str,
    coloured: bool,
    mesh: Mesh | None,
) -> Graph:
    matrices = [_checked(each) for each in (edges if isinstance(edges, Sequence) else [edges])]
    if len({A.shape for A in matrices}) != 1:
        raise ValueError("A graph needs at least one edge type, and all must have the same nodes.")
    if mesh is not None and mesh.is_multi_process:
        raise ValueError("A graph can be split over the devices of one host, not of several.")
    symmetric = all(map(_is_symmetric, matrices))
    directed = not symmetric if directed == "auto" else bool(directed)
    if not (directed or symmetric):
        matrices = [scipy.sparse.csr_array(A.maximum(A.T)) for A in matrices]

    shards = 1 if mesh is None else mesh.size
    n = backend.shape_of(matrices[0])[0]
    size = -(-n // shards)

    def put(values: Tree) -> Tree:
        return values if mesh is None else jax.device_put(values, backend.row_sharding(mesh))

    def entries(A: scipy.sparse.csr_array) -> Entries:
        if mesh is None:
            return Compressed(A)
        return put(
            backend.cut_into_chunks(backend.split_rows(backend.pad_rows(A, size * shards), shards))
        )

    def adjacency(A: scipy.sparse.csr_array) -> Adjacency:
        weights = A.data if A.nnz else np.ones(1, backend.real())
        # A median of some of the edges is quicker, and does as well.
        unit = np.minimum(weights, OUTLIER * np.median(weights[:: 1 + len(weights) // 10**5]))
        out = A @ np.ones((n, 1), backend.real())
        into = A.T @ np.ones((n, 1), backend.real()) if directed else out
        return Adjacency(
            entries(A),
            entries(scipy.sparse.csr_array(A.T)) if directed else None,
            np.asarray(unit.mean(dtype=float), backend.real()),
            np.asarray(weights.mean(dtype=float), backend.real()),
            (put(backend.pad_rows(out, size * shards)), put(backend.pad_rows(into, size * shards))),
        )

    colours = put(backend.pad_rows(_colour(matrices), size * shards)) if coloured else None
    converted = Graph(tuple(map(adjacency, matrices)), colours, n)
    return converted if backend.in_numpy() else backend.device_put(converted)


def as_graph(
    edges: AdjacencyLike,
    n: int,
    directed: bool | str = "auto",
    coloured: bool = False,
    mesh: Mesh | None = None,
) -> Graph:
    """`edges` as a `Graph`, checked to have `n` nodes."""
    converted = edges if isinstance(edges, Graph) else _converted(edges, directed, coloured, mesh)
    if converted.n_nodes != n:
        raise ValueError(f"The graph has {converted.n_nodes} nodes, but X has {n} rows.")
    return converted


def in_mean_edges(graph: Graph) -> Graph:
    """The same graph with its mean weight as the unit, as a model with `mean_edges` measures it."""
    edge_types = tuple(dataclasses.replace(A, unit=A.mean_weight) for A in graph.edge_types)
    return dataclasses.replace(graph, edge_types=edge_types)


def from_jax_sparse(matrix: JaxSparse) -> scipy.sparse.csr_array:
    """A `BCOO` or a `BCSR` in SciPy."""
    from jax.experimental.sparse import BCOO, BCSR

    entries = matrix.to_bcoo() if isinstance(matrix, BCSR) else matrix
    if not isinstance(entries, BCOO) or (entries.ndim, entries.n_sparse) != (2, 2):
        raise ValueError(f"A graph in JAX is a BCOO or BCSR with two sparse axes, not {matrix}.")
    if backend.is_traced(entries):
        raise ValueError("Convert a graph by collective.graph before jit or vmap, and not within.")
    ends = np.asarray(entries.indices)
    # Padding lies outside the shape.
    is_entry = (ends < np.array(entries.shape)).all(1)
    weights = np.asarray(entries.data, float)[is_entry]
    return scipy.sparse.csr_array((weights, tuple(ends[is_entry].T)), entries.shape)


def _checked(edges: SparseEdges) -> scipy.sparse.csr_array:
    """A CSR matrix of valid weights, without repeated entries or self-loops."""
    if isinstance(edges, JaxSparse):
        edges = from_jax_sparse(edges)
    shape = getattr(edges, "shape", ())
    if not isinstance(edges, SciPySparse) or shape[:1] * 2 != shape:
        found = type(edges).__name__ + (f" of shape {shape}" if shape else "")
        raise ValueError(f"A graph is a square SciPy sparse matrix or BCOO, not a {found}.")
    A = scipy.sparse.csr_array(edges, dtype=backend.real())
    if not 0 <= A.data.min(initial=0) <= A.data.max(initial=0) < np.inf:
        A = A.tocoo()
        bad = np.argmin((A.data >= 0) & (A.data < np.inf))
        raise ValueError(
            f"The edge from node {A.row[bad]} to node {A.col[bad]} has weight {A.data[bad]:g}. "
            "A weight must be finite, and not negative."
        )
    if A.has_canonical_format and A.data.all() and not A.diagonal().any():
        return A
    A = A.tocoo()
    kept = (A.row != A.col) & (A.data > 0)
    return scipy.sparse.csr_array((A.data[kept], (A.row[kept], A.col[kept])), A.shape)


def _is_symmetric(A: scipy.sparse.csr_array) -> bool:
    """Freivalds' test, which is much quicker than transposing."""
    probe = np.random.default_rng(0).random(backend.shape_of(A)[0])
    return np.allclose(A @ probe, A.T @ probe, rtol=1e-12, atol=0)


def _colour(matrices: list[scipy.sparse.csr_array]) -> Int[np.ndarray, " n"]:
    """Give each node in turn the lowest colour that no neighbour has."""
    linked = scipy.sparse.csr_array(sum(A + A.T for A in matrices))
    colours = np.full(backend.shape_of(linked)[0], -1, np.int32)
    for node, neighbours in enumerate(np.split(linked.indices, linked.indptr[1:-1])):
        taken = set(colours[neighbours].tolist())
        colours[node] = next(colour for colour in count() if colour not in taken)
    return colours
