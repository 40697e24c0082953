"""From any `X` that a user may pass to a matrix of finite numbers."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from pandas.api import types
from scipy import sparse
from sklearn.utils import check_array

from .._wording import listed, quoted
from ._cells import is_missing
from ._codes import find_codes
from ._frames import as_features, column_names
from ._kinds import kind_of
from ._matrices import LARGEST, HostMatrix, as_csr, shape
from ._vectors import as_vector, element_names, vector_size, vectors_among
from ._vocabularies import Categories, Words

MAX_DENSE_INDICATORS = 256


@dataclass(frozen=True, eq=False)
class Encoder:
    """What the training rows taught about each column of `X`.

    The output holds the numeric columns in order, then the indicators of each categorical
    column, then the words of each text column, then any vectors, then the indicators of any gaps.
    A column `v` of vectors counts as the numeric input columns `v[0]`, `v[1]` and so on.

    Attributes:
        names: The names of the input columns, if they had any.
        means: What replaces a missing value, for each numeric column.
        categories: The values of each categorical column, by its position.
        texts: The words of each text column, by its position.
        gaps: The numeric columns, counted among those, whose missing values are marked.
        vectors: The size of each column of vectors, by its name.
    """

    names: list[str] | None
    means: Float[np.ndarray, " numeric"]
    categories: dict[int, Categories]
    texts: dict[int, Words]
    gaps: tuple[int, ...] = ()
    vectors: dict[str, int] = field(default_factory=dict)

    @property
    def n_inputs(self) -> int:
        return len(self.means) + len(self.categories) + len(self.texts)

    @classmethod
    def fit(
        cls,
        X: object,
        sample_weight: Float[np.ndarray, " n"] | None = None,
        mark_gaps: bool = False,
    ) -> Self:
        """Learn means, categories and words from the training rows."""
        X = as_features(X)
        X = X if isinstance(X, pd.DataFrame) else _as_matrix(X)
        n = shape(X)[0]
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != (n,):
            raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows.")

        def gaps(numbers: HostMatrix) -> tuple[int, ...]:
            return tuple(np.flatnonzero(weights @ _missing(numbers)).tolist()) if mark_gaps else ()

        if not isinstance(X, pd.DataFrame):
            return cls(None, _means(X, weights, None), {}, {}, gaps(X))

        declared = set(map(str, X.attrs.get("text", ())))
        sizes = {
            str(name): vector_size(column)
            for name, column in X.items()
            if types.is_string_dtype(column.dtype) and str(name) not in declared
        }
        X = _spread(X, {name: size for name, size in sizes.items() if size})
        names = column_names(X)
        categories = {}
        texts = {}
        for place, (name, column) in enumerate(X.items()):
            kind = "text" if str(name) in declared else kind_of(column)
            if kind == "text":
                texts[place] = Words.fit(column, weights)
            elif kind == "categories":
                categories[place] = Categories.fit(column, weights)
        numbers, headers = _numeric_part(X, categories | texts)
        means = _means(numbers, weights, headers)
        return cls(names, means, categories, texts, gaps(numbers), vectors_among(headers))

    def transform(self, X: object, *, owner: str = "the model") -> HostMatrix:
        """Encode rows as float64. A clean float64 array comes back as it is, not as a copy."""
        given = as_features(X)
        vocabularies = self.categories | self.texts
        blocks = []
        if vocabularies or isinstance(given, pd.DataFrame):
            frame = self.in_training_order(pd.DataFrame(given), owner)
            numbers, headers = _numeric_part(frame, vocabularies)
            blocks = [each.transform(frame.iloc[:, place]) for place, each in vocabularies.items()]
        else:
            numbers = _as_matrix(given)
            headers = self.names
            self._check_width(numbers, owner)
        if self.gaps:
            blocks.append(sparse.csr_array(_missing(numbers[:, list(self.gaps)])))
        encoded = _imputed(numbers, self.means, headers)
        if not blocks:
            return encoded[:, self.order] if self.vectors else encoded
        n_indicators = sum(len(each.values) for each in self.categories.values())
        if self.texts or sparse.issparse(numbers) or n_indicators > MAX_DENSE_INDICATORS:
            encoded = as_csr(sparse.hstack([sparse.csr_array(encoded), *blocks]))
            return encoded[:, self.order].sorted_indices() if self.vectors else encoded
        encoded = np.hstack([np.asarray(encoded), *(block.toarray() for block in blocks)])
        return encoded[:, self.order] if self.vectors else encoded

    def columns_by_kind(self) -> dict[str, Int[np.ndarray, " columns"]]:
        """The positions in the encoded matrix of each kind of column that occurs.

        The kinds are `"numbers"`, `"indicators"` (of categories and gaps), `"words"` and
        `"vectors"`.
        """
        n_elements = sum(self.vectors.values())
        counts = [
            len(self.means) - n_elements,
            sum(len(each.values) for each in self.categories.values()),
            sum(len(each.idf) for each in self.texts.values()),
            n_elements,
            len(self.gaps),
        ]
        kinds = np.repeat(["numbers", "indicators", "words", "vectors", "indicators"], counts)
        return {kind: np.flatnonzero(kinds == kind) for kind in dict.fromkeys(kinds.tolist())}

    @cached_property
    def order(self) -> Int[np.ndarray, " encoded"]:
        """Each encoded column's position if the vectors' elements stood among the other numbers."""
        vocabularies = self.categories | self.texts
        numeric = [x for place, x in enumerate(self.names or ()) if place not in vocabularies]
        elements = [x for name, size in self.vectors.items() for x in element_names(name, size)]
        rank = np.zeros(sum(map(len, self.columns_by_kind().values())))
        rank[np.flatnonzero(np.isin(numeric, elements))] = 1
        rank[len(rank) - len(self.gaps) :] = 2
        return np.argsort(rank, kind="stable")

    def to_state(self) -> dict[str, Any]:
        """The encoder as plain JSON values."""
        return {
            "names": self.names,
            "means": self.means.tolist(),
            "categories": [[place, asdict(each)] for place, each in self.categories.items()],
            "texts": [[place, asdict(each)] for place, each in self.texts.items()],
            "gaps": list(self.gaps),
            "vectors": self.vectors,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            state["names"],
            np.array(state["means"], float),
            {place: Categories(**each) for place, each in state["categories"]},
            {place: Words(**each) for place, each in state["texts"]},
            tuple(state.get("gaps", ())),
            state.get("vectors", {}),
        )

    def in_training_order(self, frame: pd.DataFrame, owner: str = "the model") -> pd.DataFrame:
        """The input columns of a frame, with one for each element of a vector."""
        frame = _spread(frame, self.vectors)
        given = column_names(frame)
        wanted = self.names or [str(place) for place in range(self.n_inputs)]
        if given is not None:
            places = pd.Index(given).get_indexer(pd.Index(wanted))
            missing = [name for name, place in zip(wanted, places, strict=True) if place < 0]
            if not missing:
                return frame if given == wanted else frame.iloc[:, places]
            if self.names:
                raise ValueError(f"X lacks columns that {owner} was fitted on: {listed(missing)}.")
        self._check_width(frame, owner)
        return frame

    def _check_width(self, X: HostMatrix | pd.DataFrame, owner: str) -> None:
        if shape(X)[1] != self.n_inputs:
            raise ValueError(
                f"X has {shape(X)[1]} features, but {owner} is expecting {self.n_inputs} "
                "features as input."
            )


def _spread(frame: pd.DataFrame, sizes: dict[str, int]) -> pd.DataFrame:
    """The frame with a column for each element, in place of each named column of vectors."""
    if not sizes.keys() & set(map(str, frame.columns)):
        return frame
    parts = []
    for name, column in frame.rename(columns=str).items():
        if size := sizes.get(str(name)):
            try:
                values = np.array([as_vector(cell, size) for cell in column]).reshape(-1, size)
            except ValueError as error:
                raise ValueError(f"X, column {quoted(name)}: {error}") from None
            column = pd.DataFrame(values, frame.index, element_names(str(name), size))
        parts.append(column)
    return pd.concat(parts, axis="columns")


def _as_matrix(X: object) -> HostMatrix:
    options: dict[str, Any] = {"dtype": np.float64, "accept_sparse": "csr", "input_name": "X"}
    matrix = check_array(X, ensure_all_finite=False, ensure_min_features=0, **options)
    if not sparse.issparse(matrix):
        return np.asarray(matrix)
    matrix = sparse.csr_array(matrix)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()  # One stored value per cell that is not zero, as in a dense copy.
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def _numeric_part(frame: pd.DataFrame, others: Collection[int]) -> tuple[HostMatrix, list[str]]:
    """The matrix of the columns whose positions are not in `others`, and their names."""
    if others:
        frame = frame.iloc[:, [place for place in range(frame.shape[1]) if place not in others]]
    headers = [str(name) for name in frame.columns]
    if any(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes):
        columns = [sparse.csc_array(_as_numbers(column)[:, None]) for _, column in frame.items()]
        return _as_matrix(sparse.hstack(columns)), headers
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return _as_matrix(frame.to_numpy(float, na_value=np.nan)), headers
    return _as_matrix(np.column_stack([_as_numbers(each) for _, each in frame.items()])), headers


def _as_numbers(column: pd.Series) -> Float[np.ndarray, " n"]:
    advice = "Convert it to numbers or to categories, or drop it."
    if column.dtype.kind in "mMc":
        raise ValueError(f"X, column {quoted(column.name)} holds {column.dtype}. {advice}")
    if column.dtype.kind == "O":
        column = column.astype(object).mask([is_missing(cell) for cell in column])
    try:
        return column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X, column {quoted(column.name)}: {error}. {advice}") from None


def _has_gaps(X: HostMatrix, names: Sequence[str] | None) -> bool:
    """Whether any value is missing. One that float32 cannot hold is an error."""
    values = X if isinstance(X, np.ndarray) else X.data
    if values.min(initial=0) >= -LARGEST and values.max(initial=0) <= LARGEST:
        return False
    if (np.abs(values) > LARGEST).any():
        row, place = (int(indices[0]) for indices in (abs(X) > LARGEST).nonzero())
        raise ValueError(
            f"X, row {row}, column {quoted(names[place]) if names else place}: {X[row, place]} is "
            "infinite or too large for float32. Rescale it, or use NaN for a missing value."
        )
    return True


def _missing(X: HostMatrix) -> HostMatrix:
    """1 where a value is missing."""
    if isinstance(X, np.ndarray):
        return np.isnan(X).astype(float)
    return sparse.csr_array(
        (np.isnan(X.data).astype(float), X.indices, X.indptr), X.shape, copy=True
    )


def _means(
    X: HostMatrix, weights: Float[np.ndarray, " n"], names: Sequence[str] | None
) -> Float[np.ndarray, " m"]:
    """The weighted mean of each column's values, without gaps and codes, and 0 if none is left."""
    known = np.full(shape(X)[1], weights.sum())
    has_gaps = _has_gaps(X, names)
    codes = find_codes(X, weights, np.ones(len(known), bool))
    if has_gaps:
        known -= _column_sums(_missing(X), weights)
        X = _imputed(X, np.zeros_like(known), names)
    means = np.divide(_column_sums(X, weights), known, out=np.zeros_like(known), where=known > 0)
    return means if codes is None else np.where(np.isinf(codes.values[0]), means, codes.fill)


def _column_sums(X: HostMatrix, weights: Float[np.ndarray, " n"]) -> Float[np.ndarray, " m"]:
    """Added row by row, and not by BLAS, so that dense and sparse copies round alike."""
    return (sparse.csr_array(weights[None]) @ X)[0] if isinstance(X, np.ndarray) else weights @ X


def _imputed(
    X: HostMatrix, means: Float[np.ndarray, " m"], names: Sequence[str] | None
) -> HostMatrix:
    if not _has_gaps(X, names):
        return X
    if isinstance(X, np.ndarray):
        return np.where(np.isnan(X), means, X)
    values = np.where(np.isnan(X.data), means[X.indices], X.data)
    return sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)
