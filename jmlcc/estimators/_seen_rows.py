"""Recognising rows that a model was trained on, without keeping them."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, UInt64
from scipy.sparse import csr_array
from scipy.stats import betabinom

from ..fitting import hash_rows
from ..preprocessing import HostMatrix

MOST_HASHES = 4096


class SeenRows(NamedTuple):
    """A sketch of the training rows.

    Attributes:
        hashes: The lowest hashes of their labels and features, rounded to float32. They tell, of
            any row whose own hash is as low, whether it was among them.
        n_rows: How many rows there were.
        n_repeated: How many of those equal another. That is how often a new row will, by chance.
    """

    hashes: UInt64[np.ndarray, " some"]
    n_rows: int
    n_repeated: int

    @classmethod
    def of(cls, X: HostMatrix, Y: HostMatrix, weight: Float[np.ndarray, " n"]) -> Self:
        counted = (weight > 0) & (not isinstance(Y, np.ndarray) or ~np.isnan(Y).all(1))
        hashes, counts = np.unique(hash_rows(_rounded(X), Y)[counted], return_counts=True)
        return cls(hashes[:MOST_HASHES], int(counts.sum()), int(counts[counts > 1].sum()))

    def joined(self, other: Self) -> Self:
        """The sketch of both sets of rows."""
        hashes = np.union1d(self.hashes, other.hashes)
        in_both = len(self.hashes) + len(other.hashes) - len(hashes)
        n_rows = self.n_rows + other.n_rows
        n_repeated = min(n_rows, self.n_repeated + other.n_repeated + 2 * in_both)
        return type(self)(hashes[:MOST_HASHES], n_rows, n_repeated)

    def share_among(self, X: HostMatrix, Y: Float[np.ndarray, "n d"]) -> float:
        """The share of these rows that training saw, or 0 if chance would explain it."""
        # Some files of format 2 hold hashes of features that were not rounded.
        return max(self._share(hash_rows(each, Y)) for each in (_rounded(X), X))

    def _share(self, hashes: UInt64[np.ndarray, " n"]) -> float:
        if len(self.hashes) == MOST_HASHES:
            # A very common row that happens to hash low must not stand for the whole sample.
            hashes = np.unique(hashes[hashes <= self.hashes[-1]])
        n_seen = int(np.isin(hashes, self.hashes).sum())
        n_single = self.n_rows - self.n_repeated
        by_chance = betabinom.sf(n_seen - 1, len(hashes), self.n_repeated + 1, n_single + 1)
        is_many = n_seen > len(hashes) * (self.n_repeated / self.n_rows + 0.05)
        return n_seen / len(hashes) if is_many and by_chance < 1e-4 else 0


def _rounded(X: HostMatrix) -> HostMatrix:
    """The model works in float32, so to it a float32 copy of a row is the same row."""
    return X.astype(np.float32) if isinstance(X, np.ndarray) else csr_array(X, dtype=np.float32)
