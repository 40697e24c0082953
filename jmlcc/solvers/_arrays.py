"""One set of array functions for NumPy and for JAX, so that the mathematics is written once.

A function starts with `xp = namespace(its arrays)`. `xp` has all of `numpy` or of `jax.numpy`, and
the few further functions below, which the two libraries spell differently.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array, PyTree

PRECISION: ContextVar[np.dtype | None] = ContextVar("precision", default=None)
"""JAX's settings belong to one thread, so this carries its float type to our worker threads."""


def real() -> np.dtype:
    """The float type that JAX computes in."""
    precision = PRECISION.get()
    return jax.dtypes.canonicalize_dtype(float) if precision is None else precision


def namespace(*values: PyTree) -> Any:
    """JAX's functions if any array among `values` is JAX's, or else NumPy's."""
    return JAX if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values)) else NUMPY


class _Namespace:
    library: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.library, name)

    def floats(self, values: Any) -> Array:
        return self.library.asarray(values, real())

    def zeros(self, shape: Any, dtype: Any = None) -> Array:
        return self.library.zeros(shape, dtype or real())

    def ones(self, shape: Any, dtype: Any = None) -> Array:
        return self.library.ones(shape, dtype or real())

    def full(self, shape: Any, value: Any, dtype: Any = None) -> Array:
        return self.library.full(shape, value, dtype or real())

    def eye(self, size: int, dtype: Any = None) -> Array:
        return self.library.eye(size, dtype=dtype or real())

    def ranks(self, values: Array) -> Array:
        """Each value's place in ascending order along the last axis. Ties keep their order."""
        return self.argsort(self.argsort(values, stable=True), stable=True)

    def log_softmax(self, logits: Array, axis: int = -1) -> Array:
        return logits - self.expand_dims(self.logsumexp(logits, axis), axis)

    def softmax(self, logits: Array, axis: int = -1) -> Array:
        return self.exp(self.log_softmax(logits, axis))


class _Jax(_Namespace):
    library = jnp
    is_host = False
    sigmoid = staticmethod(jax.nn.sigmoid)
    softplus = staticmethod(jax.nn.softplus)
    stop_gradient = staticmethod(jax.lax.stop_gradient)
    eigh = staticmethod(jnp.linalg.eigh)
    segment_sum = staticmethod(jax.ops.segment_sum)
    scan = staticmethod(jax.lax.scan)
    while_loop = staticmethod(jax.lax.while_loop)

    def logsumexp(self, logits: Array, axis: int = -1) -> Array:
        # Where every term is impossible, the gradient must be zero and not NaN.
        empty = (logits == -jnp.inf).all(axis, keepdims=True)
        total = jax.nn.logsumexp(jnp.where(empty, 0, logits), axis)
        return jnp.where(empty.squeeze(axis), -jnp.inf, total)

    def log_chances(self, logits: Array) -> tuple[Array, Array]:
        """`ln P(0)` and `ln P(1)`. An infinite logit makes one of them certain."""
        return -jax.nn.softplus(logits), -jax.nn.softplus(-logits)

    def mark(self, places: Array, size: int) -> Array:
        """A mask of `size` along the last axis, which is true at `places`."""
        blank = jnp.zeros((*places.shape[:-1], size), bool)
        return jnp.put_along_axis(blank, places % size, True, axis=-1, inplace=False)

    def by_rows(self, values: Array) -> Array:
        """The same array, with each row contiguous in memory. XLA chooses layouts for itself."""
        return values

    def write(self, array: Array, index: Any, values: Any) -> Array:
        """`array` with `values` at `index`. NumPy writes in place, so the caller must own it."""
        return array.at[index].set(values)

    def largest(self, values: Array, k: int) -> Array:
        """The places of the `k` largest along the last axis, largest first."""
        return jax.lax.top_k(values, k)[1].astype(int)

    def inverse_cholesky(self, matrix: Array) -> Array:
        """`L⁻¹`, where `L` is lower triangular and `L·Lᵀ` is the matrix."""
        factor = jnp.linalg.cholesky(matrix)
        return jax.scipy.linalg.solve_triangular(factor, self.eye(len(matrix)), lower=True)

    def inverses(self, matrices: Array) -> Array:
        """Of small positive definite matrices, `[B, k, k]`, by Gauss-Jordan elimination.

        On a CPU, `jnp.linalg.inv` of a batch waits for threads of the pool that it runs in. Two at
        once, as on a mesh, can take all of those and never end.
        """
        k = matrices.shape[-1]

        def eliminate(pivot: Array, pair: Array) -> Array:
            row = pair[:, pivot] / pair[:, pivot, pivot][:, None]
            return (pair - pair[:, :, pivot][:, :, None] * row[:, None]).at[:, pivot].set(row)

        pair = jnp.concatenate([matrices, jnp.broadcast_to(self.eye(k), matrices.shape)], axis=2)
        return jax.lax.fori_loop(0, k, eliminate, pair)[:, :, k:]

    def until_done(
        self, step: Callable[[PyTree], PyTree], state: PyTree, done: Callable[[PyTree], Array]
    ) -> PyTree:
        """Repeat `step` on a batch until every item is `done`. A step must leave those so."""
        return jax.lax.while_loop(lambda state: ~done(state).all(), step, state)


class _NumPy(_Namespace):
    library = np
    is_host = True
    by_rows = staticmethod(np.ascontiguousarray)
    inverses = staticmethod(np.linalg.inv)

    def sigmoid(self, logits: Any) -> Any:
        odds = np.negative(logits, out=np.empty_like(logits))
        np.exp(odds, out=odds)
        odds += 1
        return np.divide(1, odds, out=odds)

    def softplus(self, logits: Any) -> Any:
        rest = self._rounded_corner(logits)
        rest += np.maximum(logits, 0)
        return rest

    def log_chances(self, logits: Any) -> tuple[Any, Any]:
        rest = self._rounded_corner(logits)
        return np.minimum(-logits, 0) - rest, np.minimum(logits, 0) - rest

    def _rounded_corner(self, logits: Any) -> Any:
        """`ln(1 + e^−|z|)`. NumPy's log runs on vectors, and its log1p and logaddexp do not."""
        rest = np.abs(logits, out=np.empty_like(logits))
        np.exp(np.negative(rest, out=rest), out=rest)
        rest += 1
        return np.log(rest, out=rest)

    def mark(self, places: Any, size: int) -> Any:
        mask = np.zeros((*places.shape[:-1], size), bool)
        np.put_along_axis(mask, places, True, axis=-1)
        return mask

    def logsumexp(self, logits: Any, axis: int = -1) -> Any:
        top = logits.max(axis, keepdims=True)
        top = np.where(np.isfinite(top), top, 0)
        return np.log(np.exp(logits - top).sum(axis)) + top.squeeze(axis)

    def eigh(self, matrix: Any) -> Any:
        # NumPy's own works in float64, and takes twice as long.
        return scipy.linalg.eigh(matrix, driver="evd", check_finite=False)

    def stop_gradient(self, values: Any) -> Any:
        return values

    def segment_sum(self, values: Any, segments: Any, count: int) -> Any:
        sums = np.zeros((count, *values.shape[1:]), values.dtype)
        np.add.at(sums, segments, values)
        return sums

    def write(self, array: Any, index: Any, values: Any) -> Any:
        array[index] = values
        return array

    def largest(self, values: Any, k: int) -> Any:
        return np.argsort(-values)[..., :k]

    def inverse_cholesky(self, matrix: Any) -> Any:
        invert: Any = scipy.linalg.get_lapack_funcs("trtri", (matrix,))
        return invert(scipy.linalg.cholesky(matrix, lower=True), lower=True)[0]

    def scan(self, step: Callable[..., tuple], state: PyTree, items: PyTree) -> tuple:
        leaves, kind = jax.tree.flatten(items)
        outputs = []
        for item in zip(*leaves, strict=True):
            state, output = step(state, kind.unflatten(item))
            outputs.append(output)
        return state, jax.tree.map(lambda *parts: np.stack(parts), *outputs) if outputs else None

    def while_loop(self, running: Callable[..., Any], step: Callable[..., Any], state: Any) -> Any:
        while running(state):
            state = step(state)
        return state

    def until_done(self, step: Callable[..., Any], state: Any, done: Callable[..., Any]) -> Any:
        """Items that are done leave the batch, once there are enough to repay the copy."""
        while 4 * (finished := done(state)).sum() < len(finished):
            state = step(state)
        if finished.all():
            return state
        rest = self.until_done(step, jax.tree.map(lambda leaf: leaf[~finished], state), done)
        return jax.tree.map(lambda old, new: self.write(old.copy(), ~finished, new), state, rest)


JAX, NUMPY = _Jax(), _NumPy()


class QuickModule(eqx.Module):
    """A module with ordinary methods. Equinox's own are pytrees, which take 0.1 ms to look up."""

    __getattribute__ = object.__getattribute__
