"""Pretrained text encoders as Equinox modules: BERT, RoBERTa, XLM-R, DistilBERT and MPNet.

They need the extra `jmlcc[pretrained]`, and no PyTorch.

    encoder, tokenizer = jmlcc.pretrained.load("sentence-transformers/all-MiniLM-L6-v2")
    texts = ["What a day!", "Thanks, that helps."]
    embeddings = jmlcc.pretrained.embed(encoder, tokenizer.windows(texts))

In a training loop, `encoder(tokenizer(texts), key=key)` has dropout and a gradient. It reads one
window of each text.
"""

from ._embedding import embed, pooled_by_text
from ._loading import load
from ._tokenizer import MAX_WINDOWS, Tokenizer, Tokens, Windows
from ._transformer import Transformer

__all__ = ["MAX_WINDOWS", "Tokenizer", "Tokens", "Transformer", "Windows", "embed", "load"]
