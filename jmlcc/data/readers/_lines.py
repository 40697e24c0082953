"""Formats that give each row a line of its own: JSON Lines and fastText."""

import json
from collections.abc import Iterator

import numpy as np

from ..._wording import quoted
from .._table import Cell, Table, objects
from ._files import Text

_PREFIX = "__label__"


def read_json(text: Text) -> Table:
    """One object per line, or one array of objects. A key that a row lacks is null."""
    lines = []
    records = []
    is_array = text.content.lstrip().startswith("[")
    unit = "row" if is_array else "line"
    for line, record in _values(text, is_array):
        if not isinstance(record, dict):
            raise ValueError(
                f"{text.path}, {unit} {line}: {quoted(record)} is not an object. "
                'Each row must look like {"text": "...", "tags": ["a", "b"]}.'
            )
        lines.append(line)
        records.append(record)
    names = list(dict.fromkeys(name for record in records for name in record))
    if not names:
        raise ValueError(f"{text.path} has no rows.")
    cells = {name: objects(record.get(name) for record in records) for name in names}
    return Table(text.path, names, np.array(lines), cells, unit=unit)


def _values(text: Text, is_array: bool) -> Iterator[tuple[int, Cell]]:
    if is_array and isinstance(rows := _decoded(text, 1, text.content), list):
        return enumerate(rows, 1)
    lines = enumerate(map(str.strip, text.lines()), 1)
    return ((line, _decoded(text, line, content)) for line, content in lines if content)


def _decoded(text: Text, line: int, content: str) -> Cell:
    advice = "The file must have one JSON object on each line, or be one array of objects."
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        place = f"{text.path}, line {line + error.lineno - 1}"
        raise ValueError(f"{place}: {error.msg}. {advice}") from None
    except RecursionError:
        raise ValueError(f"{text.path}, line {line} is nested too deeply. {advice}") from None


def looks_like_fasttext(text: Text) -> bool:
    return any(word.startswith(_PREFIX) for line in text.head() for word in line.split())


def read_fasttext(text: Text) -> Table:
    """The words that start with `__label__` are a line's tags, wherever they stand."""
    lines = []
    texts = []
    tags = []
    for line, content in enumerate(text.lines(), 1):
        if words := content.split():
            names = [word.removeprefix(_PREFIX) for word in words if word.startswith(_PREFIX)]
            lines.append(line)
            texts.append(" ".join(word for word in words if not word.startswith(_PREFIX)))
            tags.append(names or "")
    if not lines:
        raise ValueError(f"{text.path} has no rows.")
    cells = {"text": objects(texts), "labels": objects(tags)}
    return Table(text.path, list(cells), np.array(lines), cells, text=["text"], tags="labels")
