"""The identity of a row, by which a fit orders its rows, finds copies, and knows them again.

A row's hash is a sum over its cells, to which a zero adds nothing. So it is the same however the
matrix is stored. Model files hold hashes from NumPy, which must therefore never change.
"""

from typing import overload

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int, UInt

from .. import _backend as backend
from .._backend import Array, Matrix, SparseMatrix, xp

HostMatrix = np.ndarray | scipy.sparse.csr_array
AnyMatrix = Matrix | HostMatrix


@overload
def hash_rows(
    X: HostMatrix, Y: HostMatrix | None = None, groups: Int[np.ndarray, " n"] | None = None
) -> UInt[np.ndarray, " n"]: ...
@overload
def hash_rows(X: Matrix) -> UInt[Array, " n"]: ...
def hash_rows(
    X: AnyMatrix, Y: AnyMatrix | None = None, groups: Int[np.ndarray, " n"] | None = None
) -> UInt[Array, " n"]:
    """A hash of each row's features, and of its labels and its group where those are given."""
    hashes = _hash(X, seed=0)
    if Y is not None:
        hashes = hashes + _hash(np.nan_to_num(Y, nan=2) if isinstance(Y, np.ndarray) else Y, seed=1)
    if groups is not None:
        hashes = hashes + _hash(groups[:, None] + 1.0, seed=2)
    return hashes


def hash_cells(values: Float[Array, "..."], columns: Int[Array, "..."]) -> UInt[Array, "..."]:
    """32 bits for each value in its column, on either backend."""
    return backend.fold_in(columns, (values.astype("float32") + 0.0).view(np.uint32))


def _hash(X: AnyMatrix, seed: int) -> UInt[Array, " n"]:
    if isinstance(X, scipy.sparse.sparray) or not backend.is_traced(X):
        return _hash_in_numpy(
            X if isinstance(X, scipy.sparse.sparray) else backend.as_scipy(X), seed
        )
    # JAX has no 64-bit integers by default.
    if not isinstance(X, SparseMatrix):
        return (hash_cells(X, xp.arange(X.shape[1])[None]) * (X != 0)).sum(1)
    values, rows, columns = X.rows.coordinates()
    of_cells = hash_cells(values, columns) * (values != 0)
    return xp.segment_sum(of_cells, rows, X.shape[0]) + _hash(X.dense, seed)


def _hash_in_numpy(X: HostMatrix, seed: int) -> UInt[np.ndarray, " n"]:
    n, m = backend.shape_of(X)
    salt = np.random.default_rng(seed).integers(2**63, size=m, dtype=np.uint64) * 2 + 1

    def mixed_bits(values: np.ndarray) -> np.ndarray:
        bits = np.add(values, 0.0, dtype=float).view(np.uint64)
        return bits ^ (bits >> 29)

    if not isinstance(X, np.ndarray):
        return scipy.sparse.csr_array((mixed_bits(X.data), X.indices, X.indptr), X.shape) @ salt
    step = max(1, 2**16 // max(m, 1))
    return np.concatenate([mixed_bits(X[row : row + step]) @ salt for row in range(0, n, step)])
