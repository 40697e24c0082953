"""Decorators that say where a function runs.

A call comes in through an entry, which chooses the backend, and runs a few steps. In JAX each
step is one compiled program, so the code between steps does no arithmetic on arrays.

| decorator | where NumPy was chosen | where JAX was |
|---|---|---|
| `step` | NumPy | compiled |
| `part_step` | compiled if it is given a part that needs JAX | compiled |
| `jax_step` | compiled | compiled |
| `host_step` | NumPy | NumPy, unless its arrays are traced |
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ._choice import all_run_in_numpy, in_jax, in_numpy, on_host
from ._programs import run_compiled
from ._transfer import device_get
from ._types import is_traced

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def step(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function of arrays alone. A step within another becomes part of its program."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return function(*args, **kwargs) if in_numpy() else run_compiled(function, args, kwargs)

    return call


def part_step(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a step that calls the code of a conditional, gate, aggregate or feature map."""
    compiled = jax_step(function)

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        is_plain = in_numpy() and all_run_in_numpy(args, kwargs)
        return (function if is_plain else compiled)(*args, **kwargs)

    return call


def jax_step(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a step that needs JAX, as for a gradient."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        result = run_compiled(function, args, kwargs)
        return device_get(result) if in_numpy() else result

    return call


def host_step(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For bookkeeping that is not worth compiling, and for work in another library."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if not is_traced(args, kwargs):
            return run_in_numpy(function, args, kwargs)
        with in_jax():
            return function(*args, **kwargs)

    return call


def run_in_numpy(function: Callable[..., Result], args: tuple, kwargs: dict) -> Result:
    """Call the function on NumPy's arrays, with `xp` as NumPy."""
    args, kwargs = device_get((args, kwargs))
    with on_host():
        return function(*args, **kwargs)
