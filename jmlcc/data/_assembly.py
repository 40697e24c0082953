"""Building a `Dataset` from a table and its layout."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import sparse

from ._cells import decimal_mark, feature_numbers, label_matrix, tag_sets
from ._dataset import Dataset, Features, Matrix, as_csr
from ._encoding import LARGEST
from ._files import check_size
from ._labels import tag_matrix
from ._layout import Layout
from ._table import Table
from ._wording import quoted


def assemble(table: Table, layout: Layout) -> Dataset:
    """Columns are found by name. Features must be there; labels that are not are unknown."""
    check_size(table.path, len(table.lines), len(layout.features), len(layout.labels))
    Y, label_names = _tags(table, layout) if layout.tags else _labels(table, layout)
    id_column = layout.id and table.find(layout.id)
    return Dataset(
        _features(table, layout),
        Y,
        feature_names=layout.features if table.named else None,
        label_names=label_names if table.named else None,
        ids=table.strings(id_column) if id_column else None,
        sample_weight=table.sample_weight,
    )


def _labels(table: Table, layout: Layout) -> tuple[Float[np.ndarray, "n d"], list[str]]:
    names = layout.labels
    if table.omits_zeros:  # Like tags, a label that the training file never had may turn up.
        names = list(dict.fromkeys(names + table.labels))
    columns = [table.find(name) for name in names]
    Y = np.full((len(table.lines), len(columns)), 0.0 if table.omits_zeros else np.nan)
    is_present = [column is not None for column in columns]
    Y[:, is_present] = label_matrix(table, [column for column in columns if column is not None])
    return Y, names


def _tags(table: Table, layout: Layout) -> tuple[Float[np.ndarray, "n d"], list[str]]:
    """Tags that the layout does not have become further labels, after its own."""
    column = layout.tags and table.find(layout.tags)
    if not column:
        return tag_matrix([None] * len(table.lines), layout.labels), layout.labels
    names = {name.casefold(): name for name in layout.labels}
    rows = [
        tags and [names.setdefault(tag.casefold(), tag) for tag in tags]
        for tags in tag_sets(table, column, empty_is_unknown=layout.empty_tags == "unknown")
    ]
    return tag_matrix(rows, list(names.values())), list(names.values())


def _features(table: Table, layout: Layout) -> Features:
    others = {*layout.categorical, *layout.text}
    numeric = [name for name in layout.features if name not in others]
    numbers = _numbers(table, numeric)
    if not others:
        return numbers

    if isinstance(numbers, np.ndarray):
        columns = dict(zip(numeric, numbers.T, strict=True))
    else:
        by_column = numbers.tocsc()
        columns = {
            name: pd.arrays.SparseArray(by_column[:, [place]].toarray().ravel(), fill_value=0.0)
            for place, name in enumerate(numeric)
        }
    frame = {}
    for name in layout.features:
        if name in others:
            cells = table.strings(table.require(name))
            values = [None if cell in ("", "?") else cell for cell in cells]
            frame[name] = pd.Series(values, dtype=object if name in layout.text else "category")
        else:
            frame[name] = columns[name]
    X = pd.DataFrame(frame)
    X.attrs["text"] = layout.text
    return X


def _numbers(table: Table, names: list[str]) -> Matrix:
    if not table.omits_zeros:
        names = [table.require(name) for name in names]
    mark = decimal_mark(table, names)
    if table.matrix is None:
        X = np.empty((len(table.lines), len(names)))
        for place, name in enumerate(names):
            X[:, place] = feature_numbers(table, name, mark)
        return X

    # After the matrix come the columns that are held apart from it, then one of zeros.
    apart = [name for name in names if name in table.cells]
    extra = [*(feature_numbers(table, name, mark) for name in apart), np.zeros(len(table.lines))]
    whole = sparse.csc_array(sparse.hstack([table.matrix, sparse.csc_array(np.transpose(extra))]))
    places = table.places | {name: place for place, name in enumerate(apart, -len(extra))}
    X = as_csr(whole[:, [places.get(name, -1) for name in names]])
    X.eliminate_zeros()
    for place in X.indices[np.abs(X.data) > LARGEST]:
        feature_numbers(table, names[place], mark)  # Raises, naming the cell.
    return X


def check_nodes(table: Table, layout: Layout, data: Dataset) -> None:
    """Refuse rows that an edge could not name without doubt."""
    if data.ids is not None and layout.id:
        for row in np.flatnonzero(pd.Index(data.ids).duplicated()):
            problem = f"the id {quoted(data.ids[row])} is used twice. Each node needs its own."
            raise table.error(row, layout.id, problem)
    elif table.blank_lines and not layout.features:
        raise ValueError(
            f"{table.path}, {table.unit} {table.blank_lines[0]} is empty, so row numbers are in "
            "doubt. Write ? for the unknown labels of a node, or remove the row."
        )
