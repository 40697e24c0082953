"""From a DATA argument to a data set, and from there to later files of the same kind."""

import re
import warnings
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from .._atomic import destination
from ..data import Dataset, load
from ..data._catalogue import NAMES
from ..data._dataset import shape
from ..data._layout import Layout, choose_layout
from ..data._read import read_table, to_dataset
from ..data._table import Table
from ..data._wording import listed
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
        for flag in fields(reading):
            if getattr(reading, flag.name):
                option = flag.name.replace("_", "-")
                raise ValueError(f"--{option} is for files, and {argument} is a named data set.")
        data = load(argument)
        return Source(data, plain_layout(data))

    table = read_table(argument)
    layout = layout_from_flags(table, reading, need_labels=True)
    return Source(read_like(table, layout, reading), layout)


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
    expected.update(table.labels)
    if not (unseen := [name for name in table.names if name not in expected]):
        return
    problem = f"{table.path} has {listed(unseen)}, which the training data did not."
    # One LIBSVM file may well have indices that another happened to lack.
    if not (table.omits_zeros and all(name.startswith("feature ") for name in layout.features)):
        raise ValueError(f"{problem} Give it the same columns, under the same names if any.")
    advice = "Check that both count their indices from the same number."
    warnings.warn(f"{problem} {advice}", stacklevel=3)


def plain_layout(data: Dataset) -> Layout:
    """The layout of a data set whose features are all numbers."""
    features = data.feature_names or [f"feature {index}" for index in range(shape(data.X)[1])]
    labels = data.label_names or [f"label {index}" for index in range(data.Y.shape[1])]
    return Layout(features, labels, None, None, [], [], "empty")


def with_test_file(source: Source, path: Path, reading: Reading) -> tuple[Dataset, Dataset]:
    """The training and test data. A tag that only the test file has is a label of both."""
    if source.data.graph is not None:
        raise ValueError("--test is for tables. To hold out nodes, use --folds or --labelled.")
    train, test = source.data, read_like(read_table(path), source.layout, reading)
    if np.isnan(test.Y).all():
        raise ValueError(f"{path} has none of the training file's labels, so it cannot be scored.")
    absent = np.where(np.isnan(train.Y).all(axis=1, keepdims=True), np.nan, 0)
    Y = np.hstack([train.Y, absent.repeat(test.Y.shape[1] - train.Y.shape[1], axis=1)])
    return replace(train, Y=Y, label_names=test.label_names), test


def check_output(path: Path | None, *inputs: str | Path | None) -> None:
    """Find out before the work, and not after it, that its result cannot be written."""
    if path and destination(path) in [Path(each).resolve() for each in inputs if each]:
        raise ValueError(f"{path} is also an input. Write the result to another file.")
