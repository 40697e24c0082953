"""Random numbers as a hash of a seed and a position, the same in NumPy and in JAX.

A row's draw depends on neither the padding nor the block that it is in, and nothing is compiled.
"""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt32

from ._arrays import namespace
from ._staging import is_traced

Seed = UInt32[Array, ""]


def seed_of(key: PRNGKeyArray) -> Seed:
    """A user's key as a seed."""
    words = jax.random.key_data(key)
    return scramble(*(words if is_traced(words) else np.asarray(words)))


def key_of(seed: Seed) -> PRNGKeyArray:
    """A key to give to a user's code."""
    words = namespace(seed).stack([seed, scramble(seed)])
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def scramble(*numbers: Any) -> UInt32[Array, "..."]:
    """A hash of whole numbers, which broadcast. `scramble(seed, 1)` is a further seed."""
    xp = namespace(numbers)
    bits: Any = np.uint32(0)
    with np.errstate(over="ignore"):
        for number in numbers:
            bits = (bits ^ xp.asarray(number).astype(np.uint32)) + np.uint32(0x9E3779B9)
            # The constants are those of MurmurHash3's last step.
            bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
            bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
            bits = bits ^ (bits >> 16)
    return bits


def uniform(seed: Seed, *position: Any) -> Float[Array, "..."]:
    """A draw from strictly between 0 and 1 for each position."""
    bits = scramble(seed, *position)
    return (namespace(bits).floats(bits >> 9) + 0.5) / 2**23


def logistic(seed: Seed, *position: Any) -> Float[Array, "..."]:
    """Logistic noise, which a logit `z` exceeds with probability `σ(z)`."""
    draws = uniform(seed, *position)
    return namespace(draws).log(draws / (1 - draws))
