"""From a DATA argument to a data set, and from there to later files of the same kind."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..data import NAMES, Dataset, Layout, ReadOptions, load, read_later, read_with_layout
from ..preprocessing import shape
from ._reading import Reading


@dataclass(frozen=True)
class Source:
    """A data set, and how its columns were understood."""

    data: Dataset
    layout: Layout


def is_named_set(argument: str) -> bool:
    """A file wins over a named set of the same name, but a folder does not."""
    path = Path(argument)
    if path.is_file() or (path.is_dir() and argument.lower() not in NAMES):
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

    data, layout = read_with_layout(argument, read_options(reading))
    return Source(data, layout)


def read_options(reading: Reading) -> ReadOptions:
    """The flags as the arguments of `read`."""
    count = re.fullmatch(r"[+-]?\d+", ",".join(reading.labels or ()))
    labels = int(count[0]) if count else reading.labels or None
    arguments = asdict(reading)
    arguments["labels"] = labels
    return ReadOptions(**arguments)


def plain_layout(data: Dataset) -> Layout:
    """The layout of a data set that was not read from a user's file."""
    features = data.feature_names or [f"feature {index}" for index in range(shape(data.X)[1])]
    labels = data.label_names or [f"label {index}" for index in range(data.Y.shape[1])]
    categorical = []
    text = []
    if isinstance(data.X, pd.DataFrame):
        categorical = [str(name) for name in data.X.select_dtypes("category")]
        text = data.X.attrs.get("text", [])
    targets = {
        target: [label.removeprefix(f"{target}=") for label in each]
        for target, each in (data.targets or {}).items()
    }
    return Layout(
        features=features,
        labels=labels,
        tags=None,
        id=None,
        categorical=categorical,
        text=text,
        empty_tags="empty",
        targets=targets,
    )


def with_test_file(source: Source, path: Path, reading: Reading) -> tuple[Dataset, Dataset]:
    """The training and test data. A tag that only the test file has is a label of both."""
    if source.data.graph is not None:
        raise ValueError("--test is for tables. To hold out nodes, use --folds or --labelled.")
    if reading.label_file:
        raise ValueError("--label-file labels DATA, and not the --test file. Use --folds instead.")
    train = source.data
    test = read_later(path, source.layout, ReadOptions(decimal=reading.decimal))[0]
    if reading.sheet and np.array_equal(train.Y, test.Y, equal_nan=True):
        raise ValueError(f"--sheet picks the same rows from {path}. Save the test sheet by itself.")
    if np.isnan(test.Y).all():
        raise ValueError(f"{path} has none of the training file's labels, so it cannot be scored.")
    absent = np.where(np.isnan(train.Y).all(axis=1, keepdims=True), np.nan, 0)
    Y = np.hstack([train.Y, absent.repeat(test.Y.shape[1] - train.Y.shape[1], axis=1)])
    # The hierarchy of paths or of a taxonomy takes in the test file's new labels.
    is_grown = source.layout.path_separator or source.layout.taxonomy
    rules = test.constraints if is_grown else train.constraints
    return replace(train, Y=Y, label_names=test.label_names, constraints=rules), test
