"""A sparse matrix whose products are gathers and sorted sums, of fixed shape on any device."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, Float, Int

from ._blocks import MEMORY_BUDGET, block_size, bucket, map_blocks

CHUNK = 16
CACHED_COLUMNS = 64
"""Gathering rows much longer than this falls out of a processor's cache."""


class Chunks(eqx.Module):
    """The rows of `S` sparse matrices, cut into `C` zero-padded chunks of 16 entries."""

    columns: Int[Array, "S 16 C"]
    values: Float[Array, "S 16 C"]
    row: Int[Array, "S C"]
    n_rows: int = eqx.field(static=True)

    def times(self, dense: Float[Array, "*S m B"]) -> Float[Array, "S n B"]:
        """Each shard times one dense matrix, or times its own."""

        def one(chunks: Chunks, dense: Float[Array, "m B"]) -> Float[Array, "n B"]:
            sums = sum(
                chunks.values[entry][:, None]
                * dense.at[chunks.columns[entry]].get(
                    mode="promise_in_bounds", wrap_negative_indices=False
                )
                for entry in range(CHUNK)
            )
            return jax.ops.segment_sum(sums, chunks.row, self.n_rows, indices_are_sorted=True)

        def every(dense: Array) -> Array:
            if len(self.row) == 1:
                only = jax.tree.map(lambda leaf: leaf[0], self)
                return one(only, dense.reshape(dense.shape[-2:]))[None]
            return jax.vmap(one, (0, 0 if dense.ndim == 3 else None))(self, dense)

        def nothing(dense: Array) -> Array:
            return jnp.zeros((len(self.row), self.n_rows, dense.shape[-1]), dense.dtype)

        # The condition always holds. Without a branch here, XLA on a CPU fuses the caller's
        # transpose into the gather, which then strides and takes three times as long.
        return jax.lax.cond(self.row[:, 0].min() >= 0, every, nothing, dense)


class SparseMatrix(eqx.Module):
    """Sparse columns, then dense ones. `X @ W` and `R @ X` work as they do for an array.

    Rows lie in `S` equal shards, each with its own transpose, so that a device needs only its own.
    """

    rows: Chunks
    transposed: Chunks
    dense: Float[Array, "n q"]

    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), self.transposed.n_rows + self.dense.shape[1]

    @property
    def n_chunks(self) -> int:
        return len(self.rows.row) * max(self.rows.row.shape[1], self.transposed.row.shape[1])

    def __matmul__(self, weights: Float[Array, "m B"]) -> Float[Array, "n B"]:
        if weights.ndim == 1:
            return (self @ weights[:, None])[:, 0]
        return self.scores(weights.T).T

    def scores(self, weights: Float[Array, "B m"]) -> Float[Array, "B n"]:
        """`weights @ X.T`, the layout of the solver."""

        def product(block: Float[Array, "b m"]) -> Float[Array, "b n"]:
            return self.rows.times(block.T).reshape(-1, len(block)).T

        m = self.transposed.n_rows
        sparse_part = map_blocks(product, weights[:, :m], self._block_size(len(weights)))
        return sparse_part + weights[:, m:] @ self.dense.T

    def __rmatmul__(self, residuals: Float[Array, "B n"]) -> Float[Array, "B m"]:
        if residuals.ndim == 1:
            return (residuals[None] @ self)[0]

        def product(block: Float[Array, "b n"]) -> Float[Array, "b m"]:
            shards = block.T.reshape(-1, self.rows.n_rows, len(block))
            return self.transposed.times(shards).sum(0).T

        sparse_part = map_blocks(product, residuals, self._block_size(len(residuals)))
        return jnp.concatenate([sparse_part, residuals @ self.dense], axis=1)

    def __pow__(self, power: int) -> "SparseMatrix":
        return eqx.tree_at(
            lambda X: (X.rows.values, X.transposed.values, X.dense),
            self,
            replace_fn=lambda values: values**power,
        )

    def _block_size(self, count: int) -> int:
        return block_size(count, self.n_chunks, MEMORY_BUDGET, at_most=CACHED_COLUMNS)


Matrix = Float[Array, "n m"] | SparseMatrix


def sparse(X: Any, *, shards: int = 1) -> SparseMatrix:
    """Convert a SciPy sparse matrix, so that it can be an argument under `jit` and `vmap`.

    Outside them, every function takes the SciPy matrix itself.
    """
    return jax.tree.map(jnp.asarray, sparse_on_host(X, shards))


def sparse_on_host(X: Any, shards: int) -> SparseMatrix:
    """A `SparseMatrix` of NumPy arrays, not yet placed on any device."""
    X = scipy.sparse.csr_array(X, dtype=jnp.result_type(float), copy=True)
    X.sum_duplicates()
    n = X.shape[0]
    if n % shards:
        raise ValueError(f"{n} rows do not divide into {shards} shards. Pad them with empty rows.")
    parts = [X[shard * n // shards : (shard + 1) * n // shards] for shard in range(shards)]
    no_columns: Any = np.zeros((n, 0), X.dtype)
    return SparseMatrix(_cut(parts), _cut([part.T.tocsr() for part in parts]), no_columns)


def _cut(parts: list[Any]) -> Chunks:
    chunks_per_row = [-(-np.diff(part.indptr) // CHUNK) for part in parts]
    count = bucket(int(max(chunks.sum() for chunks in chunks_per_row)))
    n_rows = parts[0].shape[0]
    columns: Any = np.zeros((len(parts), count * CHUNK), np.int32)
    values: Any = np.zeros(columns.shape, parts[0].dtype)
    row: Any = np.full((len(parts), count), n_rows - 1, np.int32)
    for shard, (part, chunks) in enumerate(zip(parts, chunks_per_row, strict=True)):
        row_start = (np.cumsum(chunks) - chunks) * CHUNK - part.indptr[:-1]
        place = np.arange(part.nnz) + np.repeat(row_start, np.diff(part.indptr))
        columns[shard][place], values[shard][place] = part.indices, part.data
        row[shard, : chunks.sum()] = np.repeat(np.arange(n_rows), chunks)
    columns, values = (each.reshape(-1, count, CHUNK).mT.copy() for each in (columns, values))
    return Chunks(columns, values, row, n_rows)


def scores(X: Matrix, weights: Float[Array, "B m"]) -> Float[Array, "B n"]:
    """`weights @ X.T` for either kind of matrix."""
    return X.scores(weights) if isinstance(X, SparseMatrix) else weights @ X.T


def append_columns(X: Matrix, *columns: Float[Array, "n _"]) -> Matrix:
    """`[X, columns]` for either kind of matrix."""
    if isinstance(X, SparseMatrix):
        return SparseMatrix(X.rows, X.transposed, jnp.concatenate([X.dense, *columns], axis=1))
    return jnp.concatenate([X, *columns], axis=1)


def last_columns(X: Matrix, count: int) -> Float[Array, "n count"]:
    """The `count` columns that were appended last."""
    return (X.dense if isinstance(X, SparseMatrix) else X)[:, -count:]


def scale_columns(X: Matrix, factors: Float[Array, " m"]) -> Matrix:
    """`X · diag(factors)` for either kind of matrix."""
    if not isinstance(X, SparseMatrix):
        return X * factors[None]
    return eqx.tree_at(
        lambda X: (X.rows.values, X.transposed.values, X.dense),
        X,
        (
            X.rows.values * factors[X.rows.columns],
            X.transposed.values * factors[X.transposed.row][:, None],
            X.dense * factors[None, X.transposed.n_rows :],
        ),
    )


def take_rows(X: Matrix, picked: Int[Array, " b"]) -> Float[Array, "b m"]:
    """Some rows of either kind of matrix, as a dense array."""
    if not isinstance(X, SparseMatrix):
        return X[picked]
    return map_blocks(lambda block: jax.nn.one_hot(block, X.shape[0]) @ X, picked, CACHED_COLUMNS)
