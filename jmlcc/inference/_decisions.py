"""The label set with the least expected loss."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..models._mixture import Model, require_probabilities
from ..solvers._blocks import MEMORY_BUDGET
from ._enumeration import MAX_ENUMERATED
from ._joint import Batch, Joint, clamp, infer
from ._modes import mode
from ._probabilities import floats_per_row, marginals, weighted_label_sets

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
    if loss == "f1":
        return infer(_best_for_f1, model, X, known, key=key, n_samples=n_samples, **options)
    found = marginals(model, X, known=known, key=key, n_samples=n_samples, **options)
    false_positive, false_negative = (jnp.atleast_2d(jnp.asarray(cost)) for cost in costs or (1, 1))
    on = found.probabilities * false_negative > (1 - found.probabilities) * false_positive
    return Decision(on.astype(int), found.exact)


def check_loss(loss: str, costs: Any) -> None:
    if loss not in ("subset", "hamming", "f1"):
        raise ValueError(f'loss is "subset", "hamming" or "f1", not {loss!r}.')
    if costs is not None and loss != "hamming":
        raise ValueError('Costs weigh the Hamming loss, so they need loss="hamming".')


def _best_for_f1(batch: Batch, key: PRNGKeyArray | None, n_samples: int | None) -> Decision:
    d = batch.mixture.n_labels

    def at_row(joint: Joint, known: Array | None, _: Array) -> Decision:
        drawn = weighted_label_sets(joint, known, key, n_samples)
        best = _maximise_f1(drawn.label_sets, jax.nn.softmax(drawn.log_weights))
        return Decision(clamp(best, known), jnp.array(d <= MAX_ENUMERATED))

    floats = floats_per_row(batch.mixture, n_samples)
    return batch.map(at_row, 2 * floats + 4 * min(d, F1_SIZES) * d)


def _maximise_f1(label_sets: Float[Array, "S d"], weights: Float[Array, " S"]) -> Int[Array, " d"]:
    """The general F-measure maximiser (Dembczyński et al. 2011). Two empty sets score 1.

    In an answer of size `k`, label `i` adds `E[2·y_i / (|y| + k)]` to the expected F1, so the best
    answer of that size is the `k` labels that add most.
    """
    d, counts = label_sets.shape[1], label_sets.sum(1)
    sizes = jnp.arange(1, min(d, F1_SIZES) + 1)
    if d > F1_SIZES:
        # Every size up to 48 is tried, or 48 spread evenly where label sets are larger.
        sizes = jnp.round(sizes * jnp.maximum(counts.max() / F1_SIZES, 1)).astype(int)
    gains = (2 * weights[None] / (counts[None] + sizes[:, None].astype(float))) @ label_sets
    ranked = jnp.cumsum(jnp.sort(gains, axis=1, descending=True), axis=1)
    expected = ranked[jnp.arange(len(sizes)), sizes - 1]
    best = expected.argmax()
    chosen = jnp.argsort(jnp.argsort(-gains[best])) < sizes[best]
    return (chosen & (expected[best] > jnp.where(counts == 0, weights, 0).sum())).astype(int)
