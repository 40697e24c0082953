"""Arguments that have one value for each row, such as its group."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from .._inputs import ColumnLike
from ._frames import to_pandas


def group_numbers(groups: ColumnLike, n: int) -> Int[np.ndarray, " n"]:
    """Groups of any type, numbered from 0 by their names, and so not by the order of the rows."""
    return one_per_row(groups, n, "group").factorize(sort=True)[0]


def one_per_row(given: ColumnLike, n: int, noun: str) -> pd.Series:
    """The values as a series, unless one of the `n` rows lacks its own."""
    values = to_pandas(given)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if np.shape(values) != (n,):
        raise ValueError(f"Give one {noun} for each of the {n} rows, not {np.shape(values)}.")
    values = pd.Series(np.asarray(values) if hasattr(values, "device") else values)
    for row in np.flatnonzero(values.isna()):
        raise ValueError(f"Row {row} has no {noun}, and folds by {noun} need one for every row.")
    return values
