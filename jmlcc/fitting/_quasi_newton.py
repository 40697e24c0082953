"""Minimising a function of any module by L-BFGS, on all the rows.

optax gives the directions. Its line search traces the objective several times over, which takes
longer to compile than most fits take to run, so this loop evaluates it in one place.
"""

from __future__ import annotations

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
"""Of a step length."""


class _Search(NamedTuple):
    """A line search: its direction, the slope at its start, the length to try, and bounds on it."""

    direction: PyTree[Array]
    slope: Float[Array, ""]
    length: Float[Array, ""]
    low: Float[Array, ""]
    high: Float[Array, ""]
    tries: Int[Array, ""]


class _Descent(NamedTuple):
    """`history` has the objective and the excess after each of the latest steps."""

    point: PyTree[Array]
    memory: PyTree
    history: Float[Array, "WINDOW 2"]
    steps: Int[Array, ""]
    search: _Search


def quasi_newton(
    objective: Callable[[Part], tuple[Float[Array, ""], Float[Array, ""]]],
    start: Part,
    scales: list[Array],
    tolerance: Scalar,
    max_steps: int | Array,
) -> Minimum[Part]:
    """Each float array moves in units of its `scales`, in which the objective curves by about 1.

    The `objective` also gives an excess: how far a held-out loss is above the best of a search.
    Once that is positive and rising, the fit is overfitting, which is slow, and it is abandoned.
    """
    import optax

    arrays, static = eqx.partition(start, eqx.is_inexact_array)
    leaves, structure = jax.tree.flatten(arrays)
    lbfgs = optax.scale_by_lbfgs()
    zero = xp.zeros(())
    one = xp.ones(())
    no_steps = xp.zeros((), int)

    def module_at(point: PyTree[Array]) -> Part:
        moved = (x + move * scale for x, move, scale in zip(leaves, point, scales, strict=True))
        return eqx.combine(structure.unflatten(moved), static)

    def dot(first: PyTree[Array], second: PyTree[Array]) -> Float[Array, ""]:
        return sum(map(jnp.vdot, first, second), zero)

    def search_along(direction: PyTree[Array], slope: Array) -> _Search:
        return _Search(direction, slope, one, zero, one * jnp.inf, no_steps)

    def attempt(descent: _Descent) -> _Descent:
        point, memory, history, steps, (direction, slope, length, low, high, tries) = descent
        tried = [x + length * move for x, move in zip(point, direction, strict=True)]
        found, gradient = jax.value_and_grad(lambda x: objective(module_at(x)), has_aux=True)(tried)
        # Wolfe's conditions: the objective falls enough, and so does its slope.
        falls = found[0] < history[-1, 0] + 1e-4 * length * slope
        is_taken = falls & ((dot(gradient, direction) >= 0.9 * slope) | (tries >= MAX_TRIES // 2))
        low = jnp.where(falls, length, low)
        high = jnp.where(falls, high, length)
        length = jnp.where(jnp.isinf(high), 4 * length, low + (high - low) / 3)
        again = descent._replace(search=_Search(direction, slope, length, low, high, tries + 1))

        ascent, memory = lbfgs.update(gradient, memory, tried)
        ascent, memory = choose(dot(gradient, ascent) > 0, (ascent, memory), (gradient, empty))
        following = search_along(jax.tree.map(jnp.negative, ascent), -dot(gradient, ascent))
        history = jnp.vstack([history[1:], jnp.stack(found)])
        return choose(is_taken, _Descent(tried, memory, history, steps + 1, following), again)

    def is_moving(descent: _Descent) -> Bool[Array, ""]:
        first = descent.history[0, 0]
        last = descent.history[-1, 0]
        return ~(first - last <= tolerance * last) & (descent.search.tries < MAX_TRIES)

    def is_overfitting(descent: _Descent) -> Bool[Array, ""]:
        return descent.history[-1, 1] > jnp.maximum(descent.history[0, 1], 0)

    def goes_on(descent: _Descent) -> Bool[Array, ""]:
        return is_moving(descent) & ~is_overfitting(descent) & (descent.steps < max_steps)

    origin = [jnp.zeros_like(leaf) for leaf in leaves]
    empty = lbfgs.init(origin)
    unknown = xp.filled((WINDOW, 2), jnp.inf)
    end = _Descent(origin, empty, unknown, no_steps, search_along(origin, zero))
    end = while_loop(goes_on, attempt, end)
    converged = ~is_moving(end) & (end.steps > 0)
    return Minimum(module_at(end.point), converged, end.steps, is_moving(end) & is_overfitting(end))
