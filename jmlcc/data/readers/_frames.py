"""Data frames, and the Parquet files that store them."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..._wording import listed, warn
from ...preprocessing import to_pandas
from .._table import INDEX, Table
from ._sheets import extra


def read_frame(source: object) -> Table:
    if not isinstance(frame := to_pandas(source), pd.DataFrame):
        raise ValueError(f"read takes a path or a data frame, not a {type(source).__name__}.")
    return _table("The frame", frame, 0)


def read_parquet(path: Path) -> Table:
    arrow, parquet = extra("pyarrow", "parquet", path), extra("pyarrow.parquet", "parquet", path)
    try:
        content = parquet.ParquetFile(path).read()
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


def _class_names(feature: object) -> list[str] | None:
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
    text, index = list(map(str, frame.attrs.get("text", ()))), frame.index
    levels = {x: index.get_level_values(x) for x in index.names if x and x not in frame}
    if len(levels) > 1:
        warn(
            f"{path}: the index of {listed(levels)} is left out. Name one level in --id to use it."
        )
    names, is_plain = list(map(str, levels)), index.equals(pd.RangeIndex(len(frame)))
    if not levels and index.nlevels == 1 and INDEX not in frame and not is_plain:
        levels = {INDEX: index}
    frame = pd.concat([frame.reset_index(drop=True), pd.DataFrame(levels)], axis="columns")
    table = Table.from_frame(path, frame, first_row)
    return replace(table, id=names[0] if len(names) == 1 else None, text=text, no_features=names)
