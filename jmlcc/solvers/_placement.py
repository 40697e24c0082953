"""Putting rows on devices: one device, a mesh, or a mesh that spans several hosts."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from ._arrays import real
from ._blocks import is_processor
from ._entries import Chunks
from ._sparse import Matrix, SparseMatrix, append_columns, from_scipy, in_shards
from ._staging import runs_on_host, to_device, to_host


def as_array(values: Any) -> Any:
    """Dense or SciPy sparse values as floats: in NumPy, unless JAX has to hold them."""
    if any(isinstance(x, jax.Array) and not runs_on_host(x) for x in _leaves(values)):
        return jnp.asarray(values, float)
    return _on_host(values)


def _leaves(values: Any) -> list[Any]:
    return jax.tree.leaves(values) if isinstance(values, list | tuple) else [values]


def _on_host(values: Any) -> np.ndarray:
    return np.asarray(values.toarray() if scipy.sparse.issparse(values) else values, real())


def as_matrix(X: Any) -> Matrix:
    """Features as the core takes them. Sparse stays sparse."""
    if isinstance(X, SparseMatrix):
        if not runs_on_host(X):
            return X
        return append_columns(from_scipy(to_host(X.rows).matrix), to_host(X.dense))
    X = from_scipy(X) if scipy.sparse.issparse(X) else as_array(X)
    if len(X.shape) != 2:
        raise ValueError(f"X must have a row per example and a column per feature, not {X.shape}.")
    return X


def uses_device(mesh: Mesh | None) -> bool:
    """Whether `place` hands data to JAX. If so, padding it to a common size saves compiling."""
    return mesh is not None or not is_processor()


def row_sharding(mesh: Mesh) -> NamedSharding:
    """Rows split over every axis of the mesh, with the rest left to the compiler."""
    automatic = Mesh(mesh.devices, mesh.axis_names, (AxisType.Auto,) * len(mesh.axis_names))
    return NamedSharding(automatic, PartitionSpec(mesh.axis_names))


def over_hosts(values: Any, mesh: Mesh | None) -> np.ndarray:
    """Each host's values, stacked along a new first axis."""
    values = np.asarray(values)
    if mesh is None or not mesh.is_multi_process:
        return values[None]
    # As bytes, since JAX would round float64.
    gathered = multihost_utils.process_allgather(np.frombuffer(values.tobytes(), np.uint8))
    return np.ascontiguousarray(gathered).view(values.dtype).reshape(len(gathered), *values.shape)


def pad_rows(values: Any, n: int) -> Any:
    """Append rows of zeros, up to `n` in all."""
    extra = n - values.shape[0]
    if extra == 0:
        return values
    if scipy.sparse.issparse(values):
        empty = scipy.sparse.csr_array((extra, values.shape[1]), dtype=values.dtype)
        return scipy.sparse.vstack([values, empty], format="csr")
    pad = jnp.pad if isinstance(values, jax.Array) else np.pad
    return pad(values, [(0, extra)] + [(0, 0)] * (values.ndim - 1))


def place(mesh: Mesh | None, X: Any, *columns: Any) -> tuple[Any, ...]:
    """`X` and other per-row arrays as core arrays, split by rows over the mesh if there is one.

    Rows of zeros fill the last shard, so a padded row has weight zero. On several hosts, each
    passes only its own rows.
    """
    if mesh is None:
        placed = as_matrix(X), *map(as_array, columns)
        return to_device(placed) if uses_device(mesh) else placed
    sharding, devices = row_sharding(mesh), len(mesh.local_devices)
    n = int(over_hosts(-(-np.shape(X)[0] // devices) * devices, mesh).max())

    def put(values: Any) -> Array:
        if isinstance(values, jax.Array) and not mesh.is_multi_process:
            return jax.device_put(values, sharding)
        return jax.make_array_from_process_local_data(sharding, np.asarray(values))

    def dense(values: Any) -> Array:
        values = values.astype(float) if isinstance(values, jax.Array) else _on_host(values)
        return put(pad_rows(values, n))

    if isinstance(X, SparseMatrix):
        raise ValueError("With a mesh, pass the SciPy matrix itself, so that it can be split.")
    if scipy.sparse.issparse(X):
        local = in_shards(pad_rows(X, n), devices)
        parts = _equalise(local.rows, mesh), _equalise(local.transposed, mesh), local.dense
        return jax.tree.map(put, SparseMatrix(*parts)), *map(dense, columns)
    return dense(X), *map(dense, columns)


def _equalise(chunks: Any, mesh: Mesh) -> Chunks:
    """Give every host the same number of chunks."""
    count = chunks.row.shape[1]
    extra = (0, int(over_hosts(count, mesh).max()) - count)
    padded: Any = (
        np.pad(chunks.columns, [(0, 0), (0, 0), extra]),
        np.pad(chunks.values, [(0, 0), (0, 0), extra]),
        np.pad(chunks.row, [(0, 0), extra], constant_values=chunks.n_rows - 1),
    )
    return Chunks(*padded, n_rows=chunks.n_rows, n_columns=chunks.n_columns)
