"""`jmlcc audit`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from .._wording import counted
from ..data import Dataset, Layout, escaped
from ..evaluation import audit_data, uses_graph
from ._display import console, empty_tags, plain_table, size_of
from ._methods import check_flags, make_estimator, with_constraints
from ._options import Reading, TrainingFlags
from ._outputs import Outputs
from ._plan import open_with_keys

SHOWN_CHARACTERS = 160


def audit_and_show(
    argument: str,
    method: str | None,
    folds: int,
    top: int | None,
    group_column: str | None,
    training: TrainingFlags,
    reading: Reading,
    outputs: Outputs,
    out: Path | None,
) -> None:
    outputs.check_table(out)
    source, groups, _ = open_with_keys(argument, reading, group_column, None, training.nodes)
    layout = source.layout
    if layout.sparse_labels:
        raise ValueError("An audit scores every label of every row. Leave out --sparse-labels.")
    data = with_constraints(source.data, layout.labels, training.constraints)
    has_graph = data.graph is not None
    method = (method or ("collective" if has_graph else "pcc")).lower()
    check_flags([method], training)
    estimator = make_estimator(method, training, has_graph=has_graph, directed=data.directed)
    if has_graph and not uses_graph(estimator):
        raise ValueError(f"The method {method} takes no graph. Leave out one of the two.")
    console().print(f"{argument}: {size_of(data)}", style="bold", soft_wrap=True)
    if sentence := empty_tags(data, layout):
        console().print(sentence)

    # Without their ids, rows come back by position.
    unnamed = replace(data, ids=None)
    found = audit_data(estimator, unnamed, groups=groups, folds=folds, seed=training.seed)
    if "breaks_rule" in found:
        n_rows = found.loc[found["breaks_rule"], "row"].nunique()
        console().print(f"A rule is broken in {counted(n_rows, 'row')}. Those labels come first.")
    wrong = round(found["probability"].sum())
    known = counted(len(found), "known label")
    console().print(f"About {wrong:,} of the {known} are wrong. The likeliest:")
    shown = plain_table("row")
    likeliest = found.head(top or 20).drop(columns="breaks_rule", errors="ignore")
    listed = _with_ids_and_text(likeliest, data, layout)
    for header in listed.columns[1:]:
        shown.add_column(header, overflow="fold")
    for row in listed.assign(probability=listed["probability"].map("{:.2f}".format)).to_numpy():
        shown.add_row(*(_shortened(str(cell)) for cell in row))
    console().print(shown)
    if out:
        table = _with_ids_and_text(found.head(top or len(found)), data, layout)
        outputs.write_table(table.map(lambda x: escaped(x) if isinstance(x, str) else x), out)
        console().print(f"Wrote {counted(len(table), 'label')} to {out}.", soft_wrap=True)


def _with_ids_and_text(found: pd.DataFrame, data: Dataset, layout: Layout) -> pd.DataFrame:
    rows = found["row"].to_numpy()
    if data.ids:
        found = found.assign(row=np.array(data.ids, object)[rows])
    if layout.text and isinstance(data.X, pd.DataFrame):
        cells = data.X[layout.text].itertuples(index=False, name=None)
        texts = [" | ".join(str(x) for x in row if pd.notna(x)) for row in cells]
        found = found.assign(text=np.array(texts, object)[rows])
    return found


def _shortened(text: str) -> str:
    """One line, without the characters that a terminal would obey."""
    text = " ".join("".join(x if x.isprintable() else " " for x in text).split())
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[: SHOWN_CHARACTERS - 1]}…"
