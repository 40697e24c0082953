"""Columns of labels, as people fill them in: with digits, with words, or with crosses."""

import re
from collections.abc import Collection, Iterable
from itertools import chain

import numpy as np
from jaxtyping import Float

from .._wording import listed, warn
from ._cells import WORDS, decimal_mark, numbers, textual
from ._labels import first_invalid
from ._table import TEXT, Table

_CROSSES, _TICKS = {"x", "×", "✗", "✘"}, {"✓", "✔", "✔\ufe0f", "☑", "✅"}
_FORM = {"", "?", *_CROSSES, *_TICKS}
_BIT = re.compile(r"[+-]?[01]([.,]0*)?(e[+-]?0+)?")


def label_matrix(
    table: Table, names: list[str], *, empty_is_unknown: bool = False
) -> Float[np.ndarray, "n d"]:
    advice = "A label is 0 or 1, no or yes, or -1 or +1, and ? or empty if it is unknown."
    advice += " Name a column with several classes in --classes."
    mark, crossed = decimal_mark(table, names), set(crossed_columns(table, names))
    Y, is_blank = np.empty((len(table.lines), len(names))), np.ones(len(table.lines), bool)
    for place, name in enumerate(names):
        if name in crossed:
            cells = np.array(table.strings(name), TEXT)
            Y[:, place] = np.where(cells == "?", np.nan, cells != "")
            is_blank &= cells == ""
        else:
            Y[:, place] = numbers(table, name, mark, advice)
    if crossed and empty_is_unknown:
        Y[np.ix_(is_blank, np.isin(names, list(crossed)))] = np.nan
    if invalid := first_invalid(Y):
        row, place, problem = invalid
        raise table.error(row, names[place], f"{problem}. {advice}")
    return np.maximum(Y, 0, out=Y)


def crossed_columns(table: Table, names: list[str]) -> list[str]:
    """The label columns that are filled in like a form, with a cross for yes and nothing for no."""
    marked, marks = [], set()
    for name in names:
        if name in table.cells and table.cells[name].dtype == TEXT:
            found = _only(table.cells[name], _FORM)
            if found:
                marked.append(name)
                marks |= found
    if marks & _CROSSES and marks & _TICKS:
        raise ValueError(
            f"{table.path} has both ticks and crosses in {listed(marked)}, so a cross could mean "
            "yes or no. Write 1 and 0."
        )
    return marked if marks - {"", "?"} else []


def warn_of_blanks(table: Table, names: list[str]) -> None:
    """Labels of only 1 and nothing are probably meant like crosses, but are read as unknown."""
    found = _only(chain(*textual(table, names)), ("", "1", "1.0", "yes", "y"))
    if found and found > {""}:
        warn(
            f"{table.path}: empty cells in {listed(names)} are read as unknown, so no label is "
            "ever absent. If they mean absent, write 0 in them, or mark the others with x."
        )


def looks_like_labels(columns: Iterable[np.ndarray]) -> bool:
    """Whether every cell says yes, no or unknown."""
    cells = {str(cell).strip().lower() for column in columns for cell in set(column.tolist())}
    return all(cell in WORDS or cell in _FORM or _BIT.fullmatch(cell) for cell in cells)


def are_classes(values: Iterable[str]) -> bool:
    """Whether the declared values of a target are more than yes and no."""
    values = list(values)
    return {"-1", "0"} <= set(values) or not looks_like_labels([np.array(values, TEXT)])


def _only(cells: Iterable[str], allowed: Collection[str]) -> set[str] | None:
    """The distinct cells in lower case, or None as soon as one is not among those allowed."""
    found = set()
    for cell in cells:
        if (text := cell.strip().lower()) not in allowed:
            return None
        found.add(text)
    return found
