"""Data frames, and the Parquet files that store them."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pandas as pd
from narwhals.typing import IntoFrame

from ..._wording import listed, warn
from ...preprocessing import to_pandas
from .._table import INDEX, Cell, Table
from ._sheets import extra


def read_frame(source: IntoFrame) -> Table:
    if not isinstance(frame := to_pandas(source), pd.DataFrame):
        raise ValueError(f"read takes a path or a data frame, not a {type(source).__name__}.")
    return _table("The frame", frame, 0)


def read_parquet(path: Path) -> Table:
    """One file, or all those of a folder, whose subfolders such as `year=2024` give columns."""
    if path.is_dir() and not any(any(path.rglob(pattern)) for pattern in ("*.parquet", "*.pq")):
        raise ValueError(f"{path} is a folder with no Parquet files. Name one file.")
    arrow = extra("pyarrow", "parquet", path)
    parquet = extra("pyarrow.parquet", "parquet", path)
    try:
        if path.is_dir():
            source = parquet.ParquetDataset(path)
            _refuse_other_columns({x.path: x.physical_schema.names for x in source.fragments})
        else:
            source = parquet.ParquetFile(path)
        content = source.read()
        frame = content.to_pandas(integer_object_nulls=True, maps_as_pydicts="strict")
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a readable Parquet file: {error}") from None
    # Parquet itself keeps only categories of text.
    for column in (content.schema.pandas_metadata or {}).get("columns", ()):
        if column["pandas_type"] == "categorical" and column["name"] in frame:
            frame[column["name"]] = frame[column["name"]].astype("category")
    described = json.loads((content.schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    names = {name: found for name, each in features.items() if (found := _class_names(each))}
    return replace(_table(path, frame, 1), code_names=names)


def _refuse_other_columns(columns: dict[str, list[str]]) -> None:
    """Arrow takes a folder's columns from its first file, and would drop any others."""
    for (first, expected), (second, found) in pairwise(columns.items()):
        if odd := set(expected) ^ set(found):
            raise ValueError(f"{first} and {second} differ in the columns {listed(sorted(odd))}.")


def _class_names(feature: Cell) -> list[str] | None:
    """The names of Hugging Face's `ClassLabel`, or of a list of them."""
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return None
    is_label = feature.get("_type") == "ClassLabel"
    return feature.get("names") if is_label else _class_names(feature.get("feature"))


def _table(path: Path | str, frame: pd.DataFrame, first_row: int) -> Table:
    """A named index gives the ids. Any other index is kept, but is no feature."""
    if len(frame) == 0:
        raise ValueError(f"{path} has no rows.")
    text = list(map(str, frame.attrs.get("text", ())))
    index = frame.index
    levels = {x: index.get_level_values(x) for x in index.names if x and x not in frame}
    if len(levels) > 1:
        warn(
            f"{path}: the index of {listed(levels)} is left out. Name one level in --id to use it."
        )
    names = list(map(str, levels))
    is_plain = index.equals(pd.RangeIndex(len(frame)))
    if not levels and index.nlevels == 1 and INDEX not in frame and not is_plain:
        levels = {INDEX: index}
    frame = pd.concat([frame.reset_index(drop=True), pd.DataFrame(levels)], axis="columns")
    table = Table.from_frame(path, frame, first_row)
    return replace(table, id=names[0] if len(names) == 1 else None, text=text, no_features=names)
