"""Which members the automatic model fits, for data of each kind and size."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from ..learning import (
    Heard,
    Judges,
    LeastSquares,
    Rows,
    best_penalty,
    boost,
    first_guess,
    fit_logistic,
    fit_ranks,
    for_search,
    grow_forest,
    in_folds,
    on_all_rows,
    relevance_scaling,
    select_kernel,
    varying_columns,
    with_kernel_like,
)
from ..models import MANY, Directions, FeatureMap, no_parents
from ..solvers import Seed, SparseMatrix, as_array, as_scipy, last_columns, scramble


class Effort(NamedTuple):
    """How many folds, landmarks, trees and chains, boosting's step, and a scale for large data."""

    folds: int
    landmarks: int
    trees: int
    chains: int
    step: float
    work: float


EFFORTS = {
    "low": Effort(3, 800, 100, 2, 0.3, 0.2),
    "normal": Effort(5, 2500, 300, 4, 0.15, 1),
    "high": Effort(10, 4000, 1000, 8, 0.06, 5),
}
SEARCH_LANDMARKS = 500
L1_RATIO = 0.95

Found = tuple[tuple[FeatureMap, ...], list[Heard]]


class Brief(NamedTuple):
    """What every member is fitted to."""

    rows: Rows
    held_out: Float[np.ndarray, "F n"]
    judges: Judges
    effort: Effort
    seed: Seed


def fit_panels(brief: Brief) -> Iterator[Found]:
    """Feature maps, each with the members that read them."""
    rows, held_out, effort = brief.rows._replace(rules=None), brief.held_out, brief.effort
    (n, d), is_sparse = rows.Y.shape, isinstance(rows.X, SparseMatrix)
    linear, by_fold = fit_logistic("linear", rows, held_out)
    yield (), [linear]
    if len(varying_columns(as_scipy(rows.X), np.asarray(rows.weight))) == 0:
        return

    ranks = fit_ranks(rows.X, rows.weight)
    maps = (ranks,) if len(ranks.knots) else ()
    ranked = rows.mapped(ranks) if maps else rows
    if maps and not is_sparse:
        yield maps, [fit_logistic("linear on ranks", ranked, held_out)[0]]
    if d <= MANY:
        lasso = ranked._replace(l1_ratio=as_array(L1_RATIO)).with_features(ranked.X)
        yield maps, [fit_logistic("sparse linear", lasso, held_out)[0]]

    if count := _landmarks(ranked, effort):
        features, heard = _kernel(brief._replace(rows=ranked), count, brief.rows.rules)
        yield (*maps, *features), heard
        if is_sparse and d <= MANY and effort.work >= 1:
            yield _relevant_kernel(brief._replace(rows=rows), count, by_fold, linear)
        # With many labels there is no lasso or boosting, which leaves time for a second kernel.
        if not is_sparse and d > MANY and effort.work >= 1:
            directions = Directions(as_array(1.0))
            turned = brief._replace(rows=rows.mapped(directions))
            features, heard = _kernel(turned, count, brief.rows.rules, " on directions")
            yield (directions, *features), heard

    # A tree takes longer than in proportion to its rows, and on words much longer.
    cost = (n / 10_000) ** (1.5 if is_sparse else 1.1) * (4 if is_sparse else 1)
    n_trees = int(min(effort.trees, 300 * effort.work / cost))
    for name, randomised in ("extra trees", True), ("random forest", False):
        if n_trees >= 30:
            options = {"n_trees": n_trees, "randomised": randomised, "judges": brief.judges}
            options["share_of_features"] = 0.3 * (not is_sparse and (randomised or _is_thin(rows)))
            seed = scramble(brief.seed, randomised)
            yield maps, [Heard(name, *grow_forest(ranked, seed, **options))]
    if not is_sparse and n * d <= 1e6 * effort.work and d <= MANY:
        depths = {"boosted trees": 4} | ({"shallow boosted trees": 2} if effort.work >= 1 else {})
        for name, depth in depths.items():
            yield (), [Heard(name, *boost(rows, held_out, effort.step, depth, brief.seed))]


def _is_thin(rows: Rows) -> bool:
    return rows.X.shape[1] < 100


def _landmarks(rows: Rows, effort: Effort) -> int:
    """As many as the memory budget and the effort allow, or none if that is too few to help."""
    (n, d), m, floats = rows.Y.shape, rows.X.shape[1], rows.memory_budget // 4
    limits = floats / (6 * n), (floats / 12) ** 0.5, floats / (8 * m), 1e10 * effort.work / (n * d)
    count = int(min(n, effort.landmarks, *limits))
    return count if count >= min(n, 200) and 8 * count**2 >= m * min(n, 200) else 0


def _selected(rows: Rows, count: int, seed: Seed, held_out: Any = None) -> tuple[Any, Any]:
    """A kernel that was chosen with few landmarks, and its penalty."""
    some = for_search(rows)
    alone, count = no_parents(some.Y.shape[1], 0), min(count, SEARCH_LANDMARKS)
    found = select_kernel(alone, some, first_guess(some), ["features"], count, seed, held_out)
    return found[0], found[2]


def _kernel(brief: Brief, count: int, rules: Any, suffix: str = "") -> Found:
    rows, held_out, judges, _, seed = brief
    small, penalty = _selected(rows, count, seed)
    kernel, mapped = with_kernel_like(small, rows, count, seed)
    heard = [fit_logistic(f"kernel{suffix}", mapped, held_out, penalty)[0]]
    if rules is not None and rules.implies:
        ruled = mapped._replace(rules=rules)
        penalty = best_penalty(ruled, held_out)
        heard.append(
            fit_logistic(f"kernel{suffix} down the hierarchy", ruled, held_out, penalty)[0]
        )
    squares = LeastSquares(last_columns(mapped.X, count), rows, judges)
    strength = squares.best_penalty(held_out[:2])
    ridge = squares.on_all_rows(strength)
    return (kernel,), [
        *heard,
        Heard(f"kernel powerset{suffix}", ridge, *squares.in_folds(held_out, strength)),
    ]


def _relevant_kernel(brief: Brief, count: int, by_fold: Any, linear: Heard) -> Found:
    """A kernel on features that are scaled by their relevance, which each fold finds for itself."""
    rows, held_out, judges, _, seed = brief

    def scaled(weights: Any, share: Any) -> tuple[Any, Rows]:
        scaling = relevance_scaling(rows, weights, share)
        return scaling, rows.mapped(scaling)

    small, penalty = _selected(
        scaled(by_fold.weights[0], 1 - held_out[0])[1], count, seed, held_out[:1]
    )
    logits, of_ridge, shares, strength = 0, 0, 0, None
    for weights, fold in zip(by_fold.weights, held_out[:, None], strict=True):
        mapped = with_kernel_like(small, scaled(weights, 1 - fold[0])[1], count, seed)[1]
        logits += in_folds(mapped, fold, penalty)[1]
        squares = LeastSquares(last_columns(mapped.X, count), rows, judges)
        strength = strength or squares.best_penalty(fold)
        found = squares.in_folds(fold, strength)
        of_ridge, shares = of_ridge + found[0], shares + found[1]
    scaling, whole = scaled(linear.member.weights, 1)
    kernel, mapped = with_kernel_like(small, whole, count, seed)
    ridge = LeastSquares(last_columns(mapped.X, count), rows, judges).on_all_rows(strength)  # pyright: ignore
    parts: Any = (on_all_rows(mapped, penalty), logits), (ridge, of_ridge, shares)
    names = "kernel on relevant features", "powerset on relevant features"
    return (scaling, kernel), [Heard(name, *x) for name, x in zip(names, parts, strict=True)]
