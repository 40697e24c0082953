"""Loops and branches: in Python where their conditions are known, or else in `lax`.

Between steps, a loop thus reuses its steps' programs, and a user's function in it need not trace.
"""

from collections.abc import Callable
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Bool

from ._choice import xp
from ._transfer import in_chunks
from ._types import Array, map_arrays

State = TypeVar("State")
Condition = bool | np.bool_ | Array


def while_loop(
    running: Callable[[State], Condition], body: Callable[[State], State], state: State
) -> State:
    """`lax.while_loop`, over modules too."""
    while not isinstance(goes_on := running(state), Tracer):
        if not goes_on:
            return state
        state = body(state)
    arrays, static = eqx.partition(state, eqx.is_array)
    arrays = jax.lax.while_loop(
        lambda arrays: running(eqx.combine(arrays, static)),
        lambda arrays: eqx.filter(body(eqx.combine(arrays, static)), eqx.is_array),
        arrays,
    )
    return eqx.combine(arrays, static)


def cond(holds: Condition, then: Callable[[], State], otherwise: State) -> State:
    """`then()` if the condition holds, or else `otherwise`."""
    if not isinstance(holds, Tracer):
        return then() if holds else otherwise
    arrays, static = eqx.partition(in_chunks(otherwise), eqx.is_array)
    chosen = jax.lax.cond(holds, lambda: eqx.filter(then(), eqx.is_array), lambda: arrays)
    return eqx.combine(chosen, static)


def choose(first: Condition, one: State, other: State) -> State:
    """`one` if `first`, or else `other`."""
    if not isinstance(first, Tracer):
        return one if first else other
    return map_arrays(lambda a, b: jnp.where(first, a, b), one, other)


def where_first_axis(picked: Bool[Array, " K"], one: State, other: State) -> State:
    """The items of `one` that are picked, and those of `other` elsewhere."""
    return map_arrays(
        lambda a, b: xp.where(picked.reshape(-1, *(1,) * (a.ndim - 1)), a, b), one, other
    )
