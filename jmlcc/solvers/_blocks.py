"""Cutting a batch into blocks that fit a memory budget, and running them."""

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jaxtyping import Array, Bool, Int, PyTree

from ._arrays import namespace, real
from ._staging import compiled, is_traced, on_host, runs_on_host, to_host

MEMORY_BUDGET = 2**30
"""Bytes of working memory for the blocks in progress, beside the data and the result."""
MAX_THREADS = 8
"""Threads take turns at the Python between NumPy's calls, so more would only wait."""

_is_worker = contextvars.ContextVar("is_worker", default=False)
_count_cores = functools.cache(joblib.cpu_count)


def n_threads() -> int:
    """The cores to use. joblib tells its workers their share through `OMP_NUM_THREADS`."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    cores = int(asked) if asked.isdigit() and int(asked) else _count_cores()
    return 1 if _is_worker.get() else min(cores, MAX_THREADS)


def block_size(
    floats_each: int, memory_budget: int, *, on_processor: int, arrays: PyTree = None
) -> int:
    """The most items in a block that keep within the budget.

    A processor is quickest on blocks that stay in its cache, of `on_processor` items. An
    accelerator is quickest when it is full.
    """
    is_host = runs_on_host(arrays)
    bytes_each = max(1, floats_each) * real().itemsize * (n_threads() if is_host else 1)
    fitting = int(memory_budget) // bytes_each
    return max(1, min(fitting, on_processor) if is_host or is_processor() else fitting)


def is_processor() -> bool:
    """Whether JAX computes on a CPU."""
    chosen = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    return (getattr(chosen, "platform", chosen) or jax.default_backend()) == "cpu"


def map_blocks(
    function: Callable[..., PyTree],
    items: PyTree,
    *shared: PyTree,
    size: int,
    where: Bool[Array, " total"] | None = None,
) -> PyTree:
    """`function(block, *shared)` for blocks of at most `size` items, joined along the first axis.

    With `where`, only the items that it picks are sure to be computed. The results for the others
    mean nothing.
    """
    if is_traced(items, shared, where):
        return _in_a_compiled_loop(lambda block: function(block, *shared), items, size, where)
    total = len(jax.tree.leaves(items)[0])
    picked = None if where is None or np.all(where) else np.flatnonzero(np.asarray(where))
    picked = np.zeros(1, int) if picked is not None and len(picked) == 0 else picked
    if not runs_on_host(items, shared):
        return _block_by_block(function, items, shared, size, picked)
    items, shared = to_host((items, shared))
    if picked is not None:
        items = jax.tree.map(lambda leaf: leaf[picked], items)
    results = _blocks_in_threads(lambda block: function(block, *shared), items, size)
    if picked is None:
        return results

    def spread(found: np.ndarray) -> np.ndarray:
        whole = np.zeros((total, *found.shape[1:]), found.dtype)
        whole[picked] = found
        return whole

    return jax.tree.map(spread, results)


def by_blocks_of_rows(
    function: Callable[..., PyTree], rows: PyTree, *shared: PyTree, size: int
) -> PyTree:
    """`function(rows, *shared)`. On the host, blocks stay in the cache and share out the cores."""
    if namespace(rows, shared).is_host:
        return map_blocks(function, rows, *shared, size=size)
    return function(rows, *shared)


def in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """`function` of each item, on all cores. Work within it keeps to its own core."""
    threads = n_threads()
    with on_host():
        context = contextvars.copy_context()
        context.run(_is_worker.set, True)
        if threads == 1:
            return [context.run(function, item) for item in items]
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda item: context.copy().run(function, item), items))


def _blocks_in_threads(function: Callable[[PyTree], PyTree], items: PyTree, size: int) -> PyTree:
    """Equal blocks, as many for each thread."""
    total, threads = len(jax.tree.leaves(items)[0]), n_threads()
    if total <= size:
        with on_host():
            return function(items)
    count = min(total, -(-total // (size * threads)) * threads)
    results, lock = [], threading.Lock()

    def run(block: int) -> None:
        part = slice(block * total // count, (block + 1) * total // count)
        found = function(jax.tree.map(lambda leaf: leaf[part], items))
        with lock:
            if not results:
                room = lambda leaf: np.empty((total, *leaf.shape[1:]), leaf.dtype)  # noqa: E731
                results.append(jax.tree.map(room, found))
        jax.tree.map(lambda whole, leaf: whole.__setitem__(part, leaf), results[0], found)

    in_threads(run, range(count))
    return results[0]


def _block_by_block(
    function: Callable[..., PyTree], items: PyTree, shared: tuple, size: int, picked: Any
) -> PyTree:
    """Every block is filled to `size` by repeats, so that one program serves any batch."""
    total = len(jax.tree.leaves(items)[0])
    picked = np.arange(total) if picked is None else picked
    blocks = np.pad(picked, (0, -len(picked) % size), "edge").reshape(-1, size)
    parts = [function(_take(items, block), *shared) for block in blocks]
    return _join(parts, np.searchsorted(picked, np.arange(total)).clip(max=len(picked) - 1))


@compiled
def _take(items: PyTree, block: Int[np.ndarray, " size"]) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[block], items)


@compiled
def _join(parts: list[PyTree], places: Int[np.ndarray, " total"]) -> PyTree:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves)[places], *parts)


def _in_a_compiled_loop(
    function: Callable[[PyTree], PyTree], items: PyTree, size: int, where: Array | None
) -> PyTree:
    items = jax.tree.map(jnp.asarray, items)
    total = len(jax.tree.leaves(items)[0])
    if size >= total and where is None:
        return function(items)
    size = -(-total // -(-total // size))
    # One trace serves both the shapes and the loop. A gradient keeps no block's working memory.
    function = jax.jit(jax.checkpoint(function))  # pyright: ignore[reportPrivateImportUsage]
    queue = jnp.arange(total) if where is None else jnp.argsort(~jnp.asarray(where))

    def run(number: Int[Array, ""], results: PyTree) -> PyTree:
        block = queue.at[number * size + jnp.arange(size)].get(mode="fill", fill_value=total)
        part = function(jax.tree.map(lambda leaf: leaf.at[block].get(mode="clip"), items))
        return jax.tree.map(lambda old, new: old.at[block].set(new, mode="drop"), results, part)

    shapes = jax.eval_shape(function, jax.tree.map(lambda leaf: leaf[:size], items))
    empty = jax.tree.map(lambda leaf: jnp.zeros((total, *leaf.shape[1:]), leaf.dtype), shapes)
    count = total if where is None else jnp.sum(where)
    return jax.lax.fori_loop(0, -(-count // size), run, empty)


def bucket(size: int) -> int:
    """Round a size up by at most a quarter, so that similar sizes share compiled code."""
    step = max(32, 2 ** (size.bit_length() - 3))
    return max(step, -(-size // step) * step)
