"""Single cells of a table: which are missing, and when two spell the same name."""

import re
import unicodedata

import numpy as np
import pandas as pd

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING = ("", "?", "na", "n/a", "nan", "null", "none", "<na>", *SPREADSHEET_ERRORS)
"""How text says that a number is missing, in lower case."""

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0*")


def is_null(cell: object) -> bool:
    """Whether a cell holds no value at all: None, NaN, or one of their relatives."""
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    return cell is None or cell is pd.NA or cell is pd.NaT or cell is np.ma.masked


def is_missing(cell: object) -> bool:
    """Whether a cell is null, or is text such as `?` or `NA`."""
    return cell.strip().lower() in MISSING if isinstance(cell, str) else is_null(cell)


def spelling(value: object) -> str:
    """One spelling for 3, 3.0 and "3", which is how different files hold the same name."""
    text = str(value).strip()
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def folded(name: str) -> str:
    """What is left of a name without its letter case, its spacing and a closing full stop."""
    text = unicodedata.normalize("NFKC", name).replace("_", " ").casefold()
    return " ".join(text.rstrip().removesuffix(".").split())
