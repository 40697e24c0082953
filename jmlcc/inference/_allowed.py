"""The best label set that breaks no rule, where each label has a gain of its own."""

import functools

import numpy as np
from jaxtyping import Array, Bool, Float

from ..models import Rules, any_of, like
from ..solvers import by_blocks_of_rows, namespace
from ._enumeration import label_sets_numbered
from ._joint import MAX_ENUMERATED, Known, clamp


def best_allowed(
    rules: Rules | None, gains: Float[Array, "n d"], known: Known = None
) -> Float[Array, "n d"]:
    """The allowed `y` that agrees with `known` and has the greatest `gains · y`.

    It is exact up to 16 labels, and wherever each label implies at most one other, the same one
    as the rest of its group. Otherwise a label's gain is shared among those that it implies.
    """
    xp = namespace(gains)
    if rules is None:
        return clamp(xp.floats(gains > 0), known)
    if known is not None:
        known, certain = rules.completed(known), 2 * abs(gains).sum(1, keepdims=True) + 1
        gains = xp.where(xp.isnan(known), gains, certain * (2 * known - 1))
    if rules.n_labels > MAX_ENUMERATED:
        plain = xp.floats(gains > 0)
        return xp.where(rules.allows(plain)[:, None], plain, _by_subtrees(rules, gains, known))
    sets = xp.floats(allowed_sets(rules))
    size = 1 + 2**20 // len(sets)
    return by_blocks_of_rows(lambda gains: sets[(gains @ sets.T).argmax(1)], gains, size=size)


@functools.lru_cache(4)
def allowed_sets(rules: Rules) -> Bool[np.ndarray, "S d"]:
    every = label_sets_numbered(namespace().arange(2**rules.n_labels), rules.n_labels)
    return np.asarray(every[rules.allows(every)], bool)


def _by_subtrees(rules: Rules, gains: Float[Array, "n d"], known: Known) -> Float[Array, "n d"]:
    """Pass up what each label's descendants can gain, and then decide from the top down."""
    xp, sweeps = namespace(gains), np.arange(rules.depth.max() + 1)
    share = like(gains, 1 / np.maximum((rules.needs >= 0).sum(1), 1)).astype(gains.dtype)

    def is_wanted(values: Array) -> Bool[Array, "n d"]:
        wanted = (values > 0) | like(values, rules.is_choice)
        for column in rules.mates.T:
            is_earlier = like(values, column < np.arange(len(column)))
            rival = values[:, column]
            loses = (rival > values) | ((rival == values) & is_earlier)
            wanted &= ~(loses & like(values, column >= 0))
        return wanted

    def pass_up(values: Array, _: Array) -> tuple[Array, None]:
        values = gains + rules.upwards(xp.where(is_wanted(values), values * share, 0))
        return (values if known is None else xp.where(xp.isnan(known), values, gains)), None

    def pass_down(on: Array, _: Array) -> tuple[Array, None]:
        return on & ~any_of(~on, rules.needs), None

    return xp.floats(xp.scan(pass_down, is_wanted(xp.scan(pass_up, gains, sweeps)[0]), sweeps)[0])
