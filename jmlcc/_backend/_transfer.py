"""Moving values between NumPy and JAX. On a CPU, arrays are not copied."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from ._types import Tree, is_traced


def device_get(tree: Tree) -> Tree:
    """The same values in NumPy and SciPy, but for random keys. Traced values stay as they are."""

    def is_data(leaf: PyTree) -> bool:
        return isinstance(leaf, jax.Array) and not jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)

    leaves = jax.tree.leaves(tree)
    if not any(map(is_data, leaves)) or is_traced(leaves):
        return tree
    # All the copies start at once, so the host waits only once.
    arrays, rest = eqx.partition(_converted("on_host", tree), is_data)
    return eqx.combine(jax.device_get(arrays), rest)


def device_put(tree: Tree) -> Tree:
    """The same values in JAX, but for a module that `is_precise`, which keeps its float64."""

    def put(leaf: PyTree) -> PyTree:
        return jax.device_put(leaf) if isinstance(leaf, np.ndarray | np.generic) else leaf

    return jax.tree.map(put, in_chunks(tree), is_leaf=lambda x: getattr(x, "is_precise", False))


def as_jax_on_host(tree: Tree) -> Tree:
    """`device_put` to the CPU. The arrays are not tied to it, and so can join any computation."""
    platforms = jax.config.values["jax_platforms"]
    if platforms and "cpu" not in platforms.split(","):
        return device_put(tree)
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        return device_put(tree)


def in_chunks(tree: Tree) -> Tree:
    """The same values, with sparse matrices in the layout that JAX takes."""
    return _converted("on_device", tree)


def _converted(method: str, tree: Tree) -> Tree:
    def converts(node: PyTree) -> bool:
        return hasattr(type(node), method)

    return jax.tree.map(
        lambda node: getattr(node, method)() if converts(node) else node, tree, is_leaf=converts
    )
