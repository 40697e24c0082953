"""Moments of the rows that a model has learned from, and made-up rows that have those moments.

Dense features are drawn from a Gaussian, whose covariance is a diagonal plus a few factors. Sparse
ones are drawn column by column. No real row is kept.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float

from .. import _backend as backend
from .._backend import Array, Seed, SparseMatrix, xp
from ..solvers import moments
from ._rows import Rows

STAND_INS = 2048
"""A power of two, so that steps of any odd length visit each of the rows once."""
FACTORS = 32


class Moments(NamedTuple):
    """What is kept of some rows. Dense features are in the basis of their `Design`.

    Attributes:
        weight: The total weight of the rows, and `counts` that with which each label was learned.
        factors: `factorsᵀ·factors` is the leading part of the covariance of dense features.
        nonzero: The share of the weight at which each column is not zero, before any centring.
    """

    weight: Float[Array, ""]
    counts: Float[Array, " d"]
    mean: Float[Array, " m"]
    variance: Float[Array, " m"]
    factors: Float[Array, "k m"]
    nonzero: Float[Array, " m"]


def moments_of(rows: Rows, with_factors: bool) -> Moments:
    """Features that lie along their own principal axes need no factors."""
    assert rows.design is not None
    total = rows.weight.sum()
    share = rows.weight / total
    X = rows.design.matrix
    mean, variance = moments(X, rows.weight)
    factors = xp.zeros((0, len(mean)))
    if with_factors and not isinstance(X, SparseMatrix):
        factors = _leading_factors((X - mean[None]) * share[:, None] ** 0.5)
    return Moments(
        weight=total,
        counts=rows.weight @ xp.floats(rows.counts),
        mean=mean,
        variance=variance,
        factors=factors,
        nonzero=share @ (rows.X**0 if isinstance(rows.X, SparseMatrix) else xp.floats(rows.X != 0)),
    )


def pooled(first: Moments, second: Moments) -> Moments:
    """The moments of both sets of rows together."""
    total = first.weight + second.weight
    of_first = first.weight / total
    of_second = second.weight / total
    between = (of_first * of_second) ** 0.5 * (second.mean - first.mean)
    factors = second.factors
    if len(factors):
        parts = [of_first**0.5 * first.factors, of_second**0.5 * factors, between[None]]
        factors = _leading_factors(xp.concatenate(parts))
    return Moments(
        weight=total,
        counts=first.counts + second.counts,
        mean=of_first * first.mean + of_second * second.mean,
        variance=of_first * first.variance + of_second * second.variance + between**2,
        factors=factors,
        nonzero=of_first * first.nonzero + of_second * second.nonzero,
    )


def _leading_factors(spread: Float[Array, "n m"]) -> Float[Array, "k m"]:
    """Nyström's approximation of `spreadᵀ·spread`, after two rounds of subspace iteration."""
    m = spread.shape[1]
    basis = backend.uniform(0, xp.arange(m)[:, None], xp.arange(min(m, FACTORS))[None]) - 0.5
    for _ in range(2):
        basis = xp.linalg.qr(spread.T @ (spread @ basis))[0]
    along = spread @ basis
    variances, axes = xp.eigh(along.T @ along)
    rounding = 1e-6 * variances.sum() + 1e-30
    return (axes / (abs(variances) + rounding)[None] ** 0.5).T @ (along.T @ spread)


def draw_dense(kept: Moments, seed: Seed) -> Float[np.ndarray, "stand_ins m"]:
    """Pairs of opposite rows, so that their mean is exact."""
    random = np.random.default_rng(int(seed))
    k, m = kept.factors.shape
    noise = random.standard_normal((STAND_INS // 2, k + m), np.float32)
    unexplained = np.maximum(kept.variance - (kept.factors**2).sum(0), 0)
    half = noise[:, :k] @ kept.factors + noise[:, k:] * unexplained**0.5
    return np.asarray(kept.mean) + np.vstack([half, -half])


def draw_sparse(kept: Moments, seed: Seed) -> scipy.sparse.csr_array:
    """Each column is filled in its share of the rows. One that is too rare for that stays empty."""
    random = np.random.default_rng(int(seed))
    m = len(kept.mean)
    counts = np.minimum(np.rint(STAND_INS * kept.nonzero).astype(int), STAND_INS)
    column = np.repeat(np.arange(m), counts)
    turn = np.arange(len(column)) - (np.cumsum(counts) - counts)[column]
    first, step = random.integers(STAND_INS, size=(2, m))[:, column]
    row = (first + (2 * step + 1) * turn) % STAND_INS

    nonzero = kept.nonzero[column]
    mean = kept.mean[column] / nonzero
    square = (kept.variance + kept.mean**2)[column] / nonzero
    values = random.normal(mean, np.maximum(square - mean**2, 0) ** 0.5)
    return scipy.sparse.csr_array((values, (row, column)), (STAND_INS, m))
