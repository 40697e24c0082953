"""Graphs as arrays of fixed shape, whose only operation is a sum over each node's neighbours."""

from itertools import count
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from ..solvers._blocks import MEMORY_BUDGET, block_size, map_blocks
from ..solvers._placement import pad_rows, row_sharding
from ..solvers._sparse import CACHED_COLUMNS, Chunks, _cut


class Adjacency(eqx.Module):
    """One relation, as a sparse `[n, n]` matrix with an empty diagonal: `A @ V`, `A.T`, `A**2`."""

    forward: Chunks
    backward: Chunks | None
    mean_weight: Float[Array, ""]

    @property
    def T(self) -> "Adjacency":
        if self.backward is None:
            return self
        return Adjacency(self.backward, self.forward, self.mean_weight)

    def __matmul__(self, values: Float[Array, "n ..."]) -> Float[Array, "n ..."]:
        def product(block: Float[Array, "n b"]) -> Float[Array, "n b"]:
            return self.forward.times(block).reshape(block.shape)

        columns = values.reshape(len(values), -1).astype(float)
        width, chunks = columns.shape[1], self.forward.row.size
        size = block_size(width, chunks, MEMORY_BUDGET, at_most=2 * CACHED_COLUMNS)
        if size >= width:
            return product(columns).reshape(values.shape)
        return map_blocks(lambda block: product(block.T).T, columns.T, size).T.reshape(values.shape)

    def __pow__(self, power: float) -> "Adjacency":
        def raised(chunks: Chunks) -> Chunks:
            values = jnp.where(chunks.values > 0, chunks.values**power, 0)
            return eqx.tree_at(lambda chunks: chunks.values, chunks, values)

        backward = None if self.backward is None else raised(self.backward)
        return Adjacency(raised(self.forward), backward, self.mean_weight**power)


class Graph(eqx.Module):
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


def graph(
    edges: Any,
    *,
    directed: bool | Literal["auto"] = "auto",
    coloured: bool = False,
    mesh: Mesh | None = None,
) -> Graph:
    """Convert a SciPy sparse matrix, so that it can be an argument under `jit` and `vmap`.

    Outside them, every function takes the SciPy matrix itself. Self-loops are dropped.

    Args:
        edges: Entry `i, j` is the weight of the edge from `i` to `j`. A tuple of such matrices
            gives several edge types.
        directed: Whether to keep out- and in-neighbours apart. `"auto"` does unless every matrix is
            symmetric. If not, an edge has the larger weight of its two directions.
        coloured: Also colour the nodes, which node-by-node updates and Gibbs sampling need.
        mesh: Devices to split the nodes over.
    """
    matrices = [_checked(each) for each in (edges if isinstance(edges, tuple | list) else [edges])]
    if len({A.shape for A in matrices}) != 1:
        raise ValueError("A graph needs at least one edge type, and all must have the same nodes.")
    if mesh is not None and mesh.is_multi_process:
        raise ValueError("A graph can be split over the devices of one host, not of several.")
    symmetric = all(map(_is_symmetric, matrices))
    directed = not symmetric if directed == "auto" else bool(directed)
    if not (directed or symmetric):
        matrices = [A.maximum(A.T).tocsr() for A in matrices]

    shards = 1 if mesh is None else mesh.size
    n = matrices[0].shape[0]
    size = -(-n // shards)

    def put(values: Any) -> Array:
        return jax.device_put(values, None if mesh is None else row_sharding(mesh))

    def chunks(A: Any) -> Chunks:
        A = pad_rows(A, size * shards)
        parts = [A] if shards == 1 else [A[i * size : (i + 1) * size] for i in range(shards)]
        return jax.tree.map(put, _cut(parts))

    edge_types = tuple(
        Adjacency(
            chunks(A),
            chunks(A.T.tocsr()) if directed else None,
            jnp.asarray(A.data.mean() if A.nnz else 1, float),
        )
        for A in matrices
    )
    colours = put(pad_rows(_colour(matrices), size * shards)) if coloured else None
    return Graph(edge_types, colours, n)


def as_graph(edges: Any, n: int, **options: Any) -> Graph:
    """`edges` as a `Graph`, checked to have `n` nodes."""
    converted = edges if isinstance(edges, Graph) else graph(edges, **options)
    if converted.n_nodes != n:
        raise ValueError(f"The graph has {converted.n_nodes} nodes, but X has {n} rows.")
    return converted


def _checked(edges: Any) -> Any:
    """A CSR matrix of valid weights, without repeated entries or self-loops."""
    if not scipy.sparse.issparse(edges) or edges.shape[:1] * 2 != edges.shape:
        found = f"{type(edges).__name__} of shape {getattr(edges, 'shape', '?')}"
        raise ValueError(f"A graph is a square SciPy sparse matrix, not a {found}.")
    A: Any = scipy.sparse.csr_array(edges, dtype=jnp.result_type(float))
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


def _is_symmetric(A: Any) -> bool:
    """Freivalds' test, which is much quicker than transposing."""
    probe = np.random.default_rng(0).random(A.shape[0])
    return np.allclose(A @ probe, A.T @ probe, rtol=1e-12, atol=0)


def _colour(matrices: list[Any]) -> Int[np.ndarray, " n"]:
    """Give each node in turn the lowest colour that no neighbour has."""
    linked: Any = scipy.sparse.csr_array(sum(A + A.T for A in matrices))
    colours = np.full(linked.shape[0], -1, np.int32)
    for node, neighbours in enumerate(np.split(linked.indices, linked.indptr[1:-1])):
        taken = set(colours[neighbours].tolist())
        colours[node] = next(colour for colour in count() if colour not in taken)
    return colours
