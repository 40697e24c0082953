"""Spreadsheets and Parquet files, which need a package of their own each."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ._grid import tabulate
from ._table import TEXT, Table
from ._vocabularies import spelling
from ._wording import listed


def read_spreadsheet(path: Path) -> Table:
    """The one sheet of a workbook that holds a table, beside any sheets of notes."""
    calamine = _extra("python_calamine", "excel", path)
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
    except (calamine.CalamineError, OSError) as error:
        raise ValueError(f"{path} is not a readable spreadsheet: {error}.") from None
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]
    if len(tables) > 1:
        raise ValueError(
            f"{path} has tables on several sheets: {listed(sheet.name for sheet in tables)}. "
            "Save the one that you mean as a file of its own."
        )
    rows = (tables or sheets)[0].to_python(skip_empty_area=False)
    cells = ([cell if isinstance(cell, str) else spelling(cell) for cell in row] for row in rows)
    return tabulate(path, enumerate(cells, 1), unit="row")


def read_parquet(path: Path) -> Table:
    arrow, parquet = _extra("pyarrow", "parquet", path), _extra("pyarrow.parquet", "parquet", path)
    try:
        content = parquet.ParquetFile(path).read()
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a readable Parquet file: {error}") from None
    if not content.num_rows:
        raise ValueError(f"{path} has no rows.")
    cells, categorical = {}, []
    for name, column in zip(content.column_names, content.columns, strict=True):
        if name.startswith("__index_level_"):
            continue
        if arrow.types.is_dictionary(column.type):
            categorical.append(name)
        if arrow.types.is_floating(column.type):
            cells[name] = column.to_numpy().astype(float)
            continue
        try:
            cells[name] = np.array(column.cast("string").fill_null("").to_pylist(), TEXT)
        except arrow.ArrowException:  # Lists, records and raw bytes have no cast.
            cells[name] = np.array(list(map(_object_cell, column.to_pylist())), TEXT)
    rows = np.arange(1, content.num_rows + 1)
    return Table(path, list(cells), rows, cells, categorical=categorical, unit="row")


def _object_cell(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps(list(map(str, value)), ensure_ascii=False)
    return "?" if value is None else str(value)


def _extra(module: str, extra: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(f"To read {path}, first run: pip install 'jmlcc[{extra}]'") from None
