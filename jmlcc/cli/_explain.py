"""`jmlcc explain`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

import jmlcc

from .._inputs import FeaturesLike, GraphLike
from .._wording import counted, listed
from ..data import escaped
from ..estimators import MultiLabelEstimator, explained_labels
from ..evaluation import predict_with_scores, uses_graph
from ._display import console, plain_table
from ._outputs import Outputs
from ._pictures import check_folder, save_figures
from ._query import Job
from ._reading import Reading

SHOWN_ROWS = 5
DRAWN_ROWS = 20
METHODS = {
    "exact": "Each label's terms sum to its log-odds, given its predicted parents.",
    "occlusion": "A term is what a label's log-odds lose without it, and with all else the same.",
}


@dataclass(frozen=True)
class ExplainRequest:
    """Which rows and labels to explain, and how many terms of each. Names may be comma-joined."""

    rows: list[str]
    labels: list[str]
    all_labels: bool
    top: int
    known: bool


def explain_and_show(
    path: Path,
    argument: str,
    request: ExplainRequest,
    reading: Reading,
    outputs: Outputs,
    out: Path | None,
    plots: Path | None,
) -> None:
    check_folder(plots, outputs)
    job = Job.open(path, argument, reading, request.known, outputs, out)
    table = _explanation(job, request, None if out else SHOWN_ROWS)
    notes = console(stderr=True)
    if out:
        cells = table.map(lambda cell: escaped(cell) if isinstance(cell, str) else cell)
        job.write([(str(name), column.to_numpy()) for name, column in cells.items()], "term")
    else:
        _show(table)
    notes.print(METHODS[table.attrs["method"]])
    if plots:
        rows = table["row"].unique()
        if len(rows) > DRAWN_ROWS:
            notes.print(f"Drawing the first {DRAWN_ROWS} rows. Choose others with --rows.")
        drawn = (jmlcc.plots.explanation(table, row, top=request.top) for row in rows[:DRAWN_ROWS])
        save_figures({f"explanation-{k}": each for k, each in enumerate(drawn, 1)}, plots, outputs)


def _explanation(job: Job, request: ExplainRequest, most: int | None) -> pd.DataFrame:
    """The result of `explain`, with the names that the file gives its rows, labels and columns."""
    model = job.model
    data = job.data
    layout = job.layout
    X = data.X.reset_index(drop=True) if isinstance(data.X, pd.DataFrame) else data.X
    ids = np.array(data.ids or [str(row) for row in range(len(data.Y))], object)
    known = job.context.get("known", np.full((len(ids), len(layout.labels)), np.nan))
    rows = _rows(request, ids, np.isnan(known), most)
    if not uses_graph(model):
        X = X.iloc[rows].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[rows]
        ids = ids[rows]
        known = known[rows]
        rows = np.arange(len(rows))
    graph = job.context.get("graph")

    wanted = _labels(request, layout.labels, model, X, known, graph)
    table = model.explain(X, known, graph=graph, rows=rows, top=request.top)
    label = pd.Index(explained_labels(model)).get_indexer(table["label"].to_numpy())
    kept = wanted[table["row"].to_numpy(), label]
    table = table.assign(row=ids[table["row"]], label=np.array(layout.labels, object)[label])
    table = table.loc[kept]
    if table.empty:
        raise ValueError("There is nothing to explain: those labels are known in those rows.")
    is_neighbour = table["kind"] == "neighbour"
    neighbours = ids[table.loc[is_neighbour, "value"].to_numpy(int)]
    table.loc[is_neighbour, "value"] = neighbours
    table.loc[is_neighbour, "term"] = [f"node {name}" for name in neighbours]
    if not hasattr(model, "feature_names_in_"):  # A sparse matrix has no names of its own.
        names = {f"column {place}": name for place, name in enumerate(layout.features)}
        table["term"] = [names.get(term, term) for term in table["term"]]
    return table


def _rows(
    request: ExplainRequest, ids: np.ndarray, unknown: Bool[np.ndarray, "n d"], most: int | None
) -> Int[np.ndarray, " some"]:
    """The rows that were named, or else the first `most` that have a label to explain."""
    if request.rows:
        return _places(request.rows, ids.tolist(), "row")
    rows = np.flatnonzero(unknown.any(1))
    if len(rows) == 0:
        raise ValueError("There is nothing to explain: every label in the file is known.")
    if most and len(rows) > most:
        console(stderr=True).print(
            f"The first {most} of {counted(len(rows), 'row')}. Choose others with --rows, or write "
            "them all with --out FILE."
        )
    return rows[:most]


def _labels(
    request: ExplainRequest,
    names: list[str],
    model: MultiLabelEstimator,
    X: FeaturesLike,
    known: np.ndarray,
    graph: GraphLike | None,
) -> Bool[np.ndarray, "n d"]:
    """The labels that were named, or else each row's predicted labels and its likeliest one."""
    wanted = np.isnan(known)
    if request.labels:
        return wanted & np.isin(np.arange(len(names)), _places(request.labels, names, "label"))
    if request.all_labels:
        return wanted
    answers = predict_with_scores(model, X, "subset", known=known, graph=graph)
    scores = np.where(wanted, np.asarray(answers.scores), -np.inf)
    return wanted & ((answers.labels > 0) | (scores == scores.max(1, keepdims=True)))


def _places(given: list[str], names: list[str], noun: str) -> Int[np.ndarray, " some"]:
    there = set(names)
    parts = [[each] if each in there else map(str.strip, each.split(",")) for each in given]
    chosen = [name for part in parts for name in part]
    if missing := [name for name in chosen if name not in there]:
        raise ValueError(f"There is no {noun} {listed(missing)}. They are {listed(names)}.")
    return np.flatnonzero(pd.Index(names).isin(chosen))


def _show(table: pd.DataFrame) -> None:
    for _, lines in table.groupby(["row", "label"], sort=False):
        shown = plain_table("Row {row}, {label}".format(**lines.iloc[0]), "value", "adds")
        for line in lines.to_dict("records"):
            value = f"{line['value']:g}" if line["kind"] in ("column", "label") else ""
            shown.add_row(line["term"], value, f"{line['contribution']:+.2f}")
        shown.add_row("in all", "", f"{lines['contribution'].sum():+.2f}", style="bold")
        console().print(shown, "")
