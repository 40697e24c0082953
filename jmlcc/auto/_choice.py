"""Which members the automatic model fits, for data of each kind and size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import _backend as backend
from .. import features, fitting, models
from .._backend import Seed, SparseMatrix
from ..fitting import Rows
from . import _network, _regressions
from ._members import HeldOut, ListedSets, Member, Members


class Effort(NamedTuple):
    """How much the automatic model fits.

    Attributes:
        epochs: The network's passes over the rows.
        learning_rate: That of boosting.
        work: A factor on the limits that leave out or shrink a member on large data.
    """

    folds: int
    landmarks: int
    trees: int
    chains: int
    epochs: int
    learning_rate: float
    work: float


EFFORTS = {
    "low": Effort(3, landmarks=800, trees=100, chains=2, epochs=40, learning_rate=0.3, work=0.2),
    "normal": Effort(
        5, landmarks=2500, trees=300, chains=4, epochs=100, learning_rate=0.15, work=1
    ),
    "high": Effort(
        10, landmarks=4000, trees=1000, chains=8, epochs=100, learning_rate=0.06, work=5
    ),
}
L1_RATIO = 0.95
FEWEST_TREES = 30


def fit_members(
    rows: Rows, held_out: HeldOut, listed: ListedSets, effort: Effort, seed: Seed
) -> Iterator[Members]:
    """The members that suit the data, from the quickest. They give marginal log-odds."""
    rules = rows.rules
    rows = rows._replace(rules=None)
    is_many = rows.Y.shape[1] > models.MANY
    is_sparse = isinstance(rows.X, SparseMatrix)

    penalties = _regressions.best_penalties(rows, held_out)
    linear, linear_by_fold = _regressions.fit_logistic("linear", rows, held_out, penalties)
    yield Members((), [linear])
    if len(features.varying_columns(backend.as_scipy(rows.X), np.asarray(rows.weight))) == 0:
        return

    to_ranks, ranked = features.with_ranks(rows)
    if to_ranks and not is_sparse and not is_many:
        yield Members(to_ranks, [_regressions.tuned_logistic("linear on ranks", ranked, held_out)])
    if not is_many:
        lasso = fitting.convex_named("linear", L1_RATIO)
        member = _regressions.tuned_logistic("sparse linear", ranked, held_out, lasso)
        yield Members(to_ranks, [member])

    if n_landmarks := _affordable_landmarks(ranked, effort):
        before_kernel = to_ranks
        inputs = ranked
        if is_sparse and len(rows.columns) > 1:
            # A few dense columns would otherwise outweigh all the words in a distance.
            before_kernel = (features.scale_by_penalties(rows, penalties),)
            inputs = rows.mapped(before_kernel[0])
        kernel = _regressions.fit_kernel(inputs, held_out, listed, n_landmarks, rules, seed)
        yield Members((*before_kernel, *kernel.features), kernel.members)
        if is_sparse and not is_many and effort.work >= 1:
            yield _regressions.fit_relevant_kernel(
                rows, held_out, listed, n_landmarks, linear, linear_by_fold, penalties, seed
            )

    for forest in _forests(ranked._replace(design=None), listed, effort, seed):
        yield Members(to_ranks, [forest])
    rows = rows._replace(design=None)
    if not is_sparse and not is_many:
        for boosted in _boosted_trees(rows, held_out, effort, seed):
            yield Members((), [boosted])
    if is_many:
        epochs = min(effort.epochs, _network.affordable_epochs(rows, len(held_out), effort.work))
        if epochs:
            yield Members((), [_network.fit_networks(rows, held_out, epochs, seed)])


def _affordable_landmarks(rows: Rows, effort: Effort) -> int:
    """As many as the memory budget and the effort allow, or none if that is too few to help."""
    n, d = rows.Y.shape
    m = rows.X.shape[1]
    floats = backend.budget() // 4
    within_memory = min(floats / (6 * n), (floats / 12) ** 0.5, floats / (8 * m))
    within_time = 1e10 * effort.work / (n * d)
    count = int(min(n, effort.landmarks, within_memory, within_time))
    fewest = min(n, 200)
    return count if count >= fewest and 8 * count**2 >= m * fewest else 0


def _forests(rows: Rows, listed: ListedSets, effort: Effort, seed: Seed) -> Iterator[Member]:
    n, m = rows.X.shape
    is_sparse = isinstance(rows.X, SparseMatrix)
    # A tree takes longer than in proportion to its rows, and on words much longer.
    cost = 4 * (n / 10_000) ** 1.5 if is_sparse else (n / 10_000) ** 1.1
    n_trees = int(min(effort.trees, 300 * effort.work / cost))
    if n_trees < FEWEST_TREES:
        return
    for name, randomised in ("extra trees", True), ("random forest", False):
        tries_many_features = not is_sparse and (randomised or m < 100)
        forest, logits, of_sets = features.grow_forest(
            rows,
            backend.fold_in(seed, randomised),
            n_trees=n_trees,
            randomised=randomised,
            share_of_features=0.3 if tries_many_features else None,
            n_sets=listed.n_sets,
            validation=listed.validation_rows,
        )
        yield Member(name, forest, logits, of_sets)


def _boosted_trees(rows: Rows, held_out: HeldOut, effort: Effort, seed: Seed) -> Iterator[Member]:
    if rows.Y.size > 1e6 * effort.work:
        return
    depths = {"boosted trees": 4}
    if effort.work >= 1:
        depths["shallow boosted trees"] = 2
    for name, depth in depths.items():
        trees, logits = features.boost(rows, held_out, effort.learning_rate, depth, seed)
        yield Member(name, trees, logits)
