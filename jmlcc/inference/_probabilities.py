"""Log-probabilities, samples and marginals."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..models._mixture import Mixture, Model, require_probabilities
from ..solvers._blocks import MEMORY_BUDGET
from ._enumeration import MAX_ENUMERATED, all_label_sets, enumerate_log_probs, label_sets_numbered
from ._joint import Batch, Joint, clamp, infer
from ._particles import Particles, particles, resample
from ._trees import sum_product


class Marginals(NamedTuple):
    """The probability of each label. It converts to an array of `probabilities`.

    Attributes:
        probabilities: `P(y_i = 1 | x, known)`.
        standard_error: The sampling error of each probability, which is 0 where it is exact.
        exact: For each row, false if the figures were sampled.
        log_evidence: `ln P(known | x)`.
    """

    probabilities: Float[Array, "n d"]
    standard_error: Float[Array, "n d"]
    exact: Bool[Array, " n"]
    log_evidence: Float[Array, " n"]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.probabilities.__array__(dtype, copy=copy)


def log_prob(
    model: Model, X: Any, Y: Any, *, mesh: Mesh | None = None, memory_budget: int = MEMORY_BUDGET
) -> Float[Array, " n"]:
    """`ln P(y | x)` of each row's whole label set. For part of one, see `Marginals`."""
    require_probabilities(model)
    return infer(_log_probs, model, X, Y, mesh=mesh, memory_budget=memory_budget)


def sample(
    model: Model,
    X: Any,
    n_samples: int | None = None,
    *,
    key: PRNGKeyArray,
    known: Any = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Int[Array, "... n d"]:
    """Draw label sets from `P(y | x, known)`: `[n, d]`, or `[n_samples, n, d]`.

    With known labels among more than 16, each draw is picked from 256 weighted ones, which is
    approximate.
    """
    require_probabilities(model)
    options = {"key": key, "count": n_samples or 1, "mesh": mesh, "memory_budget": memory_budget}
    drawn = infer(_samples, model, X, known, **options)
    return drawn[:, 0] if n_samples is None else jnp.moveaxis(drawn, 1, 0)


def marginals(
    model: Model,
    X: Any,
    *,
    known: Any = None,
    key: PRNGKeyArray | None = None,
    n_samples: int | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Marginals:
    """The probability of each label given `known`, which has NaN where a label is not.

    Exact on trees, their mixtures, and up to 16 labels. Beyond, it needs a `key` and averages over
    about `n_samples` draws: by default 1024, falling to 64 as the labels grow past 90.
    """
    require_probabilities(model)
    options = {"key": key, "n_samples": n_samples, "mesh": mesh, "memory_budget": memory_budget}
    return infer(_marginals, model, X, known, **options)


def weighted_label_sets(
    joint: Joint, known: Array | None, key: PRNGKeyArray | None, n_samples: int | None
) -> Particles:
    """All label sets weighted by their probability where they are few, or else a sample.

    All rows get the same key, so that a row's answer does not depend on the others.
    """
    d = joint.mixture.n_labels
    if d <= MAX_ENUMERATED:
        return Particles(all_label_sets(d), enumerate_log_probs(joint, known), all_label_sets(d))
    if key is None:
        raise ValueError(f"This takes sampling at {d} labels, so pass key=jax.random.key(seed).")
    return particles(joint, known, _per_expert(joint.mixture, n_samples), key=key)


def floats_per_row(mixture: Mixture, n_samples: int | None) -> int:
    """The working memory of `weighted_label_sets`."""
    slots, d = len(mixture.active), mixture.n_labels
    if d <= MAX_ENUMERATED:
        return (slots + 3) * 2**d + 256 * d
    return 4 * slots * _per_expert(mixture, n_samples) * d


def _per_expert(mixture: Mixture, n_samples: int | None) -> int:
    total = n_samples or max(64, min(1024, 2**23 // mixture.n_labels**2))
    # Slots may be idle, so each gets at least a quarter.
    return -(-total // min(len(mixture.active), 4))


def _log_probs(batch: Batch) -> Float[Array, " n"]:
    floats = 4 * batch.mixture.n_labels
    return batch.map(lambda joint, y, _: joint.log_prob(y[None])[0], floats)


def _samples(batch: Batch, key: PRNGKeyArray, count: int) -> Int[Array, "n count d"]:
    slots, d = len(batch.mixture.active), batch.mixture.n_labels
    conditioned = batch.rows[2] is not None
    tries = -(-256 // slots) if conditioned else 1

    def enumerated(joint: Joint, known: Array, row: Array) -> Array:
        probabilities = jax.nn.softmax(enumerate_log_probs(joint, known))
        numbers = jax.random.choice(jax.random.fold_in(key, row), 2**d, (count,), p=probabilities)
        return label_sets_numbered(numbers, d).astype(int)

    def drawn(joint: Joint, known: Array | None, row: Array) -> Array:
        keys = jax.random.split(jax.random.fold_in(key, row), count)
        one = lambda key: resample(joint, known, tries, key=key).astype(int)  # noqa: E731
        return jax.lax.map(one, keys, batch_size=min(count, 1024 // tries))

    if conditioned and d <= MAX_ENUMERATED:
        return batch.map(enumerated, floats_per_row(batch.mixture, None) + count * d)
    return batch.map(drawn, (4 * slots * min(count * tries, 1024) + count) * d)


def _marginals(batch: Batch, key: PRNGKeyArray | None, n_samples: int | None) -> Marginals:
    mixture = batch.mixture
    d = mixture.n_labels

    def on_trees(joint: Joint, known: Array | None, _: Array) -> Marginals:
        by_expert, log_evidence = mixture.map_experts(
            lambda expert, code: sum_product(expert, code, known), joint.codes
        )
        mean = jax.nn.softmax(joint.log_weights + log_evidence) @ by_expert
        log_evidence = joint.mix(log_evidence[:, None])[0]
        return Marginals(clamp(mean.clip(0, 1), known), jnp.zeros(d), jnp.array(True), log_evidence)

    def by_weights(joint: Joint, known: Array | None, _: Array) -> Marginals:
        drawn = weighted_label_sets(joint, known, key, n_samples)
        weights = jax.nn.softmax(drawn.log_weights)
        values = drawn.expectations
        mean, error = weights @ values, jnp.zeros(d)
        if d > MAX_ENUMERATED:
            error = jnp.sqrt(weights**2 @ (values - mean[None]) ** 2)
        log_evidence = jax.nn.logsumexp(drawn.log_weights)
        exact = jnp.array(d <= MAX_ENUMERATED)
        return Marginals(clamp(mean.clip(0, 1), known), error, exact, log_evidence)

    if mixture.experts.structure.is_tree:
        return batch.map(on_trees, (len(mixture.active) + 16) * d)
    return batch.map(by_weights, floats_per_row(mixture, n_samples))
