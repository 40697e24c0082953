"""Building a `Dataset` from a table and its layout."""

import re

import numpy as np
import pandas as pd

from .._constraints import Constraints
from .._wording import quoted
from ..preprocessing import HostMatrix, spelling
from ._dataset import Dataset
from ._dialect import unescaped
from ._feature_kinds import warn_of_twins
from ._feature_matrix import read_features
from ._hierarchy import most_specific
from ._label_columns import class_label
from ._label_matrix import read_labels
from ._layout import Layout
from ._table import Several, Table, as_text, check_size, objects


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
    Y, layout, rules = read_labels(table, layout, is_training=is_training)
    if is_training and ids and layout.tags and not layout.long:
        _refuse_long_table(table, layout, ids, Y, rules)

    names = layout.labels
    are_made_up = not table.named and all(re.fullmatch(r"(column|label) \d+", x) for x in names)
    name_of = dict(zip(layout.aliases, names, strict=False))
    targets = {}
    for target, classes in layout.targets.items():
        labels = [class_label(target, each) for each in classes]
        targets[target] = [name_of.get(label, label) for label in labels]
    data = Dataset(
        read_features(table, layout),
        Y,
        feature_names=layout.features if table.named else None,
        label_names=None if are_made_up else names,
        ids=ids,
        sample_weight=table.sample_weight,
        n_train=table.n_train,
        targets=targets or None,
        constraints=(rules | Constraints(exactly_one=targets.values())) or None,
        lists_tags=layout.lists_tags,
    )
    return data, layout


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
        firsts = cells[first_rows[groups]]
        for row in np.flatnonzero(cells != firsts):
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


def _refuse_long_table(
    table: Table, layout: Layout, ids: list[str], Y: HostMatrix, rules: Constraints
) -> None:
    """Lines of one tag each, of which some have the same id and another tag."""
    if len(set(ids)) == len(ids):
        return
    present = most_specific(Y, rules.by_position(len(layout.labels), layout.labels))
    if present.sum(axis=1).max() > 1:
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
