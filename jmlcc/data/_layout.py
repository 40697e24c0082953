"""Which columns of a table are features, labels and ids."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, TypeAlias

from ._cells import holds_categories, tag_sets
from ._grid import INDEX
from ._labels import sorted_tags
from ._table import Table
from ._vocabularies import folded
from ._wording import counted, listed, quoted

Columns: TypeAlias = str | Sequence[str] | None
EmptyTags: TypeAlias = Literal["empty", "unknown"]


@dataclass(frozen=True)
class Layout:
    """How a training file was understood, so that later files can be understood alike.

    Attributes:
        labels: The label columns or, if `tags` names a column, the tags that occur in it.
        categorical, text: The features that are not numbers.
        ignored: The columns that were left out.
    """

    features: list[str]
    labels: list[str]
    tags: str | None
    id: str | None
    categorical: list[str]
    text: list[str]
    empty_tags: EmptyTags
    ignored: list[str] = field(default_factory=list)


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
    need_labels: bool = True,
) -> Layout:
    if labels is not None and tags is not None:
        raise ValueError("Give either --labels or --tags, not both.")
    if empty_tags not in ("empty", "unknown"):
        raise ValueError(f'empty_tags must be "empty" or "unknown", not {empty_tags!r}.')
    tags, id = (None if name is None else table.require(name) for name in (tags, id))
    ignored = _select(table, ignore)
    aside = {INDEX, tags, id, *ignored}
    candidates = [name for name in table.names if name not in aside]
    if tags is None:
        label_names = _label_columns(table, labels, candidates)
        aside.update(label_names)
    else:
        label_names = _tag_names(table, tags) if need_labels else []
    if need_labels and not label_names:
        raise _no_labels(table)

    features = [name for name in candidates if name not in aside]
    asked = set(_select(table, categorical))
    texts = {*_select(table, text), *(name for name in table.text if name not in asked)}
    asked.update(table.categorical)
    categories = [name for name in features if name in asked or holds_categories(table, name)]
    categories = [name for name in categories if name not in texts]
    for name in categories:
        if need_labels and name not in table.categorical:
            _warn_of_twins(table, name)
    return Layout(
        features,
        label_names,
        tags,
        id,
        categories,
        [name for name in features if name in texts],
        empty_tags,
        ignored,
    )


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


def _warn_of_twins(table: Table, column: str) -> None:
    """`Major` beside `major` is a slip, but `AA` beside `Aa` is not, so neither is merged."""
    first: dict[str, str] = {}
    for value in dict.fromkeys(table.strings(column)):
        if (twin := first.setdefault(folded(value), value)) != value:
            warnings.warn(
                f"{table.path}, column {quoted(column)}: {quoted(twin)} and {quoted(value)} are "
                "read as two categories. If they are one, spell them alike.",
                stacklevel=4,
            )
            return


def _no_labels(table: Table) -> ValueError:
    ways = "--labels (names, a pattern, or a count, negative from the end) or --tags COLUMN"
    if ".arff" in table.path.name.lower():
        ways += ", or use a Mulan XML file beside it or MEKA's -C n in its @relation line"
    return ValueError(
        f"{table.path} does not say which columns are labels. Give {ways}. "
        f"Its columns are {listed(table.names)}."
    )


def _tag_names(table: Table, column: str) -> list[str]:
    """Tags that differ only in case are one label, under its commonest spelling."""
    rows = tag_sets(table, column, empty_is_unknown=False)
    counts = Counter(tag for tags in rows for tag in tags or ())
    if not counts:
        raise ValueError(f"{table.path} has no tags in the column {listed([column])}.")
    by_frequency = sorted(counts, key=lambda tag: (counts[tag], tag))
    return sorted_tags([{tag.casefold(): tag for tag in by_frequency}.values()])
