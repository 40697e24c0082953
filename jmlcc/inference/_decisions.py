"""The label set with the least expected loss."""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..models import Model, Rules, require_probabilities
from ..solvers import MEMORY_BUDGET, Seed, as_array, namespace, seed_of
from ._allowed import allowed_sets, best_allowed
from ._joint import MAX_ENUMERATED, Batch, Joint, Known, clamp, infer, pick
from ._modes import mode
from ._particles import Particles
from ._probabilities import floats_per_row, marginals_of, weighted_label_sets

LossName = Literal["subset", "hamming", "f1"]
F1_SIZES = 48


class Decision(NamedTuple):
    """Label sets, and for each row whether it is proved best or only the best found or sampled."""

    labels: Int[Array, "n d"]
    exact: Bool[Array, " n"]


def decide(
    model: Model,
    X: Any,
    loss: LossName = "subset",
    *,
    known: Any = None,
    costs: tuple[ArrayLike, ArrayLike] | None = None,
    key: PRNGKeyArray | None = None,
    n_samples: int | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Decision:
    """The best label set under subset, Hamming or F1 loss, given `known`.

    `costs=(false_positive, false_negative)`, each a number or one for each label, weigh the
    Hamming loss: a label is on where its probability exceeds `fp / (fp + fn)`.
    """
    require_probabilities(model)
    check_loss(loss, costs)
    options = {"mesh": mesh, "memory_budget": memory_budget}
    if loss == "subset":
        best = mode(model, X, known=known, **options)
        return Decision(best.labels, best.certified)
    options |= {"seed": key if key is None else seed_of(key), "n_samples": n_samples}
    if loss == "f1":
        return infer(_best_for_f1, model, X, known, **options)
    weights = tuple(as_array(cost) for cost in costs or (1, 1))
    return infer(_best_for_hamming, model, X, known, costs=weights, **options)


def check_loss(loss: str, costs: Any, others: tuple[str, ...] = ()) -> None:
    if loss not in (losses := (*get_args(LossName), *others)):
        raise ValueError(f"loss is one of {', '.join(map(repr, losses))}, not {loss!r}.")
    if costs is not None and loss != "hamming":
        raise ValueError('Costs weigh the Hamming loss, so they need loss="hamming".')


def _best_for_hamming(
    batch: Batch, costs: tuple[Array, Array], seed: Seed | None, n_samples: int | None
) -> Decision:
    found = marginals_of(batch, seed, n_samples)
    false_positive, false_negative = map(batch.joint.xp.atleast_2d, costs)
    gains = found.probabilities * false_negative - (1 - found.probabilities) * false_positive
    labels = best_allowed(batch.joint.rules, gains, batch.values[0])
    is_plain = (labels == (gains > 0)).all(1) | (gains.shape[1] <= MAX_ENUMERATED)
    return Decision(labels.astype(int), found.exact & is_plain)


def _best_for_f1(batch: Batch, seed: Seed | None, n_samples: int | None) -> Decision:
    xp, d = batch.joint.xp, batch.joint.shape[2]

    def on_block(joint: Joint, known: Known, _: Array) -> Decision:
        drawn = weighted_label_sets(joint, known, seed, n_samples)
        weights = xp.softmax(drawn.log_weights)
        exact = (d <= MAX_ENUMERATED) & ~xp.isnan(weights).any(1)
        if joint.rules is not None and d <= MAX_ENUMERATED:
            return Decision(_best_allowed_for_f1(joint.rules, drawn, weights, known), exact)
        labels = xp.floats(_maximise_f1(drawn.label_sets, weights))
        if joint.rules is not None:
            # The labels that are least sure give way first.
            chances = (weights[:, None] @ drawn.label_sets)[:, 0]
            labels = best_allowed(joint.rules, xp.where(labels > 0, chances, chances - 1), known)
        return Decision(clamp(labels, known).astype(int), exact)

    floats = floats_per_row(batch.joint, n_samples)
    by_size = d * 2**d if d <= MAX_ENUMERATED else floats // 2 + 6 * F1_SIZES * d
    return batch.map(on_block, floats + by_size, in_turn=d <= MAX_ENUMERATED)


def _best_allowed_for_f1(
    rules: Rules, every: Particles, weights: Float[Array, "n S"], known: Known
) -> Int[Array, "n d"]:
    """The expected F1 of each allowed answer, from the gains of `_maximise_f1`."""
    xp, d = namespace(weights), rules.n_labels
    answers, counts = allowed_sets(rules), every.label_sets @ xp.ones(d)
    sizes = xp.floats(xp.arange(1, d + 1))[None, :, None]
    gains = (2 / (counts[:, None] + sizes) * weights[:, None]) @ every.label_sets
    of_size = answers.sum(1)[:, None] == np.arange(1, d + 1)[None]
    by_size = xp.floats(of_size[:, :, None] & answers[:, None]).reshape(-1, d * d)
    if_empty = (weights * (counts == 0)).sum(1, keepdims=True) * (answers.sum(1) == 0)[None]
    expected, answers = gains.reshape(-1, d * d) @ by_size.T + if_empty, xp.floats(answers)
    if known is not None:
        clashes = xp.floats(known == 0) @ answers.T + xp.floats(known == 1) @ (1 - answers.T)
        expected = expected - 2 * clashes
    return answers[expected.argmax(1)].astype(int)


def _maximise_f1(
    label_sets: Float[Array, "#n S d"], weights: Float[Array, "n S"]
) -> Int[Array, "n d"]:
    """The general F-measure maximiser (Dembczyński et al. 2011). Two empty sets score 1.

    In an answer of size `k`, label `i` adds `E[2·y_i / (|y| + k)]` to the expected F1, so the best
    answer of that size is the `k` labels that add most.
    """
    xp, (n, d) = namespace(weights), (len(weights), label_sets.shape[2])
    counts, sizes = label_sets @ xp.ones(d), xp.floats(xp.arange(1, min(d, F1_SIZES) + 1))[None]
    if d > F1_SIZES:
        # Every size up to 48 is tried, or 48 spread evenly where label sets are larger.
        sizes = xp.round(sizes * xp.maximum(counts.max(1, keepdims=True) / F1_SIZES, 1))
    gains = (2 / (counts[:, None] + sizes[..., None]) * weights[:, None]) @ label_sets
    sizes = xp.broadcast_to(sizes.astype(int), (n, sizes.shape[1]))
    ranked = -xp.cumsum(xp.sort(-gains), axis=2)
    expected = xp.take_along_axis(ranked, sizes[..., None] - 1, axis=2)[..., 0]
    best = expected.argmax(1)
    chosen = xp.ranks(-pick(gains, best)) < pick(sizes, best)[:, None]
    beats_empty = expected.max(1) > (weights * (counts == 0)).sum(1)
    return (chosen & beats_empty[:, None]).astype(int)
