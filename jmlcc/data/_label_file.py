"""Labels that are published in a file of their own, joined to the rows by id or by position."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

import numpy as np

from .._wording import counted, listed, quoted
from ..preprocessing import folded, spelling
from ._dialect import GUESSED, Dialect, unescaped
from ._label_columns import looks_like_labels
from ._paths import with_paths
from ._table import INDEX, Cell, Several, Table, objects
from .readers import DELIMITED, Hints, Text, format_by_suffix, open_text, read_table, records

_HEADERS = ("tag", "tags", "label", "labels")


def with_label_file(
    table: Table, path: Path, id: str | None, hints: Hints, expect_tags: bool
) -> Table:
    """The table, with the columns of another file as its labels or its tags.

    One column of just 0 and 1 is a label, unless tags are expected.
    """
    ids = _spelt(table, table.require(id)) if id else []
    other, key = _label_table(path, table, id, set(ids), hints)
    names = other.labels or [x for x in other.names if x not in (key, INDEX, *other.no_features)]
    columns = list(map(other.column, names))
    is_tags = len(names) == 1 and (expect_tags or not looks_like_labels(columns[0]))
    if key:
        columns = _by_id(other, key, ids, columns, is_tags)
    elif len(other.lines) != len(table.lines):
        raise ValueError(
            f"{path} has {counted(len(other.lines), 'row')}, but {table.path} has "
            f"{len(table.lines):,}. Give each row its labels, in the same order, or give both "
            "files a column of ids and name it in --id."
        )
    if not other.named:
        names = ["labels"] if is_tags else [f"label {index}" for index in range(len(names))]
    if shared := [name for name in names if name in table.places]:
        raise ValueError(f"{path} and {table.path} both have {listed(shared)}. Rename one.")
    return replace(
        table.with_columns(dict(zip(names, columns, strict=True))),
        labels=[] if is_tags else names,
        tags=names[0] if is_tags else None,
        classes=table.classes | other.classes,
        code_names=table.code_names | other.code_names,
        no_features=[*table.no_features, *table.labels, *filter(None, [table.tags]), *names],
        origins=dict.fromkeys(names, path),
    )


def _label_table(
    path: Path, table: Table, id: str | None, ids: set[str], hints: Hints
) -> tuple[Table, str | None]:
    """The file's table, and its column of ids if it has one."""
    dialect = GUESSED
    if path.is_file() and format_by_suffix(path) in (None, DELIMITED):
        text = open_text(path, usual=table.dialect.encoding)
        if headless := _without_header(text, id, ids, len(table.lines)):
            return headless
        dialect = Dialect(encoding=text.encoding)
    other = with_paths(read_table(path, dialect, hints), hints.names)
    key = other.find(id) if id and other.named else None
    if ids and not key and not looks_like_labels(other.column(first := other.id or other.names[0])):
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
        rows = {
            line: [str(cell).strip() for cell in cells]
            for line, cells in records(text.path, iter(lines), mark)
            if "".join(map(str, cells)).strip() and not str(cells[0]).startswith("# ")
        }
        below_title = dict(dropwhile(lambda x: not (any(x[1][1:]) or x[1][0] in ids), rows.items()))
        if mark != " " and any(row[0] in ids for row in list(below_title.values())[:1]):
            rows = below_title
        cells = list(rows.values())
        if not rows or (id and folded(id) in map(folded, cells[0])):
            return None
        if all(row[1:] and not row[-1] for row in cells):  # Each line ends in a separator.
            cells = [row[:-1] for row in cells]
        columns = list(zip(*cells, strict=True)) if len(set(map(len, cells))) == 1 else []
        if columns and _are_labels(columns):
            return _table(text, list(rows), columns), None
        firsts = [row[0] for row in cells]
        is_unique = len(set(firsts)) == len(firsts)
        has_ids = ids.intersection(map(spelling, firsts[:3])) and (
            mark == " " or any(x[1:] for x in cells)
        )
        if has_ids and spelling(firsts[0]) not in ids and not _starts_with_id(cells[0]):
            return None  # A header, above lines that start with their ids.
        if has_ids:
            if not (columns[1:] and _are_labels(columns[1:]) and is_unique):
                columns = [firsts, ["\n".join(row[1:]) for row in cells]]
            return _table(text, list(rows), columns), "column 1"
        if columns and _are_labels([column[1:] for column in columns]):
            return None
        if is_unique and len(cells) == n > 2 and all(map(_starts_with_id, cells)):
            raise ValueError(
                f"The lines of {text.path} seem to start with ids, such as {quoted(firsts[0])}, "
                "that no row has. Name the rows' ids in --id, or join plain tags by |."
            )
    # A line with nothing on it is a row without tags, unless there are rows enough without it.
    start = int(lines[0].strip().lower() in _HEADERS)
    every = dict(enumerate(lines[start:], 1 + start))
    for tags in {line: each for line, each in every.items() if each.strip()}, every:
        if len(tags) == n:
            return _table(text, list(tags), [list(tags.values())]), None
    return None


def _starts_with_id(cells: list[str]) -> bool:
    return len(cells) > 1 and re.search(r"\d", cells[0]) is not None


def _are_labels(columns: Sequence[Sequence[str]]) -> bool:
    return all(looks_like_labels(set(column)) for column in columns)


def _table(text: Text, lines: list[int], columns: Sequence[Sequence[Cell]]) -> Table:
    cells = {f"column {place}": objects(each) for place, each in enumerate(columns, 1)}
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

    def joined(cells: list[Cell]) -> Cell:
        if len(cells) > 1:
            return Several(cells)
        return cells[0] if cells else "?"

    return [objects(joined(column[rows[each]].tolist()) for each in ids) for column in columns]


def _spelt(table: Table, name: str) -> list[str]:
    return [spelling(unescaped(text)) for text in table.strings(name)]
