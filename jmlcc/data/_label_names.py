"""Names for labels that a file gives only by position."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from .._wording import counted, listed, quoted
from ..preprocessing import spelling
from ._files import File, open_text
from ._table import Table

LabelNames: TypeAlias = File | Sequence[str] | None


def name_labels(
    table: Table, found: list[str], given: File | Sequence[str], *, are_tags: bool
) -> tuple[list[str], list[str]]:
    """The labels' names, and what the file calls each: a column, or a position from 0."""
    names = _names(given, table.dialect.encoding)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"--label-names has {listed(repeated)} more than once.")
    if are_tags and found and {*map(str.casefold, found)} <= {*map(str.casefold, names)}:
        return names, []
    if not are_tags and len(found) in (0, len(names)):
        return names, found
    if not (are_tags or table.omits_zeros):
        raise ValueError(
            f"--label-names has {counted(len(names), 'name')}, but {table.path} has "
            f"{counted(len(found), 'label')}."
        )
    positions = [f"{'' if are_tags else 'label '}{position}" for position in range(len(names))]
    if stray := sorted(set(map(spelling, found)) - set(positions)):
        raise ValueError(
            f"--label-names has {counted(len(names), 'name')}, for the positions 0 to "
            f"{len(names) - 1}, but {table.path} has {listed(stray)}. Positions count from 0."
        )
    return names, positions


def _names(given: File | Sequence[str], encoding: str | None) -> list[str]:
    """A list as it is, a file with a name on each line, or names joined by commas."""
    if not isinstance(given, str | os.PathLike):
        names = [str(name).strip() for name in given]
    elif os.path.isfile(given):
        content = "".join(open_text(Path(given), usual=encoding).lines()).strip()
        names = [name.strip() for name in content.split("\n" if "\n" in content else ",")]
    elif isinstance(given, str) and "," in given:
        names = [name.strip() for name in given.split(",")]
    else:
        raise ValueError(
            f"There is no file {quoted(given)}. --label-names is a file with a name on each line, "
            "or names joined by commas."
        )
    if not names or "" in names:
        position = names.index("") if names else 0
        raise ValueError(f"--label-names has no name for the position {position}.")
    return names
