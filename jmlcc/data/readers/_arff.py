"""Weka's ARFF, dense and sparse, with labels named in Mulan's way or in MEKA's."""

import re
from array import array
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from scipy import sparse

from ..._wording import counted, listed, quoted, warn
from .._dates import ISO
from .._label_columns import class_columns
from .._table import Table, as_text, objects
from ._arff_syntax import QUOTED, from_java, sparse_entries, unquote, values_in
from ._clus import with_hierarchy
from ._files import Text, uncompressed
from ._grid import to_columns

_BEFORE_COMMENT = re.compile(rf"""((?:[^%'"]+|{QUOTED}|['"])*+)%""")
_ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_TYPE = re.compile(r"(numeric|real|integer|string|date|hierarchical)\b(.*)|\{(.*)\}", re.IGNORECASE)
_WEIGHT = re.compile(r"""(.*[^\s,])[\s,]+\{([^{}'"]*)\}""")
_MEKA_COUNT = re.compile(r"(?<![^\s:'\"])-[Cc]\s+(-?\d+)")


class _Attribute(NamedTuple):
    """`values` has a date's format, or the declared values. Those of 0 and 1 count as numbers."""

    name: str
    kind: str
    values: list[str]

    @property
    def omitted(self) -> str:
        """What a sparse row means by leaving this attribute out."""
        return self.values[0] if self.kind in ("numeric", "nominal") else ""


def read_arff(file: Text) -> Table:
    path = file.path
    lines = array("q")
    weights = array("d")
    numbered = enumerate(file.lines(), 1)
    content = ((line, bare) for line, text in numbered if (bare := _without_comment(text)))
    relation, attributes = _header(path, content)
    names = [attribute.name for attribute in attributes]
    width = len(attributes)

    def rows() -> Iterator[list[str] | dict[int, str]]:
        for line, text in content:
            lines.append(line)
            try:
                text, weight = _without_weight(text)
                row = sparse_entries(text, width) if text[0] == "{" else values_in(text, width)
            except ValueError as error:
                raise ValueError(f"{path}, line {line}: {error}.") from None
            if isinstance(row, list) and len(row) != width:
                found = counted(len(row), "value")
                wanted = counted(width, "attribute")
                raise ValueError(f"{path}, line {line} has {found}, but there are {wanted}.")
            weights.append(weight)
            yield row

    def in_full(row: list[str] | dict[int, str]) -> list[str]:
        if isinstance(row, list):
            return row
        return [row.get(place, each.omitted) for place, each in enumerate(attributes)]

    remaining = rows()
    if (first := next(remaining, None)) is None:
        raise ValueError(f"{path} has no rows after @data.")
    if isinstance(first, dict):
        cells, matrix = _sparse_cells(path, lines, chain([first], remaining), attributes)
    else:
        columns = to_columns(map(in_full, chain([first], remaining)), width)
        cells = dict(zip(names, columns, strict=True))
        matrix = None

    labels, implies = _mulan_labels(path, names)
    table = Table(
        path,
        names=names,
        lines=np.array(lines),
        cells=cells,
        matrix=matrix,
        labels=labels or _meka_labels(path, relation, names),
        implies=implies,
        text=[each.name for each in attributes if each.kind == "string"],
        dates={each.name: each.values[0] for each in attributes if each.kind == "date"},
        classes={each.name: each.values for each in attributes if each.kind == "nominal"},
        sample_weight=np.array(weights) if set(weights) != {1} else None,
    )
    for name, kind, values in attributes:
        if kind == "hierarchical":
            table = with_hierarchy(table, name, values)
        elif kind == "nominal":
            class_columns(table, name, values)  # Refuses a value that was not declared.
    return table


def _header(path: Path, content: Iterator[tuple[int, str]]) -> tuple[str, list[_Attribute]]:
    relation = ""
    attributes = []
    weighted = []
    for line, text in content:
        if text.lower().startswith("@relation"):
            relation = text
        elif text.lower() == "@data" and attributes:
            if weighted:
                warn(f"{path} gives weights to {listed(weighted)}. Attribute weights are not used.")
            return relation, attributes
        elif relation or attributes or text[0] == "@":  # Anything before those is a title.
            try:
                if not (declared := _ATTRIBUTE.fullmatch(text)):
                    raise ValueError(f"expected @attribute or @data, not {quoted(text)}")
                kind, weight = _without_weight(declared[2])
                attributes.append(_attribute(unquote(declared[1]), kind))
            except ValueError as error:
                raise ValueError(f"{path}, line {line}: {error}.") from None
            if weight != 1:
                weighted.append(attributes[-1].name)
    raise ValueError(f"{path} is not a whole ARFF file: it needs @attribute lines, then @data.")


def _attribute(name: str, declaration: str) -> _Attribute:
    if not (found := _TYPE.fullmatch(declaration)):
        raise ValueError(
            f"the type {quoted(declaration)} is not numeric, string, date, hierarchical or a list "
            "of values in braces. A name with spaces needs quotes"
        )
    kind = (found[1] or "nominal").lower()
    details = (found[2] or found[3] or "").strip()
    if kind == "date":
        return _Attribute(name, kind, [from_java(unquote(details)) if details else ISO])
    if kind in ("numeric", "real", "integer"):
        return _Attribute(name, "numeric", ["0"])
    values = list(dict.fromkeys(filter(None, map(as_text, values_in(details)))))
    is_indicator = kind == "nominal" and set(values) <= {"0", "1"}
    return _Attribute(name, "numeric" if is_indicator else kind, values or ["0"])


def _without_comment(text: str) -> str:
    return (before[1] if "%" in text and (before := _BEFORE_COMMENT.match(text)) else text).strip()


def _without_weight(text: str) -> tuple[str, float]:
    """A row or a type, and the weight in braces that may follow it."""
    if not (weighted := text[-1] == "}" and _WEIGHT.fullmatch(text)):
        return text, 1
    if not re.fullmatch(r"\s*\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d\d?)?\s*", weighted[2]):
        raise ValueError(f"the weight {quoted(weighted[2])} is negative or not a number")
    return weighted[1], float(weighted[2])


def _sparse_cells(
    path: Path,
    lines: array,
    rows: Iterator[list[str] | dict[int, str]],
    attributes: list[_Attribute],
) -> tuple[dict[str, np.ndarray], sparse.csc_array]:
    """Columns that are numbers and default to zero go in a matrix; the others stay text."""
    others = {
        p: [] for p, each in enumerate(attributes) if (each.kind, each.omitted) != ("numeric", "0")
    }
    values = array("d")
    places = array("q")
    starts = array("q", [0])
    for row in rows:
        given = row if isinstance(row, dict) else dict(enumerate(row))
        for place, column in others.items():
            column.append(given.pop(place, attributes[place].omitted))
        for place, value in given.items():
            try:
                values.append(np.nan if value.strip() == "?" else float(value))
            except ValueError:
                where = f"{path}, line {lines[-1]}, column {quoted(attributes[place].name)}"
                raise ValueError(f"{where}: {quoted(value)} is not a number.") from None
        places.extend(given)
        starts.append(len(places))
    matrix = sparse.csr_array((values, places, starts), shape=(len(starts) - 1, len(attributes)))
    return {attributes[p].name: objects(x) for p, x in others.items()}, sparse.csc_array(matrix)


def _mulan_labels(path: Path, names: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """The labels in `x.xml`, and each with the one that it is nested in.

    `x-train.arff` and `x-test-sparse.arff` share that file.
    """
    stem = uncompressed(path).stem
    stems = (re.sub(rf"([-_](train|test|sparse)){{{n}}}$", "", stem) for n in range(3))
    if not (xml := next(filter(Path.is_file, (path.with_name(f"{x}.xml") for x in stems)), None)):
        return [], []
    try:
        elements = ElementTree.parse(xml).findall(".//{*}label")
    except ElementTree.ParseError as error:
        raise ValueError(f"{xml} is not a Mulan label file: {error}.") from None
    labels = {element.get("name", "") for element in elements}
    # A file of rows to predict may have none of the labels, but not just some.
    if (missing := labels - set(names)) and missing != labels:
        raise ValueError(f"{xml} names labels that {path} lacks: {listed(sorted(missing))}.")
    pairs = ((child, parent) for parent in elements for child in parent.findall("{*}label"))
    nested = [(child.get("name", ""), parent.get("name", "")) for child, parent in pairs]
    return [name for name in names if name in labels], nested


def _meka_labels(path: Path, relation: str, names: list[str]) -> list[str]:
    """`-C n` in the relation's name: the first `n` attributes, or the last if negative."""
    count = int(option[1]) if (option := _MEKA_COUNT.search(relation)) else 0
    if abs(count) > len(names):
        raise ValueError(f"{path} says -C {count}, but has {counted(len(names), 'attribute')}.")
    return names[:count] if count >= 0 else names[count:]
