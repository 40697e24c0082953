"""Formats that give each row a line of its own: JSON Lines and fastText."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._wording import quoted
from ._files import Text
from ._table import TEXT, Table, object_cell

_PREFIX = "__label__"
# Numbers stay as they are written, since 250.0 and 250.00 may be two tags.
_DECODER = json.JSONDecoder(parse_float=str, parse_constant=str)


def read_json(text: Text) -> Table:
    """One object per line, or one array of objects. A key that a row lacks is unknown."""
    lines, records = [], []
    is_array = text.first_line().lstrip().startswith("[")
    unit = "row" if is_array else "line"
    for line, record in _array(text) if is_array else _objects(text):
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
    cells = {
        name: np.array([object_cell(record.get(name)) for record in records], TEXT)
        for name in names
    }
    return Table(text.path, names, np.array(lines), cells, unit=unit)


def _array(text: Text) -> Iterator[tuple[int, Any]]:
    return enumerate(_decoded(text, 1, "".join(text.lines())), 1)


def _objects(text: Text) -> Iterator[tuple[int, Any]]:
    for line, content in enumerate(text.lines(), 1):
        if content.strip():
            yield line, _decoded(text, line, content.strip())


def _decoded(text: Text, line: int, content: str) -> Any:
    advice = "The file must have one JSON object on each line, or be one array of objects."
    try:
        return _DECODER.decode(content)
    except json.JSONDecodeError as error:
        place = f"{text.path}, line {line + error.lineno - 1}"
        raise ValueError(f"{place}: {error.msg}. {advice}") from None
    except RecursionError:
        raise ValueError(f"{text.path}, line {line} is nested too deeply. {advice}") from None


def looks_like_fasttext(text: Text) -> bool:
    return any(word.startswith(_PREFIX) for line in text.head() for word in line.split())


def read_fasttext(text: Text) -> Table:
    """The words that start with `__label__` are a line's tags, wherever they stand."""
    lines, texts, tags = [], [], []
    for line, content in enumerate(text.lines(), 1):
        if words := content.split():
            names = [word.removeprefix(_PREFIX) for word in words if word.startswith(_PREFIX)]
            lines.append(line)
            texts.append(" ".join(word for word in words if not word.startswith(_PREFIX)))
            tags.append(object_cell(names) if names else "")
    if not lines:
        raise ValueError(f"{text.path} has no rows.")
    cells = {"text": np.array(texts, TEXT), "labels": np.array(tags, TEXT)}
    return Table(text.path, list(cells), np.array(lines), cells, text=["text"], tags="labels")
