"""A recurrent network along the labels."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..solvers import Matrix


class Recurrent(eqx.Module):
    """A gated recurrent unit that starts from the features, and reads each label's value in turn.

    `logit_i = output_i · state + direct_i · x + intercept_i`. The direct term makes it no weaker
    than independent regressions. Only the weights on the features are matrices that the penalty
    shrinks: the others are stored flat, because the penalty that suits features would silence them.
    """

    inputs: Float[Array, "m d+h"]
    offset: Float[Array, " d+h"]
    tokens: Float[Array, " d*2*3h"]
    transition: Float[Array, " h*3h"]
    output: Float[Array, " d*h"]
    width: int = eqx.field(static=True)

    needs_jax = True

    def __init__(self, m: int, d: int, width: int = 32, *, key: PRNGKeyArray):
        keys = jax.random.split(key, 4)
        to_state = jax.random.normal(keys[0], (m, width)) / (4 * max(m, 1)) ** 0.5
        self.inputs, self.offset = jnp.hstack([jnp.zeros((m, d)), to_state]), jnp.zeros(d + width)
        self.tokens = jax.random.normal(keys[1], (d * 2 * 3 * width,)) / 2
        self.transition = jax.random.normal(keys[2], (width * 3 * width,)) / width**0.5
        self.output = 0.1 * jax.random.normal(keys[3], (d * width,)) / width**0.5
        self.width = width

    def encode(self, X: Matrix) -> Float[Array, "n d+h"]:
        return X @ self.inputs + self.offset[None]

    def start(self, code: Float[Array, " d+h"]) -> Float[Array, " h"]:
        return jnp.tanh(code[-self.width :])

    def next_logit(self, code: Array, state: Array, label: Int[Array, ""]) -> Float[Array, ""]:
        return code[label] + self.output.reshape(-1, self.width)[label] @ state

    def advance(self, code: Array, state: Array, label: Array, value: Array) -> Float[Array, " h"]:
        if_off, if_on = self.tokens.reshape(-1, 2, 3 * self.width)[label]
        read = jnp.split(if_off + value * (if_on - if_off), 3)
        recalled = jnp.split(state @ self.transition.reshape(self.width, -1), 3)
        reset, update = (jax.nn.sigmoid(read[gate] + recalled[gate]) for gate in (0, 1))
        return state + update * (jnp.tanh(read[2] + reset * recalled[2]) - state)
