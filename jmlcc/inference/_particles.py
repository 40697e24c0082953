"""Weighted samples of label sets at one row, given any known labels (likelihood weighting)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ..models._mixture import Expert
from ..solvers._losses import softplus
from ._joint import Joint, clamp


class Particles(NamedTuple):
    """Label sets drawn down an expert's order, with the known labels set in place of a draw.

    A particle's weight is the probability of those labels given their parents, so a later label
    does bear on the earlier ones.
    """

    label_sets: Float[Array, "S d"]
    log_weights: Float[Array, " S"]
    expectations: Float[Array, "S d"]
    """Values with the same weighted mean as `label_sets`, and less variance."""


def _expert_particles(expert: Expert, code: Array, known: Array | None, noise: Array) -> Particles:
    """A label is 1 where its logit exceeds its logistic `noise[label]`."""
    order = expert.structure.order

    def draw(state: tuple, label: Array) -> tuple[tuple, Array]:
        values, log_weights = state
        logits = jax.vmap(expert.logit, (None, 1, None))(code, values, label)
        value, chance = (logits > noise[label]).astype(float), jax.nn.sigmoid(logits)
        if known is not None:
            value = clamp(value, known[label])
            factor = value * logits - softplus(logits)
            log_weights += jnp.where(jnp.isnan(known[label]), 0, factor)
        return (values.at[label].set(value), log_weights), chance

    start = jnp.zeros_like(noise), jnp.zeros(noise.shape[1])
    (values, log_weights), chances = jax.lax.scan(draw, start, order)
    if known is not None:
        # A label's chance can stand for its value only if no later weight depends on that value.
        weighed_later = jnp.cumsum(~jnp.isnan(known[order])[::-1])[::-1] > 0
        chances = jnp.where(weighed_later[:, None], values[order], chances)
    return Particles(values.T, log_weights, chances[jnp.argsort(order)].T)


def particles(joint: Joint, known: Array | None, count: int, *, key: PRNGKeyArray) -> Particles:
    """`count` particles from each expert. Their weights sum to an estimate of `P(known | x)`."""
    mixture = joint.mixture
    slots, d = len(mixture.active), mixture.n_labels
    drawn = mixture.map_experts(
        lambda expert, code, key: _expert_particles(
            expert, code, known, jax.random.logistic(key, (d, count))
        ),
        joint.codes,
        jax.random.split(key, slots),
    )
    log_weights = drawn.log_weights + joint.log_weights[:, None] - jnp.log(count)
    return Particles(
        drawn.label_sets.reshape(-1, d), log_weights.ravel(), drawn.expectations.reshape(-1, d)
    )


def resample(
    joint: Joint, known: Array | None, count: int, *, key: PRNGKeyArray
) -> Float[Array, " d"]:
    """One label set from `P(y | x, known)`: exact with nothing known, else as `count` grows."""
    draw_key, pick_key = jax.random.split(key)
    drawn = particles(joint, known, count, key=draw_key)
    return drawn.label_sets[jax.random.categorical(pick_key, drawn.log_weights)]
