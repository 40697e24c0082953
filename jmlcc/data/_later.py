"""Reading a file as an earlier one was read, or refusing it."""

import re
from dataclasses import replace
from pathlib import Path

from .._wording import counted, listed, warn
from ._assembly import assemble
from ._dataset import Dataset
from ._edges import with_graph
from ._label_names import by_position, read_names
from ._layout import Layout
from ._numbers import settled_mark
from ._options import ReadOptions, as_list
from ._read import open_table
from ._table import Table


def read_later(path: Path, layout: Layout, options: ReadOptions) -> tuple[Dataset, Layout]:
    """A file's rows in a known layout, and that layout as the options overrule it."""
    table = open_table(path, options, layout)
    if not table.named:
        table = _matched_by_position(table, layout)
    found = table.dialect
    usual = layout.dialect
    is_alike = (found.format, found.sep) == (usual.format, usual.sep) and not found.decimal
    if is_alike and settled_mark(table, layout.feature_columns) in (None, usual.decimal):
        table = replace(table, dialect=replace(found, decimal=usual.decimal))
    # A file of labels brings its own column of tags, whatever the training file's was called.
    tags = table.tags if layout.tags and table.tags in table.origins else layout.tags
    layout = replace(
        layout,
        id=table.require(options.id) if options.id else layout.id,
        tags=table.require(options.tags) if options.tags else tags,
        empty_tags=options.empty_tags or layout.empty_tags,
        null_is_empty=options.empty_tags == "empty" if options.empty_tags else layout.null_is_empty,
        tag_separators=options.separators or layout.tag_separators,
        unknown=as_list(options.unknown) or layout.unknown,
        long=options.long or layout.long,
        dates={name: options.date_format or form for name, form in layout.dates.items()},
    )
    if options.label_names:
        layout = _with_codes(layout, read_names(options.label_names))
    elif set(names := table.code_names.get(layout.tags or "", [])) & set(layout.labels):
        layout = _with_codes(layout, by_position(names))
    data = assemble(table, layout, is_training=False)[0]
    return with_graph(data, table, layout, options), layout


def _matched_by_position(table: Table, layout: Layout) -> Table:
    """A table without names, with its columns named as in training.

    It has all the training file's columns, or all but the labels, or just the features.
    """
    features = layout.feature_columns
    labels = layout.label_columns
    expected = {layout.id, *features, *labels, *layout.ignored}
    allowed = expected.union(table.labels, table.no_features)
    unseen = [name for name in table.names if name not in allowed]
    if table.omits_zeros and all(name.startswith("feature ") for name in features):
        _check_indices(table, features, unseen)
        return table
    if unseen:
        raise ValueError(
            f"{table.path} has {listed(unseen)}, which the training data did not. Give it the "
            "same columns, under the same names if any."
        )
    own = [name for name in table.names if name not in table.origins]
    numbered = [re.fullmatch(r"column (\d+)", name or "") for name in expected]
    width = max((int(found[1]) for found in numbered if found), default=0)
    usual = [f"column {place + 1}" for place in range(width)]
    if len(own) >= width or own != usual[: len(own)] or features == own[: len(features)]:
        return table

    unlabelled = [name for name in usual if name not in labels]
    names = next((each for each in (unlabelled, features) if len(each) == len(own)), None)
    for lacking in {layout.id}, set(layout.ignored), {layout.id, *layout.ignored}:
        others = [name for name in usual if name not in lacking]
        if others != names and len(others) == len(own) and _has_labels(table, others, layout):
            names = None
    if names is None:
        raise ValueError(
            f"{table.path} has {counted(len(own), 'column')} and no header, but the training file "
            f"had {width}, so it is unclear which are missing. Give it all {width}, with ? for "
            "unknown labels."
        )
    return _renamed(table, names)


def _renamed(table: Table, names: list[str]) -> Table:
    new = dict(zip(table.names, names, strict=False))
    cells = {new.get(name, name): table.cells[name] for name in table.names}
    return replace(table, names=list(cells), cells=cells)


def _has_labels(table: Table, names: list[str], layout: Layout) -> bool:
    """Whether the table would hold the model's labels if its columns had these names."""
    labels_only = replace(layout, features=[], categorical=[], text=[], dates={}, vectors={})
    try:
        data = assemble(_renamed(table, names), labels_only, is_training=False)[0]
    except ValueError:
        return False
    present = data.Y == 1
    return present[:, : len(layout.labels)].sum() >= present.sum() / 2


def _check_indices(table: Table, features: list[str], unseen: list[str]) -> None:
    """One LIBSVM file may have indices that another lacked, but not all of them moved by one."""
    starts_later = features[:1] == ["feature 0"] and "feature 0" not in table.places
    if "feature 0" in unseen or (starts_later and unseen == [f"feature {len(features)}"]):
        raise ValueError(
            f"{table.path} seems to count its features from {int(starts_later)}, and the training "
            f"file from {1 - starts_later}. Write both alike, or start each with a header line of "
            "its numbers of rows, features and labels."
        )
    if unseen:
        warn(f"{table.path} has {listed(unseen)}, which the training data did not: they go unused.")


def _with_codes(layout: Layout, name_of: dict[str, str]) -> Layout:
    """The layout for a file whose tags are the codes of these names."""
    names = list(name_of.values())
    if names == layout.labels and not layout.tags:
        return layout
    # A hierarchy may have added ancestors, which have no code.
    if not (layout.tags and set(names) <= set(layout.labels)):
        raise ValueError(
            f"The label names {listed(names)} must be the model's tags: {listed(layout.labels)}."
        )
    code_of = {name: code for code, name in name_of.items()}
    return replace(layout, aliases=[code_of.get(name, name) for name in layout.labels])
