"""Which files a command may write: new ones, its own earlier results, and never what it reads.

Nothing in a table shows who wrote it, or that someone has since corrected it by hand. So a command
records the digest of each file that it writes, and replaces a file only while it has that digest.
"""

import hashlib
import os
import sys
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

import platformdirs

import jmlcc

from .._atomic import atomic_write, destination

if TYPE_CHECKING:
    import pandas as pd

SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
"""The suffixes that a table may be written under."""


@dataclass(frozen=True)
class Outputs:
    """The files of one run of a command.

    Attributes:
        command: Its name.
        inputs: The files and named data sets that it was given, with None for a flag that was not.
        force: Whether to replace files that something else wrote.
    """

    command: Literal["evaluate", "fit", "predict", "explain", "audit"]
    inputs: Iterable[str | Path | None]
    force: bool = False

    @property
    def signature(self) -> str:
        """The command as it is typed."""
        return f"jmlcc {self.command}"

    def check(self, path: Path | None) -> None:
        """Refuse a file that cannot be written, or must not be. Call this before the work."""
        if path is None or not (target := destination(path)).exists():
            return
        inputs = [Path(each) for each in self.inputs if each]
        is_input = any(each.exists() and each.samefile(target) for each in inputs)
        if not is_input and (target.stat().st_size == 0 or self._wrote(target)):
            return
        if is_input or any(_is_read_with(each, path) for each in inputs):
            raise ValueError(f"{path} is also an input. Write the result to another file.")
        if not self.force:
            raise ValueError(
                f"{path} exists, and {self.signature} did not write it here, or it has changed "
                "since. Write to another file, or pass --force to replace it."
            )

    def check_table(self, path: Path | None) -> None:
        self.check(path)
        if path and path.suffix.lower() not in SEPARATORS:
            raise ValueError(f"Cannot write {path}: the table goes in a .csv or .tsv file.")

    def write_table(self, table: "pd.DataFrame", path: Path | None) -> None:
        """Write to a file, or else to standard output."""
        separator = SEPARATORS[path.suffix.lower() if path else ""]
        text = table.to_csv(sep=separator, index=False, float_format="%.6g", lineterminator="\n")
        if path is None:
            sys.stdout.write(text)
            sys.stdout.flush()
            return
        with self.open(path) as file:
            file.write(text.encode())

    @contextmanager
    def open(self, path: Path) -> Generator[BinaryIO]:
        """Write a file whole. It is checked again, since the work may have taken long."""
        self.check(path)
        with atomic_write(path) as file:
            yield file
        # Without a record the result is still good. The next run will only ask for --force.
        with suppress(OSError):
            record = _record_of(path)
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_bytes(self._fingerprint(path))

    def _wrote(self, path: Path) -> bool:
        try:
            return _record_of(path).read_bytes() == self._fingerprint(path)
        except OSError:
            return False

    def _fingerprint(self, path: Path) -> bytes:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return f"{self.command} {digest}".encode()


def _record_of(path: Path) -> Path:
    """The file that holds the fingerprint of what was last written to `path`."""
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    return platformdirs.user_state_path("jmlcc") / "written" / name


def _is_read_with(given: Path, path: Path) -> bool:
    """Whether a file is one that the readers find for themselves, on being `given` another."""
    if given.is_dir():
        return path.resolve().is_relative_to(given.resolve())
    if given.exists():
        is_beside = path.parent.samefile(given.parent) and given.name.startswith(path.stem)
        return is_beside and path.suffix == ".xml" and ".arff" in given.name.lower()
    folders = [Path(jmlcc.__file__).parent, platformdirs.user_cache_path("jmlcc")]
    if own_folder := os.environ.get("JMLCC_DATA"):
        folders.append(Path(own_folder))
    return any(path.resolve().is_relative_to(folder.resolve()) for folder in folders)
