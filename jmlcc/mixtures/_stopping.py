"""Stopping an iteration on held-out rows."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from jaxtyping import Float, Int

from .._backend import Array, choose, while_loop, xp
from ..models import Mixture

Carry = TypeVar("Carry")


class Best(NamedTuple):
    """The mixture with the best held-out score, and the round that reached it (0 is the start)."""

    mixture: Mixture
    score: Float[Array, ""]
    round: Int[Array, ""]


class _Round(NamedTuple, Generic[Carry]):
    mixture: Mixture
    carry: Carry
    score: Float[Array, ""]
    stalled: Int[Array, ""]
    number: Int[Array, ""]
    best: Best


def best_round(
    advance: Callable[[Mixture, Carry], tuple[Mixture, Carry, Float[Array, ""]]],
    start: Mixture,
    carry: Carry,
    score: Float[Array, ""],
    rounds: int | Array,
    patience: int,
) -> Best:
    """Repeat `advance` until the score has not risen on the round before for `patience` rounds."""

    def next_round(last: _Round[Carry]) -> _Round[Carry]:
        mixture, carry, score = advance(last.mixture, last.carry)
        best = choose(score > last.best.score, Best(mixture, score, last.number + 1), last.best)
        stalled = (last.stalled + 1) * ~(score > last.score)
        return _Round(mixture, carry, score, stalled, last.number + 1, best)

    zero = xp.zeros((), int)
    first = _Round(start, carry, score, zero, zero, Best(start, score, zero))
    return while_loop(
        lambda x: (x.stalled < patience) & (x.number < rounds), next_round, first
    ).best
