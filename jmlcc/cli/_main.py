"""The entry point: errors and warnings as single lines, and Ctrl-C."""

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

import typer

from ._commands import app

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default the one in `sys.argv`, and exit with its status."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if isinstance(sys.stdout, io.TextIOWrapper) and isinstance(sys.stdout.buffer, io.FileIO):
        # Without a buffer, as under `python -u`, Python drops what a short write leaves over.
        raw = io.FileIO(sys.stdout.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), "utf-8", "backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _report("Warning", message)
        try:
            # A pattern such as --labels "label*" is about columns, and not about files.
            app(arguments, prog_name="jmlcc", windows_expand_args=False)
        except SystemExit as stop:
            if stop.code == INTERRUPTED and arguments is None:
                _leave_at_once()
            raise
        except Exception as error:
            if _is_out_of_memory(error):
                advice = "Try a smaller --memory-budget, a simpler method, or fewer rows."
                _report("Error", f"Out of memory. {advice} {str(error)[:200]}")
            elif isinstance(error, BrokenExecutor):
                advice = "Try fewer --jobs. With --checkpoint DIR, a run resumes where it stopped."
                _report("Error", f"A worker was killed, perhaps for want of memory. {advice}")
            elif isinstance(error, ValueError | OSError | ImportError):
                _report("Error", error)
            else:
                raise
    _drop_unwritten_output()
    sys.exit(1)


def _drop_unwritten_output() -> None:
    """Python would try to write it again as it exits, and then report that too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _is_out_of_memory(error: Exception) -> bool:
    """On a device, XLA says so only in the text of an error of no particular class."""
    signs = "RESOURCE_EXHAUSTED", "Out of memory", "MemoryError: "
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def _leave_at_once() -> None:
    """XLA's threads may still be compiling, and crash if Python is torn down under them."""
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(INTERRUPTED)


def _report(kind: str, message: str | Exception) -> None:
    typer.echo(f"{kind}: {' '.join(str(message).split())}", err=True)
