"""Cells as numbers: typed ones as they are, and text as people write numbers and prices."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import time, timedelta
from decimal import Decimal
from numbers import Real

import numpy as np
from jaxtyping import Float

from .._wording import quoted
from ..preprocessing import MISSING, is_missing, is_null
from ._table import Cell, Table

WORDS = {
    **dict.fromkeys(("yes", "y", "true", "t", "checked", "selected"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f", "unchecked", "not selected"), 0.0),
    **dict.fromkeys(MISSING, np.nan),
}
DAYS = "days"
"""The unit of durations."""

_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMAL_MARK = {
    ".": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?(e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?"),
}
_CURRENCY = "(?:[a-z]{1,2}(?=\\$))?[$¢-¥฿\u20a0-\u20c0]"
_UNIT_BEFORE = re.compile(rf"([+-]?)\s*({_CURRENCY})\s*(.*\d.*)")
_UNIT_AFTER = re.compile(rf"(.*\d[.,]?)\s*({_CURRENCY}|%)")


def decimal_mark(table: Table, names: list[str]) -> str | None:
    """The mark that some columns use for decimals, or None if nothing settles it."""
    if table.dialect.decimal:
        return table.dialect.decimal
    may_be_comma = table.dialect.sep == ";" or any(_texts_with(",", table, names))
    return settled_mark(table, names) if may_be_comma else "."


def settled_mark(table: Table, names: list[str]) -> str | None:
    """The decimal mark of the first number that can be read in only one way."""
    for text in (text for mark in ",." for text in _texts_with(mark, table, names)):
        text = _without_unit(_tidy(text))[0]
        marks = [mark for mark, form in _WITH_DECIMAL_MARK.items() if form.fullmatch(text)]
        if len(marks) == 1:
            return marks[0]
    return None


def unit_of(column: np.ndarray) -> str:
    """`DAYS`, or the percent or currency sign of a column's first value other than 0, or ""."""
    if column.dtype.kind not in "OT":
        return DAYS * (column.dtype.kind == "m")
    first = next((cell for cell in column if not is_missing(cell) and str(cell).strip("0.,")), "")
    return DAYS if isinstance(first, timedelta | time) else _without_unit(_tidy(str(first)))[1]


def numbers(
    table: Table, name: str, mark: str | None, advice: str, unit: str = ""
) -> Float[np.ndarray, " n"]:
    """A column as floats, all in one `unit`: yes is 1, no is 0, and a missing value is NaN."""
    column = table.column(name)
    is_stated = mark == table.dialect.decimal
    if column.dtype.kind == "m" and unit == DAYS:
        return column / np.timedelta64(1, "D")
    has_commas = (
        column.dtype.kind == "T" and mark == "," and not any(_texts_with(".", table, [name]))
    )
    is_plain = column.dtype.kind in "biuf" or (column.dtype.kind == "T" and mark == ".")
    if (is_plain or has_commas) and unit not in ("%", DAYS):
        with suppress(ValueError):  # Some text is not a plain number, so each needs a closer look.
            return np.asarray(np.strings.replace(column, ",", ".") if has_commas else column, float)

    def parse(cell: Cell) -> float:
        nonlocal unit
        value, own = _number(cell, mark, is_stated, advice)
        if own != unit and abs(value) > 0:
            # A price may lack its sign, but 5 beside 5% could be either 5% or 500%.
            if (own and unit) or {own, unit} & {"%", DAYS}:
                usual = f"are in {unit}" if unit else "have none"
                raise ValueError(
                    f"{quoted(cell)} is in another unit than the column's first values, which "
                    f"{usual}. Write them alike."
                )
            unit = own or unit
        return value

    return table.parse(name, parse).astype(float)


def _texts_with(mark: str, table: Table, names: Iterable[str]) -> Iterator[str]:
    for column in (table.cells[name] for name in names if name in table.cells):
        if column.dtype.kind == "T":
            yield from column[np.strings.find(column, mark) >= 0]
        elif column.dtype.kind == "O":
            yield from (cell for cell in column if isinstance(cell, str) and mark in cell)


def _tidy(text: str) -> str:
    return _SPACED_THOUSANDS.sub("", text.strip().lower().replace("−", "-"))


def _without_unit(text: str) -> tuple[str, str]:
    """A number, and its currency sign or percent sign. Accountants put a loss in brackets."""
    is_loss = text.startswith("(") and text.endswith(")")
    sign = "-" if is_loss else ""
    inside = text[1:-1] if is_loss else text
    if price := _UNIT_BEFORE.fullmatch(inside):
        return sign + price[1] + price[3], price[2]
    if amount := _UNIT_AFTER.fullmatch(inside):
        return sign + amount[1], amount[2]
    return text, ""


def _number(cell: Cell, mark: str | None, is_stated: bool, advice: str) -> tuple[float, str]:
    """A cell's value and unit."""
    if isinstance(cell, str):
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
        with suppress(ValueError):
            return float(text) / (100 if unit == "%" else 1), unit
    elif isinstance(cell, Real | Decimal | np.bool_):
        return float(cell), ""
    elif is_null(cell) or (isinstance(cell, list | dict | np.ndarray) and len(cell) == 0):
        return np.nan, ""
    elif isinstance(cell, timedelta):
        return cell / timedelta(days=1), DAYS
    elif isinstance(cell, time):  # A spreadsheet keeps a duration of under a day as one.
        seconds = 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
        return seconds / 86_400, DAYS
    raise ValueError(f"{quoted(str(cell).strip())} is not a number. {advice}")
