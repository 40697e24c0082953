"""Random numbers as a hash of a seed and a position, the same in NumPy and in JAX.

A row's draw depends on neither the padding nor the block that it is in, and nothing is compiled.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray, UInt32

from ._choice import xp
from ._transfer import device_get
from ._types import Array, is_traced, real

Seed = UInt32[Array, ""]


def seed_of(key: PRNGKeyArray) -> Seed:
    """A user's key as a seed."""
    return fold_in(*device_get(jax.random.key_data(key)))


def key_of(seed: Seed) -> PRNGKeyArray:
    """A key to give to a user's code."""
    words = (jnp if is_traced(seed) else np).stack([seed, fold_in(seed)])
    return jax.random.wrap_key_data(jax.device_put(words), impl="threefry2x32")


def fold_in(*numbers: int | np.integer | Array) -> UInt32[Array, "..."]:
    """A hash of whole numbers, which broadcast. `fold_in(seed, 1)` is a further seed."""
    bits = np.zeros((), np.uint32)
    with np.errstate(over="ignore"):
        for number in numbers:
            number = number if isinstance(number, jax.Array) else np.asarray(number)
            bits = (bits ^ number.astype(np.uint32)) + np.uint32(0x9E3779B9)
            # The constants are those of MurmurHash3's last step.
            bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
            bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
            bits = bits ^ (bits >> 16)
    return bits


def uniform(seed: Seed | int, *position: int | Array) -> Float[Array, "..."]:
    """A draw from strictly between 0 and 1 for each position."""
    return ((fold_in(seed, *position) >> 9).astype(real()) + 0.5) / 2**23


def logistic(seed: Seed, *position: int | Array) -> Float[Array, "..."]:
    """Logistic noise, which a logit `z` exceeds with probability `σ(z)`."""
    draws = uniform(seed, *position)
    return xp.log(draws / (1 - draws))
