"""Checking what `fit` is given, and putting the rows in an order of their own."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Float, Int
from sklearn.utils import check_array

from .._inputs import ColumnLike
from ..fitting import hash_rows, repeats_by_chance
from ..models import Standardize
from ..preprocessing import HostMatrix, Kinds, fit_scaling, group_numbers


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


def checked_groups(groups: ColumnLike | None, n: int) -> Int[np.ndarray, " n"] | None:
    """A number for each row's group."""
    if groups is None:
        return None
    numbers = group_numbers(groups, n)
    if not numbers.any():
        raise ValueError("groups has one value only, so no group could be held out for tuning.")
    return numbers


class TrainingSet(NamedTuple):
    """Scaled rows in an order of their own, the scaling, and each row's place among those given."""

    X: HostMatrix
    Y: Float[np.ndarray, "n d"]
    weight: Float[np.ndarray, " n"]
    groups: Int[np.ndarray, " n"] | None
    scaling: Standardize
    columns: Kinds
    places: Int[np.ndarray, " n"]


def training_set(
    X: HostMatrix,
    Y: Float[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"],
    groups: Int[np.ndarray, " n"] | None,
    standardize: str | bool,
    mesh: Mesh | None,
    kinds: Kinds,
) -> TrainingSet:
    """Sort rows by a hash, drop those that teach nothing, and make one weighted row of copies.

    So a fit does not depend on the order of the rows, and a whole-number weight is the same as
    repeats. Rows that are alike by chance, because the features take few values, stay apart.
    Rows with sparse labels stay as they came.
    """
    if scipy.sparse.issparse(Y):
        scaling, kinds = fit_scaling(X, weight, standardize, mesh, kinds)
        return TrainingSet(
            scaling.transform(X), Y, weight, groups, scaling, kinds, np.arange(len(weight))
        )
    hashes = hash_rows(X, Y, groups)
    useful = np.flatnonzero((weight > 0) & ~np.isnan(Y).all(1))
    if len(useful) == 0:
        raise ValueError("There is nothing to learn from: no row that counts has a known label.")
    order = useful[np.lexsort((weight[useful], hashes[useful]))]
    is_first = np.r_[True, hashes[order][1:] != hashes[order][:-1]]
    places = order[is_first]
    total = np.add.reduceat(weight[order], np.flatnonzero(is_first))
    distinct = X[places]
    scaling, kinds = fit_scaling(distinct, total, standardize, mesh, kinds)
    scaled = scaling.transform(distinct)
    if not is_first.all():
        scaled = scaled[np.cumsum(is_first) - 1]
        is_kept = is_first | np.asarray(repeats_by_chance(scaled, Y[order]))
        scaled = scaled[is_kept]
        places = order[is_kept]
        total = np.add.reduceat(weight[order], np.flatnonzero(is_kept))
    groups = None if groups is None else groups[places]
    return TrainingSet(scaled, Y[places], total, groups, scaling, kinds, places)
