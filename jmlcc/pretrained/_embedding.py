"""Embedding any number of texts."""

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from ._tokenizer import Tokens
from ._transformer import Transformer

BATCH_TOKENS_ON_CPU, BATCH_TOKENS = 512, 16_384


def embed(encoder: Transformer, tokens: Tokens) -> Float[np.ndarray, "n width"]:
    """The embedding of each text, without dropout, in the order given.

    Texts go in batches of like length, so that little time is spent on padding. A text's
    embedding does not depend on the other texts, beyond rounding.
    """
    lengths = encoder.lengths(tokens)
    batch_tokens = BATCH_TOKENS_ON_CPU if jax.default_backend() == "cpu" else BATCH_TOKENS
    embeddings = np.empty((len(lengths), encoder.words.shape[1]), np.float32)
    for length in np.unique(lengths).tolist():
        alike = np.flatnonzero(lengths == length)
        size = min(max(batch_tokens // length, 1), 1 << (len(alike) - 1).bit_length())
        for rows in np.split(alike, range(size, len(alike), size)):
            # The last batch repeats its rows, so as to use the same compiled code.
            batch = Tokens(*(each[np.resize(rows, size)] for each in tokens))
            embeddings[rows] = np.asarray(_embed(encoder, encoder.trim(batch, length)))[: len(rows)]
    return embeddings


@eqx.filter_jit
def _embed(encoder: Transformer, tokens: Tokens) -> Float[Array, "n width"]:
    return encoder(tokens, key=None)
