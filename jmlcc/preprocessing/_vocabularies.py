"""Columns that are not numbers: categories become indicators, and text TF-IDF weights."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from . import _tokens
from ._cells import folded, spelling

Tokenize = Callable[[str], list[str]]

MAX_WORDS = 50_000
MIN_GRAMS = 1_000


@dataclass(frozen=True)
class Categories:
    """One indicator per value seen in training. Any other value, or none, is all zeros."""

    values: list[str]

    @classmethod
    def fit(cls, column: pd.Series, weights: Float[np.ndarray, " n"]) -> Self:
        """`major` beside `Major` is a slip, and is merged. `AA` beside `Aa` is not."""
        codes, distinct = column.factorize()
        totals = np.bincount(codes + 1, weights, len(distinct) + 1)[1:]  # A missing value is -1.
        groups: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for text, total in zip(
            map(spelling, distinct[totals > 0]), totals[totals > 0], strict=True
        ):
            groups[folded(text)][text] += total
        values = []
        for word, group in groups.items():
            is_slip = len(word) > 2 and all(
                x in (x.upper(), x.lower(), x.capitalize(), x.title()) for x in group
            )
            values += [max(sorted(group), key=group.__getitem__)] if is_slip else group
        return cls(sorted(values))

    def places(self, column: pd.Series) -> Int[np.ndarray, " n"]:
        """Each cell's value, or else the only one that it differs from just in case, or else -1."""
        exact = {value: place for place, value in enumerate(self.values)}
        counts = Counter(map(folded, self.values))
        loose = {folded(value): exact[value] for value in exact if counts[folded(value)] == 1}
        codes, distinct = column.factorize()
        places = [exact.get(text, loose.get(folded(text), -1)) for text in map(spelling, distinct)]
        return np.array([*places, -1])[codes]  # A missing value has the code -1.

    def transform(self, column: pd.Series) -> sparse.csr_array:
        places = self.places(column)
        rows = np.flatnonzero(places >= 0)
        size = len(column), len(self.values)
        return sparse.csr_array((np.ones(len(rows)), (rows, places[rows])), shape=size)


@dataclass(frozen=True)
class Words:
    """TF-IDF weights of words, then of character n-grams, each kind with half of a unit square.

    A weight is a count times `idf = 1 + ln((1 + n) / (1 + rows with the token))`.

    Attributes:
        idf: For the words, then for the n-grams.
        version: How text is cut into tokens. The defaults are those of model files of format 1.
    """

    words: list[str]
    idf: list[float]
    grams: list[str] = field(default_factory=list)
    version: int = 1

    @classmethod
    def fit(cls, column: pd.Series, weights: Float[np.ndarray, " n"]) -> Self:
        documents = _documents(column.loc[weights > 0])
        weights = weights[weights > 0]
        words, word_idf = _commonest(_tokens.words, documents, weights, MAX_WORDS)
        # Rarer n-grams add to the time of a fit, and next to nothing to its accuracy.
        most = max(len(words) // 2, MIN_GRAMS)
        grams, gram_idf = _commonest(_tokens.grams, documents, weights, most)
        return cls(words, word_idf + gram_idf, grams, version=2)

    def transform(self, column: pd.Series) -> sparse.csr_array:
        if not self.words:
            return sparse.csr_array((len(column), 0))
        documents = _documents(column)
        readers, idf = self._readers
        rows = []
        places = []
        for split, place_of in readers:
            found = [[place_of[x] for x in split(text) if x in place_of] for text in documents]
            rows.append(np.repeat(np.arange(len(found)), [len(each) for each in found]))
            places.append(np.fromiter(chain.from_iterable(found), int, len(rows[-1])))
        cells, counts = np.unique(
            np.concatenate(rows) * len(idf) + np.concatenate(places), return_counts=True
        )
        row, place = np.divmod(cells, len(idf))
        weights = counts * idf[place]
        # A row's words are one part, and its n-grams another.
        part = 2 * row + (place >= len(self.words))
        weights /= np.sqrt(len(readers) * np.bincount(part, weights**2)[part])
        starts = np.searchsorted(row, np.arange(len(documents) + 1))
        return sparse.csr_array((weights, place, starts), (len(documents), len(idf)))

    @cached_property
    def _readers(self) -> tuple[list[tuple[Tokenize, dict[str, int]]], Float[np.ndarray, " m"]]:
        """How to split a text into each kind of token and where each goes, and their `idf`."""
        split = {1: _tokens.format_1_words, 2: _tokens.words}[self.version]
        kinds = (split, self.words, 0), (_tokens.grams, self.grams, len(self.words))
        readers = [(x, dict(zip(tokens, count(first)))) for x, tokens, first in kinds if tokens]
        return readers, np.array(self.idf)


def _commonest(
    split: Tokenize,
    documents: list[str],
    weights: Float[np.ndarray, " n"],
    most: int,
) -> tuple[list[str], list[float]]:
    """The tokens that occur in the most rows, in alphabetical order, and the idf of each."""
    if not any(map(split, documents)):
        return [], []
    # This takes a tenth of a second to import, which only a fit to text should pay.
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(binary=True).set_params(analyzer=split)
    frequency = weights @ counter.fit_transform(documents)
    # Rounded, so that ties fall alike whatever the order of the rows and the unit of the weights.
    kept = np.sort(np.argsort(-np.round(frequency / weights.sum(), 12), kind="stable")[:most])
    idf = 1 + np.log((1 + weights.sum()) / (1 + frequency[kept]))
    return counter.get_feature_names_out()[kept].tolist(), idf.tolist()


def _documents(column: pd.Series) -> list[str]:
    return ["" if pd.isna(value) else str(value) for value in column]
