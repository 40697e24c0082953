"""The flags that say how rows are split, and how methods are run and judged."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .._inputs import ColumnLike
from .._wording import counted, quoted
from ..data import Dataset
from ..evaluation import check_metric, column_of, group_numbers, time_ranks, without_columns
from ..preprocessing import folded
from ._nodes import linked, while_reading
from ._options import LossChoice
from ._reading import Reading
from ._sources import Source, is_named_set, open_source


@dataclass(frozen=True)
class Plan:
    """How the rows are split, and how the methods are judged."""

    folds: int | str
    test: Path | None
    labelled: float | None
    groups: str | None
    time: str | None
    splits: Path | None
    loss: LossChoice
    rank_by: str
    by_label: bool
    repeats: int
    jobs: int | None

    def __post_init__(self) -> None:
        ways = self.test, self.labelled, self.time, self.splits
        if (self.folds == "given") + sum(way is not None for way in ways) > 1:
            raise ValueError(
                "Give only one of --test, --given-split, --labelled, --time and --splits."
            )
        check_metric(self.rank_by)

    def folds_of(self, data: Dataset) -> int | str | list[list[list[int]]]:
        """The `folds` argument of `evaluate`."""
        return _read_splits(self.splits, data) if self.splits else self.folds

    def caption(self, n_tests: int) -> str:
        """`n_tests` counts the folds of all repeats."""
        if self.test or self.folds == "given":
            return f"Tested on {self.test or 'the published split'}."
        n_folds = n_tests // self.repeats
        rounds = counted(n_folds, "fold")
        if self.labelled is not None:
            rounds = f"{counted(n_folds, 'draw')} with {100 * self.labelled:g}% labelled"
        if source := self.splits or self.time or self.groups:
            rounds += f" {'from' if self.splits else 'by'} {quoted(source)}"
        if self.repeats > 1:
            rounds = f"{self.repeats} repeats of {rounds}"
        return f"Mean ± standard deviation over {rounds}; times are medians."


def open_with_keys(
    argument: str, reading: Reading, groups: str | None, time: str | None, nodes: str | None
) -> tuple[Source, np.ndarray | None, np.ndarray | None]:
    """A data set, and the groups and times in two of its columns, which then are no features."""
    keys = [folded(name) for name in (groups, time) if name]
    if keys and not is_named_set(argument):
        ignore = [name for name in reading.ignore or () if folded(name) not in keys]
        reading = replace(reading, ignore=ignore or None)
        if groups and folded(groups) not in map(folded, (reading.id or "", time or "")):
            reading = replace(reading, categorical=[*(reading.categorical or ()), groups])
    if nodes and not reading.edges:
        raise ValueError("--nodes is about edge lists. Give them with --edges FILE.")
    source = open_source(argument, while_reading(reading, nodes))
    data = linked(source.data, reading, nodes)
    layout = source.layout

    def column(name: str) -> ColumnLike:
        if layout.id and data.ids and folded(name) == folded(layout.id):
            return data.ids
        found = [each for each in layout.features if folded(each) == folded(name)]
        if not found:
            raise ValueError(f"{argument} has no column {quoted(name)} among its features.")
        return column_of(data.X, layout.features, found[0])

    group = group_numbers(column(groups), len(data.Y)) if groups else None
    rank = time_ranks(column(time), len(data.Y)) if time else None
    if dropped := [name for name in layout.features if keys and folded(name) in keys]:
        X, names = without_columns(data.X, layout.features, dropped)
        data = replace(data, X=X, feature_names=names)
        kinds = "features", "categorical", "text"
        kept = {kind: [x for x in getattr(layout, kind) if x not in dropped] for kind in kinds}
        layout = replace(layout, ignored=[*layout.ignored, *dropped], **kept)
    return Source(data, layout), group, rank


def _read_splits(path: Path, data: Dataset) -> list[list[list[int]]]:
    """A JSON list of `{"train": rows, "test": rows}`, or of pairs. Text names a row by its id."""
    form = 'It should be a JSON list such as [{"train": [0, 1], "test": [2]}].'
    places = {name: row for row, name in enumerate(data.ids or ())}

    def row(value: int | str) -> int:
        if isinstance(value, str) and value not in places:
            raise ValueError(f"{path}: no row has the id {quoted(value)}. Name the ids in --id.")
        if isinstance(value, int) and places.get(str(value), value) != value:
            raise ValueError(
                f"{path}: {value} could be a row number or an id. Write ids in quotes, or give "
                "--ignore in place of --id to count rows from 0."
            )
        return places[value] if isinstance(value, str) else value

    try:
        splits = json.loads(path.read_bytes())
        splits = [splits] if isinstance(splits, dict) else splits
        pairs = [(x["train"], x["test"]) if isinstance(x, dict) else x for x in splits]
        return [[list(map(row, rows)) for rows in pair] for pair in pairs]
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise ValueError(f"Cannot read splits from {path}. {form}") from None
