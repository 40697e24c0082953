"""Cutting the lines of an ARFF file into values.

To Weka, commas and blanks separate alike. Other programs split only at commas, and so write
`north wing` without quotes, or nothing for a missing value. Both kinds of file are read.
"""

import re

from ..._wording import quoted

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""

_BETWEEN_COMMAS = re.compile(rf"\s*((?:{QUOTED})\s*|[^,]*),")
_WORD = re.compile(rf"{QUOTED}|[^\s,]+")
_ENTRY = re.compile(rf"(\d+)\s+({QUOTED}|[^\s,]+(?: +(?!\d+\s)[^\s,]+)*)|[^\s,]+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_FIELDS = {
    "y": ("%Y", "%y", "%Y"),
    "M": ("%m", "%m", "%b", "%B"),
    "E": ("%a", "%a", "%a", "%A"),
    **{java: (f"%{ours}",) for java, ours in zip("dDHhmsSaZXz", "djHIMSfpzzZ", strict=True)},
}


def from_java(pattern: str) -> str:
    """A pattern of Java's `SimpleDateFormat`, which ARFF uses, in the codes of `strptime`."""

    def code(part: re.Match[str]) -> str:
        if not (letter := part[2]):
            return "%%" if part[0] == "%" else part[1].replace("%", "%%") or "'"
        if letter not in _JAVA_FIELDS:
            raise ValueError(f"the date field {quoted(part[0])} is not one that jmlcc reads")
        return _JAVA_FIELDS[letter][: len(part[0])][-1]

    return re.sub(r"'([^']*)'|([A-Za-z])\2*|%", code, pattern)


def unquote(text: str) -> str:
    text = text.strip()
    if len(text) < 2 or text[0] not in "'\"" or text[-1] != text[0]:
        return text
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])


def values_in(text: str, count: int | None = None) -> list[str]:
    """The values between commas, unless only blanks too give the `count`, or leave no quotes."""
    has_quotes = "'" in text or '"' in text
    values = _BETWEEN_COMMAS.findall(text + ",") if has_quotes else text.split(",")
    if len(values) != count or "" in values:
        words = _WORD.findall(text)
        is_spaced = count is None and any(
            re.search(rf"\s({QUOTED})|({QUOTED})\s", x.strip()) for x in values
        )
        values = words if len(words) == count or len(values) == 1 or is_spaced else values
    return list(map(unquote, values)) if has_quotes else values


def sparse_entries(text: str, width: int) -> dict[int, str]:
    """The positions and values that a row in braces spells out."""
    if not text.endswith("}"):
        raise ValueError("the row is cut short, with no closing brace")
    pairs = _ENTRY.findall(text[1:-1])
    if any(not place for place, _ in pairs):
        raise ValueError("a sparse row must look like {0 1.5, 7 1}")
    entries = {int(place): unquote(value) for place, value in pairs}
    if len(entries) < len(pairs) or max(entries, default=0) >= width:
        raise ValueError(f"an index is repeated, or not between 0 and {width - 1}")
    return entries
