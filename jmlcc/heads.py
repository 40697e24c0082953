"""Untrained chains and mixtures, as the output layer of any network.

A head is an ordinary model of `m` features and `d` labels, so `jmlcc.mode` and the other functions
take it, with the network's output for `X`.
"""

from typing import Literal

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray

from . import models
from ._constraints import Constraints
from .inference import log_prob

__all__ = ["chain", "loss", "mixture"]

HeadKind = Literal["linear", "recurrent"]


def chain(
    m: int,
    d: int,
    *,
    key: PRNGKeyArray,
    order: ArrayLike | None = None,
    conditional: HeadKind = "linear",
    constraints: Constraints | None = None,
) -> models.Expert:
    """One chain, by default in the order of the labels. `constraints` go by position."""
    structure = models.chain(jnp.arange(d) if order is None else order)
    if len(structure.order) != d:
        raise ValueError(f"order must list each of the {d} labels once, unlike {order}.")
    structure = models.with_constraints(structure, models.rules_of(constraints, d))
    if conditional == "recurrent":
        return models.Expert(structure, models.Recurrent(m, d, key=key))
    if conditional != "linear":
        raise ValueError(f'conditional is "linear" or "recurrent", not {conditional!r}.')
    weights = jax.random.normal(key, (d, m)) / max(m, 1) ** 0.5
    return models.Expert(structure, models.Linear(weights, jnp.zeros((d, d)), jnp.zeros(d)))


def mixture(
    m: int,
    d: int,
    K: int,
    *,
    key: PRNGKeyArray,
    conditional: HeadKind = "linear",
    constraints: Constraints | None = None,
) -> models.Mixture:
    """`K` chains in random orders, under a softmax gate that starts out even."""
    experts = []
    for for_weights, for_order in jax.random.split(key, (K, 2)):
        order = jax.random.permutation(for_order, d)
        experts.append(
            chain(
                m, d, key=for_weights, order=order, conditional=conditional, constraints=constraints
            )
        )
    return models.Mixture(
        models.stack(experts), models.SoftmaxGate(jnp.zeros((K, m)), jnp.zeros(K))
    )


def loss(
    head: models.Model,
    features: Float[Array, "n m"],
    Y: ArrayLike,
    *,
    key: PRNGKeyArray | None = None,
) -> Float[Array, ""]:
    """The mean of `−ln P(y | features)`. Labels that are NaN are summed out, as in `log_prob`.

    Where no label is unknown, give `Y` as whole numbers, and that sum is not even compiled.
    """
    return -log_prob(head, features, Y, key=key).mean()
