"""How a scaling follows rows that come after the fit, without changing any earlier row's values."""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float

from ..models import MissingCodes, Standardize
from ._codes import MOST_CODES, find_codes
from ._matrices import HostMatrix

FAR = 20
"""A later code lies at least so many of the first rows' deviations from their mean."""
TOO_FAR = 100
"""Nearer than so many deviations, a value that is no code is always learned from."""
USUAL_IN_SPARSE = 100
"""Within this factor of 1, a sparse column's values are taken for counts or TF-IDF weights."""


class FarValue(NamedTuple):
    """A value of an encoded column, and its distance from the first rows in their deviations."""

    column: int
    value: float
    deviations: float


def with_new_units(
    scaling: Standardize, X: HostMatrix, was_constant: Bool[np.ndarray, " m"]
) -> Standardize:
    """A column that varies for the first time gets the usual size of its changes as its unit."""
    columns = np.flatnonzero(was_constant[: scaling.n_inputs])
    if len(columns) == 0:
        return scaling
    changes = scipy.sparse.csr_array(scaling.transform(X)[:, columns], dtype=float)
    changes.eliminate_zeros()
    # A geometric mean, which a few codes for a missing cell hardly move.
    log_sizes = np.bincount(changes.indices, np.log(abs(changes.data)), len(columns))
    size = np.exp(log_sizes / np.bincount(changes.indices, minlength=len(columns)).clip(1))
    if scaling.sparse:
        size = np.where(abs(np.log(size)) < np.log(USUAL_IN_SPARSE), 1, size)
    scale = np.array(scaling.scale, float)
    scale[columns] *= size
    return dataclasses.replace(scaling, scale=scale)


def with_new_codes(
    scaling: Standardize, X: HostMatrix, weight: Float[np.ndarray, " n"]
) -> Standardize:
    """Values that are codes among these rows, and lie far from the first rows too, become codes."""
    m = scaling.n_inputs
    shift = np.zeros(m) if scaling.shift is None else np.asarray(scaling.shift)[:m]
    codes = scaling.codes or MissingCodes(np.zeros((0, m)), shift, np.zeros(0, int), np.zeros(0))
    has_room = np.isfinite(codes.values).sum(0) < 2 * MOST_CODES
    suspects = has_room & np.isin(np.arange(m), _far_cells(scaling, X, FAR).col)
    found = find_codes(scaling.cleaned(X)[:, :m], weight, suspects) if suspects.any() else None
    if found is None:
        return scaling
    is_far = abs(found.values - shift) > FAR * np.asarray(scaling.scale)[:m]
    values = np.sort(np.vstack([codes.values, np.where(is_far, found.values, np.inf)]), axis=0)
    values = values[np.isfinite(values).any(1)]
    if len(values) == 0:
        return scaling
    fill = np.where(np.isfinite(codes.values).any(0), codes.fill, shift)
    return dataclasses.replace(scaling, codes=dataclasses.replace(codes, values=values, fill=fill))


def overwhelming_value(
    scaling: Standardize, X: HostMatrix, weight: Float[np.ndarray, " n"], earlier_weight: float
) -> FarValue | None:
    """One of a few values so far out in a measurement that they outweigh a tenth of the rows."""
    if scaling.shift is None:
        return None
    far = _far_cells(scaling, X, TOO_FAR)
    pull = np.bincount(far.col, weight[far.row] * abs(far.data), len(scaling.shift))
    for column in np.flatnonzero((pull > earlier_weight / 10) & (np.asarray(scaling.shift) != 0)):
        cells = np.flatnonzero(far.col == column)
        if len(np.unique(far.data[cells])) <= MOST_CODES:
            cell = cells[abs(far.data[cells]).argmax()]
            return FarValue(
                column=int(column),
                value=float(X[far.row[cell], column]),
                deviations=float(abs(far.data[cell])),
            )
    return None


def _far_cells(scaling: Standardize, X: HostMatrix, deviations: float) -> scipy.sparse.coo_array:
    with np.errstate(over="ignore"):
        scaled = scaling.transform(X)
    return scipy.sparse.coo_array(scaled * (abs(scaled) > deviations))
