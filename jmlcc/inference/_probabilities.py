"""Log-probabilities, samples and marginals."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int, PRNGKeyArray
from numpy.typing import DTypeLike

from .. import _backend as backend
from .._backend import Array, ArrayOrSparse, Features, Seed, xp
from ..models import Model, may_have_unknown, require_probabilities
from ._batches import JointAtRows, infer, query
from ._empty_set import log_rescaling
from ._enumeration import Enumeration, can_enumerate, floats_to_enumerate
from ._joint import Joint, KnownLabels, clamp
from ._particles import Particles, particles, resample, with_candidates
from ._trees import marginals_under_rules, sum_product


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

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.probabilities, dtype, copy=copy)


@query
def log_prob(
    model: Model,
    X: Features,
    Y: ArrayOrSparse,
    *,
    key: PRNGKeyArray | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Float[Array, " n"]:
    """`ln P(y | x)` of each row's label set, summed over any labels that are NaN.

    That sum is exact where `marginals` is. Elsewhere it is sampled, with a fixed seed unless there
    is a `key`, and its gradient holds the sampled labels fixed.
    """
    require_probabilities(model)
    seed = (
        (backend.fold_in(0) if key is None else backend.seed_of(key))
        if may_have_unknown(Y)
        else None
    )
    return infer(_log_probs, model, X, Y, mesh, sums_over=True, seed=seed)


@query
def sample(
    model: Model,
    X: Features,
    n_samples: int | None = None,
    *,
    key: PRNGKeyArray,
    known: ArrayOrSparse | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Int[Array, "... n d"]:
    """Draw label sets from `P(y | x, known)`: `[n, d]`, or `[n_samples, n, d]`.

    With known labels among more than 16, each draw is picked from 256 weighted ones, which is
    approximate.
    """
    require_probabilities(model)
    drawn = backend.device_get(
        infer(_samples, model, X, known, mesh, seed=backend.seed_of(key), count=n_samples or 1)
    )
    return drawn[:, 0] if n_samples is None else drawn.swapaxes(0, 1)


@query
def marginals(
    model: Model,
    X: Features,
    *,
    known: ArrayOrSparse | None = None,
    key: PRNGKeyArray | None = None,
    n_samples: int | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Marginals:
    """The probability of each label given `known`, which has NaN where a label is not.

    Exact on trees, their mixtures, and up to 16 labels. Beyond, it needs a `key` and averages over
    about `n_samples` draws: by default 1024, falling to 64 as the labels grow past 90.
    """
    require_probabilities(model)
    seed = None if key is None else backend.seed_of(key)
    return infer(marginals_of, model, X, known, mesh, seed=seed, n_samples=n_samples)


def weighted_label_sets(
    whole: Joint, seed: Seed | None, n_samples: int | None
) -> Callable[[Joint, KnownLabels], Particles]:
    """For any block of rows: all label sets by their probability if they are few, or a sample.

    All rows get the same seed, so that a row's answer does not depend on the others.
    """
    if can_enumerate(whole):
        every = Enumeration(whole)
        sets = every.label_sets[None]
        return lambda joint, known: Particles(sets, every.log_probs(joint, known), sets)
    if seed is None:
        d = whole.shape[2]
        raise ValueError(f"This takes sampling at {d} labels, so pass key=jax.random.key(seed).")
    count = _per_expert(whole, n_samples)
    return lambda joint, known: with_candidates(particles(joint, known, count, seed), joint, known)


def floats_per_row(joint: Joint, n_samples: int | None) -> int:
    """The working memory of `weighted_label_sets`."""
    K, _, d = joint.shape
    if can_enumerate(joint):
        return floats_to_enumerate(joint)
    return K * _per_expert(joint, n_samples) * (6 * (d + joint.state_size) + 8)


def _per_expert(joint: Joint, n_samples: int | None) -> int:
    K, _, d = joint.shape
    total = n_samples or max(64, min(1024, 2**23 // d**2))
    # The gate may favour a few experts, so each gets at least an eighth.
    return -(-total // min(K, 8))


@backend.runs_in_numpy
def _log_probs(batch: JointAtRows, seed: Seed | None) -> Float[Array, " n"]:
    K, _, d = batch.joint.shape

    def of_whole_sets(joint: Joint, Y: Array) -> Array:
        return joint.log_prob(xp.where(xp.isnan(Y), 0, Y)[:, None])[:, 0]

    log_probs = batch.map(of_whole_sets, 6 * K * (d + batch.joint.state_size))
    if seed is None or batch.known is None:
        return log_probs
    is_partial = xp.isnan(batch.known).any(1)

    def summed() -> Array:
        # A loop whose length depends on the data has no gradient, so a traced one takes every row.
        found = marginals_of(
            batch, seed, None, None if backend.is_traced(is_partial) else is_partial
        )
        return xp.where(is_partial, found.log_evidence, log_probs)

    return backend.cond(is_partial.any(), summed, log_probs)


@backend.runs_in_numpy
def _samples(batch: JointAtRows, seed: Seed, count: int) -> Int[Array, "n count d"]:
    K, _, d = batch.joint.shape
    conditioned = batch.known is not None
    tries = -(-256 // K) if conditioned else 1
    at_once = min(count, max(1, 1024 // (K * tries)))

    def enumerated(every: Enumeration, joint: Joint, known: Array, row: Array) -> Array:
        below = xp.cumsum(xp.softmax(every.log_probs(joint, known)), axis=1)
        levels = backend.uniform(seed, row[:, None], xp.arange(count)[None]) * below[:, -1:]
        places = xp.zeros(levels.shape, int)
        last = below.shape[1] - 1
        for bit in reversed(range(last.bit_length())):
            tried = xp.minimum(places + (2**bit - 1), last)
            places = places + 2**bit * (xp.take_along_axis(below, tried, axis=1) < levels)
        return clamp(every.label_sets[xp.minimum(places, last)], known[:, None]).astype(int)

    def drawn(joint: Joint, known: KnownLabels, row: Array) -> Array:
        def some(_: None, part: Array) -> tuple[None, Array]:
            return None, resample(joint, known, row, at_once, tries, backend.fold_in(seed, part))

        parts = xp.scan(some, None, xp.arange(-(-count // at_once)))[1]
        return parts.swapaxes(0, 1).reshape(row.shape[0], -1, d)[:, :count].astype(int)

    if conditioned and can_enumerate(batch.joint):
        draw = partial(enumerated, Enumeration(batch.joint))
        floats = floats_to_enumerate(batch.joint)
    else:
        draw = drawn
        floats = 6 * K * at_once * tries * (d + batch.joint.state_size)
    return batch.map(draw, floats + 4 * count * d, batch.numbers)


@backend.runs_in_numpy
def marginals_of(
    batch: JointAtRows, seed: Seed | None, n_samples: int | None, where: Array | None = None
) -> Marginals:
    """`marginals` for a batch."""
    whole = batch.joint
    K, _, d = batch.joint.shape
    is_tree = whole.tree is not None
    rules = whole.rules
    only_rules = rules is not None and whole.structure.max_parents == 0
    only_rules &= batch.known is None and whole.candidates is None and not whole.logits.has_state
    weighted = None if is_tree or only_rules else weighted_label_sets(whole, seed, n_samples)
    is_exact = weighted is None or can_enumerate(whole)

    def on_block(joint: Joint, known: KnownLabels) -> Marginals:
        if weighted is not None:
            _, log_weights, values = weighted(joint, known)
        else:
            values, log_weights = _exact_by_expert(joint, known, only_rules)
        log_evidence = xp.logsumexp(log_weights)
        weights = xp.exp(log_weights - log_evidence[:, None])
        mean = weights @ values[0] if values.shape[0] == 1 else (weights[:, None] @ values)[:, 0]
        error = 0 * mean
        if not is_exact:
            # Candidates come last, and have no sampling error.
            drawn = slice(None if joint.candidates is None else -joint.candidates.places.shape[1])
            spread = weights[:, None, drawn] ** 2 @ (values[:, drawn] - mean[:, None]) ** 2
            error = xp.sqrt(spread[:, 0])
            mean = clamp(mean, known)
            mean = mean if rules is None else rules.consistent(mean)
        exact = is_exact & ~xp.isnan(log_evidence)
        return Marginals(clamp(mean.clip(0, 1), known), error, exact, log_evidence)

    floats = 24 * K * d if weighted is None else floats_per_row(whole, n_samples)
    return batch.map(on_block, floats, where=where, by_expert=is_exact and weighted is not None)


def _exact_by_expert(
    joint: Joint, known: KnownLabels, only_rules: bool
) -> tuple[Float[Array, "n K d"], Float[Array, "n K"]]:
    """For trees or rules alone: each expert's marginals, and `ln g_k + ln P(known | expert k)`."""
    if only_rules:
        probabilities = marginals_under_rules(joint)
        log_evidence = xp.zeros(joint.log_weights.shape)
    else:
        probabilities, log_evidence = sum_product(joint, known)
    if (empty_set := joint.empty_set) is not None:
        log_evidence = 0 * log_evidence if known is None else log_evidence
        log_share = xp.minimum(empty_set.log_prob_given(known) - log_evidence, 0)
        log_share = xp.where(log_evidence == -xp.inf, -xp.inf, log_share)
        rescaling = log_rescaling(log_share, empty_set.weight)
        probabilities = probabilities * xp.exp(-rescaling)[..., None]
        log_evidence = log_evidence + rescaling - empty_set.log_normaliser
    return probabilities.swapaxes(0, 1), (log_evidence + joint.log_weights).T
