"""A model's distribution over label sets at a block of rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
from jaxtyping import Float, Int

from .. import models
from .._backend import Array, by_blocks_of_rows, xp
from ..models import AtChosen, ChainState, Chosen, Codes, Logits, Rules, Structure

Known = Float[Array, "n d"] | None
"""Labels to hold fixed, with NaN elsewhere."""


class Prefixes(NamedTuple):
    """For each expert and row, `S` label sets that are being filled in down the expert's order."""

    y: Float[Array, "K n S d"]
    state: ChainState


class Candidates(NamedTuple):
    """A reranker's choice at `n` rows: which sets each row has, and their part of `ln P(y | x)`."""

    label_sets: Float[Array, "S d"]
    places: Int[Array, "n L"]
    log_probs: Float[Array, "n L"]

    def agreeing(self, known: Known) -> tuple[Float[Array, "n L d"], Float[Array, "n L"]]:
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

    Searches and samplers walk down each expert's order by `blank`, `logit` and `assign`.
    """

    structure: Structure
    logits: Logits
    codes: Codes
    log_weights: Float[Array, "K n"]
    candidates: Candidates | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of experts, rows and labels."""
        slots, n = self.log_weights.shape
        return slots, n, self.structure.order.shape[1]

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
        if structure.max_parents or rules.mates.size or rules.needs.shape[1] != 1:
            return None
        return xp.broadcast_to(xp.asarray(rules.needs[:, 0]), structure.order.shape)

    @property
    def steps(self) -> Int[Array, "d K #n 1 1"]:
        """The label that each expert takes at each step, and at each row if that matters."""
        orders = self.logits.orders(self.codes)
        orders = self.structure.order[:, None] if orders is None else orders
        return xp.moveaxis(orders, -1, 0)[..., None, None]

    @property
    def state_size(self) -> int:
        """How many numbers a prefix has beside its labels."""
        if not self.logits.has_state:
            return 0
        shapes = jax.eval_shape(lambda: self.logits.start(self.codes[:, :1], 1))
        return sum(leaf.size for leaf in jax.tree.leaves(shapes)) // len(self.codes)

    def blank(self, count: int) -> Prefixes:
        slots, n, d = self.shape
        return Prefixes(xp.zeros((slots, n, count, d)), self.logits.start(self.codes, count))

    def logit(self, prefixes: Prefixes, labels: Chosen) -> AtChosen:
        return self.logits.some(self.codes, prefixes.y, labels, prefixes.state)

    def assign(self, prefixes: Prefixes, labels: Chosen, values: AtChosen) -> Prefixes:
        values = xp.floats(values)
        state = self.logits.advance(self.codes, prefixes.state, labels, values)
        return Prefixes(models.with_labels(prefixes.y, labels, values), state)

    def given(self, prefixes: Prefixes, labels: Chosen, known: Known) -> AtChosen | None:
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

        log_probs = self.mix(self.by_expert(of_experts))
        if self.candidates is None:
            return log_probs
        return xp.logsumexp(xp.stack([log_probs, self.candidates.log_part(label_sets)]), 0)

    def mix(self, by_expert: Float[Array, "K n S"]) -> Float[Array, "n S"]:
        """`ln Σ_k g_k exp(by_expert_k)`. Beside a reranker, the weights sum to less than 1."""
        if len(by_expert) == 1 and self.candidates is None:
            return by_expert[0]
        return xp.logsumexp(self.log_weights[..., None] + by_expert, axis=0)

    def by_expert(self, function: Callable[..., Array], *per_expert: object) -> Array:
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
