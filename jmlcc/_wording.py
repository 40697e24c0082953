"""Names and values, as error messages show them."""

import warnings
from collections.abc import Iterable


def quoted(value: object) -> str:
    """A name or a cell in quotes, on one line, and cut short if it is long."""
    text = " ".join(str(value).splitlines())
    text = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text[:61])
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listed(values: Iterable[object], most: int = 8) -> str:
    """The first few values in quotes, and a count of the others."""
    values = list(values)
    others = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + others


def warn(message: str) -> None:
    """Warn about a file. The message names the place, so no line of the caller's is needed."""
    warnings.warn(message, stacklevel=2)


def counted(count: int, noun: str) -> str:
    """A count with its noun: "1 row", "2,417 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
