"""Penalising and improving any Equinox module."""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from ..models._conditionals import Linear, PerParent
from ..models._gates import SoftmaxGate
from ..models._mixture import Mixture
from ._rows import Penalty

Module = TypeVar("Module")


def weight_cost(module: Any, penalty: Penalty) -> Float[Array, ""]:
    """`λ/2·‖weights‖²`. A module's weights are its matrices; its vectors are free offsets."""

    def cost(part: Any) -> Array | float:
        if isinstance(part, Linear):
            return cost(part.weights) + penalty.labels * (part.label_weights**2).sum() / 2
        if isinstance(part, PerParent):
            return cost(part.weights)
        if eqx.is_inexact_array(part) and part.ndim >= 2:
            return penalty.features * (part**2).sum() / 2
        return 0.0

    parts = jax.tree.leaves(module, is_leaf=lambda part: isinstance(part, Linear | PerParent))
    return jnp.asarray(sum(map(cost, parts)), float)


def mixture_cost(mixture: Mixture, penalty: Penalty) -> Float[Array, ""]:
    """The penalty on the active experts and on the gate."""
    gate = mixture.gate
    if isinstance(gate, SoftmaxGate):
        gate = jnp.where(mixture.active[:, None], gate.weights, 0)
    experts = mixture.map_experts(lambda expert: weight_cost(expert.conditional, penalty))
    return experts.sum() + weight_cost(gate, penalty._replace(features=penalty.gate))


def improve(cost: Callable[[Module], Array], module: Module, steps: int | Array) -> Module:
    """Take steps of Adam and keep the best point seen, so that the cost cannot rise."""
    start, static = eqx.partition(module, eqx.is_inexact_array)
    value_and_grad = jax.value_and_grad(lambda arrays: cost(eqx.combine(arrays, static)))
    optimizer = optax.adam(0.01)

    def step(_: Array, state: tuple) -> tuple:
        arrays, moments, best, least = state
        value, gradient = value_and_grad(arrays)
        best = jax.tree.map(lambda new, old: jnp.where(value < least, new, old), arrays, best)
        updates, moments = optimizer.update(gradient, moments)
        return optax.apply_updates(arrays, updates), moments, best, jnp.fmin(value, least)

    state = start, optimizer.init(start), start, jnp.array(jnp.inf)
    return eqx.combine(jax.lax.fori_loop(0, steps + 1, step, state)[2], static)
