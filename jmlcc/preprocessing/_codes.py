"""Finding the values, such as 999 or −1, that stand for a missing cell.

A code lies far beyond all the other values of its column, and is one of only a few there. A far
range of many values is data, and so is a heavy tail that thins out by degrees.
"""

import itertools
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from .._backend import over_hosts
from ..models import MissingCodes
from ._matrices import HostMatrix, shape

GAP = 4
"""Between a code and the other values lies more than this many times their range."""
MOST_CODES = 3
"""So many may lie at each end of a column, as 997, 998 and 999 do in a survey."""
MARKED_ROWS = 5
"""A code in so many rows gets an indicator."""
SUPPORT = 20
"""A code without an indicator is lost, so each of its rows takes this many that speak for it."""
SUPPORT_FOR_COUNTS = 100
"""The same in a column that is mostly zero, where heavy tails are the rule."""
SAMPLE = 256
"""So many rows of a dense matrix clear most of its columns."""


class _Cells(NamedTuple):
    """Some cells of a matrix, each with the weight of its row."""

    column: Int[np.ndarray, " cells"]
    value: Float[np.ndarray, " cells"]
    weight: Float[np.ndarray, " cells"]

    def where(self, kept: Bool[np.ndarray, " cells"]) -> "_Cells":
        return _Cells(self.column[kept], self.value[kept], self.weight[kept])


def find_codes(
    X: HostMatrix,
    weight: Float[np.ndarray, " n"],
    among: Bool[np.ndarray, " m"],
    mesh: Mesh | None = None,
) -> MissingCodes | None:
    """The codes in the columns that `among` picks, if there are any. NaN is passed over."""
    if not weight.all():
        X = X[weight > 0]
        weight = weight[weight > 0]
    if isinstance(X, np.ndarray):
        cells = _outer_cells(X, weight, among, mesh)
    else:
        cells = _stored_cells(X, weight, among)
    values, weights = _extremes(cells, len(among), mesh)
    columns = np.flatnonzero(~np.isnan(values[2]))  # Two values are an indicator.
    if len(columns):
        columns = columns[_far_ends(values[:, columns]).any((0, 1))]
    if len(columns) == 0:
        return None

    total = over_hosts(weight.sum(), mesh).sum()
    one_row = min(1, total / over_hosts(len(weight), mesh).sum())
    values = values[:, columns]
    weights = weights[:, columns]
    picked = scipy.sparse.csr_array(X[:, columns])

    def sums(stored: np.ndarray) -> Float[np.ndarray, " picked"]:
        """The weighted sum of each column, were these the values of its stored cells."""
        matrix = scipy.sparse.csr_array((stored * 1.0, picked.indices, picked.indptr), picked.shape)
        return over_hosts(weight @ matrix, mesh).sum(0)

    known = total - sums(np.isnan(picked.data))
    # Gaps that were filled with the mean are no data, from which a rare value could lie far.
    is_filler = np.isclose(values, sums(np.nan_to_num(picked.data)) / known, rtol=1e-12, atol=0)
    is_code = _most_codes(values, weights * ~is_filler, known - (weights * is_filler).sum(0))
    codes = np.where(is_code, values, np.inf)
    is_data = ~np.isnan(picked.data) & (codes[:, picked.indices] != picked.data).all(0)
    remaining = known - (weights * is_code).sum(0)
    mean = sums(np.where(is_data, picked.data, 0)) / remaining
    is_mostly_zero = sums(is_data) <= remaining / 2
    fill = np.where(is_mostly_zero, 0, mean)

    # A heavy tail has gaps by chance. If the nearest code is g times as far out as the data reach,
    # chance explains that unless many rows reach 1/g as far as the data do.
    reach = np.fmax.reduce(np.where(is_code, 0, abs(values - fill)))
    threshold = reach**2 / abs(codes - fill).min(0)
    support = sums(is_data & (abs(picked.data - fill[picked.indices]) > threshold[picked.indices]))
    # Half a row less, so that rounding in the weights cannot decide.
    is_marked = weights > (MARKED_ROWS - 0.5) * one_row
    lost = (weights * (is_code & ~is_marked)).sum(0)
    is_code &= support >= lost * np.where(is_mostly_zero, SUPPORT_FOR_COUNTS, SUPPORT)
    if not is_code.any():
        return None

    all_codes = np.full((is_code.sum(0).max(), len(among)), np.inf)
    all_codes[:, columns] = np.sort(np.where(is_code, values, np.inf), axis=0)[: len(all_codes)]
    all_fills = np.zeros(len(among))
    all_fills[columns] = fill
    column, place = np.nonzero((is_code & is_marked).T)
    return MissingCodes(all_codes, all_fills, columns[column], values[place, column])


def _outer_cells(
    X: Float[np.ndarray, "n m"], weight: np.ndarray, among: np.ndarray, mesh: Mesh | None
) -> _Cells:
    """The cells near the ends of the columns that may have codes, which a sample shows."""
    size = min(SAMPLE, over_hosts(len(X), mesh).min())
    rows = np.linspace(0, len(X) - 1, size).astype(int)
    sample = np.vstack([X[rows], np.fmin.reduce(X), np.fmax.reduce(X)])
    sample = np.sort(np.vstack(list(over_hosts(sample, mesh))).T)
    steps = np.nan_to_num(np.diff(sample))
    rank = np.c_[np.zeros(len(sample), int), np.cumsum(steps > 0, axis=1)]
    # A value that has three others beyond it is no code.
    low = np.fmax.reduce(np.where(rank <= MOST_CODES, sample, np.nan), axis=1)
    high = np.fmin.reduce(np.where(rank >= rank[:, -1:] - MOST_CODES, sample, np.nan), axis=1)
    # So the data span at least those, and at least the smallest step between two values.
    least_range = np.fmax(high - low, np.where(steps > 0, steps, np.inf).min(1))
    suspects = np.flatnonzero(among & (steps.max(1) > GAP * least_range))
    some = X[:, suspects]
    row, place = np.nonzero((some <= low[suspects]) | (some >= high[suspects]))
    return _Cells(suspects[place], some[row, place], weight[row])


def _stored_cells(X: scipy.sparse.csr_array, weight: np.ndarray, among: np.ndarray) -> _Cells:
    """The stored cells, and one more for all the zeros of each column."""
    n, m = shape(X)
    of_cell = np.repeat(weight, np.diff(X.indptr))
    with_zeros = np.flatnonzero(np.bincount(X.indices, minlength=m) < n)
    of_zeros = weight.sum() - np.bincount(X.indices, of_cell, m)[with_zeros]
    cells = _Cells(
        np.r_[X.indices, with_zeros], np.r_[X.data, 0 * of_zeros], np.r_[of_cell, of_zeros]
    )
    return cells.where(among[cells.column] & ~np.isnan(cells.value))


def _extremes(
    cells: _Cells, m: int, mesh: Mesh | None
) -> tuple[Float[np.ndarray, "8 m"], Float[np.ndarray, "8 m"]]:
    """Each column's four lowest and four highest values, ascending, and the weight of each.

    A column with fewer than eight distinct values ends in NaN.
    """
    values = []
    weights = []
    for extreme, start in [(np.minimum, np.inf), (np.maximum, -np.inf)] * (MOST_CODES + 1):
        value = np.full(m, start)
        extreme.at(value, cells.column, cells.value)
        value = extreme.reduce(over_hosts(value, mesh))
        is_extreme = cells.value == value[cells.column]
        weight = np.bincount(cells.column[is_extreme], cells.weight[is_extreme], m)
        values.append(np.where(value == start, np.nan, value))
        weights.append(over_hosts(weight, mesh).sum(0))
        cells = cells.where(~is_extreme)
    order = np.argsort(values, axis=0)
    return (
        np.take_along_axis(np.array(values), order, axis=0),
        np.take_along_axis(np.array(weights), order, axis=0),
    )


def _far_ends(values: Float[np.ndarray, "8 m"]) -> Bool[np.ndarray, "ways 8 m"]:
    """For each way to cut values off the two ends, those values, if they lie beyond a gap."""
    count = (~np.isnan(values)).sum(0)
    place = np.arange(len(values))[:, None]
    ways = []
    for n_low, n_high in itertools.product(range(MOST_CODES + 1), repeat=2):
        last = np.maximum(count - 1 - n_high, 0)
        low = values[n_low]
        high = np.take_along_axis(values, last[None], axis=0)[0]
        is_cut = ((place < n_low) | (place > last)) & (place < count)
        distance = np.maximum(low - values, values - high)
        # Float32 must be able to tell a code from the data.
        gap = np.maximum(GAP * (high - low), 1e-6 * abs(values))
        ways.append(is_cut & (high > low) & ((distance > gap) | ~is_cut).all(0))
    return np.array(ways)


def _most_codes(
    values: Float[np.ndarray, "8 m"],
    weights: Float[np.ndarray, "8 m"],
    total: Float[np.ndarray, " m"],
) -> Bool[np.ndarray, "8 m"]:
    """Of the ways to cut each column, the one with most codes that takes less than it leaves.

    What it leaves is counted without the column's commonest value, which is often 0.
    """
    ways = _far_ends(values)
    taken = (ways * weights).sum(1)
    left = total - taken - (~ways * weights).max(1)
    # The first way cuts nothing.
    best = (ways.sum(1) * (taken <= left)).argmax(0)
    return np.take_along_axis(ways, best[None, None], axis=0)[0]
