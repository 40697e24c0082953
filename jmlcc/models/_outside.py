"""Feature maps around code that is not ours: a user's network, or another library's classifiers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray, PyTree
from numpy.typing import ArrayLike

from .._backend import (
    Array,
    ArrayOrSparse,
    Matrix,
    call_on_host,
    is_traced,
    item,
    jax_step,
    real,
    runs_in_numpy,
)

BATCH_ROWS = 256
LEAST_PROBABILITY = 1e-4
"""Another library's probabilities may be exactly 0 or 1, and are kept this far from both."""


class Encoder(Protocol):
    """Any Equinox module that turns a batch of inputs into features, such as a network."""

    def __call__(self, X: PyTree, *, key: PRNGKeyArray | None) -> Float[Array, "n m"]:
        """`X` is arrays with a leading axis of rows. There is a `key` only in training."""
        ...


class Encoded(eqx.Module):
    """A trained encoder as a model's first feature map, which takes the user's own arrays."""

    encoder: Encoder

    def __call__(self, X: PyTree) -> Float[Array, "n m"]:
        n = count_rows(X)
        if is_traced(self, X):
            return _encode(self.encoder, X)
        # Batches of one size share their compiled code.
        batches = np.arange(max(n, 1) + -max(n, 1) % BATCH_ROWS).clip(max=n - 1)
        found = [_encode(self.encoder, item(X, rows)) for rows in batches.reshape(-1, BATCH_ROWS)]
        return np.concatenate(found)[:n]


@jax_step
def _encode(encoder: Encoder, X: PyTree) -> Float[Array, "n m"]:
    features = eqx.nn.inference_mode(encoder)(X, key=None)
    if features.ndim != 2 or len(features) != count_rows(X):
        raise ValueError(f"An encoder gives a row of features for each row, not {features.shape}.")
    return features.astype(float)


def count_rows(X: PyTree) -> int:
    """The length that all the arrays share."""
    lengths = {np.shape(leaf)[:1] for leaf in jax.tree.leaves(X)}
    if len(lengths) != 1 or lengths == {()}:
        raise ValueError("An encoder's input is an array, or a tuple or dict of equally long ones.")
    return lengths.pop()[0]


class Classifier(Protocol):
    """A scikit-learn classifier that gives probabilities."""

    def fit(self, X: ArrayOrSparse, y: ArrayLike, **weights: ArrayLike) -> Self: ...
    def predict_proba(self, X: ArrayOrSparse) -> np.ndarray: ...
    def get_params(self) -> dict[str, object]: ...
    def set_params(self, **parameters: object) -> Self: ...


@dataclass(frozen=True, eq=False)
class Classifiers:
    """A fitted classifier for each label, or just its rate if it had one class only.

    Attributes:
        prepare: Turns the features into the kind of input that the classifier takes.
    """

    each: tuple[Classifier | float, ...]
    prepare: Callable[[Matrix], ArrayOrSparse]

    def logits(self, X: Matrix) -> Float[np.ndarray, "n d"]:
        n = X.shape[0]
        given = self.prepare(X)
        columns = [
            np.full(n, each) if isinstance(each, float | int) else each.predict_proba(given)[:, 1]
            for each in self.each
        ]
        probabilities = np.column_stack(columns).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return np.log(probabilities / (1 - probabilities)).astype(real())


@runs_in_numpy
class SklearnAdapter(eqx.Module):
    """A feature map to each label's log-odds under another library's classifiers."""

    classifiers: Classifiers = eqx.field(static=True)

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        return call_on_host(self.classifiers.logits, X, width=len(self.classifiers.each))
