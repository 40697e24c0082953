"""From texts to the token ids that a pretrained encoder reads."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from ._extra import require

if TYPE_CHECKING:
    import tokenizers

TEXTS_AT_ONCE = 1024
"""The library's record of a text is far larger than its ids, so only this many are held."""
MAX_WINDOWS = 32
"""A text is read in up to this many windows of the model's length, and the rest is cut."""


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


class Windows(NamedTuple):
    """Texts of any length, each in as few windows of the model's length as will hold it.

    Attributes:
        tokens: The windows, text after text. Of a text that was cut, the last is `truncated`.
        counts: How many windows each text has.
    """

    tokens: Tokens
    counts: Int[np.ndarray, " n"]


@dataclass(frozen=True)
class Tokenizer:
    """A model's own way to split texts. Call it on a list of them to get their `Tokens`.

    Those are cut to the model's length. `windows` keeps the rest too.

    Attributes:
        json: The contents of the model's `tokenizer.json`.
        max_length: The most tokens in a row, with those that mark its start and its end.
        lowercase: Whether texts are put in lower case before the steps that `json` lists.
        prefix: What is put before each text, and before each of its windows.
        truncation_side: The end at which a text is cut.
    """

    json: str = field(repr=False)
    max_length: int
    lowercase: bool = False
    prefix: str = ""
    truncation_side: Literal["left", "right"] = "right"

    def __call__(self, texts: Iterable[str]) -> Tokens:
        return self.windows(texts, max_windows=1).tokens

    def windows(self, texts: Iterable[str], max_windows: int = MAX_WINDOWS) -> Windows:
        """Each text in windows of equal length, which all have the marks of a start and an end."""
        rows: list[Int[np.ndarray, " _"]] = []
        truncated: list[bool] = []
        counts: list[int] = []
        for encoding in self._encodings(texts):
            text_ids = np.array(encoding.ids, np.int32)
            windows, is_cut = self._split(encoding, max_windows)
            rows += [text_ids[window] for window in windows]
            truncated += [False] * (len(windows) - 1) + [is_cut]
            counts.append(len(windows))
        lengths = np.array([len(row) for row in rows], int)
        mask = np.arange(lengths.max(initial=0)) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int32)
        for place, row in enumerate(rows):
            ids[place, : len(row)] = row
        return Windows(Tokens(ids, mask, np.array(truncated, bool)), np.array(counts, int))

    def spans(self, texts: Iterable[str]) -> list[Int[np.ndarray, "_ 2"]]:
        """For each text, the `start, end` of each token, which came from `text[start:end]`.

        The prefix, and the marks at a text's start and end, have `0, 0`.
        """
        spans = []
        for encoding in self._encodings(texts):
            (window,), _ = self._split(encoding, max_windows=1)
            offsets = np.array(encoding.offsets, int).reshape(-1, 2)
            spans.append(np.maximum(offsets[window] - len(self.prefix), 0))
        return spans

    def _encodings(self, texts: Iterable[str]) -> Iterator["tokenizers.Encoding"]:
        prefixed = [self.prefix + text for text in _checked(texts)]
        parsed = parse(self.json, self.lowercase)
        for start in range(0, len(prefixed), TEXTS_AT_ONCE):
            yield from parsed.encode_batch(prefixed[start : start + TEXTS_AT_ONCE])

    def _split(
        self, encoding: "tokenizers.Encoding", max_windows: int
    ) -> tuple[list[Int[np.ndarray, " _"]], bool]:
        """The places of each window's tokens, and whether any tokens are in none."""
        places = np.arange(len(encoding))
        if len(places) <= self.max_length:
            return [places], False
        is_mark = np.array([sequence is None for sequence in encoding.sequence_ids])
        is_prefix = np.array(encoding.offsets)[:, 0] < len(self.prefix.rstrip())
        is_text = ~is_mark & ~is_prefix
        text = places[is_text]
        room = self.max_length - np.count_nonzero(~is_text)
        if room < 1:
            raise ValueError(
                f"The prefix leaves no room for text in the {self.max_length} tokens that the "
                "model reads. Shorten it."
            )
        most = max_windows * room
        kept = text[:most] if self.truncation_side == "right" else text[-most:]
        before = places[: text[0]]
        after = places[text[-1] + 1 :]
        parts = np.array_split(kept, math.ceil(len(kept) / room))
        return [np.concatenate([before, part, after]) for part in parts], len(kept) < len(text)


@lru_cache(maxsize=2)
def parse(json: str, lowercase: bool) -> "tokenizers.Tokenizer":
    """The library's own tokenizer, which takes up to a second to build."""
    require("tokenizers")
    import tokenizers
    from tokenizers.normalizers import Lowercase, Sequence

    parsed = tokenizers.Tokenizer.from_str(json)
    # A file keeps the padding and the length that were in use when it was saved.
    parsed.no_padding()
    parsed.no_truncation()
    if lowercase:
        own = parsed.normalizer
        parsed.normalizer = Lowercase() if own is None else Sequence([Lowercase(), own])
    return parsed


def _checked(texts: Iterable[str]) -> list[str]:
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
