"""A model's distribution over label sets at a block of rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
from jaxtyping import Bool, Float, Int, PyTree

from .. import models
from .._backend import Array, by_blocks_of_rows, item, xp
from ..models import AtChosen, ChainState, Chosen, Codes, Logits, Rules, Structure
from ._empty_set import EmptySet, empty_set_of

KnownLabels = Float[Array, "n d"] | None
"""Labels to hold fixed, with NaN elsewhere."""


class Prefixes(NamedTuple):
    """For each expert and row, `S` label sets that are being filled in down the expert's order."""

    y: Float[Array, "K n S d"]
    state: ChainState
    is_empty: Bool[Array, "K n S 1"] | None = None
    """Whether no label is on yet, if the empty set has a weight."""


class Candidates(NamedTuple):
    """A reranker's choice at `n` rows: which sets each row has, and their part of `ln P(y | x)`."""

    label_sets: Float[Array, "S d"]
    places: Int[Array, "n L"]
    log_probs: Float[Array, "n L"]

    def agreeing(self, known: KnownLabels) -> tuple[Float[Array, "n L d"], Float[Array, "n L"]]:
        """Each row's sets and their parts, which are −∞ where a set contradicts `known`."""
        sets = self.label_sets[self.places]
        if known is None:
            return sets, self.log_probs
        return sets, xp.where((sets == 1 - known[:, None]).any(2), -xp.inf, self.log_probs)

    def log_part(self, label_sets: Float[Array, "#n S d"]) -> Float[Array, "n S"]:
        """The reranker's part of the probability of any label sets."""
        sets = self.label_sets[self.places]
        is_same = label_sets @ (2 * sets - 1).mT == sets.sum(2)[:, None]
        return xp.where(is_same, self.log_probs[:, None], -xp.inf).max(2)


class Joint(NamedTuple):
    """`P(y | x)` at `n` rows. The features' part is already in `codes`.

    A block of rows is first `prepared`. Searches and samplers then walk down each expert's order:
    from `blank`, by `turn`, `logit` and `assign` at each of the `steps`.
    """

    structure: Structure
    logits: Logits
    codes: Codes
    log_weights: Float[Array, "K n"]
    candidates: Candidates | None = None
    empty_set_weight: Float[Array, " K"] | None = None
    empty_set: EmptySet | None = None

    def prepared(self) -> Joint:
        """With all that is computed once for each row, but is too large to hold for all rows."""
        joint = self._replace(codes=self.logits.prepared(self.codes))
        return joint.with_empty_set(self.structure.order)

    def with_empty_set(self, order: Int[Array, "K d"]) -> Joint:
        """With `empty_set` for walks in this order, or in the conditional's own."""
        if self.empty_set_weight is None:
            return self
        nothing = xp.zeros((1, 1, 1, self.shape[2]))
        logits = self.logits.every(self.codes, nothing)[:, :, 0]
        by_row = order[:, None]
        if self.logits.chooses_order:
            by_row = xp.inverse_permutation(self.logits.places(self.codes, nothing)[:, :, 0])
        return self._replace(empty_set=empty_set_of(self.empty_set_weight, logits, by_row))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of experts, rows and labels."""
        K, n = self.log_weights.shape
        return K, n, self.structure.order.shape[1]

    @property
    def rules(self) -> Rules | None:
        return self.structure.rules

    @property
    def tree(self) -> Int[Array, "K d"] | None:
        """Each label's one parent or −1, if the experts are trees and are the whole model."""
        structure = self.structure
        rules = self.rules
        if not structure.is_tree or self.candidates is not None or self.logits.has_state:
            return None
        if rules is None:
            return structure.lists[..., 0]
        if structure.max_parents or rules.others_in_group.size or rules.needs.shape[1] != 1:
            return None
        return xp.broadcast_to(xp.asarray(rules.needs[:, 0]), structure.order.shape)

    @property
    def steps(self) -> Int[Array, "d K 1 1 1"]:
        """The label that each expert's structure has at each step."""
        return self.structure.order.T[..., None, None, None]

    def turn(self, prefixes: Prefixes, step: Chosen) -> Chosen:
        """The label that each prefix takes at this step: the structure's, or its own choice."""
        state = prefixes.state
        return step if state is None or state.label is None else state.label[..., None]

    @property
    def state_size(self) -> int:
        """How many numbers a prefix has beside its labels."""
        if not self.logits.has_state:
            return 0
        one_row = item(self.codes, (slice(None), slice(1)))
        shapes = jax.eval_shape(lambda: self.logits.start(one_row, 1))
        return sum(leaf.size for leaf in jax.tree.leaves(shapes)) // self.shape[0]

    def blank(self, count: int) -> Prefixes:
        """So many prefixes without any label, for each expert and row."""
        K, n, d = self.shape
        is_empty = None if self.empty_set is None else xp.ones((K, n, count, 1), bool)
        return Prefixes(xp.zeros((K, n, count, d)), self.logits.start(self.codes, count), is_empty)

    def logit(self, prefixes: Prefixes, labels: Chosen) -> AtChosen:
        """The log-odds of the labels whose turn it is."""
        logits = self.logits.some(self.codes, prefixes.y, labels, prefixes.state)
        if self.empty_set is None or prefixes.is_empty is None:
            return logits
        return logits + prefixes.is_empty * models.at_labels(
            self.empty_set.shifts[:, :, None], labels
        )

    def assign(self, prefixes: Prefixes, labels: Chosen, values: AtChosen) -> Prefixes:
        """The prefixes once these labels have these values."""
        values = xp.floats(values)
        state = self.logits.advance(self.codes, prefixes.state, labels, values)
        is_empty = prefixes.is_empty
        if is_empty is not None:
            is_empty = is_empty & ~(values > 0).any(-1, keepdims=True)
        return Prefixes(models.with_labels(prefixes.y, labels, values), state, is_empty)

    def given(self, prefixes: Prefixes, labels: Chosen, known: KnownLabels) -> AtChosen | None:
        """The values that labels must take for a prefix to agree with `known`, or else NaN."""
        if known is None:
            return None
        values = models.at_labels(known[None, :, None], labels)
        if self.rules is None or not self.rules.exactly_one:
            return values
        is_due = self.rules.is_last_chance(prefixes.y, labels, known) & xp.isnan(values)
        return xp.where(is_due, 1, values)

    def log_prob(self, label_sets: Float[Array, "#n S d"]) -> Float[Array, "n S"]:
        """`ln P(y | x)` for each label set."""
        signs = 1 - 2 * label_sets[None]

        def of_experts(joint: Joint) -> Float[Array, "K n S"]:
            against = signs * joint.logits.every(joint.codes, label_sets[None])
            return xp.softplus(against) @ -xp.ones(signs.shape[-1])

        by_expert = self.by_expert(of_experts)
        if self.empty_set is not None:
            by_expert = by_expert + self.empty_set.log_factors(label_sets[None].sum(-1) == 0)
        log_probs = self.mix(by_expert)
        if self.candidates is None:
            return log_probs
        return xp.logsumexp(xp.stack([log_probs, self.candidates.log_part(label_sets)]), 0)

    def mix(self, by_expert: Float[Array, "K n S"]) -> Float[Array, "n S"]:
        """`ln Σ_k g_k exp(by_expert_k)`. Beside a reranker, the weights sum to less than 1."""
        if len(by_expert) == 1 and self.candidates is None:
            return by_expert[0]
        return xp.logsumexp(self.log_weights[..., None] + by_expert, axis=0)

    def by_expert(self, function: Callable[..., Array], *per_expert: PyTree) -> Array:
        """`function(self, *per_expert)`. NumPy goes expert by expert, to stay in the cache."""
        experts = self._replace(candidates=None), *per_expert
        return by_blocks_of_rows(lambda some: function(*some), experts, size=1)


def log_agreement(known: Float[Array, ...], value: float) -> Array:
    """0 where a label may take `value`, and −∞ where it is known to differ."""
    return xp.where(known == 1 - value, -xp.inf, xp.zeros(()))


def clashes(known: Float[Array, "n d"], label_sets: Float[Array, "S d"]) -> Float[Array, "n S"]:
    """How many of each row's known labels each label set contradicts."""
    return xp.floats(known == 0) @ label_sets.T + xp.floats(known == 1) @ (1 - label_sets.T)


def clamp(y: Array, known: Array | None) -> Array:
    """`y` with the known labels put in."""
    return y if known is None else xp.where(xp.isnan(known), y, known.astype(y.dtype))


def pick(values: Array, places: Int[Array, " n"]) -> Array:
    """`values[i, places[i]]` for each row `i`."""
    return values[xp.arange(places.shape[0]), places]
