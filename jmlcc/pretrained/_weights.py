"""From the arrays that transformers saves to a `Transformer`."""

import re
from collections.abc import Callable
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from ._settings import WAY_OUT, ModelSettings
from ._transformer import Dense, Layer, LayerNorm, Transformer

_AS_IN_BERT = {
    # A model with a head puts a prefix on its names.
    r"^(bert|roberta|distilbert|mpnet)\.": "",
    # The first BERTs.
    r"Norm\.gamma": "Norm.weight",
    r"Norm\.beta": "Norm.bias",
    # DistilBERT and MPNet.
    r"^transformer\.": "encoder.",
    r"attention\.(q_lin|attn\.q)\.": "attention.self.query.",
    r"attention\.(k_lin|attn\.k)\.": "attention.self.key.",
    r"attention\.(v_lin|attn\.v)\.": "attention.self.value.",
    r"attention\.(out_lin|attn\.o)\.": "attention.output.dense.",
    r"sa_layer_norm|attention\.LayerNorm": "attention.output.LayerNorm",
    r"ffn\.lin1": "intermediate.dense",
    r"ffn\.lin2": "output.dense",
    r"output_layer_norm": "output.LayerNorm",
}
"""Patterns in the names of arrays, and what BERT has in their place."""


def read_transformer(path: Path, settings: ModelSettings) -> Transformer:
    """The encoder in a safetensors file. Any head that the model was trained with is left there."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            stored = {_name_in_bert(name): name for name in names}

            def read(name: str) -> Float[np.ndarray, "..."]:
                if name not in stored:
                    raise ValueError(f"{path} has no array {name}, as BERT has. {WAY_OUT}")
                return file.get_tensor(stored[name]).astype(np.float32, copy=False)

            return _transformer(read, settings)
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error}). Copy or download it again.") from None


def _name_in_bert(name: str) -> str:
    for pattern, replacement in _AS_IN_BERT.items():
        name = re.sub(pattern, replacement, name)
    return name


def _transformer(
    read: Callable[[str], Float[np.ndarray, "..."]], settings: ModelSettings
) -> Transformer:
    def dense(*names: str) -> Dense:
        """Several layers that read the same input are one product, side by side."""
        weights = np.concatenate([read(f"{name}.weight") for name in names]).T
        bias = np.concatenate([read(f"{name}.bias") for name in names])
        return Dense(jnp.asarray(weights), jnp.asarray(bias))

    def norm(name: str) -> LayerNorm:
        scale = jnp.asarray(read(f"{name}.LayerNorm.weight"))
        bias = jnp.asarray(read(f"{name}.LayerNorm.bias"))
        return LayerNorm(scale, bias, settings.epsilon)

    def layer(name: str) -> Layer:
        attention = f"{name}.attention.self"
        return Layer(
            query_key_value=dense(f"{attention}.query", f"{attention}.key", f"{attention}.value"),
            attention_output=dense(f"{name}.attention.output.dense"),
            attention_norm=norm(f"{name}.attention.output"),
            hidden=dense(f"{name}.intermediate.dense"),
            output=dense(f"{name}.output.dense"),
            output_norm=norm(f"{name}.output"),
            n_heads=settings.n_heads,
            dropout=settings.dropout,
            attention_dropout=settings.attention_dropout,
        )

    words = jnp.asarray(read("embeddings.word_embeddings.weight"))
    positions = read("embeddings.position_embeddings.weight")[settings.first_position :]
    if settings.architecture not in ("distilbert", "mpnet"):
        # Only the second text of a pair has another token type than the first.
        positions = positions + read("embeddings.token_type_embeddings.weight")[:1]
    relative_bias = None
    if settings.architecture == "mpnet":
        relative_bias = jnp.asarray(read("encoder.relative_attention_bias.weight"))
    return Transformer(
        words=words,
        positions=jnp.asarray(positions),
        norm=norm("embeddings"),
        layers=tuple(layer(f"encoder.layer.{number}") for number in range(settings.n_layers)),
        dropout=settings.dropout,
        pooling=settings.pooling,
        normalize=settings.normalize,
        fine_tuning_rate=fine_tuning_rate(words.shape[1], settings.n_layers),
        relative_bias=relative_bias,
    )


def fine_tuning_rate(width: int, n_layers: int) -> float:
    """A step of Adam moves every weight alike, so its effect grows with the width and the depth.

    This gives 1.5e-4 for MiniLM-L6, 3.8e-5 for a base model, and 1.4e-5 for a large one.
    """
    return min(0.35 / (width * n_layers), 3e-4)
