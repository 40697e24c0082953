"""Whether a column of a data frame holds numbers, categories or text."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

import pandas as pd
from pandas.api import types

from .._wording import quoted
from . import _tokens
from ._cells import is_missing

FEW_CATEGORIES = 20
RARE = 4
"""A category in so few rows would teach a model next to nothing."""
COMMON = 20
"""Categories in so many rows each lose little, even if they are really amounts."""
LONGEST_NAME = 4
"""A category's name seldom has more words."""

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_AMOUNT = re.compile(r"[^\w\s]*\s*\d[\d.,\s]*[^\w\s]*")


def kind_of(column: pd.Series) -> Literal["numbers", "categories", "text"]:
    """Strings that spell numbers are numbers, and mostly distinct phrases are text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categories"
    if types.infer_dtype(column) not in ("string", "mixed", "mixed-integer"):
        return "numbers"
    cells = column.dropna().tolist()
    for cell in cells:
        if not isinstance(cell, str | tuple) and types.is_list_like(cell):
            raise ValueError(
                f"X, column {quoted(column.name)}: {quoted(cell)} is not a vector of numbers. "
                "Join it into one string, or drop the column."
            )
    distinct = {str(cell).strip() for cell in cells}
    values = {value for value in distinct if not is_missing(value)}
    others = sorted(value for value in values if not _NUMBER.fullmatch(value))
    if values and not others:
        is_typed = not all(isinstance(cell, str) for cell in cells)
        has_gaps = len(values) < len(distinct)
        is_code = not is_typed and _are_codes(values, len(cells), has_gaps)
        return "categories" if is_code else "numbers"
    n_amounts = sum(bool(_AMOUNT.fullmatch(value)) for value in values)
    if n_amounts > max(FEW_CATEGORIES, 0.8 * len(values)):
        raise ValueError(
            f"X, column {quoted(column.name)} seems to hold numbers, but {quoted(others[0])} is "
            "not one. Convert it to numbers, with NaN for a gap, or give it the dtype category."
        )
    return "text" if is_free_text(cells) else "categories"


def is_free_text(cells: Iterable[object]) -> bool:
    """Whether cells hold phrases that new rows will seldom repeat, and not names of categories.

    Either most cells are distinct phrases, or most distinct values are phrases that are too rare or
    too long for a category. Blank cells count for neither.
    """
    counts = Counter(str(cell).strip() for cell in cells if not is_missing(cell))
    phrases = [value for value in counts if _tokens.is_phrase(value)]
    if 2 * len(phrases) > counts.total():
        return True
    free = [x for x in phrases if counts[x] <= RARE or len(_tokens.words(x)) > LONGEST_NAME]
    return len(free) > max(FEW_CATEGORIES, len(counts) / 2)


def _are_codes(digits: set[str], n_cells: int, has_gaps: bool) -> bool:
    """Like postcodes: with leading zeros, or recurring and with no `?` to explain the quotes."""
    if not all(map(str.isdecimal, digits)):
        return False
    if any(value[0] == "0" and value[1:] for value in digits):
        return True
    repeats = n_cells / len(digits)
    has_one_width = len(set(map(len, digits))) == 1
    can_be_learned = len(digits) <= FEW_CATEGORIES or repeats > RARE
    return not has_gaps and (repeats >= COMMON or (has_one_width and can_be_learned))
