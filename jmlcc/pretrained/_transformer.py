"""The network of BERT (Devlin et al. 2019), which RoBERTa, XLM-R, DistilBERT and MPNet share."""

import math
from collections.abc import Sequence
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, UInt32

from .._backend import is_cpu
from ._tokenizer import Tokens

Pooling = Literal["mean", "cls", "max", "mean_sqrt_len_tokens"]


class Dense(eqx.Module):
    """`x · weights + bias`."""

    weights: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        rows = x.reshape(-1, x.shape[-1])
        return (product(rows, self.weights) + self.bias[None]).reshape(*x.shape[:-1], -1)


class LayerNorm(eqx.Module):
    """`scale · (x − mean) / √(variance + epsilon) + bias`, over each token's own numbers."""

    scale: Float[Array, " width"]
    bias: Float[Array, " width"]
    epsilon: float = eqx.field(static=True)

    def __call__(self, x: Float[Array, "n length width"]) -> Float[Array, "n length width"]:
        x = x - x.mean(-1, keepdims=True)
        x = x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + self.epsilon)
        return self.scale[None, None] * x + self.bias[None, None]


class Layer(eqx.Module):
    """Self-attention, and then a feed-forward network. Each is added to its input."""

    query_key_value: Dense
    attention_output: Dense
    attention_norm: LayerNorm
    hidden: Dense
    output: Dense
    output_norm: LayerNorm
    n_heads: int = eqx.field(static=True)
    dropout: float = eqx.field(static=True)
    attention_dropout: float = eqx.field(static=True)

    def __call__(
        self,
        x: Float[Array, "n length width"],
        attention_bias: Float[Array, "n heads queries length"],
        seeds: Sequence[UInt32[Array, ""] | None],
    ) -> Float[Array, "n length width"]:
        n, length, _ = x.shape
        by_head = self.query_key_value(x).reshape(n, length, 3, self.n_heads, -1)
        queries, keys, values = by_head.transpose(2, 0, 3, 1, 4)
        scores = product(queries / math.sqrt(queries.shape[-1]), keys.mT)
        attention = jax.nn.softmax(scores + attention_bias)
        attended = product(dropout(attention, self.attention_dropout, seeds[0]), values)
        attended = self.attention_output(attended.swapaxes(1, 2).reshape(x.shape))
        x = self.attention_norm(x + dropout(attended, self.dropout, seeds[1]))
        fed_forward = self.output(gelu(self.hidden(x)))
        return self.output_norm(x + dropout(fed_forward, self.dropout, seeds[2]))


class Transformer(eqx.Module):
    """A pretrained encoder. `encoder(tokens, key=key)` gives one embedding for each text.

    There is dropout only with a key. Weights are float32, and on an accelerator the matrix
    products are taken in bfloat16.

    Attributes:
        words: The embedding of each token of the vocabulary.
        positions: What is added to a token's embedding at each place in a text.
        norm: The normalisation of that sum.
        layers: The layers, from first to last.
        dropout: The share of the first layer's inputs that training drops.
        pooling: How the last layer's tokens become one embedding, in sentence-transformers' words.
        normalize: Whether that embedding is scaled to length 1.
        fine_tuning_rate: The peak learning rate that suits these weights.
        relative_bias: What MPNet adds to each head's attention, by the distance between tokens.
    """

    words: Float[Array, "vocabulary width"]
    positions: Float[Array, "max_length width"]
    norm: LayerNorm
    # On a CPU, a scan over stacked layers trains a quarter slower, and compiles no faster.
    layers: tuple[Layer, ...]
    dropout: float = eqx.field(static=True)
    pooling: Pooling = eqx.field(static=True)
    normalize: bool = eqx.field(static=True)
    fine_tuning_rate: float = eqx.field(static=True)
    relative_bias: Float[Array, "buckets heads"] | None = None

    def __call__(self, X: Tokens, *, key: PRNGKeyArray | None = None) -> Float[Array, "n width"]:
        mask = jnp.asarray(X.mask, bool)
        length = X.ids.shape[1]
        self._check_length(length)
        count = 1 + 3 * len(self.layers)
        seeds = [None] * count if key is None else list(jax.random.bits(key, (count,), jnp.uint32))
        x = self.norm(jnp.asarray(self.words)[X.ids] + self.positions[None, :length])
        x = dropout(x, self.dropout, seeds[-1])
        # On a CPU, adding the mask takes half as long as choosing by it.
        attention_bias = jnp.where(mask, 0, -1e30)[:, None, None]
        if self.relative_bias is not None:
            by_pair = jnp.asarray(self.relative_bias)[distance_buckets(length)]
            attention_bias = attention_bias + by_pair.transpose(2, 0, 1)[None]
        for number, layer in enumerate(self.layers):
            x = layer(x, attention_bias, seeds[3 * number : 3 * number + 3])
        return self._normalized(pool(x, mask, self.pooling))

    def pool_windows(
        self,
        embeddings: Float[ArrayLike, "windows width"],
        texts: Int[ArrayLike, " windows"],
        n: int,
    ) -> Float[Array, "n width"]:
        """One embedding for each of `n` texts: the mean of its windows'. `texts` says whose."""
        totals = jax.ops.segment_sum(embeddings, texts, n)
        counts = jnp.bincount(texts, length=n)
        return self._normalized(totals / jnp.maximum(counts, 1)[:, None])

    def frozen(self) -> Float[Array, "vocabulary width"]:
        """What fine-tuning leaves as it is: the words, most of which no batch would hold."""
        return self.words

    def lengths(self, X: Tokens) -> Int[np.ndarray, " n"]:
        """The length to pad each row to: 8, 12, 16, … 32, 40, … 64, 80, and so on.

        Each length is compiled on its own, so there are only four to a doubling.
        """
        places = np.arange(1, X.mask.shape[1] + 1, dtype=np.int32)
        ends = (np.asarray(X.mask, bool) * places).max(1, initial=0)
        self._check_length(ends.max(initial=0))
        ends = np.maximum(ends, 8)
        step = np.maximum(2 ** (np.log2(ends).astype(int) - 2), 4)
        return np.minimum(ends + -ends % step, len(self.positions))

    def trim(self, X: Tokens, length: int) -> Tokens:
        """The same rows, with just enough padding to be `length` tokens long."""
        padding = [(0, 0), (0, max(length - X.ids.shape[1], 0))]
        ids = np.pad(X.ids[:, :length], padding)
        mask = np.pad(X.mask[:, :length], padding)
        return Tokens(ids, mask, X.truncated)

    def _normalized(self, x: Float[Array, "n width"]) -> Float[Array, "n width"]:
        if not self.normalize:
            return x
        return x * jax.lax.rsqrt(jnp.maximum((x * x).sum(1, keepdims=True), 1e-24))

    def _check_length(self, length: int) -> None:
        if length > len(self.positions):
            raise ValueError(
                f"The rows have {length} tokens, but this encoder reads at most "
                f"{len(self.positions)}. Use the tokenizer that was loaded with it."
            )


def pool(
    x: Float[Array, "n length width"], mask: Bool[Array, "n length"], pooling: Pooling
) -> Float[Array, "n width"]:
    """One embedding for each row, from those of its tokens."""
    if pooling == "cls":
        return x[:, 0]
    if pooling == "max":
        return jnp.where(mask[..., None], x, -jnp.inf).max(1)
    total = (x * mask[..., None]).sum(1)
    count = jnp.maximum(mask.sum(1, keepdims=True), 1)
    return total / (count if pooling == "mean" else jnp.sqrt(count))


def distance_buckets(length: int) -> Int[np.ndarray, "length length"]:
    """Which of MPNet's 32 biases each query has for each key.

    Distances up to 7 have one each, and the others share 8 on a log scale that ends at 128. Keys
    after the query have 16 of their own.
    """
    places = np.arange(length)
    offsets = places[None] - places[:, None]
    least_distances = [*range(1, 8), *np.ceil(8 * 2 ** (np.arange(8) / 2))]
    return np.digitize(abs(offsets), least_distances) + 16 * (offsets > 0)


def product(left: Float[Array, "... i j"], right: Float[Array, "... j k"]) -> Array:
    """A matrix product, in bfloat16 on an accelerator."""
    dtype = left.dtype if is_cpu() else jnp.bfloat16
    return (left.astype(dtype) @ right.astype(dtype)).astype(left.dtype)


def gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """`x Φ(x)`. `jax.nn.gelu` goes by `erfc`, which takes a CPU twice as long as `erf`."""
    return x * (1 + jax.lax.erf(x / math.sqrt(2))) / 2


def dropout(
    x: Float[Array, "*shape"], rate: float, seed: UInt32[Array, ""] | None
) -> Float[Array, "*shape"]:
    """Set a random share of `x` to zero, and keep its expectation.

    An entry's lot is a hash of the seed and its place, by MurmurHash3's finaliser. On a CPU,
    `jax.random.bernoulli` would add a fifth to a training step, and double the time to compile it.
    """
    if seed is None:
        return x
    lots = seed + jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) * np.uint32(0x9E3779B9)
    lots = (lots ^ (lots >> 16)) * np.uint32(0x85EBCA6B)
    lots = (lots ^ (lots >> 13)) * np.uint32(0xC2B2AE35)
    return jnp.where(lots >= np.uint32(rate * 2**32), x / (1 - rate), 0)
