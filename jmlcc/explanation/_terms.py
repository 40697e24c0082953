"""The terms of an explanation, in the user's words, and the table that reports them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy import sparse

from .._inputs import FeaturesLike
from ..preprocessing import Encoder, HostMatrix, as_features
from ._words import cut_out, without_word, word_shares, words_in

FeatureTable = pd.DataFrame | HostMatrix

SUMS = ("baseline", "interaction", "rest")
"""The kinds of term that stand for no single input."""


def term_table(
    row: np.ndarray, kind: str, term: object, value: object = None, place: np.ndarray | int = -1
) -> pd.DataFrame:
    """Terms of one kind. `place` is the position of each one's column, label or neighbour."""
    columns = {"row": np.asarray(row, int), "kind": kind, "term": term, "value": value}
    return pd.DataFrame(columns | {"place": place}).astype({"value": object, "place": int})


class Terms(NamedTuple):
    """A `term_table`, and what each of its terms adds to each label's log-odds in its row."""

    listed: pd.DataFrame
    contributions: Float[np.ndarray, "terms d"]

    @classmethod
    def join(cls, *parts: "Terms") -> "Terms":
        listed = pd.concat([part.listed for part in parts], ignore_index=True)
        return cls(listed, np.vstack([part.contributions for part in parts]))


class NamedFeatures:
    """Rows of features as the user knows them: columns, categories and words.

    Each has a value that stands for its absence. A number has its training mean, or 0 in a sparse
    matrix. A category is missing, and a word is left out of its text. `every_word` is for a model
    that reads the text itself, and not only the words of its vocabulary.
    """

    X: FeatureTable

    def __init__(self, encoder: Encoder, given: FeaturesLike, every_word: bool = False):
        self.encoder = encoder
        self.every_word = every_word
        X = as_features(given)
        self.vocabularies = encoder.categories | encoder.texts
        self.numeric = np.setdiff1d(np.arange(encoder.n_inputs), list(self.vocabularies))
        self.names = np.array(column_names(encoder), object)
        # Terms are found with a vector's elements among the other numbers, and then reordered.
        self.plain = replace(encoder, vectors={})
        if self.vocabularies or (encoder.vectors and isinstance(X, pd.DataFrame)):
            X = encoder.in_training_order(pd.DataFrame(X))
        if self.vocabularies:
            self.X = X
        else:
            # Where a gap is marked, it must stay a gap.
            means = np.where(np.isin(self.numeric, encoder.gaps), np.nan, encoder.means)
            self.X = replace(self.plain, gaps=(), means=means).transform(X)
        self.absent = np.zeros_like(encoder.means) if sparse.issparse(self.X) else encoder.means

    def take(self, rows: Int[np.ndarray, " some"]) -> FeatureTable:
        """Some rows, in a form that the estimator takes."""
        X = self.X
        return X.iloc[rows].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[rows]

    def terms(self, rows: Int[np.ndarray, " some"]) -> tuple[pd.DataFrame, sparse.csr_array]:
        """The terms that some rows have, and each one's part of its row's encoded features.

        A row's parts sum to its features less those of a row in which everything is absent.
        """
        X = self.take(rows)
        encoded = self.plain.transform(X)
        first = len(self.numeric)
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame()
        numbers = encoded[:, :first]
        if self.vocabularies:
            numbers = sparse.csr_array(numbers).toarray()
        gaps = sparse.coo_array(numbers if sparse.issparse(numbers) else numbers - self.absent)
        places = self.numeric[gaps.col]
        values = numbers[gaps.row, gaps.col] if gaps.nnz else []
        listed = [term_table(rows[gaps.row], "column", self.names[places], values, places)]
        parts = [one_each(gaps.data, gaps.col, first)]
        for place, categories in self.encoder.categories.items():
            codes = categories.places(frame.iloc[:, place])
            found = np.flatnonzero(codes >= 0)
            values = np.array(categories.values, object)[codes[found]]
            terms = [category_term(self.names[place], value) for value in values]
            listed.append(term_table(rows[found], "category", terms, values, place))
            parts.append(one_each(np.ones(len(found)), codes[found], len(categories.values)))
            first += len(categories.values)
        for place, vocabulary in self.encoder.texts.items():
            found, words = words_in(vocabulary, frame.iloc[:, place], self.every_word)
            terms = [word_term(self.names[place], word) for word in words]
            listed.append(term_table(rows[found], "word", terms, words.to_numpy(object), place))
            block = sparse.csr_array(encoded[:, first : first + len(vocabulary.idf)])
            parts.append(word_shares(vocabulary, block, found, words))
            first += len(vocabulary.idf)
        if self.encoder.gaps:
            found, mark = encoded[:, first:].nonzero()
            places = self.numeric[list(self.encoder.gaps)][mark]
            listed.append(
                term_table(
                    rows[found], "gap", list(map(gap_term, self.names[places])), None, places
                )
            )
            parts.append(one_each(np.ones(len(found)), mark, len(self.encoder.gaps)))
        joined = sparse.csr_array(sparse.block_diag(parts))
        return pd.concat(listed, ignore_index=True), joined[:, self.encoder.order]

    def without(
        self, X: FeatureTable, at: Int[np.ndarray, " terms"], listed: pd.DataFrame
    ) -> FeatureTable:
        """Rows from `take`, with each term absent from its row `at`. A baseline means all are."""
        kind = listed["kind"].to_numpy()
        place = listed["place"].to_numpy()
        cleared = at[kind == "baseline"]
        is_column = np.isin(kind, ("column", "gap"))
        if isinstance(X, sparse.csr_array):
            A = sparse.coo_array(X)
            width = np.int64(self.encoder.n_inputs)
            dropped = np.isin(width * A.row + A.col, width * at[is_column] + place[is_column])
            kept = ~dropped & ~np.isin(A.row, cleared)
            return sparse.csr_array((A.data[kept], (A.row[kept], A.col[kept])), A.shape)
        if isinstance(X, pd.DataFrame):
            numbers = X.iloc[:, self.numeric].to_numpy(float, copy=True, na_value=np.nan)
        else:
            numbers = np.array(X)
        columns = np.searchsorted(self.numeric, place[is_column])
        numbers[at[is_column], columns] = self.absent[columns]
        numbers[cleared] = self.absent
        if not isinstance(X, pd.DataFrame):
            return numbers
        changed = dict(zip(self.numeric, numbers.T, strict=True))
        for column in self.vocabularies:
            cells = X.iloc[:, column].to_numpy(object, copy=True)
            cells[at[(kind == "category") & (place == column)]] = cells[cleared] = None
            here = (kind == "word") & (place == column)
            for row, word in zip(at[here], listed["value"].to_numpy()[here], strict=True):
                text = str(cells[row])
                vocabulary = self.encoder.texts[column]
                cells[row] = (
                    cut_out(text, word) if self.every_word else without_word(vocabulary, text, word)
                )
            changed[column] = cells
        return pd.DataFrame(changed).sort_index(axis="columns")


def one_each(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """A matrix with one value in each row."""
    return sparse.csr_array((values, columns, np.arange(len(values) + 1)), (len(values), width))


def column_names(encoder: Encoder) -> list[str]:
    if encoder.names is None and encoder.n_inputs == len(encoder.texts) == 1:
        return ["text"]
    return encoder.names or [f"column {place}" for place in range(encoder.n_inputs)]


def encoded_names(encoder: Encoder) -> list[str]:
    """The term for each column of the encoded matrix."""
    names = column_names(encoder)
    others = encoder.categories | encoder.texts
    numeric = [name for place, name in enumerate(names) if place not in others]
    terms = list(numeric)
    for place, categories in encoder.categories.items():
        terms += [category_term(names[place], value) for value in categories.values]
    for place, text in encoder.texts.items():
        terms += [word_term(names[place], word) for word in text.words]
        terms += [word_term(names[place], f"[{gram}]") for gram in text.grams]
    terms += [gap_term(numeric[place]) for place in encoder.gaps]
    return [terms[place] for place in encoder.order]


def category_term(column: str, value: str) -> str:
    return f"{column} = {value}"


def gap_term(column: str) -> str:
    return f"{column} is missing"


def word_term(column: str, word: str) -> str:
    return f"{column}: {word}"


def label_term(label: Hashable) -> str:
    return f"label {label}"


def tabulate(
    terms: Terms,
    wanted: Bool[np.ndarray, "n d"],
    top: int | None,
    row_names: pd.Index,
    label_names: Sequence[Hashable],
) -> pd.DataFrame:
    """A line for each wanted row and label and each term that counts, the largest first.

    Past the `top` largest, terms are summed into one, so that the lines still add up.
    """
    listed, contributions = terms
    row = listed["row"].to_numpy()
    is_sum = listed["kind"].isin(SUMS).to_numpy()
    is_baseline = (listed["kind"] == "baseline").to_numpy()
    term, label = np.nonzero(wanted[row] & ((contributions != 0) | is_baseline[:, None]))
    size = contributions[term, label]
    order = np.lexsort((np.where(is_sum[term], term, -abs(size)), is_sum[term], label, row[term]))
    lines = listed.iloc[term[order]].assign(label=label[order], contribution=size[order])
    if top is not None:
        rank = lines.groupby(["row", "label"]).cumcount().to_numpy()
        is_minor = ((rank >= top) & ~is_sum[term[order]]) | (lines["kind"] == "rest").to_numpy()
        rest = lines.loc[is_minor].groupby(["row", "label"])["contribution"].sum().reset_index()
        rest = rest.assign(kind="rest", term="other terms", value=None)
        is_major = ~is_minor & ~is_sum[term[order]]
        lines = pd.concat([lines[is_major], rest, lines[~is_minor & ~is_major]])
        lines = lines.sort_values(["row", "label"], kind="stable")
    rows = row_names.to_numpy()[lines["row"]]
    labels = pd.Index(label_names).take(lines["label"].to_numpy())
    lines = lines.assign(row=rows, label=labels)
    return lines.loc[:, ["row", "label", "kind", "term", "value", "contribution"]]
