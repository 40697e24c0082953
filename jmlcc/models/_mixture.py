"""The two kinds of model: one expert, and a gated mixture of them."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from ..solvers._losses import SquaredHinge, softplus
from ..solvers._sparse import Matrix
from ._conditionals import MLP, Conditional, Linear, PerParent
from ._gates import Gate, PooledGate, UniformGate
from ._structure import Structure

FeatureMap = Callable[[Matrix], Matrix]


class Expert(eqx.Module):
    """`P(y | x) = Π_i P(y_i | x, y_parents(i))`: a chain, a tree or any other structure.

    Attributes:
        structure: The parents of each label.
        conditional: The model of each label given the features and its parents.
        features: Maps that are applied to `X` first, in turn.
    """

    structure: Structure
    conditional: Conditional
    features: tuple[FeatureMap, ...] = ()

    def logit(self, code: Array, y: Float[Array, " d"], label: Int[Array, ""]) -> Float[Array, ""]:
        """The log-odds of one label in one row, given its parents' values in `y`."""
        parents = self.structure.parents[label]
        # Our own conditionals mask their weights, which is far cheaper than masking every row.
        if not isinstance(self.conditional, Linear | PerParent | MLP):
            y = jnp.where(parents, y, 0)
        return self.conditional.logit(code, label, y, parents)

    def logits(self, code: Array, y: Float[Array, " d"]) -> Float[Array, " d"]:
        """The log-odds of every label in one row, given its parents' values in `y`."""
        return jax.vmap(lambda label: self.logit(code, y, label))(jnp.arange(len(y)))

    def log_factors(self, code: Array, y: Float[Array, " d"]) -> Float[Array, " d"]:
        """`ln P(y_i | x, y_parents(i))` for every label in one row."""
        logits = self.logits(code, y)
        return y * logits - softplus(logits)


class Mixture(eqx.Module):
    """`P(y | x) = Σ_k g_k(x) P(y | x, expert k)`.

    Attributes:
        experts: One `Expert` whose arrays all have a leading axis of `K` slots.
        gate: The weights `g(x)`.
        active: Which slots are in use. The others have weight zero.
        features: Maps that are applied to `X` first, in turn.
    """

    experts: Expert
    gate: Gate
    active: Bool[Array, " K"]
    features: tuple[FeatureMap, ...] = ()

    def __init__(
        self,
        experts: Expert,
        gate: Gate | None = None,
        active: Bool[Array, " K"] | None = None,
        features: tuple[FeatureMap, ...] = (),
    ):
        slots = len(experts.structure.order)
        self.experts = experts
        self.gate = UniformGate(slots) if gate is None else gate
        self.active = jnp.ones(slots, bool) if active is None else active
        self.features = features

    @property
    def n_labels(self) -> int:
        return self.experts.structure.order.shape[-1]

    def expert(self, slot: int | Int[Array, ""]) -> Expert:
        """The expert in one slot, as a model of its own."""
        expert = map_arrays(lambda leaf: leaf[slot], self.experts)
        return Expert(expert.structure, expert.conditional, self.features)

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        """`ln g(x)` over the active experts, for `X` that has been through `features`."""
        return jax.nn.log_softmax(jnp.where(self.active[None], self.gate.log_weights(X), -jnp.inf))

    def map_experts(self, function: Callable[..., PyTree], *per_slot: PyTree) -> PyTree:
        """Stack `function(expert, *values)` over the slots. Idle slots cost nothing and give 0."""
        arrays, rest = eqx.partition(self.experts, eqx.is_array)
        call = jax.jit(lambda arrays, *values: function(eqx.combine(arrays, rest), *values))
        first = jax.tree.map(lambda leaf: leaf[0], (arrays, *per_slot))
        if len(self.active) == 1:
            return jax.tree.map(lambda leaf: leaf[None], call(*first))
        shapes = jax.eval_shape(call, *first)

        def idle(*_: PyTree) -> PyTree:
            return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)

        return jax.lax.map(
            lambda slot: jax.lax.cond(slot[0], call, idle, *slot[1:]),
            (self.active, arrays, *per_slot),
        )


Model = Expert | Mixture


def map_arrays(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`jax.tree.map` over the arrays of a module, which may hold functions too."""
    return jax.tree.map(
        lambda leaf, *rest: function(leaf, *rest) if eqx.is_array(leaf) else leaf, tree, *others
    )


def as_mixture(model: Model) -> Mixture:
    """A single expert is a mixture of one, so that inference is written once."""
    if isinstance(model, Mixture):
        return model
    stacked = map_arrays(lambda leaf: leaf[None], Expert(model.structure, model.conditional))
    return Mixture(stacked, features=model.features)


def pool(mixtures: list[Mixture]) -> Mixture:
    """The mean of several mixtures' distributions, as one mixture."""
    experts = map_arrays(
        lambda *leaves: jnp.concatenate(leaves), *(each.experts for each in mixtures)
    )
    active = jnp.stack([each.active for each in mixtures])
    return Mixture(
        experts, PooledGate(tuple(each.gate for each in mixtures), active), active.ravel()
    )


def apply_features(model: Model, X: Matrix) -> Matrix:
    """`X` as the model's conditionals and gate see it."""
    for feature_map in model.features:
        X = feature_map(X)
    return X


def require_probabilities(model: Model) -> None:
    """Refuse a model whose scores are margins."""
    expert = model.experts if isinstance(model, Mixture) else model
    if isinstance(getattr(expert.conditional, "loss", None), SquaredHinge):
        raise ValueError("An SVM gives no probabilities. Use `greedy`, or a logistic conditional.")
