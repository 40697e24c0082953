"""Which members the automatic model fits, for data of each kind and size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from .. import _backend as backend
from .. import fitting, models
from .._backend import Array, Seed, SparseMatrix
from ..features import (
    boost,
    grow_forest,
    relevance_scaling,
    scale_by_penalties,
    select_kernel,
    varying_columns,
    with_kernel_like,
    with_ranks,
)
from ..fitting import Convex, Penalties, Rows
from ..models import Affine, FeatureMap, L2Normalization, Linear, Nystrom, Rules, Standardize
from ._members import (
    Folds,
    Member,
    ValidationRows,
    best_penalties,
    fit_logistic,
    for_search,
    in_folds,
    least_squares,
    on_all_rows,
)


class Effort(NamedTuple):
    """How many folds, landmarks, trees and chains, boosting's rate, and a scale for large data."""

    folds: int
    landmarks: int
    trees: int
    chains: int
    learning_rate: float
    work: float


EFFORTS = {
    "low": Effort(3, 800, 100, 2, 0.3, 0.2),
    "normal": Effort(5, 2500, 300, 4, 0.15, 1),
    "high": Effort(10, 4000, 1000, 8, 0.06, 5),
}
SEARCH_LANDMARKS = 500
L1_RATIO = 0.95


class Members(NamedTuple):
    """Feature maps, and the members that read their output."""

    features: tuple[FeatureMap, ...]
    members: list[Member]


class Training(NamedTuple):
    """What every member is fitted to."""

    rows: Rows
    held_out: Float[np.ndarray, "F n"]
    validation: ValidationRows
    effort: Effort
    seed: Seed


def fit_members(training: Training) -> Iterator[Members]:
    """The members that suit the data, from the quickest."""
    rules = training.rows.rules
    held_out = training.held_out
    effort = training.effort
    rows = training.rows._replace(rules=None)
    n, d = rows.Y.shape
    is_sparse = isinstance(rows.X, SparseMatrix)

    def tuned(name: str, rows: Rows, fitter: Convex = fitting.LOGISTIC) -> list[Member]:
        penalties = best_penalties(rows, held_out, fitter)
        return [fit_logistic(name, rows, held_out, penalties, fitter)[0]]

    penalties = best_penalties(rows, held_out)
    linear, by_fold = fit_logistic("linear", rows, held_out, penalties)
    yield Members((), [linear])
    if len(varying_columns(backend.as_scipy(rows.X), np.asarray(rows.weight))) == 0:
        return

    maps, ranked = with_ranks(rows)
    if maps and not is_sparse:
        yield Members(maps, tuned("linear on ranks", ranked))
    if d <= models.MANY:
        lasso = fitting.convex_named("linear", L1_RATIO)
        yield Members(maps, tuned("sparse linear", ranked, lasso))

    if count := _landmarks(ranked, effort):
        before = maps
        inputs = ranked
        if is_sparse and len(rows.columns) > 1:
            # A few dense columns would otherwise outweigh all the words in a distance.
            before = (scale_by_penalties(rows, penalties),)
            inputs = rows.mapped(before[0])
        features, members = _kernel(training._replace(rows=inputs), count, rules)
        yield Members((*before, *features), members)
        if is_sparse and d <= models.MANY and effort.work >= 1:
            yield _relevant_kernel(training._replace(rows=rows), count, by_fold, linear, penalties)
        # With many labels there is no lasso or boosting, which leaves time for a second kernel.
        if not is_sparse and d > models.MANY and effort.work >= 1:
            to_unit = L2Normalization(backend.as_array(1.0))
            normalised = training._replace(rows=rows.mapped(to_unit))
            features, members = _kernel(normalised, count, rules, " on normalised rows")
            yield Members((to_unit, *features), members)

    # A tree takes longer than in proportion to its rows, and on words much longer.
    cost = (n / 10_000) ** (1.5 if is_sparse else 1.1) * (4 if is_sparse else 1)
    n_trees = int(min(effort.trees, 300 * effort.work / cost))
    at, _, n_sets = training.validation
    for name, randomised in (("extra trees", True), ("random forest", False)) * (n_trees >= 30):
        forest = grow_forest(
            ranked._replace(design=None),
            backend.fold_in(training.seed, randomised),
            n_trees=n_trees,
            randomised=randomised,
            share_of_features=0.3 * (not is_sparse and (randomised or rows.X.shape[1] < 100)),
            n_sets=n_sets,
            validation=at,
        )
        yield Members(maps, [Member(name, *forest)])
    if not is_sparse and n * d <= 1e6 * effort.work and d <= models.MANY:
        depths = {"boosted trees": 4} | ({"shallow boosted trees": 2} if effort.work >= 1 else {})
        for name, depth in depths.items():
            boosted = boost(
                rows._replace(design=None), held_out, effort.learning_rate, depth, training.seed
            )
            yield Members((), [Member(name, *boosted)])


def _landmarks(rows: Rows, effort: Effort) -> int:
    """As many as the memory budget and the effort allow, or none if that is too few to help."""
    n, d = rows.Y.shape
    m = rows.X.shape[1]
    floats = backend.budget() // 4
    limits = floats / (6 * n), (floats / 12) ** 0.5, floats / (8 * m), 1e10 * effort.work / (n * d)
    count = int(min(n, effort.landmarks, *limits))
    return count if count >= min(n, 200) and 8 * count**2 >= m * min(n, 200) else 0


def _selected(
    rows: Rows, count: int, seed: Seed, held_out: Folds | None = None
) -> tuple[Nystrom, Penalties]:
    """A kernel that was chosen with few landmarks, and its penalties."""
    some = for_search(rows)
    held_out = some.search_folds(seed) if held_out is None else held_out
    alone = models.no_parents(some.Y.shape[1], 0)
    kernel, _, penalties = select_kernel(
        fitting.LOGISTIC, alone, some, held_out, {}, min(count, SEARCH_LANDMARKS), seed
    )
    return kernel, penalties


def _kernel(training: Training, count: int, rules: Rules | None, suffix: str = "") -> Members:
    rows, held_out, validation, _, seed = training
    small, penalties = _selected(rows, count, seed)
    kernel, mapped = with_kernel_like(small, rows, count, seed)
    members = [fit_logistic(f"kernel{suffix}", mapped, held_out, penalties)[0]]
    if rules is not None and rules.implies:
        name = f"kernel{suffix} down the hierarchy"
        ruled = mapped._replace(rules=rules)
        members.append(fit_logistic(name, ruled, held_out, best_penalties(ruled, held_out))[0])
    squares = least_squares(mapped, count, validation)
    penalty = squares.best_penalty(held_out[:2])
    powerset = (
        squares.on_all_rows(penalty),
        *backend.device_get(squares.in_folds(held_out, penalty)),
    )
    return Members((kernel,), [*members, Member(f"kernel powerset{suffix}", *powerset)])


def _relevant_kernel(
    training: Training, count: int, by_fold: Linear, linear: Member, of_linear: Penalties
) -> Members:
    """A kernel on features that are scaled by their relevance, which each fold finds for itself."""
    rows, held_out, validation, _, seed = training
    of_kinds = backend.device_get(scale_by_penalties(rows, of_linear)).scale

    def scaled(weights: Array, share: Array | int) -> tuple[Standardize, Rows]:
        scaling = Standardize(
            None, backend.device_get(relevance_scaling(rows, weights, share)).scale * of_kinds
        )
        return scaling, rows.mapped(scaling)

    weights = backend.device_get(by_fold.weights)
    small, penalties = _selected(scaled(weights[0], 1 - held_out[0])[1], count, seed, held_out[:1])
    parts = []
    penalty = None
    for own, fold in zip(weights, held_out[:, None], strict=True):
        mapped = with_kernel_like(small, scaled(own, 1 - fold[0])[1], count, seed)[1]
        squares = least_squares(mapped, count, validation)
        penalty = squares.best_penalty(fold) if penalty is None else penalty
        parts.append(
            (
                in_folds(mapped, fold, penalties)[1],
                *backend.device_get(squares.in_folds(fold, penalty)),
            )
        )
    logits, *of_ridge = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
    assert isinstance(linear.model, Affine)
    assert penalty is not None
    scaling, whole = scaled(linear.model.weights, 1)
    kernel, mapped = with_kernel_like(small, whole, count, seed)
    ridge = least_squares(mapped, count, validation).on_all_rows(penalty)
    regression = Member("kernel on relevant features", on_all_rows(mapped, penalties), logits)
    return Members(
        (scaling, kernel), [regression, Member("powerset on relevant features", ridge, *of_ridge)]
    )
