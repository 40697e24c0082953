"""A regression for each label on the features alone, and its logits at rows that it did not see."""

from jaxtyping import Float

from .._backend import Array, Matrix, map_arrays, step, update_rows, xp
from ..models import Linear, no_parents, with_constraints
from ._convex import Convex, as_linear
from ._penalties import Penalties
from ._rows import Rows
from ._search import SEARCH_TOLERANCE, cross_validate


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

    def overwrite(logits: Array, fold: tuple[Linear, Array]) -> tuple[Array, None]:
        return update_rows(logits, fold[1] > 0, fold[0].encode, X), None

    return xp.scan(overwrite, mean_of_folds(models, held_out).encode(X), (models, held_out))[0]
