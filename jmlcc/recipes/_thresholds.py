"""Thresholds for micro-F1 and macro-F1, from a recipe's probabilities out of fold."""

from collections.abc import Callable

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from .. import _backend as backend
from .._backend import Array, ArrayOrSparse, SciPySparse
from ..auto import Recipe
from ..collective import CollectiveModel, Inference
from ..fitting import Thresholds, deal_folds, find_groups, tune_thresholds
from ..inference import marginals
from ..models import Model

THRESHOLD_FOLDS = 3


def thresholds_by_folds(
    predict: Callable[[Bool[np.ndarray, " n"]], ArrayLike],
    held_out: Float[Array, "F n"],
    Y: Float[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"],
) -> Thresholds:
    """`predict` fits without the rows of a fold, and gives their labels' probabilities."""
    probabilities = np.zeros(Y.shape)
    folds = np.asarray(held_out)[:, : len(Y)] > 0
    if folds.any(1).sum() < 2:
        raise ValueError("Tuning thresholds needs at least two rows, or two groups of them.")
    for fold in folds[folds.any(1)]:
        probabilities[fold] = predict(fold)
    return tune_thresholds(probabilities, Y, weight * folds.any(0))


def thresholds_on_table(
    recipe: Recipe,
    X: ArrayOrSparse,
    Y: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray | None,
    key: PRNGKeyArray,
    memory_budget: int,
) -> Thresholds:
    """Thresholds from the whole recipe, run again without each fold."""
    X = scipy.sparse.csr_array(X) if isinstance(X, SciPySparse) else np.asarray(X)

    def predict(fold: Bool[np.ndarray, " n"]) -> ArrayLike:
        rest = backend.item(groups, ~fold)
        model, _ = recipe(X[~fold], Y[~fold], key=key, sample_weight=weight[~fold], groups=rest)
        return marginals(model, X[fold], key=key, memory_budget=memory_budget).probabilities

    return thresholds_by_folds(
        predict, outer_folds(X, Y, weight, groups, key, THRESHOLD_FOLDS), Y, weight
    )


def thresholds_on_graph(
    recipe: Callable[..., tuple[CollectiveModel, object]],
    infer: Callable[..., Inference],
    Y: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray | None,
    key: PRNGKeyArray,
) -> Thresholds:
    """Thresholds from `recipe(known)` and `infer(model, known=)`, with each fold hidden."""

    def predict(fold: Bool[np.ndarray, " n"]) -> ArrayLike:
        known = np.where(fold[:, None], np.nan, Y)
        return np.asarray(infer(recipe(known)[0], known=known).scores)[fold]

    held_out = outer_folds(
        Y[:, :0], Y, weight, np.arange(len(Y)) if groups is None else groups, key, THRESHOLD_FOLDS
    )
    return thresholds_by_folds(predict, held_out, Y, weight)


@backend.host_step
def outer_folds(
    X: ArrayOrSparse,
    Y: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray | None,
    key: PRNGKeyArray,
    count: int,
) -> Float[Array, "count n"]:
    """Folds that keep groups and copies together, and differ from a recipe's inner ones."""
    return deal_folds(
        find_groups(X, Y, weight, groups), weight, backend.fold_in(backend.seed_of(key), 5), count
    )


def thresholds_on_rows(
    model: Model,
    X: ArrayOrSparse,
    Y: np.ndarray,
    weight: np.ndarray,
    key: PRNGKeyArray,
) -> Thresholds:
    """Thresholds from rows that the model has not seen."""
    return tune_thresholds(np.asarray(marginals(model, X, key=key)), Y, weight)
