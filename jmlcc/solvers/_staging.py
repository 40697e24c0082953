"""Where a step runs: at once in NumPy, or compiled by JAX.

On a processor our steps are mostly matrix products, which NumPy runs as fast as XLA does, with no
seconds of compiling first. So a step is compiled only under a transformation, on an accelerator or
a mesh, or where it calls a user's own JAX code.
"""

import functools
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any, NamedTuple, ParamSpec, TypeVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree
from threadpoolctl import ThreadpoolController

from ._arrays import PRECISION, real

P = ParamSpec("P")
R = TypeVar("R")

MAX_PROGRAMS = 64
"""A program takes up to some hundreds of memory mappings, and Linux allows a process 65,530."""


def staged(function: Callable[P, R]) -> Callable[P, R]:
    """Run a function that is written for either namespace in the one that suits its arguments."""
    on_device = compiled(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        leaves = jax.tree.leaves((args, kwargs), is_leaf=_needs_jax)
        if not all(map(_suits_host, leaves)):
            return on_device(*args, **kwargs)
        if any(isinstance(leaf, jax.Array) for leaf in leaves):
            args, kwargs = to_host((args, kwargs))
        with on_host():
            return function(*args, **kwargs)

    return call


def public(function: Callable[P, R]) -> Callable[P, R]:
    """A function for users, which returns JAX arrays wherever its steps ran."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        with on_host():
            return to_device(function(*args, **kwargs))

    return call


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function of arrays and static values. Only the latest programs are kept."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        leaves, kind = jax.tree.flatten(_with_entries("on_device", (args, kwargs)))
        signature = tuple(
            (None, leaf.shape, str(leaf.dtype)) if eqx.is_array(leaf) else (type(leaf), leaf)
            for leaf in leaves
        )
        return _program(function, kind, signature)(*filter(eqx.is_array, leaves))

    return call


@functools.lru_cache(MAX_PROGRAMS)
def _program(function: Callable[..., Any], kind: Any, signature: tuple) -> Callable[..., Any]:
    """A function for one signature alone, so that its compiled code goes when it is dropped.

    Equinox's `filter_jit` would keep the function alive in a cache of its own.
    """

    def program(*arrays: Any) -> Any:
        given = iter(arrays)
        args, kwargs = kind.unflatten(next(given) if x[0] is None else x[1] for x in signature)
        # Accelerators otherwise multiply float32 as TF32 or bfloat16, which stalls the solver.
        with jax.default_matmul_precision("highest"):
            results, kind_of_result = jax.tree.flatten(function(*args, **kwargs))
        values, rest = eqx.partition(results, eqx.is_array)
        return values, _Static(kind_of_result, tuple(rest))

    program.__name__ = program.__qualname__ = function.__name__
    jitted = jax.jit(program)

    def call(*arrays: Any) -> Any:
        values, static = jitted(*arrays)
        return static.kind.unflatten(eqx.combine(values, list(static.leaves)))

    return call


@jax.tree_util.register_static
class _Static(NamedTuple):
    """The part of a result that is not arrays."""

    kind: Any
    leaves: tuple


def is_traced(*values: PyTree) -> bool:
    """Whether any array is under `jit`, `vmap` or `grad`, so that its values are not known."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))  # pyright: ignore


def runs_on_host(*values: PyTree) -> bool:
    """Whether all arrays are known and on one processor, and none of the code is a user's."""
    return all(map(_suits_host, jax.tree.leaves(values, is_leaf=_needs_jax)))


def _suits_host(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return True
    if not isinstance(leaf, jax.Array):
        return not _needs_jax(leaf) and (not callable(leaf) or _is_ours(leaf))
    if is_traced(leaf) or not isinstance(leaf.sharding, jax.sharding.SingleDeviceSharding):
        return False
    return next(iter(leaf.devices())).platform == "cpu"


def _is_ours(code: Any) -> bool:
    return (getattr(code, "__module__", None) or "").startswith("jmlcc.")


def _needs_jax(node: Any) -> bool:
    kind = type(node)
    return eqx.Module in kind.__mro__ and (not _is_ours(kind) or hasattr(kind, "needs_jax"))


def to_host(tree: Any) -> Any:
    """The same values in NumPy and SciPy. On a processor, arrays are not copied."""
    tree = _with_entries("on_host", tree)
    return jax.tree.map(lambda x: np.asarray(x) if isinstance(x, jax.Array) else x, tree)


def fetched(tree: Any) -> Any:
    """Small results in NumPy if they are known, so that deciding the next step compiles nothing."""
    return tree if is_traced(tree) else to_host(tree)


def to_device(tree: Any) -> Any:
    """The same values in JAX, which is how public functions return them."""
    tree = _with_entries("on_device", tree)
    is_numpy = lambda leaf: isinstance(leaf, np.ndarray | np.generic)  # noqa: E731
    stays = lambda node: getattr(node, "is_precise", False)  # noqa: E731
    return jax.tree.map(lambda x: jax.device_put(x) if is_numpy(x) else x, tree, is_leaf=stays)


def _with_entries(method: str, tree: PyTree) -> PyTree:
    """Convert the sparse matrices in a tree, whose entries have one layout on each side."""
    converts = lambda node: hasattr(type(node), method)  # noqa: E731
    return jax.tree.map(
        lambda x: getattr(x, method)() if converts(x) else x, tree, is_leaf=converts
    )


class _OneBlasThread:
    """Our own threads share out the cores. BLAS's would spin on them after every product."""

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0

    @functools.cached_property
    def pools(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.limit = self.pools.limit(limits=1)

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.limit.restore_original_limits()


_one_blas_thread = _OneBlasThread()


@contextmanager
def on_host() -> Generator[None]:
    """Make NumPy behave as JAX does: the same float type, and no warnings about infinities."""
    token = PRECISION.set(real())
    try:
        with _one_blas_thread, np.errstate(all="ignore"):
            yield
    finally:
        PRECISION.reset(token)
