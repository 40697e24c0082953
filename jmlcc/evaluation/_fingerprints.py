"""A hash of any value with the code that it holds, which is the same in every process.

It follows what cloudpickle would send to a worker. A user's functions and classes count by their
bytecode, defaults and closures, and by the globals and modules that they read. A library's count by
their name and its release. The pickle itself would not do: it holds file names, line numbers, the
order of sets and a random number for each class.
"""

import dis
import hashlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from functools import reduce
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple, Protocol, Self, runtime_checkable

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.sharding import Mesh
from scipy import sparse

from ._own_code import is_own, release

_HEAP_TYPE = 1 << 9
"""The flag of a class that was made as the program ran."""
_BOOKKEEPING = frozenset(
    {
        "__builtins__",
        "__cached__",
        "__dict__",
        "__doc__",
        "__file__",
        "__firstlineno__",
        "__loader__",
        "__module__",
        "__path__",
        "__slotnames__",
        "__spec__",
        "__warningregistry__",
        "__weakref__",
        "_abc_impl",
    }
)
"""What Python keeps in a class or a module beside what was written there."""


@runtime_checkable
class _Tensor(Protocol):
    """PyTorch's, whose pickle holds its address in memory."""

    def detach(self) -> Self: ...
    def cpu(self) -> Self: ...
    def double(self) -> Self: ...
    def numpy(self) -> np.ndarray: ...


def fingerprint(value: object) -> str:
    """A hash that changes with anything in the value. It raises where pickling would."""
    return _Hasher(release).digest(value).hex()


def own_code_fingerprints(value: object) -> set[str]:
    """A hash of each function, class and module of the user's that the value holds or reads."""
    # No library changes while a process runs, and its release is slow to look up.
    hasher = _Hasher(release_of=str)
    hasher.digest(value)
    return {digest.hex() for part, digest in hasher.seen.values() if _is_own_code(part)}


def _is_own_code(value: object) -> bool:
    if isinstance(value, FunctionType):
        return is_own(sys.modules.get(_module_name(value)))
    if isinstance(value, type):
        return is_own(sys.modules.get(value.__module__))
    return isinstance(value, ModuleType) and is_own(value)


class _Library(NamedTuple):
    """An installed package, which counts by its release."""

    package: str


class _Hasher:
    """Hashes each object once, from the hashes of its parts."""

    def __init__(self, release_of: Callable[[str], str]) -> None:
        self.release_of = release_of
        # Each object is kept beside its hash, so that no later one gets its id.
        self.seen: dict[int, tuple[object, bytes]] = {}
        self.depth = 0

    def digest(self, value: object) -> bytes:
        kind = type(value)
        if type(value) is bytes:
            return hashlib.sha256(b"bytes" + value).digest()
        if value is None or kind in (str, int, float, complex, bool):
            return hashlib.sha256(ascii(value).encode()).digest()
        if id(value) not in self.seen:
            # A part that leads back here gets the depth, in place of the unfinished hash.
            self.seen[id(value)] = value, f"cycle {self.depth}".encode()
            self.depth += 1
            total = hashlib.sha256(kind.__name__.encode())
            for part in self.parts(value):
                total.update(self.digest(part))
            self.depth -= 1
            self.seen[id(value)] = value, total.digest()
        return self.seen[id(value)][1]

    def parts(self, value: object) -> Iterator[object]:
        """All that decides how the value behaves."""
        if type(value) is tuple or type(value) is list:
            yield from value
        elif isinstance(value, _Library):
            yield self.release_of(value.package)
        elif type(value) is dict:
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from sorted(map(fingerprint, value))
        elif isinstance(value, np.ndarray | jax.Array | pd.DataFrame) or sparse.issparse(value):
            yield from _parts_of_table(value)
        elif isinstance(value, _Tensor) and not isinstance(value, type):
            yield value.detach().cpu().double().numpy()
        elif isinstance(value, Mesh):
            yield value.shape_tuple
        elif isinstance(value, ModuleType):
            yield _written_in(value) if is_own(value) else _in_library(value.__name__, "")
        elif isinstance(value, CodeType):
            yield from _parts_of_code(value)
        elif isinstance(value, FunctionType):
            yield from _parts_of_function(value)
        elif isinstance(value, type):
            yield from _parts_of_class(value)
        else:
            yield from _parts_of_instance(value)


def _in_library(module: str, name: str) -> tuple[str, str, _Library]:
    return module, name, _Library(module.partition(".")[0])


def _written_in(owner: type | ModuleType) -> list[tuple[str, object]]:
    return [item for item in sorted(vars(owner).items()) if item[0] not in _BOOKKEEPING]


def _parts_of_table(table: object) -> Iterator[object]:
    """Arrays count by their values, however those lie in memory."""
    if isinstance(table, pd.DataFrame):
        yield from (table.index, table.columns, table.attrs)
        for _, column in table.items():
            yield column.dtype
            yield column.to_numpy()
    elif sparse.issparse(table):
        rows = sparse.csr_array(table, copy=True)
        rows.sum_duplicates()
        yield from (rows.shape, rows.indptr, rows.indices, rows.data)
    elif isinstance(table, jax.Array) and jnp.issubdtype(table.dtype, jax.dtypes.prng_key):
        yield from (str(table.dtype), jax.random.key_data(table))
    else:
        array = np.asarray(table)
        yield from (str(array.dtype), array.shape)
        yield array.tolist() if array.dtype.hasobject else array.tobytes()
        if isinstance(table, np.ma.MaskedArray):
            yield table.mask


def _parts_of_code(code: CodeType) -> Iterator[object]:
    """Without its place in a file, which changes with any edit above it."""
    yield from (code.co_name, code.co_code, code.co_consts, code.co_exceptiontable)
    yield from (code.co_names, code.co_varnames, code.co_freevars)
    yield from (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)


def _module_name(function: FunctionType) -> str:
    """A decorator lends its wrapper the `__module__` of what it wraps, but not the globals."""
    return function.__globals__.get("__name__", "__main__")


def _parts_of_function(function: FunctionType) -> Iterator[object]:
    module = _module_name(function)
    code = function.__code__
    if is_own(sys.modules.get(module)):
        yield code
        yield from _read_by(code, function.__globals__)
    else:
        yield _in_library(module, code.co_qualname)
        if getattr(sys.modules[module], code.co_qualname, None) is function:
            return
    yield from (function.__defaults__, function.__kwdefaults__, vars(function))
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable has no value yet.
            yield None


def _read_by(code: CodeType, namespace: dict[str, object]) -> Iterator[object]:
    """The globals that the code reads, and any of the user's modules that it imports as it runs."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for place, instruction in enumerate(instructions):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            if instruction.argval in namespace:
                yield namespace[instruction.argval]
        elif instruction.opname == "IMPORT_NAME":
            # The two instructions before it load its number of dots and the names that it takes.
            level = instructions[place - 2].argval
            names = instructions[place - 1].argval
            yield _imported(instruction.argval, namespace, names, level)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _read_by(constant, namespace)


def _imported(
    name: str, namespace: dict[str, object], names: tuple[str, ...] | None, level: int
) -> ModuleType | _Library | None:
    """The module, if it is the user's own. A library counts by its release, and stays unloaded."""
    if level == 0:
        top = name.partition(".")[0]
        spec = importlib.util.find_spec(top)
        if spec is None:
            return None
        is_source = spec.origin is None or spec.origin.endswith(".py")
        if not (is_source and is_own(importlib.util.module_from_spec(spec))):
            return _Library(top)
    return importlib.__import__(name, namespace, fromlist=names or (), level=level)


def _parts_of_class(kind: type) -> Iterator[object]:
    """A class that a library made on demand may hold a user's code, so it counts by value too."""
    module = sys.modules.get(kind.__module__)
    names = kind.__qualname__.split(".")
    is_importable = reduce(lambda owner, name: getattr(owner, name, None), names, module) is kind
    is_compiled = not kind.__flags__ & _HEAP_TYPE
    if is_compiled or (is_importable and not is_own(module)):
        yield _in_library(kind.__module__, kind.__qualname__)
    else:
        yield from (kind.__name__, type(kind), kind.__bases__, _written_in(kind))


def _parts_of_instance(value: object) -> Iterator[object]:
    """What it gives to `pickle`: a way to build it, and its state."""
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    yield type(value)
    if not isinstance(reduced, str):
        # The items of a list or a dictionary come as iterators.
        yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)
        return
    # It is pickled by its name, as a cached function is.
    module = getattr(value, "__module__", None) or type(value).__module__
    if not is_own(sys.modules.get(module)):
        yield _in_library(module, reduced)
    else:
        yield vars(value)
