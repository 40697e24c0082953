"""The types of arrays, on either backend."""

import contextvars
from collections.abc import Callable
from typing import TypeVar

import equinox as eqx
import jax
import numpy as np
import scipy.sparse
from jax.core import Tracer
from jaxtyping import PyTree
from numpy.typing import ArrayLike

Array = jax.Array | np.ndarray
Scalar = float | np.floating | Array
SciPySparse = scipy.sparse.sparray | scipy.sparse.spmatrix
ArrayOrSparse = ArrayLike | SciPySparse
"""Numbers as a user may give them."""

PRECISION = contextvars.ContextVar[np.dtype | None]("precision", default=None)
"""JAX's settings belong to one thread, so this carries its float type to our worker threads."""


def real() -> np.dtype:
    """The float type that JAX computes in."""
    precision = PRECISION.get()
    return jax.dtypes.canonicalize_dtype(float) if precision is None else precision


def shape_of(values: PyTree) -> tuple[int, ...]:
    """The shape of an array, a sparse matrix or nested lists."""
    shape = getattr(values, "shape", None)
    return np.asarray(values).shape if shape is None else shape


def is_traced(*values: PyTree) -> bool:
    """Whether any array is under `jit`, `vmap` or `grad`, so that its values are not known."""
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(values))


class PlainModule(eqx.Module):
    """A module with ordinary methods. Equinox's own are pytrees, which take 0.1 ms to look up."""

    __getattribute__ = object.__getattribute__


Tree = TypeVar("Tree")


def map_arrays(function: Callable[..., PyTree], tree: Tree, *others: PyTree) -> Tree:
    """`jax.tree.map` over the arrays of a module, which may hold functions too."""
    return jax.tree.map(
        lambda leaf, *rest: function(leaf, *rest) if eqx.is_array(leaf) else leaf, tree, *others
    )


def item(tree: Tree, index: PyTree) -> Tree:
    """One item, or several, of a module whose arrays all have a leading axis."""
    return map_arrays(lambda leaf: leaf[index], tree)
