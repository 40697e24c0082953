"""Steps around any recipe for tables: thresholds out of fold, and an encoder underneath."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, PRNGKeyArray, PyTree

from ..inference import marginals
from ..learning import Thresholds, rows_of, tune_thresholds
from ..models import Encoded, Encoder, Model, rows_at
from ..solvers import on_host, scramble, seed_of
from ._tuning import RecipeInfo

Recipe = Callable[..., tuple[Any, RecipeInfo]]
THRESHOLD_FOLDS = 3


def thresholds_by_folds(
    chances_in: Callable[[Bool[np.ndarray, " n"]], Any],
    held_out: Float[np.ndarray, "F n"],
    Y: Float[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"],
) -> Thresholds:
    """`chances_in` fits without the rows of a fold, and gives their labels' probabilities."""
    chances, folds = np.zeros(Y.shape), np.asarray(held_out)[:, : len(Y)] > 0
    if folds.any(1).sum() < 2:
        raise ValueError("Tuning thresholds needs at least two rows, or two groups of them.")
    for fold in folds[folds.any(1)]:
        chances[fold] = chances_in(fold)
    return tune_thresholds(chances, Y, weight * folds.any(0))


def thresholds_on_table(recipe: Recipe, X: Any, Y: Any, **options: Any) -> Thresholds:
    """Thresholds from the whole recipe, run again without each fold."""
    weight, groups, key = options["sample_weight"], options["groups"], options["key"]

    def chances_in(fold: Bool[np.ndarray, " n"]) -> Any:
        rest = {"sample_weight": weight[~fold], "groups": None if groups is None else groups[~fold]}
        model, _ = recipe(X[~fold], Y[~fold], **options | rest)
        return marginals(model, X[fold], key=key, memory_budget=options["memory_budget"])

    return thresholds_by_folds(chances_in, _folds(X, Y, options, THRESHOLD_FOLDS), Y, weight)


def _folds(X: Any, Y: Any, options: dict[str, Any], count: int) -> Float[np.ndarray, "count n"]:
    with on_host():
        rows = rows_of(X, Y, options["sample_weight"], groups=options["groups"], for_solver=False)
        return np.asarray(rows.folds(scramble(seed_of(options["key"]), 5), count))


def fit_with_encoder(
    recipe: Recipe,
    encoder: Encoder,
    inputs: PyTree,
    features: Float[np.ndarray, "n m"],
    Y: Float[np.ndarray, "n d"],
    steps_by: Any,
    with_thresholds: bool,
    **options: Any,
) -> tuple[Encoded, Model, RecipeInfo, Thresholds | None]:
    """Run the recipe on the encoder's first `features`, and then train both by gradient steps.

    A fifth of the rows is held out of both, to say when to stop and to tune any thresholds.
    """
    from ..learning._network import train_end_to_end

    weight, held_out = options["sample_weight"], _folds(features, Y, options, 5)[0]
    if not (weight * (1 - held_out)).any():
        raise ValueError("Training an encoder needs at least two rows, or two groups of them.")
    key: PRNGKeyArray = options["key"]
    head, info = recipe(features, Y, **options | {"sample_weight": weight * (1 - held_out)})
    given = inputs, Y, weight, held_out, steps_by, seed_of(key)
    encoder, head, converged = train_end_to_end(encoder, head, *given)
    network, judged, thresholds = Encoded(encoder), held_out > 0, None
    if with_thresholds:
        chances = np.asarray(marginals(head, network(rows_at(inputs, judged)), key=key))
        thresholds = tune_thresholds(chances, Y[judged], weight[judged])
    return network, head, info._replace(converged=np.asarray(converged)), thresholds
