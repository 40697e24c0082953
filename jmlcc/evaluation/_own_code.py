"""Telling a user's own code, which may change at any time, from that of installed libraries."""

import functools
import hashlib
import sys
import sysconfig
from importlib import metadata
from pathlib import Path
from types import ModuleType

PACKAGE = Path(__file__).resolve().parents[1]


def is_own(module: ModuleType | None) -> bool:
    """Whether a module is a script, a notebook, or Python files that are not installed.

    A package that is installed as editable is the user's own, and so is code of no module.
    """
    if module is None or vars(module).get("__name__") == "__main__":
        return True
    if file := vars(module).get("__file__"):
        return _is_own_path(file)
    if folders := list(vars(module).get("__path__", ())):
        return all(map(_is_own_path, folders))
    # What is built in has no file, and nor has a module that a program made for itself.
    top = module.__name__.partition(".")[0]
    if top in sys.stdlib_module_names:
        return False
    if top != module.__name__:
        return is_own(sys.modules.get(top))
    return vars(module).get("__spec__") is None


@functools.cache
def _is_own_path(location: str) -> bool:
    path = Path(location).resolve()
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    is_standard = path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
    is_python = path.suffix == ".py" or path.is_dir()
    return is_python and not (is_installed or is_standard or path.is_relative_to(PACKAGE))


@functools.cache
def release(package: str) -> str:
    """What tells one release of a library from another, even under the same version number."""
    if package == "jmlcc":
        drawing = PACKAGE / "cli", PACKAGE / "plots"
        sources = [path for path in PACKAGE.rglob("*.py") if path.parent not in drawing]
        parts = sorted(path.read_text(encoding="utf-8") for path in sources)
    elif package in sys.stdlib_module_names:
        parts = [sys.version]
    elif distributions := _distributions().get(package):
        # An installer records a hash of each file. Scripts and bytecode differ between installs.
        parts = [metadata.version(name) for name in distributions]
        for name in distributions:
            record = metadata.distribution(name).read_text("RECORD") or ""
            parts += [x for x in record.splitlines() if x.startswith(package) and ".pyc," not in x]
    else:
        file = getattr(sys.modules.get(package), "__file__", None)
        parts = [Path(file).read_bytes().hex() if file else package]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


_distributions = functools.cache(metadata.packages_distributions)
