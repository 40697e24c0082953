"""What a recipe says of its fit."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .._backend import Array, real
from ..auto import AutoInfo
from ..fitting import Curvature, FitInfo, Penalties, Roles
from ..mixtures import GrowthInfo

Details = FitInfo | GrowthInfo | AutoInfo


class RecipeInfo(NamedTuple):
    """How a recipe went.

    Attributes:
        converged: Whether every final fit met its tolerance.
        penalty: The penalty on the features' weights, or the first of several, and `label_penalty`
            and `neighbour_penalty` likewise.
        details: What the fit reported, or for a mixture the first growth.
        penalties: The penalty of every group of weights.
        curvature: What `for_updates` asks for, unless the model is too large.
    """

    converged: Bool[Array, ""]
    penalty: Float[Array, ""]
    label_penalty: Float[Array, ""]
    neighbour_penalty: Float[Array, ""] | None
    details: Details
    penalties: Penalties
    curvature: Curvature | None = None


def recipe_info(
    converged: Array, penalties: Penalties, roles: Roles, details: Details
) -> RecipeInfo:
    """The report of a model that has the groups of weights in `roles`."""
    first = {role: penalties[name] for name, role in reversed(roles.items())}
    on_features = first.get("features", np.zeros((), real()))
    return RecipeInfo(
        converged=converged,
        penalty=on_features,
        label_penalty=first.get("labels", on_features),
        neighbour_penalty=first.get("neighbours"),
        details=details,
        penalties={name: penalties[name] for name in roles},
    )
