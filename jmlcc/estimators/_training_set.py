"""Checking what `fit` is given, and putting the rows in an order of their own."""

from typing import Any

import numpy as np
import scipy.sparse
from jaxtyping import Float, UInt64
from sklearn.utils import check_array

MAX_PIECES = 20


def checked_weights(sample_weight: Any, n: int) -> Float[np.ndarray, " n"]:
    """Row weights as finite numbers that are not negative, and not all zero."""
    if sample_weight is None:
        return np.ones(n)
    options: dict[str, Any] = {"ensure_2d": False, "dtype": float, "input_name": "sample_weight"}
    weight = check_array(sample_weight, **options)
    if weight.shape != (n,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {n} rows.")
    if (weight < 0).any():
        row = int(weight.argmin())
        raise ValueError(
            f"sample_weight is negative in row {row} ({weight[row]:g}). Use 0 or more."
        )
    if not weight.any():
        raise ValueError("Every sample weight is zero. At least one row must count.")
    return weight


def canonical_rows(
    X: Any, Y: Float[np.ndarray, "n d"], weight: Float[np.ndarray, " n"]
) -> tuple[np.ndarray, Float[np.ndarray, " kept"]]:
    """Which rows to train on, in which order and with which weights.

    Rows are sorted by a hash of their content, and those that teach nothing are dropped. So a fit
    does not depend on the order of the rows, and a whole-number weight is the same as repeats.
    """
    useful = np.flatnonzero((weight > 0) & ~np.isnan(Y).all(1))
    hashes = (_hash_rows(X, seed=0) + _hash_rows(np.nan_to_num(Y, nan=2), seed=1))[useful]
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    total = np.bincount(group, weight[useful])
    pieces = np.ones(len(total), int)
    if len(total) and (total == total.round()).all() and total.max() < 2**53:
        # Counted rows are dealt out again, so that inner folds can share them.
        counts = total.astype(np.int64)
        common = np.gcd.reduce(counts) if len(total) > 100 else 1
        pieces = np.minimum(counts // common, MAX_PIECES)
    return np.repeat(useful[first], pieces), np.repeat(total / pieces, pieces)


def _hash_rows(X: Any, seed: int) -> UInt64[np.ndarray, " n"]:
    """A hash of each row, the same for a dense matrix and a sparse one."""
    salt = np.random.default_rng(seed).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1

    def scrambled(values: np.ndarray) -> np.ndarray:
        bits = (values + 0.0).view(np.uint64)
        return bits ^ (bits >> 29)

    if scipy.sparse.issparse(X):
        return scipy.sparse.csr_array((scrambled(X.data), X.indices, X.indptr), X.shape) @ salt
    step = max(1, 2**20 // max(X.shape[1], 1))
    return np.concatenate([scrambled(X[row : row + step]) @ salt for row in range(0, len(X), step)])
