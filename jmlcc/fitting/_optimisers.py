"""Minimising a function of any module in mini-batches, with any optax optimiser."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int, PyTree

from .._backend import Array, Scalar, Seed, choose, fold_in, while_loop, xp
from ._rows import Rows

Part = TypeVar("Part")
Cost = Callable[[Part, Rows], Float[Array, ""]]
"""The penalised loss, as these rows estimate it."""

BATCH_SIZE = 256
STALLS = 4
"""Mini-batches end once so many rounds have gained nothing. After each, the steps are halved."""


class Optimizer(Protocol):
    """An optax optimiser. optax is slow to import, so that waits until it is needed."""

    @property
    def init(self) -> Callable[..., PyTree]: ...
    @property
    def update(self) -> Callable[..., PyTree]: ...


@functools.cache
def adam() -> Optimizer:
    """The default. It is one object, so that its compiled code is found again."""
    import optax

    return optax.adam(0.01)


def first_state(optimizer: Optimizer | None, module: PyTree) -> PyTree:
    """The optimiser's state before its first step."""
    return (optimizer or adam()).init(eqx.filter(module, eqx.is_inexact_array))


class Minimum(NamedTuple, Generic[Part]):
    """Where a minimisation ended, and whether it was `abandoned` for overfitting."""

    module: Part
    converged: Bool[Array, ""]
    steps: Int[Array, ""]
    abandoned: Bool[Array, ""] | bool = False


def gradient_step(
    objective: Cost[Part],
    module: Part,
    state: PyTree,
    batch: Rows,
    optimizer: Optimizer | None,
    length: Scalar = 1,
) -> tuple[Part, PyTree, Float[Array, ""]]:
    """One update on the objective per unit of the rows' weight, and the objective before it."""
    import optax

    state = first_state(optimizer, module) if state is None else state
    arrays = eqx.filter(module, eqx.is_inexact_array)
    total = batch.weight.sum() + 1e-30

    def value_of(arrays: Part) -> Float[Array, ""]:
        return objective(eqx.combine(arrays, module), batch) / total

    value, gradient = jax.value_and_grad(value_of)(arrays)
    optimizer = optimizer or adam()
    if not isinstance(optimizer, optax.GradientTransformation):
        optimizer = optax.GradientTransformation(optimizer.init, optimizer.update)
    move, state = optax.with_extra_args_support(optimizer).update(
        gradient, state, arrays, value=value, grad=gradient, value_fn=value_of
    )
    return eqx.apply_updates(module, optax.tree.scale(length, move)), state, total * value


def gradient_steps(
    objective: Cost[Part],
    module: Part,
    state: PyTree,
    rows: Rows,
    optimizer: Optimizer | None,
    seed: Seed,
    steps: int,
    batch_size: int | None = BATCH_SIZE,
    length: Scalar = 1,
) -> tuple[Part, PyTree, Float[Array, " steps"]]:
    """`gradient_step` on random batches, or on all the rows if they are no more than a batch."""
    state = first_state(optimizer, module) if state is None else state
    n = len(rows.Y)
    arrays, static = eqx.partition(module, eqx.is_array)

    def take_step(carry: tuple[Part, PyTree], number: Array) -> tuple[tuple[Part, PyTree], Array]:
        arrays, state = carry
        batch = rows
        if batch_size is not None and batch_size < n:
            batch = rows.batch((fold_in(seed, number, jnp.arange(batch_size)) % n).astype(int))
        module = eqx.combine(arrays, static)
        module, state, value = gradient_step(objective, module, state, batch, optimizer, length)
        return (eqx.filter(module, eqx.is_array), state), value

    (arrays, state), values = jax.lax.scan(take_step, (arrays, state), jnp.arange(steps))
    return eqx.combine(arrays, static), state, values


def steps_per_round(rows: Rows) -> int:
    return max(20, min(len(rows.Y) // BATCH_SIZE, 200))


class _Training(NamedTuple, Generic[Part]):
    """`gain` is the last round's, for steps of full length, and `most_gain` the greatest so far."""

    module: Part
    state: PyTree
    best: Part
    least: Float[Array, ""]
    gain: Float[Array, ""]
    most_gain: Float[Array, ""]
    stalls: Int[Array, ""]
    rounds: Int[Array, ""]


def mini_batches(
    objective: Cost[Part],
    start: Part,
    rows: Rows,
    optimizer: Optimizer | None,
    tolerance: Scalar,
    max_rounds: int | Array,
) -> Minimum[Part]:
    """Rounds of steps, by default Adam's, kept where the objective on all the rows was least."""

    def train(last: _Training[Part]) -> _Training[Part]:
        length = 0.5 ** xp.floats(last.stalls)
        module, state, _ = gradient_steps(
            objective,
            last.module,
            last.state,
            rows,
            optimizer,
            seed=fold_in(last.rounds),
            steps=steps_per_round(rows),
            length=length,
        )
        value = objective(module, rows)
        gain = (last.least - value) / length
        return _Training(
            module=module,
            state=state,
            best=choose(value < last.least, module, last.best),
            least=jnp.fmin(value, last.least),
            gain=gain,
            most_gain=jnp.fmax(last.most_gain, gain),
            stalls=last.stalls + ~(value < last.least * (1 - tolerance)),
            rounds=last.rounds + 1,
        )

    first = _Training(
        module=start,
        state=first_state(optimizer, start),
        best=start,
        least=objective(start, rows),
        gain=xp.zeros(()),
        most_gain=xp.zeros(()),
        stalls=xp.zeros((), int),
        rounds=xp.zeros((), int),
    )
    end = while_loop(lambda each: (each.stalls < STALLS) & (each.rounds < max_rounds), train, first)
    # Steps that are far too short also gain little, but as much at the end as at the start.
    has_levelled = (end.stalls == STALLS) & ~(end.gain > 0.7 * end.most_gain)
    return Minimum(end.best, has_levelled & jnp.isfinite(end.least), end.rounds)
