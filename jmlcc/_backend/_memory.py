"""How much working memory a call may take for the blocks that it has in progress."""

import contextvars
from collections.abc import Generator
from contextlib import contextmanager

import jax

from ._choice import in_numpy, is_cpu

MEMORY_BUDGET = 2**30
"""The default, in bytes. The data and the result come on top."""

SHARE_OF_A_CARD = 0.25
"""Under the default budget, a block on an accelerator may take this share of its memory."""

_budget = contextvars.ContextVar("budget", default=MEMORY_BUDGET)


def budget() -> int:
    """The `memory_budget` of the call in progress, in bytes."""
    return _budget.get()


@contextmanager
def within_budget(memory_budget: int) -> Generator[None]:
    """Make this the `budget()`."""
    before = _budget.set(int(memory_budget))
    try:
        yield
    finally:
        _budget.reset(before)


def bytes_for_blocks() -> int:
    """The room for blocks. The default budget cannot fill a large card, so there it is more.

    A block's size changes no model. Whatever does, such as a number of landmarks, goes by `budget`.
    """
    if in_numpy() or is_cpu() or budget() != MEMORY_BUDGET:
        return budget()
    return max(MEMORY_BUDGET, int(SHARE_OF_A_CARD * _memory_of_the_card()))


def _memory_of_the_card() -> int:
    """What JAX may take of the default device, or 0 if that does not say."""
    chosen = jax.config.values["jax_default_device"]
    device = jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen
    return (device.memory_stats() or {}).get("bytes_limit", 0)
