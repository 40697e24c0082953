"""Names for labels that a file gives only by position or by a code."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path

from .._wording import listed, quoted
from ..preprocessing import folded
from ._options import File
from ._table import Cell, as_text
from .readers import Text, open_text, records

_FORMS = (
    "--label-names is a file with a name on each line, a table of numbers and names, a JSON list, "
    "a JSON object from positions to names, or names joined by commas."
)
_NAME_TITLE = re.compile(r"(.* )?(name|label|tag|class|category|title)s?")


def read_names(given: File | Sequence[str]) -> dict[str, str]:
    """Each label's name by its code, which is its position from 0 unless a table gives another."""
    if isinstance(given, str | os.PathLike) and os.path.isfile(given):
        name_of = _from_file(open_text(Path(given)))
    elif isinstance(given, str) and "," in given:
        name_of = by_position(given.split(","))
    elif isinstance(given, str | os.PathLike):
        raise ValueError(f"There is no file {quoted(given)}. {_FORMS}")
    else:
        name_of = _from_values(given)
    if not name_of or "" in name_of.values():
        code = next((code for code, name in name_of.items() if not name), 0)
        raise ValueError(f"--label-names has no name for the position {code}. {_FORMS}")
    if repeated := [name for name, count in Counter(name_of.values()).items() if count > 1]:
        raise ValueError(f"--label-names has {listed(repeated)} more than once.")
    return name_of


def by_position(names: Iterable[Cell]) -> dict[str, str]:
    """Names by their positions from 0. Anything that is no name becomes an empty one."""
    texts = [as_text(name) if isinstance(name, str | Real) else "" for name in names]
    return {str(position): text for position, text in enumerate(texts)}


def _from_file(text: Text) -> dict[str, str]:
    content = text.content.strip()
    if ".json" in text.path.suffixes or re.match(r'\{|\[\s*"', content):
        try:
            values = json.loads(content)
        except ValueError as error:
            raise ValueError(f"{text.path} is not JSON: {error}. {_FORMS}") from None
        return _from_values(values)
    if "\n" not in content:
        return by_position(content.split(","))
    if name_of := _from_table(text):
        return name_of
    lines = content.split("\n")
    if _NAME_TITLE.fullmatch(folded(lines[0])) and " " not in lines[0].strip():
        raise ValueError(
            f"{text.path}: {quoted(lines[0])} could be a header or the first name. Remove it, or "
            "give the names as a JSON list."
        )
    return by_position(lines)


def _from_values(values: Cell) -> dict[str, str]:
    """A list of names, or a dictionary between them and their positions."""
    if isinstance(values, Mapping):
        pairs = values.get("id2label", values).items()  # As in a Hugging Face model's config.json.
        name_of = {}
        for key, value in pairs:
            name_of.update({str(value): key} if isinstance(value, int) else {str(key): value})
        return by_position(name_of.get(str(position)) for position in range(len(pairs)))
    if isinstance(values, Iterable) and not isinstance(values, str):
        return by_position(values)
    return {}


def _from_table(text: Text) -> dict[str, str] | None:
    """The names in lines that each have a code too, perhaps under a header. Else None."""
    lines = [line for line in text.lines() if line.strip()]
    for separator in "\t;,|:":
        # Any separator but a tab may be part of a name, so it needs numbers and most lines.
        is_tab = separator == "\t"
        if sum(separator in line for line in lines) > (0 if is_tab else len(lines) / 2):
            found = records(text.path, text.lines(), separator)
            rows = [list(map(as_text, cells)) for _, cells in found]
            rows = [row for row in rows if sum(map(bool, row)) > 1]
            if name_of := _by_code(text.path, rows, needs_numbers=not is_tab):
                return name_of
    # "1 star" is a name, but "0 fruit" starts a count.
    rows = [line.split(maxsplit=1) for line in lines]
    if all(len(row) == 2 for row in rows) and "0" in (row[0] for row in rows[:2]):
        name_of = _by_code(text.path, [[x, as_text(y)] for x, y in rows], needs_numbers=True)
        if name_of and len(set(name_of.values())) == len(name_of):
            return name_of
    return None


def _by_code(path: Path, rows: list[list[str]], needs_numbers: bool) -> dict[str, str] | None:
    """The names by the first column of whole numbers, or else by the first column."""
    if len(rows) < 2:
        return None
    width = min(map(len, rows))
    numbered = [place for place in range(width) if all(row[place].isdecimal() for row in rows[1:])]
    if needs_numbers and not numbered:
        return None
    code = numbered[0] if numbered else 0
    filled = [place for place in range(width) if any(row[place] for row in rows)]
    others = [place for place in filled if place not in (code, *numbered)]
    titled = [place for place in others if _NAME_TITLE.fullmatch(folded(rows[0][place]))]
    has_header = not rows[0][code].isdecimal() if numbered else bool(titled)
    choices = titled if has_header and titled else others
    if len(choices) != 1 or len(set(map(len, rows))) > 1:
        raise ValueError(
            f"It is unclear which column of {path} has the names. Title it name, and put quotes "
            "around a name with a separator."
        )
    body = rows[1:] if has_header else rows
    if numbered:
        body = sorted(body, key=lambda row: int(row[code]))
    name_of = {row[code]: row[choices[0]] for row in body}
    if len(name_of) < len(body):
        raise ValueError(f"{path} gives several names to one number or code.")
    return name_of
