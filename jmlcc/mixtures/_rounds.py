"""The loop over rounds of EM, or of gradient steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from jaxtyping import Bool, Float, Int, PyTree

from .._backend import Array, Scalar, choose, while_loop, xp
from ..models import Mixture


class Iterate(NamedTuple):
    """A mixture, its score, and what the next round needs, such as its responsibilities."""

    mixture: Mixture
    score: Float[Array, ""]
    carry: PyTree


class Run(NamedTuple):
    """The mixture with the best score, and how the rounds went.

    Attributes:
        best_round: The round that reached it, where 0 is the start.
        scores: That of the start and of each recorded round. The last repeats.
        stalls: For how many rounds the score has not risen.
    """

    mixture: Mixture
    score: Float[Array, ""]
    best_round: Int[Array, ""]
    scores: Float[Array, " recorded+1"]
    rounds: Int[Array, ""]
    stalls: Int[Array, ""]


def run_rounds(
    advance: Callable[[Iterate], Iterate],
    start: Iterate,
    max_rounds: int | Array,
    *,
    patience: int,
    tolerance: Scalar = 0,
    recorded: int = 0,
) -> Run:
    """Repeat `advance` until `patience` rounds in a row have each failed to raise the score.

    A rise must exceed the share `tolerance` of the score.
    """

    def next_round(state: tuple[Iterate, Run]) -> tuple[Iterate, Run]:
        last, run = state
        new = advance(last)
        rounds = run.rounds + 1
        has_risen = new.score - last.score > tolerance * abs(new.score)
        run = run._replace(
            scores=xp.where(xp.arange(recorded + 1) >= rounds, new.score, run.scores),
            rounds=rounds,
            stalls=(run.stalls + 1) * ~has_risen,
        )
        improved = run._replace(mixture=new.mixture, score=new.score, best_round=rounds)
        return new, choose(new.score > run.score, improved, run)

    def goes_on(state: tuple[Iterate, Run]) -> Bool[Array, ""]:
        _, run = state
        return (run.stalls < patience) & (run.rounds < max_rounds)

    zero = xp.zeros((), int)
    run = Run(start.mixture, start.score, zero, xp.filled(recorded + 1, start.score), zero, zero)
    _, run = while_loop(goes_on, next_round, (start, run))
    return run
