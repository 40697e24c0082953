"""Split conformal prediction over whole label sets.

A row's list holds every label set that is at least as probable as a threshold, which is a quantile
of `P(true set | x)` on held-out rows. Of all lists with that coverage, these are the shortest on
average if the model is right (Sadinle, Lei and Wasserman 2019), and they keep it if it is not.

The lists differ in length, so this runs on the host.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from ._modes import Mode

FIRST_LENGTH = 8
GROWTH = 8
BLOCK_ENTRIES = 2**24
ROUNDING = 1e-5
"""A log-probability differs by up to this share between two ways of computing it."""


class Lists(NamedTuple):
    """Each row's label sets, most probable first, and whether more may reach the threshold."""

    labels: list[Int[np.ndarray, "_ d"]]
    log_prob: list[Float[np.ndarray, " _"]]
    cut_short: Bool[np.ndarray, " n"]


def fewest_rows(coverage: float) -> int:
    """With `n` held-out rows, even the lowest threshold promises only `n / (n + 1)`."""
    return math.ceil(round(coverage / (1 - coverage), 6))


def threshold(log_probs: Float[np.ndarray, " n"], coverage: float) -> float:
    """The `⌊(n + 1)(1 − coverage)⌋`-th lowest held-out log-probability, or −∞ if there is none.

    A new row's is as likely to take any of the `n + 1` places, so it is at least this often enough.
    """
    place = math.floor(round((len(log_probs) + 1) * (1 - coverage), 6))
    if place < 1:
        return -np.inf
    value = float(np.sort(log_probs)[place - 1])
    return value - ROUNDING * (1 + abs(value))


def lists_above(
    top: Callable[[Int[np.ndarray, " rows"], int], Mode], n: int, d: int, least: float, limit: int
) -> Lists:
    """Each row's label sets with a log-probability of `least` or more, and always its best one.

    `top(rows, k)` gives the `k` best of some rows. It is asked again with a larger `k` for each
    row whose list may go on, until that has `limit` label sets.
    """
    found = Lists([np.zeros((0, d), int)] * n, [np.zeros(0)] * n, np.ones(n, bool))
    k = FIRST_LENGTH
    most = min(limit + 1, 2**d)
    while len(rows := np.flatnonzero(found.cut_short)):
        k = min(k, most)
        size = max(1, BLOCK_ENTRIES // (k * d))
        for some in np.split(rows, range(size, len(rows), size)):
            labels, log_probs, certified = map(np.asarray, top(some, k))
            lengths = np.maximum((log_probs >= least).sum(1), 1)
            # The search proves that nothing was missed, or else too little probability is left.
            left = 1 - np.exp(log_probs, dtype=float).sum(1)
            has_all = (certified & (log_probs[:, -1] < least)) | (k == 2**d)
            has_all |= left + ROUNDING < np.exp(least)
            found.cut_short[some] = ~has_all | (lengths > limit)
            for place, (row, end) in enumerate(zip(some, np.minimum(lengths, limit), strict=True)):
                found.labels[row] = labels[place, :end].astype(np.int8)
                found.log_prob[row] = log_probs[place, :end].astype(float)
        if k == most:
            break
        k *= GROWTH
    return found
