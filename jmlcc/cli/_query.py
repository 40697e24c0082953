"""What `predict` and `explain` share: a saved model, the rows put to it, and the output."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypedDict

import numpy as np
import pandas as pd

import jmlcc

from .._constraints import Constraints
from .._inputs import GraphLike
from .._wording import counted, listed, quoted
from ..data import Dataset, Layout, escaped
from ..estimators import CollectiveClassifier, MultiLabelEstimator
from ._display import console, empty_tags
from ._memory import edge_names, rows_to_predict, with_edges_in_order
from ._nodes import linked, while_reading
from ._outputs import Outputs
from ._reading import Reading

OutputColumns = list[tuple[str, np.ndarray | list[str]]]


class QueryKeywords(TypedDict, total=False):
    """The keywords that a model's methods need beside the features, where they apply."""

    known: np.ndarray
    graph: GraphLike


@dataclass(frozen=True)
class Job:
    """A saved model, the rows to answer for, how their file was read, and where to write."""

    model: MultiLabelEstimator
    data: Dataset
    layout: Layout
    context: QueryKeywords
    outputs: Outputs
    out: Path | None

    @classmethod
    def open(
        cls,
        path: Path,
        argument: str,
        reading: Reading,
        known: bool,
        outputs: Outputs,
        out: Path | None,
    ) -> Self:
        outputs.check_table(out)
        model = jmlcc.load(path)
        if not isinstance(model, MultiLabelEstimator):
            raise ValueError(
                f"{path} holds a pure model, which knows no columns. Open it with jmlcc.load."
            )
        nodes = getattr(model, "nodes", None)
        reading = with_edges_in_order(model, reading)
        data, layout = rows_to_predict(model, argument, while_reading(reading, nodes))
        if known and layout.sparse_labels:
            raise ValueError(
                f"{path} was fitted with --sparse-labels, which --known cannot go with."
            )
        on_graph = isinstance(model, CollectiveClassifier)
        context: QueryKeywords = {"known": _known(model, data, layout)} if known or on_graph else {}
        if on_graph:
            weight = reading.edge_weight or getattr(model, "source_", {}).get("edge_weight")
            edges = replace(reading, directed=model.directed_, edge_weight=weight)
            data = linked(data, edges, nodes)
            if data.graph is None:
                raise ValueError(f"{path} was fitted on a graph. Give the edges with --edges FILE.")
            context["graph"] = data.graph
            by_name = dict(zip(edge_names(reading), data.edge_types, strict=False))
            known_types = set(model.edge_types_ or ())
            if len(by_name) == len(data.edge_types) and set(by_name) <= known_types:
                context["graph"] = dict[Hashable, GraphLike](by_name.items())
        return cls(model, data, layout, context, outputs, out)

    def id_column(self, rows: np.ndarray) -> tuple[str, np.ndarray | list[str]]:
        if self.layout.id and self.data.ids:
            return self.layout.id, [escaped(self.data.ids[row]) for row in rows]
        return "row", rows

    def write(self, columns: OutputColumns, noun: str) -> None:
        """Write the table, and then name any category that training never saw."""
        table = pd.concat([pd.Series(cells, name=escaped(name)) for name, cells in columns], axis=1)
        self.outputs.write_table(table, self.out)
        if self.out:
            note(f"Wrote {counted(len(table), noun)} to {self.out}.")
        for each in _unseen_categories(self.model, self.data):
            note(each)


def note(text: str) -> None:
    console(stderr=True).print(text, soft_wrap=True)


def hierarchy_of(model: MultiLabelEstimator, layout: Layout) -> Constraints:
    """The model's implications, by position."""
    implies = model.constraints.implies if model.constraints else ()
    return Constraints(implies).by_position(len(layout.labels), model.label_names_)


def _known(model: MultiLabelEstimator, data: Dataset, layout: Layout) -> np.ndarray:
    data = data.with_ancestors(hierarchy_of(model, layout))
    if unseen := (data.label_names or [])[len(layout.labels) :]:
        note(f"Passing over tags that the model lacks: {listed(unseen)}.")
    if sentence := empty_tags(data, layout):
        note(sentence)
    return data.Y[:, : len(layout.labels)]


def _unseen_categories(model: MultiLabelEstimator, data: Dataset) -> Iterator[str]:
    if not isinstance(data.X, pd.DataFrame):
        return
    for place, categories in model._encoder.categories.items():
        column = data.X.iloc[:, place].dropna()
        if len(unseen := column[categories.places(column) < 0].unique()):
            name = quoted(column.name)
            yield f"Not seen in training, so read as missing: {listed(unseen)} in {name}."
