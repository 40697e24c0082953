"""Bringing a worker's warnings to the calling process, whose filters then apply to them."""

import functools
import inspect
import sys
import warnings
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from typing import NamedTuple


class CaughtWarning(NamedTuple):
    """A warning as text, which unlike some warnings can travel between processes."""

    text: str
    category: type[Warning]
    filename: str
    lineno: int


@contextmanager
def catching_warnings() -> Generator[list[CaughtWarning]]:
    """A list that holds the block's distinct warnings once it ends, whatever the filters are."""
    caught: list[CaughtWarning] = []
    with warnings.catch_warnings(record=True, action="default") as recorded:
        yield caught
    caught += [CaughtWarning(str(x.message), x.category, x.filename, x.lineno) for x in recorded]


def warn_again(caught: Iterable[CaughtWarning], registry: dict) -> None:
    """Give each warning as from its own line. The `registry` notes which have been shown."""
    for each in caught:
        message = _taking_text(each.category)(each.text)
        module = _module_of(each.filename)
        warnings.warn_explicit(message, type(message), each.filename, each.lineno, module, registry)


@functools.cache
def _taking_text(category: type[Warning]) -> type[Warning]:
    """The class or, if it builds its text from arguments of its own, a subclass that does not."""
    if not (inspect.isfunction(category.__init__) or inspect.isfunction(category.__str__)):
        return category
    plain = {"__init__": Warning.__init__, "__str__": Warning.__str__}
    return type(category.__name__, (category,), plain)


def _module_of(filename: str) -> str:
    """The name by which a filter knows the code in a file."""
    for name, module in list(sys.modules.items()):
        if inspect.getattr_static(module, "__file__", None) == filename:
            return name
    return filename
