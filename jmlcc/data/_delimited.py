"""CSV, TSV and their relatives."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ._files import text_lines
from ._grid import SAMPLE_SIZE, Record, names_columns, tabulate
from ._table import Table


def read_delimited(path: Path) -> Table:
    return split_lines(path, text_lines(path), names_columns)


def split_lines(path: Path, lines: Iterator[str], is_header: Callable[[list[str]], bool]) -> Table:
    """Split lines into cells, at whichever separator they use."""
    sample = list(islice(lines, SAMPLE_SIZE))
    separator = _separator(sample)
    table = tabulate(path, _records(path, chain(sample, lines), separator), is_header=is_header)
    return replace(table, expects_commas=separator == ";")


def _records(path: Path, lines: Iterator[str], separator: str) -> Iterator[Record]:
    reader, line = _reader(lines, separator, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: {error}. Is a quote left open?") from None


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> Any:
    if separator == " ":
        lines = (text.replace("\t", " ").strip() for text in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _separator(sample: list[str]) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    sample = [text for text in sample if text.strip()]

    def agreement(separator: str) -> int:
        rows = _reader(sample, separator, strict=False)
        try:
            return max(Counter(len(cells) for cells in rows if cells[1:]).values(), default=0)
        except csv.Error:  # A wide row, left whole, is longer than any cell may be.
            return 0

    # Bars and spaces also occur inside cells, so they need a clear lead.
    best = max("\t;,", key=agreement)
    for separator in "| ":
        if agreement(separator) > max(1.5 * agreement(best), len(sample) / 2):
            return separator
    return best if agreement(best) else ","
