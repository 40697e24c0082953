"""Spreadsheets."""

import re
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from inspect import signature
from itertools import chain
from pathlib import Path
from types import ModuleType
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np

from ..._wording import listed, quoted
from ...preprocessing import folded
from .._dialect import Dialect
from .._table import Table
from ._grid import first_records, tabulate
from ._header import Hints, find_header


def read_spreadsheet(path: Path, dialect: Dialect, hints: Hints) -> Table:
    """The named sheet, or else the one visible sheet that holds a table."""
    calamine = extra("python_calamine", "excel", path)
    has_merged_cells = path.suffix.lower() != ".ods"
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            visible = calamine.SheetVisibleEnum.Visible
            shown = [each.name for each in book.sheets_metadata if each.visible == visible]
            if dialect.sheet is not None:
                shown = [name for name in names if folded(name) == folded(str(dialect.sheet))]
            # Calamine loads merged cells unasked before 0.12, which added this argument.
            must_ask = "load_merged_cells" in signature(book.get_sheet_by_name).parameters
            options = {"load_merged_cells": has_merged_cells} if must_ask else {}
            sheets = [book.get_sheet_by_name(name, **options) for name in shown]
    except (calamine.CalamineError, OSError) as error:
        raise ValueError(f"{path} is not a readable spreadsheet: {error}.") from None
    if not sheets:
        raise ValueError(f"{path} has no sheet {quoted(dialect.sheet)}, but {listed(names)}.")
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1] or sheets[:1]
    sheet, *others = [each for each in tables if each.name == hints.usual.sheet] or tables
    if others:
        raise ValueError(
            f"{path} has tables on several sheets: {listed(each.name for each in tables)}. "
            "Name one in --sheet (sheet= in Python)."
        )

    rows = sheet.to_python(skip_empty_area=False)
    unsaved = set()
    for row, place, is_error in _cells_without_values(path, sheet.name):
        if not is_error:
            unsaved.add(place)
        elif row < len(rows) and place < len(rows[row]):
            rows[row][place] = "?"
    records = enumerate(rows, 1)
    header = find_header(path, first_records(path, records), dialect, hints, "row")
    table = tabulate(path, header, chain(header.below, records), "row", object)
    merged_ranges = sheet.merged_cell_ranges if has_merged_cells else None
    for (top, left), (bottom, right) in merged_ranges or ():
        if table.lines[0] <= top + 1 <= table.lines[-1]:
            start, stop = np.searchsorted(table.lines, [top + 1, bottom + 2])
            for name in table.names[left : right + 1]:
                table.cells[name][start:stop] = rows[top][left]
    problem = "has formulas with no saved values. Open and save it in a spreadsheet program"
    unreadable = {x: f"{quoted(x)} {problem}" for p, x in enumerate(table.names) if p in unsaved}
    found = replace(table.dialect, sheet=sheet.name)
    return replace(table, dialect=found, unreadable=table.unreadable | unreadable)


def _cells_without_values(path: Path, sheet: str) -> Iterator[tuple[int, int, bool]]:
    """The row and column of each error (True) and each formula with no result (False) in xlsx.

    Calamine gives both as empty cells, which would pass for rows without tags.
    """
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return
    with ZipFile(path) as book:
        sheets = ElementTree.fromstring(book.read("xl/workbook.xml"))
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        entry = next(each for each in sheets.iterfind(".//{*}sheet") if each.get("name") == sheet)
        key = next(value for name, value in entry.items() if name.endswith("}id"))
        target = next(each.get("Target", "") for each in links if each.get("Id") == key)
        content = book.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not re.search(rb""" t=["']e["']|[<:]f[ >]""", content):
        return
    for cell in ElementTree.fromstring(content).iterfind(".//{*}c[@r]"):
        kind = cell.get("t")
        letters = cell.get("r", "").rstrip("0123456789")
        is_unsaved = cell.find("{*}f") is not None and kind != "str" and not cell.findtext("{*}v")
        if kind == "e" or is_unsaved:
            number = sum((ord(x) - 64) * 26**power for power, x in enumerate(reversed(letters)))
            yield int(cell.get("r", "")[len(letters) :]) - 1, number - 1, kind == "e"


def extra(module: str, name: str, path: Path) -> ModuleType:
    """A package that only one format needs."""
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(f"To read {path}, first run: pip install 'jmlcc[{name}]'") from None
