"""Building a `Dataset` from a table and its layout."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import sparse

from .._constraints import Constraints
from .._wording import listed, quoted, warn
from ..preprocessing import LARGEST, Categories, Matrix, as_csr, spelling
from ._cells import MISSING, decimal_mark, feature_numbers
from ._dataset import Dataset, Features
from ._dates import date_format, days
from ._files import check_size
from ._label_cells import label_matrix
from ._labels import SparseLabels, class_label, sparse_tags
from ._layout import Layout
from ._table import Table
from ._tags import guess_separators, tag_rows


def assemble(table: Table, layout: Layout) -> Dataset:
    """Columns are found by name. Features must be there; labels that are not are unknown."""
    id_column = layout.id and table.find(layout.id)
    groups = np.arange(len(table.lines))
    if layout.long and id_column:
        groups = _groups(table, layout, id_column)
    first_rows = np.unique(groups, return_index=True)[1]
    dense_rows = 0 if layout.sparse_labels else len(first_rows)
    check_size(table.path, dense_rows, len(layout.features), len(layout.labels))
    Y, label_names = _tags(table, layout, groups) if layout.tags else _labels(table, layout)
    if len(first_rows) < len(groups):
        table = table.take(first_rows)

    are_made_up = not table.named and all(
        re.fullmatch(r"(column|label) \d+", n) for n in label_names
    )
    name_of = dict(zip(layout.aliases, layout.labels, strict=False))
    targets = {
        target: [
            name_of.get(label, label) for label in (class_label(target, each) for each in classes)
        ]
        for target, classes in layout.targets.items()
    }
    implies = _kept_implications(table, name_of, Y, label_names)
    return Dataset(
        _features(table, layout),
        Y,
        feature_names=layout.features if table.named else None,
        label_names=None if are_made_up else label_names,
        ids=table.strings(id_column) if id_column else None,
        sample_weight=table.sample_weight,
        n_train=table.n_train,
        targets=targets or None,
        constraints=Constraints(implies, exactly_one=targets.values()) or None,
    )


def _kept_implications(
    table: Table, name_of: dict[str, str], Y: Any, names: list[str]
) -> list[tuple[str, str]]:
    """The file's hierarchy among the labels in use, unless its own rows break it."""
    places = {name: place for place, name in enumerate(names)}
    pairs = [(name_of.get(child, child), name_of.get(x, x)) for child, x in table.implies]
    pairs = [pair for pair in pairs if pair[0] in places and pair[1] in places]
    by_label = sparse.csc_array(Y) if pairs else Y
    for child, parent in pairs:
        has_child, has_parent = by_label[:, [places[child], places[parent]]].toarray().T
        for row in np.flatnonzero((has_child == 1) & (has_parent == 0)):
            warn(
                f"{table.path}, {table.unit} {table.lines[row]} has {quoted(child)} without its "
                f"parent {quoted(parent)}, so the labels are read without their hierarchy."
            )
            return []
    return pairs


def _groups(table: Table, layout: Layout, id_column: str) -> np.ndarray:
    """For each line of a long table, the number of the row that it belongs to."""
    ids = table.strings(id_column)
    if "" in ids:
        raise table.error(ids.index(""), id_column, "in a long table, every line needs its id.")
    groups = pd.Series(ids).factorize()[0]
    first = np.unique(groups, return_index=True)[1][groups]
    for name in map(table.require, layout.features):
        cells = np.array(list(map(spelling, table.strings(name))), object)
        for row in np.flatnonzero(cells != cells[first]):
            raise table.error(
                row,
                name,
                f"the id {quoted(ids[row])} has both {quoted(cells[first[row]])} and "
                f"{quoted(cells[row])}. Give it one value, or name the column in --ignore.",
            )
    return groups


def _labels(table: Table, layout: Layout) -> tuple[Float[np.ndarray, "n d"], list[str]]:
    names, aliases = layout.labels, layout.aliases or layout.labels
    if table.omits_zeros:  # Like tags, a label that the training file never had may turn up.
        known = set(aliases)
        unseen = [name for name in table.labels if name not in known]
        names, aliases = names + unseen, aliases + unseen
    table = _with_class_columns(table, layout)
    columns = [table.find(alias) or table.find(n) for n, alias in zip(names, aliases, strict=True)]
    if layout.sparse_labels:
        return _sparse_labels(table, columns), names
    Y = np.full((len(table.lines), len(columns)), 0.0 if table.omits_zeros else np.nan)
    Y[:, [column is not None for column in columns]] = label_matrix(
        table, list(filter(None, columns)), empty_is_unknown=layout.empty_tags == "unknown"
    )
    return Y, names


def _sparse_labels(table: Table, columns: list[str | None]) -> Any:
    """Columns are checked some at a time. One that the file lacks has no entries."""
    n, found = len(table.lines), [column for column in columns if column]
    size = 1 + 2**22 // n
    blocks = (label_matrix(table, found[x : x + size]) for x in range(0, len(found), size))
    Y: Any = sparse.hstack([sparse.csc_array((n, 1)), *map(sparse.csc_array, blocks)], "csc")
    is_found = np.array([column is not None for column in columns])
    return SparseLabels(Y[:, np.cumsum(is_found) * is_found])


def _with_class_columns(table: Table, layout: Layout) -> Table:
    """The table with a 0/1 column for each class of each target that it has."""
    columns = {}
    for target, classes in layout.targets.items():
        if name := table.find(target):
            cells = table.strings(name)
            places = Categories(list(map(spelling, classes))).places(pd.Series(cells))
            for row in np.flatnonzero(places < 0):
                if cells[row].lower() not in MISSING:
                    problem = f"{quoted(cells[row])} is not one of {listed(classes)}."
                    raise table.error(row, name, problem)
            for place, value in enumerate(classes):
                columns[class_label(target, value)] = np.where(places < 0, np.nan, places == place)
    names = list(dict.fromkeys([*table.names, *columns]))
    return replace(table, names=names, cells=table.cells | columns) if columns else table


def _tags(
    table: Table, layout: Layout, groups: np.ndarray
) -> tuple[Float[np.ndarray, "n d"], list[str]]:
    """Tags that the layout does not have become further labels, after its own."""
    names, n = list(layout.labels), groups.max() + 1
    column = layout.tags and table.find(layout.tags)
    if not column:
        blank: Any = SparseLabels((n, len(names))) if layout.sparse_labels else None
        return np.full((n, len(names)), np.nan) if blank is None else blank, names
    places = {
        name.casefold(): place
        for spellings in (names, layout.aliases)
        for place, name in enumerate(spellings)
    }
    separators = layout.tag_separators
    if not any(mark in cell for mark in separators for cell in table.strings(column)):
        separators = guess_separators(table, column, places)
    unknown = layout.empty_tags == "unknown"
    rows = tag_rows(table, column, separators, known=places, empty_is_unknown=unknown)

    place_of = {}
    for tag in dict.fromkeys(tag for tags in rows for tag in tags or ()):
        name = tag if layout.exact_tags and not layout.aliases else spelling(tag)
        place_of[tag] = places.setdefault(name.casefold(), len(names))
        names += [name] * (place_of[tag] == len(names))
    if layout.sparse_labels:
        present: list[list[int]] = [[] for _ in range(n)]
        for row, (group, tags) in enumerate(zip(groups, rows, strict=True)):
            if tags is None or np.isnan(list(tags.values())).any():
                raise table.error(row, column, "with --sparse-labels, no tag can be unknown.")
            present[group] += [place_of[tag] for tag, value in tags.items() if value == 1]
        return SparseLabels(sparse_tags(present, range(len(names)))), names  # pyright: ignore
    check_size(table.path, n, len(layout.features), len(names))
    Y, is_known = np.zeros((n, len(names))), np.zeros(n, bool)
    for group, tags in zip(groups, rows, strict=True):
        is_known[group] |= tags is not None
        for tag, value in (tags or {}).items():
            if Y[group, place_of[tag]] != 1:
                Y[group, place_of[tag]] = value
    Y[~is_known] = np.nan
    return Y, names


def _features(table: Table, layout: Layout) -> Features:
    others = {*layout.categorical, *layout.text}
    numeric = [name for name in layout.features if name not in others]
    numbers = _numbers(_with_days(table, layout), numeric)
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


def _with_days(table: Table, layout: Layout) -> Table:
    """The table with its dates as numbers. A later file may write them in another format."""
    columns = {}
    for name, usual in layout.dates.items():
        name = table.require(name)
        columns[name] = days(table, name, date_format(table, name, usual) or usual)
    return replace(table, cells=table.cells | columns) if columns else table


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
