"""Checking what `fit` is given, and putting the rows in an order of their own."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Float, Int, UInt64
from sklearn.utils import check_array

from ..learning import repeats_by_chance
from ..models import Standardize
from ..preprocessing import Matrix, fit_scaling, shape
from ..solvers import as_array, as_matrix


def checked_weights(sample_weight: object, n: int) -> Float[np.ndarray, " n"]:
    """Row weights as finite numbers that are not negative, and not all zero."""
    if sample_weight is None:
        return np.ones(n)
    weight = check_array(sample_weight, ensure_2d=False, input_name="sample_weight").astype(float)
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


def checked_groups(groups: object, n: int) -> Int[np.ndarray, " n"] | None:
    """A number for each row's group."""
    if groups is None:
        return None
    groups = np.asarray(groups, object)
    if groups.shape != (n,):
        raise ValueError(f"groups has shape {groups.shape}, but X has {n} rows.")
    numbers, names = pd.factorize(groups, sort=True)
    if (numbers < 0).any():
        raise ValueError(f"groups has no value in row {numbers.argmin()}. Give every row a group.")
    if len(names) < 2:
        raise ValueError("groups has one value only, so no group could be held out for tuning.")
    return numbers


class TrainingSet(NamedTuple):
    """Scaled rows in an order of their own, and the scaling."""

    X: Matrix
    Y: Float[np.ndarray, "n d"]
    weight: Float[np.ndarray, " n"]
    groups: Int[np.ndarray, " n"] | None
    scaling: Standardize


def training_set(
    X: Matrix,
    Y: Float[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"],
    groups: Int[np.ndarray, " n"] | None,
    standardize: str | bool,
    mesh: Mesh | None,
) -> TrainingSet:
    """Sort rows by a hash, drop those that teach nothing, and make one weighted row of copies.

    So a fit does not depend on the order of the rows, and a whole-number weight is the same as
    repeats. Rows that are alike by chance, because the features take few values, stay apart.
    Rows with sparse labels stay as they came.
    """
    if scipy.sparse.issparse(Y):
        scaling = fit_scaling(X, weight, standardize, mesh)
        return TrainingSet(scaling.transform(X), Y, weight, groups, scaling)
    hashes = _hash_rows(X, seed=0) + _hash_rows(np.nan_to_num(Y, nan=2), seed=1)
    if groups is not None:
        hashes += _hash_rows(groups[:, None] + 1.0, seed=2)
    useful = np.flatnonzero((weight > 0) & ~np.isnan(Y).all(1))
    if len(useful) == 0:
        raise ValueError("There is nothing to learn from: no row that counts has a known label.")
    order = useful[np.lexsort((weight[useful], hashes[useful]))]
    is_new = np.r_[True, hashes[order][1:] != hashes[order][:-1]]

    def merged(kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return order[kept], np.add.reduceat(weight[order], np.flatnonzero(kept))

    rows, total = merged(is_new)
    distinct = X[rows]
    scaling = fit_scaling(distinct, total, standardize, mesh)
    scaled = scaling.transform(distinct)
    if not is_new.all():
        scaled = scaled[np.cumsum(is_new) - 1]
        kept = is_new | np.asarray(repeats_by_chance(as_matrix(scaled), as_array(Y[order])))
        scaled, (rows, total) = scaled[kept], merged(kept)
    return TrainingSet(scaled, Y[rows], total, None if groups is None else groups[rows], scaling)


def _hash_rows(X: Matrix, seed: int) -> UInt64[np.ndarray, " n"]:
    """A hash of each row, the same for a dense matrix and a sparse one."""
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
