"""Learners of graphs in which a label has few parents. They use public functions alone."""

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray
from numpy.typing import ArrayLike

from .._backend import ArrayOrSparse, Features
from ..models import Structure, from_parents
from ._learners import learn_chain, parent_gains


def learn_dag(
    X: Features,
    Y: ArrayOrSparse,
    sample_weight: ArrayLike | None = None,
    *,
    key: PRNGKeyArray,
    max_parents: int = 3,
) -> Structure:
    """A learned chain in which each label keeps only its `max_parents` most useful parents.

    A parent must gain more than 1 in log-likelihood, Akaike's price for a parameter.
    """
    earlier = learn_chain(X, Y, sample_weight, key=key).parents
    gains = jnp.where(earlier, parent_gains(X, Y, sample_weight, key=key), 0)
    rank = jnp.argsort(jnp.argsort(-gains))
    return from_parents((rank < max_parents) & (gains > 1), max_parents=max_parents)


Grid = tuple[jax.Array, jax.Array]
"""Each label's place in a trellis so far, and the mask of its parents."""


def learn_trellis(
    X: Features, Y: ArrayOrSparse, sample_weight: ArrayLike | None = None, *, key: PRNGKeyArray
) -> Structure:
    """A classifier trellis: labels on a square grid, whose parents are above and to the left.

    The grid fills row by row, each place with the label that gains most from the parents there.
    """
    gains = parent_gains(X, Y, sample_weight, key=key)
    d = len(gains)
    width = int(d**0.5 + 0.999)
    labels = jnp.arange(d)

    def fill(state: Grid, place: jax.Array) -> tuple[Grid, None]:
        place_of, mask = state
        left = (place_of == place - 1) & (place % width > 0)
        parents = left | (place_of == place - width)
        label = jnp.where(place_of == d, gains @ parents.astype(float), -1).argmax()
        return (place_of.at[label].set(place), mask.at[label].set(parents)), None

    first = jax.random.randint(key, (), 0, d)
    state = jnp.where(labels == first, 0, d), jnp.zeros((d, d), bool)
    (_, mask), _ = jax.lax.scan(fill, state, labels[1:])
    return from_parents(mask, max_parents=2)
