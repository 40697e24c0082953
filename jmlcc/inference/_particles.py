"""Weighted samples of label sets, given any known labels (likelihood weighting)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .._backend import Array, Seed, fold_in, is_traced, logistic, uniform, xp
from ..models import Chosen, at_labels, depths, with_labels
from ._joint import Joint, KnownLabels, Prefixes, clamp

MAX_GENERATIONS = 64
"""JAX compiles each one, so with more the labels are drawn one by one in a loop."""


class Particles(NamedTuple):
    """Label sets drawn down an expert's order, with the known labels set in place of a draw.

    A particle's weight is the probability of those labels given their parents, so a later label
    does bear on the earlier ones.
    """

    label_sets: Float[Array, "#n S d"]
    log_weights: Float[Array, "n S"]
    expectations: Float[Array, "#n S d"]
    """Values with the same weighted mean as `label_sets`, and less variance."""


def _generations(joint: Joint) -> Sequence[Chosen] | None:
    """Each expert's labels in runs that do not read each other, where such runs are known."""
    structure = joint.structure
    rules = joint.rules
    K, _, d = joint.shape
    before = np.zeros((K, d, 0), int)
    if structure.max_parents != 0:
        has_classes = rules is not None and rules.classes.size > 0
        if structure.max_parents is None or has_classes or is_traced(structure):
            return None
        before = np.asarray(structure.lists)
    if joint.logits.has_state:
        return None
    if rules is not None:
        before = np.concatenate([before, np.tile(rules.before, (K, 1, 1))], axis=2)
    depth = (
        depths(before) if rules is None or structure.max_parents else np.tile(rules.depth, (K, 1))
    )
    cuts = np.flatnonzero(np.diff(np.sort(depth)).any(0)) + 1
    if len(cuts) > MAX_GENERATIONS:
        return None
    return np.split(np.argsort(depth, stable=True)[:, None, None], cuts, axis=-1)


class _Draws(NamedTuple):
    """Particles on their way, and how many known labels each has yet to be weighted by."""

    prefixes: Prefixes
    expectations: Float[Array, "K n S d"]
    log_weights: Float[Array, "K n S"]
    n_to_weigh: Int[Array, "K n #S 1"]


def particles(joint: Joint, known: KnownLabels, count: int, seeds: Seed) -> Particles:
    """`count` particles from each expert. Their weights sum to an estimate of `P(known | x)`.

    `seeds` has one for each row, or one that all rows share.
    """
    K, n, d = joint.shape
    generations = _generations(joint)
    if generations is not None:
        joint = joint.with_empty_set(xp.asarray(np.concatenate(generations, axis=-1)[:, 0, 0]))
    experts = xp.arange(K)[:, None, None]
    numbers = xp.arange(count)[None, None]
    streams = fold_in(seeds.reshape(1, -1, 1), experts, numbers)[..., None]
    is_known = None if known is None else ~xp.isnan(known)[None, :, None]

    def draw(state: _Draws, step: Chosen) -> tuple[_Draws, None]:
        prefixes, expectations, log_weights, n_to_weigh = state
        labels = joint.turn(prefixes, step)
        given = joint.given(prefixes, labels, known)
        noise = logistic(streams, labels)
        logits = joint.logit(prefixes, labels)
        if prefixes.is_empty is not None and labels.shape[-1] > 1:
            # Within a generation too, the empty set's shift ends at the first label that is on.
            is_on = clamp(xp.floats(logits > noise), given)
            unshifted = joint.logit(prefixes._replace(is_empty=None), labels)
            logits = xp.where(xp.cumsum(is_on, axis=-1) > is_on, unshifted, logits)
        values = clamp(xp.floats(logits > noise), given)
        probabilities = xp.sigmoid(logits)
        if is_known is not None and given is not None:
            factors = xp.where(xp.isnan(given), 0, -xp.softplus((1 - 2 * values) * logits))
            log_weights = log_weights + factors.sum(-1)
            n_to_weigh_here = at_labels(is_known, labels).sum(-1, keepdims=True)
            is_weighed_later = n_to_weigh > (n_to_weigh_here if prefixes.is_empty is None else 0)
            n_to_weigh = n_to_weigh - n_to_weigh_here
            # A probability can stand for a value only if no later weight depends on that value.
            probabilities = xp.where(is_weighed_later | ~xp.isnan(given), values, probabilities)
        expectations = with_labels(expectations, labels, probabilities)
        return _Draws(
            joint.assign(prefixes, labels, values), expectations, log_weights, n_to_weigh
        ), None

    n_known = 0 if is_known is None else is_known.sum(-1, keepdims=True)
    state = _Draws(
        prefixes=joint.blank(count),
        expectations=xp.zeros((K, n, count, d)),
        log_weights=joint.log_weights[..., None] - xp.log(xp.filled((1, 1, count), count)),
        n_to_weigh=xp.zeros((K, n, count if joint.logits.chooses_order else 1, 1), int) + n_known,
    )
    if generations is None:
        state, _ = xp.scan(draw, state, joint.steps)
    for labels in generations or ():
        state, _ = draw(state, xp.asarray(labels))

    def by_row(values: Float[Array, "K n S ..."]) -> Float[Array, "n K*S ..."]:
        return values.swapaxes(0, 1).reshape(n, K * count, *values.shape[3:])

    return Particles(
        by_row(state.prefixes.y), by_row(state.log_weights), by_row(state.expectations)
    )


def with_candidates(drawn: Particles, joint: Joint, known: KnownLabels) -> Particles:
    """The particles, and after them any reranker's candidates, whose weights are exact."""
    if joint.candidates is None:
        return drawn
    sets, parts = joint.candidates.agreeing(known)
    pairs = zip(drawn, (sets, parts, sets), strict=True)
    return Particles(*(xp.concatenate(pair, axis=1) for pair in pairs))


def resample(
    joint: Joint, known: KnownLabels, row: Int[Array, " n"], count: int, tries: int, seed: Seed
) -> Float[Array, "n count d"]:
    """Label sets from `P(y | x, known)`: exact with nothing known, else as `tries` grows.

    Each is picked by weight from `tries` particles of each expert.
    """
    K, n, d = joint.shape
    seeds = fold_in(seed, row)
    drawn = particles(joint, known, tries * count, seeds)
    log_weights = drawn.log_weights.reshape(n, K * tries, count)
    label_sets = drawn.label_sets.reshape(n, K * tries, count, d)
    rows = xp.arange(n)[:, None]
    draws = xp.arange(count)[None]
    if joint.candidates is not None:
        parts = joint.candidates.agreeing(known)[1]
        # A draw has only one of every `count` particles, and so must a candidate's weight.
        parts = xp.repeat(parts[..., None] - xp.log(xp.floats(count)), count, axis=2)
        log_weights = xp.concatenate([log_weights, parts], axis=1)
    noise = uniform(fold_in(seeds, 1)[:, None], xp.arange(log_weights[0].size)[None])
    picked = (log_weights - xp.log(-xp.log(noise)).reshape(log_weights.shape)).argmax(1)
    found = label_sets[rows, xp.minimum(picked, K * tries - 1), draws]
    if joint.candidates is None:
        return found
    beyond = picked - K * tries
    places = joint.candidates.places[rows, xp.maximum(beyond, 0)]
    return xp.where(beyond[..., None] >= 0, joint.candidates.label_sets[places], found)
