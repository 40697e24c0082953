"""How every core function is compiled and run."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import ParamSpec, TypeVar

import equinox as eqx
import jax
import scipy.linalg  # noqa: F401  (loads the BLAS that JAX calls, for threadpoolctl to find)
from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
R = TypeVar("R")


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function of arrays and static values, with full-precision matrix products.

    Accelerators otherwise multiply float32 as TF32 or bfloat16, which stalls the solver.
    """

    @functools.wraps(function)
    def precise(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return eqx.filter_jit(precise)


_thread_pools = functools.cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager:
    """After a call, BLAS threads spin for a tenth of a second on the cores that XLA needs next."""
    return _thread_pools().limit(limits=1, user_api="blas")
