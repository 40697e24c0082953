"""The most probable label sets."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .._backend import Array, ArrayOrSparse, Features, xp
from ..models import Model, Powerset, require_probabilities
from ._allowed import best_allowed
from ._batches import JointAtRows, infer, query
from ._beam import beam_search, decode_greedily
from ._enumeration import Enumeration, can_enumerate, floats_to_enumerate
from ._joint import Joint, KnownLabels, clamp, pick
from ._trees import max_sum

ALWAYS_ENUMERATED = 8
NARROW_BEAM = 8
CHEAPER_THAN_COMPILING = 2**26
"""JAX computes so many logits in less time than it takes to compile a beam search."""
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


@query
def mode(
    model: Model,
    X: Features,
    *,
    known: ArrayOrSparse | None = None,
    max_width: int | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Mode:
    """The most probable label set of each row, among those that agree with `known`.

    Exact on a tree, up to 16 labels, and where rules allow few label sets. Beyond, a row that a
    narrow beam does not certify gets one of `max_width`: by default the widest up to 256 that takes
    about 2²² operations a row.
    A model that lists `seen` label sets picks among them, as `best_among` does.
    """
    require_probabilities(model)
    if (seen := model.seen) is not None:
        return infer(
            _best_among, model, X, known, mesh, label_sets=seen.label_sets, powerset=seen.powerset
        )
    return infer(_modes, model, X, known, mesh, max_width=max_width)


@query
def best_among(
    model: Model,
    X: Features,
    label_sets: ArrayOrSparse,
    *,
    known: ArrayOrSparse | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Mode:
    """The most probable of the given label sets `[S, d]`, such as those seen in training.

    Known labels are first written into each. No answer is certified as the mode of all label sets.
    """
    require_probabilities(model)
    return infer(_best_among, model, X, known, mesh, label_sets=backend.as_array(label_sets))


@query
def top_label_sets(
    model: Model,
    X: Features,
    k: int,
    *,
    known: ArrayOrSparse | None = None,
    max_width: int | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Mode:
    """The `k` most probable label sets of each row, best first, found as `mode` finds one.

    Where `known` leaves fewer than `k`, the rest have a log-probability of −∞.
    """
    require_probabilities(model)
    return infer(_top_allowed, model, X, known, mesh, k=k, max_width=max_width)


@query
def greedy(
    model: Model,
    X: Features,
    *,
    known: ArrayOrSparse | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Int[Array, "n d"]:
    """Decide the labels one by one in each expert's order, then let the experts vote on each.

    This is CC and ECC. Votes are weighted by the gate, and a tie is a yes.
    """
    return infer(_greedy, model, X, known, mesh, margins=False)


@query
def greedy_margins(
    model: Model,
    X: Features,
    *,
    known: ArrayOrSparse | None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Float[Array, "n d"]:
    """The scores from which `greedy` decided, averaged over the experts."""
    return infer(_greedy, model, X, known, mesh, margins=True)


@backend.runs_in_numpy
def _modes(batch: JointAtRows, max_width: int | None) -> Mode:
    K, _, d = batch.joint.shape

    def on_a_tree(joint: Joint, known: KnownLabels) -> Mode:
        labels, log_prob = max_sum(joint, known)
        return Mode(labels[0].astype(int), log_prob[0], ~xp.isnan(log_prob[0]))

    if K == 1 and batch.joint.tree is not None:
        return batch.map(on_a_tree, 24 * d)
    top = _top(batch, 1, max_width)
    return Mode(top.labels[:, 0], top.log_prob[:, 0], top.certified)


@backend.runs_in_numpy
def _best_among(
    batch: JointAtRows, label_sets: Float[Array, "S d"], powerset: Powerset | None = None
) -> Mode:
    listed = xp.floats(label_sets)[None]

    def on_block(joint: Joint, known: KnownLabels, kernel_features: Array) -> Mode:
        candidates = clamp(listed, None if known is None else known[:, None])
        scores = log_probs = joint.log_prob(candidates)
        if powerset is not None:
            # The powerset knows nothing of a set that the known labels have changed.
            estimate = (candidates == listed).all(2) * powerset.probabilities(kernel_features)
            scores = log_probs + xp.log(estimate + POWERSET_FLOOR)
        best = scores.argmax(1)
        labels = clamp(listed[0][best], known)
        log_prob = pick(log_probs, best)
        if joint.rules is not None:
            # With the known labels written in, every listed set may break a rule.
            labels = best_allowed(joint.rules, labels - 0.5, known)
            log_prob = joint.log_prob(labels[:, None])[:, 0]
        return Mode(labels.astype(int), log_prob, xp.zeros(len(best), bool))

    return batch.map(
        on_block, 5 * batch.joint.shape[0] * listed.size, batch.kernel_features, by_expert=True
    )


def _top(batch: JointAtRows, k: int, max_width: int | None) -> Mode:
    K, n, d = batch.joint.shape
    if not 1 <= k <= 2**d:
        raise ValueError(f"k must be from 1 to {2**d}, the number of label sets, not {k}.")

    def enumerated(where: Array | None) -> Mode:
        every = Enumeration(batch.joint)

        def on_block(joint: Joint, known: KnownLabels) -> Mode:
            log_probs = every.log_probs(joint, known)
            if (lacking := k - log_probs.shape[1]) > 0:
                log_probs = xp.pad(log_probs, [(0, 0), (0, lacking)], constant_values=-xp.inf)
            # The largest is NaN if any is.
            best = log_probs.argmax(1)[:, None] if k == 1 else xp.argtopk(log_probs, k)
            found = xp.take_along_axis(log_probs, best, axis=1)
            labels = every.label_sets[xp.minimum(best, len(every.label_sets) - 1)].astype(int)
            return Mode(labels, found, ~xp.isnan(found[:, 0] if k == 1 else log_probs.max(1)))

        return batch.map(on_block, floats_to_enumerate(batch.joint), where=where, by_expert=True)

    def searched(width: int, where: Array | None) -> Mode:
        def on_block(joint: Joint, known: KnownLabels) -> Mode:
            labels, log_probs, certified = beam_search(joint, known, k, width)
            return Mode(labels.astype(int), log_probs, certified)

        rescoring = 5 * (1 if backend.in_numpy() else K)
        return batch.map(
            on_block,
            K * width * ((3 + rescoring) * (d + batch.joint.state_size) + 16),
            where=where,
        )

    is_few = can_enumerate(batch.joint)
    is_cheap = not backend.in_numpy() and (
        not isinstance(n, int) or K * n * 2**d <= CHEAPER_THAN_COMPILING
    )
    if is_few and (d <= ALWAYS_ENUMERATED or k > NARROW_BEAM or is_cheap):
        return enumerated(None)
    wide = min(256, 2**22 // (K * d * d)) if max_width is None else max_width
    narrow = max(k, min(NARROW_BEAM + 2 * (k - 1), max_width or 2**d))
    # Most rows are settled by a narrower beam than the next. JAX would compile each one.
    quick = [2] if backend.in_numpy() and K <= 2 and k == 1 < narrow else []
    between = [4 * narrow] if backend.in_numpy() and 8 * narrow <= wide else []
    widths = [*quick, narrow, *between, *([wide] if not is_few and wide > narrow else [])]

    def better_of(first: Mode, second: Mode) -> Mode:
        is_better = second.certified | (second.log_prob[:, 0] >= first.log_prob[:, 0])
        replaced = ~first.certified & is_better
        return backend.where_first_axis(replaced, second, first)

    def improved(found: Mode, search: Callable[[Array], Mode]) -> Mode:
        unproved = ~found.certified
        return backend.cond(unproved.any(), lambda: better_of(found, search(unproved)), found)

    found = searched(widths[0], None)
    for width in widths[1:]:
        found = improved(found, partial(searched, width))
    return improved(found, enumerated) if is_few else found


@backend.runs_in_numpy
def _top_allowed(batch: JointAtRows, k: int, max_width: int | None) -> Mode:
    """Under rules, the best set stands in for the impossible ones that fill a short list."""
    top = _top(batch, k, max_width)
    if batch.joint.rules is None:
        return top
    is_filler = (top.log_prob == -xp.inf)[..., None]
    return top._replace(labels=xp.where(is_filler, top.labels[:, :1], top.labels))


@backend.runs_in_numpy
def _greedy(batch: JointAtRows, margins: bool) -> Array:
    K, _, d = batch.joint.shape

    def on_block(joint: Joint, known: KnownLabels) -> Array:
        y = decode_greedily(joint, known)
        answers = joint.logits.every(joint.codes, y) if margins else y
        mean = (xp.exp(joint.log_weights)[..., None] * answers[:, :, 0]).sum(0)
        return (
            mean if margins else best_allowed(joint.rules, mean - (0.5 - 1e-5), known).astype(int)
        )

    return batch.map(on_block, 4 * K * d)
