"""The outer loops and branches of a fit: in Python where values are known, or else in `lax`.

Called plainly, a loop reuses its steps' code, and a user's function inside it need not trace.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp

from ._staging import is_traced

State = TypeVar("State")


def while_loop(
    running: Callable[[State], Any], step: Callable[[State], State], state: State
) -> State:
    """`lax.while_loop`, over modules too."""
    while not is_traced(state, goes_on := running(state)):
        if not goes_on:
            return state
        state = step(state)
    arrays, static = eqx.partition(state, eqx.is_array)
    arrays = jax.lax.while_loop(
        lambda arrays: running(eqx.combine(arrays, static)),
        lambda arrays: eqx.filter(step(eqx.combine(arrays, static)), eqx.is_array),
        arrays,
    )
    return eqx.combine(arrays, static)


def cond(holds: Any, then: Callable[[], State], otherwise: State) -> State:
    """`then()` if the condition holds, or else `otherwise`."""
    if not is_traced(holds):
        return then() if holds else otherwise
    arrays, static = eqx.partition(otherwise, eqx.is_array)
    chosen = jax.lax.cond(holds, lambda: eqx.filter(then(), eqx.is_array), lambda: arrays)
    return eqx.combine(chosen, static)


def choose(first: Any, one: State, other: State) -> State:
    """`one` if `first`, or else `other`."""
    if not is_traced(first):
        return one if first else other
    return jax.tree.map(lambda a, b: jnp.where(first, a, b) if eqx.is_array(a) else a, one, other)
