"""Keeping compiled code on disk between runs."""

import contextlib
import hashlib
import os
import sys
import warnings
import zlib
from pathlib import Path

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

MAX_BYTES = 2**30
_CHECKED = ".checked"
"""An empty file, which is as old as the last search for damaged entries."""


def use_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled code on disk, so that later runs start sooner. The command line does this.

    Each Python environment has a subfolder of its own. There, each call removes the entries that
    were used least recently beyond 1 GiB. This changes JAX's settings for the whole process.
    Whoever can write to the folder can run code as you, so share it with no other user.

    Parameters:
        folder: By default the folder that JAX already has, as from `JAX_COMPILATION_CACHE_DIR`,
            which is then left wholly to JAX. Failing that, `jmlcc/compiled` in your cache folder.
    """
    if not jax.config.values["jax_enable_compilation_cache"]:
        return
    if folder is not None and "://" in str(folder):
        jax.config.update("jax_compilation_cache_dir", str(folder))
    elif folder is not None or not jax.config.values["jax_compilation_cache_dir"]:
        shared = Path(folder or platformdirs.user_cache_path("jmlcc") / "compiled")
        environment = hashlib.sha256(os.fsencode(sys.prefix)).hexdigest()[:16]
        own = shared.expanduser().absolute() / f"jmlcc-{environment}"
        try:
            own.mkdir(parents=True, exist_ok=True)
            _tidy(own)
        except OSError as error:
            warnings.warn(f"Cannot keep compiled code in {own}: {error.strerror}.", stacklevel=2)
            return
        jax.config.update("jax_compilation_cache_dir", str(own))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        # By default JAX keeps only what took over a second to compile, which is little of ours.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # JAX looks at its settings once, at the first compilation.
    compilation_cache.reset_cache()


def _tidy(folder: Path) -> None:
    """JAX's own limit needs another package, and reads the whole folder at every compilation."""
    stamp, total = folder / _CHECKED, 0
    checked = stamp.stat().st_mtime if stamp.exists() else 0
    stamp.touch()
    with contextlib.suppress(FileNotFoundError):  # Another run is tidying too.
        entries = {path: path.stat() for path in folder.glob("*-cache")}
        for path in sorted(entries, key=lambda x: -max(entries[x].st_atime, entries[x].st_mtime)):
            total += entries[path].st_size
            is_new = entries[path].st_mtime >= checked - 2  # Clocks of file systems are coarse.
            if total > MAX_BYTES or (is_new and _is_cut_short(path.read_bytes())):
                path.unlink()


def _is_cut_short(entry: bytes) -> bool:
    """JAX writes an entry in place and never replaces it, so one cut short would warn for good.

    It compresses with zlib unless Zstandard is installed, whose entries are not judged.
    """
    stream = zlib.decompressobj()
    try:
        stream.decompress(entry)
    except zlib.error:
        return False
    return not stream.eof
