"""The flags that say how to read a file."""

from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option
from typer.models import OptionInfo


class EmptyTagsChoice(StrEnum):
    empty = "empty"
    unknown = "unknown"


def _reading(name: str, metavar: str | None, help: str) -> OptionInfo:
    return Option(name, metavar=metavar, help=help, rich_help_panel="Reading a file")


@dataclass(frozen=True)
class Reading:
    """How to read a file: the arguments of `jmlcc.data.read`."""

    labels: Annotated[
        list[str] | None,
        _reading("--labels", "COLUMNS", "Names, a pattern, or a count, negative from the end."),
    ] = None
    tags: Annotated[
        str | None, _reading("--tags", "COLUMN", "One column of joined tags: Action|Drama.")
    ] = None
    path_separator: Annotated[
        str | None, _reading("--path-separator", "TEXT", "Tags are paths, such as food/fruit.")
    ] = None
    levels: Annotated[
        list[str] | None, _reading("--levels", "COLUMNS", "A hierarchy's columns, from the top.")
    ] = None
    taxonomy: Annotated[
        Path | None, _reading("--taxonomy", "FILE", "A file of the tags' parents and children.")
    ] = None
    empty_tags: Annotated[
        EmptyTagsChoice | None,
        _reading("--empty-tags", "MEANING", "What an empty cell of tags is: empty, or unknown."),
    ] = None
    unknown: Annotated[
        list[str] | None, _reading("--unknown", "TEXT", "A further spelling of an unknown label.")
    ] = None
    id: Annotated[str | None, _reading("--id", "COLUMN", "The column that names each row.")] = None
    ignore: Annotated[
        list[str] | None, _reading("--ignore", "COLUMNS", "Columns to leave out.")
    ] = None
    categorical: Annotated[
        list[str] | None, _reading("--categorical", "COLUMNS", "Columns of categories.")
    ] = None
    text: Annotated[list[str] | None, _reading("--text", "COLUMNS", "Columns of free text.")] = None
    edges: Annotated[
        list[Path] | None, _reading("--edges", "FILE", "An edge list; once per type of edge.")
    ] = None
    directed: Annotated[bool, _reading("--directed", None, "Edges have a direction.")] = False
    edge_weight: Annotated[
        str | None, _reading("--edge-weight", "COLUMN", "The edge lists' column of weights.")
    ] = None
    tag_separator: Annotated[
        list[str] | None, _reading("--tag-separator", "TEXT", "What joins the tags, such as space.")
    ] = None
    long: Annotated[bool, _reading("--long", None, "Each line gives one tag of its --id.")] = False
    classes: Annotated[
        list[str] | None, _reading("--classes", "COLUMNS", "Label columns with several classes.")
    ] = None
    sparse_labels: Annotated[
        bool, _reading("--sparse-labels", None, "Keep thousands of labels sparse.")
    ] = False
    label_file: Annotated[
        Path | None, _reading("--label-file", "FILE", "A second file that holds the labels.")
    ] = None
    label_names: Annotated[
        str | None, _reading("--label-names", "FILE", "Names for labels given by position.")
    ] = None
    header: Annotated[
        bool | None, _reading("--header/--no-header", None, "Whether a first row names columns.")
    ] = None
    header_rows: Annotated[
        int | None, _reading("--header-rows", "N", "How many rows the header has.")
    ] = None
    sheet: Annotated[str | None, _reading("--sheet", "NAME", "The sheet of a workbook.")] = None
    sep: Annotated[
        str | None, _reading("--sep", "TEXT", "What separates the columns, such as tab.")
    ] = None
    decimal: Annotated[str | None, _reading("--decimal", "MARK", 'Either "." or ",".')] = None
    quote: Annotated[
        str | None, _reading("--quote", "MARK", 'What encloses a cell, or "" for nothing.')
    ] = None
    encoding: Annotated[
        str | None, _reading("--encoding", "NAME", "The text's encoding, such as cp1250.")
    ] = None
    date_format: Annotated[
        str | None, _reading("--date-format", "CODES", "How dates are written: %d/%m/%Y.")
    ] = None

    @property
    def given(self) -> list[str]:
        """The names of the flags that the user gave."""
        names = [
            each.name for each in fields(self) if getattr(self, each.name) not in ([], each.default)
        ]
        return [f"--{name.replace('_', '-')}" for name in names]

    @property
    def files(self) -> list[Path | str]:
        """What is read beside DATA, and so must not be written over."""
        files = [*(self.edges or ()), self.label_file, self.label_names, self.taxonomy]
        return [file for file in files if file]
