"""Which reader a file gets."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from narwhals.typing import IntoFrame

from .._dialect import Dialect
from .._table import Table
from ._arff import read_arff
from ._arrays import read_matlab, read_numpy
from ._delimited import read_delimited
from ._files import FOREIGN, Text, open_text, uncompressed
from ._frames import read_frame, read_parquet
from ._header import Hints
from ._libsvm import looks_like_libsvm, read_libsvm
from ._lines import looks_like_fasttext, read_fasttext, read_json
from ._sheets import read_spreadsheet

DELIMITED = "delimited text"
JSON = "JSON"
PARQUET = "Parquet"
SPREADSHEET = "spreadsheet"

_SUFFIXES = {
    DELIMITED: (".csv", ".tsv"),
    SPREADSHEET: (".xlsx", ".xlsm", ".xls", ".ods"),
    "ARFF": (".arff",),
    JSON: (".jsonl", ".ndjson", ".json"),
    "LIBSVM": (".svm", ".libsvm"),
    "MATLAB": (".mat",),
    "NumPy": (".npz", ".npy"),
    PARQUET: (".parquet", ".pq"),
    "foreign": (".gml", ".gv", ".dot", ".yaml", ".yml", ".sql", ".rtf", ".pdf", ".pkl"),
}
_MARKUP = re.compile(r"\s*<(?i:\?xml|!doctype|html|table)|version https://git-lfs")
_TEXT_READERS: dict[str, Callable[[Text], Table]] = {
    "ARFF": read_arff,
    "fastText": read_fasttext,
    JSON: read_json,
    "LIBSVM": read_libsvm,
}
_BINARY_READERS: dict[str, Callable[[Path], Table]] = {
    "MATLAB": read_matlab,
    "NumPy": read_numpy,
    PARQUET: read_parquet,
}


def read_table(source: str | os.PathLike[str] | IntoFrame, dialect: Dialect, hints: Hints) -> Table:
    """A frame's cells, or a file's in the format that its suffix names or its content suggests."""
    encoding = None
    if not isinstance(source, str | os.PathLike):
        kind = "data frame"
        table = read_frame(source)
    elif (path := Path(source)).is_dir():
        kind = PARQUET
        table = read_parquet(path)
    elif not path.is_file():
        raise ValueError(f"There is no file {path}.")
    elif path.stat().st_size == 0:
        raise ValueError(f"{path} is empty.")
    elif (kind := format_by_suffix(path)) in _BINARY_READERS:
        table = _BINARY_READERS[kind](path)
    elif kind == SPREADSHEET:
        table = read_spreadsheet(path, dialect, hints)
    else:
        text = open_text(path, dialect.encoding, usual=hints.usual.encoding)
        refuse_foreign(text)
        kind = kind or _format_by_content(text, dialect, hints.usual)
        encoding = text.encoding
        is_delimited = kind == DELIMITED
        table = read_delimited(text, dialect, hints) if is_delimited else _TEXT_READERS[kind](text)
    decimal = dialect.decimal or table.dialect.decimal
    found = replace(table.dialect, format=kind, encoding=encoding, decimal=decimal)
    for name in "header", "header_rows", "sheet", "sep", "quote", "encoding":
        if getattr(dialect, name) is not None and getattr(found, name) is None:
            flag = name.replace("_", "-")
            raise ValueError(f"--{flag} does not apply to {table.path}, whose format is {kind}.")
    return replace(table, dialect=found)


def refuse_foreign(text: Text) -> None:
    """Refuse text in a format that no reader takes, which could pass for delimited text."""
    if format_by_suffix(text.path) == "foreign" or _MARKUP.match(text.content):
        raise ValueError(f"{text.path} {FOREIGN}")


def format_by_suffix(path: Path) -> str | None:
    suffix = uncompressed(path).suffix.lower()
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def _format_by_content(text: Text, dialect: Dialect, usual: Dialect) -> str:
    if (dialect.header, dialect.header_rows, dialect.sep, dialect.quote) != (None,) * 4:
        return DELIMITED
    if re.match(r'\s*\{"', text.content):
        return JSON
    if looks_like_fasttext(text) or usual.format == "fastText":
        return "fastText"
    if any(line.lower().startswith("@relation") for line in text.head()):
        return "ARFF"
    return "LIBSVM" if looks_like_libsvm(text) else DELIMITED
