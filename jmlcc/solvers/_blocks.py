"""Cutting a batch into blocks that fit a memory budget."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PyTree

MEMORY_BUDGET = 2**30
"""Bytes of working memory for one block, beside the data and the result."""


def block_size(count: int, floats_each: int, memory_budget: int, *, at_most: int) -> int:
    """The size of the fewest equal blocks that cover `count` items within the budget."""
    bytes_each = floats_each * jnp.result_type(float).itemsize
    largest = max(1, min(at_most, int(memory_budget) // max(bytes_each, 1)))
    blocks = max(1, -(-count // largest))
    size = max(1, -(-count // blocks))
    # A multiple of 16 fills a processor's vectors.
    return size if blocks == 1 else min(largest, -(-size // 16) * 16)


def map_blocks(
    function: Callable[[PyTree], PyTree],
    items: PyTree,
    size: int,
    count: Int[Array, ""] | None = None,
) -> PyTree:
    """Apply a batched function to `size` items at a time.

    With a (traced) `count`, blocks past the first `count` items are skipped and give zeros.
    """
    total = len(jax.tree.leaves(items)[0])
    if size >= total and count is None:
        return function(items)
    size = min(size, total)
    # One trace serves both the shapes and the loop.
    function = jax.jit(function)

    def run(block: Int[Array, ""], results: PyTree) -> PyTree:
        # The last block overlaps the one before it, so that nothing needs padding.
        first = jnp.minimum(block * size, total - size)
        part = function(
            jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, first, size), items)
        )
        return jax.tree.map(
            lambda whole, new: jax.lax.dynamic_update_slice_in_dim(whole, new, first, 0),
            results,
            part,
        )

    shapes = jax.eval_shape(function, jax.tree.map(lambda leaf: leaf[:size], items))
    empty = jax.tree.map(lambda leaf: jnp.zeros((total, *leaf.shape[1:]), leaf.dtype), shapes)
    return jax.lax.fori_loop(0, -(-(total if count is None else count) // size), run, empty)


def bucket(size: int) -> int:
    """Round a size up by at most an eighth, so that similar sizes share compiled code."""
    step = max(32, 2 ** (size.bit_length() - 4))
    return max(step, -(-size // step) * step)
