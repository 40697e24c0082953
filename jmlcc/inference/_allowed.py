"""The best label set that breaks no rule, where each label has a gain of its own."""

from __future__ import annotations

import numpy as np
from jaxtyping import Bool, Float

from .._backend import Array, by_blocks_of_rows, xp
from ..models import Rules, any_of, per_label
from ._joint import KnownLabels, clamp


def best_allowed(
    rules: Rules | None, gains: Float[Array, "n d"], known: KnownLabels = None
) -> Float[Array, "n d"]:
    """The allowed `y` that agrees with `known` and has the greatest `gains · y`.

    It is exact where the allowed sets can be listed, and wherever each label implies at most
    one other, the same one as the rest of its group. Otherwise a label's gain is shared among those
    that it implies.
    """
    if rules is None:
        return clamp(xp.floats(gains > 0), known)
    if known is not None:
        known = rules.completed(known)
        certain = 2 * abs(gains).sum(1, keepdims=True) + 1
        gains = xp.where(xp.isnan(known), gains, certain * (2 * known - 1))
    if (allowed := rules.allowed) is None:
        plain = xp.floats(gains > 0)
        return xp.where(rules.allows(plain)[:, None], plain, _by_subtrees(rules, gains, known))
    sets = xp.floats(allowed)
    size = 1 + 2**20 // len(sets)
    return by_blocks_of_rows(lambda gains: sets[(gains @ sets.T).argmax(1)], gains, size=size)


def _by_subtrees(
    rules: Rules, gains: Float[Array, "n d"], known: KnownLabels
) -> Float[Array, "n d"]:
    """Pass up what each label's descendants can gain, and then decide from the top down."""
    sweeps = np.arange(rules.depth.max() + 1)
    share = per_label(gains, 1 / np.maximum((rules.needs >= 0).sum(1), 1)).astype(gains.dtype)

    def is_wanted(values: Array) -> Bool[Array, "n d"]:
        wanted = (values > 0) | per_label(values, rules.is_choice)
        for column in rules.others_in_group.T:
            is_earlier = per_label(values, column < np.arange(len(column)))
            other = values[:, column]
            loses = (other > values) | ((other == values) & is_earlier)
            wanted &= ~(loses & per_label(values, column >= 0))
        return wanted

    def pass_up(values: Array, _: Array) -> tuple[Array, None]:
        values = gains + rules.upwards(xp.where(is_wanted(values), values * share, 0))
        return (values if known is None else xp.where(xp.isnan(known), values, gains)), None

    def pass_down(on: Array, _: Array) -> tuple[Array, None]:
        return on & ~any_of(~on, rules.needs), None

    return xp.floats(xp.scan(pass_down, is_wanted(xp.scan(pass_up, gains, sweeps)[0]), sweeps)[0])
