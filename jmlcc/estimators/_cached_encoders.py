"""Calling a frozen encoder once for each row, however many folds and estimators read that row."""

import contextlib
import inspect
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

import joblib
import numpy as np
import pandas as pd
from jaxtyping import Float
from pandas.api import types
from sklearn.base import BaseEstimator, clone

from .._inputs import FeaturesLike, MatrixLike
from .._wording import quoted
from ..preprocessing import Encoder
from ._base import MultiLabelEstimator
from ._encoders import (
    FrozenEncoder,
    Row,
    call_encoder,
    frozen_embedder,
    is_frozen,
    rows_of,
    texts_of,
)


class AnyEstimator(Protocol):
    """Ours or another library's."""

    @property
    def predict(self) -> Callable[..., MatrixLike]: ...


SomeClassifier = TypeVar("SomeClassifier", bound=AnyEstimator)


class CachedEncoder:
    """A frozen encoder that keeps its outputs. Clones of an estimator share it."""

    def __init__(self, encoder: FrozenEncoder):
        self.encoder: FrozenEncoder | None = encoder
        self.embeddings: dict[Hashable, Float[np.ndarray, " width"]] = {}
        self.is_complete = True

    def encode(self, rows: list[Row]) -> Float[np.ndarray, "n width"]:
        keys = list(map(_key, rows))
        new = {key: row for key, row in zip(keys, rows, strict=True) if key not in self.embeddings}
        if new:
            self._add(new)
        return np.stack([self.embeddings[key] for key in keys])

    def _add(self, rows: dict[Hashable, Row]) -> None:
        if self.encoder is None:
            raise ValueError(
                f"A fold gave the encoder {quoted(next(iter(rows.values())))}, which is no row of "
                'the whole data. Name the columns of text in X.attrs["text"], or give n_jobs=1.'
            )
        width = next(map(len, self.embeddings.values()), None)
        found = call_encoder(self.encoder, list(rows.values()), width)
        self.embeddings.update(zip(rows, found, strict=True))

    def __getstate__(self) -> Mapping[str, object]:
        """Once it has every row, another process needs no copy of the encoder itself."""
        return vars(self) | ({"encoder": None} if self.is_complete else {})


class EncoderCaches:
    """A `CachedEncoder` for each frozen encoder of one evaluation."""

    def __init__(self) -> None:
        self.caches: dict[Hashable, CachedEncoder] = {}

    def given_to(self, estimator: SomeClassifier, tables: Sequence[FeaturesLike]) -> SomeClassifier:
        """The estimator, or a clone whose frozen encoder has read all the rows of these tables.

        One within a pipeline or a search may be given other rows, and reads each as it first comes.
        """
        if not _with_frozen_encoders(estimator):
            return estimator
        twin = clone(estimator)
        assert isinstance(twin, type(estimator))
        for part in _with_frozen_encoders(twin):
            encoder = part.encoder
            assert is_frozen(encoder)
            # Each mention of a method makes a new object, which equals the others.
            identity = encoder if inspect.ismethod(encoder) else id(encoder)
            part.encoder = cache = self.caches.setdefault(identity, CachedEncoder(encoder))
            if part is twin:
                _fill(cache, part.prefix or "", tables)
            else:
                cache.is_complete = False
        return twin


def as_object_rows(X: FeaturesLike, estimators: Iterable[AnyEstimator]) -> FeaturesLike:
    """`X` in a form that folds can index, if a frozen encoder is to read rows such as pictures."""
    if not any(map(_with_frozen_encoders, estimators)):
        return X
    is_column = isinstance(X, pd.DataFrame) and list(X.dtypes) == [object]
    if not (is_column or isinstance(X, list | tuple)):
        return X
    rows = np.fromiter(rows_of(X, None), object)
    if types.infer_dtype(rows) == "string":
        return X
    if all(isinstance(row, list | np.ndarray) for row in rows):
        with contextlib.suppress(ValueError):  # Rows of several shapes make no table.
            return np.stack(list(rows))
    return rows


def _with_frozen_encoders(estimator: AnyEstimator) -> list[MultiLabelEstimator]:
    """Those of our estimators that have one, among this one and any within it."""
    if not isinstance(estimator, BaseEstimator):
        return []
    parts = [estimator, *estimator.get_params(deep=True).values()]
    ours = {id(part): part for part in parts if isinstance(part, MultiLabelEstimator)}
    return [part for part in ours.values() if is_frozen(part.encoder)]


def _fill(cache: CachedEncoder, prefix: str, tables: Sequence[FeaturesLike]) -> None:
    embedder = frozen_embedder(cache, prefix, tables[0])
    tables = [embedder.table(X, "auto") for X in tables]
    if embedder.reads_text:
        columns = Encoder.fit(tables[0])
        for table in tables:
            embedder.embed(texts_of(table, columns), "auto")


def _key(row: Row) -> Hashable:
    """Equal rows have one key, in every process."""
    if isinstance(row, str | os.PathLike):
        return row
    # The hash of an array or a tensor would also depend on how and where it lies in memory.
    if hasattr(row, "__dlpack__"):
        with contextlib.suppress(TypeError, RuntimeError):  # NumPy cannot read every device's.
            row = np.array(np.asarray(row), order="C")
    return joblib.hash(row)
