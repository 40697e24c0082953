"""Pretrained text encoders as Equinox modules: BERT, RoBERTa and XLM-R, with no PyTorch.

They need the extra `jmlcc[pretrained]`.

    encoder, tokenizer = jmlcc.pretrained.load("sentence-transformers/all-MiniLM-L6-v2")
    tokens = tokenizer(["What a day!", "Thanks, that helps."])
    embeddings = jmlcc.pretrained.embed(encoder, tokens)

In a training loop, `encoder(tokens, key=key)` gives the same with dropout, and has a gradient.
"""

from ._embedding import embed
from ._loading import load
from ._tokenizer import Tokenizer, Tokens
from ._transformer import Transformer

__all__ = ["Tokenizer", "Tokens", "Transformer", "embed", "load"]
