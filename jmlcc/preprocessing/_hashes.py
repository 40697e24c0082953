"""A hash of each row, by which an estimator orders its rows and knows them again."""

import numpy as np
import scipy.sparse
from jaxtyping import UInt64

from ._matrices import Matrix, shape


def hash_rows(X: Matrix, Y: Matrix, groups: np.ndarray | None = None) -> UInt64[np.ndarray, " n"]:
    """It is the same for dense matrices and sparse ones. Model files hold some of these hashes."""
    labels = np.nan_to_num(Y, nan=2) if isinstance(Y, np.ndarray) else Y
    hashes = _hash(X, seed=0) + _hash(labels, seed=1)
    return hashes if groups is None else hashes + _hash(groups[:, None] + 1.0, seed=2)


def _hash(X: Matrix, seed: int) -> UInt64[np.ndarray, " n"]:
    salt = np.random.default_rng(seed).integers(2**63, size=shape(X)[1], dtype=np.uint64) * 2 + 1

    def mixed_bits(values: np.ndarray) -> np.ndarray:
        bits = np.add(values, 0.0, dtype=float).view(np.uint64)
        return bits ^ (bits >> 29)

    if not isinstance(X, np.ndarray):
        return scipy.sparse.csr_array((mixed_bits(X.data), X.indices, X.indptr), X.shape) @ salt
    step = max(1, 2**16 // max(X.shape[1], 1))
    return np.concatenate(
        [mixed_bits(X[row : row + step]) @ salt for row in range(0, len(X), step)]
    )
