"""The groups and the times of rows, as whole numbers."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int
from pandas.api import types

from .._wording import quoted
from ..data import Dataset
from ..preprocessing import to_pandas


def values_of(given: Any, data: Dataset) -> Any:
    """The values themselves, or those of the column that has this name."""
    if not isinstance(given, str):
        return given
    if isinstance(data.X, pd.DataFrame):
        if given in data.X:
            return data.X[given]
    elif given in (names := data.feature_names or []):
        column = data.X[:, [names.index(given)]]
        return (column if isinstance(column, np.ndarray) else column.toarray())[:, 0]
    raise ValueError(f"X has no column {quoted(given)}. Give its name, or a value for each row.")


def without(columns: list[str], data: Dataset) -> Dataset:
    """A data set without whichever of these columns it has."""
    if not columns:
        return data
    names = data.feature_names and [name for name in data.feature_names if name not in columns]
    if isinstance(data.X, pd.DataFrame):
        X = data.X.drop(columns=columns, errors="ignore")
    else:
        X = data.X[:, ~np.isin(data.feature_names, columns)] if data.feature_names else data.X
    return replace(data, X=X, feature_names=names)


def group_numbers(groups: Any, n: int) -> Int[np.ndarray, " n"]:
    """Groups of any type, numbered from 0."""
    return _one_per_row(groups, n, "group").factorize()[0]


def time_ranks(times: Any, n: int) -> Int[np.ndarray, " n"]:
    """Numbers, dates or ISO 8601 text, numbered from 0 for the earliest."""
    given = _one_per_row(times, n, "time")
    if types.infer_dtype(given) == "categorical" and not given.cat.ordered:
        given = pd.Series(np.asarray(given))
    if types.infer_dtype(given) == "string":
        # Text does not sort as time does: "10" comes before "9".
        numbers = pd.Series(pd.to_numeric(given, errors="coerce"))
        dates = pd.to_datetime(given, format="ISO8601", errors="coerce", utc=True)
        for row in np.flatnonzero(dates.isna() & numbers.isna()):
            raise ValueError(
                f"The time of row {row} is {quoted(given.iloc[row])}, which is neither a number "
                "nor a date such as 2024-03-17."
            )
        given = numbers if numbers.notna().to_numpy().all() else _one_per_row(dates, n, "date")
    return given.factorize(sort=True)[0]


def _one_per_row(values: Any, n: int, noun: str) -> pd.Series:
    values = to_pandas(values)
    values = values.squeeze("columns") if isinstance(values, pd.DataFrame) else values
    if np.shape(values) != (n,):
        raise ValueError(f"Give one {noun} for each of the {n} rows, not {np.shape(values)}.")
    values = pd.Series(np.asarray(values) if hasattr(values, "device") else values)
    for row in np.flatnonzero(values.isna()):
        raise ValueError(f"Row {row} has no {noun}, and folds by {noun} need one for every row.")
    return values
