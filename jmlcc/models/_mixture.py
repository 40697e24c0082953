"""The two kinds of model: one expert, and a gated mixture of them."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from ..solvers import Matrix, SquaredHinge, is_processor, is_traced, namespace, staged, to_device
from ._conditionals import Conditional, Linear, ListedLinear, StatefulConditional
from ._features import FeatureMap
from ._gates import Gate, PooledGate, SoftmaxGate, UniformGate
from ._seen import SeenSets, Shortlist
from ._structure import Structure

MANY = 256
"""Past this many labels, a square of weights on parents is worth saving."""


class Expert(eqx.Module):
    """`P(y | x) = Π_i P(y_i | x, y_parents(i))`: a chain, a tree or any other structure.

    Attributes:
        structure: The parents of each label.
        conditional: The model of each label given the features and its parents.
        features: Maps that are applied to `X` first, in turn.
        seen: If given, `mode` picks among these label sets.
    """

    structure: Structure
    conditional: Conditional | StatefulConditional
    features: tuple[FeatureMap, ...] = ()
    seen: SeenSets | None = None

    def logit(self, code: Array, y: Float[Array, " d"], label: Int[Array, ""]) -> Float[Array, ""]:
        """The log-odds of one label in one row, given its parents' values in `y`."""
        if isinstance(self.conditional, StatefulConditional):
            return self.logits(code, y)[label]
        listed = jnp.asarray(self.structure.lists)[label]
        parents = namespace(listed).mark(listed, len(y) + 1)[:-1]
        return self.conditional.logit(code, label, jnp.where(parents, y, 0), parents)

    def logits(self, code: Array, y: Float[Array, " d"]) -> Float[Array, " d"]:
        """The log-odds of every label in one row, given its parents' values in `y`."""
        own = self.conditional
        if not isinstance(own, StatefulConditional):
            return jax.vmap(lambda label: self.logit(code, y, label))(jnp.arange(len(y)))
        order = getattr(own, "order", lambda _: jnp.asarray(self.structure.order))(code)

        def step(state: PyTree, turn: tuple[Array, Array]) -> tuple[PyTree, Array]:
            return own.advance(code, state, *turn), own.next_logit(code, state, turn[0])

        return jax.lax.scan(step, own.start(code), (order, y[order]))[1][jnp.argsort(order)]

    def log_factors(self, code: Array, y: Float[Array, " d"]) -> Float[Array, " d"]:
        """`ln P(y_i | x, y_parents(i))` for every label in one row."""
        logits = self.logits(code, y)
        if self.structure.rules is not None:
            logits = jnp.select(self.structure.rules.forced(y), [-jnp.inf, jnp.inf], logits)
        off, on = namespace(logits).log_chances(logits)
        return y * jnp.where(y > 0, on, 0) + (1 - y) * jnp.where(y < 1, off, 0)


class Mixture(eqx.Module):
    """`P(y | x) = Σ_k g_k(x) P(y | x, expert k)`.

    Attributes:
        experts: One `Expert` whose arrays all have a leading axis of `K` slots.
        gate: The weights `g(x)`.
        active: Which slots are in use. The others have weight zero.
        features: Maps that are applied to `X` first, in turn. If the experts have maps, which must
            be the same for all, those move to the end of these, so the gate sees them too.
        seen: If given, `mode` picks among these label sets.
        shortlist: If given, it takes a share of the probability from the experts.
    """

    experts: Expert
    gate: Gate
    active: Bool[Array, " K"]
    features: tuple[FeatureMap, ...] = ()
    seen: SeenSets | None = None
    shortlist: Shortlist | None = None

    def __init__(
        self,
        experts: Expert,
        gate: Gate | None = None,
        active: Bool[Array, " K"] | None = None,
        features: tuple[FeatureMap, ...] = (),
        seen: SeenSets | None = None,
        shortlist: Shortlist | None = None,
    ):
        order = experts.structure.order
        if experts.features or experts.seen is not None:
            shared, their_sets = _shared((experts.features, experts.seen))
            features, seen = (*features, *shared), their_sets if seen is None else seen
            experts = Expert(experts.structure, experts.conditional)
        if active is None:
            everyone: Any = np.ones(len(order), bool)
            active = to_device(everyone) if isinstance(order, jax.Array) else everyone
        self.shortlist = shortlist
        self.gate = UniformGate(len(order)) if gate is None else gate
        self.experts, self.active, self.features, self.seen = experts, active, features, seen  # pyright: ignore

    @property
    def n_labels(self) -> int:
        return self.experts.structure.order.shape[-1]

    def expert(self, slot: int | Int[Array, ""]) -> Expert:
        """The expert in one slot, as a model of its own."""
        expert = map_arrays(lambda leaf: namespace(leaf, slot).asarray(leaf)[slot], self.experts)
        return Expert(expert.structure, expert.conditional, self.features)

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        """`ln g(x)` over the active experts, for `X` that has been through `features`."""
        xp = namespace(self, X)
        return xp.log_softmax(xp.where(self.active[None], self.gate.log_weights(X), -xp.inf))

    def map_experts(self, function: Callable[..., PyTree], *per_slot: PyTree) -> PyTree:
        """Stack `function(expert, *values)` over the slots, with 0 for idle ones.

        A processor takes the experts in turn and skips the idle. An accelerator takes all at once.
        """
        arrays, rest = eqx.partition(self.experts, eqx.is_array)
        call = jax.jit(lambda arrays, *values: function(eqx.combine(arrays, rest), *values))
        first = jax.tree.map(lambda leaf: leaf[0], (arrays, *per_slot))
        if len(self.active) == 1:
            return jax.tree.map(lambda leaf: leaf[None], call(*first))
        shapes = jax.eval_shape(call, *first)

        def idle(*_: PyTree) -> PyTree:
            return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)

        def one(slot: tuple) -> PyTree:
            return jax.lax.cond(slot[0], call, idle, *slot[1:])

        slots = (self.active, arrays, *per_slot)
        return jax.lax.map(one, slots) if is_processor() else jax.vmap(one)(slots)


Model = Expert | Mixture


def _shared(stacked: PyTree) -> PyTree:
    """The one value that every slot holds."""
    for leaf in jax.tree.leaves(eqx.filter(stacked, eqx.is_array)):
        if not is_traced(leaf) and not (np.asarray(leaf) == np.asarray(leaf)[:1]).all():
            raise ValueError(
                "The experts of a mixture share their feature maps and seen label sets, but these "
                "have different ones. Fit them to the same features."
            )
    return map_arrays(lambda leaf: leaf[0], stacked)


def map_arrays(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`jax.tree.map` over the arrays of a module, which may hold functions too."""
    return jax.tree.map(
        lambda leaf, *rest: function(leaf, *rest) if eqx.is_array(leaf) else leaf, tree, *others
    )


@staged
def stack(parts: list[Any]) -> Any:
    """Modules of one shape as one, whose arrays have a leading axis."""
    return map_arrays(lambda *leaves: namespace(leaves).stack(leaves), *parts)


@staged
def repeat(part: Any, count: int) -> Any:
    """A stack of `count` copies."""
    return map_arrays(lambda leaf: namespace(leaf).repeat(leaf[None], count, axis=0), part)


def as_mixture(model: Model) -> Mixture:
    """A single expert is a mixture of one, so that inference is written once."""
    if isinstance(model, Mixture):
        return model
    experts = repeat(Expert(model.structure, model.conditional), 1)
    return Mixture(experts, features=model.features, seen=model.seen)


def without_idle(mixture: Mixture) -> Mixture:
    """The same distribution in fewer slots, where it is known which are idle."""
    if is_traced(mixture) or type(mixture.gate) is not SoftmaxGate:
        return mixture
    kept = np.asarray(mixture.active)
    parts = map_arrays(lambda leaf: np.asarray(leaf)[kept], (mixture.experts, mixture.gate))
    return Mixture(parts[0], parts[1], None, mixture.features, mixture.seen, mixture.shortlist)


def listing_parents(expert: Expert) -> Expert:
    """The same expert. With many labels and few parents each, it holds just their weights."""
    linear, structure = expert.conditional, expert.structure
    if type(linear) is not Linear or structure.max_parents is None or len(structure.order) <= MANY:
        return expert
    xp, lists = namespace(expert), structure.lists[:, : structure.max_parents]
    listed = xp.maximum(lists, 0)
    weights = xp.take_along_axis(linear.label_weights, listed, axis=1) * (lists >= 0)
    few = ListedLinear(linear.weights, listed, weights, linear.intercept, linear.loss)
    return Expert(structure, few, expert.features, expert.seen)


@staged
def pool(mixtures: list[Mixture]) -> Mixture:
    """The mean of several mixtures' distributions, as one mixture."""
    xp, active = namespace(mixtures), tuple(each.active for each in mixtures)
    experts = map_arrays(lambda *leaves: xp.concatenate(leaves), *(x.experts for x in mixtures))
    gate = PooledGate(tuple(each.gate for each in mixtures), active)
    return Mixture(experts, gate, xp.concatenate(active))


def require_probabilities(model: Model) -> None:
    """Refuse a model whose scores are margins."""
    expert = model.experts if isinstance(model, Mixture) else model
    if isinstance(getattr(expert.conditional, "loss", None), SquaredHinge):
        raise ValueError("An SVM gives no probabilities. Use `greedy`, or a logistic conditional.")


def require_refittable(model: Model) -> None:
    """Refuse a model that EM and gradient steps cannot go on from."""
    require_probabilities(model)
    if getattr(model, "shortlist", None) is not None:
        raise ValueError(
            "An automatic model is fitted to scores out of fold, and cannot be refitted."
        )
