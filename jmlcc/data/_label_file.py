"""Labels that are published in a file of their own, joined to the rows by id or by position."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._wording import counted, listed, quoted, warn
from ..preprocessing import folded, spelling
from ._delimited import records
from ._dialect import GUESSED, Dialect
from ._files import Text, open_text
from ._formats import has_lines_of_cells, read_table
from ._grid import INDEX
from ._label_cells import looks_like_labels
from ._table import TEXT, Table

_TAGS = "labels"
_HEADERS = ("tag", "tags", "label", "labels")


def with_label_file(
    table: Table, path: Path, id: str | None, *, expect_tags: bool = False
) -> Table:
    """The table, with the columns of another file as its labels or its tags.

    One column of just 0 and 1 is a label, unless tags are expected.
    """
    id = table.id if id is None else table.require(id)
    ids = _spelt(table, id) if id else []
    other, key = _label_table(path, table, id, set(ids))
    names = other.labels or [name for name in other.names if name not in (key, INDEX)]
    columns = [np.array(other.strings(name), TEXT) for name in names]
    is_tags = len(names) == 1 and (expect_tags or not looks_like_labels(columns))
    if key:
        columns = _by_id(other, key, ids, columns, is_tags)
    elif len(other.lines) != len(table.lines):
        raise ValueError(
            f"{path} has {counted(len(other.lines), 'row')}, but {table.path} has "
            f"{len(table.lines):,}. Give each row its labels, in the same order, or give both "
            "files a column of ids and name it in --id."
        )
    elif is_tags and ids:
        warn(f"{path} has none of the ids of {table.path}, so its lines were taken in order.")

    if not other.named:
        names = [_TAGS] if is_tags else [f"label {index}" for index in range(len(names))]
    if shared := [name for name in names if name in table.places]:
        raise ValueError(f"{path} and {table.path} both have {listed(shared)}. Rename one.")
    return replace(
        table,
        names=table.names + names,
        cells=table.cells | dict(zip(names, columns, strict=True)),
        labels=[] if is_tags else names,
        tags=names[0] if is_tags else None,
        classes=table.classes | other.classes,
        no_features=[*table.no_features, *table.labels, *filter(None, [table.tags]), *names],
        origins=dict.fromkeys(names, path),
    )


def _label_table(
    path: Path, table: Table, id: str | None, ids: set[str]
) -> tuple[Table, str | None]:
    """The file's table, and its column of ids if it has one."""
    usual, dialect = Dialect(encoding=table.dialect.encoding), GUESSED
    if has_lines_of_cells(path):
        text = open_text(path, usual=usual.encoding)
        if headless := _without_header(text, id, ids, len(table.lines)):
            return headless
        dialect = Dialect(encoding=text.encoding)
    other = read_table(path, dialect, usual)
    key = other.find(id) if id and other.named else None
    if ids and not key:
        first = other.id or other.names[0]
        if not looks_like_labels([other.column(first)]):
            # Pandas' row numbers need not be these ids, even where they could be.
            named = set(_spelt(other, first))
            key = first if (named <= ids if first == INDEX else named & ids) else None
    return other, key


def _without_header(
    text: Text, id: str | None, ids: set[str], n: int
) -> tuple[Table, str | None] | None:
    """Lines of 0 and 1 or of tags, which may differ in length and may start with an id."""
    lines = list(text.lines())
    marks = [mark for mark in "\t;," if any(mark in line for line in text.head())]
    for mark in [*marks, " "]:
        rows = [
            (line, [cell.strip() for cell in cells])
            for line, cells in records(text.path, iter(lines), mark)
            if any(map(str.strip, cells)) and not cells[0].startswith("# ")
        ]
        if not rows:
            raise ValueError(f"{text.path} is empty.")
        numbers, cells = [line for line, _ in rows], [cells for _, cells in rows]
        if id and folded(id) in map(folded, cells[0]):
            return None
        if all(row[1:] and not row[-1] for row in cells):  # Each line ends in a separator.
            cells = [row[:-1] for row in cells]
        is_grid = len(set(map(len, cells))) == 1
        columns = [np.array(each, TEXT) for each in zip(*cells, strict=True)] if is_grid else []
        if columns and looks_like_labels(columns):
            return _table(text, numbers, columns), None
        if spelling(cells[0][0]) in ids and (mark == " " or any(row[1:] for row in cells)):
            firsts = [row[0] for row in cells]
            if not (columns[1:] and looks_like_labels(columns[1:]) and _differ(firsts)):
                columns = [firsts, ["\n".join(row[1:]).strip() for row in cells]]
            return _table(text, numbers, columns), "column 1"
        if columns and looks_like_labels([column[1:] for column in columns]):
            return None
    if ids and any(spelling(re.split("[,;\t ]", line)[0].strip('"')) in ids for line in lines[1:3]):
        return None  # A header, above lines that start with their ids.
    return _lines_of_tags(text, lines, n)


def _lines_of_tags(text: Text, lines: list[str], n: int) -> tuple[Table, None] | None:
    """A line with nothing on it is a row without tags, unless there are rows enough without it."""
    start = int(lines[0].strip().lower() in _HEADERS)
    every = dict(enumerate(lines[start:], 1 + start))
    for rows in {line: tags for line, tags in every.items() if tags.strip()}, every:
        if len(rows) == n:
            return _table(text, list(rows), [list(rows.values())]), None
    return None


def _table(text: Text, lines: list[int], columns: Sequence[Sequence[str] | np.ndarray]) -> Table:
    cells = {f"column {place}": np.array(each, TEXT) for place, each in enumerate(columns, 1)}
    return Table(text.path, list(cells), np.array(lines), cells, named=False)


def _by_id(
    other: Table, key: str, ids: list[str], columns: list[np.ndarray], is_tags: bool
) -> list[np.ndarray]:
    """The columns in the order of `ids`. A row that the file does not name is unknown."""
    rows: dict[str, list[int]] = {each: [] for each in ids}
    for row, each in enumerate(_spelt(other, key)):
        if each not in rows:
            raise other.error(row, key, f"no row has the id {quoted(each)}.")
        if rows[each] and not is_tags:
            raise other.error(row, key, f"the id {quoted(each)} is used twice.")
        rows[each].append(row)
    return [
        np.array(["\n".join(column[rows[each]]) if rows[each] else "?" for each in ids], TEXT)
        for column in columns
    ]


def _spelt(table: Table, name: str) -> list[str]:
    return list(map(spelling, table.strings(name)))


def _differ(values: list[str]) -> bool:
    return len(set(values)) == len(values)
