"""The groups and the times of rows, as whole numbers."""

import numpy as np
import pandas as pd
from jaxtyping import Int
from pandas.api import types

from .._inputs import ColumnLike
from .._wording import quoted
from ..preprocessing import one_per_row
from ._examples import RowFeatures


def column_of(X: RowFeatures, names: list[str] | None, name: str) -> ColumnLike:
    """The values of one column of the features, whose columns have these `names`."""
    if isinstance(X, pd.DataFrame):
        if name in X:
            return X[name]
    elif names and name in names:
        column = X[:, [names.index(name)]]
        return (column if isinstance(column, np.ndarray) else column.toarray())[:, 0]
    raise ValueError(f"X has no column {quoted(name)}. Give its name, or a value for each row.")


def without_columns(
    X: RowFeatures, names: list[str] | None, columns: list[str]
) -> tuple[RowFeatures, list[str] | None]:
    """The features and their names, without whichever of these columns they have."""
    if columns and isinstance(X, pd.DataFrame):
        X = X.drop(columns=columns, errors="ignore")
    elif columns and names:
        X = X[:, ~np.isin(names, columns)]
    return X, names and [name for name in names if name not in columns]


def group_numbers(groups: ColumnLike, n: int) -> Int[np.ndarray, " n"]:
    """Groups of any type, numbered from 0."""
    return one_per_row(groups, n, "group").factorize()[0]


def time_ranks(times: ColumnLike, n: int) -> Int[np.ndarray, " n"]:
    """Numbers, dates or ISO 8601 text, numbered from 0 for the earliest."""
    given = one_per_row(times, n, "time")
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
        given = numbers if numbers.notna().to_numpy().all() else one_per_row(dates, n, "date")
    return given.factorize(sort=True)[0]
