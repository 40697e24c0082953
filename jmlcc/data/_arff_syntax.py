"""Cutting the lines of an ARFF file into values.

To Weka, commas and blanks separate alike. Other programs split only at commas, and so write
`north wing` without quotes, or nothing for a missing value. Both kinds of file are read.
"""

import re

from .._wording import counted

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""

_BETWEEN_COMMAS = re.compile(rf"\s*((?:\d+\s+)?(?:{QUOTED})\s*|[^,]*),")
_WORD = re.compile(rf"{QUOTED}|[^\s,]+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def unquote(text: str) -> str:
    text = text.strip()
    if len(text) < 2 or text[0] not in "'\"" or text[-1] != text[0]:
        return text
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])


def declared_values(text: str) -> tuple[str, ...]:
    """What is between the braces of a nominal attribute."""
    fields = _between_commas(text)
    is_wekas = len(fields) == 1 or any(_has_quotes(each) and _words(each)[1:] for each in fields)
    if is_wekas:
        return weka_values(text)
    return tuple(unquote(field) for field in fields if field.strip())


def weka_values(text: str) -> tuple[str, ...]:
    return tuple(map(unquote, _words(text)))


def dense_values(where: str, text: str, width: int) -> list[str]:
    values = _between_commas(text)
    if len(values) != width or "" in values:
        words = _words(text)
        values = words if len(words) == width or len(values) == 1 else values
    if len(values) != width:
        raise ValueError(
            f"{where} has {counted(len(values), 'value')}, but there are "
            f"{counted(width, 'attribute')}."
        )
    return list(map(unquote, values)) if _has_quotes(text) else values


def sparse_entries(where: str, text: str, width: int) -> list[tuple[int, str]]:
    """The positions and values that a row in braces spells out."""
    if not text.endswith("}"):
        raise ValueError(f"{where}: the row is cut short, with no closing brace.")
    fields, words = _between_commas(text[1:-1]), _words(text[1:-1])
    if len(words) != 2 * len(fields) and _ascend(words[::2]) and len(words) % 2 == 0:
        pairs = zip(words[::2], words[1::2], strict=True)
    else:
        pairs = filter(None, (field.split(None, 1) for field in fields))
    try:
        entries = [(int(place), unquote(value)) for place, value in pairs]
    except ValueError:
        raise ValueError(f"{where}: a sparse row must look like {{0 1.5, 7 1}}.") from None
    if len({place for place, _ in entries if 0 <= place < width}) < len(entries):
        raise ValueError(f"{where}: an index is repeated, or not between 0 and {width - 1}.")
    return entries


def _has_quotes(text: str) -> bool:
    return "'" in text or '"' in text


def _between_commas(text: str) -> list[str]:
    if not _has_quotes(text):
        return text.split(",")
    return _BETWEEN_COMMAS.findall(text + ",")


def _words(text: str) -> list[str]:
    return _WORD.findall(text) if _has_quotes(text) else text.replace(",", " ").split()


def _ascend(words: list[str]) -> bool:
    return all(map(str.isdecimal, words)) and words == sorted(words, key=int)
