"""Beam search down each expert's order, with a bound on all that it did not see."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ..models._mixture import Expert
from ..solvers._losses import softplus
from ._joint import Joint, clamp, log_agreement


def decode_greedily(expert: Expert, code: Array, known: Array | None) -> Float[Array, " d"]:
    """Give each label in turn its likelier value, given the values so far."""

    def decide(y: Array, label: Array) -> tuple[Array, None]:
        value = (expert.logit(code, y, label) > 0).astype(y.dtype)
        return y.at[label].set(clamp(value, None if known is None else known[label])), None

    order = expert.structure.order
    return jax.lax.scan(decide, jnp.zeros(len(order)), order)[0]


def _best(scores: Float[Array, " S"], k: int) -> tuple[Float[Array, " k"], Int[Array, " k"]]:
    """`lax.top_k`. For a few scores, counting who beats whom is much faster than a sort."""
    if len(scores) > 32:
        return tuple(jax.lax.top_k(scores, k))  # pyright: ignore[reportReturnType]
    places = jnp.arange(len(scores))
    ranks = sum(
        jnp.where(rival < places, scores[rival] >= scores, scores[rival] > scores).astype(int)
        for rival in range(len(scores))
    )
    kept = jnp.zeros(k, int).at[ranks].set(places, mode="drop", unique_indices=True)
    return scores[kept], kept


def expert_beam(
    expert: Expert, code: Array, known: Array | None, width: int
) -> tuple[Float[Array, "W d"], Float[Array, " W"], Float[Array, ""]]:
    """`width` label sets, their log-probabilities, and the best prefix that was pruned.

    A label set is no more probable than any of its prefixes, so that bounds every other set.
    """
    order, values = expert.structure.order, jnp.arange(2.0)[:, None]

    def extend(beam: tuple, label: Array) -> tuple[tuple, None]:
        prefixes, scores, pruned = beam
        logits = jax.vmap(expert.logit, (None, 0, None))(code, prefixes, label)
        factors = values * logits[None] - softplus(logits)[None]
        if known is not None:
            factors += log_agreement(known[label], values)
        scores, kept = _best((scores[None] + factors).ravel(), width + 1)
        value, origin = jnp.divmod(kept[:width], width)
        is_label = (jnp.arange(len(order)) == label)[None]
        prefixes = jnp.where(is_label, value[:, None].astype(float), prefixes[origin])
        return (prefixes, scores[:width], jnp.maximum(pruned, scores[width])), None

    nothing = jnp.full(width, -jnp.inf)
    start = jnp.zeros((width, len(order))), nothing.at[0].set(0), nothing[0]
    return jax.lax.scan(extend, start, order)[0]


def beam_search(
    joint: Joint, known: Array | None, k: int, width: int
) -> tuple[Float[Array, "k d"], Float[Array, " k"], Bool[Array, ""]]:
    """The `k` best label sets that any expert lists, and whether no unlisted one can beat them.

    An unlisted set has probability at most `Σ_k g_k · (the best prefix that expert k pruned)`.
    """
    mixture = joint.mixture
    listed, scores, pruned = mixture.map_experts(
        lambda expert, code: expert_beam(expert, code, known, width), joint.codes
    )
    bound = joint.mix(pruned[:, None])[0]
    if len(mixture.active) == 1:
        return listed[0, :k], scores[0, :k], scores[0, k - 1] >= bound
    real = (mixture.active[:, None] & (scores > -jnp.inf)).ravel()
    listed = listed.reshape(len(real), -1)

    def take_best(scores: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        best = listed[scores.argmax()]
        return jnp.where((listed == best[None]).all(1), -jnp.inf, scores), (best, scores.max())

    scores = jnp.where(real, joint.log_prob(listed), -jnp.inf)
    _, (best, log_probs) = jax.lax.scan(take_best, scores, None, k)
    return best, log_probs, log_probs[-1] >= bound
