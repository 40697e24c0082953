"""Which files a command may write: new ones, its own earlier results, and never what it reads."""

import csv
import json
import os
import re
import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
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
        """What a picture says wrote it."""
        return f"jmlcc {self.command}"

    def check(self, path: Path | None) -> None:
        """Refuse a file that cannot be written, or must not be. Call this before the work."""
        if path is None or not (target := destination(path)).exists():
            return
        inputs = [Path(each) for each in self.inputs if each]
        is_input = any(each.exists() and each.samefile(target) for each in inputs)
        if not is_input and (target.stat().st_size == 0 or self._wrote(path)):
            return
        if is_input or any(_is_read_with(each, path) for each in inputs):
            raise ValueError(f"{path} is also an input. Write the result to another file.")
        if not self.force:
            raise ValueError(
                f"{path} exists, and nothing in it shows that {self.signature} wrote it. Write to "
                "another file, or pass --force to replace it."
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

    def _wrote(self, path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(1024)
        if start.startswith(b"\x89PNG"):
            return path.suffix == ".png" and f"Software\0{self.signature}".encode() in start
        try:
            return _IS_RESULT_OF[self.command](path)
        except (ValueError, csv.Error):
            return False


def _is_read_with(given: Path, path: Path) -> bool:
    """Whether a file is one that the readers find for themselves, on being `given` another."""
    if given.exists():
        is_beside = path.parent.samefile(given.parent) and given.name.startswith(path.stem)
        return is_beside and path.suffix == ".xml" and ".arff" in given.name.lower()
    named_sets = Path(jmlcc.__file__).parent, platformdirs.user_cache_path("jmlcc")
    folders = filter(None, [*named_sets, os.environ.get("JMLCC_DATA")])
    return any(path.resolve().is_relative_to(Path(each).resolve()) for each in folders)


def _is_report(path: Path) -> bool:
    report = json.loads(path.read_bytes())
    keys = set(report) if isinstance(report, dict) else set()
    return keys == {"sets", "ranking"} or keys >= {"data", "results", "fit_seconds", "uncertified"}


def _is_fitted_model(path: Path) -> bool:
    """Only a model from the command line remembers how its file was read."""
    return hasattr(jmlcc.load(path), "source_")


def _is_table_of_predictions(path: Path) -> bool:
    """An id and the labels, and then only their scores; or a list of label sets."""
    header = _header(path)[1:]
    if header[:1] == ["rank"]:
        return header[-1] == "probability" or header[-2:] == ["probability", "cut_short"]
    header = header[:-1] if header[-1:] == ["confidence"] else header
    scored = []
    while header and (match := re.fullmatch(r"(?:P|score)\((.*)\)", header[-1], re.S)):
        scored.append(match[1])
        header.pop()
    # A column of classes has a score for each, and one of tags may have any name.
    labels = {*scored, *(label.partition("=")[0] for label in scored)}
    is_scored = (name in labels or name.removeprefix("'") in labels for name in header)
    return bool(scored) and (len(header) == 1 or all(is_scored))


def _is_table_of_terms(path: Path) -> bool:
    return _header(path) == ["row", "label", "kind", "term", "value", "contribution"]


def _is_table_of_an_audit(path: Path) -> bool:
    columns = ["row", "label", "given", "probability"]
    return _header(path) in (columns, [*columns, "text"])


def _header(path: Path) -> list[str]:
    with path.open(encoding="utf-8", newline="") as file:
        return next(csv.reader(file, delimiter=SEPARATORS.get(path.suffix.lower(), ",")), [])


_IS_RESULT_OF: dict[str, Callable[[Path], bool]] = {
    "evaluate": _is_report,
    "fit": _is_fitted_model,
    "predict": _is_table_of_predictions,
    "explain": _is_table_of_terms,
    "audit": _is_table_of_an_audit,
}
