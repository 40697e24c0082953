"""Every label set's probability, where there are few enough label sets."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from .._backend import Array, xp
from ..models import at_labels
from ._joint import Joint, KnownLabels, Prefixes, clashes

MAX_ENUMERATED = 16


def _listed(joint: Joint) -> Bool[np.ndarray, "S d"] | None:
    """The sets that the rules allow, where to score those is the better way or the only one."""
    rules = joint.rules
    if rules is None or (joint.shape[2] <= MAX_ENUMERATED and not rules.classes.size):
        return None
    return rules.allowed


def can_enumerate(joint: Joint) -> bool:
    return joint.shape[2] <= MAX_ENUMERATED or _listed(joint) is not None


def floats_to_enumerate(joint: Joint) -> int:
    """The working memory of `Enumeration.log_probs` for each row."""
    K, _, d = joint.shape
    listed = _listed(joint)
    if listed is not None:
        candidates = 0 if joint.candidates is None else joint.candidates.places.shape[1]
        return 5 * K * listed.size + 2 * candidates * len(listed)
    of_prefix = joint.state_size + (d if joint.logits.chooses_order else 0)
    return ((7 + 4 * of_prefix) * K + 4) * 2**d


def _bits(numbers: Int[Array, "... S"], places: Int[Array, "... d"]) -> Float[Array, "... S d"]:
    """The label sets whose label `i` is bit `places[i]` of their number."""
    numbers = numbers.astype(np.uint16)
    places = places.astype(np.uint16)
    return xp.floats((numbers[..., None] >> places[..., None, :]) & 1)


class _Nodes(NamedTuple):
    """The binary tree of each expert's prefixes. Node `2^t + p` decides step `t` after prefix `p`.

    Attributes:
        prefixes: The labels so far at each node, where bit `t` of `p` is the label of step `t`.
        labels: The label that each node decides.
        leaves: Each label set's number among the leaves, unless that is its place already.
    """

    prefixes: Float[Array, " K #n 2**d d"]
    labels: Int[Array, " K #n 2**d 1"]
    leaves: Int[Array, " K #n 2**d"] | None


def _nodes(order: Int[Array, " K #n d"], label_sets: Float[Array, "S d"] | None) -> _Nodes:
    d = order.shape[-1]
    rank = xp.argsort(order)
    step = xp.asarray(np.r_[0, np.repeat(np.arange(d), 2 ** np.arange(d))])
    prefixes = _bits((xp.arange(2**d) & ((1 << step) - 1))[None, None], rank)
    leaves = None if label_sets is None else (xp.floats(1 << rank) @ label_sets.T).astype(int)
    return _Nodes(prefixes, order[..., step, None], leaves)


class Enumeration:
    """All the label sets of a model, with what their probabilities need that no row changes."""

    def __init__(self, joint: Joint):
        K, _, d = joint.shape
        order = joint.structure.order[:, None]
        self.nodes = None
        self.is_listed = (listed := _listed(joint)) is not None
        if listed is not None:
            self.label_sets = xp.floats(listed)
        elif K == 1 and joint.candidates is None and not joint.logits.has_state:
            self.label_sets = _bits(xp.arange(2**d), xp.argsort(order[0, 0]))
            self.nodes = _nodes(order, None)
        else:
            self.label_sets = _bits(xp.arange(2**d), xp.arange(d))
            self.nodes = None if joint.logits.has_state else _nodes(order, self.label_sets)

    def log_probs(self, joint: Joint, known: KnownLabels) -> Float[Array, "n S"]:
        """`ln P(y | x)` for the `label_sets`, and −∞ for those that contradict `known`."""
        log_probs = (
            joint.log_prob(self.label_sets[None]) if self.is_listed else self._by_tree(joint)
        )
        if known is None:
            return log_probs
        return xp.where(clashes(known, self.label_sets) > 0, -xp.inf, log_probs)

    def _by_tree(self, joint: Joint) -> Float[Array, "n 2**d"]:
        if self.nodes is None:
            by_expert = joint.by_expert(_by_walking)
        else:
            by_expert = joint.by_expert(_by_nodes, self.nodes)
        if joint.empty_set is not None:
            # The empty set comes first.
            by_expert = xp.write(by_expert, (..., 0), by_expert[..., 0] + joint.empty_set.weight)
            by_expert -= joint.empty_set.log_normaliser[..., None]
        log_probs = joint.mix(by_expert)
        if (candidates := joint.candidates) is None:
            return log_probs
        numbers = (candidates.label_sets @ xp.floats(2 ** np.arange(joint.shape[2]))).astype(int)
        at = xp.arange(log_probs.shape[0])[:, None], numbers[candidates.places]
        return xp.write(log_probs, at, xp.logaddexp(log_probs[at], candidates.log_probs))


def _by_nodes(joint: Joint, nodes: _Nodes) -> Float[Array, "K n 2**d"]:
    """Double the table of prefixes step by step, which takes `2^d` logits in place of `d·2^d`."""
    K, n, d = joint.shape
    off, on = xp.log_sigmoids(joint.logits.some(joint.codes, nodes.prefixes, nodes.labels)[..., 0])
    table = xp.zeros((K, n, 1))
    for level in (slice(2**step, 2 ** (step + 1)) for step in range(d)):
        table = xp.concatenate([table + off[..., level], table + on[..., level]], axis=2)
    return table if nodes.leaves is None else _in_order(table, nodes.leaves)


def _by_walking(joint: Joint) -> Float[Array, "K n 2**d"]:
    """`_by_nodes` for conditionals with a state, in which each prefix may pick its next label."""
    K, n, d = joint.shape

    def doubled(values: Array) -> Array:
        return xp.concatenate([values, values], axis=2)

    state = joint.logits.start(joint.codes, 1)
    table = xp.zeros((K, n, 1))
    numbers = xp.zeros((K, 1, 1), int)
    for depth, step in enumerate(joint.steps):
        prefixes = Prefixes(_bits(numbers, xp.arange(d)[None, None]), state)
        label = joint.turn(prefixes, step)
        off, on = xp.log_sigmoids(joint.logit(prefixes, label)[..., 0])
        table = xp.concatenate([table + off, table + on], axis=2)
        with_label = numbers + (1 << label[..., 0])
        numbers = xp.concatenate([xp.broadcast_to(numbers, with_label.shape), with_label], axis=2)
        if depth < d - 1:
            label = label if label.shape[2] == 1 else doubled(label)
            values = xp.floats(xp.arange(2 << depth) >> depth)[None, None, :, None]
            state = joint.logits.advance(joint.codes, jax.tree.map(doubled, state), label, values)
    return _in_order(table, xp.inverse_permutation(numbers))


def _in_order(table: Float[Array, "K n S"], leaves: Int[Array, " K #n S"]) -> Float[Array, "K n S"]:
    return at_labels(table[:, :, None], leaves[:, :, None])[:, :, 0]
