"""`jax.numpy`, and the few functions that we need beyond it. `_numpy` has the same names."""

# ruff: noqa: F403, F405
import builtins
from collections.abc import Callable
from typing import TypeVar

import jax
from jax.numpy import *
from jax.typing import DTypeLike
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from ._types import Array, Scalar, real

State = TypeVar("State")
Output = TypeVar("Output")

sigmoid = jax.nn.sigmoid
softplus = jax.nn.softplus
eigh = linalg.eigh
segment_sum = jax.ops.segment_sum


def floats(values: ArrayLike) -> Array:
    return asarray(values, real())


def filled(shape: int | tuple[int, ...], value: Scalar, dtype: DTypeLike | None = None) -> Array:
    """`full`, whose float type is not weak: it must stay the same through a loop."""
    return full(shape, value, dtype or real())


def ascontiguousarray(values: Array) -> Array:
    """The same array, with each row contiguous in memory. XLA chooses layouts for itself."""
    return values


def write(array: Array, index: PyTree, values: Scalar) -> Array:
    """`array` with `values` at `index`. NumPy writes in place, so the caller must own it."""
    return asarray(array).at[index].set(values)


def logsumexp(logits: Array, axis: int = -1) -> Array:
    top = jax.lax.stop_gradient(logits.max(axis, keepdims=True))
    is_finite = isfinite(top)
    # Where every term is impossible, the gradient must be zero and not NaN.
    total = exp(where(is_finite, logits - where(is_finite, top, 0), 0)).sum(axis)
    return log(total) + top.squeeze(axis)


def log_softmax(logits: Array, axis: int = -1) -> Array:
    return logits - expand_dims(logsumexp(logits, axis), axis)


def softmax(logits: Array, axis: int = -1) -> Array:
    return jax.nn.softmax(logits, axis)


def log_sigmoids(logits: Array) -> tuple[Array, Array]:
    """`ln P(0)` and `ln P(1)`. An infinite logit makes one of them certain."""
    return -softplus(logits), -softplus(-logits)


def ranks(values: Array) -> Array:
    """Each value's place in ascending order along the last axis. Ties keep their order."""
    return inverse_permutation(argsort(values, stable=True))


def argtopk(values: Array, k: int) -> Array:
    """The places of the `k` largest along the last axis, largest first."""
    return jax.lax.top_k(values, k)[1].astype(int)


def mask_of(places: Array, size: int) -> Array:
    """A mask of `size` along the last axis, which is true at `places`. −1 is the last place."""
    blank = zeros((*places.shape[:-1], size), builtins.bool)
    return put_along_axis(blank, places % size, True, axis=-1, inplace=False)


def inverse_cholesky(matrix: Array) -> Array:
    """`L⁻¹`, where `L` is lower triangular and `L·Lᵀ` is the matrix."""
    return jax.scipy.linalg.solve_triangular(linalg.cholesky(matrix), eye(len(matrix)), lower=True)


def solve_positive(matrix: Array, right: Array) -> Array:
    """`matrix⁻¹ · right`, for a positive definite matrix."""
    return jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(matrix), right)


def inverses(matrices: Array) -> Array:
    """Of small positive definite matrices, `[B, k, k]`, by Gauss-Jordan elimination.

    On a CPU, `linalg.inv` of a batch waits for threads of the pool that it runs in. Two at once,
    as on a mesh, can take all of those and never end.
    """
    k = matrices.shape[-1]

    def eliminate(pivot: Array, pair: Array) -> Array:
        row = (pair[:, pivot] / pair[:, pivot, pivot][:, None])[:, None]
        is_pivot = (arange(k) == pivot)[None, :, None]
        return where(is_pivot, row, pair - pair[:, :, pivot][:, :, None] * row)

    pair = concatenate([matrices, broadcast_to(eye(k), matrices.shape)], axis=2)
    return jax.lax.fori_loop(0, k, eliminate, pair)[:, :, k:]


def scan(
    step: Callable[..., tuple[State, Output]], state: State, items: PyTree
) -> tuple[State, Output]:
    """`step(state, item)` along the first axis of `items`: the last state, and all the outputs."""
    return jax.lax.scan(step, state, items)


def until_done(
    step: Callable[[State], State], state: State, done: Callable[[State], Array]
) -> State:
    """Repeat `step` on a batch until every item is `done`. A step must leave those so."""
    return jax.lax.while_loop(lambda state: ~done(state).all(), step, state)


def vmap(function: Callable[[Array], Output]) -> Callable[[Array], Output]:
    """The function for each item along an array's first axis."""
    return jax.vmap(function)


def inverse_permutation(order: Array) -> Array:
    """Where each number stands along the last axis. It is `argsort`, in linear time."""
    places = broadcast_to(arange(order.shape[-1]), order.shape)
    return put_along_axis(places, order, places, axis=-1, inplace=False)
