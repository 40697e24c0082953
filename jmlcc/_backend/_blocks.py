"""Cutting a batch into blocks that fit a memory budget, and running them."""

from __future__ import annotations

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jaxtyping import Bool, Float, Int, PyTree

from ._choice import in_numpy, is_cpu
from ._memory import bytes_for_blocks
from ._types import Array, Tree, item, map_arrays, real

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8
"""Threads take turns at the Python between NumPy's calls, so more would only wait."""

EXPORTED_BLOCK = 8
"""An exported function pays for a whole block even for one row."""

_allotted = contextvars.ContextVar[int | None]("allotted", default=None)
_running = contextvars.ContextVar[int]("running", default=1)
"""How many threads run side by side with this one, itself included."""
_count_cores = functools.cache(joblib.cpu_count)


def n_threads() -> int:
    """How many threads this thread's work is cut up for: its share of the machine's cores.

    Sums round differently in blocks of other sizes. So the cuts go by the machine alone, and a
    process that may use fewer cores, such as one of several workers, gets the same results.
    """
    return _allotted.get() or _all_threads()


def _all_threads() -> int:
    return min(_count_cores(), MAX_THREADS)


def _permitted_threads() -> int:
    """How many threads this one may start. joblib tells its workers in `OMP_NUM_THREADS`."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    cores = int(asked) if asked.isdigit() and int(asked) else _count_cores()
    return max(1, cores // _running.get())


def block_size(floats_each: int, *, on_cpu: int) -> int:
    """The most items in a block that keep within the budget.

    A CPU is quickest on blocks that stay in its cache, of `on_cpu` items. An accelerator is
    quickest when it is full.
    """
    blocks_at_once = _all_threads() if in_numpy() else 1
    bytes_each = max(1, floats_each) * real().itemsize * blocks_at_once
    within_room = bytes_for_blocks() // bytes_each
    return max(1, min(within_room, on_cpu) if in_numpy() or is_cpu() else within_room)


def map_blocks(
    function: Callable[..., Result],
    items: PyTree,
    *shared: PyTree,
    size: int,
    where: Bool[Array, " total"] | None = None,
) -> Result:
    """`function(block, *shared)` for blocks of at most `size` items, joined along the first axis.

    With `where`, only the items that it picks are sure to be computed. The results for the others
    mean nothing.
    """
    arrays, static = eqx.partition(items, eqx.is_array) if _has_code(items) else (items, None)

    def on_block(block: PyTree) -> Result:
        return function(block if static is None else eqx.combine(block, static), *shared)

    return (_in_threads if in_numpy() else _in_a_loop)(on_block, arrays, size, where)


def _has_code(items: PyTree) -> bool:
    return not all(isinstance(leaf, np.ndarray | jax.Array) for leaf in jax.tree.leaves(items))


def map_items(
    function: Callable[..., Result],
    items: PyTree,
    *shared: PyTree,
    at_once: int | None = None,
    where: Bool[Array, " total"] | None = None,
) -> Result:
    """`function(item, *shared)` for each item, stacked. JAX maps over all, or so many `at_once`."""

    def on_block(block: PyTree) -> Result:
        if _length(block) > 1:
            return eqx.filter_vmap(lambda each: function(each, *shared))(block)
        return item(function(item(block, 0), *shared), None)

    size = 1 if in_numpy() else at_once or _length(items)
    return map_blocks(on_block, items, size=size, where=where)


def by_blocks_of_rows(
    function: Callable[..., Result], rows: PyTree, *shared: PyTree, size: int
) -> Result:
    """`function(rows, *shared)`. In NumPy, blocks stay in the cache and share out the cores."""
    return map_blocks(function, rows, *shared, size=size) if in_numpy() else function(rows, *shared)


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` of each item. In NumPy, the items share out this thread's cores."""
    items = list(items)
    threads = min(n_threads(), len(items)) if in_numpy() else 1
    if threads <= 1:
        return list(map(function, items))
    context = contextvars.copy_context()
    context.run(_allotted.set, n_threads() // threads)
    started = min(threads, _permitted_threads())
    if started == 1:
        return [context.copy().run(function, each) for each in items]
    context.run(_running.set, _running.get() * started)
    with ThreadPoolExecutor(started) as pool:
        return list(pool.map(lambda each: context.copy().run(function, each), items))


def _length(items: PyTree) -> int:
    return next(leaf.shape[0] for leaf in jax.tree.leaves(items) if eqx.is_array(leaf))


def _in_threads(
    function: Callable[[PyTree], Result], items: PyTree, size: int, where: Array | None
) -> Result:
    """Equal blocks, as many for each thread. Items that are not wanted get zeros."""
    total = _length(items)
    threads = n_threads()
    where = np.ones(total, bool) if where is None else where
    is_all = where.all()
    if is_all and total <= size:
        return function(items)
    picked = np.flatnonzero(where)
    picked = picked if len(picked) else np.zeros(1, int)
    count = 1 if len(picked) <= size else -(-len(picked) // (size * threads)) * threads
    results = []
    lock = threading.Lock()

    def run(block: Int[np.ndarray, " size"]) -> None:
        part = slice(block[0], block[-1] + 1) if is_all else block
        found = function(item(items, part))
        with lock:
            if not results:
                results.append(
                    map_arrays(lambda x: np.zeros((total, *x.shape[1:]), x.dtype), found)
                )
        map_arrays(lambda whole, leaf: whole.__setitem__(part, leaf), results[0], found)

    in_threads(run, np.array_split(picked, min(count, len(picked))))
    return results[0]


def _in_a_loop(
    function: Callable[[PyTree], Result], items: PyTree, size: int, where: Array | None
) -> Result:
    """Blocks of one shape. The last overlaps the one before it, so that none needs padding."""
    total = _length(items)
    if not isinstance(total, int):
        return _for_any_length(function, items, min(size, EXPORTED_BLOCK))
    if size >= total:
        return function(items)
    size = -(-total // -(-total // size))
    items = jax.tree.map(jnp.asarray, items)
    queue = None if where is None else jnp.argsort(~where)
    items = items if queue is None else item(items, queue)
    statics = []

    # One trace serves both the shapes and the loop. A gradient keeps no block's working memory.
    @jax.jit
    @eqx.filter_checkpoint
    def arrays_of(block: PyTree) -> Result:
        arrays, static = eqx.partition(function(block), eqx.is_array)
        statics.append(static)
        return arrays

    def block_at(first: int | Array) -> Result:
        return arrays_of(
            jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, first, size), items)
        )

    def run(number: Int[Array, ""], results: Result) -> Result:
        write = partial(jax.lax.dynamic_update_slice_in_dim, start_index=number * size, axis=0)
        return jax.tree.map(write, results, block_at(number * size))

    shapes = jax.eval_shape(lambda: block_at(0))
    empty = jax.tree.map(lambda leaf: jnp.zeros((total, *leaf.shape[1:]), leaf.dtype), shapes)
    found = jax.lax.fori_loop(0, -(-(total if where is None else where.sum()) // size), run, empty)
    return eqx.combine(found if queue is None else item(found, jnp.argsort(queue)), statics[0])


def _for_any_length(function: Callable[[PyTree], Result], items: PyTree, size: int) -> Result:
    """Under `jax.export`, the number of items may be a symbol. The last block repeats its last."""
    total = _length(items)
    items = jax.tree.map(jnp.asarray, items)
    places = size * jnp.arange((total + size - 1) // size)[:, None] + jnp.arange(size)[None]
    found = jax.lax.map(lambda at: function(item(items, at)), jnp.minimum(places, total - 1))
    return item(found, jnp.divmod(jnp.arange(total), size))


def bucket(size: int) -> int:
    """Round a size up by at most a quarter, so that similar sizes share compiled code."""
    unit = max(32, 2 ** (size.bit_length() - 3))
    return max(unit, -(-size // unit) * unit)


def without_zeros(weight: Float[Array, " n"], rows: Tree) -> tuple[Float[Array, " some"], Tree]:
    """The weights and their rows. NumPy, whose shapes are free, drops those of weight zero."""
    return item((weight, rows), np.flatnonzero(weight)) if in_numpy() else (weight, rows)
