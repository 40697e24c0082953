"""How a file is written, as opposed to what its columns mean."""

from dataclasses import dataclass

from .._wording import quoted

_SPELT_OUT = {"\\t": "\t", "tab": "\t", "space": " "}


@dataclass(frozen=True)
class Dialect:
    """The arguments of `read` that come before any column is known. None leaves one to a guess.

    Attributes:
        format: Of a file that has been read, the name of its format.
    """

    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    quote: str | None = None
    encoding: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        if self.header is not None and not isinstance(self.header, bool):
            raise ValueError(f"header must be True, False or None, not {self.header!r}.")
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
