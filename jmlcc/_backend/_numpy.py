"""NumPy with JAX's float type, and the further functions that `_jax` describes."""

from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
import scipy.linalg
import scipy.sparse
from jaxtyping import PyTree
from numpy.typing import ArrayLike, DTypeLike

from ._types import Array, item, real

State = TypeVar("State")
Output = TypeVar("Output")
Shape = int | tuple[int, ...]

inverses = np.linalg.inv


def __getattr__(name: str) -> object:
    # A star import would load every subpackage of NumPy.
    return globals().setdefault(name, getattr(np, name))


def floats(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, real())


def zeros(shape: Shape, dtype: DTypeLike | None = None) -> np.ndarray:
    return np.zeros(shape, dtype or real())


def ones(shape: Shape, dtype: DTypeLike | None = None) -> np.ndarray:
    return np.ones(shape, dtype or real())


def filled(shape: Shape, value: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    return np.full(shape, value, dtype or real())


def eye(size: int, dtype: DTypeLike | None = None) -> np.ndarray:
    return np.eye(size, dtype=dtype or real())


def write(array: np.ndarray, index: np.ndarray, values: ArrayLike) -> np.ndarray:
    array[index] = values
    return array


def sigmoid(logits: np.ndarray) -> np.ndarray:
    odds = np.negative(logits, out=np.empty_like(logits))
    np.exp(odds, out=odds)
    odds += 1
    return np.divide(1, odds, out=odds)


def _log1p_exp_negative(logits: np.ndarray) -> np.ndarray:
    """`ln(1 + e^−|z|)`. NumPy's log runs on vectors, and its log1p and logaddexp do not."""
    rest = np.abs(logits, out=np.empty_like(logits))
    np.exp(np.negative(rest, out=rest), out=rest)
    rest += 1
    return np.log(rest, out=rest)


def softplus(logits: np.ndarray) -> np.ndarray:
    rest = _log1p_exp_negative(logits)
    rest += np.maximum(logits, 0)
    return rest


def log_sigmoids(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rest = _log1p_exp_negative(logits)
    return np.minimum(-logits, 0) - rest, np.minimum(logits, 0) - rest


def logsumexp(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    top = logits.max(axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    return np.log(np.exp(logits - top).sum(axis)) + top.squeeze(axis)


def log_softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    return logits - np.expand_dims(logsumexp(logits, axis), axis)


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis, keepdims=True))
    odds /= odds.sum(axis, keepdims=True)
    return odds


def ranks(values: np.ndarray) -> np.ndarray:
    return inverse_permutation(np.argsort(values, stable=True))


def inverse_permutation(order: np.ndarray) -> np.ndarray:
    places = np.empty(order.shape, int)
    np.put_along_axis(places, order, np.arange(order.shape[-1]), -1)
    return places


def vmap(function: Callable[[np.ndarray], ArrayLike]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda items: np.array([function(each) for each in items])


def argtopk(values: np.ndarray, k: int) -> np.ndarray:
    return np.argsort(-values)[..., :k]


def mask_of(places: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros((*places.shape[:-1], size), bool)
    np.put_along_axis(mask, places, True, axis=-1)
    return mask


def segment_sum(values: np.ndarray, segments: np.ndarray, count: int) -> np.ndarray:
    if values.ndim == 2:
        entries = np.ones(len(segments), values.dtype), (segments, np.arange(len(segments)))
        return scipy.sparse.csr_array(entries, (count, len(segments))) @ values
    sums = np.zeros((count, *values.shape[1:]), values.dtype)
    np.add.at(sums, segments, values)
    return sums


def eigh(matrix: np.ndarray) -> tuple[np.ndarray, ...]:
    # NumPy's own works in float64, and takes twice as long.
    return tuple(scipy.linalg.eigh(matrix, driver="evd", check_finite=False))


def inverse_cholesky(matrix: np.ndarray) -> np.ndarray:
    (invert,) = list(scipy.linalg.get_lapack_funcs(["trtri"], (matrix,)))
    return invert(scipy.linalg.cholesky(matrix, lower=True), lower=True)[0]


def solve_positive(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    factor = scipy.linalg.cho_factor(matrix, check_finite=False)
    return scipy.linalg.cho_solve(factor, right, check_finite=False)


def scan(step: Callable[..., tuple[State, PyTree]], state: State, items: PyTree) -> tuple:
    leaves, structure = jax.tree.flatten(items)
    outputs = []
    for each in zip(*leaves, strict=True):
        state, output = step(state, structure.unflatten(each))
        outputs.append(output)
    return state, jax.tree.map(lambda *parts: np.stack(parts), *outputs) if outputs else None


def until_done(
    step: Callable[[State], State], state: State, done: Callable[[State], Array]
) -> State:
    """Items that are done leave the batch, once there are enough to repay the copy."""
    while 4 * (finished := np.asarray(done(state))).sum() < len(finished):
        state = step(state)
    if finished.all():
        return state
    rest = until_done(step, item(state, ~finished), done)
    return jax.tree.map(lambda old, new: write(old.copy(), ~finished, new), state, rest)
