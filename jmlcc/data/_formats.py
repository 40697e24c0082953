"""Which reader a file gets."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ._arff import read_arff
from ._arrays import read_matlab, read_numpy
from ._delimited import read_delimited
from ._dialect import GUESSED, Dialect
from ._files import File, Text, open_text, uncompressed
from ._libsvm import looks_like_libsvm, read_libsvm
from ._lines import looks_like_fasttext, read_fasttext, read_json
from ._sheets import read_parquet, read_spreadsheet
from ._table import Table

DELIMITED, SPREADSHEET = "delimited text", "spreadsheet"

_SUFFIXES = {
    DELIMITED: (".csv", ".tsv"),
    SPREADSHEET: (".xlsx", ".xlsm", ".xls", ".ods"),
    "ARFF": (".arff",),
    "JSON": (".jsonl", ".ndjson", ".json"),
    "LIBSVM": (".svm", ".libsvm"),
    "MATLAB": (".mat",),
    "NumPy": (".npz", ".npy"),
    "Parquet": (".parquet", ".pq"),
}
_TEXT_READERS: dict[str, Callable[[Text], Table]] = {
    "ARFF": read_arff,
    "fastText": read_fasttext,
    "JSON": read_json,
    "LIBSVM": read_libsvm,
}
_BINARY_READERS: dict[str, Callable[[Path], Table]] = {
    "MATLAB": read_matlab,
    "NumPy": read_numpy,
    "Parquet": read_parquet,
}


def read_table(
    path: File,
    dialect: Dialect = GUESSED,
    usual: Dialect = GUESSED,
    fits: Callable[[Table], bool] = lambda _: True,
) -> Table:
    """A file's cells, in the format that its suffix names or else that its content suggests.

    Parameters:
        dialect: What the user says of this file.
        usual: How the training file was written. This file is read alike if the result `fits`.
    """
    path = Path(path)
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is empty.")
    kind = _format_by_suffix(path)
    if kind in _BINARY_READERS:
        _refuse_unused(path, kind, dialect, "header", "sep", "quote", "encoding")
        table = _BINARY_READERS[kind](path)
    elif kind == SPREADSHEET:
        _refuse_unused(path, kind, dialect, "sep", "quote", "encoding")
        table = _as_usual(lambda how: read_spreadsheet(path, how.header), dialect, usual, fits)
    else:
        text = open_text(path, dialect.encoding, usual=usual.encoding)
        kind = kind or _format_by_content(text, dialect, usual)
        if kind == DELIMITED:
            usual = _for_suffix(path, usual)
            table = _as_usual(lambda how: read_delimited(text, how), dialect, usual, fits)
        else:
            _refuse_unused(path, kind, dialect, "header", "sep", "quote")
            table = _TEXT_READERS[kind](text)
        dialect = replace(dialect, encoding=text.encoding)
    found = replace(table.dialect, format=kind, encoding=dialect.encoding, decimal=dialect.decimal)
    is_alike = (kind, found.sep) == (usual.format, usual.sep)
    return replace(table, dialect=found, usual_decimal=usual.decimal if is_alike else None)


def has_lines_of_cells(path: Path) -> bool:
    return path.is_file() and _format_by_suffix(path) in (None, DELIMITED)


def _format_by_suffix(path: Path) -> str | None:
    suffix = uncompressed(path).suffix.lower()
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def _format_by_content(text: Text, dialect: Dialect, usual: Dialect) -> str:
    if (dialect.header, dialect.sep, dialect.quote) != (None, None, None):
        return DELIMITED
    if text.first_line().lstrip().startswith('{"'):
        return "JSON"
    if looks_like_fasttext(text) or usual.format == "fastText":
        return "fastText"
    if any(line.lower().startswith("@relation") for line in text.head()):
        return "ARFF"
    return "LIBSVM" if looks_like_libsvm(text) else DELIMITED


def _for_suffix(path: Path, usual: Dialect) -> Dialect:
    """A `.csv` file after a `.tsv` file, or the reverse, says that its separator is another."""
    suffix = uncompressed(path).suffix.lower()
    is_other = suffix == (".csv" if usual.sep == "\t" else ".tsv")
    return replace(usual, sep=None, quote=None) if is_other else usual


def _as_usual(
    read: Callable[[Dialect], Table],
    dialect: Dialect,
    usual: Dialect,
    fits: Callable[[Table], bool],
) -> Table:
    remembered = {
        name: getattr(usual, name)
        for name in ("header", "sep", "quote")
        if getattr(dialect, name) is None and getattr(usual, name) is not None
    }
    if not remembered:
        return read(dialect)
    try:
        if fits(table := read(replace(dialect, **remembered))):
            return table
    except ValueError:
        with suppress(ValueError):
            # Fewer columns than were refused, or a header made of data, would hide the fault.
            if fits(table := read(dialect)) and table.dialect.sep != usual.sep:
                return table
        raise
    return read(dialect)


def _refuse_unused(path: Path, kind: str, dialect: Dialect, *names: str) -> None:
    for name in names:
        if getattr(dialect, name) is not None:
            raise ValueError(f"--{name} does not apply to {path}, whose format is {kind}.")
