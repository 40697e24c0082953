"""The penalty on the weights of any conditional or gate."""

from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, Float

from ..models import Linear, LinearWithBonus, Mixture, PerParent, SoftmaxGate
from ..solvers import namespace
from ._regressions import BONUS_PENALTY
from ._rows import Penalty


def weight_cost(module: Any, penalty: Penalty, stacked: int = 0) -> Float[Array, "*K"]:
    """`λ/2·‖weights‖²`. A module's weights are its matrices; its vectors are free offsets.

    If it is `stacked`, it has one more axis in front, and gets a cost for each slot.
    """
    xp = namespace(module, penalty)

    def squared(values: Array) -> Array:
        return (values**2).sum(tuple(range(stacked, values.ndim))) / 2

    def cost(part: Any) -> Array | float:
        if type(part) is LinearWithBonus:
            weak = xp.minimum(penalty.labels, BONUS_PENALTY)
            return cost(Linear(part.weights, part.label_weights, part.intercept)) + weak * squared(
                part.bonus
            )
        if type(part) is Linear:
            return cost(part.weights) + penalty.labels * squared(part.label_weights)
        if type(part) is PerParent:
            return cost(part.weights)
        if eqx.is_inexact_array(part) and part.ndim >= 2 + stacked:
            return penalty.features * squared(part)
        return 0.0

    ours = Linear, LinearWithBonus, PerParent
    return xp.floats(sum(map(cost, jax.tree.leaves(module, is_leaf=lambda x: type(x) in ours))))


def mixture_cost(mixture: Mixture, penalty: Penalty) -> Float[Array, ""]:
    """The penalty on the active experts and on the gate."""
    gate, xp = mixture.gate, namespace(mixture, penalty)
    if type(gate) is SoftmaxGate:
        gate = xp.where(mixture.active[:, None], gate.weights, 0)
    experts = xp.where(mixture.active, weight_cost(mixture.experts.conditional, penalty, 1), 0)
    return experts.sum() + weight_cost(gate, penalty._replace(features=penalty.gate))
