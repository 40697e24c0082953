"""Gradient-boosted trees, grown for all labels and folds at once.

Each round draws some hundreds of splits at random, and tabulates the rows against them. One matrix
product then gives the gain of every split, at every node of a level, in every tree of the round.

scikit-learn's histogram boosting fits each label and fold by itself. At the same depth and rate it
took 12 times as long on Emotions and 4 times on Yeast, for a log loss that was 5% and 1% higher.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .. import _backend as backend
from .._backend import Array, Seed, xp
from ..fitting import Rows
from ..models import Boosted
from ..solvers import Logistic
from ._forest import joined_trees, varying_columns

SPLITS = 256
MOST_SPLITS = 1024
SPLITS_PER_COLUMN = 4
"""A round draws more splits from a wide table, where most columns may be useless."""
PENALTY = 1.0
LEAST_CURVATURE = 0.1
PATIENCE = 2.0
"""A label stops once steps that add up to this much have brought it no gain out of fold."""
LONGEST = 40.0
"""Or once all its steps add up to this."""


class _Splits(NamedTuple):
    """Tests `x[feature] > threshold`. The first fails at every row, and so leaves a node whole."""

    feature: Int[np.ndarray, " c"]
    threshold: Float[np.ndarray, " c"]
    passed: Float[np.ndarray, "n c"]


@backend.host_step
def boost(
    rows: Rows, held_out: Float[Array, "F n"], learning_rate: float, depth: int, seed: Seed
) -> tuple[Boosted, Float[np.ndarray, "n d"]]:
    """Trees on all the rows, and each row's log-odds from those that grew without its fold.

    Each label keeps as many rounds as give it the least loss out of fold.
    """
    X = np.asfortranarray(backend.densify(rows.X))
    n, d = rows.Y.shape
    weight = np.asarray(rows.weight)
    columns = varying_columns(X, weight)
    # A column that is mostly zero seldom gives the best split.
    odds = np.sqrt((weight > 0) @ (X != 0).astype(backend.real()))[columns].astype(float)
    count = min(max(SPLITS, SPLITS_PER_COLUMN * len(columns)), MOST_SPLITS)
    count = min(count, max(SPLITS, backend.budget() // (16 * n * backend.n_threads())))
    shares = np.vstack([np.ones((1, n), backend.real()), 1 - held_out])

    def draw(number: int) -> _Splits:
        random = np.random.default_rng(backend.fold_in(seed, number))
        feature = random.choice(columns, count, p=odds / odds.sum())
        values = X[:, feature]
        # Groups are numbered by what they hold, so the draw ignores the order of the rows.
        threshold = values[random.choice(by_group, count), np.arange(count)]
        threshold = np.where(threshold < values.max(0), threshold, values.min(0))
        threshold[0] = np.inf
        passed = values > threshold[None]
        # Halfway to the next value, so that no rounding of a row moves it across.
        threshold = threshold / 2 + values.min(0, where=passed, initial=np.inf) / 2
        return _Splits(feature, threshold, passed.astype(backend.real()))

    by_group = np.lexsort((np.asarray(rows.group), weight == 0))[: (weight > 0).sum()]
    Y = np.asarray(rows.Y).T
    counts = (np.asarray(rows.observed) * weight[:, None]).T
    each = 4 * n * len(shares) * (2**depth + 12)
    size = max(
        1, min(-(-d // backend.n_threads()), backend.budget() // backend.n_threads() // each)
    )
    blocks = np.array_split(np.arange(d), -(-d // size))
    found = backend.in_threads(
        lambda at: _grow(Y[at], counts[at], shares, learning_rate, depth, draw), blocks
    )
    intercept, logits = (np.concatenate([block[part] for block in found]) for part in (0, 1))
    grown = [label for block in found for label in block[2]]
    return _assembled(grown, intercept, depth), logits.T


def _grow(
    Y: Float[np.ndarray, "b n"],
    counts: Float[np.ndarray, "b n"],
    shares: Float[np.ndarray, "1+F n"],
    learning_rate: float,
    depth: int,
    draw: Callable[[int], _Splits],
) -> tuple[np.ndarray, np.ndarray, list[list[tuple]]]:
    """Some labels' intercepts, their log-odds out of fold, and their trees on all the rows."""
    weights = counts[:, None] * shares[None]
    rate = (np.vecdot(weights, Y[:, None]) + 0.5) / (weights.sum(2) + 1)
    start = Logistic().intercept(rate.clip(1e-6, 1 - 1e-6)).astype(backend.real())
    logits = np.repeat(start[:, :, None], Y.shape[1], axis=2)
    trees: list[list[tuple]] = [[] for _ in Y]
    best = np.zeros(Y.shape, backend.real())
    least = np.full(len(Y), np.inf)
    kept = np.zeros(len(Y), int)
    for number in range(round(LONGEST / learning_rate)):
        outside = (logits[:, 1:] * (1 - shares[None, 1:])).sum(1)
        loss = np.vecdot(counts, xp.softplus((1 - 2 * Y) * outside))
        better = loss < least * (1 - 1e-3 * learning_rate)
        best[better] = outside[better]
        least[better] = loss[better]
        kept[better] = number
        going = np.flatnonzero((number - kept) * learning_rate < PATIENCE)
        if len(going) == 0:
            break
        splits = draw(number)
        probability = xp.sigmoid(logits[going])
        parts = Y[going, None] - probability, probability * (1 - probability)
        slopes, curvatures = ((weights[going] * part).reshape(-1, Y.shape[1]) for part in parts)
        chosen, values, leaf = _trees(slopes, curvatures, splits.passed, depth)
        values = learning_rate * values.clip(-4, 4)
        logits[going] += np.take_along_axis(values, leaf, axis=1).reshape(probability.shape)
        for label, own, leaves in zip(
            going, chosen[:: len(shares)], values[:: len(shares)], strict=True
        ):
            trees[label].append((splits.feature[own], splits.threshold[own], leaves))
    return (
        np.asarray(start[:, 0]),
        best,
        [own[:count] for own, count in zip(trees, kept, strict=True)],
    )


def _trees(
    slopes: Float[np.ndarray, "P n"],
    curvatures: Float[np.ndarray, "P n"],
    passed: np.ndarray,
    depth: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`P` full trees: their splits level by level, their Newton steps, and each row's leaf."""
    count, n = slopes.shape
    both = np.stack([slopes, curvatures])
    by_split = np.ascontiguousarray(passed.T > 0)
    totals = both.sum(2)[:, :, None, None]
    right = (both @ passed)[:, :, None]
    node = np.zeros((count, n), np.int8)
    chosen = []

    def gain(sums: np.ndarray) -> np.ndarray:
        return np.where(sums[1] < LEAST_CURVATURE, -np.inf, sums[0] ** 2 / (abs(sums[1]) + PENALTY))

    def siblings(whole: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.stack([whole - second, second], axis=3).reshape(2, count, -1, whole.shape[3])

    for level in range(depth):
        gains = gain(right) + gain(totals - right)
        gains[..., 0] = totals[0, ..., 0] ** 2 / (abs(totals[1, ..., 0]) + PENALTY) + 1e-6
        chosen.append(split := gains.argmax(2))
        is_in = node[:, None] == np.arange(2**level, dtype=np.int8)[None, :, None]
        goes_right = is_in & by_split[split]
        node = 2 * node + goes_right.any(1)
        totals = siblings(totals, np.take_along_axis(right, split[None, :, :, None], axis=3))
        if level < depth - 1:
            masked = (both[:, :, None] * goes_right[None]).reshape(-1, n)
            right = siblings(right, (masked @ passed).reshape(right.shape))
    return np.hstack(chosen), totals[0, ..., 0] / (abs(totals[1, ..., 0]) + PENALTY), node


def _assembled(grown: list[list[tuple]], intercept: Float[np.ndarray, " d"], depth: int) -> Boosted:
    """Each label's trees as one model. A first tree of zeros keeps it from being empty."""
    leaves = 2**depth
    blank = (
        np.zeros(leaves - 1, int),
        np.zeros(leaves - 1, backend.real()),
        np.zeros(leaves, backend.real()),
    )
    trees = [blank, *(tree for own in grown for tree in own)]
    nodes = [
        (
            np.r_[feature, np.full(leaves, -1)],
            np.r_[np.nan_to_num(threshold), np.zeros(leaves, backend.real())],
            np.r_[2 + 2 * np.arange(leaves - 1), number * leaves + np.arange(leaves)],
        )
        for number, (feature, threshold, _) in enumerate(trees)
    ]
    label = np.r_[0, np.repeat(np.arange(len(grown)), [len(own) for own in grown])]
    parts = np.concatenate([tree[2] for tree in trees]).astype(backend.real()), label, intercept
    return Boosted(joined_trees(nodes), *parts)
