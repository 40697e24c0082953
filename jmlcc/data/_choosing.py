"""Choosing which columns of a training file are features, labels and ids."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from .._wording import counted, listed, quoted
from ._dialect import unescaped
from ._feature_kinds import distinct_values, with_kinds
from ._label_columns import are_classes, class_label, is_unknown, refuse_gap_words
from ._label_names import by_position, read_names
from ._layout import Layout
from ._options import Names, ReadOptions, as_list
from ._table import INDEX, Table, as_text
from ._taxonomy import read_taxonomy

_LEVEL_SEPARATORS = ("/", " > ", " :: ")


def choose_layout(table: Table, options: ReadOptions, *, need_labels: bool = True) -> Layout:
    """The part of each column. Tags are left for `assemble` to find, unless they have names."""
    declared = table.select(as_list(options.classes))
    levels = table.select(as_list(options.levels))
    labels = options.labels
    if declared and labels is None and options.tags is None and not (table.labels or levels):
        labels = declared
    tags = options.tags or (table.tags if labels is None and not levels else None)
    tags = None if tags is None else table.require(tags)
    id = None if options.id is None else table.require(options.id)
    if tags is None and (options.separators or options.long):
        flag = "--long" if options.long else "--tag-separator"
        raise ValueError(f"{flag} is about a column of tags. Name the column in --tags.")
    ignored = _ignored_columns(table, options)
    categorical = table.select(as_list(options.categorical))
    text = table.select(as_list(options.text))
    named = table.select(as_list(labels)) if isinstance(labels, Iterable) else []
    wanted = {*categorical, *text, *named}
    if id is None and table.id not in (tags, *levels, *ignored, *wanted):
        id = table.id
    if options.long and id is None:
        raise ValueError("--long joins the rows that have the same id. Name its column in --id.")

    aside = {INDEX, tags, id, *levels, *ignored}
    spare = set(table.no_features) - wanted - aside
    barred = aside | (spare - set(table.labels))
    choices = [name for name in table.names if name not in barred]
    columns = [] if tags or levels else _label_columns(table, named or labels, choices)
    if need_labels and not (tags or levels or columns):
        raise _no_labels(table)
    if strays := [name for name in declared if name not in columns]:
        raise ValueError(f"--classes names {listed(strays)}, which must be among the --labels too.")
    spare.difference_update(columns)
    aside.update(columns, spare)
    layout = Layout(
        features=[name for name in table.names if name not in aside],
        labels=[],
        tags=tags,
        id=id,
        categorical=categorical,
        text=text,
        empty_tags=options.empty_tags or "empty",
        null_is_empty=options.empty_tags == "empty",
        ignored=ignored + [name for name in table.names if name in spare],
        tag_separators=options.separators,
        exact_tags=True,
        long=options.long,
        sparse_labels=options.sparse_labels,
        unknown=as_list(options.unknown),
        levels=levels,
    )
    layout = with_kinds(table, layout, options.date_format)
    layout = _with_targets(table, layout, columns, declared)
    layout = _with_hierarchy(table, layout, options)
    if options.label_names is not None:
        return _with_names(table, layout, read_names(options.label_names))
    if tags in table.code_names:
        return _with_names(table, layout, by_position(table.code_names[tags]))
    return layout


def _ignored_columns(table: Table, options: ReadOptions) -> list[str]:
    """What `ignore` names. A pattern spares the columns that a narrower name or pattern chooses."""
    if not options.ignore:
        return []
    labels = options.labels if isinstance(options.labels, Iterable) else None
    arguments = [labels, options.tags, options.levels, options.classes]
    arguments += [options.id, options.text, options.categorical]
    chosen = table.select_each(name for argument in arguments for name in as_list(argument))
    if options.labels is None and options.tags is None:
        chosen += [table.labels, as_list(table.tags)]
    ignored = []
    for matches in table.select_each(as_list(options.ignore)):
        covered = set(matches)
        spared = {name for columns in chosen if set(columns) < covered for name in columns}
        ignored += [name for name in matches if name not in spared]
    return list(dict.fromkeys(ignored))


def _with_targets(table: Table, layout: Layout, columns: list[str], declared: list[str]) -> Layout:
    """The layout with a label for each label column, or for each of its classes."""
    targets = {}
    labels = []
    aliases = []
    for name in columns:
        classes = table.classes.get(name, [])
        classes = [each for each in classes if each and not is_unknown(each, layout.unknown)]
        if name in declared and not classes:
            classes = _classes_in(table, name, layout.unknown)
        names = table.code_names.get(name, classes)
        if name in declared or (are_classes(classes) if classes else len(names) > 2):
            targets[name] = list(map(str, range(len(names)))) if names != classes else classes
            labels += [class_label(name, each) for each in names]
            aliases += [class_label(name, each) for each in targets[name]]
        else:
            labels.append(name)
            aliases.append(name)
    aliases = [] if aliases == labels else aliases
    return replace(layout, labels=labels, targets=targets, aliases=aliases)


def _classes_in(table: Table, name: str, unknown: list[str]) -> list[str]:
    cells = table.parse(name, lambda cell: "" if is_unknown(cell, unknown) else cell)
    classes = distinct_values(table, name, [unescaped(as_text(cell)) for cell in cells], "classes")
    if not classes:
        raise ValueError(f"{table.path} has no classes in the column {quoted(name)}.")
    if not unknown:
        refuse_gap_words(table, name, "class", classes)
    return classes


def _with_hierarchy(table: Table, layout: Layout, options: ReadOptions) -> Layout:
    """The layout with what joins the parts of a path, and with any taxonomy."""
    separator = options.separator_in_paths
    if layout.levels:
        separator = _level_separator(table, layout, separator)
    elif separator in layout.tag_separators:
        raise ValueError("--path-separator and --tag-separator must differ.")
    taxonomy = read_taxonomy(Path(options.taxonomy), separator) if options.taxonomy else None
    return replace(layout, path_separator=separator, taxonomy=taxonomy)


def _level_separator(table: Table, layout: Layout, given: str | None) -> str:
    """What joins a row's levels into the name of a label. It must be in none of them."""
    values = set()
    for name in layout.levels:
        values.update(table.strings(name))
        if not (layout.unknown or name in table.classes):
            refuse_gap_words(table, name, "name", values)
    for separator in [given] if given else _LEVEL_SEPARATORS:
        if not any(separator in value for value in values):
            return separator
    raise ValueError(
        f"The levels of {table.path} cannot be joined by {listed([given or '/'])}, which some of "
        "them contain. Give another --path-separator."
    )


def _with_names(table: Table, layout: Layout, name_of: dict[str, str]) -> Layout:
    """The layout with names for labels that the file gives by column, or by their codes."""
    names = list(name_of.values())
    found = layout.aliases or layout.labels
    if layout.tags:
        return replace(layout, labels=names, aliases=list(name_of))
    numbered = [f"label {code}" for code in name_of]
    if set(found) == set(name_of):
        return replace(layout, labels=[name_of[code] for code in found], aliases=found)
    if len(found) in (0, len(names)):
        return replace(layout, labels=names, aliases=found)
    if table.omits_zeros and set(found) <= set(numbered):
        return replace(layout, labels=names, aliases=numbered)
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


def _no_labels(table: Table) -> ValueError:
    ways = "--labels (names, a pattern, or a count, negative from the end) or --tags COLUMN"
    if table.dialect.format == "ARFF":
        ways += ", or use a Mulan XML file beside it or MEKA's -C n in its @relation line"
    else:
        ways += ", or --levels for a hierarchy's columns, or --label-file for another file's"
    return ValueError(
        f"{table.path} does not say which columns are labels. Give {ways}. "
        f"Its columns are {listed(table.names)}."
    )
