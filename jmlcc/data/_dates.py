"""Dates and times, which become days since 1970."""

import re
import warnings

import numpy as np
import pandas as pd
from jaxtyping import Float
from pandas.tseries.api import guess_datetime_format

from .._wording import quoted
from ._cells import MISSING
from ._table import TEXT, Table

ISO = "ISO8601"

_YEAR_FIRST = re.compile(r"\d{4}(-\d\d?$|([-/.])\d\d?\2\d\d?([T ]|$))")
_HAS_A_YEAR = re.compile(r"\d\d?([-/.])\d\d?\1\d{4}\b|(?=.*[A-Za-z]{3})(?=.*\b\d{4}\b)")
_JAVA_FIELDS = {
    "y": ("%Y", "%y", "%Y"),
    "M": ("%m", "%m", "%b", "%B"),
    "E": ("%a", "%a", "%a", "%A"),
    **{java: (f"%{ours}",) for java, ours in zip("dDHhmsSaZXz", "djHIMSfpzzZ", strict=True)},
}


def from_java(pattern: str) -> str:
    """A pattern of Java's `SimpleDateFormat`, which ARFF uses, in the codes of `strptime`."""

    def code(part: re.Match[str]) -> str:
        if not (letter := part[2]):
            return "%%" if part[0] == "%" else part[1].replace("%", "%%") or "'"
        if letter not in _JAVA_FIELDS:
            raise ValueError(f"the date field {quoted(part[0])} is not one that jmlcc reads")
        return _JAVA_FIELDS[letter][: len(part[0])][-1]

    return re.sub(r"'([^']*)'|([A-Za-z])\2*|%", code, pattern)


def date_format(table: Table, name: str, preferred: str | None = None) -> str | None:
    """The format of a column of dates, going by its first, or None for any other column."""
    if name in table.dates:
        return table.dates[name]
    if name not in table.cells or table.cells[name].dtype != TEXT:
        return None
    cells = (cell.strip() for cell in table.cells[name])
    first = next((cell for cell in cells if cell.lower() not in MISSING), "")
    if preferred and not np.isnan(_days([first], preferred)[0]):
        return preferred
    if _YEAR_FIRST.match(first):
        return ISO
    if not _HAS_A_YEAR.match(first):
        return None

    with warnings.catch_warnings(action="ignore"):  # Pandas warns when only one order can be.
        guesses = [guess_datetime_format(first, dayfirst=order) for order in (False, True)]
    readings = {form: _days(table.strings(name), form) for form in guesses if form}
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
    cells = table.strings(name)
    values = _days(cells, form)
    for row in np.flatnonzero(np.isnan(values)):
        if cells[row].lower() not in (*MISSING, "nat"):
            raise table.error(
                row,
                name,
                f"{quoted(cells[row])} is not a date of the form {form}. Give --date-format, or "
                "name the column in --categorical or --ignore.",
            )
    return values


def _days(cells: list[str], form: str) -> Float[np.ndarray, " n"]:
    # To pandas, these two words are dates in any format.
    column = pd.Series(cells, dtype=object).replace(["now", "today"], "")
    times = pd.to_datetime(column, format=form, errors="coerce", utc=True)
    return ((times - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(days=1)).to_numpy(float)
