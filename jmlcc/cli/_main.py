"""The entry point: JAX's compilation cache, and errors and warnings as single lines."""

import os
import sys
import warnings
from collections.abc import Sequence

import platformdirs
import typer

from ._commands import app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default the one in `sys.argv`, and exit with its status."""
    _cache_compiled_code()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _report("Warning", message)
        try:
            app(arguments, prog_name="jmlcc")
        except (ValueError, OSError, ImportError) as error:
            _report("Error", error)
        except MemoryError as error:
            _report("Error", f"Out of memory. {error}")
    sys.exit(1)


def _report(kind: str, message: object) -> None:
    typer.echo(f"{kind}: {' '.join(str(message).split())}", err=True)


def _cache_compiled_code() -> None:
    """By default JAX keeps only what took over a second to compile, which is little of ours."""
    settings = {
        "jax_compilation_cache_dir": str(platformdirs.user_cache_path("jmlcc") / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in settings.items():
        if name.upper() not in os.environ:
            # JAX reads the environment as it is imported, which a command may never need to do.
            os.environ[name.upper()] = str(value)
            if jax := sys.modules.get("jax"):
                jax.config.update(name, value)
