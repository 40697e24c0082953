"""Cutting text into words and character n-grams, in any script."""

import re
import unicodedata

_UNSPACED_SCRIPT = re.compile("CJK|IDEOGRAPHIC|HIRAGANA|KATAKANA|THAI|LAO|KHMER|MYANMAR")
_LONGEST_UNSPACED_WORD = 10
_GRAM = 4

# Python's patterns know neither scripts nor combining marks, so these run on a copy of the text in
# which each character stands for its kind: see `_Kinds`.
_TOKEN = re.compile(
    r"""
      (?P<unspaced>u[um]*)
    | a[am]*(?:'a[am]*)*(?:\++(?![+a]))?  # A word: don't, C++, C#
    | ff                                  # A flag
    | [^ mj]m*(?:j[.f]m*)*                # A punctuation mark, or an emoji with all its parts
    """,
    re.VERBOSE,
)
_LETTER = re.compile("um*")


class _Kinds(dict[int, str]):
    """A table for `str.translate` that fills as characters turn up."""

    def __missing__(self, code: int) -> str:
        self[code] = _kind(chr(code))
        return self[code]


def _kind(character: str) -> str:
    category = unicodedata.category(character)
    name = unicodedata.name(character, "")
    if category[0] == "M" or name.startswith("EMOJI MODIFIER") or character == "\u200c":
        return "m"  # A mark on the character before it: a vowel sign, an accent, a skin tone.
    if category[0] in "LN" or character == "_":
        return "u" if _UNSPACED_SCRIPT.match(name) else "a"
    if name.startswith("REGIONAL INDICATOR"):
        return "f"
    if category[0] == "Z" or category in ("Cc", "Cf", "Cs"):
        return "j" if character == "\u200d" else " "
    return {"'": "'", "+": "+", "#": "+"}.get(character, ".")


_KINDS = _Kinds()


def words(text: str) -> list[str]:
    """Words, punctuation marks and emoji, in lower case.

    Where a script puts no spaces between words, each letter and each pair of letters is one, and so
    is a whole run that is short enough to be a word.
    """
    found = []
    for token, letters in tokens(text):
        if len(letters) > 1:
            found += [*letters, *map(str.__add__, letters, letters[1:])]
        if len(letters) != 2 and len(letters) <= _LONGEST_UNSPACED_WORD:
            found.append(token)
    return found


def grams(text: str) -> list[str]:
    """The runs of four characters within each word, with a space for either end of it."""
    padded = [f" {token} " for token, _ in tokens(text) if len(token) > 2]
    return [token[end - _GRAM : end] for token in padded for end in range(_GRAM, len(token) + 1)]


def format_1_words(text: str) -> list[str]:
    """The tokens of models in files of format 1: runs of two or more letters or digits."""
    return re.findall(r"\b\w\w+\b", text.lower())


def is_phrase(text: str) -> bool:
    """Whether a text has several words, or more letters than a word of an unspaced script."""
    return len(text.split()) > 1 or text.translate(_KINDS).count("u") > 3


def tokens(text: str) -> list[tuple[str, list[str]]]:
    """Each token, with its letters if it is in a script without spaces."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'").replace("\ufe0f", "")
    text = text.replace("\u0e4d\u0e32", "\u0e33")  # NFKC takes this Thai vowel apart.
    # Between letters a joiner only shapes them. Between emoji it makes one of several.
    kinds = re.sub("(?<=[am])j(?=[am]|$| )", "m", text.translate(_KINDS))
    return [
        (
            text[token.start() : token.end()],
            [text[slice(*letter.span())] for letter in _LETTER.finditer(kinds, *token.span())]
            if token["unspaced"]
            else [],
        )
        for token in _TOKEN.finditer(kinds)
    ]
