"""From a file to a typed table, with a module for each format."""

from ._delimited import read_delimited, records
from ._files import Text, open_text, uncompressed
from ._formats import (
    DELIMITED,
    JSON,
    PARQUET,
    SPREADSHEET,
    format_by_suffix,
    read_table,
    refuse_foreign,
)
from ._header import Hints

__all__ = [
    "DELIMITED",
    "JSON",
    "PARQUET",
    "SPREADSHEET",
    "Hints",
    "Text",
    "format_by_suffix",
    "open_text",
    "read_delimited",
    "read_table",
    "records",
    "refuse_foreign",
    "uncompressed",
]
