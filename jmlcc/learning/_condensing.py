"""Replacing many features by one score for each label, so that a rare label can use the others'."""

from jaxtyping import Array, Float

from ..models import Linear, map_arrays, no_parents
from ..solvers import Matrix, namespace, staged, take_rows
from ._folds import inner_folds
from ._penalties import cross_validate, first_guess, search_penalties
from ._regressions import LOGISTIC
from ._rows import Rows


def condense(rows: Rows, held_out: Float[Array, "F n"]) -> tuple[Linear, Float[Array, ""]]:
    """Each fold's model of the labels on the features alone, and the penalty that suits them."""
    alone, searched = no_parents(rows.Y.shape[1], 0), inner_folds(held_out, rows.Y.shape[1])
    penalty = search_penalties(LOGISTIC, alone, rows, searched, first_guess(rows), ["features"])[0]
    folds = cross_validate(LOGISTIC, alone, rows, held_out, penalty, tolerance=3e-5)
    return folds.conditionals, penalty.features


@staged
def mean_of_folds(models: Linear, held_out: Float[Array, "F n"]) -> Linear:
    """The mean of the models of those folds that hold out any rows."""
    xp = namespace(held_out)
    used = xp.floats((held_out > 0).any(1))
    return map_arrays(lambda leaf: xp.tensordot(used / used.sum(), leaf, 1), models)


@staged
def out_of_fold(models: Linear, X: Matrix, held_out: Float[Array, "F n"]) -> Float[Array, "n d"]:
    """Each row's logits from the fold that holds it out, or else from the mean of the folds."""
    xp = namespace(held_out)

    def overwrite(logits: Array, fold: tuple[Linear, Array]) -> tuple[Array, None]:
        if not xp.is_host:
            return xp.where(fold[1][:, None] > 0, fold[0].encode(X), logits), None
        rows = xp.flatnonzero(fold[1])
        return xp.write(logits, rows, fold[0].encode(take_rows(X, rows))), None

    return xp.scan(overwrite, mean_of_folds(models, held_out).encode(X), (models, held_out))[0]
