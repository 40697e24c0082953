"""Weighted samples of label sets, given any known labels (likelihood weighting)."""

from collections.abc import Callable
from typing import NamedTuple

from jaxtyping import Array, Float, Int

from ..solvers import Seed, logistic, scramble, uniform
from ._joint import Joint, Known, clamp


class Particles(NamedTuple):
    """Label sets drawn down an expert's order, with the known labels set in place of a draw.

    A particle's weight is the probability of those labels given their parents, so a later label
    does bear on the earlier ones.
    """

    label_sets: Float[Array, "#n S d"]
    log_weights: Float[Array, "n S"]
    expectations: Float[Array, "#n S d"]
    """Values with the same weighted mean as `label_sets`, and less variance."""


def particles(joint: Joint, known: Known, count: int, seeds: Seed) -> Particles:
    """`count` particles from each expert. Their weights sum to an estimate of `P(known | x)`.

    `seeds` has one for each row, or one that all rows share.
    """
    xp, (slots, n, d) = joint.xp, joint.shape
    experts, numbers = xp.arange(slots)[:, None, None], xp.arange(count)[None, None]
    streams = scramble(seeds.reshape(1, -1, 1), experts, numbers)
    steps, weighed_later = joint.steps, xp.zeros((d, slots, 1), bool)
    if known is not None:
        in_turn = xp.scan(lambda _, label: (_, joint.at_label(known, label)), None, steps)[1]
        weighed_later = xp.cumsum(~xp.isnan(in_turn[::-1, ..., 0]), axis=0)[::-1] > 0

    def draw(state: tuple, step: tuple) -> tuple[tuple, None]:
        (values, expectations, log_weights), (label, is_weighed_later) = state, step
        logits = joint.logit(values, label)
        value = xp.floats(logits > logistic(streams, label.reshape(slots, -1, 1)))
        chance = xp.sigmoid(logits)
        if (given := joint.given(values, label, known)) is not None:
            value = clamp(value, given)
            factor = -xp.softplus((1 - 2 * value) * logits)
            log_weights = log_weights + xp.where(xp.isnan(given), 0, factor)
            # A label's chance can stand for its value only if no later weight depends on it.
            chance = xp.where(is_weighed_later[..., None], value, chance)
        assigned = joint.assign(values, label, value), joint.write(expectations, label, chance)
        return (*assigned, log_weights), None

    log_weights = joint.log_weights[..., None] - xp.log(xp.full((1, 1, count), count))
    start = joint.blank(count), xp.zeros((slots, n, count, d)), log_weights
    values, expectations, log_weights = xp.scan(draw, start, (steps, weighed_later))[0]
    by_row: Callable[[Array], Array] = lambda x: x.swapaxes(0, 1).reshape(n, -1, *x.shape[3:])  # noqa: E731
    return Particles(by_row(values.y), by_row(log_weights), by_row(expectations))


def with_listed(drawn: Particles, joint: Joint, known: Known) -> Particles:
    """The particles, and after them the sets of any shortlist, whose weights are exact."""
    if joint.listed is None:
        return drawn
    sets, parts = joint.listed.agreeing(known)
    pairs = zip(drawn, (sets, parts, sets), strict=True)
    return Particles(*(joint.xp.concatenate(pair, axis=1) for pair in pairs))


def resample(
    joint: Joint, known: Known, row: Int[Array, " n"], count: int, tries: int, seed: Seed
) -> Float[Array, "n count d"]:
    """Label sets from `P(y | x, known)`: exact with nothing known, else as `tries` grows.

    Each is picked by weight from `tries` particles of each expert.
    """
    xp, (slots, n, d), seeds = joint.xp, joint.shape, scramble(seed, row)
    drawn = particles(joint, known, tries * count, seeds)
    log_weights = drawn.log_weights.reshape(n, slots * tries, count)
    label_sets = drawn.label_sets.reshape(n, slots * tries, count, d)
    rows, draws = xp.arange(n)[:, None], xp.arange(count)[None]
    if joint.listed is not None:
        parts = joint.listed.agreeing(known)[1]
        # A draw has only one of every `count` particles, and so must the shortlist's weight.
        parts = xp.repeat(parts[..., None] - xp.log(xp.floats(count)), count, axis=2)
        log_weights = xp.concatenate([log_weights, parts], axis=1)
    lots = uniform(scramble(seeds, 1)[:, None], xp.arange(log_weights[0].size)[None])
    picked = (log_weights - xp.log(-xp.log(lots)).reshape(log_weights.shape)).argmax(1)
    found = label_sets[rows, xp.minimum(picked, slots * tries - 1), draws]
    if joint.listed is None:
        return found
    beyond = picked - slots * tries
    places = joint.listed.places[rows, xp.maximum(beyond, 0)]
    return xp.where(beyond[..., None] >= 0, joint.listed.label_sets[places], found)
