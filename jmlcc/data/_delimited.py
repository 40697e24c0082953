"""CSV, TSV and their relatives."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from .._wording import warn
from ._dialect import GUESSED, Dialect
from ._files import Text
from ._grid import SAMPLE_SIZE, Record, names_columns, tabulate
from ._table import Table

_NO_QUOTES = 'If quotes are just text in this file, give --quote "" (quote="" in Python).'
_UNIT_SEPARATOR = "\x1f"


def read_delimited(text: Text, dialect: Dialect) -> Table:
    return split_lines(text.path, text.lines(), names_columns, dialect)


def split_lines(
    path: Path,
    lines: Iterator[str],
    is_header: Callable[[list[str]], bool],
    dialect: Dialect = GUESSED,
) -> Table:
    """Split lines into cells, at whichever separator they use."""
    sample = list(islice(lines, SAMPLE_SIZE))
    separator = dialect.sep or _separator(sample, dialect.quote)
    rows = records(path, chain(sample, lines), separator, dialect.quote)
    table = tabulate(path, rows, is_header=is_header, header=dialect.header)
    found = replace(table.dialect, sep=separator, quote=dialect.quote)
    return replace(table, expects_commas=separator == ";", dialect=found)


def records(
    path: Path, lines: Iterator[str], separator: str, quote: str | None = None
) -> Iterator[Record]:
    reader, line, in_doubt = _reader(lines, separator, quote, strict=True), 1, quote is None
    try:
        for cells in reader:
            if in_doubt and reader.line_num > line and _holds_rows(cells, reader.dialect.delimiter):
                in_doubt = False
                warn(
                    f"{path}, line {line}: a quote joins lines {line} to {reader.line_num} into "
                    f"one row, though each could be a row. {_NO_QUOTES}"
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        cause = str(error).replace("\t", "\\t")
        raise ValueError(
            f"{path}, line {line}: {cause}. Is a quote left open? {_NO_QUOTES}"
        ) from None


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether a row that spans lines has as many separators as that many rows would."""
    text = "".join(cells)
    n_breaks = len(re.findall("\n+", text))
    return len(cells) > 1 and text.count(separator) == n_breaks * (len(cells) - 1)


def _reader(lines: Iterable[str], separator: str, quote: str | None, *, strict: bool) -> Any:
    if separator == " ":
        lines = (text.replace("\t", " ").strip() for text in lines)
    return csv.reader(
        (text.replace(separator, _UNIT_SEPARATOR) for text in lines) if separator[1:] else lines,
        delimiter=_UNIT_SEPARATOR if separator[1:] else separator,
        quotechar='"' if quote is None else quote or None,
        quoting=csv.QUOTE_NONE if quote == "" else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=strict,
    )


def _separator(sample: list[str], quote: str | None) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    sample = [text for text in sample if text.strip()]

    def agreement(separator: str) -> int:
        rows = _reader(sample, separator, quote, strict=False)
        try:
            return max(Counter(len(cells) for cells in rows if cells[1:]).values(), default=0)
        except csv.Error:  # A wide row, left whole, is longer than any cell may be.
            return 0

    # Bars and spaces also occur inside cells, so they need a clear lead.
    best = max("\t;,", key=agreement)
    if best == "\t" and agreement(best) < agreement(" ") == len(sample):
        return " "  # Tabs on some lines, and spaces on others.
    for separator in "| ":
        if agreement(separator) > max(1.5 * agreement(best), len(sample) / 2):
            return separator
    return best if agreement(best) else ","
