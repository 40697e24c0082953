"""Columns of labels, as people fill them in: with digits, words, crosses or classes."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from jaxtyping import Float

from .._wording import listed, quoted
from ..preprocessing import SPREADSHEET_ERRORS, Categories, folded, is_null, spelling
from ._dialect import unescaped
from ._numbers import WORDS
from ._table import Cell, Several, Table, as_text

UNKNOWN = ("?", "nan", "<na>", *SPREADSHEET_ERRORS)
"""How text says that tags or a class are unknown. `NA` and `None` may well be names."""
GAP_WORDS = ("NA", "N/A", "n/a", "NULL", "null", "\\N")
"""What R, people and databases write for no value, and what could also be a name."""

_CROSSES = {"x", "×", "✗", "✘"}
_TICKS = {"✓", "✔", "✔\ufe0f", "☑", "✅"}
_LETTER = re.compile(r"[^\W\d]")
_BIT = re.compile(r"[+-]?[01]([.,]0*)?(e[+-]?0+)?")
_ADVICE = (
    "A label is 0 or 1, no or yes, or -1 or +1, and ? or NaN if it is unknown. Name other "
    "spellings of unknown in --unknown, a column of several classes in --classes, and a "
    "hierarchy's columns in --levels."
)


def flag(cell: Cell) -> float | None:
    """0, ±1 or NaN for a cell that says no, yes or unknown, and None for any other."""
    if isinstance(cell, str):
        text = cell.strip().lower().replace("−", "-")
        return float(text.replace(",", ".")) if _BIT.fullmatch(text) else WORDS.get(text)
    if is_null(cell):
        return np.nan
    return float(cell) if isinstance(cell, Real | np.bool_) and cell in (0, 1, -1) else None


def is_unknown(cell: Cell, unknown: Collection[str] = ()) -> bool:
    """Whether a cell is null, or one of the usual or the user's spellings of unknown."""
    if is_null(cell) or not isinstance(cell, str | Real):
        return is_null(cell)
    text = spelling(cell).lower()
    return text in UNKNOWN or any(text == spelling(each).lower() for each in unknown)


def refuse_gap_words(table: Table, column: str, noun: str, names: Collection[Hashable]) -> None:
    """Refuse a cell such as `NA` that would give one of the `names`, but may mean no value."""
    if not (words := [word for word in GAP_WORDS if word in names]):
        return
    codes, cells = table.factorized(column)
    for code, cell in enumerate(cells):
        for text in map(as_text, cell if isinstance(cell, Several) else [cell]):
            if text in words:
                raise table.error(
                    np.argmax(codes == code),
                    column,
                    f"{quoted(text)} could be a {noun}, or stand for no value. Give --unknown "
                    f'{quoted(text)} if it is no value, or --unknown "?" if it is a {noun} '
                    "(unknown= in Python).",
                )


def parse_label_columns(
    table: Table,
    names: list[str],
    *,
    unknown: Collection[str] = (),
    crossed: Collection[str] | None = None,
    classes: Collection[str] = (),
    empty_is_unknown: bool = False,
    null_is_empty: bool = False,
    advice: str = _ADVICE,
) -> tuple[Float[np.ndarray, "n d"], list[str]]:
    """Labels as 0, ±1 and NaN, and the columns in which an empty cell was read as 0.

    Those are the columns with crosses or an option's text, or all if there is no 0 anywhere. For
    later rows, `crossed` says which they were in training. Columns that stand for `classes`, and
    so are 0 in most rows, say nothing about the others.
    """
    Y = np.empty((len(table.lines), len(names)), order="F")
    is_blank = np.zeros(Y.shape, bool, order="F")
    marks = _marks(table, names, unknown, crossed)
    for place, name in enumerate(names):
        null_is_blank = name in marks or (null_is_empty and name not in classes)
        if (column := table.column(name)).dtype.kind in "biuf" and not unknown:
            Y[:, place] = column
            is_blank[:, place] = np.isnan(Y[:, place]) & null_is_blank
            continue
        codes, cells = table.factorized(name)
        mark = marks.get(name)
        texts = [_mark(cell) for cell in cells]
        values = [
            1 if text and text == mark else np.nan if is_unknown(cell, unknown) else flag(cell)
            for cell, text in zip(cells, texts, strict=True)
        ]
        if None in values:
            code = values.index(None)
            shown = texts[code] if re.fullmatch(r"-?[\d.]+", texts[code]) else quoted(cells[code])
            raise table.error(np.argmax(codes == code), name, f"{shown} is not a label. {advice}")
        Y[:, place] = np.array(values, float)[codes]
        is_text = [isinstance(cell, str) or null_is_blank for cell in cells]
        is_blank[:, place] = (np.equal(texts, "") & is_text)[codes]
    plain = [name for name in names if name not in classes]
    typed = Y[:, np.isin(names, plain)] if classes else Y
    if invalid := first_invalid(typed):
        row, place, problem = invalid
        raise table.error(row, plain[place], f"{problem}. {advice}")

    has_only_ones = (typed == 1).any() and not (typed <= 0).any() and not empty_is_unknown
    is_ones = has_only_ones and (is_blank.any() or crossed is not None)
    found = [x for x in plain if x in marks or (is_ones and (crossed is None or x in crossed))]
    if found:
        is_found = np.isin(names, found)
        is_answered = ~is_blank[:, is_found].all(axis=1, keepdims=True) | (not empty_is_unknown)
        Y[is_blank & is_found & is_answered] = -1 if (Y == -1).any() else 0
    return np.ascontiguousarray(Y), found


def _marks(
    table: Table, names: list[str], unknown: Collection[str], crossed: Collection[str] | None
) -> dict[str, str]:
    """What stands for yes in each column that is filled in like a form, or "" if it is empty."""

    def marks_in(cells: Iterable[Cell]) -> set[str]:
        return {_mark(cell) for cell in cells if not is_unknown(cell, unknown)} - {""}

    only = {}
    for name in names:
        if (column := table.column(name)).dtype.kind == "f" and np.isnan(column).all():
            only[name] = ""
        elif column.dtype.kind in "OT" and len(marks_in(column[:100])) <= 1:
            found = marks_in(table.factorized(name)[1])
            if len(found) <= 1:
                only[name] = "".join(found)
    texts = set(only.values())
    if texts & _CROSSES and texts & _TICKS:
        raise ValueError(
            f"{table.path} has both ticks and crosses in {listed(only)}, so a cross could mean "
            "yes or no. Write 1 and 0."
        )
    words = {x: text for x, text in only.items() if flag(text) is None and _LETTER.search(text)}
    are_options = table.named and 1 < len(words) == len(set(words.values()))
    if crossed is None:
        crossed = [x for x, text in words.items() if are_options or text in folded(x)]
    marks = {x: text for x, text in only.items() if text in _CROSSES | _TICKS}
    marks |= {x: text for x, text in words.items() if x in crossed}
    # Beside those, an option may be called "None" or "No", and one may never have been chosen.
    named = {x: text for x, text in only.items() if folded(x).rstrip(")]").endswith(text)}
    return marks and {x: text for x, text in named.items() if not text.isdigit()} | marks


def _mark(cell: Cell) -> str:
    return folded(text := as_text(cell)) or text


def first_invalid(Y: Float[np.ndarray, "n d"]) -> tuple[int, int, str] | None:
    """The row and column of the first value that is no label, and what is wrong with it."""
    invalid = (Y != 0) & (np.abs(Y) != 1) & ~np.isnan(Y)
    problem = "is not a label"
    if not invalid.any() and (Y == 0).any():
        invalid = Y == -1
        problem = "beside 0 and 1 could mean absent or unknown"
    if not invalid.any():
        return None
    row, place = np.unravel_index(invalid.argmax(), Y.shape)
    return int(row), int(place), f"{Y[row, place]:g} {problem}"


def looks_like_labels(cells: Iterable[Cell]) -> bool:
    """Whether every cell says yes, no or unknown."""
    return all(flag(x) is not None or as_text(x).lower() in _CROSSES | _TICKS for x in cells)


def are_classes(values: Iterable[Cell]) -> bool:
    """Whether the declared values of a column are more than a yes and a no."""
    meanings = {as_text(x).lower(): flag(x) for x in values if as_text(x) and not is_unknown(x)}
    are_absent = [meaning in (0, -1) for meaning in meanings.values()]
    return sum(are_absent) > 1 or any(each not in (0, 1, -1) for each in meanings.values())


def class_label(target: Hashable, value: Hashable) -> str:
    """The name of the label that stands for one class of a target."""
    return f"{target}={value}"


def class_columns(
    table: Table, name: str, classes: Sequence[Cell], unknown: Collection[str] = ()
) -> Float[np.ndarray, "classes n"]:
    """A 0/1 label for each class. The class comes first, so one may be called `None` or `?`."""
    codes, cells = table.factorized(name)
    texts = [unescaped(as_text(cell)) for cell in cells]
    places = Categories([spelling(as_text(each)) for each in classes]).places(pd.Series(texts))
    for code, cell in enumerate(cells):
        if is_null(cell) or (places[code] < 0 and (is_unknown(cell, unknown) or not texts[code])):
            places[code] = -1
        elif places[code] < 0:
            problem = f"{quoted(cell)} is not one of {listed(classes)}."
            raise table.error(np.argmax(codes == code), name, problem)
    return np.where(places[codes] < 0, np.nan, places[codes] == np.arange(len(classes))[:, None])
