"""The label set with the least expected loss."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from .. import _backend as backend
from .._backend import Array, ArrayOrSparse, Features, Seed, xp
from ..models import Model, require_probabilities
from ._allowed import best_allowed
from ._batches import JointAtRows, infer, query
from ._enumeration import can_enumerate
from ._joint import Joint, KnownLabels, clamp, clashes, pick
from ._modes import mode
from ._particles import Particles
from ._probabilities import floats_per_row, marginals_of, weighted_label_sets

LossName = Literal["subset", "hamming", "f1"]
F1_SIZES = 48


class Decision(NamedTuple):
    """Label sets, and for each row whether it is proved best or only the best found or sampled."""

    labels: Int[Array, "n d"]
    exact: Bool[Array, " n"]


@query
def decide(
    model: Model,
    X: Features,
    loss: LossName = "subset",
    *,
    known: ArrayOrSparse | None = None,
    costs: tuple[ArrayLike, ArrayLike] | None = None,
    key: PRNGKeyArray | None = None,
    n_samples: int | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Decision:
    """The best label set under subset, Hamming or F1 loss, given `known`.

    `costs=(false_positive, false_negative)`, each a number or one for each label, weigh the
    Hamming loss: a label is on where its probability exceeds `fp / (fp + fn)`.
    """
    require_probabilities(model)
    check_loss(loss, costs)
    if loss == "subset":
        best = mode(model, X, known=known, mesh=mesh)
        return Decision(best.labels, best.certified)
    seed = None if key is None else backend.seed_of(key)
    if loss == "f1":
        return infer(_best_for_f1, model, X, known, mesh, seed=seed, n_samples=n_samples)
    weights = tuple(backend.as_array(cost) for cost in costs or (1, 1))
    return infer(
        _best_for_hamming, model, X, known, mesh, costs=weights, seed=seed, n_samples=n_samples
    )


def check_loss(loss: str, costs: object, others: tuple[str, ...] = ()) -> None:
    if loss not in (losses := (*get_args(LossName), *others)):
        raise ValueError(f"loss is one of {', '.join(map(repr, losses))}, not {loss!r}.")
    if costs is not None and loss != "hamming":
        raise ValueError('Costs weigh the Hamming loss, so they need loss="hamming".')


@backend.runs_in_numpy
def _best_for_hamming(
    batch: JointAtRows, costs: tuple[Array, Array], seed: Seed | None, n_samples: int | None
) -> Decision:
    found = marginals_of(batch, seed, n_samples)
    false_positive, false_negative = map(xp.atleast_2d, costs)
    gains = found.probabilities * false_negative - (1 - found.probabilities) * false_positive
    labels = best_allowed(rules := batch.joint.rules, gains, batch.known)
    is_plain = (labels == (gains > 0)).all(1) | (rules is None or rules.allowed is not None)
    return Decision(labels.astype(int), found.exact & is_plain)


@backend.runs_in_numpy
def _best_for_f1(batch: JointAtRows, seed: Seed | None, n_samples: int | None) -> Decision:
    d = batch.joint.shape[2]
    is_few = can_enumerate(batch.joint)
    rules = batch.joint.rules
    weighted = weighted_label_sets(batch.joint, seed, n_samples)
    answers = rules.allowed if rules is not None and d <= F1_SIZES else None

    def on_block(joint: Joint, known: KnownLabels) -> Decision:
        drawn = weighted(joint, known)
        weights = xp.softmax(drawn.log_weights)
        exact = (is_few and d <= F1_SIZES) & ~xp.isnan(weights).any(1)
        if answers is not None:
            return Decision(_best_allowed_for_f1(answers, drawn, weights, known), exact)
        labels = xp.floats(_maximise_f1(drawn.label_sets, weights))
        if joint.rules is not None:
            # The labels that are least sure give way first.
            probabilities = (weights[:, None] @ drawn.label_sets)[:, 0]
            labels = best_allowed(
                joint.rules, xp.where(labels > 0, probabilities, probabilities - 1), known
            )
        return Decision(clamp(labels, known).astype(int), exact)

    floats = floats_per_row(batch.joint, n_samples)
    by_size = min(d, F1_SIZES) * (min(floats // 4, 2**d) if is_few else 6 * d)
    return batch.map(on_block, floats + by_size, by_expert=is_few)


def _best_allowed_for_f1(
    answers: Bool[Array, "A d"], every: Particles, weights: Float[Array, "n S"], known: KnownLabels
) -> Int[Array, "n d"]:
    """The expected F1 of each allowed answer, from the gains of `_maximise_f1`."""
    d = answers.shape[1]
    counts = every.label_sets @ xp.ones(d)
    sizes = xp.floats(xp.arange(1, d + 1))[None, :, None]
    gains = (2 / (counts[:, None] + sizes) * weights[:, None]) @ every.label_sets
    of_size = answers.sum(1)[:, None] == np.arange(1, d + 1)[None]
    by_size = xp.floats(of_size[:, :, None] & answers[:, None]).reshape(-1, d * d)
    if_empty = (weights * (counts == 0)).sum(1, keepdims=True) * (answers.sum(1) == 0)[None]
    expected = gains.reshape(-1, d * d) @ by_size.T + if_empty
    answers = xp.floats(answers)
    if known is not None:
        expected = expected - 2 * clashes(known, answers)
    return answers[expected.argmax(1)].astype(int)


def _maximise_f1(
    label_sets: Float[Array, "#n S d"], weights: Float[Array, "n S"]
) -> Int[Array, "n d"]:
    """The general F-measure maximiser (Dembczyński et al. 2011). Two empty sets score 1.

    In an answer of size `k`, label `i` adds `E[2·y_i / (|y| + k)]` to the expected F1, so the best
    answer of that size is the `k` labels that add most.
    """
    n = len(weights)
    d = label_sets.shape[2]
    counts = label_sets @ xp.ones(d)
    sizes = xp.floats(xp.arange(1, min(d, F1_SIZES) + 1))[None]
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
