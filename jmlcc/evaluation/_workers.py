"""Sending work to another process, which shares neither files nor settings with this one."""

import dataclasses
import functools
import io
import marshal
import os
import pickle
import sys
import uuid
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from types import CodeType, ModuleType, NotImplementedType
from typing import NamedTuple, Self

import cloudpickle
import equinox as eqx
import jax
import sklearn

from ._own_code import is_own, release

Setting = bool | int | float | str | None

_NUMERICS = (
    "jax_enable_x64",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
    "jax_disable_most_optimizations",
)
"""The settings of JAX that bear on results."""
_CACHING = (
    "jax_enable_compilation_cache",
    "jax_compilation_cache_dir",
    "jax_persistent_cache_min_compile_time_secs",
)
_THIS_PROCESS = uuid.uuid4()
_CACHED_FUNCTION = type(functools.cache(len))


class Settings(NamedTuple):
    """What decides a result beside the estimator and the data."""

    release: str
    numerics: Mapping[str, Setting]
    backend: str
    sklearn: Mapping[str, Setting]

    @classmethod
    def current(cls) -> Self:
        values = jax.config.values
        return cls(
            release=release("jmlcc"),
            numerics={name: values[name] for name in _NUMERICS},
            backend=os.environ.get("JMLCC_BACKEND", ""),
            sklearn=sklearn.get_config(),
        )


class Sender:
    """The process that hands out the work, as its workers need to know it.

    `code` has the hashes of the user's own functions and classes.
    """

    def __init__(self, code: frozenset[str] = frozenset()) -> None:
        self.code = code
        self.process = _THIS_PROCESS, os.getpid()
        self.settings = Settings.current()
        self.caching = {name: jax.config.values[name] for name in _CACHING}

    @property
    def is_here(self) -> bool:
        """Whether the worker is only a thread of the same process."""
        return self.process == (_THIS_PROCESS, os.getpid())

    def set_up_worker(self) -> None:
        """Take on the sender's settings. This comes before anything that would start JAX."""
        if release("jmlcc") != self.settings.release:
            raise RuntimeError("A worker has another version of jmlcc. Install the same on all.")
        # JAX would set aside three quarters of a GPU, and start a thread for each core.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        if cores := os.environ.get("OMP_NUM_THREADS"):
            os.environ.setdefault("PJRT_NPROC", cores)
        os.environ["JMLCC_BACKEND"] = self.settings.backend
        for name, value in {**self.settings.numerics, **self.caching}.items():
            jax.config.update(name, value)
        sklearn.set_config(**self.settings.sklearn)


def pack(value: object) -> bytes:
    """A pickle that holds the user's own code by value, so that a worker needs none of its files.

    Nor can a worker then run a module as it was before an edit.
    """
    file = io.BytesIO()
    with _own_modules_by_value():
        _Pickler(file).dump(value)
    return file.getvalue()


def own_modules() -> list[ModuleType]:
    """The user's modules that this process has imported."""
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name and is_own(module)
    ]


@contextmanager
def _own_modules_by_value() -> Generator[None]:
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in own_modules() if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    """cloudpickle, for the kinds of code that it would not rebuild whole."""

    def reducer_override(self, obj: object) -> tuple | NotImplementedType:
        if isinstance(obj, _CACHED_FUNCTION) and is_own(sys.modules.get(obj.__module__)):
            return functools.cache, (obj.__wrapped__,)
        if isinstance(obj, CodeType):
            # cloudpickle drops the file's name, which tracebacks show and warning filters read.
            return marshal.loads, (marshal.dumps(obj),)
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented or not isinstance(obj, type):
            return reduced
        if issubclass(obj, eqx.Module):
            # cloudpickle makes an empty class and then fills it. Equinox reads the fields as the
            # class is made, and would take it for a pytree without leaves.
            [namespace] = [argument for argument in reduced[1] if isinstance(argument, dict)]
            namespace.update(_declarations(obj))
            if _has_written_init(obj):
                # Equinox would else make one for each subclass, which hides the one it inherits.
                namespace["__init__"] = _init_to_be_filled
        elif jax.tree_util.is_tree_node(obj) and not issubclass(obj, tuple):
            raise pickle.PicklingError(f"{obj.__name__} is a pytree in this process alone")
        return reduced


def _declarations(kind: type[eqx.Module]) -> dict[str, dataclasses.Field | dict[str, type]]:
    """The part of a class's body that names its fields, and says which are static."""
    fields = dataclasses.fields(kind)
    body: dict[str, dataclasses.Field | dict[str, type]] = {
        field.name: dataclasses.field(kw_only=True, metadata=field.metadata) for field in fields
    }
    body["__annotations__"] = {field.name: object for field in fields}
    return body


def _has_written_init(kind: type[eqx.Module]) -> bool:
    """Whether the class's body has an `__init__`, as against one that was made from its fields."""
    return "__init__" in vars(kind) and not vars(kind)["__dataclass_params__"].init


def _init_to_be_filled(self: eqx.Module) -> None:
    """Holds the place of a class's own `__init__`, until cloudpickle fills the class."""
