"""Predictions at rows that a model did not see, and the regressions that most often give them."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from jaxtyping import Float

from .._backend import Array, Matrix, map_arrays, step, update_rows, xp
from ..models import Linear, no_parents, with_constraints
from ._convex import Convex, as_linear
from ._penalties import Penalties
from ._rows import Rows
from ._search import SEARCH_TOLERANCE, cross_validate

Fold = TypeVar("Fold")


def fit_without_parents(
    fitter: Convex,
    rows: Rows,
    held_out: Float[Array, "F n"],
    penalties: Penalties,
    tolerance: float = SEARCH_TOLERANCE,
) -> Linear:
    """A logistic regression for each label, without each fold."""
    structure = with_constraints(no_parents(rows.Y.shape[1], 0), rows.rules)
    found = cross_validate(fitter.logistic, structure, rows, held_out, penalties, None, tolerance)
    return as_linear(found.conditionals)


@step
def mean_of_folds(models: Linear, held_out: Float[Array, "F n"]) -> Linear:
    """The mean of the models of those folds that hold out any rows."""
    used = xp.floats((held_out > 0).any(1))
    return map_arrays(lambda leaf: xp.tensordot(used / used.sum(), leaf, 1), models)


@step
def out_of_fold(models: Linear, X: Matrix, held_out: Float[Array, "F n"]) -> Float[Array, "n d"]:
    """Each row's logits from the fold that holds it out, or else from the mean of the folds."""
    elsewhere = mean_of_folds(models, held_out).encode(X)
    return predict_held_out(lambda model, X: model.encode(X), models, X, held_out, elsewhere)


def predict_held_out(
    predict: Callable[[Fold, Matrix], Float[Array, "some e"]],
    folds: Fold,
    X: Matrix,
    held_out: Float[Array, "F n"],
    elsewhere: Float[Array, "n e"],
) -> Float[Array, "n e"]:
    """`predict(fold, X)` at the rows that each fold holds out, written over `elsewhere`.

    The arrays of `folds` have a leading axis of folds. They are stacked models, or in NumPy may be
    the folds' numbers.
    """

    def overwrite(found: Array, fold_and_rows: tuple[Fold, Array]) -> tuple[Array, None]:
        fold, is_held_out = fold_and_rows
        return update_rows(found, is_held_out > 0, partial(predict, fold), X), None

    return xp.scan(overwrite, elsewhere, (folds, held_out))[0]
