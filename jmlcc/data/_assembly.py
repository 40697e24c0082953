"""Building a `Dataset` from a table and its layout."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import sparse

from .._constraints import Constraints
from .._wording import listed, quoted, warn
from ..preprocessing import LARGEST, Matrix, as_csr, as_vector, element_names, spelling
from ._dataset import Dataset, Features
from ._dates import date_format, days
from ._dialect import unescaped
from ._label_columns import class_columns, class_label, parse_label_columns
from ._labels import SparseLabels
from ._layout import Layout, warn_of_twins
from ._numbers import decimal_mark, numbers, unit_of
from ._table import Several, Table, as_text, check_size, objects
from ._tags import parse_tags


def assemble(table: Table, layout: Layout, *, is_training: bool) -> tuple[Dataset, Layout]:
    """The rows, and the layout with what their labels showed, such as tags that it lacked.

    Columns are found by name. Features must be there; labels that are not are unknown.
    """
    id_column = layout.id and table.find(layout.id)
    if layout.long and id_column:
        table = _with_lines_joined(table, layout, id_column)
    ids = list(map(unescaped, table.strings(id_column))) if id_column else None
    dense_rows = 0 if layout.sparse_labels else len(table.lines)
    check_size(table.path, dense_rows, len(layout.features), len(layout.labels))
    Y, layout = (_tags if layout.tags else _labels)(table, layout, is_training)
    if is_training and ids and layout.tags and not layout.long:
        _refuse_long_table(table, layout, ids, Y)

    names = layout.labels
    are_made_up = not table.named and all(re.fullmatch(r"(column|label) \d+", x) for x in names)
    name_of = dict(zip(layout.aliases, names, strict=False))
    targets = {
        target: [name_of.get(label, label) for label in map(partial(class_label, target), classes)]
        for target, classes in layout.targets.items()
    }
    implies = _kept_implications(table, name_of, Y, names)
    data = Dataset(
        _features(table, layout),
        Y,
        feature_names=layout.features if table.named else None,
        label_names=None if are_made_up else names,
        ids=ids,
        sample_weight=table.sample_weight,
        n_train=table.n_train,
        targets=targets or None,
        constraints=Constraints(implies, exactly_one=targets.values()) or None,
    )
    return data, layout


def _kept_implications(
    table: Table, name_of: dict[str, str], Y: Matrix, names: list[str]
) -> list[tuple[str, str]]:
    """The file's hierarchy among the labels in use, unless its own rows break it."""
    places = {name: place for place, name in enumerate(names)}
    pairs = [(name_of.get(child, child), name_of.get(x, x)) for child, x in table.implies]
    pairs = [pair for pair in pairs if pair[0] in places and pair[1] in places]
    by_label = sparse.csc_array(Y if pairs else (0, 0))
    for child, parent in pairs:
        has_child, has_parent = by_label[:, [places[child], places[parent]]].toarray().T
        for row in np.flatnonzero((has_child == 1) & (has_parent == 0)):
            warn(
                f"{table.path}, {table.unit} {table.lines[row]} has {quoted(child)} without its "
                f"parent {quoted(parent)}, so the labels are read without their hierarchy."
            )
            return []
    return pairs


def _with_lines_joined(table: Table, layout: Layout, id_column: str) -> Table:
    """A long table with one row for each id, which has the tags of all its lines."""
    ids = table.strings(id_column)
    if "" in ids:
        raise table.error(ids.index(""), id_column, "in a long table, every line needs its id.")
    warn_of_twins(table, id_column, ids, "ids")
    groups = pd.Series(ids).factorize()[0]
    first_rows = np.unique(groups, return_index=True)[1]
    for name in map(table.require, layout.feature_columns):
        cells = table.parse(name, lambda cell: spelling(as_text(cell)))
        for row in np.flatnonzero(cells != (firsts := cells[first_rows[groups]])):
            raise table.error(
                row,
                name,
                f"the id {quoted(ids[row])} has both {quoted(firsts[row])} and "
                f"{quoted(cells[row])}. Give it one value, or name the column in --ignore.",
            )
    if not (tags := layout.tags and table.find(layout.tags)):
        return table.take(first_rows)
    cells = table.column(tags)[np.argsort(groups, kind="stable")]
    lines = np.split(cells, np.bincount(groups).cumsum()[:-1])
    return table.take(first_rows).with_columns({tags: objects(Several(x.tolist()) for x in lines)})


def _refuse_long_table(table: Table, layout: Layout, ids: list[str], Y: Matrix) -> None:
    """Lines of one tag each, of which some have the same id and another tag."""
    if len(set(ids)) == len(ids) or (present := sparse.csr_array(Y == 1)).sum(axis=1).max() > 1:
        return
    tag_of: dict[str, int] = {}
    for row, tag in zip(*present.nonzero(), strict=True):
        if ids[row] and tag_of.setdefault(ids[row], tag) != tag:
            raise table.error(
                row,
                str(layout.id),
                f"the id {quoted(ids[row])} comes again with another tag. If each line gives one "
                "tag of its id, give --long (long=True in Python). If each is a row of its own, "
                "name the column in --ignore, and not in --id.",
            )


def _labels(table: Table, layout: Layout, is_training: bool) -> tuple[Any, Layout]:
    names, aliases, n = layout.labels, layout.aliases or layout.labels, len(table.lines)
    if table.omits_zeros:  # Like tags, a label that the training file never had may turn up.
        known = set(aliases)
        unseen = [name for name in table.labels if name not in known and not is_training]
        names, aliases = names + unseen, aliases + unseen
    by_class = {}
    for target, classes in layout.targets.items():
        if name := table.find(target):
            values = class_columns(table, name, classes, layout.unknown)
            by_class |= zip(map(partial(class_label, target), classes), values, strict=True)
    table = table.with_columns(by_class)
    columns = [table.find(alias) or table.find(x) for x, alias in zip(names, aliases, strict=True)]
    is_found, found = np.array([x is not None for x in columns], bool), list(filter(None, columns))
    parse = partial(
        parse_label_columns,
        table,
        unknown=layout.unknown,
        crossed=None if is_training else table.select(layout.crossed, must_exist=False),
        classes=by_class,
        empty_is_unknown=layout.empty_tags == "unknown",
    )
    if layout.sparse_labels:  # Columns are parsed some at a time. One not found has no entries.
        size = 1 + 2**22 // n
        blocks = (parse(found[x : x + size])[0].clip(0) for x in range(0, len(found), size))
        stacked = sparse.hstack([sparse.csc_array((n, 1)), *map(sparse.csc_array, blocks)])
        Y = SparseLabels(sparse.csc_array(stacked)[:, np.cumsum(is_found) * is_found])
        return Y, replace(layout, labels=names)
    Y = np.full((n, len(columns)), 0.0 if table.omits_zeros else np.nan)
    Y[:, is_found], crossed = parse(found)
    return np.maximum(Y, 0, out=Y), replace(layout, labels=names, crossed=crossed)


def _tags(table: Table, layout: Layout, is_training: bool) -> tuple[Any, Layout]:
    names, n = layout.labels, len(table.lines)
    if not (column := layout.tags and table.find(layout.tags)):
        size = n, len(names)
        return SparseLabels(size) if layout.sparse_labels else np.full(size, np.nan), layout
    is_guessed = is_training and not (layout.tag_separators or layout.long)
    tags = parse_tags(
        table,
        column,
        separators=None if is_guessed else layout.tag_separators,
        known=[*names, *layout.aliases],
        form=layout.tag_form,
        unknown=layout.unknown,
        empty_is_unknown=layout.empty_tags == "unknown",
    )
    if is_training and not names:
        names = list(map(str, tags.commonest_spellings()))
        names = names if tags.form == "vectors" else sorted(names)
        warn_of_twins(table, column, names, "tags")
    if not names:
        raise ValueError(f"{table.path} has no tags in the column {quoted(column)}.")
    if is_training and column not in table.code_names and not tags.places(names)[1]:
        layout = replace(layout, aliases=[])  # The file has the names themselves.
    exact = layout.exact_tags and not layout.aliases
    places, unseen = tags.places(names, layout.aliases, exact=exact)
    if is_training and unseen:
        raise ValueError(
            f"--label-names has {len(names)} names, for the positions 0 to {len(names) - 1}, but "
            f"{table.path} has {listed(unseen)}. Positions count from 0."
        )
    names = [*names, *map(str, unseen)]
    layout = replace(layout, labels=names, tag_separators=tags.separators, tag_form=tags.form)
    if not layout.sparse_labels:
        check_size(table.path, n, len(layout.features), len(names))
        return tags.dense(places, len(names)), layout
    for row in tags.unknown_rows():
        raise table.error(row, column, "with --sparse-labels, no tag can be unknown.")
    return SparseLabels(tags.sparse(places, len(names))), layout


def _features(table: Table, layout: Layout) -> Features:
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
            columns |= zip(element_names(name, size), np.array(list(vectors)).T, strict=True)
    return table.with_columns(columns)


def _numbers(table: Table, names: list[str], units: dict[str, str] | None) -> Matrix:
    found = names if table.omits_zeros else [table.require(name) for name in names]
    mark, usual_name = decimal_mark(table, found), dict(zip(found, names, strict=True))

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
