"""The table of a study as it goes in a paper: as a frame of text, and as LaTeX."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ._metrics import is_loss
from ._ranking import rank, rounding_noise
from ._results import Evaluation

_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # At the start of a row, these would be read as arguments of the command before them.
    "[": "{[}",
    "*": "{*}",
    **{character: "\\" + character for character in "&%$#_{}"},
}


class _Cell(NamedTuple):
    """A mean with any deviation, or else a word in their place."""

    figures: tuple[str, ...] = ()
    is_best: bool = False
    word: str = ""


class _Row(NamedTuple):
    name: str
    cells: list[_Cell]


def table(evaluations: Mapping[str, Evaluation], metric: str, digits: int | None) -> pd.DataFrame:
    """A row per data set and then the average ranks. The best are between `**`, as in Markdown."""

    def as_text(cell: _Cell) -> str:
        text = " ± ".join(cell.figures) or cell.word or "–"
        return f"**{text}**" if cell.is_best else text

    methods = _methods(evaluations)
    rows = _rows(evaluations, methods, metric, digits)
    return pd.DataFrame(
        [[as_text(cell) for cell in row.cells] for row in rows],
        index=pd.Index([row.name for row in rows]),
        columns=pd.Index(methods, name=metric),
    )


def to_latex(evaluations: Mapping[str, Evaluation], metric: str, digits: int | None) -> str:
    """The same table as a `tabular` with the rules of booktabs."""
    methods = _methods(evaluations)
    *by_data, ranks = _rows(evaluations, methods, metric, digits)

    def line(name: str, cells: list[str]) -> str:
        return " & ".join([_escaped(name), *cells]) + r" \\"

    lines = [
        # The command line knows a file of its own by this start.
        "% jmlcc: mean and standard deviation over the folds. It needs booktabs.",
        r"\begin{tabular}{l" + "c" * len(methods) + "}",
        r"\toprule",
        line(metric, [_escaped(method) for method in methods]),
        r"\midrule",
        *(line(row.name, list(map(_as_latex, row.cells))) for row in by_data),
        r"\midrule",
        line(ranks.name, list(map(_as_latex, ranks.cells))),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _methods(evaluations: Mapping[str, Evaluation]) -> list[str]:
    return list(dict.fromkeys(method for each in evaluations.values() for method in each.results))


def _rows(
    evaluations: Mapping[str, Evaluation], methods: list[str], metric: str, digits: int | None
) -> list[_Row]:
    if digits is None:
        digits = 1 if metric == "cll_loss" else 3
    rows = []
    has_every_value = pd.Series(True, methods)
    for name, evaluation in evaluations.items():
        by_fold = evaluation.by_fold(metric).reindex(columns=methods)
        with np.errstate(invalid="ignore"):  # An infinite loss has no deviation.
            figures = pd.DataFrame([by_fold.mean(), by_fold.std()])
        cells = _cells(figures, digits, lower_is_better=is_loss(metric))
        for place, method in enumerate(methods):
            if method in evaluation.failures:
                cells[place] = _Cell(word="failed")
        rows.append(_Row(name, cells))
        has_every_value &= by_fold.notna().any()

    ranks = rank(evaluations, metric).average_rank if has_every_value.any() else pd.Series()
    figures = ranks.reindex(methods).astype(float).to_frame().T
    return [*rows, _Row("average rank", _cells(figures, 2, lower_is_better=True))]


def _cells(figures: pd.DataFrame, digits: int, lower_is_better: bool) -> list[_Cell]:
    """A cell for each column, whose first figure is the mean. All that tie for best are marked."""
    means = figures.iloc[0]
    best = means.min() if lower_is_better else means.max()
    are_best = np.isclose(means, best, rtol=0, atol=rounding_noise(means.to_numpy()))
    cells = []
    for column, is_best in zip(figures.to_numpy().T, are_best, strict=True):
        texts = tuple(f"{value:.{digits}f}" for value in column if not np.isnan(value))
        cells.append(_Cell(texts, bool(is_best) and len(means) > 1))
    return cells


def _as_latex(cell: _Cell) -> str:
    if not cell.figures:
        return cell.word or "--"
    formula = r" \pm ".join(cell.figures).replace("inf", r"\infty")
    return rf"$\mathbf{{{formula}}}$" if cell.is_best else f"${formula}$"


def _escaped(name: str) -> str:
    """A name that LaTeX prints as it is spelt, on one line."""
    words = "".join(x if x.isprintable() else " " for x in str(name)).split()
    text = "".join(_ESCAPES.get(character, character) for character in " ".join(words))
    # Two hyphens, quotes or commas in a row would be set as one other character.
    return re.sub(r"([-',])(?=\1)", r"\1{}", text)
