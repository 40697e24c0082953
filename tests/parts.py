"""Parts that a user might write."""

import equinox as eqx
import jax
import jax.numpy as jnp

import jmlcc


class Quadratic(eqx.Module):
    """A conditional that ignores its mask and holds a function."""

    layer: eqx.nn.Linear
    coupling: jax.Array
    squash: object

    def __init__(self, m, d, seed=0):
        self.layer = eqx.nn.Linear(2 * m, d, key=jax.random.key(seed))
        self.coupling = jnp.full((d, d), 0.5)
        self.squash = jax.nn.soft_sign

    def encode(self, X):
        return jax.vmap(self.layer)(jnp.concatenate([X, X**2], axis=1))

    def logit(self, code, label, y, parents):
        return code[label] + 3 * self.squash(y @ self.coupling[label])


class RadialGate(eqx.Module):
    centres: jax.Array

    def log_weights(self, X):
        return -((X[:, None] - self.centres[None]) ** 2).sum(2)


def frequent_first(X, Y, sample_weight, *, key):
    return jmlcc.structures.chain(jnp.argsort(-(sample_weight @ Y)))
