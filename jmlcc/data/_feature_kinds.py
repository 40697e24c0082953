"""Which features of a training file are text, categories, dates, vectors and numbers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from .. import preprocessing
from .._wording import quoted, warn
from ..preprocessing import FEW_CATEGORIES, folded, is_missing
from ._dates import date_format
from ._layout import Layout
from ._numbers import WORDS, settled_mark, unit_of
from ._table import Cell, Table, as_text

_STARTS_AS_NUMBER = re.compile(r"\W*\d")
_AMOUNT = r"[^\w\s+-]?\d[\d.,]*\s*(?:[k%€]\s*)?"
_BAND = re.compile(
    rf"""{_AMOUNT}(?:[-–—]|to)\s*{_AMOUNT}\D*  # 18 - 29, $10k to $20k
    |{_AMOUNT}(?:[a-z]+\s*)?(?:\+|\b(?:or|and)\s)\D*  # 60+, 3 or more
    |[<>≤≥]=?\s*{_AMOUNT}\D*  # < 18
    |\d+(?:\s*[=:(]|\s+[-–]|\.\s)\s*[^\W\d].*  # 1 - Agree""",
    re.VERBOSE | re.IGNORECASE,
)


def with_kinds(table: Table, layout: Layout, stated_dates: str | None) -> Layout:
    """The layout with each feature's kind, and with the elements of vectors as features."""
    texts = {*layout.text, *(set(table.text) - set(layout.categorical))}
    asked = {*layout.categorical, *table.classes}
    features = []
    categories = []
    numbers = []
    dates = {}
    vectors = {}
    for name in layout.features:
        if name in texts:
            pass
        elif name in asked:
            categories.append(name)
        elif _holds_text(table, name) and (size := preprocessing.vector_size(table.column(name))):
            vectors[name] = size
        elif form := date_format(table, name, stated_dates):
            dates[name] = form
        elif _holds_text(table, name) and _holds_categories(table, name):
            categories.append(name)
            distinct_values(table, name, table.strings(name), "categories")
        else:
            numbers.append(name)
        features += preprocessing.element_names(name, vectors[name]) if name in vectors else [name]
    if stated_dates and stated_dates not in dates.values():
        raise ValueError(f"{table.path} has no column of dates of the form {quoted(stated_dates)}.")
    decimal = table.dialect.decimal or settled_mark(table, numbers)
    units = {name: unit_of(table.cells[name]) for name in numbers if name in table.cells}
    return replace(
        layout,
        features=features,
        categorical=categories,
        text=[name for name in features if name in texts],
        dates=dates,
        vectors=vectors,
        units={name: unit for name, unit in units.items() if unit},
        dialect=replace(table.dialect, decimal=decimal),
    )


def _holds_text(table: Table, name: str) -> bool:
    """Whether a column's cells are text or of mixed types, and not all numbers or times."""
    return name in table.cells and table.column(name).dtype.kind in "OT"


def _holds_categories(table: Table, name: str) -> bool:
    """Whether a column is plainly categorical: words or bands such as `18 - 29`, which repeat."""
    head = table.cells[name][:100]
    if len({as_text(cell) for cell in head if not _is_word(cell)}) > FEW_CATEGORIES:
        return False  # Spares a column of numbers the rest.
    codes, cells = table.factorized(name)
    filled_codes = [code for code, cell in enumerate(cells) if not is_missing(cell)]
    n_filled = np.isin(codes, filled_codes).sum()
    values = {as_text(cells[code]).lower() for code in filled_codes}
    if not all(map(_is_word, cells)):
        # Among a few bands, as in 0, 1, 2 and 3+, a number is a band too.
        has_bands = any(map(_BAND.fullmatch, values))
        return has_bands and len(values) <= min(FEW_CATEGORIES, n_filled / 2)
    # N and F are not both "no": they may be near and far.
    is_yes_or_no = values <= WORDS.keys() and not (values & {"y", "n"} and values & {"t", "f"})
    # Names and free text repeat too, but only now and then.
    repeats = len(values) < n_filled and len(values) <= max(FEW_CATEGORIES, n_filled / 2)
    is_ticked = len(values) == 1 < len(codes)  # A survey's option that one person chose.
    return bool(repeats or is_ticked) and not is_yes_or_no


def _is_word(cell: Cell) -> bool:
    """Whether a cell is missing, or is text that cannot be meant as one number."""
    if not isinstance(cell, str):
        return is_missing(cell)
    return not _STARTS_AS_NUMBER.match(cell) or _BAND.fullmatch(cell.strip()) is not None


def distinct_values(table: Table, column: str, texts: list[str], kind: str) -> list[str]:
    """The distinct values of a column, with a warning if two are nearly the same."""
    is_filled = np.array(list(map(bool, texts)), float)
    values = preprocessing.Categories.fit(pd.Series(texts), is_filled).values
    warn_of_twins(table, column, values, kind)
    return values


def warn_of_twins(table: Table, column: str, values: list[str], kind: str) -> None:
    """Point out values that are kept apart though they nearly match, such as `AA` and `Aa`."""
    first: dict[str, str] = {}
    for value in dict.fromkeys(values):
        if (twin := first.setdefault(folded(value), value)) != value:
            warn(
                f"{table.path}, column {quoted(column)}: {quoted(twin)} and {quoted(value)} are "
                f"read as two {kind}, as they are written."
            )
            return
