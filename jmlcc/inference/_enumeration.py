"""Every label set's probability, where there are few labels."""

import functools

import numpy as np
from jaxtyping import Array, Float, Int

from ..solvers import namespace, real
from ._joint import Joint, Known


def label_sets_numbered(numbers: Int[Array, "..."], d: int) -> Int[Array, "... d"]:
    """Label `i` of a set is bit `i` of its number."""
    places = namespace(numbers).arange(d).reshape(*(1,) * numbers.ndim, d)
    return (numbers[..., None] >> places) & 1


def all_label_sets(joint: Joint) -> Float[Array, "2**d d"]:
    xp, d = joint.xp, joint.shape[2]
    return _listed(d, real()) if xp.is_host else xp.floats(label_sets_numbered(xp.arange(2**d), d))


@functools.lru_cache(4)
def _listed(d: int, dtype: np.dtype) -> Array:
    return label_sets_numbered(namespace().arange(2**d), d).astype(dtype)


def floats_to_enumerate(joint: Joint) -> int:
    """The working memory of `enumerate_log_probs` for each row."""
    slots, _, d = joint.shape
    return (4 * slots + 2) * 2**d


def enumerate_log_probs(joint: Joint, known: Known) -> Float[Array, "n 2**d"]:
    """`ln P(y | x)` for all label sets, and −∞ for those that contradict `known`."""
    xp, d = joint.xp, joint.shape[2]
    log_probs = joint.mix(joint.by_expert(_expert_log_probs))
    if known is None:
        return log_probs
    bits = (1 << xp.arange(d, dtype="int32"))[None]
    fixed, ones = ((bits * each).sum(1, dtype="int32") for each in (~xp.isnan(known), known == 1))
    agrees = xp.arange(2**d, dtype="int32")[None] & fixed[:, None] == ones[:, None]
    return xp.where(agrees, log_probs, -xp.inf)


def _expert_log_probs(joint: Joint) -> Float[Array, "K n 2**d"]:
    """Double the table of prefixes label by label, which takes `2^d` logits in place of `d·2^d`."""
    xp, (slots, n, d), label_sets = joint.xp, joint.shape, all_label_sets(joint)
    rank = xp.argsort(joint.structure.order)
    # A prefix's number has the label at step `t` as bit `t`.
    prefixes = (label_sets[None, : 2 ** (d - 1)] @ xp.eye(d)[rank].mT)[:, None]
    table = xp.zeros((slots, n, 1))
    for step, label in enumerate(joint.steps):
        off, on = xp.log_chances(joint.logit(prefixes[:, :, : 2**step], label))
        table = xp.concatenate([table + off, table + on], axis=2)
    numbers = (xp.floats(1 << rank) @ label_sets.T).astype(int)
    if slots == 1:
        return xp.take(table, numbers[0], axis=2)
    return xp.take_along_axis(table, numbers[:, None], axis=2)
