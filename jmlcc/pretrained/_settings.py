"""What a model's JSON files say of it, and the refusal of models that we would run wrongly."""

import json
from pathlib import Path
from typing import Any, NamedTuple, get_args

from ._transformer import Pooling

WAY_OUT = 'Choose another model, such as "sentence-transformers/all-MiniLM-L6-v2".'

_SUPPORTED = {
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "auto_map": None,  # It names code that comes with the model.
    "quantization_config": None,
    "default_prompt_name": None,
    "truncate_dim": None,
}
"""The only value that each of these settings may have, which is also its default."""

_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
}
"""Older releases of sentence-transformers write these in place of `pooling_mode`."""


class Settings(NamedTuple):
    """All that there is to know of a model, but for its weights and its vocabulary."""

    n_layers: int
    n_heads: int
    epsilon: float
    dropout: float
    attention_dropout: float
    first_position: int
    max_length: int
    lowercase: bool
    pooling: Pooling
    normalize: bool


def read_settings(folder: Path, name: str) -> Settings:
    """The settings in a folder that transformers or sentence-transformers has saved."""
    if not (folder / "config.json").is_file():
        raise ValueError(f"{name} has no config.json. Give a model that transformers has saved.")
    config = _read(folder / "config.json")
    if (kind := config.get("model_type")) not in ("bert", "roberta", "xlm-roberta"):
        raise ValueError(
            f"{name} has the architecture {kind!r}, and only BERT, RoBERTa and XLM-R are "
            f"supported. {WAY_OUT}"
        )
    given = config | _read(folder / "config_sentence_transformers.json")
    for setting, supported in _SUPPORTED.items():
        if given.get(setting, supported) != supported:
            raise ValueError(
                f"{name} has {setting}={given[setting]!r}, which is not supported. {WAY_OUT}"
            )
    # RoBERTa counts positions from just after the id of its padding token.
    first_position = 0 if kind == "bert" else config.get("pad_token_id", 1) + 1
    n_positions = config.get("max_position_embeddings", 512) - first_position
    for_sentences = _read(folder / "sentence_bert_config.json")
    max_length = (
        for_sentences.get("max_seq_length")
        or _read(folder / "tokenizer_config.json").get("model_max_length")
        or n_positions
    )
    pooling, normalize = _pooling(folder, name)
    # The defaults are those of transformers.
    return Settings(
        n_layers=config.get("num_hidden_layers", 12),
        n_heads=config.get("num_attention_heads", 12),
        epsilon=config.get("layer_norm_eps", 1e-12),
        dropout=config.get("hidden_dropout_prob", 0.1),
        attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
        first_position=first_position,
        max_length=int(min(max_length, n_positions)),
        lowercase=for_sentences.get("do_lower_case", False),
        pooling=pooling,
        normalize=normalize,
    )


def _pooling(folder: Path, name: str) -> tuple[Pooling, bool]:
    """How tokens are pooled, and whether the result is normalised. A plain model gets the mean."""
    if not (modules := _read(folder / "modules.json")):
        return "mean", False
    steps = [module["type"].rpartition(".")[2] for module in modules]
    if steps not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        raise ValueError(
            f"{name} has the modules {', '.join(steps)}, and only Transformer, Pooling and "
            f"Normalize are supported, in that order. {WAY_OUT}"
        )
    place = Path(modules[1]["path"], "config.json")
    if not (config := _read(folder / place)):
        raise ValueError(f"{name} has no {place}, which says how it pools. Copy the whole model.")
    flags = [flag for flag, is_on in config.items() if flag.startswith("pooling_mode_") and is_on]
    modes = config.get("pooling_mode") or [_POOLING_FLAGS.get(flag, flag) for flag in flags]
    for pooling in get_args(Pooling):
        if (modes or "mean") in (pooling, [pooling]):
            return pooling, "Normalize" in steps
    raise ValueError(f"{name} pools by {modes}, which is not supported. {WAY_OUT}")


def _read(path: Path) -> Any:
    """A file's JSON, or no settings if there is no such file."""
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise ValueError(f"{path} is not JSON ({error}). Copy or download it again.") from None
