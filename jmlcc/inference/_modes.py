"""The most probable label sets."""

from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from ..models import Model, Powerset, require_probabilities
from ..solvers import MEMORY_BUDGET, as_array
from ._allowed import best_allowed
from ._beam import beam_search, decode_greedily
from ._enumeration import (
    enumerate_log_probs,
    floats_to_enumerate,
    label_sets_numbered,
)
from ._joint import MAX_ENUMERATED, Batch, Joint, Known, clamp, infer, pick
from ._trees import max_sum

ALWAYS_ENUMERATED = 8
NARROW_BEAM = 8
POWERSET_FLOOR = 0.01
"""Least squares often estimates a probability as zero, which must not rule a label set out."""


class Mode(NamedTuple):
    """The best label sets found. `top_label_sets` adds an axis of `k` after the rows.

    Attributes:
        labels: 0 or 1 for each row and label.
        log_prob: `ln P(labels | x)`. It is not divided by the probability of any known labels.
        certified: For each row, whether it is proved that there is no better answer.
    """

    labels: Int[Array, "n ... d"]
    log_prob: Float[Array, "n ..."]
    certified: Bool[Array, " n"]


def mode(
    model: Model,
    X: Any,
    *,
    known: Any = None,
    max_width: int | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Mode:
    """The most probable label set of each row, among those that agree with `known`.

    Exact on a tree and up to 16 labels. Beyond, a row that a narrow beam does not certify gets
    one of `max_width`: by default the widest up to 256 that takes about 2²² operations a row.
    A model that lists `seen` label sets picks among them, as `best_among` does.
    """
    require_probabilities(model)
    if (seen := model.seen) is not None:
        listed = {"label_sets": seen.label_sets, "powerset": seen.powerset}
        return infer(_best_among, model, X, known, **listed, mesh=mesh, memory_budget=memory_budget)
    options = {"max_width": max_width, "mesh": mesh, "memory_budget": memory_budget}
    return infer(_modes, model, X, known, **options)


def best_among(
    model: Model,
    X: Any,
    label_sets: Any,
    *,
    known: Any = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Mode:
    """The most probable of the given label sets `[S, d]`, such as those seen in training.

    Known labels are first written into each. No answer is certified as the mode of all label sets.
    """
    require_probabilities(model)
    options = {"label_sets": as_array(label_sets), "mesh": mesh, "memory_budget": memory_budget}
    return infer(_best_among, model, X, known, **options)


def top_label_sets(
    model: Model,
    X: Any,
    k: int,
    *,
    known: Any = None,
    max_width: int | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Mode:
    """The `k` most probable label sets of each row, best first, found as `mode` finds one.

    Where `known` leaves fewer than `k`, the rest have a log-probability of −∞.
    """
    require_probabilities(model)
    options = {"max_width": max_width, "mesh": mesh, "memory_budget": memory_budget}
    return infer(_top_allowed, model, X, known, k=k, **options)


def greedy(
    model: Model,
    X: Any,
    *,
    known: Any = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Int[Array, "n d"]:
    """Decide the labels one by one in each expert's order, then let the experts vote on each.

    This is CC and ECC. Votes are weighted by the gate, and a tie is a yes.
    """
    return infer(_greedy, model, X, known, margins=False, mesh=mesh, memory_budget=memory_budget)


def greedy_margins(
    model: Model,
    X: Any,
    *,
    known: Any,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Float[Array, "n d"]:
    """The scores from which `greedy` decided, averaged over the experts."""
    return infer(_greedy, model, X, known, margins=True, mesh=mesh, memory_budget=memory_budget)


def _modes(batch: Batch, max_width: int | None) -> Mode:
    xp, (slots, _, d) = batch.joint.xp, batch.joint.shape

    def on_a_tree(joint: Joint, known: Known, _: Array) -> Mode:
        labels, log_prob = max_sum(joint, known)
        return Mode(labels[0].astype(int), log_prob[0], ~xp.isnan(log_prob[0]))

    if slots == 1 and batch.joint.tree is not None:
        return batch.map(on_a_tree, 24 * d)
    top = _top(batch, 1, max_width)
    return Mode(top.labels[:, 0], top.log_prob[:, 0], top.certified)


def _best_among(
    batch: Batch, label_sets: Float[Array, "S d"], powerset: Powerset | None = None
) -> Mode:
    xp = batch.joint.xp
    listed = xp.floats(label_sets)[None]

    def on_block(joint: Joint, known: Known, *values: Array) -> Mode:
        candidates = clamp(listed, None if known is None else known[:, None])
        scores = log_probs = joint.log_prob(candidates)
        if powerset is not None:
            # The powerset knows nothing of a set that the known labels have changed.
            second = (candidates == listed).all(2) * powerset.probabilities(values[0])
            scores = log_probs + xp.log(second + POWERSET_FLOOR)
        best = scores.argmax(1)
        labels, log_prob = clamp(listed[0][best], known), pick(log_probs, best)
        if joint.rules is not None:
            # With the known labels written in, every listed set may break a rule.
            labels = best_allowed(joint.rules, labels - 0.5, known)
            log_prob = joint.log_prob(labels[:, None])[:, 0]
        return Mode(labels.astype(int), log_prob, xp.zeros(len(best), bool))

    return batch.map(on_block, 5 * batch.joint.shape[0] * listed.size, in_turn=True)


def _top(batch: Batch, k: int, max_width: int | None) -> Mode:
    xp, (slots, _, d) = batch.joint.xp, batch.joint.shape
    if not 1 <= k <= 2**d:
        raise ValueError(f"k must be from 1 to {2**d}, the number of label sets, not {k}.")

    def enumerated(where: Array | None) -> Mode:
        def on_block(joint: Joint, known: Known, _: Array) -> Mode:
            log_probs = enumerate_log_probs(joint, known)
            best = log_probs.argmax(1)[:, None] if k == 1 else xp.largest(log_probs, k)
            found = xp.take_along_axis(log_probs, best, axis=1)
            return Mode(label_sets_numbered(best, d), found, ~xp.isnan(log_probs).any(1))

        return batch.map(on_block, floats_to_enumerate(batch.joint), where=where, in_turn=True)

    def searched(width: int, where: Array | None) -> Mode:
        def on_block(joint: Joint, known: Known, _: Array) -> Mode:
            labels, log_probs, certified = beam_search(joint, known, k, width)
            return Mode(labels.astype(int), log_probs, certified)

        rescoring = 5 * (1 if xp.is_host else slots)
        return batch.map(
            on_block,
            slots * width * ((3 + rescoring) * (d + batch.joint.state_size) + 16),
            where=where,
        )

    if d <= ALWAYS_ENUMERATED or (d <= MAX_ENUMERATED and k > NARROW_BEAM):
        return enumerated(None)
    wide = min(256, 2**22 // (slots * d * d)) if max_width is None else max_width
    narrow = max(k, min(NARROW_BEAM + 2 * (k - 1), max_width or 2**d))
    # Most rows are settled by a narrower beam than the next. JAX would compile each one.
    quick = [2] if xp.is_host and slots <= 2 and k == 1 < narrow else []
    between = [4 * narrow] if xp.is_host and 8 * narrow <= wide else []
    widths = [*quick, narrow, *between, *([wide] if d > MAX_ENUMERATED and wide > narrow else [])]

    def better_of(first: Mode, second: Mode) -> Mode:
        is_better = second.certified | (second.log_prob[:, 0] >= first.log_prob[:, 0])
        replaced = ~first.certified & is_better
        return jax.tree.map(
            lambda new, old: xp.where(_like(replaced, old), new, old), second, first
        )

    found = searched(widths[0], None)
    for width in widths[1:]:
        found = better_of(found, searched(width, ~found.certified))
    return better_of(found, enumerated(~found.certified)) if d <= MAX_ENUMERATED else found


def _top_allowed(batch: Batch, k: int, max_width: int | None) -> Mode:
    """Under rules, the best set stands in for the impossible ones that fill a short list."""
    top, xp = _top(batch, k, max_width), batch.joint.xp
    if batch.joint.rules is None:
        return top
    is_filler = (top.log_prob == -xp.inf)[..., None]
    return top._replace(labels=xp.where(is_filler, top.labels[:, :1], top.labels))


def _like(rows: Bool[Array, " n"], values: Array) -> Array:
    return rows.reshape(len(rows), *(1,) * (values.ndim - 1))


def _greedy(batch: Batch, margins: bool) -> Array:
    xp, (slots, _, d) = batch.joint.xp, batch.joint.shape

    def on_block(joint: Joint, known: Known, _: Array) -> Array:
        y = decode_greedily(joint, known)
        answers = joint.logits.every(joint.codes, y) if margins else y
        mean = (xp.exp(joint.log_weights)[..., None] * answers[:, :, 0]).sum(0)
        return (
            mean if margins else best_allowed(joint.rules, mean - (0.5 - 1e-5), known).astype(int)
        )

    return batch.map(on_block, 4 * slots * d)
