"""Files of parents and children: lines, tables, JSON records, nested JSON, and OBO."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._wording import listed, quoted
from ..preprocessing import folded, is_missing, spelling
from . import readers
from ._dialect import GUESSED, Dialect
from ._hierarchy import refuse_cycle
from ._table import Cell, as_text
from ._tag_syntax import parse_printed, path_parts

_PARENT_KEY = re.compile(r"parents?( ?(id|name|code|label|tag|category)s?)?")
_CHILD_KEY = re.compile(r"child(ren)?( ?(id|name|code|label|tag|category)s?)?")
_ID_KEY = re.compile(r"(.* )?(id|code)")
_NAME_KEY = re.compile(r"(.* )?(name|label|tag|title|category|term|node)")
_LEVEL_KEY = re.compile(r"(level|lvl|tier|category) ?\d+")
_NO_PARENT = ("0", "-1", "\\N")
_OBO_FIELD = re.compile(r"^(id|alt_id|is_a|relationship: +part_of):? +([^\s!{]+)", re.MULTILINE)
_FORMS = (
    "A taxonomy is lines of a parent and its children, a table whose header names a child and a "
    "parent, nested JSON, or OBO."
)


@dataclass(frozen=True)
class Taxonomy:
    """A tree or a DAG of all the labels that rows may have.

    Attributes:
        parents: Every label, with its parents.
        tops: The labels that a path may start with.
        names: The label that each id stands for.
    """

    parents: dict[str, list[str]]
    tops: list[str]
    names: dict[str, str]

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each label by its name and by its ids, in lower case."""
        by_name = {label.casefold(): label for label in self.parents}
        return by_name | {id.casefold(): label for id, label in self.names.items()}

    def follow(self, parts: Sequence[str]) -> list[str] | None:
        """The labels along a path from the top, or None if there is no such path."""
        path = [self.spellings.get(part.casefold(), "") for part in parts]
        if not all(path) or path[0] not in self.tops:
            return None
        is_linked = all(parent in self.parents[child] for parent, child in pairwise(path))
        return path if is_linked else None


class _Entry(NamedTuple):
    """What one line, row or record says of a node. Other nodes go by their id or their name."""

    id: str
    name: str = ""
    parents: Sequence[str] = ()
    children: Sequence[str] = ()
    other_ids: Sequence[str] = ()


def read_taxonomy(path: Path, path_separator: str | None) -> Taxonomy:
    """The taxonomy in a file. With a `path_separator`, it is what paths are checked against."""
    entries = _entries(path, path_separator)
    names = _names(entries, keep_apart=path_separator is None)
    spellings = {name.casefold(): name for name in names.values()}
    spellings.update((id.casefold(), name) for id, name in names.items())
    parents: dict[str, list[str]] = {}

    def node(text: str) -> str:
        label = spellings.setdefault(text.casefold(), text)
        parents.setdefault(label, [])
        return label

    for entry in entries:
        label = node(entry.id)
        parents[label] += map(node, entry.parents)
        for child in entry.children:
            parents[node(child)].append(label)
    parents = _without_root(parents)
    tops = [label for label in parents if not parents[label]]
    if path_separator is None:
        refuse_cycle(parents, path)
    else:
        parents, tops = _by_parts(parents, tops, path_separator)
    if not any(parents.values()):
        raise ValueError(
            f"{path} gives no label a parent. {_FORMS} If its lines are paths, give "
            "--path-separator."
        )
    names = {id: name for id, name in names.items() if id != name and name in parents}
    return Taxonomy({label: sorted(set(each)) for label, each in parents.items()}, tops, names)


def _names(entries: list[_Entry], keep_apart: bool) -> dict[str, str]:
    """The name of each id. To `keep_apart` nodes that share one, each gets its id after it."""
    named = {entry.id: entry for entry in entries if entry.name}
    counts = Counter(entry.name.casefold() for entry in named.values())
    names = {}
    for entry in named.values():
        is_shared = keep_apart and counts[entry.name.casefold()] > 1
        name = f"{entry.name} ({entry.id})" if is_shared else entry.name
        names.update(dict.fromkeys([entry.id, *entry.other_ids], name))
    return names


def _without_root(parents: dict[str, list[str]]) -> dict[str, list[str]]:
    """A node called `Root` above all the others is no label."""
    tops = {parent for each in parents.values() for parent in each if not parents[parent]}
    if [top.casefold() for top in tops] != ["root"]:
        return parents
    return {
        label: [parent for parent in each if parent not in tops]
        for label, each in parents.items()
        if label not in tops
    }


def _by_parts(
    parents: dict[str, list[str]], tops: list[str], separator: str
) -> tuple[dict[str, list[str]], list[str]]:
    """The parents and the tops, where each node that is named by a whole path is cut up."""
    cut: dict[str, list[str]] = {}
    starts = [top for top in tops if separator not in top]
    for label, own_parents in parents.items():
        if separator not in label:
            cut.setdefault(label, []).extend(own_parents)
            continue
        parts = path_parts(label, separator)
        starts.append(parts[0])
        cut.setdefault(parts[0], [])
        for parent, child in pairwise(parts):
            cut.setdefault(child, []).append(parent)
    return cut, list(dict.fromkeys(starts))


def _entries(path: Path, path_separator: str | None) -> list[_Entry]:
    if readers.format_by_suffix(path) in (readers.SPREADSHEET, readers.PARQUET):
        return _from_table(path, GUESSED)
    text = readers.open_text(path)
    if re.search(r"^\[Term\]\s*$", text.content, re.MULTILINE):
        return list(_from_obo(text.content))
    if readers.format_by_suffix(path) == readers.JSON or re.match(r'\s*[\[{]\s*["{]', text.content):
        return _from_json(text)
    readers.refuse_foreign(text)
    lines = ["\n" if line.startswith("#") else line for line in text.lines()]
    head = "".join(text.head())
    if "\t" not in head and (path_separator or " > ") in head:  # A path on each line.
        return [_Entry(as_text(line).strip('"')) for line in lines if line.strip()]
    separator = next((mark for mark in "\t;," if mark in head), " ")
    rows = [cells for _, cells in readers.records(path, iter(lines), separator)]
    if any(map(_is_header, rows[:20])):
        return _from_table(path, Dialect(header=True, sep=separator, encoding=text.encoding))
    return _from_lines(path, rows)


def _is_header(row: Sequence[Cell]) -> bool:
    """Whether a row has titles of two kinds. One alone, such as Children, may be a label."""
    titles = [folded(as_text(cell)) for cell in row]
    links = [x for x in titles if _PARENT_KEY.fullmatch(x) or _CHILD_KEY.fullmatch(x)]
    nodes = [x for x in titles if _ID_KEY.fullmatch(x) or _NAME_KEY.fullmatch(x)]
    return _names_levels(titles) or (len(links) > 0 and len({*links, *nodes}) > 1)


def _names_levels(titles: Sequence[str]) -> bool:
    return len(titles) > 1 and all(_LEVEL_KEY.fullmatch(folded(title)) for title in titles)


def _from_lines(path: Path, rows: Iterable[Sequence[Cell]]) -> list[_Entry]:
    """Each line is a parent, and then its children."""
    lines = [cells for row in rows if (cells := list(filter(None, map(as_text, row))))]
    links = [cells for cells in lines if len(cells) > 1]
    if all(len(cells) == 2 for cells in links):
        n_firsts = len({cells[0] for cells in links})
        n_seconds = len({cells[1] for cells in links})
        if n_seconds < n_firsts:
            raise ValueError(
                f"The lines of {path} seem to give a child and then its parent, such as "
                f"{listed(links[-1])}. Start it with a header: child,parent or parent,child."
            )
    return [_Entry(cells[0], children=cells[1:]) for cells in lines]


def _from_table(path: Path, dialect: Dialect) -> list[_Entry]:
    table = readers.read_table(path, dialect, readers.Hints(names=["*"], texts=["*"]))
    columns = [table.cells[name].tolist() for name in table.names]
    if _names_levels(table.names):
        return [entry for row in zip(*columns, strict=True) for entry in _from_levels(path, row)]
    records = [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]
    return _from_records(path, records)


def _from_levels(path: Path, row: Sequence[Cell]) -> list[_Entry]:
    """A row with a column for each level is a path from the top."""
    parts = list(takewhile(bool, map(as_text, row)))
    if stray := list(filter(None, map(as_text, row[len(parts) :]))):
        raise ValueError(f"{path}: {quoted(stray[0])} has a blank above it. Give whole paths.")
    return [_Entry(part, parents=parts[:depth][-1:]) for depth, part in enumerate(parts)]


def _from_json(text: readers.Text) -> list[_Entry]:
    try:
        content = json.loads(text.content)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # JSON Lines.
            return _from_table(text.path, GUESSED)
        raise ValueError(f"{text.path}, line {error.lineno}: {error.msg}. {_FORMS}") from None
    except RecursionError:
        raise ValueError(f"{text.path} is nested too deeply. {_FORMS}") from None
    if isinstance(content, dict) and "implies" in content:
        raise ValueError(
            f"{text.path} holds rules. Give it in --constraints, or in Python to "
            "Dataset.with_ancestors and to the estimator."
        )
    if _is_record(content):
        return _from_records(text.path, [content])
    if isinstance(content, list) and any(map(_is_record, content)):
        return _from_records(text.path, content)
    return list(_from_nested(text.path, content, []))


def _is_record(value: Cell) -> bool:
    """Whether an object describes one node, and does not map several to their children."""
    if not isinstance(value, dict):
        return False
    keys = [folded(str(key)) for key, field in value.items() if isinstance(field, str | int)]
    return any(pattern.fullmatch(key) for key in keys for pattern in (_ID_KEY, _NAME_KEY))


def _from_nested(path: Path, value: Cell, parents: list[str]) -> Iterator[_Entry]:
    """Objects that map each node to its children, down to lists of names."""
    if isinstance(value, dict):
        for key, children in value.items():
            if isinstance(children, str | int | float):
                raise ValueError(
                    f"{path}: {quoted(children)} could be the child or the parent of "
                    f'{quoted(key)}. List the children of each parent: {{"animal": ["cat"]}}.'
                )
            yield _Entry(as_text(key), parents=parents)
            yield from _from_nested(path, children, [as_text(key)])
    elif isinstance(value, list):
        for item in value:
            if isinstance(item, list):
                raise ValueError(f"{path}: it is unclear which is the parent in {quoted(item)}.")
            yield from _from_nested(path, item, parents)
    elif name := as_text(value):
        yield _Entry(name, parents=parents)


def _from_records(path: Path, records: Iterable[Cell]) -> list[_Entry]:
    entries: list[_Entry] = []
    for record in records:
        _add_record(path, record, entries)
    ids = {entry.id for entry in entries}

    def parents_of(entry: _Entry) -> Iterator[str]:
        """For none, databases write a code or the row's own id. pandas may write 1 as 1.0."""
        for parent in entry.parents:
            if parent not in ids and spelling(parent) in ids:
                parent = spelling(parent)
            means_none = is_missing(parent) or spelling(parent) in _NO_PARENT
            if parent != entry.id and (parent in ids or not means_none):
                yield parent

    entries = [entry._replace(parents=list(parents_of(entry))) for entry in entries]
    _refuse_stray_parents(path, entries)
    return entries


def _refuse_stray_parents(path: Path, entries: list[_Entry]) -> None:
    """Where nodes have ids and names, and the tops are listed too, each parent must be a node."""
    have_both = all(entry.name not in ("", entry.id) for entry in entries)
    if not have_both or all(entry.parents for entry in entries):
        return
    known = {text.casefold() for entry in entries for text in (entry.id, entry.name)}
    for entry in entries:
        for parent in entry.parents:
            if parent.casefold() not in known:
                raise ValueError(
                    f"{path}: {quoted(entry.name)} has the parent {quoted(parent)}, which is no "
                    "node's id or name."
                )


def _add_record(path: Path, record: Cell, entries: list[_Entry]) -> str:
    """Add a record's node to the `entries`, with any that are nested in it, and give its id."""
    if not isinstance(record, Mapping):
        return as_text(record)
    fields = {folded(str(key)): value for key, value in record.items()}
    lists_children = any(_CHILD_KEY.fullmatch(key) and key.endswith(("ren", "s")) for key in fields)
    parent_fields = _take(fields, _PARENT_KEY)
    child_fields = _take(fields, _CHILD_KEY)
    ids = list(map(as_text, _take(fields, _ID_KEY)))
    names = list(map(as_text, _take(fields, _NAME_KEY)))

    def nodes_in(cells: list[Cell]) -> list[str]:
        return [_add_record(path, item, entries) for cell in cells[:1] for item in _items(cell)]

    parents = nodes_in(parent_fields)
    children = nodes_in(child_fields)
    if parent_fields and child_fields and not (lists_children and (ids or names)):
        # In a table of pairs, an id would number the pair, and a second field names the child.
        name = as_text(child_fields[1]) if len(child_fields) > 1 else ""
        entries += [_Entry(child, name, parents) for child in children]
        return ""
    if not (id := next(filter(None, ids + names), "")):
        raise ValueError(
            f"{path}: {quoted(as_text(record))} names no node. Call its columns or keys child and "
            "parent, or id, name and parent."
        )
    entries.append(_Entry(id, names[0] if names else "", parents, children))
    return id


def _take(fields: dict[str, Cell], pattern: re.Pattern[str]) -> list[Cell]:
    """Remove the fields whose keys match, and give their values: ids first, then short keys."""
    keys = [key for key in fields if pattern.fullmatch(key)]
    keys.sort(key=lambda key: (not _ID_KEY.fullmatch(key.removesuffix("s")), len(key)))
    return [fields.pop(key) for key in keys]


def _items(cell: Cell) -> list[Cell]:
    """The nodes in a cell: a list, a printed list, names joined by bars, or just one."""
    if isinstance(cell, str):
        cell = parse_printed(cell.strip(), []) if cell.strip()[:1] == "[" else cell.split("|")
    items = list(cell) if isinstance(cell, list | np.ndarray) else [cell]
    return [item for item in items if as_text(item)]


def _from_obo(content: str) -> Iterator[_Entry]:
    """The terms of an ontology, whose parents are what they are a kind of, or a part of."""
    for stanza in re.split(r"^(?=\[\w+\]\s*$)", content, flags=re.MULTILINE):
        values: dict[str, list[str]] = {"id": [], "alt_id": [], "parents": []}
        for key, value in _OBO_FIELD.findall(stanza):
            values[key if key in values else "parents"].append(value)
        if stanza.startswith("[Term]") and values["id"]:
            found = re.search(r"^name: *((?:\\.|[^\\!\n])*)", stanza, re.MULTILINE)
            name = as_text(re.sub(r"\\(.)", r"\1", found[1])) if found else ""
            id = values["id"][0]
            yield _Entry(id, name or id, values["parents"], other_ids=values["alt_id"])
