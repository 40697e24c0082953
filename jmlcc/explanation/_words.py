"""The words of a text: which a model reads, their features, and the text without one."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy import sparse

from ..preprocessing import Words, format_1_words, tokens
from ..preprocessing import words as split_words


def words_in(
    vocabulary: Words, texts: pd.Series, every_word: bool
) -> tuple[Int[np.ndarray, " found"], pd.Series]:
    """The row and spelling of each text's distinct words, or of those that have a feature."""
    split = format_1_words if vocabulary.version == 1 else split_words
    found = [
        (row, word)
        for row, text in enumerate(texts)
        for word in dict.fromkeys(split("" if pd.isna(text) else str(text)))
    ]
    rows = np.array([row for row, _ in found], int)
    words = pd.Series([word for _, word in found])
    is_read = every_word | (np.diff(_features_of(vocabulary, words).indptr) > 0)
    return rows[is_read], words.loc[is_read]


def word_shares(
    vocabulary: Words, encoded: sparse.csr_array, rows: Int[np.ndarray, " found"], words: pd.Series
) -> sparse.csr_array:
    """Each word's part of its row of `encoded`. Words that have an n-gram in common split it."""
    owned = _features_of(vocabulary, words).tocoo()
    if owned.nnz == 0:
        return sparse.csr_array(owned)
    row = rows[owned.row]
    feature = owned.col
    owners = sparse.csr_array((np.ones(owned.nnz), (row, feature)), encoded.shape)
    shares = encoded[row, feature] / owners[row, feature]
    return sparse.csr_array((shares, (owned.row, feature)), owned.shape)


def without_word(vocabulary: Words, text: str, word: str) -> str:
    """A text that reads as `text` does, with every use of `word` taken out."""
    pieces = _pieces(text, vocabulary.version)
    return " ".join(
        token.replace(word, " ") if is_unspaced else token
        for token, is_unspaced in pieces
        if token != word
    )


def cut_out(text: str, word: str) -> str:
    """The text with every use of `word` taken out, and all else as it was written."""

    def rest(match: re.Match[str]) -> str:
        found = split_words(match[0])
        return " ".join(each for each in found if each != word) if word in found else match[0]

    shorter = re.sub(r"\w+|[^\w\s]", rest, text)
    # Some words, such as those with an apostrophe, span several of those pieces.
    return re.sub(r"\S+", rest, shorter) if word in split_words(shorter) else shorter


@lru_cache(maxsize=1)
def _pieces(text: str, version: int) -> list[tuple[str, bool]]:
    """The tokens of a text, and which are whole runs of a script without spaces."""
    if version == 1:
        return [(token, False) for token in format_1_words(text)]
    return [(token, bool(letters)) for token, letters in tokens(text)]


def _features_of(vocabulary: Words, words: pd.Series) -> sparse.csr_array:
    if words.empty:
        return sparse.csr_array((0, len(vocabulary.idf)))
    codes, distinct = words.factorize()
    return sparse.csr_array(vocabulary.transform(pd.Series(distinct))[codes])
