"""Columns inside nested records, named by paths such as `data.text`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._wording import listed, quoted
from ..preprocessing import is_null
from ._table import Cell, Several, Table, objects


def with_paths(table: Table, names: Sequence[str]) -> Table:
    """The table with a column for each path among some names.

    A column of records that a path enters gives way to one column for each of their fields.
    """
    unfound = (name for name in names if "." in name and not table.find(name))
    for path in (part.strip() for name in unfound for part in name.split(",")):
        table = _with_path(table, path)
    return table


def _with_path(table: Table, path: str) -> Table:
    starts = (path[:end] for end in reversed(range(len(path))) if path[end] == ".")
    if table.find(path) or (start := next(filter(table.find, starts), None)) is None:
        return table
    root = table.require(start)
    keys = path[len(start) + 1 :].split(".")
    cells = table.column(root).tolist()
    if all(isinstance(cell, Mapping) or is_null(cell) for cell in cells):
        records = [cell if isinstance(cell, Mapping) else {} for cell in cells]
        fields = dict.fromkeys(key for record in records for key in record)
        columns = {f"{root}.{key}": objects(each.get(key) for each in records) for key in fields}
        place = table.places[root]
        new = [name for name in columns if name not in table.places]
        names = [*table.names[:place], *new, *table.names[place + 1 :]]
        return _with_path(replace(table, names=names, cells=columns | table.cells), path)
    # A task that nobody has annotated is unknown, and not without tags.
    column = table.parse(root, lambda x: None if keys[1:] and _is_empty(x) else _follow(x, keys))
    if all(cell is None for cell in column):
        return table
    return replace(table.with_columns({path: column}), no_features=[*table.no_features, root])


def _is_empty(cell: Cell) -> bool:
    return isinstance(cell, list | np.ndarray) and len(cell) == 0


def _follow(cell: Cell, keys: list[str]) -> Cell:
    """The values at a path. Those of the innermost list are joined, and outer lists must agree."""
    if not keys:
        return cell.tolist() if isinstance(cell, np.ndarray) else cell
    if isinstance(cell, Mapping):
        return _follow(cell.get(keys[0]), keys[1:])
    if not isinstance(cell, list | np.ndarray):
        return None
    if keys[0].isdecimal():
        return _follow(cell[int(keys[0])], keys[1:]) if int(keys[0]) < len(cell) else None
    found = [each for item in cell if (each := _follow(item, keys)) is not None]
    if not any(isinstance(each, Several) for each in found):
        return Several(found) if found or len(cell) == 0 else None
    if any(each != found[0] for each in found):
        raise ValueError(
            f"its records differ in {quoted('.'.join(keys))}: {listed(found, 2)}. Choose one by "
            f"its position from 0, as in COLUMN.0.{'.'.join(keys)}."
        )
    return found[0]
