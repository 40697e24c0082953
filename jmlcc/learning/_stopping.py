"""Loops over models, and stopping them on held-out rows."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..models._mixture import Mixture, map_arrays
from ..models._structure import is_concrete

State = TypeVar("State")


def while_loop(
    running: Callable[[State], Array], body: Callable[[State], State], state: State
) -> State:
    """`lax.while_loop` over modules, run in Python where nothing is being traced.

    Python then reuses the body's compiled parts, and a user's function in it need not trace.
    """
    arrays, static = eqx.partition(state, eqx.is_array)
    if all(map(is_concrete, jax.tree.leaves((arrays, running(state))))):
        while running(state):
            state = body(state)
        return state
    arrays = jax.lax.while_loop(
        lambda arrays: running(eqx.combine(arrays, static)),
        lambda arrays: eqx.filter(body(eqx.combine(arrays, static)), eqx.is_array),
        arrays,
    )
    return eqx.combine(arrays, static)


def choose(first: Array, one: State, other: State) -> State:
    """`one` if `first`, or else `other`."""
    return map_arrays(lambda left, right: jnp.where(first, left, right), one, other)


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
        best = choose(score > best.score, Best(mixture, score, done + 1), best)
        return mixture, carry, score, jnp.where(score > last, 0, stalled + 1), done + 1, best

    zero = jnp.zeros((), int)
    state = start, carry, score, zero, zero, Best(start, score, zero)
    return while_loop(lambda state: (state[3] < patience) & (state[4] < rounds), body, state)[-1]
