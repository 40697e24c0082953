"""The flags that say how to read a file."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option


class EmptyTags(StrEnum):
    empty = "empty"
    unknown = "unknown"


def _reading(name: str, metavar: str | None, help: str) -> Any:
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
    empty_tags: Annotated[
        EmptyTags | None,
        _reading("--empty-tags", "MEANING", "What an empty cell of tags is: empty, or unknown."),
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
