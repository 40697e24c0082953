"""Minimising a function of any module by L-BFGS, on all the rows.

optax gives the directions. Its line search traces the objective several times over, which takes
longer to compile than most fits take to run, so this loop evaluates it in one place.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int, PyTree

from .._backend import Array, Scalar, choose, while_loop, xp
from ._optimisers import Minimum, Part

WINDOW = 10
"""The fit has converged when so many steps together gain less than the tolerance."""

MAX_TRIES = 15
"""A line search gives up after trying so many step lengths."""


class Losses(NamedTuple):
    """The penalised loss that is being minimised, and the loss of any held-out rows."""

    training: Float[Array, "*steps"]
    held_out: Float[Array, "*steps"]


class _LineSearch(NamedTuple):
    """A direction, the slope at its start, the length to try next, and bounds on the best one."""

    direction: list[Array]
    slope: Float[Array, ""]
    length: Float[Array, ""]
    low: Float[Array, ""]
    high: Float[Array, ""]
    tries: Int[Array, ""]


class _Descent(NamedTuple):
    """`memory` is L-BFGS's own state, and `history` the losses after each of the latest steps."""

    point: list[Array]
    memory: PyTree
    history: Losses
    steps: Int[Array, ""]
    search: _LineSearch


def quasi_newton(
    losses: Callable[[Part], Losses],
    start: Part,
    curvatures: list[Array],
    tolerance: Scalar,
    max_steps: int | Array,
    abandon_above: Scalar = math.inf,
) -> Minimum[Part]:
    """The module with the least training loss, given about how that curves along each float array.

    A fit whose held-out loss is rising, and past `abandon_above`, is overfitting. That is slow, so
    it is abandoned.
    """
    import optax

    arrays, static = eqx.partition(start, eqx.is_inexact_array)
    leaves, structure = jax.tree.flatten(arrays)
    lbfgs = optax.scale_by_lbfgs()
    origin: list[Array] = [jnp.zeros_like(leaf) for leaf in leaves]
    no_memory = lbfgs.init(origin)
    zero = xp.zeros(())

    def module_at(point: list[Array]) -> Part:
        """A point is a move from the start, in units along which the loss curves by about 1."""
        moves = zip(leaves, point, curvatures, strict=True)
        moved = [leaf + move * curvature**-0.5 for leaf, move, curvature in moves]
        return eqx.combine(structure.unflatten(moved), static)

    def dot(first: PyTree[Array], second: PyTree[Array]) -> Float[Array, ""]:
        return sum(map(jnp.vdot, first, second), zero)

    def search_along(direction: list[Array], slope: Array) -> _LineSearch:
        return _LineSearch(direction, slope, zero + 1, zero, zero + jnp.inf, xp.zeros((), int))

    def attempt(descent: _Descent) -> _Descent:
        direction, slope, length, low, high, tries = descent.search
        tried = [x + length * move for x, move in zip(descent.point, direction, strict=True)]
        evaluate = jax.value_and_grad(lambda point: tuple(losses(module_at(point))), has_aux=True)
        (loss, held_out), gradient = evaluate(tried)

        # Wolfe's conditions: the objective falls enough, and so does its slope.
        falls = loss < descent.history.training[-1] + 1e-4 * length * slope
        levels_off = dot(gradient, direction) >= 0.9 * slope
        is_taken = falls & (levels_off | (tries >= MAX_TRIES // 2))

        low = jnp.where(falls, length, low)
        high = jnp.where(falls, high, length)
        length = jnp.where(jnp.isinf(high), 4 * length, low + (high - low) / 3)
        again = descent._replace(search=_LineSearch(direction, slope, length, low, high, tries + 1))

        ascent, memory = lbfgs.update(gradient, descent.memory, tried)
        ascent, memory = choose(dot(gradient, ascent) > 0, (ascent, memory), (gradient, no_memory))
        history = Losses(
            jnp.append(descent.history.training[1:], loss),
            jnp.append(descent.history.held_out[1:], held_out),
        )
        search = search_along(jax.tree.map(jnp.negative, ascent), -dot(gradient, ascent))
        return choose(is_taken, _Descent(tried, memory, history, descent.steps + 1, search), again)

    def is_moving(descent: _Descent) -> Bool[Array, ""]:
        loss = descent.history.training
        has_stalled = loss[0] - loss[-1] <= tolerance * loss[-1]
        return ~has_stalled & (descent.search.tries < MAX_TRIES)

    def is_overfitting(descent: _Descent) -> Bool[Array, ""]:
        loss = descent.history.held_out
        return loss[-1] > jnp.maximum(loss[0], abandon_above)

    def goes_on(descent: _Descent) -> Bool[Array, ""]:
        return is_moving(descent) & ~is_overfitting(descent) & (descent.steps < max_steps)

    unknown = xp.filled(WINDOW, jnp.inf)
    first = _Descent(
        origin, no_memory, Losses(unknown, unknown), xp.zeros((), int), search_along(origin, zero)
    )
    end = while_loop(goes_on, attempt, first)
    converged = ~is_moving(end) & (end.steps > 0)
    return Minimum(module_at(end.point), converged, end.steps, is_moving(end) & is_overfitting(end))
