"""Beam search down each expert's order, with a bound on all that it did not see."""

from typing import NamedTuple

import jax
from jaxtyping import Bool, Float

from .._backend import Array, xp
from ..models import Chosen
from ._joint import Joint, KnownLabels, Prefixes, clamp, log_agreement, pick


def decode_greedily(joint: Joint, known: KnownLabels) -> Float[Array, "K n 1 d"]:
    """Give each label in turn its likelier value, given the values so far."""

    def decide(prefixes: Prefixes, step: Chosen) -> tuple[Prefixes, None]:
        label = joint.turn(prefixes, step)
        likelier = xp.floats(joint.logit(prefixes, label) > 0)
        value = clamp(likelier, joint.given(prefixes, label, known))
        return joint.assign(prefixes, label, value), None

    decided, _ = xp.scan(decide, joint.blank(1), joint.steps)
    return decided.y


class _Beam(NamedTuple):
    """The prefixes that are kept, their log-probabilities, and that of the best one pruned."""

    prefixes: Prefixes
    scores: Float[Array, "K n W"]
    pruned: Float[Array, "K n"]


def expert_beams(
    joint: Joint, known: KnownLabels, width: int
) -> tuple[Float[Array, "K n W d"], Float[Array, "K n W"], Float[Array, "K n"]]:
    """Each expert's `width` label sets, their log-probabilities, and the best prefix it pruned.

    A label set is no more probable than any of its prefixes, so that bounds every other set.
    """
    K, n, _ = joint.shape
    beam = xp.arange(K * n).reshape(K, n, 1)

    def extend(state: _Beam, step: Chosen) -> tuple[_Beam, None]:
        prefixes, scores, pruned = state
        label = joint.turn(prefixes, step)
        off, on = xp.log_sigmoids(joint.logit(prefixes, label)[..., 0])
        if (given := joint.given(prefixes, label, known)) is not None:
            off = off + log_agreement(given[..., 0], 0)
            on = on + log_agreement(given[..., 0], 1)
        scores = xp.concatenate([scores + off, scores + on], axis=2)
        kept = xp.argtopk(scores, width + 1)
        scores = scores.ravel()[2 * width * beam + kept]
        is_on = kept[..., :width] >= width
        origin = width * (beam - is_on) + kept[..., :width]
        prefixes = jax.tree.map(
            lambda leaf: xp.take(leaf.reshape(-1, *leaf.shape[3:]), origin, axis=0), prefixes
        )
        prefixes = joint.assign(prefixes, joint.turn(prefixes, step), is_on[..., None])
        return _Beam(prefixes, scores[..., :width], xp.maximum(pruned, scores[..., width])), None

    scores = xp.write(xp.filled((K, n, width), -xp.inf), (..., 0), 0)
    start = _Beam(joint.blank(width), scores, xp.filled((K, n), -xp.inf))
    prefixes, scores, pruned = xp.scan(extend, start, joint.steps)[0]
    return prefixes.y, scores, pruned


def beam_search(
    joint: Joint, known: KnownLabels, k: int, width: int
) -> tuple[Float[Array, "n k d"], Float[Array, "n k"], Bool[Array, " n"]]:
    """The `k` best label sets that any expert lists, and whether no unlisted one can beat them.

    An unlisted set has probability at most `Σ_k g_k · (the best prefix that expert k pruned)`.
    """
    K, n, d = joint.shape
    listed, scores, pruned = expert_beams(joint, known, width)
    bound = joint.mix(pruned[..., None])[:, 0]
    if K == 1 and joint.candidates is None:
        return listed[0, :, :k], scores[0, :, :k], scores[0, :, k - 1] >= bound
    listed = listed.swapaxes(0, 1).reshape(n, K * width, d)
    is_filler = (scores == -xp.inf).swapaxes(0, 1).reshape(n, K * width)
    if joint.candidates is not None:
        sets, parts = joint.candidates.agreeing(known)
        # The next best candidate bounds what it adds to any set that is left out.
        best = xp.argtopk(parts, min(2 * width + 1, parts.shape[1]))
        sets = sets[xp.arange(n)[:, None], best]
        parts = xp.take_along_axis(parts, best, axis=1)
        bound = xp.logaddexp(bound, parts[:, -1]) if parts.shape[1] > 2 * width else bound
        listed = xp.concatenate([listed, sets], axis=1)
        is_filler = xp.concatenate([is_filler, parts == -xp.inf], axis=1)

    def take_best(scores: Array, _: Array) -> tuple[Array, tuple[Array, Array]]:
        best = pick(listed, scores.argmax(1))
        rest = scores if k == 1 else xp.where((listed == best[:, None]).all(2), -xp.inf, scores)
        return rest, (best, scores.max(1))

    scores = xp.where(is_filler, -xp.inf, joint.log_prob(listed))
    _, (best, log_probs) = xp.scan(take_best, scores, xp.arange(k))
    return best.swapaxes(0, 1), log_probs.T, log_probs[-1] >= bound
