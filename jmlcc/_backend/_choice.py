"""Which library the mathematics runs in. It is chosen once, where a call enters the core.

On a CPU our work is mostly matrix products, which NumPy runs as fast as XLA does, with no seconds
of compiling first. JAX takes over under a transformation, on an accelerator and on a mesh.
`xp` stands for whichever was chosen, and for JAX outside any call.
"""

import contextvars
import functools
import os
import threading
from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh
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


def is_cpu() -> bool:
    """Whether to compute as suits a CPU. `JMLCC_BACKEND=jax` makes one act as an accelerator."""
    if (asked := os.environ.get("JMLCC_BACKEND", "").lower()) not in ("", "jax"):
        raise ValueError(f'JMLCC_BACKEND is "jax" or not set, not {asked!r}.')
    chosen = jax.config.values["jax_default_device"]
    return not asked and (getattr(chosen, "platform", chosen) or jax.default_backend()) == "cpu"


def suits_numpy(*values: object) -> bool:
    """Whether this is a CPU, and all these arrays are known and on it alone."""

    def needs_jax(leaf: object) -> bool:
        if not isinstance(leaf, jax.Array):
            return isinstance(leaf, Mesh)
        return is_traced(leaf) or [device.platform for device in leaf.devices()] != ["cpu"]

    return is_cpu() and not any(map(needs_jax, jax.tree.leaves(values)))


def runs_in_numpy(part: Part) -> Part:
    """Declare that a module's class, or a function, works on NumPy's arrays as well as JAX's."""
    setattr(part, runs_in_numpy.__name__, True)
    return part


def declares(part: object, name: str) -> bool:
    """Whether a function, or a module's own class, has this attribute.

    A declaration is not inherited, since a subclass may compute something else.
    """
    owner = type(part) if isinstance(part, eqx.Module) else part
    return bool(getattr(owner, "__dict__", {}).get(name))


def all_run_in_numpy(*values: object) -> bool:
    """Whether every module and function among the values declares that it runs in NumPy."""

    def needs_jax(node: object) -> bool:
        is_code = eqx.Module in type(node).__mro__ or callable(node)
        return is_code and not declares(node, "runs_in_numpy")

    return not any(map(needs_jax, jax.tree.leaves(values, is_leaf=needs_jax)))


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
    tokens = _library.set(library), PRECISION.set(real())
    try:
        # NumPy must not warn of the infinities that JAX takes in silence.
        with _one_blas_thread, np.errstate(all="ignore"):
            yield
    finally:
        _library.reset(tokens[0])
        PRECISION.reset(tokens[1])


def on_host() -> AbstractContextManager[None]:
    """Make `xp` NumPy."""
    return _using(_numpy)


def in_jax() -> AbstractContextManager[None]:
    """Make `xp` JAX, as it must be while code is traced or a user's own code runs."""
    return _using(_jax)
