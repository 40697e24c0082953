"""Features that are mostly zero, and the functions that take them and dense features alike."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int

from ._blocks import map_blocks
from ._choice import in_numpy, runs_in_numpy, xp
from ._entries import CHUNK, Chunks, Compressed, Entries, cut_into_chunks
from ._memory import budget
from ._transfer import device_put
from ._types import Array, ArrayOrSparse, PlainModule, SciPySparse, real, shape_of


@runs_in_numpy
class SparseMatrix(PlainModule):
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
        if len(weights) != self.shape[1]:
            raise ValueError(f"X has {self.shape[1]} columns, and the weights {len(weights)} rows.")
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
        return xp.concatenate([product, residuals @ self.dense], axis=1)

    def __abs__(self) -> "SparseMatrix":
        parts = (each.changed(lambda x, *_: abs(x)) for each in (self.rows, self.transposed))
        return SparseMatrix(*parts, dense=abs(self.dense))

    def __pow__(self, power: int) -> "SparseMatrix":
        return SparseMatrix(self.rows**power, self.transposed**power, self.dense**power)


Matrix = Float[Array, "n m"] | SparseMatrix
Features = ArrayOrSparse | SparseMatrix
"""Features as a user may give them."""

DENSE_SHARE = 32
"""JAX multiplies a dense matrix faster than it gathers one entry in so many."""


def sparse(X: ArrayOrSparse, *, shards: int = 1) -> SparseMatrix:
    """Convert a SciPy sparse matrix, so that it can be an argument under `jit` and `vmap`.

    Outside them, every function takes the SciPy matrix itself.
    """
    return device_put(from_scipy(X) if shards == 1 else in_shards(X, shards))


def from_scipy(X: ArrayOrSparse) -> SparseMatrix:
    """A matrix whose products run in SciPy."""
    X = _canonical(X)
    return SparseMatrix(
        Compressed(X),
        Compressed(scipy.sparse.csc_array(X.T)),
        np.zeros((shape_of(X)[0], 0), real()),
    )


def in_shards(X: ArrayOrSparse, shards: int) -> SparseMatrix:
    """A matrix in chunks, not yet placed on any device."""
    n = shape_of(X)[0]
    X = _canonical(X)
    if n % shards:
        raise ValueError(f"{n} rows do not divide into {shards} shards. Pad them with empty rows.")
    parts = split_rows(X, shards)
    transposed = cut_into_chunks([scipy.sparse.csr_array(part.T) for part in parts])
    return SparseMatrix(cut_into_chunks(parts), transposed, np.zeros((n, 0), real()))


def _canonical(X: ArrayOrSparse) -> scipy.sparse.csr_array:
    matrix = scipy.sparse.csr_array(X, dtype=real())
    if not matrix.has_canonical_format:
        matrix = scipy.sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
    return matrix


def scores(X: Matrix, weights: Float[Array, "B m"]) -> Float[Array, "B n"]:
    """`weights @ X.T`, the layout of the solver."""
    return (X @ weights.T).T if isinstance(X, SparseMatrix) else weights @ X.T


def append_columns(X: Matrix, *columns: Float[Array, "n _"]) -> Matrix:
    """`[X, columns]`."""
    if isinstance(X, SparseMatrix):
        return SparseMatrix(X.rows, X.transposed, xp.concatenate([X.dense, *columns], axis=1))
    return xp.concatenate([X, *columns], axis=1)


def last_columns(X: Matrix, count: int) -> Float[Array, "n count"]:
    """The `count` columns that were appended last."""
    return (X.dense if isinstance(X, SparseMatrix) else X)[:, -count:]


def scale_columns(X: Matrix, factors: Float[Array, " m"]) -> Matrix:
    """`X · diag(factors)`."""
    factors = xp.floats(factors)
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
    ones = xp.ones(X.shape[1])
    size = abs(X) @ ones
    size = xp.where(size > 0, size, 1)
    return size * (scale_rows(X, 1 / size) ** 2 @ ones) ** 0.5


def densify(X: Matrix) -> Float[Array, "n m"]:
    """`X` as an array."""
    if not isinstance(X, SparseMatrix):
        return X
    if isinstance(X.rows, Compressed):
        return np.concatenate([X.rows.matrix.toarray(), X.dense], axis=1)
    values, rows, columns = X.rows.coordinates()
    filled = jnp.zeros((X.shape[0], X.transposed.n_rows)).at[rows, columns].add(values)
    return jnp.concatenate([filled, X.dense], axis=1)


def as_scipy(X: Matrix) -> np.ndarray | scipy.sparse.csr_array:
    """Known values as a NumPy array or a SciPy matrix, for another library."""
    if not isinstance(X, SparseMatrix):
        return np.asarray(X)
    entries = X.rows if isinstance(X.rows, Compressed) else X.rows.on_host()
    parts = [entries.matrix, scipy.sparse.csr_array(np.asarray(X.dense))]
    return scipy.sparse.csr_array(scipy.sparse.hstack(parts, format="csr"))


def split_rows(X: scipy.sparse.csr_array, parts: int) -> list[scipy.sparse.csr_array]:
    """Equal runs of rows."""
    size = shape_of(X)[0] // parts
    return [scipy.sparse.csr_array(X[part * size : (part + 1) * size]) for part in range(parts)]


def for_products(X: Matrix) -> Matrix:
    """`X` in the storage whose products are quickest, within a quarter of the memory budget."""
    if not (isinstance(X, SparseMatrix) and isinstance(chunks := X.rows, Chunks)):
        return X
    most = min(DENSE_SHARE * chunks.values.size, budget() // (4 * real().itemsize))
    return densify(X) if chunks.n_shards == 1 and X.shape[0] * X.shape[1] <= most else X


def take_rows(X: Matrix, picked: Int[Array, " b"]) -> Matrix:
    """Some rows of `X`. JAX's fixed shapes cannot hold them sparsely, so there they are dense."""
    if not isinstance(X, SparseMatrix):
        return X[picked]
    if isinstance(X.rows, Compressed):
        rows = from_scipy(X.rows.matrix[np.asarray(picked)])
        return SparseMatrix(rows.rows, rows.transposed, X.dense[picked])
    return map_blocks(lambda block: jax.nn.one_hot(block, len(X.dense)) @ X, picked, size=64)


def take_columns(X: Matrix, places: Int[Array, " k"]) -> Matrix:
    """Some columns, in ascending order. A sparse matrix must have none that were appended."""
    if not isinstance(X, SparseMatrix):
        return X[:, places]
    if isinstance(X.rows, Compressed):
        return from_scipy(X.rows.matrix[:, np.asarray(places)])
    assert isinstance(X.transposed, Chunks)
    kept = xp.mask_of(places, X.shape[1])
    rows = X.rows
    transposed = X.transposed
    number = jnp.maximum(jnp.cumsum(kept) - 1, 0)
    by_row = number[rows.columns], rows.values * kept[rows.columns], rows.row
    by_column = transposed.columns, transposed.values * kept[transposed.row][:, None]
    return SparseMatrix(
        Chunks(*by_row, rows.n_rows, len(places)),
        Chunks(*by_column, number[transposed.row], len(places), rows.n_rows),
        X.dense,
    )


def take_batch(X: Matrix, picked: Int[Array, " b"]) -> tuple[Matrix, Bool[Array, " b"]]:
    """Random rows of `X`, which stay sparse in JAX too, and which of them there was room for.

    A batch has room for twice the entries of as many average rows.
    """
    if not (isinstance(X, SparseMatrix) and isinstance(chunks := X.rows, Chunks)):
        return take_rows(X, picked), picked >= 0
    n, _ = X.shape
    b = len(picked)
    m = chunks.n_columns
    row = (chunks.row + chunks.n_rows * np.arange(chunks.n_shards)[:, None]).ravel()
    first, end = (jnp.searchsorted(row, picked, side=side) for side in ("left", "right"))
    room = min(len(row), 64 + 2 * b * len(row) // n)
    ends = jnp.cumsum(end - first)
    owner = jnp.minimum(jnp.searchsorted(ends, jnp.arange(room), side="right"), b - 1)
    place = jnp.minimum(jnp.arange(room) + (end - ends)[owner], len(row) - 1)
    columns, values = (jnp.hstack(list(each))[:, place] for each in (chunks.columns, chunks.values))
    values = values * (jnp.arange(room) < ends[-1])[None]
    order = jnp.argsort(columns.ravel())
    owners = jnp.tile(owner, CHUNK)
    by_column = owners[order][None, None], values.ravel()[order][None, None]
    transposed = Chunks(*by_column, columns.ravel()[order][None], m, b)
    rows = Chunks(columns[None], values[None], owner[None], b, m)
    return SparseMatrix(rows, transposed, X.dense[picked]), ends <= room


def by_dense_blocks(function: Callable[[Array], Array], X: Matrix, *, size: int) -> Array:
    """`function(densify(X))`. NumPy makes only `size` rows dense at a time."""
    if not in_numpy():
        return function(densify(X))
    rows = np.arange(X.shape[0])
    return map_blocks(lambda block: function(densify(take_rows(X, block))), rows, size=size)


def call_on_host(function: Callable[[Matrix], np.ndarray], X: Matrix, *, width: int) -> Array:
    """Another library's function of the rows, also from within a compiled program."""
    if in_numpy():
        return function(X)
    result = jax.ShapeDtypeStruct((X.shape[0], width), dtype := real())

    def callback(X: Array) -> np.ndarray:
        return function(np.asarray(X)).astype(dtype)

    return jax.pure_callback(callback, result, densify(X), vmap_method="sequential")


def clip_columns(X: Matrix, limits: Float[Array, "2 m"]) -> Matrix:
    """`X` within each column's lowest and highest value. A sparse matrix's zeros stay."""
    low, high = limits
    if not isinstance(X, SparseMatrix):
        return xp.clip(X, low[None], high[None])

    def clip(values: Array, column: Array) -> Array:
        return xp.where(values == 0, 0, xp.clip(values, low[column], high[column]))

    rows = X.rows.changed(lambda values, _, column: clip(values, column))
    transposed = X.transposed.changed(lambda values, column, _: clip(values, column))
    return SparseMatrix(rows, transposed, X.dense)


def sum_columns(ones: scipy.sparse.csr_array, values: Float[Array, "n d"]) -> Float[Array, "n e"]:
    """`values · onesᵀ`, for a SciPy matrix of zeros and ones."""
    if in_numpy():
        return values @ ones.T.astype(values.dtype)
    target, source = ones.nonzero()
    return jax.ops.segment_sum(values.T[source], target, shape_of(ones)[0]).T


def update_rows(
    values: Float[Array, "n e"],
    where: Bool[Array, " n"],
    function: Callable[[Matrix], Array],
    X: Matrix,
) -> Float[Array, "n e"]:
    """`values`, with `function(X)` at some rows. NumPy computes only those, and writes in place."""
    if not in_numpy():
        return jnp.where(where[:, None], function(X), values)
    return xp.write(values, rows := np.flatnonzero(where), function(take_rows(X, rows)))


def cost_of_a_row(X: Features) -> float:
    """What a product with a row costs, counted in dense columns. A sparse entry costs eight."""
    n, m = shape_of(X)
    if isinstance(X, SciPySparse):
        return 8 * scipy.sparse.csr_array(X).nnz / max(n, 1)
    return m
