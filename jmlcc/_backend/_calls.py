"""Where a public call enters the core: the choice of backend, and the memory budget."""

import contextvars
import functools
import inspect
import math
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from jaxtyping import PyTree

from ._choice import in_jax, in_numpy, needs_jax, suits_numpy
from ._memory import budget, within_budget
from ._sparse import cost_of_a_row
from ._steps import run_in_numpy
from ._transfer import as_jax_on_host, device_put
from ._types import shape_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

NamedArguments = Mapping[str, PyTree]
"""A call's arguments by name. The features are always `X`."""

IsQuick = Callable[[int, NamedArguments], bool]
"""Whether, for so many rows, NumPy would finish before an accelerator's code had compiled."""

MANY_ROWS = 500_000
"""With so many rows, any job goes to an accelerator."""

QUICK_FIT = 3e8
"""NumPy fits so many rows × labels × inputs in about the eight seconds that compiling takes."""

PASSES = 200
"""The solver's passes over the scores take as long as products with so many inputs."""

_rows_in_all = contextvars.ContextVar("rows_in_all", default=0)


@contextmanager
def in_batches_of_a_job(n_rows: int) -> Generator[None]:
    """Choose the backend for the calls within as for one call with all these rows."""
    before = _rows_in_all.set(n_rows)
    try:
        yield
    finally:
        _rows_in_all.reset(before)


def is_for_numpy(job: NamedArguments, is_quick: IsQuick) -> bool:
    """The choice of backend. It goes by where the data is, and not a model, key or structure."""

    def is_small() -> bool:
        shape = shape_of(job.get("X"))
        if len(shape) != 2:
            return True
        n = max(shape[0], _rows_in_all.get())
        return n < MANY_ROWS and is_quick(n, job)

    data = [job.get(name) for name in ("X", "Y", "known", "graph")]
    return not needs_jax(dict(job)) and suits_numpy(data, is_small)


def entry_for(
    is_quick: IsQuick,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a decorator for public functions, which chooses the backend for each call.

    If the call has a `memory_budget`, that bounds the blocks of all that it runs. Users get JAX's
    arrays back from either backend.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        names = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            job: dict[str, PyTree] = dict(zip(names, args, strict=False)) | kwargs
            with within_budget(job.get("memory_budget", budget())):
                if is_for_numpy(job, is_quick):
                    result = run_in_numpy(function, args, kwargs)
                    return result if in_numpy() else as_jax_on_host(result)
                with in_jax():
                    return device_put(function(*args, **kwargs))

        return call

    return decorate


def _is_quick_to_fit(n: int, job: NamedArguments) -> bool:
    d = math.prod(shape_of(job.get("Y"))[1:])
    return n * d * (cost_of_a_row(job["X"]) + d + PASSES) < QUICK_FIT


entry = entry_for(_is_quick_to_fit)
"""The decorator for a function that fits a model to `X` and `Y`."""
