"""Dates and times, which become days since 1970."""

import re
import warnings
from datetime import date

import numpy as np
import pandas as pd
from jaxtyping import Float
from pandas.tseries.api import guess_datetime_format

from .._wording import quoted
from ..preprocessing import MISSING, is_missing
from ._table import Table, as_text, objects

ISO = "ISO8601"

_GOOGLE_FORMS = "%Y/%m/%d %I:%M:%S %p %z"
_GMT = re.compile(r"(?<=[AP]M )GMT([+-]?)(\d*):?(\d*)$")
_YEAR_FIRST = re.compile(r"\d{4}(-\d\d?$|([-/.])\d\d?\2\d\d?([T ]|$))")
_HAS_A_YEAR = re.compile(r"\d\d?([-/.])\d\d?\1\d{4}\b|(?=.*[A-Za-z]{3})(?=.*\b\d{4}\b)")


def date_format(table: Table, name: str, preferred: str | None = None) -> str | None:
    """The format of a column of dates, going by its first, or None for any other column."""
    if name in table.dates or name not in table.cells:
        return table.dates.get(name)
    cell = next((cell for cell in table.column(name) if not is_missing(cell)), "")
    if isinstance(cell, date | np.datetime64):
        return preferred or ISO
    first = as_text(cell)
    if preferred and not np.isnan(_days(objects([first]), preferred)[0]):
        return preferred
    if _YEAR_FIRST.match(first):
        return _GOOGLE_FORMS if _GMT.search(first) else ISO
    if not _HAS_A_YEAR.match(first):
        return None

    with warnings.catch_warnings(action="ignore"):  # Pandas warns when only one order can be.
        guesses = [guess_datetime_format(first, dayfirst=order) for order in (False, True)]
    readings = {form: _days(_cells(table, name), form) for form in guesses if form}
    forms = sorted(readings, key=lambda form: np.isnan(readings[form]).sum())
    if len(forms) == 2:
        one, other = (readings[form] for form in forms)
        if np.isnan(one).sum() == np.isnan(other).sum():
            for row in np.flatnonzero(np.abs(one - other) > 0):
                raise table.error(
                    row,
                    name,
                    f"{quoted(table.cells[name][row])} could have the day or the month first. "
                    f'Give --date-format "{forms[0]}" or "{forms[1]}".',
                )
    return forms[0] if forms else None


def days(table: Table, name: str, form: str) -> Float[np.ndarray, " n"]:
    cells = _cells(table, name)
    values = _days(cells, form)
    for row in np.flatnonzero(np.isnan(values)):
        if str(cells[row]).lower() not in (*MISSING, "nat"):
            raise table.error(
                row,
                name,
                f"{quoted(cells[row])} is not a date of the form {form}. Give --date-format, or "
                "name the column in --categorical or --ignore.",
            )
    return values


def _cells(table: Table, name: str) -> np.ndarray:
    """Dates as they are, and anything else as text."""
    if table.column(name).dtype.kind == "M":
        return table.column(name)
    return table.parse(name, lambda x: x if isinstance(x, date) else _GMT.sub(_offset, as_text(x)))


def _offset(zone: re.Match[str]) -> str:
    return f"{zone[1] or '+'}{zone[2]:0>2}{zone[3]:0>2}"


def _days(cells: np.ndarray, form: str) -> Float[np.ndarray, " n"]:
    column = pd.Series(cells, dtype=cells.dtype)
    if cells.dtype == object:  # To pandas, these two words are dates in any format.
        column = column.mask(column.isin(["now", "today"]))
    times = pd.to_datetime(column, format=form, errors="coerce", utc=True)
    return ((times - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(days=1)).to_numpy(float)
