"""Calling a frozen encoder once for each row, however many folds and estimators read that row."""

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

import joblib
import numpy as np
from jaxtyping import Float
from sklearn.base import BaseEstimator, clone

from .._inputs import FeaturesLike
from .._wording import quoted
from ..preprocessing import Encoder
from ._base import MultiLabelEstimator
from ._encoders import FrozenEncoder, Row, call_encoder, frozen_embedder, is_frozen, texts_of

Estimator = TypeVar("Estimator")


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


def with_cached_encoders(
    estimators: Mapping[str, Estimator], tables: Iterable[FeaturesLike]
) -> dict[str, Estimator]:
    """The estimators, or clones whose frozen encoders have read all the rows of these tables.

    One within a pipeline or a search may be given other rows, and reads each as it first comes.
    """
    tables = list(tables)
    caches: dict[int, CachedEncoder] = {}
    cached = dict(estimators)
    for name, estimator in estimators.items():
        if not _with_frozen_encoders(estimator):
            continue
        twin = clone(estimator)
        assert isinstance(twin, type(estimator))
        cached[name] = twin
        for part in _with_frozen_encoders(twin):
            assert is_frozen(part.encoder)
            cache = caches.setdefault(id(part.encoder), CachedEncoder(part.encoder))
            part.encoder = cache
            if part is twin:
                _fill(cache, part.prefix or "", tables)
            else:
                cache.is_complete = False
    return cached


def _with_frozen_encoders(estimator: object) -> list[MultiLabelEstimator]:
    """Those of our estimators that have one, among this one and any within it."""
    if not isinstance(estimator, BaseEstimator):
        return []
    parts = [estimator, *estimator.get_params(deep=True).values()]
    ours = {id(part): part for part in parts if isinstance(part, MultiLabelEstimator)}
    return [part for part in ours.values() if is_frozen(part.encoder)]


def _fill(cache: CachedEncoder, prefix: str, tables: list[FeaturesLike]) -> None:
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
    # The hash of an array would also depend on how it lies in memory.
    return joblib.hash(np.array(row, order="C") if isinstance(row, np.ndarray) else row)
