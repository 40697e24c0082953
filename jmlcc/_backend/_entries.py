"""The entries of a sparse matrix: in SciPy on the host, and in chunks of fixed shape in JAX."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from ._blocks import block_size, bucket, map_blocks, n_threads
from ._choice import is_cpu, runs_in_numpy
from ._types import Array, PlainModule, shape_of

CHUNK = 16
CACHED_COLUMNS = 64
"""Gathering rows much longer than this falls out of a processor's cache."""

Change = Callable[[Array, Array, Array], Array]
"""New values, from the entries' values, rows and columns. Zero must stay zero."""


@runs_in_numpy
class Chunks(PlainModule):
    """The rows of `S` sparse matrices, cut into `C` zero-padded chunks of 16 entries."""

    columns: Int[Array, "S 16 C"]
    values: Float[Array, "S 16 C"]
    row: Int[Array, "S C"]
    n_rows: int = eqx.field(static=True)
    n_columns: int = eqx.field(static=True)

    @property
    def n_shards(self) -> int:
        return len(self.row)

    def times(self, dense: Float[Array, "*S m B"]) -> Float[Array, "S n B"]:
        """Each shard times one dense matrix, or times its own."""
        size = block_size(3 * self.row.size, on_cpu=CACHED_COLUMNS)
        if size >= dense.shape[-1]:
            return self._product(dense)

        # Each column takes a number for every chunk, so they go in blocks.
        def product(columns: Array) -> Array:
            return jnp.moveaxis(self._product(jnp.moveaxis(columns, 0, -1)), -1, 0)

        return jnp.moveaxis(map_blocks(product, jnp.moveaxis(dense, -1, 0), size=size), 0, -1)

    def _product(self, dense: Array) -> Array:
        def one(chunks: Chunks, dense: Float[Array, "m B"]) -> Float[Array, "n B"]:
            sums = sum(
                chunks.values[entry][:, None]
                * jnp.asarray(dense)
                .at[chunks.columns[entry]]
                .get(mode="promise_in_bounds", wrap_negative_indices=False)
                for entry in range(len(chunks.values))
            )
            return jax.ops.segment_sum(sums, chunks.row, self.n_rows, indices_are_sorted=True)

        def every(dense: Array) -> Array:
            if self.n_shards == 1:
                only = jax.tree.map(lambda leaf: leaf[0], self)
                return one(only, dense.reshape(dense.shape[-2:]))[None]
            return jax.vmap(one, (0, 0 if dense.ndim == 3 else None))(self, dense)

        def nothing(dense: Array) -> Array:
            return jnp.zeros((self.n_shards, self.n_rows, dense.shape[-1]), dense.dtype)

        if not is_cpu():
            return every(dense)
        # The condition always holds. Without a branch here, XLA on a CPU fuses the caller's
        # transpose into the gather, which then strides and takes three times as long.
        return jax.lax.cond(self.row[:, 0].min() >= 0, every, nothing, dense)

    def __pow__(self, power: float) -> Chunks:
        return self.changed(lambda values, *_: jnp.where(values != 0, values**power, 0))

    def changed(self, change: Change) -> Chunks:
        return dataclasses.replace(
            self, values=change(self.values, self.row[:, None], self.columns)
        )

    def coordinates(self) -> tuple[Array, Array, Array]:
        """The values, rows and columns of all shards' entries, with zeros among them."""
        rows = self.row + self.n_rows * np.arange(self.n_shards)[:, None]
        rows = rows[:, None] + 0 * self.columns
        return self.values.ravel(), rows.ravel(), self.columns.ravel()

    def on_host(self) -> Compressed:
        values, rows, columns = map(np.asarray, jax.device_get(self).coordinates())
        shape = (self.n_shards * self.n_rows, self.n_columns)
        kept = values != 0
        matrix = scipy.sparse.csr_array((values[kept], (rows[kept], columns[kept])), shape)
        return Compressed(matrix)


@dataclasses.dataclass(frozen=True, eq=False)
class Compressed:
    """A SciPy matrix with the methods of `Chunks`. Its products need no working memory."""

    matrix: scipy.sparse.csr_array | scipy.sparse.csc_array
    n_shards = 1

    @property
    def n_rows(self) -> int:
        return shape_of(self.matrix)[0]

    def times(self, dense: Array) -> Array:
        matrix = self.matrix
        dense = np.asarray(dense).reshape(dense.shape[-2:])
        if matrix.format == "csr" and 8 * matrix.nnz < len(dense) and not dense.flags.c_contiguous:
            # A few rows read few columns, and only their weights are worth copying.
            parts = matrix.data, np.arange(matrix.nnz), matrix.indptr
            return (
                scipy.sparse.csr_array(parts, (self.n_rows, matrix.nnz)) @ dense[matrix.indices]
            )[None]
        dense = np.ascontiguousarray(dense)
        if matrix.format != "csr" or matrix.nnz * dense.shape[1] < 2**23 or n_threads() == 1:
            return (matrix @ dense)[None]

        def product(rows: Int[np.ndarray, " b"]) -> Array:
            starts = matrix.indptr[rows[0] : rows[-1] + 2]
            held = slice(starts[0], starts[-1])
            parts = matrix.data[held], matrix.indices[held], starts - starts[0]
            return scipy.sparse.csr_array(parts, (len(rows), len(dense))) @ dense

        return map_blocks(product, np.arange(self.n_rows), size=-(-self.n_rows // 8))[None]

    def __pow__(self, power: float) -> Compressed:
        return self._with_values(self.matrix.data**power)

    def changed(self, change: Change) -> Compressed:
        return self._with_values(change(*self.coordinates()))

    def _with_values(self, values: Array) -> Compressed:
        matrix = self.matrix
        parts = values, matrix.indices, matrix.indptr
        return Compressed(type(matrix)(parts, matrix.shape))

    def coordinates(self) -> tuple[Array, Array, Array]:
        matrix = self.matrix
        lines = np.repeat(np.arange(len(matrix.indptr) - 1, dtype=np.int32), np.diff(matrix.indptr))
        ends = (lines, matrix.indices) if matrix.format == "csr" else (matrix.indices, lines)
        return matrix.data, ends[0], ends[1]

    def on_device(self) -> Chunks:
        return self._chunks

    @functools.cached_property
    def _chunks(self) -> Chunks:
        return cut_into_chunks([scipy.sparse.csr_array(self.matrix)])


Entries = Chunks | Compressed


def cut_into_chunks(shards: list[scipy.sparse.csr_array]) -> Chunks:
    """CSR matrices of one shape as chunks, in NumPy arrays that are not yet on any device."""
    chunks_per_row = [-(-np.diff(part.indptr) // CHUNK) for part in shards]
    count = bucket(int(max(chunks.sum() for chunks in chunks_per_row)))
    n_rows, n_columns = shape_of(shards[0])
    columns = np.zeros((len(shards), count * CHUNK), np.int32)
    values = np.zeros(columns.shape, shards[0].dtype)
    row = np.full((len(shards), count), n_rows - 1, np.int32)
    for shard, (part, chunks) in enumerate(zip(shards, chunks_per_row, strict=True)):
        row_start = (np.cumsum(chunks) - chunks) * CHUNK - part.indptr[:-1]
        place = np.arange(part.nnz) + np.repeat(row_start, np.diff(part.indptr))
        columns[shard][place] = part.indices
        values[shard][place] = part.data
        row[shard, : chunks.sum()] = np.repeat(np.arange(n_rows), chunks)
    columns, values = (each.reshape(-1, count, CHUNK).mT.copy() for each in (columns, values))
    return Chunks(columns, values, row, n_rows, n_columns)
