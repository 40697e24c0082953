"""Compiling a function of arrays and static values, with a bound on the programs that are kept."""

import contextvars
import functools
import threading
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from ._choice import in_jax, is_cpu
from ._memory import budget
from ._transfer import in_chunks
from ._types import Array, is_traced, real

Result = TypeVar("Result")

MAX_PROGRAMS = 64
"""A program takes up to some hundreds of memory mappings, and Linux allows a process 65,530."""

_lookup = threading.Lock()
_is_tracing = contextvars.ContextVar("is_tracing", default=False)


class _Structure(Protocol):
    """JAX's `PyTreeDef`, which has no type of its own."""

    @property
    def unflatten(self) -> Callable[..., PyTree]: ...

    def __hash__(self) -> int: ...


def run_compiled(function: Callable[..., Result], args: tuple, kwargs: dict) -> Result:
    """Call the program for these shapes and static values, which is compiled if it is new."""
    if _is_tracing.get():
        with in_jax():
            return function(*in_chunks(args), **in_chunks(kwargs))
    leaves, structure = jax.tree.flatten(in_chunks((args, kwargs)))
    signature = tuple(
        (None, leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype, allow_extended_dtype=True))
        if eqx.is_array(leaf)
        else (type(leaf), leaf)
        for leaf in leaves
    )
    with _lookup:
        program = _program(function, structure, signature, is_cpu(), budget())
    with jax.enable_x64(real() == np.float64):
        return program(*filter(eqx.is_array, leaves))


@jax.tree_util.register_static
class _Static(NamedTuple):
    """The part of a result that is not arrays."""

    structure: _Structure
    leaves: tuple


@functools.lru_cache(MAX_PROGRAMS)
def _program(
    function: Callable[..., Result],
    structure: _Structure,
    signature: tuple,
    for_cpu: bool,
    memory_budget: int,
) -> Callable[..., Result]:
    """A function for one signature alone, so that its compiled code goes when it is dropped.

    The code also depends on `for_cpu` and `memory_budget`, which it reads as it is traced.
    Equinox's `filter_jit` would keep the function alive in a cache of its own.
    """

    def program(*arrays: Array) -> tuple[list, _Static]:
        given = iter(arrays)
        args, kwargs = structure.unflatten(next(given) if x[0] is None else x[1] for x in signature)
        # Accelerators otherwise multiply float32 as TF32 or bfloat16, which stalls the solver.
        with in_jax(), jax.default_matmul_precision("highest"):
            context = contextvars.copy_context()
            context.run(_is_tracing.set, True)
            results, of_results = jax.tree.flatten(context.run(function, *args, **kwargs))
        values, rest = eqx.partition(results, eqx.is_array)
        return values, _Static(of_results, tuple(rest))

    program.__name__ = program.__qualname__ = function.__name__
    inner = jax.jit(program)
    lock = threading.RLock()
    # Only an outermost program may have options.
    outermost = jax.jit(program, compiler_options=_compiler_options())

    def call(*arrays: Array) -> Result:
        # Two threads would otherwise both compile it. The work itself goes on after the call.
        with lock:
            values, static = (inner if is_traced(arrays) or _is_within_a_trace() else outermost)(
                *arrays
            )
        return static.structure.unflatten(eqx.combine(values, list(static.leaves)))

    return call


def _compiler_options() -> dict[str, bool]:
    """On a CPU, jax 0.10's older code generator compiles these programs in half the time."""
    is_there = jax.default_backend() == "cpu" and jax.__version_info__ < (0, 11)
    return {"xla_cpu_use_fusion_emitters": False} if is_there else {}


def _is_within_a_trace() -> bool:
    """Under a user's `jit`, a call is traced even if all its arrays are constants."""
    return is_traced(jax.device_put(np.zeros((), bool)))
