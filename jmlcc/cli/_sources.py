"""From a DATA argument to a data set, and from there to later files of the same kind."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from .._atomic import destination
from .._wording import listed, warn
from ..data import Dataset, load
from ..data._catalogue import NAMES
from ..data._dialect import GUESSED, Dialect
from ..data._formats import read_table
from ..data._label_file import with_label_file
from ..data._layout import Layout, choose_layout
from ..data._read import to_dataset
from ..data._table import Table
from ..preprocessing import shape
from ._reading import Reading


@dataclass(frozen=True)
class Source:
    """A data set, and how its columns were understood."""

    data: Dataset
    layout: Layout


def is_named_set(argument: str) -> bool:
    """A file wins over a named set of the same name."""
    if Path(argument).is_file():
        return False
    if argument.lower() not in NAMES:
        raise ValueError(
            f"There is no file {argument}, and no data set of that name. "
            f"The named sets are {', '.join(NAMES)}."
        )
    return True


def open_source(argument: str, reading: Reading) -> Source:
    if is_named_set(argument):
        for flag in reading.given:
            raise ValueError(f"{flag} is for files, and {argument} is a named data set.")
        data = load(argument)
        return Source(data, plain_layout(data))

    table = open_table(argument, reading)
    layout = layout_from_flags(table, reading, need_labels=True)
    return Source(read_like(table, layout, reading), layout)


def open_table(path: str | Path, reading: Reading, layout: Layout | None = None) -> Table:
    """A file's cells, read as the flags say, and otherwise like the file that `layout` is of."""

    def has_features(table: Table) -> bool:
        return layout is None or all(map(table.find, layout.features))

    dialect = Dialect(reading.header, reading.sep, reading.decimal, reading.quote, reading.encoding)
    table = read_table(path, dialect, layout.dialect if layout else GUESSED, has_features)
    if reading.label_file is None:
        return table
    remembered_id = layout and layout.id and table.find(layout.id)
    id, expect_tags = reading.id or remembered_id or None, bool(layout and layout.tags)
    return with_label_file(table, reading.label_file, id, expect_tags=expect_tags)


def layout_from_flags(table: Table, reading: Reading, *, need_labels: bool) -> Layout:
    count = re.fullmatch(r"[+-]?\d+", ",".join(reading.labels or ()))
    return choose_layout(
        table,
        labels=int(count[0]) if count else reading.labels,
        tags=reading.tags,
        id=reading.id,
        ignore=reading.ignore,
        categorical=reading.categorical,
        text=reading.text,
        empty_tags="unknown" if reading.empty_tags == "unknown" else "empty",
        tag_separator=reading.tag_separator or None,
        long=reading.long,
        label_names=reading.label_names,
        date_format=reading.date_format,
        classes=reading.classes,
        sparse_labels=reading.sparse_labels,
        need_labels=need_labels,
    )


def read_like(table: Table, layout: Layout, reading: Reading) -> Dataset:
    """A table's rows in a known layout, with the edges that the flags name."""
    if not table.named:
        _check_positions(table, layout)
    return to_dataset(
        table,
        layout,
        edges=reading.edges,
        directed=reading.directed,
        edge_weight=reading.edge_weight,
    )


def _check_positions(table: Table, layout: Layout) -> None:
    """Columns without names are matched by position, so one too many may have moved the rest."""
    expected = {layout.id, layout.tags, *layout.features, *layout.labels, *layout.ignored}
    expected.update(table.labels, table.origins, layout.aliases)
    _warn_of_a_shift(table, layout)
    if not (unseen := [name for name in table.names if name not in expected]):
        return
    problem = f"{table.path} has {listed(unseen)}, which the training data did not."
    # One LIBSVM file may well have indices that another happened to lack.
    if not (table.omits_zeros and all(name.startswith("feature ") for name in layout.features)):
        raise ValueError(f"{problem} Give it the same columns, under the same names if any.")
    advice = "Check that both count their indices from the same number."
    warn(f"{problem} {advice}")


def _warn_of_a_shift(table: Table, layout: Layout) -> None:
    """A file without its labels is short of the last columns, wherever the labels stood."""

    def positions(*names: str | None) -> list[int]:
        return [int(name[7:]) for name in names if name and re.fullmatch(r"column \d+", name)]

    labels = positions(layout.tags, *(layout.aliases or layout.labels))
    features, others = positions(*layout.features), positions(layout.id, *layout.ignored)
    width, usual = max(positions(*table.names), default=0), max([0, *labels, *features, *others])
    if labels and features and min(labels) < max(features) <= width < usual:
        warn(
            f"{table.path} has {width} columns, and the training file had {usual}. They are "
            f"matched by position, so column {min(labels)} must still be there, if only as ?."
        )


def plain_layout(data: Dataset) -> Layout:
    """The layout of a data set that was not read from a user's file."""
    features = data.feature_names or [f"feature {index}" for index in range(shape(data.X)[1])]
    labels = data.label_names or [f"label {index}" for index in range(data.Y.shape[1])]
    categorical, text = [], []
    if isinstance(data.X, pd.DataFrame):
        categorical = [str(name) for name in data.X.select_dtypes("category")]
        text = data.X.attrs.get("text", [])
    targets = {
        target: [label.removeprefix(f"{target}=") for label in each]
        for target, each in (data.targets or {}).items()
    }
    return Layout(features, labels, None, None, categorical, text, "empty", targets=targets)


def with_test_file(source: Source, path: Path, reading: Reading) -> tuple[Dataset, Dataset]:
    """The training and test data. A tag that only the test file has is a label of both."""
    if source.data.graph is not None:
        raise ValueError("--test is for tables. To hold out nodes, use --folds or --labelled.")
    if reading.label_file:
        raise ValueError("--label-file labels DATA, and not the --test file. Use --folds instead.")
    table = open_table(path, Reading(decimal=reading.decimal), source.layout)
    train, test = source.data, read_like(table, source.layout, reading)
    if np.isnan(test.Y).all():
        raise ValueError(f"{path} has none of the training file's labels, so it cannot be scored.")
    absent = np.where(np.isnan(train.Y).all(axis=1, keepdims=True), np.nan, 0)
    Y = np.hstack([train.Y, absent.repeat(test.Y.shape[1] - train.Y.shape[1], axis=1)])
    return replace(train, Y=Y, label_names=test.label_names), test


def check_output(path: Path | None, *inputs: str | Path | None) -> None:
    """Find out before the work, and not after it, that its result cannot be written."""
    if path and destination(path) in [Path(each).resolve() for each in inputs if each]:
        raise ValueError(f"{path} is also an input. Write the result to another file.")
