"""What the user says about a file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Literal, TypeAlias

from ._dialect import Dialect, separator

File: TypeAlias = str | PathLike[str]
Names: TypeAlias = str | Sequence[str] | None
EmptyTags: TypeAlias = Literal["empty", "unknown"]


@dataclass(frozen=True)
class ReadOptions:
    """The arguments of `read`, which describes them."""

    labels: Names | int = None
    tags: str | None = None
    id: str | None = None
    ignore: Names = None
    categorical: Names = None
    text: Names = None
    edges: File | Sequence[File] | None = None
    directed: bool = False
    edge_weight: str | None = None
    empty_tags: EmptyTags | None = None
    header: bool | None = None
    header_rows: int | None = None
    sheet: str | None = None
    sep: str | None = None
    decimal: str | None = None
    quote: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    tag_separator: Names = None
    unknown: Names = None
    long: bool = False
    label_file: File | None = None
    label_names: File | Sequence[str] | None = None
    classes: Names = None
    sparse_labels: bool = False
    path_separator: str | None = None
    levels: Names = None
    taxonomy: File | None = None

    def __post_init__(self) -> None:
        if self.labels is not None and self.tags is not None:
            raise ValueError("Give either --labels or --tags, not both.")
        other_ways = (self.labels, self.tags, self.label_names)
        if self.levels and any(way is not None for way in other_ways):
            raise ValueError("--levels cannot go with --labels, --tags or --label-names.")
        if self.empty_tags not in (None, "empty", "unknown"):
            raise ValueError(f'empty_tags must be "empty" or "unknown", not {self.empty_tags!r}.')

    @property
    def dialect(self) -> Dialect:
        return Dialect(
            header=self.header,
            sep=self.sep,
            decimal=self.decimal,
            quote=self.quote,
            encoding=self.encoding,
            header_rows=self.header_rows,
            sheet=self.sheet,
        )

    @property
    def separator_in_paths(self) -> str | None:
        given = self.path_separator
        return None if given is None else separator(given, "--path-separator")

    @property
    def separators(self) -> list[str]:
        return [separator(each, "--tag-separator") for each in as_list(self.tag_separator)]


def as_list(names: Names | float) -> list[str]:
    """One name, several or none, as a list."""
    if isinstance(names, Iterable) and not isinstance(names, str):
        return list(map(str, names))
    return [] if names is None else [str(names)]
