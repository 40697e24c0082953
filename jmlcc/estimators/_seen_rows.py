"""Recognising rows that a model was trained on, without keeping them."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from jaxtyping import Float, UInt64
from scipy.stats import betabinom

from ._training_set import _hash_rows

MOST_HASHES = 4096


class SeenRows(NamedTuple):
    """A sketch of the training rows.

    Attributes:
        hashes: The lowest hashes of their features and labels. They tell, of any row whose own hash
            is as low, whether it was among them.
        n_rows: How many rows there were.
        n_repeated: How many of those equal another. That is how often a new row will, by chance.
    """

    hashes: UInt64[np.ndarray, " some"]
    n_rows: int
    n_repeated: int

    @classmethod
    def of(cls, X: Any, Y: Float[np.ndarray, "n d"], weight: Float[np.ndarray, " n"]) -> Self:
        counted = (weight > 0) & (scipy.sparse.issparse(Y) or ~np.isnan(Y).all(1))
        hashes, counts = np.unique(_hashes(X, Y)[counted], return_counts=True)
        return cls(hashes[:MOST_HASHES], int(counts.sum()), int(counts[counts > 1].sum()))

    def share_among(self, X: Any, Y: Float[np.ndarray, "n d"]) -> float:
        """The share of these rows that training saw, or 0 if chance would explain it."""
        hashes = _hashes(X, Y)
        if len(self.hashes) == MOST_HASHES:
            hashes = hashes[hashes <= self.hashes[-1]]
        n_seen = int(np.isin(hashes, self.hashes).sum())
        n_single = self.n_rows - self.n_repeated
        by_chance = betabinom.sf(n_seen - 1, len(hashes), self.n_repeated + 1, n_single + 1)
        is_many = n_seen > len(hashes) * (self.n_repeated / self.n_rows + 0.05)
        return n_seen / len(hashes) if is_many and by_chance < 1e-4 else 0


def _hashes(X: Any, Y: Float[np.ndarray, "n d"]) -> UInt64[np.ndarray, " n"]:
    labels = Y if scipy.sparse.issparse(Y) else np.nan_to_num(Y, nan=2)
    return _hash_rows(X, seed=0) + _hash_rows(labels, seed=1)
