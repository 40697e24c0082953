"""Every label set's probability, where there are few labels."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..models._mixture import Expert
from ..solvers._losses import softplus
from ._joint import Joint

MAX_ENUMERATED = 16


def label_sets_numbered(numbers: Int[Array, " S"], d: int) -> Float[Array, "S d"]:
    """Label `i` of a set is bit `i` of its number."""
    return ((numbers[:, None] >> jnp.arange(d)[None]) & 1).astype(float)


def all_label_sets(d: int) -> Float[Array, "2**d d"]:
    return label_sets_numbered(jnp.arange(2**d), d)


def enumerate_log_probs(joint: Joint, known: Float[Array, " d"] | None) -> Float[Array, " 2**d"]:
    """`ln P(y | x)` for all label sets, and −∞ for those that contradict `known`."""
    log_probs = joint.mix(joint.mixture.map_experts(_expert_log_probs, joint.codes))
    if known is None:
        return log_probs
    bits = 1 << jnp.arange(len(known))
    fixed, ones = jnp.where(jnp.isnan(known), 0, bits).sum(), jnp.where(known == 1, bits, 0).sum()
    return jnp.where(jnp.arange(len(log_probs)) & fixed == ones, log_probs, -jnp.inf)


def _expert_log_probs(expert: Expert, code: Array) -> Float[Array, " 2**d"]:
    """Double the table of prefixes label by label, which takes `2^d` logits in place of `d·2^d`."""
    order = expert.structure.order
    d = len(order)
    in_order = all_label_sets(d)[:, jnp.argsort(order)]
    # The first levels are too small to repay compiling each apart.
    head = min(d, 8)
    factors = jax.vmap(expert.log_factors, (None, 0))(code, in_order[: 2**head])
    table = factors.sum(1) if head == d else factors[:, order[:head]].sum(1)
    for depth in range(head, d):
        logits = jax.vmap(expert.logit, (None, 0, None))(code, in_order[: 2**depth], order[depth])
        off = table - softplus(logits)
        table = jnp.concatenate([off, off + logits])
    numbers = (in_order.astype(int) << jnp.arange(d)[None]).sum(1)
    return table[jnp.zeros_like(numbers).at[numbers].set(jnp.arange(2**d))]
