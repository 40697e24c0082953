"""A user's own code, as text that tests edit, and small data for it."""

import numpy as np

CONDITIONALS = """
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

STRENGTH = 1.0


def coupled(y, weights):
    return STRENGTH * (y @ weights)


class Plain(eqx.Module):
    weights: Float[Array, "m d"]
    d: int = eqx.field(static=True)

    def __init__(self, m, d, *, key):
        self.weights = jnp.zeros((m, d))
        self.d = d

    def encode(self, X):
        return X @ self.weights + jnp.zeros((1, self.d))

    def logit(self, code, label, y, parents):
        return code[label]


class Coupled(Plain):
    coupling: jax.Array

    def __init__(self, m, d, *, key):
        super().__init__(m, d, key=key)
        self.coupling = jnp.zeros((d, d))

    def logit(self, code, label, y, parents):
        return code[label] + coupled(y, self.coupling[label])
"""


def table(seed, n=60):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 3))
    return X, (X + random.normal(size=(n, 3)) > 0).astype(float)
