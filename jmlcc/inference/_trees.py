"""Exact inference by message passing, where each label has at most one parent."""

from __future__ import annotations

from collections.abc import Callable

from jaxtyping import Bool, Float, Int

from .._backend import Array, xp
from ._empty_set import EmptySet
from ._joint import Joint, KnownLabels, log_agreement

Tables = Float[Array, "K d 2 2 n"]
"""Indexed by an expert, a label, its parent's value, its own value and a row."""


def _parents(joint: Joint) -> Int[Array, "K d"]:
    parents = joint.tree
    assert parents is not None
    return parents


def _upward(
    joint: Joint, known: KnownLabels, reduce: Callable[..., Array]
) -> tuple[Tables, Float[Array, "K n"]]:
    """Fold each label's descendants into its table, leaves first.

    Roots hang from an extra label, the last, whose value is 0, so that it collects the total.
    """
    K, n, d = joint.shape
    expert = xp.arange(K)
    parent = _parents(joint)
    all_off_or_on = xp.stack([xp.zeros(d), xp.ones(d)])[None, None]
    logits = xp.ascontiguousarray(
        joint.logits.every(joint.codes, all_off_or_on).transpose(0, 3, 2, 1)
    )
    tables = xp.stack(xp.log_sigmoids(logits), axis=3)
    if known is not None:
        agreement = xp.stack([log_agreement(known.T, value) for value in (0, 1)], axis=1)
        tables = tables + agreement[None, :, None]

    def send(below: Float[Array, "K d+1 2 n"], label: Array) -> tuple[Array, None]:
        message = reduce(tables[expert, label] + below[expert, label][:, None], axis=2)
        above = expert, parent[expert, label]
        return xp.write(below, above, below[above] + message), None

    below, _ = xp.scan(send, xp.zeros((K, d + 1, 2, n)), joint.structure.order.T[::-1])
    return tables + below[:, :d, None], below[:, d, 0]


def _downward(joint: Joint, on: Float[Array, "K d 2 n"]) -> Float[Array, "K n d"]:
    """`P(y_i = 1)` from `P(y_i = 1 | its parent's value)`, roots first."""
    K, n, d = joint.shape
    expert = xp.arange(K)
    parent = _parents(joint)

    def visit(probability: Array, label: Array) -> tuple[Array, None]:
        above = probability[expert, parent[expert, label]]
        given = on[expert, label]
        own = (1 - above) * given[:, 0] + above * given[:, 1]
        return xp.write(probability, (expert, label), own), None

    return xp.scan(visit, xp.zeros((K, d + 1, n)), joint.structure.order.T)[0][:, :d].mT


def _are_independent(joint: Joint) -> bool:
    return joint.structure.max_parents == 0 and joint.rules is None


def _log_factors(
    joint: Joint, known: KnownLabels
) -> tuple[Float[Array, "K n d"], Float[Array, "K n d"]]:
    """`ln P(0)` and `ln P(1)` of labels without parents, which need no messages."""
    logits = joint.logits.every(joint.codes, xp.zeros((1, 1, 1, joint.shape[2])))
    off, on = xp.log_sigmoids(logits[:, :, 0])
    if known is None:
        return off, on
    return off + log_agreement(known, 0)[None], on + log_agreement(known, 1)[None]


def max_sum(joint: Joint, known: KnownLabels) -> tuple[Float[Array, "K n d"], Float[Array, "K n"]]:
    """Each expert's most probable label set that agrees with `known`, and its log-probability."""
    if _are_independent(joint):
        off, on = _log_factors(joint, known)
        labels = xp.floats(on > off)
        best = xp.maximum(on, off).sum(2)
        if joint.empty_set is None:
            return labels, best
        forced, loss = _cheapest_label(off.mT, on.mT)
        return _or_empty_set(joint.empty_set, known, xp.maximum(labels, forced.mT), best - loss)

    tables, best = _upward(joint, known, xp.max)
    off = tables[:, :, :, 0]
    on = tables[:, :, :, 1]
    if joint.empty_set is None:
        return _downward(joint, xp.floats(on > off)), best
    forced, loss = _cheapest_label(off[:, :, 0], on[:, :, 0])
    labels = _downward(joint, xp.floats((on > off) | forced[:, :, None]))
    return _or_empty_set(joint.empty_set, known, labels, best - loss)


def _cheapest_label(
    off: Float[Array, "K d n"], on: Float[Array, "K d n"]
) -> tuple[Bool[Array, "K d n"], Float[Array, "K n"]]:
    """Where the best label set is empty, the label to turn on for the next best, and what it costs.

    `off` and `on` score each label's subtree under a parent that is off.
    """
    gains = xp.where(on == -xp.inf, -xp.inf, on - off)
    is_cheapest = xp.arange(gains.shape[1])[None, :, None] == gains.argmax(1)[:, None]
    greatest = gains.max(1)
    return is_cheapest & (greatest <= 0)[:, None], xp.maximum(-greatest, 0)


def _or_empty_set(
    empty_set: EmptySet,
    known: KnownLabels,
    labels: Float[Array, "K n d"],
    score: Float[Array, "K n"],
) -> tuple[Float[Array, "K n d"], Float[Array, "K n"]]:
    """The better of the empty set, with its weight, and the best of all other label sets."""
    of_empty_set = empty_set.log_prob_given(known) + empty_set.weight
    labels = labels * (score > of_empty_set)[..., None]
    return labels, xp.maximum(score, of_empty_set) - empty_set.log_normaliser


def sum_product(
    joint: Joint, known: KnownLabels
) -> tuple[Float[Array, "K n d"], Float[Array, "K n"]]:
    """Each expert's `P(y_i = 1 | x, known)` for each label, and its `ln P(known | x)`."""
    if _are_independent(joint):
        off, on = _log_factors(joint, known)
        evidence = xp.logsumexp(xp.stack([off, on]), 0).sum(2)
        return xp.sigmoid(on - off), evidence
    tables, log_evidence = _upward(joint, known, xp.logsumexp)
    off = tables[:, :, :, 0]
    on = tables[:, :, :, 1]
    # Both are −∞ under a parent's value that cannot occur.
    return _downward(joint, xp.sigmoid(xp.where(on == off, 0, on - off))), log_evidence


def marginals_under_rules(joint: Joint) -> Float[Array, "K n d"]:
    """Each expert's `P(y_i = 1 | x)`, where only rules tie the labels together.

    Each label then has an independent draw. It is on if its own and those of all that it implies
    say yes, and those of the earlier members of their groups say no.
    """
    rules = joint.rules
    d = joint.shape[2]
    assert rules is not None
    logits = joint.logits.scores(joint.codes, xp.zeros((1, 1, 1, d)))[:, :, 0]
    return xp.exp(rules.log_marginals(rules.chain_logits(logits.reshape(-1, d)))).reshape(
        logits.shape
    )
