"""Measuring time and memory."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
from _memory import peak_memory

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def seconds(work: Callable[[], Any], *, within: float = 3.0) -> float:
    """The shortest of as many runs as start within some seconds."""
    times: list[float] = []
    while sum(times) <= within:
        start = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - start)
    return min(times)


def in_a_fresh_process(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """What `work` returns, and under `memory` its process's peak in GiB, as Linux counts it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak_memory, work).result()


def _with_peak_memory(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return work() | {"memory": peak_memory()}
