"""Models of one label given the features and its parents, for all `d` labels at once."""

from typing import Protocol, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from ..solvers import BinaryLoss, Logistic, Matrix, namespace


@runtime_checkable
class Conditional(Protocol):
    """Any Equinox module with these two methods can be fitted, and gets all inference."""

    def encode(self, X: Matrix) -> Float[Array, "n ..."]:
        """Whatever depends on the features alone. It is computed once per row."""
        ...

    def logit(
        self,
        code: Float[Array, "..."],
        label: Int[Array, ""],
        y: Float[Array, " d"],
        parents: Bool[Array, " d"],
    ) -> Float[Array, ""]:
        """The log-odds of `label` in one row, where `y` holds the values of its `parents`."""
        ...


@runtime_checkable
class StatefulConditional(Protocol):
    """A conditional that walks along the order, and keeps a state in place of reading parents.

    Any Equinox module with these methods can be fitted, and gets all inference. All but `encode`
    are about one row. A method `order(code)` may give each row its own order of the labels.
    """

    def encode(self, X: Matrix) -> Float[Array, "n ..."]:
        """Whatever depends on the features alone. It is computed once per row."""
        ...

    def start(self, code: Float[Array, "..."]) -> PyTree:
        """The state before the first label: arrays whose shapes never change."""
        ...

    def next_logit(self, code: Array, state: PyTree, label: Int[Array, ""]) -> Float[Array, ""]:
        """The log-odds of the label whose turn it is."""
        ...

    def advance(
        self, code: Array, state: PyTree, label: Int[Array, ""], value: Float[Array, ""]
    ) -> PyTree:
        """The state once that label has taken this value."""
        ...


class Linear(eqx.Module):
    """`logit_i = weights_i · x + label_weights_i · y_parents + intercept_i`."""

    weights: Float[Array, "d m"]
    label_weights: Float[Array, "d d"]
    intercept: Float[Array, " d"]
    loss: BinaryLoss = Logistic()

    def encode(self, X: Matrix) -> Float[Array, "n d"]:
        return X @ self.weights.T + self.intercept[None]

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        return code[label] + y @ jnp.where(parents, self.label_weights[label], 0)


class LinearWithBonus(Linear):
    """A linear conditional that adds `bonus_i` to the logit where no parent of label `i` is 1.

    A linear chain cannot tell that a label set is seldom empty, and so often takes it for the mode.
    """

    bonus: Float[Array, " d"] = eqx.field(kw_only=True)

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        none_yet = jax.nn.relu(1 - y @ parents.astype(y.dtype))
        return super().logit(code, label, y, parents) + self.bonus[label] * none_yet


class ListedLinear(eqx.Module):
    """`Linear` for many labels with few parents each. It has weights on the `listed` ones alone."""

    weights: Float[Array, "d m"]
    listed: Int[Array, "d P"]
    listed_weights: Float[Array, "d P"]
    intercept: Float[Array, " d"]
    loss: BinaryLoss = Logistic()

    @property
    def label_weights(self) -> Float[Array, "d d"]:
        """The weights as `Linear` holds them."""
        xp, d = namespace(self), self.listed.shape[-2]
        labels = xp.broadcast_to(xp.arange(d), (*self.listed.shape, d))
        return (self.listed_weights[..., None] * (self.listed[..., None] == labels)).sum(-2)

    def encode(self, X: Matrix) -> Float[Array, "n d"]:
        return X @ self.weights.T + self.intercept[None]

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        return code[label] + y[self.listed[label]] @ self.listed_weights[label]


class PerParent(eqx.Module):
    """For trees: one regression where a label's parent is 0 or absent, another where it is 1."""

    weights: Float[Array, "d 2 m"]
    intercept: Float[Array, "d 2"]
    loss: BinaryLoss = Logistic()

    def encode(self, X: Matrix) -> Float[Array, "n d 2"]:
        d, _, m = self.weights.shape
        return (X @ self.weights.reshape(2 * d, m).T).reshape(-1, d, 2) + self.intercept[None]

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        parent = y @ parents.astype(y.dtype)
        return (1 - parent) * code[label, 0] + parent * code[label, 1]


class MLP(eqx.Module):
    """One hidden layer over the features, shared by all labels, with the parents beside it.

    `logit_i = output_i · gelu(trunk · x + offset) + label_weights_i · y_parents + intercept_i`.
    """

    trunk: Float[Array, "m h"]
    offset: Float[Array, " h"]
    head: Linear

    def __init__(self, m: int, d: int, width: int = 128, *, key: PRNGKeyArray):
        trunk_key, head_key = jax.random.split(key)
        self.trunk = jax.random.normal(trunk_key, (m, width)) / max(m, 1) ** 0.5
        self.offset = jnp.zeros(width)
        output = 0.1 * jax.random.normal(head_key, (d, width)) / width**0.5
        self.head = Linear(output, jnp.zeros((d, d)), jnp.zeros(d))

    def encode(self, X: Matrix) -> Float[Array, "n d"]:
        z = X @ self.trunk + self.offset[None]
        gelu = z * (1 + namespace(z).tanh((2 / jnp.pi) ** 0.5 * (z + 0.044715 * z * z * z))) / 2
        return self.head.encode(gelu)

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        return self.head.logit(code, label, y, parents)
