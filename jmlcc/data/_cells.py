"""What cells mean, as people type them: numbers, labels and lists of tags."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

import numpy as np
from jaxtyping import Float

from ._encoding import LARGEST
from ._labels import first_invalid
from ._table import TEXT, Table
from ._vocabularies import spelling
from ._wording import quoted

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
_MISSING = ("", "?", "na", "n/a", "nan", "null", "none", *_SPREADSHEET_ERRORS)
_FEW_CATEGORIES = 20
_WORDS = {
    **dict.fromkeys(("yes", "y", "true", "t"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f"), 0.0),
    **dict.fromkeys(_MISSING, np.nan),
}
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMAL_MARK = {
    ".": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?(e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?"),
}
_BRACKETED = re.compile(r"\[.*\]|\{.*\}|\((|['\"].*)\)|set\(\)", re.DOTALL)
_QUOTED_TAG = re.compile(r"""(['"])((?:(?!\1)[^\\]|\\.)*)\1""")


def decimal_mark(table: Table, names: Iterable[str]) -> str | None:
    """The mark that some columns use for decimals, or None if no number settles it."""
    columns = [table.cells[name] for name in names if name in table.cells]
    columns = [column for column in columns if column.dtype == TEXT]
    if not table.expects_commas and not any(_with_mark(column, ",").size for column in columns):
        return "."
    for column in (_with_mark(column, mark) for mark in ",." for column in columns):
        for text in map(_tidy, column):
            marks = [mark for mark, form in _WITH_DECIMAL_MARK.items() if form.fullmatch(text)]
            if len(marks) == 1:
                return marks[0]
    return None


def numbers(table: Table, name: str, mark: str | None, advice: str) -> Float[np.ndarray, " n"]:
    """A column as floats: yes is 1, no is 0, and a missing value is NaN."""
    column = table.column(name)
    if column.dtype != TEXT:
        return column
    if mark == ".":
        try:
            return column.astype(float)
        except ValueError:
            pass  # Some cell is not a plain number, so each needs a closer look.
    parse = cache(lambda text: _number(text, mark, advice))
    values = np.empty(len(column))
    for row, text in enumerate(column):
        try:
            values[row] = parse(text)
        except ValueError as error:
            raise table.error(row, name, str(error)) from None
    return values


def feature_numbers(table: Table, name: str, mark: str | None) -> Float[np.ndarray, " n"]:
    values = numbers(table, name, mark, "Name the column in --categorical, --text or --ignore.")
    for row in np.flatnonzero(np.abs(values) > LARGEST):
        problem = f"{values[row]} is infinite or too large. Leave the cell empty if it is unknown."
        raise table.error(row, name, problem)
    return values


def label_matrix(table: Table, names: list[str]) -> Float[np.ndarray, "n d"]:
    advice = "A label is 0 or 1, no or yes, or -1 or +1, and ? or empty if it is unknown."
    mark = decimal_mark(table, names)
    Y = np.empty((len(table.lines), len(names)))
    for place, name in enumerate(names):
        Y[:, place] = numbers(table, name, mark, advice)
    if invalid := first_invalid(Y):
        row, place, problem = invalid
        raise table.error(row, names[place], f"{problem}. {advice}")
    return np.maximum(Y, 0, out=Y)


def holds_categories(table: Table, name: str) -> bool:
    """Whether a column is plainly categorical: words that repeat, and nothing like a number."""
    if name not in table.cells or table.cells[name].dtype != TEXT:
        return False
    if any(re.match(r"\W*\d", text) for text in table.cells[name]):
        return False
    counts = Counter(text for text in table.strings(name) if text.lower() not in _MISSING)
    # Names and free text repeat too, but only now and then.
    repeats = len(counts) < counts.total() and len(counts) <= max(
        _FEW_CATEGORIES, counts.total() / 2
    )
    return repeats and not all(text.lower() in _WORDS for text in counts)


def tag_sets(table: Table, name: str, *, empty_is_unknown: bool) -> list[list[str] | None]:
    """Each row's tags as they are spelt, or None where they are unknown."""
    cells = table.strings(name)
    unknown = ("?", "") if empty_is_unknown else ("?",)
    filled = {cell for cell in cells if cell not in ("", "?")}
    if all(map(_BRACKETED.fullmatch, filled)):
        split = _split_list
    else:
        separator = next((mark for mark in "|;," if any(mark in cell for cell in filled)), "|")
        split = re.compile(f"[{separator}\n]").split
    return [
        None if cell in unknown else [spelling(tag) for tag in split(cell) if tag.strip()]
        for cell in cells
    ]


def _split_list(cell: str) -> list[str]:
    """The items of a list, tuple, set or array, as Python, JSON or NumPy prints it."""
    if items := _QUOTED_TAG.findall(cell):
        return [re.sub(r"""\\(['"\\])""", r"\1", item) for _, item in items]
    inside = cell.removeprefix("set")[1:-1]
    return inside.split(None if re.fullmatch(r"[\d\s]*", inside) else ",")


def _with_mark(column: np.ndarray, mark: str) -> np.ndarray:
    return column[np.strings.find(column, mark) >= 0]


def _tidy(text: str) -> str:
    return _SPACED_THOUSANDS.sub("", text.strip().lower().replace("−", "-"))


def _number(cell: str, mark: str | None, advice: str) -> float:
    text = _tidy(cell)
    if text in _WORDS:
        return _WORDS[text]
    if mark != "." and _EITHER_WAY.fullmatch(text) and (mark or "?") not in text:
        raise ValueError(
            f"{quoted(cell)} could be a decimal or a number in the thousands. "
            "Save the file without thousands separators, and with one decimal mark."
        )
    if mark and _WITH_DECIMAL_MARK[mark].fullmatch(text):
        text = text.replace(",", "") if mark == "." else text.replace(".", "").replace(",", ".")
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{quoted(cell.strip())} is not a number. {advice}") from None
