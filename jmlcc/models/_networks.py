"""The linear chain plus a network whose output starts at zero, so that it can only add."""

from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray, PyTree

from .._backend import Array, Matrix, real
from ._linear import Linear


def _zero_linear(m: int, d: int) -> Linear:
    return Linear(*(jax.device_put(np.zeros(shape, real())) for shape in ((d, m), (d, d), d)))


class MLP(eqx.Module):
    """A linear conditional, plus one hidden layer that reads the features and the parents.

    `logit_i = linear_i + output_i · gelu(x · inputs + y_parents · embeddings + offset)`.
    """

    linear: Linear
    inputs: Float[Array, "m h"]
    embeddings: Float[Array, "d h"]
    offset: Float[Array, " h"]
    output: Float[Array, "d h"]

    def __init__(self, m: int, d: int, width: int = 32, *, key: PRNGKeyArray):
        for_inputs, for_labels = jax.random.split(key)
        self.linear = _zero_linear(m, d)
        self.inputs = jax.random.normal(for_inputs, (m, width)) / max(m, 1) ** 0.5
        self.embeddings = jax.random.normal(for_labels, (d, width)) / 2
        self.offset = jnp.zeros(width)
        self.output = jnp.zeros((d, width))

    def encode(self, X: Matrix) -> Float[Array, "n d+h"]:
        return jnp.hstack([self.linear.encode(X), X @ self.inputs + self.offset[None]])

    def logit(self, code: Array, label: Array, y: Array, parents: Array) -> Float[Array, ""]:
        hidden = jax.nn.gelu(code[len(y) :] + y @ self.embeddings)
        return self.linear.logit(code, label, y, parents) + self.output[label] @ hidden

    def start_from(self, linear: Linear) -> Self:
        return eqx.tree_at(lambda network: network.linear, self, linear)

    def penalty_groups(self) -> dict[str, PyTree[Array]]:
        return {"features": self.inputs, "labels": self.embeddings, "output": self.output}


class Recurrent(eqx.Module):
    """A linear chain, plus a gated recurrent unit that starts from `x` and reads each label.

    `logit_i = linear_i + output_i · hidden`. The state is `hidden`, and the labels so far.
    """

    linear: Linear
    inputs: Float[Array, "m h"]
    offset: Float[Array, " h"]
    embeddings: Float[Array, "d 2 3h"]
    transition: Float[Array, "h 3h"]
    output: Float[Array, "d h"]

    def __init__(self, m: int, d: int, width: int = 32, *, key: PRNGKeyArray):
        keys = jax.random.split(key, 3)
        self.linear = _zero_linear(m, d)
        self.inputs = jax.random.normal(keys[0], (m, width)) / max(m, 1) ** 0.5
        # With small weights the unit is nearly linear, and nothing in it would hint at how several
        # labels act together, as in their parity. So these start large.
        self.embeddings = 2 * jax.random.normal(keys[1], (d, 2, 3 * width))
        self.transition = 3 * jax.random.normal(keys[2], (width, 3 * width)) / width**0.5
        self.offset = jnp.zeros(width)
        self.output = jnp.zeros((d, width))

    def encode(self, X: Matrix) -> Float[Array, "n d+h"]:
        return jnp.hstack([self.linear.encode(X), X @ self.inputs + self.offset[None]])

    def start(self, code: Float[Array, " d+h"]) -> tuple[Array, Array]:
        d = len(self.output)
        return jnp.tanh(code[d:]), jnp.zeros(d)

    def next_logit(self, code: Array, state: tuple[Array, Array], label: Array) -> Float[Array, ""]:
        hidden, y = state
        return code[label] + self.linear.label_weights[label] @ y + self.output[label] @ hidden

    def advance(
        self, code: Array, state: tuple[Array, Array], label: Array, value: Array
    ) -> tuple[Array, Array]:
        hidden, y = state
        if_off, if_on = self.embeddings[label]
        read = jnp.split(if_off + value * (if_on - if_off), 3)
        recalled = jnp.split(hidden @ self.transition, 3)
        reset, update = (jax.nn.sigmoid(read[gate] + recalled[gate]) for gate in (0, 1))
        hidden = hidden + update * (jnp.tanh(read[2] + reset * recalled[2]) - hidden)
        return hidden, jnp.where(jnp.arange(len(y)) == label, value, y)

    def start_from(self, linear: Linear) -> Self:
        return eqx.tree_at(lambda network: network.linear, self, linear)

    def penalty_groups(self) -> dict[str, PyTree[Array]]:
        return {
            "features": self.inputs,
            "labels": self.embeddings,
            "output": (self.transition, self.output),
        }
