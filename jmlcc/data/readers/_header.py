"""Finding the header in rows of cells: below any title, on one row, on several or on none."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._wording import quoted
from ...preprocessing import is_missing
from .._dialect import GUESSED, Dialect, unescaped
from .._table import Cell, Table, as_text

Record: TypeAlias = tuple[int, Sequence[Cell]]
"""A line number, and the cells on that line."""


@dataclass(frozen=True)
class Hints:
    """What is known of a file before it is read.

    Attributes:
        names: Names or patterns that its columns are expected to have.
        texts: Those whose cells must stay as they are written, even if they spell numbers.
        usual: How the training file was written.
        is_header: Says whether a first row is a header, in place of the usual guess.
        tags, tag_separators: Its column of tags, and what the user says joins them.
    """

    names: Sequence[str] = ()
    texts: Sequence[str] = ()
    usual: Dialect = GUESSED
    is_header: Callable[[list[str]], bool] | None = None
    tags: str | None = None
    tag_separators: Sequence[str] = ()


class Header(NamedTuple):
    """A title for each column, which may be empty, and the records of the header and below it."""

    titles: list[str]
    dialect: Dialect
    rows: list[Record]
    below: list[Record]


def find_header(
    path: Path, sample: list[Record], dialect: Dialect, hints: Hints, unit: str
) -> Header:
    """The header among a file's first records, of which the first is not empty."""
    rows = [[" ".join(as_text(cell).split()) for cell in cells] for _, cells in sample]
    is_named = hints.usual.header if dialect.header is None else dialect.header
    if is_named is False and not dialect.header_rows:
        start = _below_title(f"{path}, {unit} {sample[0][0]}", rows)
        n_rows = int(rows[start] == [f"column {place + 1}" for place in range(len(rows[start]))])
    else:
        start = _first_of_table(rows)
        has_names = is_named or (hints.is_header or _has_names)(rows[start])
        n_rows = dialect.header_rows or (_n_header_rows(rows, hints.usual) if has_names else 0)
        for _ in range(n_rows - 1):  # Upper rows that name groups of columns look like titles.
            fewest_titles = 1 if dialect.header_rows else 2
            if start > 0 and _n_filled(rows[start - 1]) >= fewest_titles:
                start -= 1
    filled = [row for row in range(start, len(rows)) if any(rows[row])]
    head = [rows[row] for row in filled[:n_rows]]
    body = [rows[row] for row in filled[n_rows:]]
    if not body:
        raise ValueError(f"{path} has a header but no rows.")
    # The header's width, unless only it or only the rows end in a separator.
    shorter, longer = sorted((rows[start], body[0]), key=len)
    width = len(rows[start] if any(longer[len(shorter) :]) else body[0])
    head = [(row + [""] * width)[:width] for row in head or [[]]]
    if n_rows == 1 and not (dialect.header_rows or hints.is_header or hints.usual.header_rows == 1):
        where = f"{path}, {unit} {sample[start][0]}"
        columns = list(zip(*(row for row in body if len(row) == width), strict=True))
        if not is_named and not _is_expected(head[0], hints):
            _refuse_data(where, head[0], columns)
        _refuse_second_header(where, columns)
    found = Dialect(n_rows > 0, header_rows=n_rows or None, subtitles=head[1] if head[1:] else None)
    own = [sample[row] for row in filled[:n_rows]]
    return Header(_titles(head), found, own, sample[filled[n_rows - 1] + 1 if own else start :])


def _n_header_rows(rows: list[list[str]], usual: Dialect) -> int:
    """One, unless the file has the training file's second row, or Qualtrics' row of keys."""
    second = set(usual.subtitles or ())
    if any(len(second & set(row)) > 0.8 * len(second | set(row)) for row in rows):
        return usual.header_rows or 1
    return 3 if any('{"ImportId"' in "".join(row) for row in rows) else 1


def _titles(head: list[list[str]]) -> list[str]:
    """A title that spans several columns is joined to what stands below it in each."""
    top = head[0]
    titles = []
    group = ""
    below = [list(filter(None, cells[1:])) for cells in zip(*head, strict=True)]
    continues = [x > 0 and bool(below[x]) and top[x] in ("", top[x - 1]) for x in range(len(top))]
    for place, title in enumerate(top):
        group = group if continues[place] else title
        is_joined = not title or any(continues[place : place + 2])
        parts = [group, *below[place]] if is_joined and below[place] else [title]
        titles.append(unescaped(" - ".join(dict.fromkeys(filter(None, parts)))))
    return titles


def _has_names(cells: list[str]) -> bool:
    """Whether a first row has a word, or is pandas' 0, 1, 2, and so on."""
    filled = list(filter(None, cells))
    counts_up = len(filled) > 2 and filled == [str(place) for place in range(len(filled))]
    return counts_up or any(map(_is_word, filled))


def _is_expected(titles: list[str], hints: Hints) -> bool:
    names = list(dict.fromkeys(filter(None, titles)))
    return bool(Table("", names, np.zeros(1, int), {}).select(hints.names, must_exist=False))


def _refuse_data(where: str, titles: list[str], columns: list[tuple[str, ...]]) -> None:
    """Refuse a first row that could be data: a name is no value of its own column."""
    pairs = list(zip(titles, columns, strict=False))
    if any(_is_word(title) and _are_numbers(set(cells) - {title}) for title, cells in pairs):
        return
    whole = [title for title in titles if title.isdecimal()]
    if len(set(whole)) == len(whole) > 2:  # Numbered columns, or years.
        return
    # A survey's column holds its own name or nothing.
    values = [x for x, cells in pairs if x in cells and set(cells) != {x, ""} and x]
    numbers = [title for title in titles if _are_numbers([title])]
    if numbers or values:
        raise ValueError(
            f"{where} could be the header or a row of data, since {quoted((numbers or values)[0])} "
            "looks like a value. Give --no-header if it is data, or --header if not (header= in "
            "Python)."
        )


def _refuse_second_header(where: str, columns: list[tuple[str, ...]]) -> None:
    """Refuse a row of words above several columns of numbers, such as questions or units."""
    n_above_numbers = sum(_is_word(cells[0]) and _are_numbers(cells[1:]) for cells in columns)
    if n_above_numbers > 1 and not any(_are_numbers(cells[:1]) for cells in columns):
        raise ValueError(
            f"{where} seems to start a header of several rows. Give their number in --header-rows "
            "(header_rows= in Python), or 1 if the next row is data."
        )


def _first_of_table(rows: list[list[str]]) -> int:
    """Pass over comments, and over titles: words in at most half of the table's columns."""
    is_comment = [len(cells) != len(rows[-1]) and "".join(cells)[:1] == "#" for cells in rows]
    counts = [0 if skip else _n_filled(cells) for skip, cells in zip(is_comment, rows, strict=True)]
    for row, (cells, count) in enumerate(zip(rows, counts, strict=True)):
        if 2 * count > max(counts) or (count and not any(map(_is_word, cells))):
            return row
    return 0


def _below_title(where: str, rows: list[list[str]]) -> int:
    """Without a header, a text with no tags looks like a title. An empty row sets one apart."""
    gaps = [row for row, cells in enumerate(rows[:-1]) if not any(cells)]
    if not gaps or any(_n_filled(cells) > 1 for cells in rows[: gaps[0]]):
        return 0
    width = Counter(len(cells) for cells in rows[gaps[0] :] if any(cells)).most_common(1)
    if width and len(rows[0]) < width[0][0]:
        return next(row for row in range(gaps[0], len(rows)) if any(rows[row]))
    if len(rows[0]) == len(rows[gaps[0]]) > 1:
        raise ValueError(f"{where} could be a title or data. Remove it, or the empty row below it.")
    return 0


def _n_filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_word(cell: str) -> bool:
    """Whether a cell is not missing, and has any letter but the e of an exponent."""
    letter = re.search(r"[^\W\d]", re.sub(r"(?<=[\d.])[eE](?=[+-]?\d)", "", cell))
    return letter is not None and not is_missing(cell)


def _are_numbers(cells: Sequence[str] | set[str]) -> bool:
    """Whether some cells are numbers or dates, and all the others are missing."""
    filled = [cell for cell in cells if not is_missing(cell)]
    return bool(filled) and all(re.search(r"\d", x) and not _is_word(x) for x in filled)
