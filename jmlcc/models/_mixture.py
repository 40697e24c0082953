"""The two kinds of model: one expert, and a gated mixture of them."""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .._backend import Array, Matrix, Tree, xp
from ._conditionals import AnyConditional, Conditional, has_state, is_undirected
from ._features import FeatureMap
from ._gates import Gate, PooledGate, UniformGate, linear_gate
from ._linear import Linear, ListedLinear, gives_margins, linear_form
from ._rules import Rules
from ._seen import Reranker, SeenSets
from ._structure import Structure, in_one_shape
from ._undirected import AsChain
from ._unlike import are_equal, in_one_form
from ._walks import Walk, require_chains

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
        empty_set_weight: If given, this `b` makes the distribution `∝ P(y | x)·exp(b·[y = ∅])`.
    """

    structure: Structure
    conditional: AnyConditional
    features: tuple[FeatureMap, ...] = ()
    seen: SeenSets | None = None
    empty_set_weight: Float[Array, ""] | None = None

    def __check_init__(self) -> None:
        # Even in a chain, the classes of a softmax are not each other's parents.
        has_classes = self.rules is not None and len(self.rules.classes) > 0
        if has_state(self.conditional) and not has_classes:
            require_chains(self.structure)

    @property
    def n_labels(self) -> int:
        return self.structure.order.shape[-1]

    @property
    def n_experts(self) -> int:
        return 1

    @property
    def rules(self) -> Rules | None:
        return self.structure.rules

    @property
    def walk(self) -> Walk:
        """A stateful or undirected conditional, as it takes one row through the labels."""
        return Walk(self.conditional, self.structure)

    def logit(self, code: Array, y: Float[Array, " d"], label: Int[Array, ""]) -> Float[Array, ""]:
        """The conditional's log-odds of one label in one row, given its parents in `y`."""
        conditional = self.conditional
        if has_state(conditional):
            return self.logits(code, y)[label]
        if self.structure.max_parents is None:
            parents = xp.asarray(self.structure.parents)[label]
        else:
            listed = xp.asarray(self.structure.lists)[label]
            parents = (listed[:, None] == xp.arange(len(y))[None]).any(0)
        assert isinstance(conditional, Conditional)
        return conditional.logit(code, label, xp.where(parents, y, 0), parents)

    def logits(self, code: Array, y: Float[Array, " d"]) -> Float[Array, " d"]:
        """The conditional's log-odds of every label in one row, given its parents in `y`."""
        if is_undirected(self.conditional):
            return AsChain(self.conditional, self.structure).logits(code, y)
        if has_state(self.conditional):
            return self.walk.along(code, y)[0]
        return xp.vmap(lambda label: self.logit(code, y, label))(xp.arange(len(y)))


@backend.runs_in_numpy
class Mixture(eqx.Module):
    """`P(y | x) = Σ_k g_k(x) P(y | x, expert k)`.

    Attributes:
        experts: One `Expert` whose arrays all have a leading axis of `K`. The constructor also
            takes a list of experts, of any structures, and stacks them.
        gate: The weights `g(x)`. By default they are equal.
        active: Which experts are in use. The others have weight zero.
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
        experts: Expert | Sequence[Expert],
        gate: Gate | None = None,
        active: Bool[Array, " K"] | None = None,
        features: tuple[FeatureMap, ...] = (),
        seen: SeenSets | None = None,
        reranker: Reranker | None = None,
    ):
        if not isinstance(experts, Expert):
            experts, shared_maps, their_sets = _joined(experts)
            features = (*features, *shared_maps)
            seen = their_sets if seen is None else seen
        order = experts.structure.order
        if order.ndim < 2:
            raise ValueError("A mixture takes a list of experts, even of one: Mixture([expert]).")
        if experts.features or experts.seen is not None:
            shared, their_sets = _shared((experts.features, experts.seen))
            features = (*features, *shared)
            seen = their_sets if seen is None else seen
            experts = bare(experts)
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

    def expert(self, index: int | Int[Array, ""]) -> Expert:
        """One of the experts, as a model of its own."""
        K = len(self.active)
        if not backend.is_traced(index) and not -K <= int(index) < K:
            raise IndexError(f"The mixture has {K} experts, so there is no expert {index}.")
        experts = backend.device_put(self.experts) if backend.is_traced(index) else self.experts
        return dataclasses.replace(backend.item(experts, index), features=self.features)

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        """`ln g(x)` over the active experts, for `X` that has been through `features`."""
        log_weights = self.gate.log_weights(X)
        if log_weights.shape[-1] != len(self.active):
            raise ValueError(
                f"The gate weighs {log_weights.shape[-1]} experts, and not {len(self.active)}."
            )
        return xp.log_softmax(xp.where(self.active[None], log_weights, -xp.inf))


Model = Expert | Mixture
ModelType = TypeVar("ModelType", Expert, Mixture)


def with_empty_set_weight(model: ModelType, weight: Float[Array, "*K"] | None) -> ModelType:
    """The model with this weight for the empty label set, or with none."""
    if isinstance(model, Expert):
        return dataclasses.replace(model, empty_set_weight=weight)
    experts = dataclasses.replace(model.experts, empty_set_weight=weight)
    return dataclasses.replace(model, experts=experts)


def bare(expert: Expert) -> Expert:
    """The expert without the feature maps and label sets that a mixture's experts share."""
    return dataclasses.replace(expert, features=(), seen=None)


def _joined(experts: Sequence[Expert]) -> tuple[Expert, tuple[FeatureMap, ...], SeenSets | None]:
    """A user's experts as one stack, with the feature maps and label sets that they share."""
    if not (isinstance(experts, Sequence) and experts):
        raise ValueError("A mixture needs a list of experts, with at least one.")
    for each in experts:
        if not isinstance(each, Expert):
            raise ValueError(
                f"A mixture joins experts, and not a {type(each).__name__}. Take an estimator's "
                "model_, the first result of fit, or a mixture's expert(index)."
            )
    first = experts[0]
    if any((each.n_labels, each.rules) != (first.n_labels, first.rules) for each in experts):
        raise ValueError("The experts of a mixture must have the same labels and constraints.")
    if not are_equal([each.seen for each in experts]):
        raise ValueError(
            'These experts pick among different label sets. Fit them with inference="exact".'
        )

    structures = in_one_shape([each.structure for each in experts])
    maps, conditionals = in_one_form(
        [each.features for each in experts], [each.conditional for each in experts]
    )
    weights = [each.empty_set_weight for each in experts]
    if any(weight is not None for weight in weights):
        weights = [np.zeros((), backend.real()) if each is None else each for each in weights]
    alike = [
        Expert(structure, conditional, empty_set_weight=weight)
        for structure, conditional, weight in zip(structures, conditionals, weights, strict=True)
    ]
    stacked = backend.host_step(stack)(alike)
    return stacked if backend.in_numpy() else backend.as_jax_on_host(stacked), maps, first.seen


def _shared(stacked: Tree) -> Tree:
    """The one value that every expert holds."""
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
    experts = backend.item(bare(model), None)
    return Mixture(experts, features=model.features, seen=model.seen)


def without_idle(mixture: Mixture) -> Mixture:
    """The same distribution without its idle experts, where it is known which they are."""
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
    return dataclasses.replace(expert, conditional=few)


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
    if gives_margins(expert.conditional):
        raise ValueError("An SVM gives no probabilities. Use `greedy`, or a logistic conditional.")


def require_refittable(model: Model) -> None:
    """Refuse a model that EM and gradient steps cannot go on from."""
    if not isinstance(model, Expert | Mixture):
        raise ValueError(
            f"This takes an Expert or a Mixture, and not a {type(model).__name__}. Take an "
            "estimator's model_, or the first result of fit."
        )
    require_probabilities(model)
    if getattr(model, "reranker", None) is not None:
        raise ValueError(
            "An automatic model is fitted to scores out of fold, and cannot be refitted."
        )
