"""Exact inference by message passing, where each label has at most one parent."""

from collections.abc import Callable
from typing import cast

from jaxtyping import Array, Float

from ._joint import Joint, Known, log_agreement

Tables = Float[Array, "K d 2 2 n"]
"""Indexed by an expert, a label, its parent's value, its own value and a row."""


def _upward(
    joint: Joint, known: Known, reduce: Callable[..., Array]
) -> tuple[Tables, Float[Array, "K n"]]:
    """Fold each label's descendants into its table, leaves first.

    Roots hang from an extra label, the last, whose value is 0, so that it collects the total.
    """
    xp, (slots, n, d) = joint.xp, joint.shape
    expert, parent = xp.arange(slots), cast(Array, joint.tree)
    all_off_or_on = xp.stack([xp.zeros(d), xp.ones(d)])[None, None]
    logits = xp.by_rows(joint.logits.every(joint.codes, all_off_or_on).transpose(0, 3, 2, 1))
    tables = xp.stack(xp.log_chances(logits), axis=3)
    if known is not None:
        agreement = xp.stack([log_agreement(known.T, value) for value in (0, 1)], axis=1)
        tables = tables + agreement[None, :, None]

    def send(below: Float[Array, "K d+1 2 n"], label: Array) -> tuple[Array, None]:
        message = reduce(tables[expert, label] + below[expert, label][:, None], axis=2)
        above = expert, parent[expert, label]
        return xp.write(below, above, below[above] + message), None

    below, _ = xp.scan(send, xp.zeros((slots, d + 1, 2, n)), joint.steps[::-1])
    return tables + below[:, :d, None], below[:, d, 0]


def _downward(joint: Joint, on: Float[Array, "K d 2 n"]) -> Float[Array, "K n d"]:
    """`P(y_i = 1)` from `P(y_i = 1 | its parent's value)`, roots first."""
    xp, (slots, n, d) = joint.xp, joint.shape
    expert, parent = xp.arange(slots), cast(Array, joint.tree)

    def visit(probability: Array, label: Array) -> tuple[Array, None]:
        above, given = probability[expert, parent[expert, label]], on[expert, label]
        chance = (1 - above) * given[:, 0] + above * given[:, 1]
        return xp.write(probability, (expert, label), chance), None

    return xp.scan(visit, xp.zeros((slots, d + 1, n)), joint.steps)[0][:, :d].mT


def _are_alone(joint: Joint) -> bool:
    return joint.structure.max_parents == 0 and joint.rules is None


def _alone(joint: Joint, known: Known) -> tuple[Float[Array, "K n d"], Float[Array, "K n d"]]:
    """`ln P(0)` and `ln P(1)` of labels without parents, which need no messages."""
    logits = joint.logits.every(joint.codes, joint.xp.zeros((1, 1, 1, joint.shape[2])))
    off, on = joint.xp.log_chances(logits[:, :, 0])
    if known is None:
        return off, on
    return off + log_agreement(known, 0)[None], on + log_agreement(known, 1)[None]


def max_sum(joint: Joint, known: Known) -> tuple[Float[Array, "K n d"], Float[Array, "K n"]]:
    """Each expert's most probable label set that agrees with `known`, and its log-probability."""
    if _are_alone(joint):
        off, on = _alone(joint, known)
        return joint.xp.floats(on > off), joint.xp.maximum(on, off).sum(2)
    tables, best = _upward(joint, known, joint.xp.max)
    return _downward(joint, joint.xp.floats(tables[:, :, :, 1] > tables[:, :, :, 0])), best


def sum_product(joint: Joint, known: Known) -> tuple[Float[Array, "K n d"], Float[Array, "K n"]]:
    """Each expert's `P(y_i = 1 | x, known)` for each label, and its `ln P(known | x)`."""
    xp = joint.xp
    if _are_alone(joint):
        off, on = _alone(joint, known)
        evidence = xp.logsumexp(xp.stack([off, on]), 0).sum(2)
        return xp.sigmoid(on - off), evidence
    tables, log_evidence = _upward(joint, known, xp.logsumexp)
    off, on = tables[:, :, :, 0], tables[:, :, :, 1]
    # Both are −∞ under a parent's value that cannot occur.
    return _downward(joint, xp.sigmoid(xp.where(on == off, 0, on - off))), log_evidence


def independent_coins(joint: Joint) -> Float[Array, "K n d"]:
    """Each expert's `P(y_i = 1 | x)`, where only rules tie the labels together.

    A label is on if its own coin and those of all that it implies say yes, and the coins of the
    earlier members of their groups say no.
    """
    xp, rules, d = joint.xp, joint.rules, joint.shape[2]
    assert rules is not None
    logits = joint.logits.inner.every(joint.codes, xp.zeros((1, 1, 1, d)))[:, :, 0]  # pyright: ignore
    return xp.exp(rules.log_marginals(logits.reshape(-1, d))).reshape(logits.shape)
