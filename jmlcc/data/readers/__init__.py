"""From a file to a typed table, with a module for each format."""

from ._delimited import read_delimited, records
from ._files import Text, open_text, uncompressed
from ._formats import DELIMITED, SPREADSHEET, format_by_suffix, read_table
from ._header import Hints

__all__ = [
    "DELIMITED",
    "SPREADSHEET",
    "Hints",
    "Text",
    "format_by_suffix",
    "open_text",
    "read_delimited",
    "read_table",
    "records",
    "uncompressed",
]
