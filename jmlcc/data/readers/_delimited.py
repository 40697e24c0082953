"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..._wording import quoted
from ...preprocessing import folded
from .._dialect import Dialect
from .._table import Table, as_text
from ._files import Text, uncompressed
from ._grid import SAMPLE_SIZE, first_records, named_table, tabulate
from ._header import Header, Hints, Record, find_header

if TYPE_CHECKING:
    from _csv import Reader

_NO_QUOTES = 'If quotes are just text in this file, give --quote "" (quote="" in Python).'
_UNIT_SEPARATOR = "\x1f"
_GAPS = ["", "?", "NA", "nan", "NaN"]
_NUMBER = re.compile(r"-?\d+(\.\d*)?([eE][+-]?\d+)?")


def read_delimited(text: Text, dialect: Dialect, hints: Hints) -> Table:
    path = text.path
    quote = hints.usual.quote if dialect.quote is None else dialect.quote
    separator = dialect.sep or _separator(text, quote, hints.usual)
    rows = records(path, text.lines(), separator, quote)
    sample = first_records(path, rows)
    last = _place_of_last_tags(path, sample, separator, hints)
    if last is not None:
        sample = list(_with_tags_joined(sample, last, separator))
        rows = _with_tags_joined(rows, last, separator)
    header = find_header(path, sample, dialect, hints, "line")
    is_long = len(sample) == SAMPLE_SIZE and dialect.decimal != "," and quote in (None, '"')
    table = _plain_table(text, header, separator, hints) if is_long else None
    table = table or tabulate(path, header, chain(header.below, rows), "line")
    found = replace(table.dialect, sep=separator, quote=quote, tags_run_on=last is not None)
    return replace(table, dialect=found)


def _place_of_last_tags(
    path: Path, sample: list[Record], separator: str, hints: Hints
) -> int | None:
    """The column of tags, if it is the last and the columns' separator also joins its tags."""
    if hints.tags is None or separator not in hints.tag_separators:
        return None
    name = folded(hints.tags)
    for _, cells in sample:
        titles = [folded(as_text(cell)) for cell in cells]
        if name in titles:
            place = titles.index(name)
            return None if any(titles[place + 1 :]) else place
    if not (numbered := re.fullmatch(r"column ([1-9]\d*)", name)):
        return None
    place = int(numbered[1]) - 1
    tagged = [cells for _, cells in sample if len(cells) > place]
    widths = set(map(len, tagged))
    if hints.usual.format:
        return place if tagged and hints.usual.tags_run_on else None
    if len(widths) != 1 or widths == {place + 1}:
        return place if tagged else None
    are_quoted = any(separator in as_text(cells[place]) for cells in tagged)
    later_columns = {f"column {number}" for number in range(place + 2, max(widths) + 1)}
    if are_quoted or later_columns.intersection(map(folded, hints.names)):
        return None
    raise ValueError(
        f"In {path}, what follows {quoted(hints.tags)} could be more tags or more columns. Give "
        "the file a header."
    )


def _with_tags_joined(rows: Iterable[Record], place: int, separator: str) -> Iterator[Record]:
    """Each row with its cells from `place` on as one, which is empty if the row ends before it."""
    for line, cells in rows:
        tags = separator.join(filter(None, map(as_text, cells[place:])))
        yield line, [*cells[:place], tags] if len(cells) >= place else cells


def _plain_table(text: Text, header: Header, separator: str, hints: Hints) -> Table | None:
    """The table by pandas' parser, or None unless it has numbers and a plain row on each line.

    That parser is ten times as fast, but pads short rows, and cannot tell a row's line.
    """
    head = tabulate(text.path, header, header.below, "line")
    texts = set(head.select(hints.texts, must_exist=False))
    numeric = {}
    for place, name in enumerate(head.names):
        cells = set(head.cells[name].tolist())
        values = cells.difference(_GAPS)
        if name not in texts and values and all(map(_NUMBER.fullmatch, values)):
            if any(float(value) not in (0, 1, -1) for value in values):
                numeric[place] = _GAPS
            elif cells == values:  # Among labels, an empty cell is not the same as ?.
                numeric[place] = []
    if not numeric or separator not in (",", "\t") or "\0" in text.content:
        return None
    first = int(head.lines[0])
    width = len(head.names)
    start = sum(map(len, islice(text.lines(), first - 1)))
    end = text.content[-100:]
    body = text.content[start : len(text.content) - len(end) + len(end.rstrip("\n"))]
    try:
        frame = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=separator,
            header=None,
            dtype={place: float if place in numeric else object for place in range(width)},
            na_values=numeric,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
        columns = [frame[place].to_numpy() for place in range(width)]
        joined = {x: "".join(columns[p]) for p, x in enumerate(head.names) if p not in numeric}
    except (ValueError, KeyError, TypeError):
        return None
    n_separators = body.count(separator) - sum(each.count(separator) for each in joined.values())
    if (
        n_separators != len(frame) * (width - 1)
        or any("\n" in each or ("," in each and x not in texts) for x, each in joined.items())
        or np.all([np.isnan(columns[place]) for place in numeric], axis=0).any()
    ):
        return None
    table = named_table(text.path, header, first + np.arange(len(frame)), columns, "line", [])
    has_points = any("." in cell for x in numeric for cell in head.cells[head.names[x]])
    return replace(table, dialect=replace(table.dialect, decimal="." if has_points else None))


def records(
    path: Path, lines: Iterator[str], separator: str, quote: str | None = None
) -> Iterator[Record]:
    """The rows of some lines. Unless a `quote` is given, a stray one that joins rows is refused."""
    reader = _reader(lines, separator, quote, strict=True)
    line = 1
    joined_rows = None
    has_line_breaks = False
    try:
        for cells in reader:
            if quote is None and reader.line_num > line:
                if _holds_rows(cells, reader.dialect.delimiter):
                    joined_rows = joined_rows or (line, reader.line_num)
                else:
                    has_line_breaks = True
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: {_cause(error, line, reader.line_num)}") from None
    # A file with any true line break in a cell was written by a program that escapes its quotes.
    if joined_rows and not has_line_breaks:
        first, last = joined_rows
        raise ValueError(
            f"{path}, line {first}: a quote joins lines {first} to {last} into one row, though "
            f"each could be a row. {_NO_QUOTES} If it is one row, give --quote '\"'."
        )


def _cause(error: csv.Error, first_line: int, last_line: int) -> str:
    if "field limit" not in str(error):
        cause = str(error).replace("\t", "\\t")
        return f"{cause}. Is a quote left open? {_NO_QUOTES}"
    too_long = (
        f"a cell has over {csv.field_size_limit():,} characters, which is the limit for delimited "
        "text. Shorten it, or save the table as JSON Lines or Parquet."
    )
    if last_line == first_line:
        return too_long
    return f"{too_long} It runs on to line {last_line}, so a quote may be left open. {_NO_QUOTES}"


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether each line of a row that spans lines has as many separators as a row."""
    masked = [cell if "\n" in cell else "x" for cell in cells]
    lines = filter(None, separator.join(masked).split("\n"))
    return len(cells) > 1 and all(line.count(separator) == len(cells) - 1 for line in lines)


def _reader(lines: Iterable[str], separator: str, quote: str | None, *, strict: bool) -> "Reader":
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


def _separator(text: Text, quote: str | None, usual: Dialect) -> str:
    """The training file's separator, or else the one that cuts the most rows alike."""
    sample = list(islice(filter(str.strip, text.lines()), SAMPLE_SIZE))

    def agreement(separator: str) -> int:
        rows = _reader(sample, separator, quote, strict=False)
        try:
            return max(Counter(len(cells) for cells in rows if cells[1:]).values(), default=0)
        except csv.Error:  # A wide row, left whole, is longer than any cell may be.
            return 0

    best = max("\t;,", key=agreement)
    # Bars and spaces also occur inside cells, so they need a clear lead.
    leaders = [x for x in "| " if agreement(x) > max(1.5 * agreement(best), len(sample) / 2)]
    is_mixed = best == "\t" and agreement(best) < agreement(" ") == len(sample)
    best = " " if is_mixed else next(iter(leaders), best if agreement(best) else ",")
    # A `.csv` file after a `.tsv` file, or the reverse, says that its separator is another.
    is_other = uncompressed(text.path).suffix.lower() == (".csv" if usual.sep == "\t" else ".tsv")
    if not usual.sep or is_other:
        return best
    is_in_header = usual.header and best in "".join(sample[:1])
    return best if is_in_header and agreement(best) > agreement(usual.sep) else usual.sep
