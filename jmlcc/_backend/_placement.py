"""Putting rows on devices: one device, a mesh, or a mesh that spans several hosts."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from ._choice import in_numpy
from ._entries import Chunks
from ._sparse import Features, Matrix, SparseMatrix, append_columns, from_scipy, in_shards
from ._transfer import device_put
from ._types import Array, ArrayOrSparse, SciPySparse, Tree, is_traced, real, shape_of


def as_array(values: ArrayOrSparse) -> Array:
    """Dense or SciPy sparse values as floats: in NumPy, unless JAX holds them already."""
    if isinstance(values, SciPySparse):
        return scipy.sparse.csr_array(values).toarray().astype(real(), copy=False)
    if isinstance(values, jax.Array) or is_traced(values):
        return jnp.asarray(values, float)
    return np.asarray(values, real())


def as_matrix(X: Features) -> Matrix:
    """Features as the core takes them. Sparse stays sparse."""
    if isinstance(X, SparseMatrix):
        if not (in_numpy() and isinstance(X.rows, Chunks)):
            return X
        return append_columns(from_scipy(X.rows.on_host().matrix), np.asarray(X.dense))
    matrix = from_scipy(X) if isinstance(X, SciPySparse) else as_array(X)
    if len(shape := matrix.shape) != 2:
        raise ValueError(f"X must have a row per example and a column per feature, not {shape}.")
    return matrix


def row_sharding(mesh: Mesh) -> NamedSharding:
    """Rows split over every axis of the mesh, with the rest left to the compiler."""
    automatic = Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))
    return NamedSharding(automatic, PartitionSpec(mesh.axis_names))


def over_hosts(values: ArrayLike, mesh: Mesh | None) -> np.ndarray:
    """Each host's values, stacked along a new first axis."""
    values = np.asarray(values)
    if mesh is None or not mesh.is_multi_process:
        return values[None]
    from jax.experimental import multihost_utils

    # As bytes, since JAX would round float64.
    gathered = multihost_utils.process_allgather(np.frombuffer(values.tobytes(), np.uint8))
    return np.ascontiguousarray(gathered).view(values.dtype).reshape(len(gathered), *values.shape)


def pad_rows(values: Tree, n: int) -> Tree:
    """Append rows of zeros, up to `n` in all."""
    rows, *rest = shape_of(values)

    def padded(values: Array | SciPySparse) -> PyTree:
        if isinstance(values, SciPySparse):
            empty = scipy.sparse.csr_array((n - rows, *rest), dtype=real())
            return scipy.sparse.csr_array(scipy.sparse.vstack([values, empty], format="csr"))
        pad = jnp.pad if isinstance(values, jax.Array) else np.pad
        return pad(values, [(0, n - rows)] + [(0, 0)] * len(rest))

    return values if rows == n else jax.tree.map(padded, values)


def place(mesh: Mesh | None, X: Features) -> Matrix:
    """Features on the backend's device, or split by rows over a mesh.

    Rows of zeros fill the last shard, so a padded row has weight zero. On several hosts, each
    passes only its own rows.
    """
    if mesh is None:
        return as_matrix(X) if in_numpy() else device_put(as_matrix(X))
    if isinstance(X, SparseMatrix):
        raise ValueError("With a mesh, pass the SciPy matrix itself, so that it can be split.")
    if not isinstance(X, SciPySparse):
        return place_column(mesh, as_array(X))
    local = in_shards(pad_rows(X, _local_rows(X, mesh)), len(mesh.local_devices))
    equal = jax.tree.map(
        lambda node: _equalise(node, mesh) if isinstance(node, Chunks) else node,
        local,
        is_leaf=lambda node: isinstance(node, Chunks),
    )
    return jax.tree.map(lambda leaf: _put(leaf, mesh), equal)


def place_column(mesh: Mesh | None, values: Array) -> Array:
    """`place` for any other array with a first axis of rows."""
    if mesh is None:
        return values if in_numpy() else device_put(values)
    return _put(pad_rows(values, _local_rows(values, mesh)), mesh)


def _local_rows(values: ArrayOrSparse, mesh: Mesh) -> int:
    devices = len(mesh.local_devices)
    return int(over_hosts(-(-shape_of(values)[0] // devices) * devices, mesh).max())


def _put(values: Array, mesh: Mesh) -> Array:
    if isinstance(values, jax.Array) and not mesh.is_multi_process:
        return jax.device_put(values, row_sharding(mesh))
    return jax.make_array_from_process_local_data(row_sharding(mesh), np.asarray(values))


def _equalise(chunks: Chunks, mesh: Mesh) -> Chunks:
    """Give every host the same number of chunks."""
    count = chunks.row.shape[1]
    extra = (0, int(over_hosts(count, mesh).max()) - count)
    padded = (
        np.pad(chunks.columns, [(0, 0), (0, 0), extra]),
        np.pad(chunks.values, [(0, 0), (0, 0), extra]),
        np.pad(chunks.row, [(0, 0), extra], constant_values=chunks.n_rows - 1),
    )
    return Chunks(*padded, n_rows=chunks.n_rows, n_columns=chunks.n_columns)
