"""The features of a table's rows: an array, a sparse matrix, or a frame of several kinds."""

from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import sparse

from ..preprocessing import LARGEST, HostMatrix, as_csr, as_vector, element_names
from ._dates import date_format, days
from ._layout import Layout
from ._numbers import decimal_mark, numbers, unit_of
from ._table import Table


def read_features(table: Table, layout: Layout) -> HostMatrix | pd.DataFrame:
    others = {*layout.categorical, *layout.text}
    numeric = [name for name in layout.features if name not in others]
    X = _numbers(_with_dates_and_vectors(table, layout), numeric, layout.units)
    # Beside other numbers, only their names tell a vector's elements apart.
    if not others and (not layout.vectors or len(layout.feature_columns) == 1):
        return X

    if isinstance(X, np.ndarray):
        columns = dict(zip(numeric, X.T, strict=True))
    else:
        by_column = X.tocsc()
        columns = {
            name: pd.arrays.SparseArray(by_column[:, [place]].toarray().ravel(), fill_value=0.0)
            for place, name in enumerate(numeric)
        }

    def words(name: str) -> pd.Series:
        cells = [None if x in ("", "?") else x for x in table.strings(table.require(name))]
        return pd.Series(cells, dtype=object if name in layout.text else "category")

    frame = pd.DataFrame({x: words(x) if x in others else columns[x] for x in layout.features})
    frame.attrs["text"] = layout.text
    return frame


def _with_dates_and_vectors(table: Table, layout: Layout) -> Table:
    """The table with those as numbers. A later file may write its dates in another format."""
    columns = {}
    for name, usual in layout.dates.items():
        name = table.require(name)
        columns[name] = days(table, name, date_format(table, name, usual) or usual)
    for name, size in layout.vectors.items():
        if not table.find(f"{name}[0]"):
            vectors = table.parse(table.require(name), partial(as_vector, size=size))
            columns.update(zip(element_names(name, size), np.array(list(vectors)).T, strict=True))
    return table.with_columns(columns)


def _numbers(table: Table, names: list[str], units: dict[str, str] | None) -> HostMatrix:
    found = names if table.omits_zeros else [table.require(name) for name in names]
    mark = decimal_mark(table, found)
    usual_name = dict(zip(found, names, strict=True))

    def column(name: str) -> Float[np.ndarray, " n"]:
        if units is None and (cells := table.column(name)).dtype.kind == "m":
            return np.where(np.isnat(cells), np.nan, cells.view(np.int64))
        unit = unit_of(table.column(name)) if units is None else units.get(usual_name[name], "")
        advice = "Name the column in --categorical, --text or --ignore."
        values = numbers(table, name, mark, advice, unit)
        for row in np.flatnonzero(np.abs(values) > LARGEST):
            problem = f"{values[row]} is infinite or too large. Leave it empty if it is unknown."
            raise table.error(row, name, problem)
        return values

    if table.matrix is None:
        X = np.empty((len(found), len(table.lines)))
        for place, name in enumerate(found):
            X[place] = column(name)
        return np.ascontiguousarray(X.T)

    # After the matrix come the columns that are held apart from it, then one of zeros.
    apart = [name for name in found if name in table.cells]
    extra = [*map(column, apart), np.zeros(len(table.lines))]
    whole = sparse.csc_array(sparse.hstack([table.matrix, sparse.csc_array(np.transpose(extra))]))
    places = table.places | {name: place for place, name in enumerate(apart, -len(extra))}
    X = as_csr(whole[:, [places.get(name, -1) for name in found]])
    X.eliminate_zeros()
    for place in X.indices[np.abs(X.data) > LARGEST]:
        column(found[place])  # Raises, naming the cell.
    return X
