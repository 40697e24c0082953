"""The entry point: errors and warnings as single lines, and Ctrl-C."""

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

import typer

from ._commands import app

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default the one in `sys.argv`, and exit with its status."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _report("Warning", message)
        try:
            app(arguments, prog_name="jmlcc")
        except SystemExit as stop:
            if stop.code == INTERRUPTED and arguments is None:
                _leave_at_once()
            raise
        except Exception as error:
            if _is_out_of_memory(error):
                advice = "Try a smaller --memory-budget, a simpler method, or fewer rows."
                _report("Error", f"Out of memory. {advice} {str(error)[:200]}")
            elif isinstance(error, ValueError | OSError | ImportError):
                _report("Error", error)
            else:
                raise
    sys.exit(1)


def _is_out_of_memory(error: Exception) -> bool:
    """On a device, XLA says so only in the text of an error of no particular class."""
    signs = "RESOURCE_EXHAUSTED", "Out of memory"
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def _leave_at_once() -> None:
    """XLA's threads may still be compiling, and crash if Python is torn down under them."""
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(INTERRUPTED)


def _report(kind: str, message: object) -> None:
    typer.echo(f"{kind}: {' '.join(str(message).split())}", err=True)
