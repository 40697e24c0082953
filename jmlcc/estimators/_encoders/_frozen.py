"""Another library's encoder, which is any function from a list of rows to an array.

Text keeps its words beside its embedding. Any other rows are replaced by theirs, since the words
of a path may give its labels away.
"""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Protocol, TypeAlias, TypeGuard, runtime_checkable

import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Float, PyTree
from numpy.typing import ArrayLike

from ..._inputs import FeaturesLike
from ..._wording import listed, quoted
from ...preprocessing import Encoder, HostMatrix, as_features, element_names, to_pandas, tokens
from .._progress import Progress
from ._embedder import Embedder, Fit, Training, Verbose
from ._text import rows_with_embeddings, side_by_side, texts_of

BATCH_ROWS = 128
SAMPLED_CELLS = 1000
"""About this many cells decide whether a column is text."""
FILE_NAME = re.compile(r"^\w+://|\w\.[A-Za-z0-9]{2,5}$")
"""What starts as an address does, or ends in an extension."""
PROBE_TEXT = "The quick brown fox jumps over the lazy dog."
PROBE_TOLERANCE = 0.2
"""How far its embedding may move, as a share of its length. Lower precision moves it less."""

Row: TypeAlias = PyTree
"""Whatever a user's encoder reads: a text, a path, a picture, an array."""


@runtime_checkable
class HasEncode(Protocol):
    """Such as a `SentenceTransformer`."""

    def encode(self, rows: list[Row], /) -> ArrayLike: ...


FrozenEncoder: TypeAlias = HasEncode | Callable[[list[Row]], ArrayLike]


@dataclasses.dataclass(frozen=True, eq=False)
class _Frozen(Embedder):
    """`width` is the length of an embedding, once a fit has seen some."""

    encoder: FrozenEncoder
    prefix: str = ""
    width: int | None = None

    def as_parameter(self) -> FrozenEncoder:
        return self.encoder

    def embed(self, rows: list[Row], verbose: Verbose) -> Float[np.ndarray, "n width"]:
        """The encoder's output for any number of rows, checked."""
        if not rows:
            raise ValueError("X has no rows.")
        if self.prefix:
            if not all(isinstance(row, str) for row in rows):
                raise ValueError("prefix is put before text, and some rows of X are not text.")
            rows = [self.prefix + row for row in rows]
        progress = Progress("Embedding", len(rows), verbose=verbose)
        width = self.width
        batches = []
        for first in range(0, len(rows), BATCH_ROWS):
            batch = rows[first : first + BATCH_ROWS]
            batches.append(call_encoder(self.encoder, batch, width))
            width = batches[-1].shape[1]
            progress.advance(len(batch))
        embeddings = np.concatenate(batches)
        for row in np.flatnonzero(~np.isfinite(embeddings).all(1)):
            raise ValueError(
                f"The encoder gave NaN or infinity for row {row}, {quoted(rows[row])}. Correct "
                "that row, or leave it out."
            )
        return embeddings


@dataclasses.dataclass(frozen=True, eq=False)
class FrozenTextEncoder(_Frozen):
    """One that reads a row's columns of text, as a pretrained model does.

    `probe` is its embedding of `PROBE_TEXT`, which is taken for a model file. A name and a width
    would not do, since every `SentenceTransformer` has the one and many have the other.
    """

    probe: Float[np.ndarray, " width"] | None = None

    reads_text: ClassVar[bool] = True

    def table(self, X: FeaturesLike, verbose: Verbose) -> FeaturesLike:
        table = as_features(X)
        if isinstance(table, pd.DataFrame) and table.shape[1] == 1:
            table = table.copy(deep=False)
            table.attrs = {"text": list(table.columns)}
        return table

    def with_embeddings(
        self, encoded: HostMatrix, table: FeaturesLike, columns: Encoder, verbose: Verbose
    ) -> HostMatrix:
        return side_by_side(encoded, self.embed(texts_of(table, columns), verbose))

    def fit(self, training: Training) -> tuple[Embedder, Fit, HostMatrix]:
        texts = texts_of(self.table(training.X, False), training.columns)
        embeddings = self.embed(texts, training.verbose)
        fit = training.fit_model(rows_with_embeddings(training.rows, embeddings))
        return dataclasses.replace(self, width=embeddings.shape[1]), fit, training.rows.X

    def for_file(self) -> Embedder:
        if self.probe is not None or (probe := self._embed_probe()) is None:
            return self
        again = self._embed_probe()
        is_repeatable = again is not None and _are_close(probe, again, PROBE_TOLERANCE / 4)
        return dataclasses.replace(self, probe=probe) if is_repeatable else self

    def check_restored(self) -> None:
        if self.probe is None or (probe := self._embed_probe()) is None:
            return
        if not _are_close(self.probe, probe, PROBE_TOLERANCE):
            raise ValueError(
                "The encoder given as like= is not the one that this model was fitted with: it "
                "embeds a test sentence differently. Pass that one, or fit again."
            )

    def _embed_probe(self) -> Float[np.ndarray, " width"] | None:
        try:
            return call_encoder(self.encoder, [self.prefix + PROBE_TEXT], None)[0]
        except Exception:  # It may be absent, or a table of stored embeddings that lacks this text.
            return None


def _are_close(
    embedding: Float[np.ndarray, " width"], other: Float[np.ndarray, " other"], tolerance: float
) -> bool:
    if embedding.shape != other.shape:
        return False
    return bool(np.linalg.norm(other - embedding) <= tolerance * np.linalg.norm(embedding))


@dataclasses.dataclass(frozen=True, eq=False)
class FrozenRowEncoder(_Frozen):
    """One that reads whole rows, or one `column` of a frame, which its output then replaces."""

    column: str | None = None

    replaces_rows: ClassVar[bool] = True

    def table(self, X: FeaturesLike, verbose: Verbose) -> FeaturesLike:
        X = to_pandas(X)
        embeddings = self.embed(rows_of(X, self.column), verbose)
        names = element_names(self._name, embeddings.shape[1])
        elements = pd.DataFrame(embeddings, columns=names)
        if not _has_several_columns(X):
            return elements
        others = X.rename(columns=str).drop(columns=self.column)
        return pd.concat([others.reset_index(drop=True), elements], axis="columns")

    def fit(self, training: Training) -> tuple[Embedder, Fit, HostMatrix]:
        fitted = dataclasses.replace(self, width=training.columns.vectors[self._name])
        return fitted, training.fit_model(training.rows), training.rows.X

    @property
    def _name(self) -> str:
        """What the table calls the vector of embeddings."""
        return self.column or "X"


def frozen_embedder(
    encoder: FrozenEncoder, prefix: str, X: FeaturesLike
) -> FrozenTextEncoder | FrozenRowEncoder:
    """The one that suits what the training rows hold."""
    X = to_pandas(X)
    if not _has_several_columns(X):
        cells = _sample(rows_of(X, None))
        if _are_phrases(cells) and not _are_files_or_objects(cells):
            return FrozenTextEncoder(encoder, prefix)
        column = str(X.columns[0]) if isinstance(X, pd.DataFrame) else None
        return FrozenRowEncoder(encoder, prefix, column=column)
    declared = list(map(str, X.attrs.get("text", ())))
    declared = [name for name in map(str, X.columns) if name in declared]
    if not any(_are_files_or_objects(_sample(rows_of(X, name))) for name in declared):
        return FrozenTextEncoder(encoder, prefix)
    if len(declared) > 1:
        raise ValueError(
            f'X.attrs["text"] names {listed(declared)}, and not all of them are text. Name only '
            "the column that the encoder is to read."
        )
    return FrozenRowEncoder(encoder, prefix, column=declared[0])


def rows_of(X: FeaturesLike, column: str | None) -> list[Row]:
    """The items of a list or an array, or the cells of a frame's only column or named one."""
    if isinstance(X, pd.DataFrame):
        names = list(map(str, X.columns))
        if len(names) != 1 and column not in names:
            wanted = "one column" if column is None else f"the column {quoted(column)}"
            raise ValueError(f"The encoder reads {wanted}, and X has {listed(names)}.")
        return X.iloc[:, 0 if len(names) == 1 else names.index(str(column))].tolist()
    if isinstance(X, np.ndarray) and X.ndim == 1:
        return X.tolist()
    if isinstance(X, Sequence | np.ndarray | pd.Series) and not isinstance(X, str | bytes):
        return list(X)
    if isinstance(X, Mapping | str) or scipy.sparse.issparse(X) or np.ndim(np.asarray(X)) == 0:
        raise ValueError(
            f"For this encoder, X is a list, an array or a frame, and not a {type(X).__name__}. "
            "For one row, give [row]."
        )
    return list(np.asarray(X))


def _has_several_columns(X: FeaturesLike) -> TypeGuard[pd.DataFrame]:
    return isinstance(X, pd.DataFrame) and X.shape[1] > 1


def _sample(cells: list[Row]) -> list[Row]:
    """Some of the cells that are neither missing nor blank."""
    filled = [cell for cell in cells if not (np.isscalar(cell) and cell == "")]
    filled = pd.Series(filled, dtype=object).dropna().tolist()
    return filled[:: max(len(filled) // SAMPLED_CELLS, 1)]


def _are_phrases(cells: list[Row]) -> bool:
    def is_phrase(cell: Row) -> bool:
        if not isinstance(cell, str):
            return False
        return len(cell.split()) > 1 or any(unspaced for _, unspaced in tokens(cell))

    return 2 * sum(map(is_phrase, cells)) > len(cells)


def _are_files_or_objects(cells: list[Row]) -> bool:
    def is_file_or_object(cell: Row) -> bool:
        if not isinstance(cell, str):
            return True
        return bool(FILE_NAME.search(cell)) or os.path.exists(cell)

    return 2 * sum(map(is_file_or_object, cells)) > len(cells)


def call_encoder(
    encoder: FrozenEncoder, rows: list[Row], width: int | None
) -> Float[np.ndarray, "n width"]:
    """The encoder's output for one batch, if it has the right shape."""
    n = len(rows)
    output = encoder.encode(rows) if isinstance(encoder, HasEncode) else encoder(rows)
    if scipy.sparse.issparse(output):
        output = scipy.sparse.csr_array(output).toarray()
    # It is a copy, since an encoder may write its next batch into the same array.
    try:
        embeddings = np.asarray(output).astype(float)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"An encoder gives an array with a row of numbers for each row, and NumPy cannot read "
            f"its {type(output).__name__} as one ({error}). Return the pooled embeddings, as a "
            "NumPy array."
        ) from error
    if embeddings.ndim != 2 or len(embeddings) != n or embeddings.shape[1] == 0:
        raise ValueError(
            f"An encoder gives a row of numbers for each row, and for {n} it gave the shape "
            f"{embeddings.shape}."
        )
    if width not in (None, embeddings.shape[1]):
        raise ValueError(
            f"The encoder gave {embeddings.shape[1]} numbers for a row, and earlier {width}. Use "
            "the same encoder throughout."
        )
    return embeddings
