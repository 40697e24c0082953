"""The experts and rows to draw, whether they come in an estimator or in a pure model."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from .._alignment import RowNames
from .._inputs import FeaturesLike, LabelsLike
from ..collective import CollectiveModel
from ..data import encode_labels
from ..estimators import MultiLabelEstimator
from ..models import Expert, Mixture, PooledGate, as_mixture
from ..preprocessing import HostMatrix, as_csr, shape

Drawable = MultiLabelEstimator | CollectiveModel | Expert | Mixture

MAX_ROWS = 1500


class Experts(NamedTuple):
    """A mixture, the indices of one restart's experts in it, and what to call things."""

    mixture: Mixture
    indices: Int[np.ndarray, " K"]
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
    indices = np.split(np.arange(len(mixture.active)), np.cumsum(sizes, dtype=int))[restart]
    indices = indices[np.asarray(mixture.active)[indices]]

    d = mixture.n_labels
    names = [f"label {index}" for index in range(d)] if label_names is None else label_names
    if len(names) != d:
        raise ValueError(f"There are {d} labels, but {len(names)} label_names.")
    return Experts(mixture, indices, list(map(str, names)), n_restarts, restart)


def sample_of_rows(
    model: Drawable, X: FeaturesLike, Y: LabelsLike | None
) -> tuple[HostMatrix, Float[np.ndarray, "n d"] | None]:
    """Some of the rows, as the pure model sees them."""
    Y = RowNames(X=X).align(Y, "Y")
    if isinstance(model, MultiLabelEstimator):
        features = model._encode(X)
        labels = None if Y is None else model._targets.encode(Y)
    else:
        features = as_csr(X) if sparse.issparse(X) else np.asarray(X)
        labels = None if Y is None else encode_labels(Y)[0]
    n = shape(features)[0]
    if labels is not None and len(labels) != n:
        raise ValueError(f"X has {n} rows, but the labels have {len(labels)}.")
    rows = np.sort(np.random.default_rng(0).permutation(n)[:MAX_ROWS])
    some = features[rows]
    some = model._scaling.transform(some) if isinstance(model, MultiLabelEstimator) else some
    return some, None if labels is None else labels[rows]
