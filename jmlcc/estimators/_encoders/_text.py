"""A pretrained transformer, whose embedding of a row's text stands beside the other columns."""

import dataclasses
import os
import warnings
from typing import ClassVar

import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Bool, Float

from ... import pretrained
from ..._inputs import FeaturesLike
from ..._wording import counted
from ...fitting import hash_rows
from ...preprocessing import Encoder, HostMatrix, as_csr, fit_scaling, shape
from .._progress import Progress
from ._embedder import Embedder, Fit, Training, TrainingRows, Verbose

MOST_OTHER_COLUMNS = 4096
"""Beside an encoder that is fine-tuned, the other columns are dense."""
LONG_SHARE = 0.05
"""If this share of the texts take several windows, the model reads their words too. A few
deciding words are faint in the mean of a long text, and are as plain as ever in its vocabulary."""


class CutTextWarning(UserWarning):
    """Some text is past the limit of windows, and is not read."""


@dataclasses.dataclass(frozen=True, eq=False)
class TextEncoder(Embedder):
    """A transformer and its tokenizer. It reads up to `max_windows` of the model's length."""

    transformer: pretrained.Transformer
    tokenizer: pretrained.Tokenizer
    max_windows: int = pretrained.MAX_WINDOWS

    reads_text: ClassVar[bool] = True

    def with_embeddings(
        self, encoded: HostMatrix, table: FeaturesLike, columns: Encoder, verbose: Verbose
    ) -> HostMatrix:
        windows = self._windows(texts_of(table, columns))
        return side_by_side(encoded, self._embed(windows, verbose))

    def fit(self, training: Training) -> tuple[Embedder, Fit, HostMatrix]:
        """Fine-tune under a chain, and then fit the estimator's own model to the embeddings."""
        windows = self._windows(texts_of(self.table(training.X, False), training.columns))
        rows = training.rows
        trained = self
        if training.run is not None:
            held_out = rows.rows_to_hold_out(training.run["key"])
            transformer = _fine_tuned(self.transformer, windows, held_out, training)
            trained = dataclasses.replace(self, transformer=transformer)
            are_short = np.mean(windows.counts > 1) < LONG_SHARE
            rows = rows._replace(held_out=held_out, replaces_words=bool(are_short))
        embeddings = trained._embed(windows, training.verbose)
        return trained, training.fit_model(rows_with_embeddings(rows, embeddings)), rows.X

    def as_parameter(self) -> tuple[pretrained.Transformer, pretrained.Tokenizer]:
        return self.transformer, self.tokenizer

    def _windows(self, texts: list[str]) -> pretrained.Windows:
        windows = self.tokenizer.windows(texts, self.max_windows)
        if n_cut := windows.tokens.n_truncated:
            warnings.warn(
                f"The text of {counted(n_cut, 'row')} of {len(texts):,} is cut to the "
                f"{counted(self.max_windows, 'window')} of {self.tokenizer.max_length} tokens "
                "that the encoder reads.",
                CutTextWarning,
                stacklevel=5,
            )
        return windows

    def _embed(self, windows: pretrained.Windows, verbose: Verbose) -> Float[np.ndarray, "n width"]:
        progress = Progress("Embedding", unit="tokens", verbose=verbose)
        return pretrained.embed(self.transformer, windows, progress=progress.reach)


@dataclasses.dataclass(frozen=True, eq=False)
class NamedTextEncoder(Embedder):
    """A `TextEncoder` that is still on the Hub or in a folder. It is loaded if there is text."""

    name: str | os.PathLike[str]
    prefix: str | None

    def fit(self, training: Training) -> tuple[Embedder, Fit, HostMatrix]:
        _require_text(training.columns)
        transformer, tokenizer = pretrained.load(self.name, prefix=self.prefix)
        return TextEncoder(transformer, tokenizer).fit(training)


def _require_text(columns: Encoder) -> None:
    if not columns.texts:
        raise ValueError(
            "The encoder reads text, but no column of X is text. Give a list of texts, or name the "
            'column in X.attrs["text"] (--text).'
        )


def texts_of(table: FeaturesLike, columns: Encoder) -> list[str]:
    """Each row's columns of text, as one text."""
    _require_text(columns)
    frame = columns.in_training_order(pd.DataFrame(table))
    cells = frame.iloc[:, list(columns.texts)].itertuples(index=False, name=None)
    return ["\n".join(str(cell) for cell in row if pd.notna(cell)) for row in cells]


def side_by_side(encoded: HostMatrix, embeddings: Float[np.ndarray, "n width"]) -> HostMatrix:
    """The encoded columns, and then each row's embedding."""
    return as_csr(scipy.sparse.hstack([encoded, scipy.sparse.csr_array(embeddings)], format="csr"))


def rows_with_embeddings(
    rows: TrainingRows, embeddings: Float[np.ndarray, "n width"]
) -> TrainingRows:
    """The same for training rows, in which the embeddings are a kind of column."""
    places = shape(rows.X)[1] + np.arange(embeddings.shape[1])
    kinds = {**rows.kinds, "embeddings": places}
    return rows._replace(X=side_by_side(rows.X, embeddings), kinds=kinds)


def _fine_tuned(
    transformer: pretrained.Transformer,
    windows: pretrained.Windows,
    held_out: Bool[np.ndarray, " n"],
    training: Training,
) -> pretrained.Transformer:
    from ...fine_tuning import fine_tune_under_chain

    assert training.run is not None
    rows = training.rows
    columns = _other_columns(rows)
    # In the order of a hash, the result does not depend on the order that the rows came in.
    ids = np.add.reduceat(windows.tokens.ids, np.cumsum(windows.counts) - windows.counts)
    order = np.argsort(hash_rows(np.hstack([ids, columns]), rows.Y), stable=True)
    window_order = np.argsort(np.repeat(np.argsort(order), windows.counts), stable=True)
    trained = fine_tune_under_chain(
        transformer,
        width=transformer.words.shape[1],
        X=pretrained.Tokens._make(field[window_order] for field in windows.tokens),
        n_windows=windows.counts[order],
        columns=columns[order],
        Y=rows.Y[order],
        weight=rows.weight[order],
        held_out=held_out[order],
        rules=training.rules,
        **training.run,
    )
    assert isinstance(trained, pretrained.Transformer)
    return trained


def _other_columns(rows: TrainingRows) -> Float[np.ndarray, "n others"]:
    """The numbers and categories, scaled for the chain that the encoder trains under."""
    others = rows.without_words()
    if len(others) > MOST_OTHER_COLUMNS:
        raise ValueError(
            f"Beside the text, X has {len(others):,} numbers and categories, and fine-tuning takes "
            f"{MOST_OTHER_COLUMNS:,}. Drop a column of many categories, or give fine_tune=False."
        )
    columns = scipy.sparse.csr_array(rows.X[:, others]).toarray()
    if len(others) == 0:
        return columns
    scaling, _ = fit_scaling(columns, rows.weight, "auto", None, {})
    # Together they are about as long as an embedding, whose learning rate they share.
    return scipy.sparse.csr_array(scaling.transform(columns)).toarray() / len(others) ** 0.5
