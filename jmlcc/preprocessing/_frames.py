"""Data frames of any library as pandas, and plain lists as features."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api import types

from .._wording import listed
from ._vectors import as_vector, vector_size


def to_pandas(values: Any) -> Any:
    """A data frame or series of any library as pandas, and anything else as it is.

    A masked array gets NaN in place of its mask.
    """
    if isinstance(values, np.ma.MaskedArray):
        dtype = float if values.dtype.kind in "biuf" else object
        return (
            np.ma.filled(values.astype(dtype), np.nan) if np.ma.is_masked(values) else values.data
        )
    if isinstance(values, pd.DataFrame | pd.Series | np.ndarray | list | tuple):
        return values
    if hasattr(values, "column_names") and hasattr(values, "to_pandas"):
        return values.to_pandas()  # Arrow's record batches, too, which narwhals does not wrap.
    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if not isinstance(wrapped, nw.DataFrame | nw.Series):
        return values
    if not wrapped.implementation.is_polars():
        return wrapped.to_pandas()
    # Polars' own conversion needs pyarrow, which its users may not have.
    if isinstance(wrapped, nw.Series):
        return _series(wrapped)
    return pd.DataFrame({column.name: _series(column) for column in wrapped.iter_columns()})


def as_features(X: Any) -> Any:
    """`X` as a pandas frame, an array or a sparse matrix. One string per row is a text column."""
    if isinstance(X, str):
        raise ValueError("X is a single string. Give a list with one text per row: [text].")
    X = to_pandas(X)
    is_flat = isinstance(X, list | tuple | pd.Series) or getattr(X, "ndim", None) == 1
    if is_flat and any(isinstance(value, str) for value in X):
        column = pd.Series(X, dtype=object)
        if types.infer_dtype(column) == "string":
            frame = column.to_frame(0)  # Without a name, so that any one column matches it later.
            frame.attrs = {"text": [0]}
            return frame
    if isinstance(X, pd.Series) and (size := vector_size(X)):
        return pd.DataFrame(np.array([as_vector(cell, size) for cell in X]), X.index)
    return X if hasattr(X, "shape") else np.asarray(X)


def column_names(frame: pd.DataFrame) -> list[str] | None:
    """A frame's column names as text, or None if they are just pandas' default numbers."""
    if list(frame.columns) == list(range(frame.shape[1])):
        return None
    names = pd.Index(map(str, frame.columns))
    if names.has_duplicates:
        repeated = names[names.duplicated()]
        raise ValueError(f"Several columns are named {listed(set(repeated))}. Rename them.")
    return names.tolist()


def _series(column: nw.Series) -> pd.Series:
    if isinstance(column.dtype, nw.Enum):
        declared = pd.CategoricalDtype(list(column.dtype.categories))
        return pd.Series(column.to_list(), dtype=declared, name=column.name)
    if column.dtype == nw.Categorical:
        return pd.Series(column.to_list(), dtype="category", name=column.name)
    values = column.to_list() if column.dtype.is_nested() else column.to_numpy()
    return pd.Series(values, name=column.name)
