"""Exact inference by message passing, where each label has at most one parent."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..models._mixture import Expert
from ..solvers._losses import softplus
from ._joint import log_agreement

Tables = Float[Array, "d 2 2"]
"""Indexed by a label, its parent's value and its own value."""


def _upward(
    expert: Expert, code: Array, known: Array | None, reduce: Callable[..., Array]
) -> tuple[Tables, Int[Array, " d"], Float[Array, ""]]:
    """Fold each label's descendants into its table, leaves first.

    Roots hang from an extra label `d` whose value is 0, so that it collects the total.
    """
    structure = expert.structure
    d = len(structure.order)
    parent = jnp.where(structure.parents.any(1), structure.parents.argmax(1), d)
    logits = jnp.stack([expert.logits(code, jnp.full(d, value)) for value in (0.0, 1.0)], axis=1)
    tables = jnp.stack([-softplus(logits), -softplus(-logits)], axis=2)
    if known is not None:
        tables += log_agreement(known[:, None, None], jnp.arange(2.0)[None, None])

    def send(below: Float[Array, "d+1 2"], label: Array) -> tuple[Array, None]:
        message = reduce(tables[label] + below[label][None], axis=1)
        return below.at[parent[label]].add(message), None

    below, _ = jax.lax.scan(send, jnp.zeros((d + 1, 2)), structure.order, reverse=True)
    return tables + below[:d, None], parent, below[d, 0]


def _downward(
    expert: Expert, parent: Int[Array, " d"], on: Float[Array, "d 2"]
) -> Float[Array, " d"]:
    """`P(y_i = 1)` from `P(y_i = 1 | its parent's value)`, roots first."""

    def visit(probability: Array, label: Array) -> tuple[Array, None]:
        above = probability[parent[label]]
        return probability.at[label].set(on[label, 0] + above * (on[label, 1] - on[label, 0])), None

    return jax.lax.scan(visit, jnp.zeros(len(parent) + 1), expert.structure.order)[0][:-1]


def max_sum(expert: Expert, code: Array, known: Array | None) -> tuple[Array, Array]:
    """The most probable label set that agrees with `known`, and its log-probability."""
    tables, parent, best = _upward(expert, code, known, jnp.max)
    return _downward(expert, parent, tables.argmax(2).astype(float)), best


def sum_product(expert: Expert, code: Array, known: Array | None) -> tuple[Array, Array]:
    """`P(y_i = 1 | x, known)` for each label, and `ln P(known | x)`."""
    tables, parent, log_evidence = _upward(expert, code, known, jax.nn.logsumexp)
    return _downward(expert, parent, jax.nn.sigmoid(tables[..., 1] - tables[..., 0])), log_evidence
