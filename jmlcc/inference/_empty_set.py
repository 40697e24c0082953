"""The weight `b` of the empty label set, in the forms that inference needs.

An expert's distribution is `P_chain(y | x)·exp(b·[y = ∅]) / Z`, with `Z = 1 − p₀ + p₀·exp(b)`,
where `p₀` is the chain's probability of the empty set. That is again a chain: while no label is on
yet, each label's log-odds shift by an amount that depends on the row.
"""

from __future__ import annotations

from typing import NamedTuple

from jaxtyping import Bool, Float, Int

from .._backend import Array, xp


class EmptySet(NamedTuple):
    """At a block of rows: `b`, `ln p₀`, and each label's shift while no earlier label is on."""

    weight: Float[Array, "K 1"]
    log_prob: Float[Array, "K n"]
    shifts: Float[Array, "K n d"]

    @property
    def log_normaliser(self) -> Float[Array, "K n"]:
        """`ln Z`."""
        return log_rescaling(self.log_prob, self.weight)

    def log_factors(self, is_empty: Bool[Array, "#K #n S"]) -> Float[Array, "K n S"]:
        """What is added to the chain's log-probability of each label set."""
        return is_empty * self.weight[..., None] - self.log_normaliser[..., None]

    def log_prob_given(self, known: Float[Array, "n d"] | None) -> Float[Array, "K n"]:
        """`ln p₀`, or −∞ at a row that is known to have a label."""
        if known is None:
            return self.log_prob
        return xp.where((known == 1).any(1)[None], -xp.inf, self.log_prob)


def log_rescaling(log_share: Array, weight: Array) -> Array:
    """`ln(1 − p + p·exp(b))`: how a total changes when the empty set is the share `p` of it."""
    return xp.log(xp.exp(log_share + weight) - xp.expm1(log_share))


def empty_set_of(
    weight: Float[Array, " K"], logits: Float[Array, "K n d"], order: Int[Array, " K #n d"]
) -> EmptySet:
    """From each label's log-odds on the path to the empty set, and their order along it."""
    # The quicker `softplus` would round away the smallest terms, on which `Z` may rest.
    log_off = -xp.logaddexp(xp.take_along_axis(logits, order, axis=2), 0)
    from_here_on = xp.cumsum(log_off[..., ::-1], axis=2)[..., ::-1]
    after_here = xp.concatenate([from_here_on[..., 1:], xp.zeros((*log_off.shape[:2], 1))], axis=2)
    shifts = -log_rescaling(after_here, weight[:, None, None])
    by_label = xp.take_along_axis(shifts, xp.inverse_permutation(order), axis=2)
    return EmptySet(weight[:, None], from_here_on[..., 0], by_label)
