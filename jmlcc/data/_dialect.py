"""How a file is written, as opposed to what its columns mean."""

import re
from dataclasses import dataclass

from .._wording import quoted

_SPELT_OUT = {"\\t": "\t", "tab": "\t", "space": " "}
_FORMULA = re.compile(r"(?!-[\d.]+$)'*\s*[=+\-@]")


@dataclass(frozen=True)
class Dialect:
    """The arguments of `read` that come before any column is known. None leaves one to a guess.

    Attributes:
        format: Of a file that has been read, the name of its format.
        subtitles: The second row of its header, by which a later file shows that it has one too.
        tags_run_on: Whether the last column held tags, joined by the separator of the columns.
    """

    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    quote: str | None = None
    encoding: str | None = None
    format: str | None = None
    header_rows: int | None = None
    sheet: str | None = None
    subtitles: list[str] | None = None
    tags_run_on: bool = False

    def __post_init__(self) -> None:
        if self.header is not None and not isinstance(self.header, bool):
            raise ValueError(f"header must be True, False or None, not {self.header!r}.")
        if (rows := self.header_rows) is not None and (type(rows) is not int or rows < 1):
            raise ValueError(f"--header-rows must be 1 or more, not {rows!r}. Or give --no-header.")
        if self.header_rows and self.header is False:
            raise ValueError("Give either --header-rows or --no-header, not both.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'--decimal must be "." or ",", not {quoted(self.decimal)}.')
        if len(self.quote or "") > 1:
            raise ValueError(f'--quote is one character, or "" for none, not {quoted(self.quote)}.')
        if self.sep is not None:
            object.__setattr__(self, "sep", separator(self.sep, "--sep"))
            if self.sep == ('"' if self.quote is None else self.quote):
                raise ValueError("--sep and --quote must differ.")


GUESSED = Dialect()


def separator(text: str, flag: str) -> str:
    """A separator as the user gave it. Those that a shell makes hard to type have names."""
    if not text or "\n" in text or "\r" in text:
        raise ValueError(f"{flag} must be one or more characters within a line, tab or space.")
    return _SPELT_OUT.get(text.lower(), text)


def escaped(text: str) -> str:
    """Text with a leading apostrophe where a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(text: str) -> str:
    """The inverse of `escaped`."""
    return text[1:] if text[:1] == "'" and _FORMULA.match(text, 1) else text
