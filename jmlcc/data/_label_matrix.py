"""The labels of a table's rows, from its label columns, its column of tags or its levels."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy import sparse

from .._constraints import Constraints
from .._wording import listed, quoted, warn
from ..preprocessing import HostMatrix
from . import _label_columns as label_columns
from . import _label_paths as label_paths
from ._feature_kinds import warn_of_twins
from ._labels import SparseLabels
from ._layout import Layout
from ._table import Table, check_size
from ._tags import Tags, parse_tags

_CELLS_PER_BLOCK = 2**22


def read_labels(
    table: Table, layout: Layout, *, is_training: bool
) -> tuple[HostMatrix, Layout, Constraints]:
    """The labels, the layout with any that it lacked, and the rules of their hierarchy."""
    n_known = 0 if is_training else len(layout.labels)
    levels = None
    if layout.levels:
        levels = label_paths.read_levels(table, layout, _unknown_words(layout, is_training))
        Y, layout = _from_tags(table, layout, levels.tags, layout.levels[0], is_training)
    elif layout.tags and (column := table.find(layout.tags)):
        tags = _parse_tags(table, layout, column, is_training)
        Y, layout = _from_tags(table, layout, tags, column, is_training)
    elif layout.tags:
        size = (len(table.lines), len(layout.labels))
        Y = sparse.csr_array(size) if layout.sparse_labels else np.full(size, np.nan)
    else:
        Y, layout = _from_columns(table, layout, is_training)

    rules = Constraints(_declared_implications(table, layout, Y))
    if layout.path_separator or layout.taxonomy:
        if layout.lists_tags:
            Y, layout = label_paths.with_ancestor_tags(table, layout, Y, n_known)
            n_known = len(layout.labels)
        rules |= label_paths.hierarchy_rules(table, layout, Y, n_known)
        if is_training and not (rules.implies or layout.path_separator):
            raise ValueError(
                f"{table.path}: the taxonomy gives none of the labels a parent. If its lines have "
                "a child and then its parent, start it with the header child,parent."
            )
        if is_training and not layout.lists_tags:
            _check_stated_ancestors(table, layout, Y, rules)
    if levels and levels.unfinished:
        if not isinstance(Y, np.ndarray):
            row = min(rows[0] for rows in levels.unfinished.values())
            raise table.error(row, "", "with --sparse-labels, no level can be unknown.")
        label_paths.mark_unfinished(Y, layout, levels)
    return SparseLabels(Y) if layout.sparse_labels else Y, layout, rules


def _unknown_words(layout: Layout, is_training: bool) -> list[str]:
    """In a later file `NA` is unknown too, unless the model has a tag or class of that name."""
    return layout.unknown if is_training else [*layout.unknown, *label_columns.GAP_WORDS]


def _from_columns(table: Table, layout: Layout, is_training: bool) -> tuple[HostMatrix, Layout]:
    names = layout.labels
    aliases = layout.aliases or layout.labels
    n = len(table.lines)
    if table.omits_zeros and not is_training:  # Like tags, new labels may turn up.
        known = set(aliases)
        unseen = [name for name in table.labels if name not in known]
        names = names + unseen
        aliases = aliases + unseen
    by_class = {}
    for target, classes in layout.targets.items():
        if column := table.find(target):
            unknown = _unknown_words(layout, is_training)
            values = label_columns.class_columns(table, column, classes, unknown)
            labels = [label_columns.class_label(target, each) for each in classes]
            by_class.update(zip(labels, values, strict=True))
    table = table.with_columns(by_class)
    columns = [table.find(alias) or table.find(x) for x, alias in zip(names, aliases, strict=True)]
    is_found = np.array([column is not None for column in columns], bool)
    found = list(filter(None, columns))

    def parse(some: list[str]) -> tuple[Float[np.ndarray, "n some"], list[str]]:
        values, crossed = label_columns.parse_label_columns(
            table,
            some,
            unknown=layout.unknown,
            crossed=None if is_training else table.select(layout.crossed, must_exist=False),
            classes=by_class,
            empty_is_unknown=layout.empty_tags == "unknown",
            null_is_empty=layout.null_is_empty,
        )
        return np.maximum(values, 0, out=values), crossed

    if layout.sparse_labels:  # Columns are parsed some at a time. One not found has no entries.
        size = 1 + _CELLS_PER_BLOCK // n
        blocks = [sparse.csc_array((n, 1))]
        for start in range(0, len(found), size):
            blocks.append(sparse.csc_array(parse(found[start : start + size])[0]))
        stacked = sparse.csc_array(sparse.hstack(blocks))
        Y = sparse.csr_array(stacked[:, np.cumsum(is_found) * is_found])
        return Y, replace(layout, labels=names)
    Y = np.full((n, len(columns)), 0.0 if table.omits_zeros else np.nan)
    Y[:, is_found], crossed = parse(found)
    return Y, replace(layout, labels=names, crossed=crossed)


def _parse_tags(table: Table, layout: Layout, column: str, is_training: bool) -> Tags:
    known = [*layout.labels, *layout.aliases]
    is_guessed = is_training and not (layout.tag_separators or layout.long)
    if layout.taxonomy and (is_guessed or not is_training):  # Its names may hold a separator.
        known += layout.taxonomy.spellings
    tags = parse_tags(
        table,
        column,
        separators=None if is_guessed else layout.tag_separators,
        path_separator=layout.path_separator,
        known=known,
        form=layout.tag_form,
        unknown=_unknown_words(layout, is_training),
        empty_is_unknown=layout.empty_tags == "unknown",
        null_is_empty=layout.null_is_empty,
    )
    if is_training and not (layout.unknown or layout.labels or layout.taxonomy):
        alone = {tag for cell in tags.cells if len(cell) == 1 for tag in cell}
        beside_others = {tag for cell in tags.cells if len(cell) > 1 for tag in cell}
        label_columns.refuse_gap_words(table, column, "tag", alone - beside_others)
    return tags


def _from_tags(
    table: Table, layout: Layout, tags: Tags, column: str, is_training: bool
) -> tuple[HostMatrix, Layout]:
    names = layout.labels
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
        first = layout.aliases[0]
        raise ValueError(
            f"--label-names has {len(names)} names, for the positions {first} to "
            f"{layout.aliases[-1]}, but {table.path} has {listed(unseen)}. Positions count from "
            f"{first}."
        )
    names = [*names, *map(str, unseen)]
    layout = replace(layout, labels=names, tag_separators=tags.separators, tag_form=tags.form)
    if not layout.sparse_labels:
        check_size(table.path, len(table.lines), len(layout.features), len(names))
        return tags.dense(places, len(names)), layout
    if is_training or not layout.levels:
        for row in tags.unknown_rows():
            raise table.error(row, column, "with --sparse-labels, no tag can be unknown.")
    return tags.sparse(places, len(names)), layout


def _declared_implications(table: Table, layout: Layout, Y: HostMatrix) -> list[tuple[str, str]]:
    """The hierarchy that a file declares among the labels in use, unless its own rows break it."""
    name_of = dict(zip(layout.aliases, layout.labels, strict=False))
    in_use = set(layout.labels)
    pairs = [(name_of.get(child, child), name_of.get(x, x)) for child, x in table.implies]
    pairs = [pair for pair in pairs if in_use.issuperset(pair)]
    if orphan := _first_orphan(table, layout, Y, Constraints(pairs)):
        warn(f"{orphan}, so the labels are read without their hierarchy.")
        return []
    return pairs


def _check_stated_ancestors(
    table: Table, layout: Layout, Y: HostMatrix, rules: Constraints
) -> None:
    """Labels that each have their 0 or 1 get no ancestors, so they must have them already."""
    if not rules.implies:
        raise ValueError(
            f"None of the labels of {table.path} is an ancestor of another: "
            f"{listed(layout.labels)}. Only tags get the ancestors that they lack."
        )
    if orphan := _first_orphan(table, layout, Y, rules):
        raise ValueError(f"{orphan}. Give the parent a 1 too.")


def _first_orphan(table: Table, layout: Layout, Y: HostMatrix, rules: Constraints) -> str | None:
    """Words for the first row that has a 1 for a child and a 0 for its parent, if there is one."""
    if not rules.implies:
        return None
    places = {name: place for place, name in enumerate(layout.labels)}
    by_label = sparse.csc_array(Y)
    for child, parent in rules.implies:
        has_child, has_parent = by_label[:, [places[str(child)], places[str(parent)]]].toarray().T
        for row in np.flatnonzero((has_child == 1) & (has_parent == 0)):
            return (
                f"{table.path}, {table.unit} {table.lines[row]} has {quoted(child)} without its "
                f"parent {quoted(parent)}"
            )
    return None
