"""Keeping compiled code on disk between runs."""

import contextlib
import os
import re
import warnings
from pathlib import Path

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

MAX_BYTES = 2**30
_ENTRY = re.compile(r".+-[0-9a-f]{64}-cache")
_CHECKED = ".checked"
"""An empty file, which is as old as the last search for damaged entries."""


def use_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled code on disk, so that later runs start sooner. The command line does this.

    Each call removes entries that were cut short, and those used least recently beyond 1 GiB.
    This changes JAX's settings for the whole process. Whoever can write to the folder can run code
    as you, so do not share it.

    Parameters:
        folder: By default the folder that JAX already has, as from `JAX_COMPILATION_CACHE_DIR`,
            whose size is then left to JAX. Failing that, `jmlcc/compiled` in your cache folder.
    """
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    configured = jax.config.values["jax_compilation_cache_dir"]
    is_ours = folder is not None or not configured
    place = str(folder or configured or platformdirs.user_cache_path("jmlcc") / "compiled")
    if "://" not in place:
        path = Path(place).expanduser().absolute()
        try:
            path.mkdir(parents=True, exist_ok=True)
            _remove_damaged(path)
        except OSError as error:
            warnings.warn(f"Cannot keep compiled code in {path}: {error.strerror}.", stacklevel=2)
            return
        if is_ours:
            _remove_oldest(path)
        place = str(path)
    jax.config.update("jax_compilation_cache_dir", place)
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        # By default JAX keeps only what took over a second to compile, which is little of ours.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # JAX looks at its settings once, at the first compilation.
    compilation_cache.reset_cache()


def _entries(folder: Path) -> dict[Path, os.stat_result]:
    entries = {}
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):  # Another run may be tidying too.
            if _ENTRY.fullmatch(path.name):
                entries[path] = path.stat()
    return entries


def _remove_damaged(folder: Path) -> None:
    """JAX writes an entry in place and never replaces it, so one cut short would warn for good."""
    stamp = folder / _CHECKED
    checked = stamp.stat().st_mtime if stamp.exists() else 0
    stamp.touch()
    # Which compression JAX uses depends on what is installed, and it has no public way to say.
    from jax._src.compilation_cache import decompress_executable

    for path, status in _entries(folder).items():
        # Clocks of file systems are coarse.
        if status.st_mtime >= checked - 2:
            try:
                decompress_executable(path.read_bytes())
            except Exception:
                path.unlink(missing_ok=True)


def _remove_oldest(folder: Path) -> None:
    """JAX's own limit needs another package, and reads the whole folder at every compilation."""
    entries, total = _entries(folder), 0
    for path in sorted(entries, key=lambda x: -max(entries[x].st_atime, entries[x].st_mtime)):
        total += entries[path].st_size
        if total > MAX_BYTES:
            path.unlink(missing_ok=True)
