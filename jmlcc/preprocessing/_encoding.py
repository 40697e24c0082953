"""From any `X` that a user may pass to a matrix of finite numbers."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from pandas.api import types
from scipy import sparse
from sklearn.utils import check_array

from .._wording import listed, quoted
from ._frames import as_features
from ._matrices import Matrix, as_csr, shape
from ._vocabularies import Categories, Words, reads_as_text

LARGEST = float(np.finfo(np.float32).max)
MAX_DENSE_INDICATORS = 256


@dataclass(frozen=True, eq=False)
class Encoder:
    """What the training rows taught about each column of `X`.

    The output holds the numeric columns in order, then the indicators of each categorical
    column, then the words of each text column, then the indicators of any gaps.

    Attributes:
        names: The names of the input columns, if they had any.
        means: What replaces a missing value, for each numeric column.
        categories: The values of each categorical column, by its position.
        texts: The words of each text column, by its position.
        gaps: The numeric columns, counted among those, whose missing values are marked.
    """

    names: list[str] | None
    means: Float[np.ndarray, " numeric"]
    categories: dict[int, Categories]
    texts: dict[int, Words]
    gaps: tuple[int, ...] = ()

    @property
    def n_inputs(self) -> int:
        return len(self.means) + len(self.categories) + len(self.texts)

    @classmethod
    def fit(
        cls, X: Any, sample_weight: Float[np.ndarray, " n"] | None = None, mark_gaps: bool = False
    ) -> Self:
        """Learn means, categories and words from the training rows."""
        X = as_features(X)
        X = X if isinstance(X, pd.DataFrame) else _as_matrix(X)
        n = shape(X)[0]
        weights = np.ones(n) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != (n,):
            raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows.")

        def gaps(numbers: Matrix) -> tuple[int, ...]:
            return tuple(np.flatnonzero(weights @ _missing(numbers)).tolist()) if mark_gaps else ()

        if not isinstance(X, pd.DataFrame):
            return cls(None, _means(X, weights, None), {}, {}, gaps(X))

        names, categories, texts = column_names(X), {}, {}
        for place, (name, column) in enumerate(X.items()):
            if name in X.attrs.get("text", ()):
                texts[place] = Words.fit(column, weights)
            elif isinstance(column.dtype, pd.CategoricalDtype):
                categories[place] = Categories.fit(column, weights)
            elif types.infer_dtype(column) in ("string", "mixed", "mixed-integer"):
                if reads_as_text(column):
                    texts[place] = Words.fit(column, weights)
                else:
                    categories[place] = Categories.fit(column, weights)
        numbers, headers = _numeric_part(X, categories | texts)
        return cls(names, _means(numbers, weights, headers), categories, texts, gaps(numbers))

    def transform(self, X: Any, *, owner: str = "the model") -> Matrix:
        """Encode rows as float64. A clean float64 array comes back as it is, not as a copy."""
        X, vocabularies = as_features(X), self.categories | self.texts
        if not vocabularies and not isinstance(X, pd.DataFrame):
            X = _as_matrix(X)
            self._check_width(X, owner)
            return self._with_marks(_imputed(X, self.means, self.names), X)

        frame = self._in_training_order(pd.DataFrame(X), owner)
        given, headers = _numeric_part(frame, vocabularies)
        numbers = _imputed(given, self.means, headers)
        if not vocabularies:
            return self._with_marks(numbers, given)
        blocks = [each.transform(frame.iloc[:, place]) for place, each in vocabularies.items()]
        n_indicators = sum(len(each.values) for each in self.categories.values())
        if self.texts or sparse.issparse(numbers) or n_indicators > MAX_DENSE_INDICATORS:
            return self._with_marks(
                as_csr(sparse.hstack([sparse.csr_array(numbers), *blocks])), given
            )
        dense = np.hstack([np.asarray(numbers), *(block.toarray() for block in blocks)])
        return self._with_marks(dense, given)

    def _with_marks(self, encoded: Matrix, numbers: Matrix) -> Matrix:
        if not self.gaps:
            return encoded
        marks: Any = sparse.csr_array(_missing(numbers[:, list(self.gaps)]))
        if isinstance(encoded, np.ndarray):
            return np.hstack([encoded, marks.toarray()])
        return as_csr(sparse.hstack([encoded, marks]))

    def to_state(self) -> dict[str, Any]:
        """The encoder as plain JSON values."""
        return {
            "names": self.names,
            "means": self.means.tolist(),
            "categories": [[place, asdict(each)] for place, each in self.categories.items()],
            "texts": [[place, asdict(each)] for place, each in self.texts.items()],
            "gaps": list(self.gaps),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            state["names"],
            np.array(state["means"], float),
            {place: Categories(**each) for place, each in state["categories"]},
            {place: Words(**each) for place, each in state["texts"]},
            tuple(state.get("gaps", ())),
        )

    def _in_training_order(self, frame: pd.DataFrame, owner: str) -> pd.DataFrame:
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

    def _check_width(self, X: Any, owner: str) -> None:
        if X.shape[1] != self.n_inputs:
            raise ValueError(
                f"X has {X.shape[1]} features, but {owner} is expecting {self.n_inputs} "
                "features as input."
            )


def column_names(frame: pd.DataFrame) -> list[str] | None:
    """A frame's column names as text, or None if they are just pandas' default numbers."""
    if list(frame.columns) == list(range(frame.shape[1])):
        return None
    names = pd.Index(map(str, frame.columns))
    if names.has_duplicates:
        repeated = names[names.duplicated()]
        raise ValueError(f"Several columns are named {listed(set(repeated))}. Rename them.")
    return names.tolist()


def _as_matrix(X: Any) -> Matrix:
    options: dict[str, Any] = {"dtype": np.float64, "accept_sparse": "csr", "input_name": "X"}
    X = check_array(X, ensure_all_finite=False, ensure_min_features=0, **options)
    if not sparse.issparse(X):
        return X
    X = sparse.csr_array(X)
    if not (X.has_canonical_format and X.data.all()):
        X = X.copy()  # One stored value per cell that is not zero, as a dense copy would give.
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


def _numeric_part(frame: pd.DataFrame, others: dict[int, Any]) -> tuple[Matrix, list[str]]:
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
    try:
        return column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X, column {quoted(column.name)}: {error}. {advice}") from None


def _has_gaps(X: Matrix, names: Sequence[str] | None) -> bool:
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


def _missing(X: Matrix) -> Matrix:
    """1 where a value is missing."""
    if isinstance(X, np.ndarray):
        return np.isnan(X).astype(float)
    return sparse.csr_array(
        (np.isnan(X.data).astype(float), X.indices, X.indptr), X.shape, copy=True
    )


def _means(
    X: Matrix, weights: Float[np.ndarray, " n"], names: Sequence[str] | None
) -> Float[np.ndarray, " m"]:
    """The weighted mean of each column's known values, and 0 where there are none."""
    known = np.full(shape(X)[1], weights.sum())
    if _has_gaps(X, names):
        known -= _column_sums(_missing(X), weights)
        X = _imputed(X, np.zeros_like(known), names)
    return np.divide(_column_sums(X, weights), known, out=np.zeros_like(known), where=known > 0)


def _column_sums(X: Matrix, weights: Float[np.ndarray, " n"]) -> Float[np.ndarray, " m"]:
    """Added row by row, and not by BLAS, so that dense and sparse copies round alike."""
    return (sparse.csr_array(weights[None]) @ X)[0] if isinstance(X, np.ndarray) else weights @ X


def _imputed(X: Matrix, means: Float[np.ndarray, " m"], names: Sequence[str] | None) -> Matrix:
    if not _has_gaps(X, names):
        return X
    if isinstance(X, np.ndarray):
        return np.where(np.isnan(X), means, X)
    values = np.where(np.isnan(X.data), means[X.indices], X.data)
    return sparse.csr_array((values, X.indices, X.indptr), shape=X.shape)
