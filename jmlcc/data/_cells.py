"""What cells mean, as people type them: numbers, prices and missing values."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

import numpy as np
from jaxtyping import Float

from .._wording import listed, quoted
from ..preprocessing import LARGEST
from ._table import TEXT, Table

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = ("", "?", "na", "n/a", "nan", "null", "none", *SPREADSHEET_ERRORS)
_FEW_CATEGORIES = 20
WORDS = {
    **dict.fromkeys(("yes", "y", "true", "t"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f"), 0.0),
    **dict.fromkeys(MISSING, np.nan),
}
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMAL_MARK = {
    ".": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?(e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?"),
}
_CURRENCY = "(?:[a-z]{1,2}(?=\\$))?[$¢-¥฿\u20a0-\u20c0]"
_UNIT_BEFORE = re.compile(rf"([+-]?)\s*({_CURRENCY})\s*(.*\d.*)")
_UNIT_AFTER = re.compile(rf"(.*\d[.,]?)\s*({_CURRENCY}|%)")


def decimal_mark(table: Table, names: Iterable[str]) -> str | None:
    """The mark that some columns use for decimals, or None if nothing settles it."""
    if table.dialect.decimal:
        return table.dialect.decimal
    columns = textual(table, names)
    may_be_comma = table.expects_commas or table.usual_decimal == ","
    if not may_be_comma and not any(_with_mark(column, ",").size for column in columns):
        return "."
    return settled_mark(table, names) or table.usual_decimal


def settled_mark(table: Table, names: Iterable[str]) -> str | None:
    """The decimal mark of the first number that can be read in only one way."""
    columns = textual(table, names)
    for column in (_with_mark(column, mark) for mark in ",." for column in columns):
        for text in column:
            text = _without_unit(_tidy(text))[0]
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
    is_stated = mark == (table.dialect.decimal or table.usual_decimal)
    parse = cache(lambda text: _number(text, mark, is_stated, advice))
    values, units = np.empty(len(column)), {}
    for row, text in enumerate(column):
        try:
            values[row], unit = parse(text)
        except ValueError as error:
            raise table.error(row, name, str(error)) from None
        if unit not in units and abs(values[row]) > 0:
            units[unit] = text
            # A price may lack its sign, but 5 beside 5% could be either 5% or 500%.
            if len(units) > 1 + ("" in units and "%" not in units):
                problem = f"{listed(units.values())} are in different units. Write them alike."
                raise table.error(row, name, problem)
    return values


def feature_numbers(table: Table, name: str, mark: str | None) -> Float[np.ndarray, " n"]:
    values = numbers(table, name, mark, "Name the column in --categorical, --text or --ignore.")
    for row in np.flatnonzero(np.abs(values) > LARGEST):
        problem = f"{values[row]} is infinite or too large. Leave the cell empty if it is unknown."
        raise table.error(row, name, problem)
    return values


def holds_categories(table: Table, name: str) -> bool:
    """Whether a column is plainly categorical: words that repeat, and nothing like a number."""
    if name not in table.cells or table.cells[name].dtype != TEXT:
        return False
    if any(re.match(r"\W*\d", text) for text in table.cells[name]):
        return False
    counts = Counter(text for text in table.strings(name) if text.lower() not in MISSING)
    # Names and free text repeat too, but only now and then.
    repeats = len(counts) < counts.total() and len(counts) <= max(
        _FEW_CATEGORIES, counts.total() / 2
    )
    return repeats and not all(text.lower() in WORDS for text in counts)


def textual(table: Table, names: Iterable[str]) -> list[np.ndarray]:
    """Those of some columns that the file holds as text."""
    columns = [table.cells[name] for name in names if name in table.cells]
    return [column for column in columns if column.dtype == TEXT]


def _with_mark(column: np.ndarray, mark: str) -> np.ndarray:
    return column[np.strings.find(column, mark) >= 0]


def _tidy(text: str) -> str:
    return _SPACED_THOUSANDS.sub("", text.strip().lower().replace("−", "-"))


def _without_unit(text: str) -> tuple[str, str]:
    """A number, and its currency sign or percent sign. Accountants put a loss in brackets."""
    sign, inside = ("-", text[1:-1]) if text[:1] + text[-1:] == "()" else ("", text)
    if price := _UNIT_BEFORE.fullmatch(inside):
        return sign + price[1] + price[3], price[2]
    if amount := _UNIT_AFTER.fullmatch(inside):
        return sign + amount[1], amount[2]
    return text, ""


def _number(cell: str, mark: str | None, is_stated: bool, advice: str) -> tuple[float, str]:
    text = _tidy(cell)
    if text in WORDS:
        return WORDS[text], ""
    text, unit = _without_unit(text)
    is_sure = mark == "." or (mark and (is_stated or mark in text))
    if not is_sure and _EITHER_WAY.fullmatch(text):
        raise ValueError(
            f"{quoted(cell)} could be a decimal or a number in the thousands. "
            'Name the decimal mark in --decimal: "." or ",".'
        )
    if mark and _WITH_DECIMAL_MARK[mark].fullmatch(text):
        text = text.replace(",", "") if mark == "." else text.replace(".", "").replace(",", ".")
    try:
        return float(text) / (100 if unit == "%" else 1), unit
    except ValueError:
        raise ValueError(f"{quoted(cell.strip())} is not a number. {advice}") from None
