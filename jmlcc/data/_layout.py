"""Which columns of a table are features, labels and ids."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._wording import counted, listed, quoted, warn
from ..preprocessing import (
    FEW_CATEGORIES,
    Categories,
    element_names,
    folded,
    is_missing,
    vector_size,
)
from ._dates import date_format
from ._dialect import GUESSED, Dialect, unescaped
from ._label_columns import are_classes, class_label, is_unknown
from ._label_names import read_names
from ._numbers import WORDS, settled_mark, unit_of
from ._options import EmptyTags, Names, ReadOptions, as_list
from ._table import INDEX, Table, as_text
from ._tags import TagForm


@dataclass(frozen=True)
class Layout:
    """How a training file was understood, so that later files can be understood alike.

    Models keep it, so the default of each field is what a model that lacks the field did.

    Attributes:
        labels: The label columns or, if `tags` names a column, the tags that occur in it.
        categorical, text: The features that are not numbers.
        ignored: The columns that were left out.
        dialect: How the file was written.
        tag_separators: What joined the tags.
        exact_tags: Whether `250` and `250.0` are two tags.
        long: Whether rows with the same id are one row, with all their tags.
        aliases: What the file calls each label, if the user gave them other names.
        targets: The classes of each label column that has several.
        dates: The format of each feature that holds dates.
        crossed: The label columns in which an empty cell is 0.
        sparse_labels: Whether the labels are kept in a sparse matrix.
        tag_form: How the cells gave their tags.
        unknown: The user's spellings of an unknown label.
        units: The percent or currency sign of each numeric feature that has one, or "days" for
            durations. With None, units go unchecked and a duration is the number in the file.
        vectors: The size of each column of vectors, whose elements are among the features.
    """

    features: list[str]
    labels: list[str]
    tags: str | None
    id: str | None
    categorical: list[str]
    text: list[str]
    empty_tags: EmptyTags
    ignored: list[str] = field(default_factory=list)
    dialect: Dialect = GUESSED
    tag_separators: list[str] = field(default_factory=list)
    exact_tags: bool = False
    long: bool = False
    aliases: list[str] = field(default_factory=list)
    targets: dict[str, list[str]] = field(default_factory=dict)
    dates: dict[str, str] = field(default_factory=dict)
    crossed: list[str] = field(default_factory=list)
    sparse_labels: bool = False
    tag_form: TagForm | None = None
    unknown: list[str] = field(default_factory=list)
    units: dict[str, str] | None = None
    vectors: dict[str, int] = field(default_factory=dict)

    @property
    def feature_columns(self) -> list[str]:
        """The file's columns that give the features."""
        whole = {x: name for name, size in self.vectors.items() for x in element_names(name, size)}
        return list(dict.fromkeys(whole.get(name, name) for name in self.features))

    @property
    def label_columns(self) -> list[str]:
        """The file's columns that give the labels."""
        whole = {class_label(x, each): x for x, classes in self.targets.items() for each in classes}
        columns = (whole.get(name, name) for name in self.aliases or self.labels)
        return [self.tags] if self.tags else list(dict.fromkeys(columns))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        return replace(cls(**state), dialect=Dialect(**state.get("dialect", {})))


def choose_layout(table: Table, options: ReadOptions, *, need_labels: bool = True) -> Layout:
    """The part of each column. Tags are left for `assemble` to find, unless they have names."""
    declared, labels = table.select(as_list(options.classes)), options.labels
    if declared and labels is None and options.tags is None and not table.labels:
        labels = declared
    tags = options.tags or (table.tags if labels is None else None)
    tags, id = (None if name is None else table.require(name) for name in (tags, options.id))
    if tags is None and (options.separators or options.long):
        flag = "--long" if options.long else "--tag-separator"
        raise ValueError(f"{flag} is about a column of tags. Name the column in --tags.")
    given = options.ignore, options.categorical, options.text
    ignored, categorical, text = (table.select(as_list(each)) for each in given)
    named = table.select(as_list(labels)) if isinstance(labels, Iterable) else []
    wanted = {*categorical, *text, *named}
    if id is None and table.id not in (tags, *ignored, *wanted):
        id = table.id
    if options.long and id is None:
        raise ValueError("--long joins the rows that have the same id. Name its column in --id.")

    aside = {INDEX, tags, id, *ignored}
    spare = set(table.no_features) - wanted - aside
    barred = aside | (spare - set(table.labels))
    choices = [name for name in table.names if name not in barred]
    columns = [] if tags else _label_columns(table, named or labels, choices)
    if need_labels and not (tags or columns):
        raise _no_labels(table)
    if strays := [name for name in declared if name not in columns]:
        raise ValueError(f"--classes names {listed(strays)}, which must be among the --labels too.")
    spare.difference_update(columns)
    aside.update(columns, spare)
    features = [name for name in table.names if name not in aside]
    layout = Layout(
        *(features, [], tags, id, categorical, text, options.empty_tags or "empty"),
        ignored=ignored + [name for name in table.names if name in spare],
        tag_separators=options.separators,
        exact_tags=True,
        long=options.long,
        sparse_labels=options.sparse_labels,
        unknown=as_list(options.unknown),
    )
    layout = _with_targets(
        table, _with_kinds(table, layout, options.date_format), columns, declared
    )
    if options.label_names is not None:
        return _with_names(table, layout, read_names(options.label_names))
    if tags in table.code_names:
        return _with_names(table, layout, table.code_names[tags])
    return layout


def _with_kinds(table: Table, layout: Layout, stated_dates: str | None) -> Layout:
    """Settle which features are text, categories, dates, vectors and numbers."""
    texts = {*layout.text, *(set(table.text) - set(layout.categorical))}
    asked = {*layout.categorical, *table.classes}
    features, categories, dates, vectors, numbers = [], [], {}, {}, []
    for name in layout.features:
        cells = table.column(name) if name in table.cells else None
        if name in texts:
            pass
        elif name in asked:
            categories.append(name)
        elif cells is not None and cells.dtype.kind in "OT" and (size := vector_size(cells)):
            vectors[name] = size
        elif form := date_format(table, name, stated_dates):
            dates[name] = form
        elif _holds_categories(table, name):
            categories.append(name)
            _values(table, name, table.strings(name), "categories")
        else:
            numbers.append(name)
        features += element_names(name, vectors[name]) if name in vectors else [name]
    if stated_dates and stated_dates not in dates.values():
        raise ValueError(f"{table.path} has no column of dates of the form {quoted(stated_dates)}.")
    decimal = table.dialect.decimal or settled_mark(table, numbers)
    units = {name: unit_of(table.cells[name]) for name in numbers if name in table.cells}
    return replace(
        layout,
        features=features,
        categorical=categories,
        text=[name for name in features if name in texts],
        dates=dates,
        vectors=vectors,
        units={name: unit for name, unit in units.items() if unit},
        dialect=replace(table.dialect, decimal=decimal),
    )


def _holds_categories(table: Table, name: str) -> bool:
    """Whether a column is plainly categorical: words that repeat, and nothing like a number."""
    if name not in table.cells or table.cells[name].dtype.kind not in "OT":
        return False

    def is_word(cell: object) -> bool:
        return is_missing(cell) or (isinstance(cell, str) and not re.match(r"\W*\d", cell))

    if not all(map(is_word, table.cells[name][:100])):  # Spares a column of numbers the rest.
        return False
    codes, cells = table.factorized(name)
    if not all(map(is_word, cells)):
        return False
    n_filled = np.isin(codes, [x for x, cell in enumerate(cells) if not is_missing(cell)]).sum()
    values = {as_text(cell).lower() for cell in cells if not is_missing(cell)}
    # N and F are not both "no": they may be near and far.
    is_yes_or_no = values <= WORDS.keys() and not (values & {"y", "n"} and values & {"t", "f"})
    # Names and free text repeat too, but only now and then.
    repeats = len(values) < n_filled and len(values) <= max(FEW_CATEGORIES, n_filled / 2)
    is_ticked = len(values) == 1 < len(codes)  # A survey's option that one person chose.
    return bool(repeats or is_ticked) and not is_yes_or_no


def _with_targets(table: Table, layout: Layout, columns: list[str], declared: list[str]) -> Layout:
    """The layout with a label for each label column, or for each of its classes."""
    targets, labels, aliases = {}, [], []
    for name in columns:
        classes = [
            x for x in table.classes.get(name, ()) if x and not is_unknown(x, layout.unknown)
        ]
        if name in declared and not classes:
            cells = table.parse(name, lambda x: "" if is_unknown(x, layout.unknown) else x)
            classes = _values(table, name, [unescaped(as_text(cell)) for cell in cells], "classes")
            if not classes:
                raise ValueError(f"{table.path} has no classes in the column {quoted(name)}.")
        names = table.code_names.get(name, classes)
        if name in declared or (are_classes(classes) if classes else len(names) > 2):
            targets[name] = list(map(str, range(len(names)))) if names != classes else classes
            labels += [class_label(name, each) for each in names]
            aliases += [class_label(name, each) for each in targets[name]]
        else:
            labels.append(name)
            aliases.append(name)
    return replace(layout, labels=labels, targets=targets, aliases=aliases * (aliases != labels))


def _with_names(table: Table, layout: Layout, names: list[str]) -> Layout:
    """The layout with names for labels that the file gives by column, or by position from 0."""
    found = layout.aliases or layout.labels
    positions = [f"{'' if layout.tags else 'label '}{place}" for place in range(len(names))]
    if not layout.tags and len(found) in (0, len(names)):
        return replace(layout, labels=names, aliases=found)
    if layout.tags or (table.omits_zeros and set(found) <= set(positions)):
        return replace(layout, labels=names, aliases=positions)
    raise ValueError(
        f"--label-names has {counted(len(names), 'name')}, but {table.path} has "
        f"{counted(len(found), 'label')}: {listed(found)}."
    )


def _label_columns(table: Table, labels: Names | int, choices: list[str]) -> list[str]:
    if labels is None or isinstance(labels, Iterable):
        allowed = set(choices)
        return [x for x in (table.labels if labels is None else labels) if x in allowed]
    if not 0 < abs(labels) <= len(choices):
        raise ValueError(
            f"Cannot take {counted(abs(labels), 'label')} from {table.path}, which has "
            f"{counted(len(choices), 'column')} to choose from."
        )
    return choices[:labels] if labels > 0 else choices[labels:]


def _values(table: Table, column: str, texts: list[str], kind: str) -> list[str]:
    """The distinct values of a column, with a warning if two are nearly the same."""
    values = Categories.fit(pd.Series(texts), np.array(list(map(bool, texts)), float)).values
    warn_of_twins(table, column, values, kind)
    return values


def warn_of_twins(table: Table, column: str, values: list[str], kind: str) -> None:
    """Point out values that are kept apart though they nearly match, such as `AA` and `Aa`."""
    first: dict[str, str] = {}
    for value in dict.fromkeys(values):
        if (twin := first.setdefault(folded(value), value)) != value:
            warn(
                f"{table.path}, column {quoted(column)}: {quoted(twin)} and {quoted(value)} are "
                f"read as two {kind}, as they are written."
            )
            return


def _no_labels(table: Table) -> ValueError:
    ways = "--labels (names, a pattern, or a count, negative from the end) or --tags COLUMN"
    if table.dialect.format == "ARFF":
        ways += ", or use a Mulan XML file beside it or MEKA's -C n in its @relation line"
    else:
        ways += ", or --label-file if they are in another file"
    return ValueError(
        f"{table.path} does not say which columns are labels. Give {ways}. "
        f"Its columns are {listed(table.names)}."
    )
