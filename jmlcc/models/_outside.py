"""Feature maps around code that is not ours: a user's network, or another library's classifiers."""

from dataclasses import dataclass
from typing import Any, Protocol

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..solvers import Matrix, as_scipy, compiled, densify, is_traced, namespace, real

BATCH_ROWS = 256
SUREST = 1e-4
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
        found = [
            _encode(self.encoder, rows_at(X, rows)) for rows in batches.reshape(-1, BATCH_ROWS)
        ]
        return np.concatenate(found)[:n]  # pyright: ignore[reportReturnType]


@compiled
def _encode(encoder: Any, X: PyTree) -> Float[Array, "n m"]:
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


def rows_at(X: PyTree, rows: Any) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[rows], X)


@dataclass(frozen=True, eq=False)
class Classifiers:
    """A fitted classifier for each label, or just its rate if it had one class only."""

    each: tuple[Any, ...]

    def logits(self, X: Any) -> Float[np.ndarray, "n d"]:
        chances = [
            np.full(X.shape[0], each) if np.isscalar(each) else each.predict_proba(X)[:, 1]
            for each in self.each
        ]
        chances = np.column_stack(chances).clip(SUREST, 1 - SUREST)
        return np.log(chances / (1 - chances))


class Foreign(eqx.Module):
    """A feature map to each label's log-odds under another library's classifiers."""

    classifiers: Classifiers = eqx.field(static=True)

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        dtype, classifiers = real(), self.classifiers

        def logits(X: Matrix) -> Any:
            return classifiers.logits(as_scipy(X)).astype(dtype)

        if namespace(X).is_host:
            return logits(X)
        result = jax.ShapeDtypeStruct((X.shape[0], len(classifiers.each)), dtype)
        return jax.pure_callback(logits, result, densify(X), vmap_method="sequential")
