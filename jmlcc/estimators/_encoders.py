"""Fitting with an `encoder`: a user's own network, or a pretrained one for the columns of text."""

import os
import warnings
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from .. import pretrained
from .._wording import counted
from ..models import Rules
from ..preprocessing import Encoder, Matrix, as_csr, as_features, fit_scaling, hash_rows, shape
from ..recipes import outer_folds

if TYPE_CHECKING:
    from ..fine_tuning import Run

MOST_OTHER_COLUMNS = 4096
"""Beside an encoder that is fine-tuned, the other columns are dense."""


def is_name(encoder: object) -> TypeGuard[str | os.PathLike[str]]:
    """Whether `encoder=` names a pretrained model, or its folder."""
    return isinstance(encoder, str | os.PathLike)


class Labelled(NamedTuple):
    """The training rows, in the order that they came."""

    X: Matrix
    Y: Float[np.ndarray, "n d"]
    weight: Float[np.ndarray, " n"]
    groups: Int[np.ndarray, " n"] | None

    def held_out(self, key: PRNGKeyArray) -> Bool[np.ndarray, " n"]:
        """The rows that an encoder will not train on: a fifth of few, and a twelfth of many."""
        weight = self.weight * ~np.isnan(self.Y).all(1)
        count = int(np.clip(np.count_nonzero(weight) ** 0.5 / 9, 5, 12))
        held_out = np.asarray(outer_folds(self.X, self.Y, weight, self.groups, key, count))[0] > 0
        if not weight[~held_out].any():
            raise ValueError("Training an encoder needs at least two rows, or two groups of them.")
        return held_out


class TextEncoder(NamedTuple):
    """A pretrained encoder and its tokenizer. A row's columns of text are read as one text."""

    transformer: pretrained.Transformer
    tokenizer: pretrained.Tokenizer

    def tokens(self, encoder: Encoder, X: object) -> pretrained.Tokens:
        frame = encoder.in_training_order(pd.DataFrame(as_features(X)))
        cells = frame.iloc[:, list(encoder.texts)].itertuples(index=False, name=None)
        return self.tokenizer(["\n".join(str(x) for x in row if pd.notna(x)) for row in cells])

    def appended(self, encoded: Matrix, tokens: pretrained.Tokens) -> Matrix:
        """The encoded columns, and then each row's embedding."""
        embeddings = scipy.sparse.csr_array(pretrained.embed(self.transformer, tokens))
        return as_csr(scipy.sparse.hstack([encoded, embeddings], format="csr"))


def load_text_encoder(
    name: str | os.PathLike[str], encoder: Encoder, X: object
) -> tuple[TextEncoder, pretrained.Tokens]:
    """A pretrained encoder, and the training rows as it reads them."""
    if not encoder.texts:
        raise ValueError(
            f"{name} is an encoder of text, but no column of X is text. Give a list of texts, or "
            'name the column in X.attrs["text"] (--text).'
        )
    text_encoder = TextEncoder(*pretrained.load(name))
    tokens = text_encoder.tokens(encoder, X)
    if tokens.n_truncated:
        warnings.warn(
            f"The text of {counted(tokens.n_truncated, 'row')} of {len(tokens.ids):,} is cut to "
            f"the {text_encoder.tokenizer.max_length} tokens that {name} reads.",
            stacklevel=4,
        )
    return text_encoder, tokens


def fine_tuned(
    text_encoder: TextEncoder,
    tokens: pretrained.Tokens,
    encoder: Encoder,
    rows: Labelled,
    rules: Rules | None,
    run: "Run",
) -> tuple[TextEncoder, Bool[np.ndarray, " n"]]:
    """The encoder after training beside the other columns, and the rows that it never saw."""
    from ..fine_tuning import fine_tune_under_chain

    others = other_columns(encoder, shape(rows.X)[1])
    if len(others) > MOST_OTHER_COLUMNS:
        raise ValueError(
            f"Beside the text, X has {len(others):,} numbers and categories, and fine-tuning takes "
            f"{MOST_OTHER_COLUMNS:,}. Drop a column of many categories, or give fine_tune=False."
        )
    columns = scipy.sparse.csr_array(rows.X[:, others]).toarray()
    if len(others):
        scaled = fit_scaling(columns, rows.weight, "auto", None, {})[0].transform(columns)
        # Together they are about as long as an embedding, whose learning rate they share.
        columns = scipy.sparse.csr_array(scaled).toarray() / len(others) ** 0.5
    held_out, transformer = rows.held_out(run["key"]), text_encoder.transformer
    order = np.argsort(hash_rows(np.hstack([tokens.ids, columns]), rows.Y), stable=True)
    by_row = (each[order] for each in (columns, rows.Y, rows.weight, held_out))
    inputs, width = pretrained.Tokens(*(each[order] for each in tokens)), transformer.words.shape[1]
    trained = fine_tune_under_chain(transformer, width, inputs, *by_row, rules=rules, **run)
    assert isinstance(trained, pretrained.Transformer)
    return text_encoder._replace(transformer=trained), held_out


def other_columns(encoder: Encoder, m: int) -> Int[np.ndarray, " some"]:
    """The places of those of `m` columns that are not words."""
    return np.setdiff1d(np.arange(m), encoder.columns_by_kind().get("words", []))
