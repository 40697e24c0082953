"""Which columns of a table are features, labels and ids."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, Literal, Self, TypeAlias

from .._wording import counted, listed, quoted, warn
from ..preprocessing import folded, spelling
from . import _dates
from ._cells import MISSING, holds_categories, settled_mark
from ._dialect import GUESSED, Dialect, separator
from ._grid import INDEX
from ._label_cells import are_classes, crossed_columns, warn_of_blanks
from ._label_names import LabelNames, name_labels
from ._labels import class_label
from ._table import Table
from ._tags import guess_separators, tag_rows

Columns: TypeAlias = str | Sequence[str] | None
EmptyTags: TypeAlias = Literal["empty", "unknown"]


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
        crossed: The label columns in which a cross is 1 and an empty cell 0.
        sparse_labels: Whether the labels are kept in a sparse matrix.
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

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        return replace(cls(**state), dialect=Dialect(**state.get("dialect", {})))


def tag_separators(given: str | Sequence[str]) -> list[str]:
    given = [given] if isinstance(given, str) else given
    return [separator(each, "--tag-separator") for each in given]


def choose_layout(
    table: Table,
    *,
    labels: Columns | int = None,
    tags: str | None = None,
    id: str | None = None,
    ignore: Columns = None,
    categorical: Columns = None,
    text: Columns = None,
    empty_tags: EmptyTags = "empty",
    tag_separator: str | Sequence[str] | None = None,
    long: bool = False,
    label_names: LabelNames = None,
    date_format: str | None = None,
    classes: Columns = None,
    sparse_labels: bool = False,
    need_labels: bool = True,
) -> Layout:
    if labels is not None and tags is not None:
        raise ValueError("Give either --labels or --tags, not both.")
    if empty_tags not in ("empty", "unknown"):
        raise ValueError(f'empty_tags must be "empty" or "unknown", not {empty_tags!r}.')
    declared = _select(table, classes)
    if declared and labels is None and tags is None and not table.labels:
        labels = declared
    if tags is None and labels is None:
        tags = table.tags
    tags, id = (None if name is None else table.require(name) for name in (tags, id))
    if tags is None and (tag_separator is not None or long):
        flag = "--long" if long else "--tag-separator"
        raise ValueError(f"{flag} is about a column of tags. Name the column in --tags.")
    ignored, asked, texts = (_select(table, each) for each in (ignore, categorical, text))
    named = _select(table, labels) if isinstance(labels, str | Sequence) else []
    wanted = {*asked, *texts, *named}
    if id is None and table.id not in (tags, *ignored, *wanted):
        id = table.id
    if long and id is None:
        raise ValueError("--long joins the rows that have the same id. Name its column in --id.")

    aside = {INDEX, tags, id, *ignored}
    spare = {name for name in table.no_features if name not in wanted} - aside
    candidates = [name for name in table.names if name not in aside]
    barred = spare.difference(table.labels)
    choices = [name for name in candidates if name not in barred]
    columns = [] if tags else _label_columns(table, labels, choices)
    if need_labels and not (tags or columns):
        raise _no_labels(table)
    if strays := [name for name in declared if name not in columns]:
        raise ValueError(f"--classes names {listed(strays)}, which must be among the --labels too.")
    spare.difference_update(columns)
    aside.update(columns, spare)
    features = [name for name in candidates if name not in aside]
    ignored += [name for name in candidates if name in spare]

    layout = Layout(features, [], tags, id, [], [], empty_tags, ignored, exact_tags=True, long=long)
    layout = _with_kinds(
        table, replace(layout, sparse_labels=sparse_labels), set(asked), set(texts), date_format
    )
    if tag_separator is not None:
        layout = replace(layout, tag_separators=tag_separators(tag_separator))
    if not tags:
        layout = _with_label_columns(table, layout, columns, declared)
    elif need_labels:
        layout = _with_tags(table, layout, tags)
    if need_labels:
        for name in layout.categorical:
            if name not in table.categorical:
                _warn_of_twins(table, name, table.strings(name), "categories")
    if label_names is not None:
        names, aliases = name_labels(table, layout.labels, label_names, are_tags=bool(tags))
        layout = replace(layout, labels=names, aliases=aliases)
    return layout


def _with_kinds(
    table: Table, layout: Layout, asked: set[str], texts: set[str], date_format: str | None
) -> Layout:
    """Settle which features are text, categories, dates and numbers."""
    texts = texts | (set(table.text) - asked)
    asked = asked | set(table.categorical)
    categories, dates, numbers = [], {}, []
    for name in layout.features:
        if name in texts:
            continue
        is_stated = name in table.dates or date_format
        if name in asked or (not is_stated and holds_categories(table, name)):
            categories.append(name)
        elif form := _dates.date_format(table, name, date_format):
            dates[name] = form
        else:
            (categories if is_stated and holds_categories(table, name) else numbers).append(name)
    if date_format and date_format not in dates.values():
        raise ValueError(f"{table.path} has no column of dates of the form {quoted(date_format)}.")
    return replace(
        layout,
        categorical=categories,
        text=[name for name in layout.features if name in texts],
        dates=dates,
        dialect=replace(
            table.dialect, decimal=table.dialect.decimal or settled_mark(table, numbers)
        ),
    )


def _with_label_columns(
    table: Table, layout: Layout, columns: list[str], declared: list[str]
) -> Layout:
    targets = {name: table.classes[name] for name in columns if name in table.classes}
    targets = {name: classes for name, classes in targets.items() if are_classes(classes)}
    for name in declared:
        cells = {spelling(cell) for cell in table.strings(name) if cell.lower() not in MISSING}
        _warn_of_twins(table, name, sorted(cells), "classes")
        targets[name] = table.classes.get(name) or sorted(cells)
    labels = []
    for name in columns:
        labels += [class_label(name, each) for each in targets[name]] if name in targets else [name]
    plain = [name for name in columns if name not in targets]
    warn_of_blanks(table, plain)
    return replace(layout, labels=labels, targets=targets, crossed=crossed_columns(table, plain))


def _with_tags(table: Table, layout: Layout, column: str) -> Layout:
    """Tags that differ only in case are one label, under its commonest spelling."""
    separators = layout.tag_separators or ([] if layout.long else guess_separators(table, column))
    counts = Counter(tag for tags in tag_rows(table, column, separators) for tag in tags or ())
    if not counts:
        raise ValueError(f"{table.path} has no tags in the column {listed([column])}.")
    if layout.id and not layout.long:
        ids = Counter(table.strings(layout.id))
        if repeated := [each for each, count in ids.items() if count > 1 and each]:
            warn(
                f"{table.path}, column {quoted(layout.id)}: ids repeat: "
                f"{listed(repeated, 3)}. If each line gives one tag of its id, give --long "
                "(long=True in Python)."
            )
    by_frequency = sorted(counts, key=lambda tag: (counts[tag], tag))
    labels = sorted({tag.casefold(): tag for tag in by_frequency}.values())
    _warn_of_twins(table, column, labels, "tags")
    if layout.id and layout.long:
        _warn_of_twins(table, layout.id, table.strings(layout.id), "ids")
    return replace(layout, labels=labels, tag_separators=separators)


def _select(table: Table, wanted: Columns) -> list[str]:
    """The columns that some names or patterns stand for. Commas may join several."""
    selected = []
    for item in [wanted] if isinstance(wanted, str) else wanted or []:
        for part in [item] if table.find(item) else map(str.strip, item.split(",")):
            if table.find(part):
                selected.append(table.require(part))
            else:
                matches = [name for name in table.names if fnmatchcase(name.lower(), part.lower())]
                selected += matches or [table.require(part)]
    return list(dict.fromkeys(selected))


def _label_columns(table: Table, labels: Columns | int, candidates: list[str]) -> list[str]:
    if labels is None or isinstance(labels, str | Sequence):
        allowed = set(candidates)
        names = table.labels if labels is None else _select(table, labels)
        names = [name for name in names if name in allowed]
    elif 0 < abs(labels) <= len(candidates):
        names = candidates[:labels] if labels > 0 else candidates[labels:]
    else:
        raise ValueError(
            f"Cannot take {counted(abs(labels), 'label')} from {table.path}, which has "
            f"{counted(len(candidates), 'column')} to choose from."
        )
    return names


def _warn_of_twins(table: Table, column: str, values: list[str], kind: str) -> None:
    """`Major` beside `major` is a slip, but `AA` beside `Aa` is not, so neither is merged."""
    first: dict[str, str] = {}
    for value in dict.fromkeys(values):
        if (twin := first.setdefault(folded(value), value)) != value:
            warn(
                f"{table.path}, column {quoted(column)}: {quoted(twin)} and {quoted(value)} are "
                f"read as two {kind}. If they are one, spell them alike."
            )
            return


def _no_labels(table: Table) -> ValueError:
    ways = "--labels (names, a pattern, or a count, negative from the end) or --tags COLUMN"
    if ".arff" in table.path.name.lower():
        ways += ", or use a Mulan XML file beside it or MEKA's -C n in its @relation line"
    else:
        ways += ", or --label-file if they are in another file"
    return ValueError(
        f"{table.path} does not say which columns are labels. Give {ways}. "
        f"Its columns are {listed(table.names)}."
    )
