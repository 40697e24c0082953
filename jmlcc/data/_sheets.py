"""Spreadsheets and Parquet files, which need a package of their own each."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .._wording import listed, warn
from ..preprocessing import spelling
from ._grid import tabulate
from ._table import TEXT, Table, object_cell


def read_spreadsheet(path: Path, header: bool | None) -> Table:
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
    return tabulate(path, enumerate(cells, 1), unit="row", header=header)


def read_parquet(path: Path) -> Table:
    arrow, parquet = _extra("pyarrow", "parquet", path), _extra("pyarrow.parquet", "parquet", path)
    try:
        content = parquet.ParquetFile(path).read()
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a readable Parquet file: {error}") from None
    if not content.num_rows:
        raise ValueError(f"{path} has no rows.")
    cells, classes = {}, {}
    for name, column in zip(content.column_names, content.columns, strict=True):
        if name.startswith("__index_level_"):
            continue
        if arrow.types.is_dictionary(column.type):
            values = (each for chunk in column.chunks for each in chunk.dictionary.to_pylist())
            classes[name] = list(dict.fromkeys(map(str, values)))
        if arrow.types.is_floating(column.type):
            cells[name] = column.to_numpy().astype(float)
            continue
        try:
            cells[name] = np.array(column.cast("string").fill_null("").to_pylist(), TEXT)
        except arrow.ArrowException:  # Lists, records and raw bytes have no cast.
            cells[name] = np.array(list(map(object_cell, column.to_pylist())), TEXT)
    rows = np.arange(1, content.num_rows + 1)
    index = _named_index(content.schema.pandas_metadata, cells)
    if len(index) > 1:
        warn(f"{path}: the index of {listed(index)} is left out. Name one level in --id to use it.")
    return Table(
        path,
        list(cells),
        rows,
        cells,
        categorical=list(classes),
        classes=classes,
        id=index[0] if len(index) == 1 else None,
        no_features=index,
        unit="row",
    )


def _named_index(metadata: dict[str, Any] | None, cells: dict[str, np.ndarray]) -> list[str]:
    """The columns that were a pandas index. One that counts evenly is stored as just a range."""
    names = []
    for level in (metadata or {}).get("index_columns", []):
        if isinstance(level, dict) and level.get("name") and str(level["name"]) not in cells:
            values = np.arange(level["start"], level["stop"], level["step"])
            if all(len(column) == len(values) for column in cells.values()):
                names.append(str(level["name"]))
                cells[names[-1]] = values.astype(TEXT)
        elif isinstance(level, str) and level in cells:
            names.append(level)
    return names


def _extra(module: str, extra: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(f"To read {path}, first run: pip install 'jmlcc[{extra}]'") from None
