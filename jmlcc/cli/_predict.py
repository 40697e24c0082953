"""`jmlcc predict`."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jmlcc

from .._atomic import atomic_write
from ..data import Dataset
from ..data._layout import Layout
from ..data._wording import counted, listed, quoted
from ..evaluation._trial import Answers, ask, uses_graph
from ._display import console, empty_tags
from ._memory import rows_to_predict
from ._options import Loss, Reading
from ._sources import check_output

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t"}
_FORMULA = re.compile(r"(?!-[\d.]+$)\s*[=+\-@]")


def predict_and_write(
    path: Path, argument: str, reading: Reading, loss: Loss, known: bool, out: Path | None
) -> None:
    check_output(out, path, argument, *reading.files)
    separator = _SEPARATORS.get(out.suffix.lower() if out else "")
    if separator is None:
        raise ValueError(f"Cannot write {out}: predictions go in a .csv or .tsv file.")
    model: Any = jmlcc.load(path)
    on_graph = uses_graph(model)
    data, layout = rows_to_predict(model, argument, reading)
    context: dict[str, Any] = {"known": _known(data, layout)} if known or on_graph else {}
    if on_graph:
        if data.graph is None:
            raise ValueError(f"{path} was fitted on a graph. Give the edges with --edges FILE.")
        context["graph"] = data.graph

    answers = ask(model, data.X, loss.value, **context)
    score = "P" if hasattr(model, "predict_proba") else "score"
    table = _table(data, layout, answers, score)
    text = table.to_csv(sep=separator, index=False, float_format="%.6g", lineterminator="\n")
    notes = console(stderr=True)
    if out:
        with atomic_write(out) as file:
            file.write(text.encode())
        notes.print(f"Wrote {counted(len(table), 'prediction')} to {out}.", soft_wrap=True)
    else:
        sys.stdout.write(text)
    for note in _unseen_categories(model, data):
        notes.print(note, soft_wrap=True)
    if answers.uncertified:
        notes.print(f"Not proven the most probable: {counted(answers.uncertified, 'label set')}.")
    if answers.sampled:
        notes.print("The probabilities are approximate: they were estimated from samples.")


def _known(data: Dataset, layout: Layout) -> np.ndarray:
    if unseen := (data.label_names or [])[len(layout.labels) :]:
        console(stderr=True).print(f"Passing over tags that the model lacks: {listed(unseen)}.")
    if note := empty_tags(data, layout):
        console(stderr=True).print(note)
    return data.Y[:, : len(layout.labels)]


def _unseen_categories(model: Any, data: Dataset) -> Iterator[str]:
    if not isinstance(data.X, pd.DataFrame):
        return
    for place, categories in model._encoder.categories.items():
        column = data.X.iloc[:, place].dropna()
        if len(unseen := column[categories.places(column) < 0].unique()):
            name = quoted(column.name)
            yield f"Not seen in training, so read as missing: {listed(unseen)} in {name}."


def _table(data: Dataset, layout: Layout, answers: Answers, score: str) -> pd.DataFrame:
    """Ids, then the predicted labels in the training file's form, then a score for each."""
    columns: list[tuple[str, Any]] = []
    if layout.id and data.ids:
        columns.append((layout.id, list(map(_as_text, data.ids))))
    else:
        columns.append(("row", np.arange(len(data.Y))))
    if layout.tags:
        names = np.array(layout.labels, object)
        columns.append(
            (layout.tags, [_as_text("|".join(names[row == 1])) for row in answers.labels])
        )
    else:
        columns += zip(layout.labels, answers.labels.astype(int).T, strict=True)
    if answers.scores is not None:
        columns += zip(
            (f"{score}({name})" for name in layout.labels), answers.scores.T, strict=True
        )
    return pd.concat([pd.Series(values, name=_as_text(name)) for name, values in columns], axis=1)


def _as_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text
