"""Ranks as a stage: a measurement counts by its place among the training rows."""

from __future__ import annotations

import numpy as np
from jaxtyping import Float, Int

from .._backend import Array, Matrix, SparseMatrix, as_scipy, host_step, is_traced, step, xp
from ..fitting import Columns, Rows
from ..models import Ranks, apply_features, with_dense_columns

KNOTS = 65


def fit_ranks(X: Matrix, weight: Float[Array, " n"]) -> Ranks:
    """Each dense column's weighted quantiles, and their ranks, centred and with unit variance.

    Tied values share their mean rank. A column of two values stays an indicator. A sparse matrix's
    columns count as dense if they are over half filled, where that is known.
    """
    filled = np.zeros(0, int)
    if isinstance(X, SparseMatrix) and not is_traced(X, weight):
        entries, counts = as_scipy(X)[:, : X.transposed.n_rows], np.asarray(weight)
        filled = np.flatnonzero(counts @ (entries != 0) > counts.sum() / 2)
    return _fit_ranks(X, weight, filled)


@step
def _fit_ranks(X: Matrix, weight: Float[Array, " n"], filled: Int[Array, " f"]) -> Ranks:
    columns = (with_dense_columns(X, filled).dense if isinstance(X, SparseMatrix) else X).T
    share, levels = weight / weight.sum(), xp.floats(xp.linspace(1e-6, 1 - 1e-6, KNOTS))

    def of_column(_: None, values: Float[Array, " n"]) -> tuple[None, tuple[Array, Array]]:
        order = xp.argsort(values)
        ordered, below = values[order], xp.concatenate([xp.zeros(1), xp.cumsum(share[order])])
        knots = ordered[xp.searchsorted(below[1:], levels * below[-1])]
        ranks = sum(below[xp.searchsorted(ordered, knots, side=x)] for x in ("left", "right"))
        found = xp.floats(xp.interp(values, knots, ranks))
        mean = share @ found
        is_indicator = ((knots == knots[0]) | (knots == knots[-1])).all()
        scale = xp.where(is_indicator, 1, (share @ (found - mean) ** 2) ** 0.5 + 1e-30)
        is_constant = knots[0] == knots[-1]
        return None, (knots, xp.where(is_constant, 0, (ranks - mean) / scale))

    if len(columns) == 0:
        return Ranks(xp.zeros((0, KNOTS)), xp.zeros((0, KNOTS)), filled)
    _, (knots, ranks) = xp.scan(of_column, None, xp.ascontiguousarray(columns))
    return Ranks(knots, ranks, filled)


def with_ranks(rows: Rows) -> tuple[tuple[Ranks, ...], Rows]:
    """The feature map, unless no column is dense, and the rows under it."""
    ranks = fit_ranks(rows.X, rows.weight)
    if len(ranks.knots) == 0:
        return (), rows
    return (ranks,), rows.with_features(
        apply_features((ranks,), rows.X), ranked_columns(ranks, rows.columns)
    )


@host_step
def ranked_columns(ranks: Ranks, columns: Columns) -> Columns:
    """The kinds of column under `ranks`, which appends the filled columns of a sparse matrix."""
    if len(ranks.filled) == 0 or len(columns) < 2:
        return {} if len(ranks.filled) else columns
    m, filled = sum(map(len, columns.values())), np.asarray(ranks.filled)
    return {
        kind: np.r_[each, m + np.flatnonzero(np.isin(filled, each))]
        for kind, each in columns.items()
    }
