"""Stopping an iteration on held-out rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import Array, Float, Int

from ..models import Mixture
from ..solvers import choose, fetched, namespace, while_loop


class Best(NamedTuple):
    """The mixture with the best held-out score, and the round that reached it (0 is the start)."""

    mixture: Mixture
    score: Float[Array, ""]
    round: Int[Array, ""]


def best_round(
    advance: Callable[[Mixture, Any], tuple[Mixture, Any, Float[Array, ""]]],
    start: Mixture,
    carry: Any,
    score: Float[Array, ""],
    rounds: int | Array,
    patience: int,
) -> Best:
    """Repeat `advance` until the score has not risen on the round before for `patience` rounds."""

    def body(state: tuple) -> tuple:
        mixture, carry, last, stalled, done, best = state
        mixture, carry, score = advance(mixture, carry)
        score = fetched(score)
        best = choose(score > best.score, Best(mixture, score, done + 1), best)
        return mixture, carry, score, (stalled + 1) * ~(score > last), done + 1, best

    zero = namespace(score := fetched(score)).zeros((), int)
    state = start, carry, score, zero, zero, Best(start, score, zero)
    return while_loop(lambda state: (state[3] < patience) & (state[4] < rounds), body, state)[-1]
