"""From the arrays that transformers saves to a `Transformer`."""

import re
from collections.abc import Callable
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from ._settings import WAY_OUT, Settings
from ._transformer import Dense, Layer, LayerNorm, Transformer


def read_transformer(path: Path, settings: Settings) -> Transformer:
    """The encoder in a safetensors file. Any head that the model was trained with is left there."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            stored = {_plain(name): name for name in names}

            def read(name: str) -> Float[np.ndarray, "..."]:
                if name not in stored:
                    raise ValueError(f"{path} has no array {name}, as BERT has. {WAY_OUT}")
                return file.get_tensor(stored[name]).astype(np.float32, copy=False)

            return _transformer(read, settings)
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error}). Copy or download it again.") from None


def _plain(name: str) -> str:
    """A model with a head puts a prefix on its names, and the first BERTs say gamma and beta."""
    name = re.sub(r"^(bert|roberta)\.", "", name)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def _transformer(
    read: Callable[[str], Float[np.ndarray, "..."]], settings: Settings
) -> Transformer:
    def dense(*names: str) -> Dense:
        """Several layers that read the same input are one product, side by side."""
        weights = np.concatenate([read(f"{name}.weight") for name in names]).T
        bias = np.concatenate([read(f"{name}.bias") for name in names])
        return Dense(jnp.asarray(weights), jnp.asarray(bias))

    def norm(name: str) -> LayerNorm:
        scale, bias = (jnp.asarray(read(f"{name}.LayerNorm.{x}")) for x in ("weight", "bias"))
        return LayerNorm(scale, bias, settings.epsilon)

    def layer(name: str) -> Layer:
        return Layer(
            dense(*(f"{name}.attention.self.{part}" for part in ("query", "key", "value"))),
            dense(f"{name}.attention.output.dense"),
            norm(f"{name}.attention.output"),
            dense(f"{name}.intermediate.dense"),
            dense(f"{name}.output.dense"),
            norm(f"{name}.output"),
            settings.n_heads,
            settings.dropout,
            settings.attention_dropout,
        )

    words = jnp.asarray(read("embeddings.word_embeddings.weight"))
    positions = read("embeddings.position_embeddings.weight")[settings.first_position :]
    # Only the second text of a pair has another token type than the first.
    positions = positions + read("embeddings.token_type_embeddings.weight")[:1]
    return Transformer(
        words,
        jnp.asarray(positions),
        norm("embeddings"),
        tuple(layer(f"encoder.layer.{number}") for number in range(settings.n_layers)),
        settings.dropout,
        settings.pooling,
        settings.normalize,
        fine_tuning_rate(words.shape[1], settings.n_layers),
    )


def fine_tuning_rate(width: int, n_layers: int) -> float:
    """A step of Adam moves every weight alike, so its effect grows with the width and the depth.

    This gives 1.5e-4 for MiniLM-L6, 3.8e-5 for a base model, and 1.4e-5 for a large one.
    """
    return min(0.35 / (width * n_layers), 3e-4)
