"""Running a recipe on some of the columns."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Int

from .. import _backend as backend
from .._backend import ArrayOrSparse
from ..fitting import Columns, columns_among
from ..models import ColumnSubset, Model, apply_features
from ._options import Option
from ._report import RecipeInfo

TableRecipe = Callable[..., tuple[Model, RecipeInfo]]


def on_columns(recipe: TableRecipe, places: Int[np.ndarray, " k"]) -> TableRecipe:
    """The same recipe for a few of the columns, which it gets dense. Its model takes them all."""
    subset = ColumnSubset(places, dense=True)

    def fit(
        X: ArrayOrSparse, Y: ArrayOrSparse, *, columns: Columns, **options: Option
    ) -> tuple[Model, RecipeInfo]:
        picked = backend.host_step(apply_features)((subset,), backend.as_matrix(X))
        model, info = recipe(picked, Y, columns=columns_among(columns, places), **options)
        return dataclasses.replace(
            model, features=(backend.device_put(subset), *model.features)
        ), info

    return fit
