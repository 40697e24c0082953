"""Features that are mostly zero, and the functions that take them and dense features alike."""

from typing import Any

import jax
import numpy as np
import scipy.sparse
from jaxtyping import Array, Float, Int

from ._arrays import QuickModule, namespace, real
from ._blocks import map_blocks
from ._entries import CACHED_COLUMNS, Compressed, Entries, cut_into_chunks
from ._staging import to_device, to_host


class SparseMatrix(QuickModule):
    """Sparse columns, then dense ones. `X @ W` and `R @ X` work as they do for an array.

    Rows lie in `S` equal shards, each with its own transpose, so that a device needs only its own.
    """

    rows: Entries
    transposed: Entries
    dense: Float[Array, "n q"]

    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), self.transposed.n_rows + self.dense.shape[1]

    def __matmul__(self, weights: Float[Array, "m B"]) -> Float[Array, "n B"]:
        if weights.ndim == 1:
            return (self @ weights[:, None])[:, 0]
        m = self.transposed.n_rows
        product = self.rows.times(weights[:m]).reshape(len(self.dense), weights.shape[1])
        return product + self.dense @ weights[m:] if self.dense.shape[1] else product

    def __rmatmul__(self, residuals: Float[Array, "B n"]) -> Float[Array, "B m"]:
        if residuals.ndim == 1:
            return (residuals[None] @ self)[0]
        shards = residuals.T.reshape(self.rows.n_shards, self.rows.n_rows, len(residuals))
        sums = self.transposed.times(shards)
        product = (sums[0] if len(sums) == 1 else sums.sum(0)).T
        if self.dense.shape[1] == 0:
            return product
        return namespace(product).concatenate([product, residuals @ self.dense], axis=1)

    def __abs__(self) -> "SparseMatrix":
        parts = (each.changed(lambda x, *_: abs(x)) for each in (self.rows, self.transposed))
        return SparseMatrix(*parts, dense=abs(self.dense))

    def __pow__(self, power: int) -> "SparseMatrix":
        return SparseMatrix(self.rows**power, self.transposed**power, self.dense**power)


Matrix = Float[Array, "n m"] | SparseMatrix


def sparse(X: Any, *, shards: int = 1) -> SparseMatrix:
    """Convert a SciPy sparse matrix, so that it can be an argument under `jit` and `vmap`.

    Outside them, every function takes the SciPy matrix itself.
    """
    return to_device(from_scipy(X) if shards == 1 else in_shards(X, shards))


def from_scipy(X: Any) -> SparseMatrix:
    """A matrix whose products run in SciPy."""
    X = _canonical(X)
    return SparseMatrix(Compressed(X), Compressed(X.T), namespace().zeros((X.shape[0], 0)))


def in_shards(X: Any, shards: int) -> SparseMatrix:
    """A matrix in chunks, not yet placed on any device."""
    X, n = _canonical(X), X.shape[0]
    if n % shards:
        raise ValueError(f"{n} rows do not divide into {shards} shards. Pad them with empty rows.")
    parts = [X[shard * n // shards : (shard + 1) * n // shards] for shard in range(shards)]
    transposed = cut_into_chunks([part.T.tocsr() for part in parts])
    return SparseMatrix(cut_into_chunks(parts), transposed, namespace().zeros((n, 0)))


def _canonical(X: Any) -> Any:
    X = scipy.sparse.csr_array(X, dtype=real())
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def scores(X: Matrix, weights: Float[Array, "B m"]) -> Float[Array, "B n"]:
    """`weights @ X.T`, the layout of the solver."""
    return (X @ weights.T).T if isinstance(X, SparseMatrix) else weights @ X.T


def append_columns(X: Matrix, *columns: Float[Array, "n _"]) -> Matrix:
    """`[X, columns]`."""
    xp = namespace(X, columns)
    if isinstance(X, SparseMatrix):
        return SparseMatrix(X.rows, X.transposed, xp.concatenate([X.dense, *columns], axis=1))
    return xp.concatenate([X, *columns], axis=1)


def last_columns(X: Matrix, count: int) -> Float[Array, "n count"]:
    """The `count` columns that were appended last."""
    return (X.dense if isinstance(X, SparseMatrix) else X)[:, -count:]


def scale_columns(X: Matrix, factors: Float[Array, " m"]) -> Matrix:
    """`X · diag(factors)`."""
    factors = namespace(X, factors).floats(factors)
    if not isinstance(X, SparseMatrix):
        return X * factors[None]
    return SparseMatrix(
        X.rows.changed(lambda values, _, column: values * factors[column]),
        X.transposed.changed(lambda values, column, _: values * factors[column]),
        X.dense * factors[None, X.transposed.n_rows :],
    )


def scale_rows(X: Matrix, factors: Float[Array, " n"]) -> Matrix:
    """`diag(factors) · X`."""
    if not isinstance(X, SparseMatrix):
        return X * factors[:, None]
    shards = X.rows.n_shards
    first = X.rows.n_rows * np.arange(shards)[:, None, None] if shards > 1 else 0
    return SparseMatrix(
        X.rows.changed(lambda values, row, _: values * factors[first + row]),
        X.transposed.changed(lambda values, _, row: values * factors[first + row]),
        X.dense * factors[:, None],
    )


def row_lengths(X: Matrix) -> Float[Array, " n"]:
    """Each row's Euclidean length, also where the squares of its values are out of range."""
    xp = namespace(X)
    ones = xp.ones(X.shape[1])
    size = abs(X) @ ones
    size = xp.where(size > 0, size, 1)
    return size * (scale_rows(X, 1 / size) ** 2 @ ones) ** 0.5


def densify(X: Matrix) -> Float[Array, "n m"]:
    """`X` as an array."""
    if not isinstance(X, SparseMatrix):
        return X
    if isinstance(X.rows, Compressed):
        return namespace().concatenate([X.rows.matrix.toarray(), X.dense], axis=1)
    xp, (values, rows, columns) = namespace(X), X.rows.coordinates()
    filled = xp.zeros((X.shape[0], X.transposed.n_rows)).at[rows, columns].add(values)
    return xp.concatenate([filled, X.dense], axis=1)


def as_scipy(X: Matrix) -> Any:
    """Known values as a NumPy array or a SciPy matrix, for another library."""
    X = to_host(X)
    if not isinstance(X, SparseMatrix):
        return np.asarray(X)
    entries: Any = X.rows
    return scipy.sparse.hstack([entries.matrix, scipy.sparse.csr_array(X.dense)], format="csr")


def take_rows(X: Matrix, picked: Int[Array | np.ndarray, " b"]) -> Matrix:
    """Some rows of `X`. Chunks cannot be picked from, so their rows come out dense."""
    if not isinstance(X, SparseMatrix):
        return X[picked]
    if isinstance(X.rows, Compressed):
        return append_columns(from_scipy(X.rows.matrix[np.asarray(picked)]), X.dense[picked])

    def rows(block: Int[Array, " b"], X: SparseMatrix) -> Array:
        return jax.nn.one_hot(block, X.shape[0]) @ X

    return map_blocks(rows, picked, X, size=CACHED_COLUMNS)
