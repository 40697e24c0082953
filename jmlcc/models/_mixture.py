"""The two kinds of model: one expert, and a gated mixture of them."""

import dataclasses
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, PyTree

from .. import _backend as backend
from .._backend import Array, Matrix, Tree, xp
from ..solvers import SquaredHinge
from ._conditionals import AnyConditional, StatefulConditional
from ._features import FeatureMap
from ._gates import Gate, PooledGate, UniformGate, linear_gate
from ._linear import Linear, ListedLinear, linear_form
from ._rules import Rules
from ._seen import Reranker, SeenSets
from ._structure import Structure

MANY = 256
"""Past this many labels, a square of weights on parents is worth saving."""


@backend.runs_in_numpy
class Expert(eqx.Module):
    """`P(y | x) = Π_i P(y_i | x, y_parents(i))`: a chain, a tree or any other structure.

    Attributes:
        structure: The parents of each label.
        conditional: The model of each label given the features and its parents.
        features: Maps that are applied to `X` first, in turn.
        seen: If given, `mode` picks among these label sets.
    """

    structure: Structure
    conditional: AnyConditional
    features: tuple[FeatureMap, ...] = ()
    seen: SeenSets | None = None

    @property
    def n_labels(self) -> int:
        return self.structure.order.shape[-1]

    @property
    def n_experts(self) -> int:
        return 1

    @property
    def rules(self) -> Rules | None:
        return self.structure.rules

    def logit(self, code: Array, y: Float[Array, " d"], label: Int[Array, ""]) -> Float[Array, ""]:
        """The log-odds of one label in one row, given its parents' values in `y`."""
        if isinstance(self.conditional, StatefulConditional):
            return self.logits(code, y)[label]
        listed = jnp.asarray(self.structure.lists)[label]
        if self.structure.max_parents is None:
            parents = jnp.asarray(self.structure.parents)[label]
        else:
            parents = (listed[:, None] == jnp.arange(len(y))[None]).any(0)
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


@backend.runs_in_numpy
class Mixture(eqx.Module):
    """`P(y | x) = Σ_k g_k(x) P(y | x, expert k)`.

    Attributes:
        experts: One `Expert` whose arrays all have a leading axis of `K` slots.
        gate: The weights `g(x)`.
        active: Which slots are in use. The others have weight zero.
        features: Maps that are applied to `X` first, in turn. If the experts have maps, which must
            be the same for all, those move to the end of these, so the gate sees them too.
        seen: If given, `mode` picks among these label sets.
        reranker: If given, it moves a share of the probability to common label sets.
    """

    experts: Expert
    gate: Gate
    active: Bool[Array, " K"]
    features: tuple[FeatureMap, ...] = ()
    seen: SeenSets | None = None
    reranker: Reranker | None = None

    def __init__(
        self,
        experts: Expert,
        gate: Gate | None = None,
        active: Bool[Array, " K"] | None = None,
        features: tuple[FeatureMap, ...] = (),
        seen: SeenSets | None = None,
        reranker: Reranker | None = None,
    ):
        order = experts.structure.order
        if experts.features or experts.seen is not None:
            shared, their_sets = _shared((experts.features, experts.seen))
            features = (*features, *shared)
            seen = their_sets if seen is None else seen
            experts = Expert(experts.structure, experts.conditional)
        if active is None:
            everyone = np.ones(len(order), bool)
            active = backend.device_put(everyone) if isinstance(order, jax.Array) else everyone
        self.reranker = reranker
        self.gate = UniformGate(len(order)) if gate is None else gate
        self.experts = experts
        self.active = active
        self.features = features
        self.seen = seen

    @property
    def n_labels(self) -> int:
        return self.experts.structure.order.shape[-1]

    @property
    def n_experts(self) -> int:
        """How many experts are in use or, where that is traced, may be."""
        return (
            len(self.active)
            if backend.is_traced(self.active)
            else int(np.asarray(self.active).sum())
        )

    @property
    def rules(self) -> Rules | None:
        return self.experts.structure.rules

    def expert(self, slot: int | Int[Array, ""]) -> Expert:
        """The expert in one slot, as a model of its own."""
        expert = backend.item(
            backend.device_put(self.experts) if backend.is_traced(slot) else self.experts, slot
        )
        return Expert(expert.structure, expert.conditional, self.features)

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        """`ln g(x)` over the active experts, for `X` that has been through `features`."""
        return xp.log_softmax(xp.where(self.active[None], self.gate.log_weights(X), -xp.inf))


Model = Expert | Mixture


def _shared(stacked: Tree) -> Tree:
    """The one value that every slot holds."""
    for leaf in jax.tree.leaves(eqx.filter(stacked, eqx.is_array)):
        if not backend.is_traced(leaf) and not (np.asarray(leaf) == np.asarray(leaf)[:1]).all():
            raise ValueError(
                "The experts of a mixture share their feature maps and seen label sets, but these "
                "have different ones. Fit them to the same features."
            )
    return backend.item(stacked, 0)


def stack(parts: Sequence[Tree]) -> Tree:
    """Modules of one shape as one, whose arrays have a leading axis."""
    return backend.map_arrays(lambda *leaves: xp.stack(leaves), *parts)


def repeat(part: Tree, count: int) -> Tree:
    """A stack of `count` copies."""
    return backend.map_arrays(lambda leaf: xp.repeat(leaf[None], count, axis=0), part)


def as_mixture(model: Model) -> Mixture:
    """A single expert is a mixture of one, so that inference is written once."""
    if isinstance(model, Mixture):
        return model
    experts = backend.item(Expert(model.structure, model.conditional), None)
    return Mixture(experts, features=model.features, seen=model.seen)


def without_idle(mixture: Mixture) -> Mixture:
    """The same distribution in fewer slots, where it is known which are idle."""
    if backend.is_traced(mixture) or (gate := linear_gate(mixture.gate)) is not mixture.gate:
        return mixture
    experts, gate = backend.item((mixture.experts, gate), np.asarray(mixture.active))
    return dataclasses.replace(mixture, experts=experts, gate=gate, active=None)


@backend.host_step
def listing_parents(expert: Expert) -> Expert:
    """The same expert. With many labels and few parents each, it holds just their weights."""
    linear = expert.conditional
    structure = expert.structure
    if structure.max_parents is None or len(structure.order) <= MANY:
        return expert
    if not (isinstance(linear, Linear) and linear_form(linear) is linear):
        return expert
    lists = structure.lists[:, : structure.max_parents]
    listed = xp.maximum(lists, 0)
    weights = xp.take_along_axis(linear.label_weights, listed, axis=1) * (lists >= 0)
    few = ListedLinear(linear.weights, listed, weights, linear.intercept, linear.loss)
    return Expert(structure, few, expert.features, expert.seen)


def pool(mixtures: list[Mixture]) -> Mixture:
    """The mean of several mixtures' distributions, as one mixture."""
    active = tuple(each.active for each in mixtures)
    experts = backend.map_arrays(
        lambda *leaves: xp.concatenate(leaves), *(x.experts for x in mixtures)
    )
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
    if getattr(model, "reranker", None) is not None:
        raise ValueError(
            "An automatic model is fitted to scores out of fold, and cannot be refitted."
        )
