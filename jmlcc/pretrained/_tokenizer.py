"""From texts to the token ids that a pretrained encoder reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from ._extra import require

if TYPE_CHECKING:
    import tokenizers

TEXTS_AT_ONCE = 1024
"""The library's record of a text is far larger than its ids, so only this many are held."""


class Tokens(NamedTuple):
    """Texts as rows of token ids, padded at the end to the longest of them.

    Attributes:
        ids: Each token's place in the vocabulary, and 0 for padding.
        mask: True for the tokens that the encoder reads, and false for padding.
        truncated: Which texts were too long for the model, and lost their ends.
    """

    ids: Int[np.ndarray, "n length"]
    mask: Bool[np.ndarray, "n length"]
    truncated: Bool[np.ndarray, " n"]

    @property
    def n_truncated(self) -> int:
        """How many texts lost their ends."""
        return int(self.truncated.sum())


@dataclass(frozen=True)
class Tokenizer:
    """A model's own way to split texts. Call it on a list of them to get their `Tokens`.

    Attributes:
        json: The contents of the model's `tokenizer.json`.
        max_length: The most tokens in a row, with those that mark its start and its end.
        lowercase: Whether texts are put in lower case before the steps that `json` lists.
    """

    json: str = field(repr=False)
    max_length: int
    lowercase: bool = False

    def __call__(self, texts: Iterable[str]) -> Tokens:
        rows: list[Int[np.ndarray, " _"]] = []
        truncated: list[bool] = []
        for encoding in self._encodings(texts):
            rows.append(np.array(encoding.ids, np.int32))
            truncated.append(bool(encoding.overflowing))
        lengths = np.array([len(row) for row in rows], int)
        mask = np.arange(lengths.max(initial=0)) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int32)
        for place, row in enumerate(rows):
            ids[place, : len(row)] = row
        return Tokens(ids, mask, np.array(truncated, bool))

    def spans(self, texts: Iterable[str]) -> list[Int[np.ndarray, "_ 2"]]:
        """For each text, the `start, end` of each token, which came from `text[start:end]`.

        The marks at a text's start and end come from no characters, and have `0, 0`.
        """
        return [np.array(each.offsets, int).reshape(-1, 2) for each in self._encodings(texts)]

    def _encodings(self, texts: Iterable[str]) -> Iterator["tokenizers.Encoding"]:
        texts, parsed = _checked(texts), parse(self)
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            yield from parsed.encode_batch(texts[start : start + TEXTS_AT_ONCE])


@lru_cache(maxsize=2)
def parse(tokenizer: Tokenizer) -> "tokenizers.Tokenizer":
    """The library's own tokenizer, which takes up to a second to build."""
    require("tokenizers")
    import tokenizers
    from tokenizers.normalizers import Lowercase, Sequence

    parsed = tokenizers.Tokenizer.from_str(tokenizer.json)
    # A file keeps the padding and the length that were in use when it was saved.
    parsed.no_padding()
    parsed.enable_truncation(tokenizer.max_length)
    if tokenizer.lowercase:
        own = parsed.normalizer
        parsed.normalizer = Lowercase() if own is None else Sequence([Lowercase(), own])
    return parsed


def _checked(texts: Iterable[object]) -> list[str]:
    if isinstance(texts, str) or getattr(texts, "ndim", 1) != 1:
        raise TypeError("A tokenizer takes a list or a column of texts. For one text, give [text].")
    checked: list[str] = []
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f'Row {row} is {text!r:.40}, which is not text. Give "" for no text.')
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(
                f"Row {row} has {text[error.start]!r}, which is not a whole character. "
                'Remove it, as text.encode(errors="ignore").decode() does.'
            ) from None
        checked.append(text)
    return checked
