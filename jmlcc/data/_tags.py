"""A column of tags, in the ways that people join them: separators, lists, records and brackets."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from .._wording import listed, quoted, warn
from ._cells import SPREADSHEET_ERRORS, WORDS
from ._table import Table

Tags: TypeAlias = dict[str, float]
"""What a cell says of each tag that it names: 1, or else 0 for absent or NaN for unknown."""

_SEPARATORS = "|;,"
_RARER_SEPARATORS = " /+&#:、，；"
_NAME_KEYS = ("name", "label", "tag", "title")
_LIST = re.compile(r"\[.*\]|\{.*\}|c?\((|['\"].*)\)|c\(.*\)|set\(\)|character\(0\)", re.DOTALL)
_SURELY_A_LIST = re.compile(r"""(c|set)?[\[({]\s*[\])}'"{]|character""")
_RECORDS = re.compile(r"""(\[\s*)?\{\s*(['"].*?['"]|\d+)\s*:""")
_ANGLED = re.compile(r"(<[^<>]+>\s*)+")
_QUOTED_TAG = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\.)*)\1""")


def guess_separators(table: Table, name: str, known: Collection[str] = ()) -> list[str]:
    """What joins the tags of a column, with a warning if something else might.

    A cell that is, in lower case, one of the `known` tags is no evidence.
    """
    cells = _filled(table.strings(name))
    joined = {cell for cell in cells - _structured(cells) if cell.casefold() not in known}
    found = [mark for mark in _SEPARATORS if any(mark in cell for cell in joined)]
    tags = {tag for cell in joined for tag in _split(cell, found[:1])}
    place = f"{table.path}, column {quoted(name)}"
    if others := found[1:]:
        both = f"{place} has the separators {listed(found)}"
        pieces = {piece.casefold() for tag in tags for piece in _split(tag, others)}
        if pieces <= {*map(str.casefold, tags), *known}:
            warn(f"{both}, and was split at each. Give --tag-separator to choose.")
            return found
        warn(f"{both}, and was split at the first only. Give --tag-separator for each one meant.")
        return found[:1]

    for mark in _RARER_SEPARATORS:
        pieces = Counter(piece for tag in tags for piece in set(_split(tag, [mark])))
        recurring = [tag for tag in tags if any(pieces[each] > 1 for each in _split(tag, [mark]))]
        compounds = sorted(tag for tag in recurring if _split(tag, [mark])[1:])
        if compounds and (not found or len(pieces) < len(tags)):
            warn(
                f"{place}: {quoted(compounds[0])} is read as one tag. If it is several, give "
                f'--tag-separator "{mark}" (tag_separator= in Python).'
            )
            break
    return found


def tag_rows(
    table: Table,
    name: str,
    separators: Sequence[str],
    *,
    known: Collection[str] = (),
    empty_is_unknown: bool = False,
) -> list[Tags | None]:
    """Each row's tags as they are spelt, or None where they are unknown."""
    cells = table.strings(name)
    filled = _filled(cells)
    structured = _structured(filled)
    values: dict[str, Any] = {}
    for row, cell in enumerate(cells):
        if cell in values or cell not in filled:
            continue
        if cell.casefold() in known:
            values[cell] = [cell]
        elif cell not in structured:
            values[cell] = _split(cell, separators)
        else:
            try:
                values[cell] = _items(cell, separators)
            except (ValueError, SyntaxError, TypeError, RecursionError) as error:
                problem = f"cannot read tags from {quoted(cell)}: {getattr(error, 'msg', error)}."
                raise table.error(row, name, problem) from None

    tags = _meanings(values, f"{table.path}, column {quoted(name)}")
    if not empty_is_unknown:
        tags[""] = {}
    return [tags.get(cell) for cell in cells]


def _filled(cells: list[str]) -> set[str]:
    return {cell for cell in set(cells) if cell.lower() not in ("", "?", *SPREADSHEET_ERRORS)}


def _structured(cells: set[str]) -> set[str]:
    """The cells that are lists. Among plain tags, `[deleted]` is a tag, but `['a']` is a list."""
    lists = {cell for cell in cells if _LIST.fullmatch(cell) or _ANGLED.fullmatch(cell)}
    is_angled = any("><" in cell for cell in lists)
    if lists == cells:
        return lists
    return {cell for cell in lists if _SURELY_A_LIST.match(cell) or (is_angled and cell[0] == "<")}


def _split(cell: str, separators: Sequence[str]) -> list[str]:
    for mark in separators:
        cell = cell.replace(mark, "\n")
    return [tag.strip() for tag in cell.split("\n") if tag.strip()]


def _items(cell: str, separators: Sequence[str]) -> list[str] | dict[str, Any]:
    """The items of a list, tuple, set, array or dictionary, as Python, JSON or R prints it."""
    if cell[0] == "<":
        return _split(cell, "<>")
    if _RECORDS.match(cell):
        try:
            value = json.loads(cell)
        except ValueError:
            value = ast.literal_eval(re.sub(r"(?<=: )nan(?=[,}])", "None", cell))
        if isinstance(value, dict):
            return {str(key).strip(): each for key, each in value.items()}
        return list(map(_name_in, value))
    if items := _QUOTED_TAG.findall(cell):
        return _split("\n".join(_unescaped(item) for _, item in items), ())
    inside = "" if cell == "character(0)" else cell.lstrip("cset")[1:-1]
    if re.fullmatch(r"[\d.\s]*", inside):
        return inside.split()
    return _split(re.sub(r"\]\s*[|;,]?\s*\[", ",", inside), [",", *separators])


def _unescaped(text: str) -> str:
    text = re.sub(r"(\\u[0-9a-fA-F]{4})+", lambda run: json.loads(f'"{run[0]}"'), text)
    return re.sub(r"""\\(['"\\/])""", r"\1", text)


def _name_in(record: Any) -> str:
    if not isinstance(record, dict):
        return str(record).strip()
    fields = {str(key).lower(): value for key, value in record.items()}
    names = [fields[key] for key in _NAME_KEYS if fields.get(key) is not None]
    words = [value for value in fields.values() if isinstance(value, str) or len(fields) == 1]
    if not names and len(words) != 1:
        raise ValueError(f"a record needs one of the keys {listed(_NAME_KEYS)}")
    return str((names or words)[0]).strip()


def _meanings(values: dict[str, Any], place: str) -> dict[str, Tags]:
    """Items are tags, unless every cell is a row of 0 and 1: by position, or by the same keys."""
    rows = list(values.values())
    if all(isinstance(row, list) for row in rows):
        is_vector = len(set(map(len, rows))) == 1 and any(len(set(row)) < len(row) for row in rows)
        if is_vector and all(re.fullmatch(r"[01](\.0*)?", item) for row in rows for item in row):
            return {
                cell: {str(position): float(item) for position, item in enumerate(row)}
                for cell, row in values.items()
            }
    records = {cell: row for cell, row in values.items() if isinstance(row, dict)}
    tags = {cell: dict.fromkeys(row, 1.0) for cell, row in values.items()}
    flags: dict[str, Any] = {
        cell: {key: _flag(each) for key, each in row.items()} for cell, row in records.items()
    }
    marks = {flag for row in flags.values() for flag in row.values()}
    same_keys = len(set(map(frozenset, records.values()))) == 1
    if same_keys and None not in marks:
        return tags | flags
    if (same_keys and len(records) > 1) or 0 in marks:
        warn(
            f"{place}: each key is read as a tag, whatever its value. For the values to count, "
            "give every row the same keys, with 0 or 1 for each."
        )
    return tags


def _flag(value: Any) -> float | None:
    text = str(value).lower()
    return WORDS.get(text, {"1": 1.0, "0": 0.0, "-1": 0.0}.get(text.removesuffix(".0")))
