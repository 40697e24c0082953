"""Opening text files."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import chardet

from ..._wording import quoted, warn

FOREIGN = (
    "is in a format that jmlcc does not read. It reads delimited text, JSON Lines, fastText, ARFF "
    "and LIBSVM, and by their suffixes .xlsx, .parquet, .mat, .npz, .gz, .bz2 and .xz. Unpack the "
    "file or save it as one of these. If it is text, name its --encoding."
)

NEAR_TIE = 0.75
"""An encoding with this share of the best one's confidence fits the text about as well."""

_OPENERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@dataclass(frozen=True, repr=False)
class Text:
    """The content of a text file, whose lines end in `\\n`."""

    path: Path
    content: str
    encoding: str

    def lines(self) -> Iterator[str]:
        return (line[0] for line in re.finditer(".*\n|.+", self.content))

    def head(self) -> list[str]:
        """The first few lines that are not empty."""
        return list(islice(filter(str.strip, self.lines()), 20))


def uncompressed(path: Path) -> Path:
    """The path without its `.gz`, `.bz2` or `.xz`."""
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


def open_text(path: Path, encoding: str | None = None, *, usual: str | None = None) -> Text:
    """A file in the given encoding, or else the detected one: Unicode, or any `usual` other."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            content = file.read()
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise ValueError(f"Cannot read {path}: {cause}.") from None
    found = encoding or _detected(content, usual)
    if not found:
        raise ValueError(f"{path} {FOREIGN}")
    try:
        text = content.decode(found).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise ValueError(
            f"{path} cannot be read as {quoted(found)} text. Name its encoding in --encoding, such "
            "as utf-8 or cp1250."
        ) from None
    found = codecs.lookup(found).name.removesuffix("-sig").replace("ascii", "utf-8")
    if not encoding and found != usual and "utf" not in found:
        word = re.search(r"\w*[^\0-\x7f]\w*", text)
        warn(
            f"{path} was read as {found}{f', which gives {quoted(word[0])}' if word else ''}. To "
            "choose another encoding, give --encoding (encoding= in Python)."
        )
    return Text(path, re.sub("\r\n?", "\n", text) if "\r" in text else text, found)


def _detected(content: bytes, usual: str | None) -> str | None:
    """The likeliest encoding. A near tie goes to cp1252, in which far more files are saved."""
    known = ["utf-8", "utf-8-sig", "utf-16", usual] if usual and "utf" not in usual else None
    best, *others = chardet.detect_all(
        content,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.ALL if known else chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(content) + 1,
        include_encodings=known,
    )
    ties = [x["encoding"] for x in others if x["confidence"] >= NEAR_TIE * best["confidence"]]
    is_unicode = "utf" in str(best["encoding"]).lower()
    return "cp1252" if "Windows-1252" in ties and not is_unicode else best["encoding"]
