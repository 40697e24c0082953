"""From the rows of cells under a header to a table."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..._wording import counted, quoted
from .._table import INDEX, TEXT, Cell, Table, as_text
from ._header import Header, Record

SAMPLE_SIZE = 200

_CELLS_PER_BLOCK = 100_000
_SUMMARIES = ("total", "totals", "grand total", "sum")


def first_records(path: Path, records: Iterator[Record]) -> list[Record]:
    """Enough to find the header in, from the first that is not empty."""
    if sample := list(islice(dropwhile(lambda each: _is_blank(each[1]), records), SAMPLE_SIZE)):
        return sample
    raise ValueError(f"{path} is empty.")


def tabulate(
    path: Path, header: Header, records: Iterable[Record], unit: str, dtype: DTypeLike = TEXT
) -> Table:
    """The table of some records, without the empty ones."""
    width = len(header.titles)
    lines = array("q")
    blank_lines = []
    repeated = [cells for _, cells in header.rows]  # Files joined end to end repeat their header.

    def rows() -> Iterator[Sequence[Cell]]:
        for line, cells in records:
            if not (cells and str(cells[0]).strip()) and _is_blank(cells):
                if len(cells) == width:
                    blank_lines.append(line)
            elif len(cells) != width:
                raise ValueError(
                    f"{path}, {unit} {line} has {counted(len(cells), 'field')}, but the table "
                    f"has {counted(width, 'column')}. Put quotes around a value with a separator, "
                    "or give --sep if the columns are split wrongly. If the last column's tags "
                    "run on, name that separator in --tag-separator too."
                )
            elif cells not in repeated:
                lines.append(line)
                yield cells

    columns = to_columns(rows(), width, dtype)
    if not lines:
        raise ValueError(f"{path} has a header but no rows.")
    gaps = [line for line in blank_lines if line < lines[-1]]
    return named_table(path, header, np.array(lines), columns, unit, gaps)


def named_table(
    path: Path,
    header: Header,
    lines: np.ndarray,
    columns: list[np.ndarray],
    unit: str,
    blank_lines: list[int],
) -> Table:
    """Columns without a title are named by position, and are no features if they are empty."""
    titles = header.titles
    names = []
    empty = []
    unreadable = {}
    counts = Counter(titles)
    for number, (title, column) in enumerate(zip(titles, columns, strict=True), 1):
        name = title or f"column {number}"
        if not title and _is_blank(column):
            empty.append(name)
        elif not title and header.rows and len(names) == len(empty):
            name = INDEX
        elif not title and header.rows:
            problem = "has values but no name. Name it in the header, give --header-rows"
            unreadable[name] = f"{quoted(name)} {problem}"
        elif title and counts[title] > 1:
            name = f"{title} (column {number})" if title in unreadable else title
            unreadable[name] = f"there are several columns named {quoted(title)}. Rename them"
        names.append(name)
    leading = next(column for name, column in zip(names, columns, strict=True) if name not in empty)
    if as_text(leading[-1]).strip(" :").lower() in _SUMMARIES and leading[-1] not in leading[:-1]:
        raise ValueError(f"{path}, {unit} {lines[-1]} looks like a row of totals. Remove it.")
    return Table(
        path,
        names,
        lines,
        dict(zip(names, columns, strict=True)),
        no_features=empty,
        unreadable=unreadable,
        dialect=header.dialect,
        named=bool(header.rows),
        blank_lines=blank_lines,
        unit=unit,
    )


def to_columns(
    rows: Iterator[Sequence[Cell]], width: int, dtype: DTypeLike = TEXT
) -> list[np.ndarray]:
    """Turn rows into columns, a block at a time so that few Python strings exist at once."""
    blocks = [np.empty((width, 0), dtype)]
    while block := list(islice(rows, 1 + _CELLS_PER_BLOCK // width)):
        blocks.append(np.array(block, dtype).T)
    return [np.concatenate([block[place] for block in blocks]) for place in range(width)]


def _is_blank(cells: Iterable[Cell]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in cells)
