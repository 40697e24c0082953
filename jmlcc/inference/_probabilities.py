"""Log-probabilities, samples and marginals."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..models import Model, has_state, require_probabilities
from ..solvers import (
    MEMORY_BUDGET,
    Seed,
    as_array,
    cond,
    runs_on_host,
    scramble,
    seed_of,
    staged,
    to_device,
    uniform,
)
from ._enumeration import (
    all_label_sets,
    enumerate_log_probs,
    floats_to_enumerate,
    label_sets_numbered,
)
from ._joint import MAX_ENUMERATED, Batch, Joint, Known, clamp, infer
from ._particles import Particles, particles, resample, with_listed
from ._trees import independent_coins, sum_product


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
    model: Model,
    X: Any,
    Y: Any,
    *,
    key: PRNGKeyArray | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> Float[Array, " n"]:
    """`ln P(y | x)` of each row's label set, summed over any labels that are NaN.

    That sum is exact where `marginals` is. Elsewhere it is sampled, with a fixed seed unless there
    is a `key`, and its gradient holds the sampled labels fixed.
    """
    require_probabilities(model)
    Y = as_array(Y) if isinstance(Y, list | tuple) else Y
    if isinstance(Y, jax.Array) and not runs_on_host(Y):
        has_unknown = Y.dtype.kind == "f"
    else:
        has_unknown = bool(np.isnan(as_array(Y)).any())
    seed = scramble(0) if key is None else seed_of(key)
    options = {"has_unknown": has_unknown, "mesh": mesh, "memory_budget": memory_budget}
    return infer(_log_probs, model, X, Y, seed=seed, sums_over=True, **options)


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
    options = {"count": n_samples or 1, "mesh": mesh, "memory_budget": memory_budget}
    drawn = infer(_samples, model, X, known, seed=seed_of(key), **options)
    return to_device(_samples_first(drawn, n_samples is None))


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
    options = {"n_samples": n_samples, "mesh": mesh, "memory_budget": memory_budget}
    return infer(
        marginals_of, model, X, known, seed=key if key is None else seed_of(key), **options
    )


def weighted_label_sets(
    joint: Joint, known: Known, seed: Seed | None, n_samples: int | None
) -> Particles:
    """All label sets weighted by their probability where they are few, or else a sample.

    All rows get the same seed, so that a row's answer does not depend on the others.
    """
    d = joint.shape[2]
    if d <= MAX_ENUMERATED:
        label_sets = all_label_sets(joint)[None]
        return Particles(label_sets, enumerate_log_probs(joint, known), label_sets)
    if seed is None:
        raise ValueError(f"This takes sampling at {d} labels, so pass key=jax.random.key(seed).")
    return with_listed(particles(joint, known, _per_expert(joint, n_samples), seed), joint, known)


def floats_per_row(joint: Joint, n_samples: int | None) -> int:
    """The working memory of `weighted_label_sets`."""
    slots, _, d = joint.shape
    if d <= MAX_ENUMERATED:
        return floats_to_enumerate(joint)
    return slots * _per_expert(joint, n_samples) * (6 * (d + joint.state_size) + 8)


def _per_expert(joint: Joint, n_samples: int | None) -> int:
    slots, _, d = joint.shape
    total = n_samples or max(64, min(1024, 2**23 // d**2))
    # The gate may favour a few experts, so each gets at least an eighth.
    return -(-total // min(slots, 8))


def _log_probs(batch: Batch, has_unknown: bool, seed: Seed) -> Float[Array, " n"]:
    xp, (slots, _, d) = batch.joint.xp, batch.joint.shape

    def of_whole_sets(joint: Joint, Y: Array, _: Array) -> Array:
        return joint.log_prob(xp.where(xp.isnan(Y), 0, Y)[:, None])[:, 0]

    log_probs = batch.map(of_whole_sets, 6 * slots * (d + batch.joint.state_size))
    if not has_unknown:
        return log_probs
    partial = xp.isnan(batch.values[0]).any(1)

    def summed() -> Array:
        # A loop whose length depends on the data has no gradient, so JAX takes every row.
        found = marginals_of(batch, seed, None, partial if xp.is_host else None)
        return xp.where(partial, found.log_evidence, log_probs)

    return cond(partial.any(), summed, log_probs)


def _samples(batch: Batch, seed: Seed, count: int) -> Int[Array, "n count d"]:
    xp, (slots, _, d) = batch.joint.xp, batch.joint.shape
    conditioned = batch.values[0] is not None
    tries = -(-256 // slots) if conditioned else 1
    at_once = min(count, max(1, 1024 // (slots * tries)))

    def enumerated(joint: Joint, known: Array, row: Array) -> Array:
        below = xp.cumsum(xp.softmax(enumerate_log_probs(joint, known)), axis=1)
        lots = uniform(seed, row[:, None], xp.arange(count)[None]) * below[:, -1:]
        numbers = xp.zeros(lots.shape, int)
        for bit in reversed(range(d)):
            passed = xp.take_along_axis(below, numbers + (2**bit - 1), axis=1) < lots
            numbers = numbers + 2**bit * passed
        return clamp(label_sets_numbered(numbers, d), known[:, None])

    def drawn(joint: Joint, known: Known, row: Array) -> Array:
        def some(_: None, part: Array) -> tuple[None, Array]:
            return None, resample(joint, known, row, at_once, tries, scramble(seed, part))

        parts = xp.scan(some, None, xp.arange(-(-count // at_once)))[1]
        return parts.swapaxes(0, 1).reshape(len(row), -1, d)[:, :count].astype(int)

    if conditioned and d <= MAX_ENUMERATED:
        return batch.map(enumerated, floats_to_enumerate(batch.joint) + 4 * count * d)
    return batch.map(
        drawn, 6 * slots * at_once * tries * (d + batch.joint.state_size) + 4 * count * d
    )


@staged
def _samples_first(drawn: Int[Array, "n count d"], only: bool) -> Int[Array, "... n d"]:
    return drawn[:, 0] if only else drawn.swapaxes(0, 1)


def marginals_of(
    batch: Batch, seed: Seed | None, n_samples: int | None, where: Array | None = None
) -> Marginals:
    """`marginals` for a batch."""
    xp, (slots, _, d) = batch.joint.xp, batch.joint.shape
    whole = batch.joint
    is_tree = whole.tree is not None
    are_coins = whole.rules is not None and whole.structure.max_parents == 0
    are_coins &= batch.values[0] is None and whole.listed is None and not has_state(whole.logits)
    is_exact = is_tree or are_coins or d <= MAX_ENUMERATED

    def on_block(joint: Joint, known: Known, _: Array) -> Marginals:
        if are_coins:
            values, log_weights = independent_coins(joint).swapaxes(0, 1), joint.log_weights.T
        elif is_tree:
            values, log_weights = (each.swapaxes(0, 1) for each in sum_product(joint, known))
            log_weights = log_weights + joint.log_weights.T
        else:
            _, log_weights, values = weighted_label_sets(joint, known, seed, n_samples)
        log_evidence = xp.logsumexp(log_weights)
        weights = xp.exp(log_weights - log_evidence[:, None])[:, None]
        mean = weights @ values
        # A shortlist comes last, and has no sampling error.
        drawn = slice(None if joint.listed is None else -joint.listed.places.shape[1])
        error = 0 * mean
        if not is_exact:
            error = xp.sqrt(weights[..., drawn] ** 2 @ (values[:, drawn] - mean) ** 2)
        exact = is_exact & ~xp.isnan(log_evidence)
        return Marginals(clamp(mean[:, 0].clip(0, 1), known), error[:, 0], exact, log_evidence)

    floats = 24 * slots * d if is_tree or are_coins else floats_per_row(batch.joint, n_samples)
    return batch.map(on_block, floats, where=where, in_turn=is_exact and not is_tree)
