"""Every label set's probability, where there are few labels."""

import functools

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from ..solvers import namespace, real
from ._joint import Joint, Known, Prefixes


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
    return ((4 + 4 * joint.state_size) * slots + 2) * 2**d


def enumerate_log_probs(joint: Joint, known: Known) -> Float[Array, "n 2**d"]:
    """`ln P(y | x)` for all label sets, and −∞ for those that contradict `known`."""
    xp, d = joint.xp, joint.shape[2]
    log_probs = joint.mix(joint.by_expert(_expert_log_probs))
    bits = (1 << xp.arange(d, dtype="int32"))[None]
    if (listed := joint.listed) is not None:
        numbers = (listed.label_sets.astype("int32") * bits).sum(1)[listed.places]
        at = xp.arange(len(numbers))[:, None], numbers
        log_probs = xp.write(log_probs, at, xp.logaddexp(log_probs[at], listed.log_probs))
    if known is None:
        return log_probs
    fixed, ones = ((bits * each).sum(1, dtype="int32") for each in (~xp.isnan(known), known == 1))
    agrees = xp.arange(2**d, dtype="int32")[None] & fixed[:, None] == ones[:, None]
    return xp.where(agrees, log_probs, -xp.inf)


def _expert_log_probs(joint: Joint) -> Float[Array, "K n 2**d"]:
    """Double the table of prefixes label by label, which takes `2^d` logits in place of `d·2^d`."""
    xp, (slots, n, d), label_sets = joint.xp, joint.shape, all_label_sets(joint)
    steps = joint.steps
    rank = xp.argsort(xp.moveaxis(steps, 0, -1)).reshape(slots, -1, d)
    # A prefix's number has the label at step `t` as bit `t`.
    prefixes = label_sets[None, None, : 2 ** (d - 1)] @ xp.eye(d)[rank].mT
    table, state = xp.zeros((slots, n, 1)), joint.logits.start(joint.codes, 1)
    for step, label in enumerate(steps):
        off, on = xp.log_chances(joint.logit(Prefixes(prefixes[:, :, : 2**step], state), label))
        table = xp.concatenate([table + off, table + on], axis=2)
        if state is not None and step < d - 1:
            state = jax.tree.map(lambda leaf: xp.concatenate([leaf, leaf], axis=2), state)
            state = joint.logits.advance(joint.codes, state, label, label_sets[: 2 << step, step])
    numbers = (xp.floats(1 << rank) @ label_sets.T).astype(int)
    if numbers.shape[:2] == (1, 1):
        return xp.take(table, numbers[0, 0], axis=2)
    return xp.take_along_axis(table, numbers, axis=2)
