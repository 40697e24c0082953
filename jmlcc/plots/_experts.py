"""The experts to draw, whether they come in an estimator or in a pure model."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from ..collective import CollectiveModel
from ..estimators import MultiLabelEstimator
from ..models import Expert, Mixture, PooledGate, as_mixture

Drawable = MultiLabelEstimator | CollectiveModel | Expert | Mixture


class Experts(NamedTuple):
    """A mixture, the slots of one restart's experts in it, and what to call things."""

    mixture: Mixture
    slots: Int[np.ndarray, " K"]
    label_names: list[str]
    n_restarts: int
    restart: int

    def title(self, subject: str) -> str:
        if self.n_restarts == 1:
            return subject
        return f"{subject} (restart {self.restart + 1} of {self.n_restarts})"


def experts_of(model: Drawable, restart: int, label_names: Sequence[Hashable] | None) -> Experts:
    if isinstance(model, MultiLabelEstimator):
        label_names = model.label_names_ if label_names is None else label_names
        model = model._fitted()._core
    if isinstance(model, CollectiveModel):
        if not model.joint:
            raise ValueError("This model has a separate classifier for each label, and no experts.")
        model = model.local
    if not isinstance(model, Expert | Mixture):
        raise ValueError(f"Give a fitted jmlcc estimator or model, not a {type(model).__name__}.")

    mixture = as_mixture(model)
    n_restarts = len(mixture.gate.gates) if isinstance(mixture.gate, PooledGate) else 1
    if restart not in range(n_restarts):
        raise ValueError(f"restart is from 0 to {n_restarts - 1} for this model, not {restart!r}.")
    sizes = (
        [len(each) for each in mixture.gate.active] if isinstance(mixture.gate, PooledGate) else []
    )
    slots = np.split(np.arange(len(mixture.active)), np.cumsum(sizes, dtype=int))[restart]
    slots = slots[np.asarray(mixture.active)[slots]]

    d = mixture.n_labels
    names = [f"label {index}" for index in range(d)] if label_names is None else label_names
    if len(names) != d:
        raise ValueError(f"There are {d} labels, but {len(names)} label_names.")
    return Experts(mixture, slots, list(map(str, names)), n_restarts, restart)
