"""Which library the mathematics runs in. It is chosen once, where a call enters the core.

On a CPU our work is mostly matrix products, which NumPy runs as fast as XLA does, with no seconds
of compiling first. JAX takes over under a transformation, on a mesh, for data that is on an
accelerator, and for a job that is large enough to repay compiling for one.
`xp` stands for whichever was chosen, and for JAX outside any call.
"""

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager
from enum import StrEnum
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import PyTree
from threadpoolctl import ThreadpoolController

from . import _jax, _numpy
from ._types import PRECISION, is_traced, real

Part = TypeVar("Part")

_library = contextvars.ContextVar[ModuleType]("library", default=_jax)


class _Current:
    def __getattribute__(self, name: str) -> object:
        return getattr(_library.get(), name)


if TYPE_CHECKING:
    xp = _jax
else:
    xp = _Current()


def in_numpy() -> bool:
    """Whether NumPy was chosen. Its arrays may have shapes that depend on the data."""
    return _library.get() is _numpy


@jax.tree_util.register_static
class Backend(StrEnum):
    """The name of a library. Unlike a plain string, it can be part of a result under `jit`."""

    NUMPY = "numpy"
    JAX = "jax"


def current() -> Backend:
    """The library that was chosen."""
    return Backend.NUMPY if in_numpy() else Backend.JAX


def _forced() -> Backend | None:
    asked = os.environ.get("JMLCC_BACKEND", "").lower()
    if asked not in ("", *Backend):
        raise ValueError(f'JMLCC_BACKEND is "jax", "numpy" or not set, not {asked!r}.')
    return Backend(asked) if asked else None


def is_cpu() -> bool:
    """Whether JAX computes as suits a CPU. `JMLCC_BACKEND=jax` makes one act as an accelerator."""
    chosen = jax.config.values["jax_default_device"]
    platform = getattr(chosen, "platform", chosen) or jax.default_backend()
    return platform == "cpu" and _forced() != Backend.JAX


def needs_jax(values: PyTree) -> bool:
    """Whether any of the values is traced, or is a mesh, or is split over one."""

    def is_beyond_numpy(leaf: PyTree) -> bool:
        if isinstance(leaf, jax.Array):
            return is_traced(leaf) or len(leaf.devices()) > 1
        return isinstance(leaf, Mesh)

    return any(map(is_beyond_numpy, jax.tree.leaves(values)))


def is_on_host(data: PyTree) -> bool:
    """Whether NumPy could read all these arrays where they are."""
    if needs_jax(data):
        return False
    arrays = [leaf for leaf in jax.tree.leaves(data) if isinstance(leaf, jax.Array)]
    return all(device.platform == "cpu" for array in arrays for device in array.devices())


def suits_numpy(data: PyTree, is_small: Callable[[], bool]) -> bool:
    """Whether to run a job on this data in NumPy, given that nothing in it `needs_jax`.

    `is_small()` says whether NumPy would finish before an accelerator's code had compiled.
    """
    if in_numpy():
        return True
    if (forced := _forced()) is not None:
        return forced == Backend.NUMPY
    return is_on_host(data) and (is_cpu() or is_small())


def runs_in_numpy(part: Part) -> Part:
    """Declare that a module's class, or a function, works on NumPy's arrays as well as JAX's."""
    setattr(part, runs_in_numpy.__name__, True)
    return part


def declares(part: PyTree, name: str) -> bool:
    """Whether a function, or a module's own class, has this attribute.

    A declaration is not inherited, since a subclass may compute something else.
    """
    owner = type(part) if isinstance(part, eqx.Module) else part
    return bool(getattr(owner, "__dict__", {}).get(name))


def all_run_in_numpy(*values: PyTree) -> bool:
    """Whether every module and function among the values declares that it runs in NumPy."""

    def is_for_jax(node: PyTree) -> bool:
        is_code = eqx.Module in type(node).__mro__ or callable(node)
        return is_code and not declares(node, "runs_in_numpy")

    return not any(map(is_for_jax, jax.tree.leaves(values, is_leaf=is_for_jax)))


class _OneBlasThread:
    """Our own threads share out the cores. BLAS's would spin on them after every product."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0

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
def _using(library: ModuleType) -> Generator[None]:
    library_before = _library.set(library)
    precision_before = PRECISION.set(real())
    try:
        # NumPy must not warn of the infinities that JAX takes in silence.
        with _one_blas_thread, np.errstate(all="ignore"):
            yield
    finally:
        _library.reset(library_before)
        PRECISION.reset(precision_before)


def on_host() -> AbstractContextManager[None]:
    """Make `xp` NumPy."""
    return _using(_numpy)


def in_jax() -> AbstractContextManager[None]:
    """Make `xp` JAX, as it must be while code is traced or a user's own code runs."""
    return _using(_jax)
