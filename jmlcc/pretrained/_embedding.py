"""Embedding any number of texts."""

from collections.abc import Callable

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int

from .._backend import is_cpu
from ._tokenizer import Tokens, Windows
from ._transformer import Transformer

BATCH_TOKENS_ON_CPU = 512
BATCH_TOKENS = 16_384


def embed(
    encoder: Transformer,
    tokens: Tokens | Windows,
    *,
    progress: Callable[[int, int], None] | None = None,
) -> Float[np.ndarray, "n width"]:
    """The embedding of each text, without dropout, in the order given.

    Texts go in batches of like length, so that little time is spent on padding. A text's
    embedding does not depend on the other texts, beyond rounding. One that is in several `Windows`
    has their embeddings pooled. `progress` is called with the tokens done and their total.
    """
    if isinstance(tokens, Windows):
        by_window = embed(encoder, tokens.tokens, progress=progress)
        return pooled_by_text(encoder.pool_windows, by_window, tokens.counts)
    lengths = encoder.lengths(tokens)
    batch_tokens = BATCH_TOKENS_ON_CPU if is_cpu() else BATCH_TOKENS
    embeddings = np.empty((len(lengths), encoder.words.shape[1]), np.float32)
    total = int(lengths.sum())
    done = 0
    for length in np.unique(lengths).tolist():
        alike = np.flatnonzero(lengths == length)
        size = min(max(batch_tokens // length, 1), 1 << (len(alike) - 1).bit_length())
        for rows in np.split(alike, range(size, len(alike), size)):
            # The last batch repeats its rows, so as to use the same compiled code.
            batch = Tokens._make(field[np.resize(rows, size)] for field in tokens)
            embeddings[rows] = np.asarray(_embed(encoder, encoder.trim(batch, length)))[: len(rows)]
            done += len(rows) * length
            if progress:
                progress(done, total)
    return embeddings


def pooled_by_text(
    pool_windows: Callable[[np.ndarray, np.ndarray, int], Array],
    by_window: Float[np.ndarray, "windows width"],
    counts: Int[np.ndarray, " n"],
) -> Float[np.ndarray, "n width"]:
    """Each text's embedding, from those of its `counts` windows. A lone window's stays as it is."""
    is_long = counts > 1
    if not is_long.any():
        return by_window
    n_long = int(is_long.sum())
    texts = np.repeat(np.arange(n_long), counts[is_long])
    embeddings = by_window[np.cumsum(counts) - 1]
    embeddings[is_long] = pool_windows(by_window[np.repeat(is_long, counts)], texts, n_long)
    return embeddings


@eqx.filter_jit
def _embed(encoder: Transformer, tokens: Tokens) -> Float[Array, "n width"]:
    return encoder(tokens, key=None)
