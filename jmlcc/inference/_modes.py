"""The most probable label sets."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from ..models._mixture import Expert, Model, require_probabilities
from ..models._powerset import Powerset
from ..solvers._blocks import MEMORY_BUDGET
from ..solvers._placement import as_array
from ._beam import beam_search, decode_greedily
from ._enumeration import MAX_ENUMERATED, enumerate_log_probs, label_sets_numbered
from ._joint import Batch, Joint, clamp, infer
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
    """
    require_probabilities(model)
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


def best_with_powerset(
    model: Model, X: Any, label_sets: Any, powerset: Powerset, *, known: Any, **options: Any
) -> Mode:
    """As `best_among`, by the product of the model's probability and the powerset's."""
    options |= {"label_sets": as_array(label_sets), "powerset": powerset}
    return infer(_best_among, model, X, known, describe=powerset.inputs, **options)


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
    return infer(_top, model, X, known, k=k, **options)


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
    votes = infer(
        _mean_of_greedy, model, X, known, margins=False, mesh=mesh, memory_budget=memory_budget
    )
    return (votes > 0.5 - 1e-5).astype(int)


def greedy_margins(
    model: Model, X: Any, *, known: Any, mesh: Mesh | None, memory_budget: int
) -> Float[Array, "n d"]:
    """The scores from which `greedy` decided, averaged over the experts."""
    return infer(
        _mean_of_greedy, model, X, known, margins=True, mesh=mesh, memory_budget=memory_budget
    )


def _modes(batch: Batch, max_width: int | None) -> Mode:
    mixture = batch.mixture
    if len(mixture.active) == 1 and mixture.experts.structure.is_tree:

        def at_row(joint: Joint, known: Array | None, _: Array) -> Mode:
            labels, log_prob = max_sum(mixture.expert(0), joint.codes[0], known)
            return Mode(labels.astype(int), log_prob, jnp.array(True))

        return batch.map(at_row, 16 * mixture.n_labels)
    top = _top(batch, 1, max_width)
    return Mode(top.labels[:, 0], top.log_prob[:, 0], top.certified)


def _best_among(
    batch: Batch, label_sets: Float[Array, "S d"], powerset: Powerset | None = None
) -> Mode:
    def at_row(joint: Joint, known: Array | None, *values: Array) -> Mode:
        candidates = clamp(label_sets, None if known is None else known[None])
        scores = log_probs = joint.log_prob(candidates)
        if powerset is not None:
            inputs, _ = values
            # The powerset knows nothing of a set that the known labels have changed.
            second = jnp.where((candidates == label_sets).all(1), powerset.probabilities(inputs), 0)
            scores = log_probs + jnp.log(second + POWERSET_FLOOR)
        best = scores.argmax()
        return Mode(candidates[best].astype(int), log_probs[best], jnp.array(False))

    return batch.map(at_row, 2 * label_sets.size)


def _top(batch: Batch, k: int, max_width: int | None) -> Mode:
    slots, d = len(batch.mixture.active), batch.mixture.n_labels
    if not 1 <= k <= 2**d:
        raise ValueError(f"k must be from 1 to {2**d}, the number of label sets, not {k}.")

    def enumerated(where: Array | None) -> Mode:
        def at_row(joint: Joint, known: Array | None, _: Array) -> Mode:
            log_probs = enumerate_log_probs(joint, known)
            best = log_probs.argmax()[None] if k == 1 else jax.lax.top_k(log_probs, k)[1]
            return Mode(label_sets_numbered(best, d).astype(int), log_probs[best], jnp.array(True))

        return batch.map(at_row, (slots + 3) * 2**d + 256 * d, where=where)

    def searched(width: int, where: Array | None) -> Mode:
        def at_row(joint: Joint, known: Array | None, _: Array) -> Mode:
            labels, log_probs, certified = beam_search(joint, known, k, width)
            return Mode(labels.astype(int), log_probs, certified)

        return batch.map(at_row, (2 * slots + 2) * width * d, where=where)

    if d <= ALWAYS_ENUMERATED or (d <= MAX_ENUMERATED and k > NARROW_BEAM):
        return enumerated(None)
    wide = min(256, 2**22 // (slots * d * d)) if max_width is None else max_width
    narrow = max(k, min(NARROW_BEAM + 2 * (k - 1), max_width or 2**d))
    first = searched(narrow, None)
    if d > MAX_ENUMERATED and wide <= narrow:
        return first
    doubtful = ~first.certified
    second = enumerated(doubtful) if d <= MAX_ENUMERATED else searched(wide, doubtful)
    better = doubtful & (second.certified | (second.log_prob[:, 0] >= first.log_prob[:, 0]))
    return jax.tree.map(lambda new, old: jax.vmap(jnp.where)(better, new, old), second, first)


def _mean_of_greedy(batch: Batch, margins: bool) -> Float[Array, "n d"]:
    def at_row(joint: Joint, known: Array | None, _: Array) -> Array:
        def answer(expert: Expert, code: Array) -> Array:
            y = decode_greedily(expert, code, known)
            return expert.logits(code, y) if margins else y

        return jnp.exp(joint.log_weights) @ joint.mixture.map_experts(answer, joint.codes)

    return batch.map(at_row, 4 * len(batch.mixture.active) * batch.mixture.n_labels)
