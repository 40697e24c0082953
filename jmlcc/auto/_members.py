"""What every member of the ensemble is fitted to, and what it gives back."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .._backend import Array
from ..models import FeatureMap, SetPredictor

HeldOut = Float[Array, "F n"]
"""1 at the rows that each fold holds out."""


class ListedSets(NamedTuple):
    """The commonest label sets, which some members predict whole, and where those are scored.

    Attributes:
        classes: Every row's label set, numbered from the commonest.
        validation_rows: The rows at which the sets' probabilities are wanted, out of fold.
    """

    label_sets: Bool[Array, "S d"]
    classes: Int[np.ndarray, " n"]
    validation_rows: Int[np.ndarray, " J"]

    @property
    def n_sets(self) -> int:
        return len(self.label_sets)


class Member(NamedTuple):
    """A model that has learned from all the rows, and its predictions out of fold.

    Attributes:
        of_sets: For a `SetPredictor`, the probability of each listed set at the validation rows.
    """

    name: str
    model: FeatureMap | SetPredictor
    logits: Float[Array, "n d"]
    of_sets: Float[Array, "J S"] | None = None


class Members(NamedTuple):
    """Feature maps, and the members that read their output."""

    features: tuple[FeatureMap, ...]
    members: list[Member]
