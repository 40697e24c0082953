"""Ranks as a stage: a measurement counts by its place among the training rows."""

from typing import Any

import numpy as np
from jaxtyping import Array, Float, Int

from ..models import Ranks, with_dense_columns
from ..solvers import Matrix, SparseMatrix, is_traced, namespace, staged, to_host

KNOTS = 65


def fit_ranks(X: Matrix, weight: Float[Array, " n"]) -> Ranks:
    """Each dense column's weighted quantiles, and their ranks, centred and with unit variance.

    Tied values share their mean rank. A column of two values stays an indicator. A sparse matrix's
    columns count as dense if they are over half filled, where that is known.
    """
    filled: Any = np.zeros(0, int)
    if isinstance(X, SparseMatrix) and not is_traced(X, weight):
        entries: Any = to_host(X.rows)
        shares = np.asarray(weight) @ (entries.matrix != 0) / np.asarray(weight).sum()
        filled = np.flatnonzero(shares > 0.5)
    return _fit_ranks(X, weight, filled)


@staged
def _fit_ranks(X: Matrix, weight: Float[Array, " n"], filled: Int[Array, " f"]) -> Ranks:
    xp = namespace(weight)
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
        return None, (knots, (ranks - mean) / scale)

    if len(columns) == 0:
        return Ranks(xp.zeros((0, KNOTS)), xp.zeros((0, KNOTS)), filled)
    _, (knots, ranks) = xp.scan(of_column, None, xp.by_rows(columns))
    return Ranks(knots, ranks, filled)
