"""Finding the table in rows of cells: below any title, and without the empty rows."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, dropwhile, islice
from pathlib import Path

import numpy as np

from .._wording import counted, quoted, warn
from ._dialect import Dialect
from ._table import Table, text_columns

Record = tuple[int, list[str]]
"""A line number, and the cells on that line."""

INDEX = "Unnamed: 0"
"""What pandas calls its index column, which has no name in the file."""

SAMPLE_SIZE = 200

_SUMMARIES = ("total", "totals", "grand total", "sum")


def names_columns(cells: list[str]) -> bool:
    """Whether a first row is a header: it has a word, or it is pandas' 0, 1, 2, and so on."""
    filled = [cell for cell in cells if cell]
    counts_up = len(filled) > 2 and filled == [str(place) for place in range(len(filled))]
    return counts_up or any(_has_letters(cell) and cell.lower() != "nan" for cell in filled)


def tabulate(
    path: Path,
    records: Iterable[Record],
    *,
    unit: str = "line",
    is_header: Callable[[list[str]], bool] = names_columns,
    header: bool | None = None,
) -> Table:
    """`header` is the user's word on whether there is one. Without it, `is_header` guesses."""
    records = dropwhile(lambda record: not _n_filled(record[1]), records)
    sample = list(islice(records, SAMPLE_SIZE))
    if not sample:
        raise ValueError(f"{path} is empty.")
    start = _first_of_table([cells for _, cells in sample], header)
    first = sample[start][1]
    titles = [" ".join(cell.split()) for cell in first]
    named = is_header(titles) if header is None else header
    named |= titles == [f"column {place + 1}" for place in range(len(titles))]
    if header is False and start:
        warn(f"{path}, {unit} {sample[0][0]} has too few or too many fields, and was passed over.")
    elif header is False and _n_filled(first) == 1 and _is_set_apart([c for _, c in sample[1:]]):
        warn(f"{path}, {unit} {sample[0][0]} is read as data. If it is a title, remove it.")
    body = sample[start + named :]
    width = _width(titles, next((cells for _, cells in body if _n_filled(cells)), titles))
    if named and header is None and (number := _number_among(titles, body)):
        warn(
            f"{path}, {unit} {sample[start][0]} is read as the header, though {quoted(number)} "
            "looks like data. Give --no-header if it is data, or --header if not."
        )
    lines, blank_lines = array("q"), []

    def rows() -> Iterator[list[str]]:
        for line, cells in chain(body, records):
            if not any(map(str.strip, cells)):
                if len(cells) == width:
                    blank_lines.append(line)
            elif len(cells) != width:
                raise ValueError(
                    f"{path}, {unit} {line} has {counted(len(cells), 'field')}, but the table "
                    f"has {counted(width, 'column')}. Put quotes around a value with a separator, "
                    "or give --sep if the columns are split wrongly."
                )
            elif not (named and cells == first):  # Files joined end to end repeat their header.
                lines.append(line)
                yield cells

    columns = dict(enumerate(text_columns(rows(), width)))
    if not lines:
        raise ValueError(f"{path} has a header but no rows.")
    titles = (titles + [""] * width)[:width]
    kept = [place for place in columns if titles[place] or any(map(str.strip, columns[place]))]
    leading = columns[kept[0]]
    if leading[-1].strip(" :").lower() in _SUMMARIES and leading[-1] not in leading[:-1]:
        raise ValueError(f"{path}, {unit} {lines[-1]} looks like a row of totals. Remove it.")
    names = [titles[place] if named else f"column {place + 1}" for place in kept]
    names[0] = names[0] or INDEX
    if "" in names:
        raise ValueError(
            f"{path}, {unit} {sample[start][0]}: column {kept[names.index('')] + 1} has values "
            "but no name. Name it in the header, or remove it."
        )
    return Table(
        path,
        names,
        np.array(lines),
        {name: columns[place] for name, place in zip(names, kept, strict=True)},
        named=named,
        blank_lines=[line for line in blank_lines if line < lines[-1]],
        unit=unit,
        dialect=Dialect(header=named),
    )


def _n_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_set_apart(below: list[list[str]]) -> bool:
    """Whether the rows below a lone cell start with an empty one, or are all far fuller."""
    counts = list(map(_n_filled, below))
    return bool(counts) and (counts[0] == 0 or min(filter(None, counts)) > 2)


def _number_among(titles: list[str], body: list[Record]) -> str | None:
    """A column's name that is a decimal, or a number which the column also holds."""
    whole = [title for title in titles if title.isdecimal()]
    if len(set(whole)) == len(whole) > 2:  # Numbered columns, or years.
        return None
    for place, title in enumerate(titles):
        below = (cells[place].strip() for _, cells in body if place < len(cells))
        if re.fullmatch(r"-?\d+[.,]\d+", title) or (title in whole and title in below):
            return title
    return None


def _first_of_table(rows: list[list[str]], header: bool | None) -> int:
    """Pass over comments, and over titles: words in at most half of the table's columns."""
    if header is False:  # A first row with a text and no tags looks just like a title.
        widths = Counter(len(cells) for cells in rows if _n_filled(cells))
        return [len(cells) for cells in rows].index(max(widths, key=lambda w: (widths[w], w)))
    is_comment = [len(cells) != len(rows[-1]) and "".join(cells)[:1] == "#" for cells in rows]
    counts = [0 if skip else _n_filled(cells) for skip, cells in zip(is_comment, rows, strict=True)]
    for row, (cells, count) in enumerate(zip(rows, counts, strict=True)):
        if 2 * count > max(counts) or (count and not any(map(_has_letters, cells))):
            return row
    return 0


def _has_letters(cell: str) -> bool:
    """Whether a cell has any letter but the e of an exponent."""
    return re.search(r"[^\W\d]", re.sub(r"(?<=[\d.])[eE](?=[+-]?\d)", "", cell)) is not None


def _width(header: list[str], first_row: list[str]) -> int:
    """The header's width, unless only it or only the rows end in a separator."""
    shorter, longer = sorted((header, first_row), key=len)
    return len(header) if _n_filled(longer[len(shorter) :]) else len(first_row)
