"""What a model's JSON files say of it, and the refusal of models that we would run wrongly."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from ._transformer import Pooling

WAY_OUT = (
    'Choose another model, such as "sentence-transformers/all-MiniLM-L6-v2", or use this one '
    "frozen, as in encoder=SentenceTransformer(name)."
)

ARCHITECTURES = ("bert", "roberta", "xlm-roberta", "distilbert", "mpnet")

_DISTILBERT_SETTINGS = {
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
"""What BERT calls each of them."""

_NORMALIZER_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}
"""Those in `tokenizer_config.json`, and what `tokenizer.json` calls each of them."""

_SUPPORTED = {
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
    "auto_map": None,  # It names code that comes with the model.
    "quantization_config": None,
    "relative_attention_num_buckets": 32,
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


class ModelSettings(NamedTuple):
    """All that there is to know of a model, but for its weights and its vocabulary."""

    architecture: str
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
    prefix: str


def read_settings(folder: Path, name: str, prefix: str | None) -> ModelSettings:
    """The settings in a folder that transformers or sentence-transformers has saved.

    A `prefix` replaces the model's default prompt.
    """
    if (folder / "adapter_config.json").is_file():
        raise ValueError(
            f"{name} has an adapter, such as LoRA's, which would be ignored. Merge it into the "
            "weights with PEFT's merge_and_unload, and save the result to a folder of its own."
        )
    if not (folder / "config.json").is_file():
        raise ValueError(f"{name} has no config.json. Give a model that transformers has saved.")
    config = _read(folder / "config.json")
    architecture = config.get("model_type")
    if architecture not in ARCHITECTURES:
        raise ValueError(
            f"{name} has the architecture {architecture!r}, and only BERT, RoBERTa, XLM-R, "
            f"DistilBERT and MPNet are supported. {WAY_OUT}"
        )
    if architecture == "distilbert":
        renamed = {_DISTILBERT_SETTINGS.get(key, key): value for key, value in config.items()}
        config = {"num_hidden_layers": 6} | renamed
    given = config | _read(folder / "config_sentence_transformers.json")
    for setting, supported in _SUPPORTED.items():
        if given.get(setting, supported) != supported:
            raise ValueError(
                f"{name} has {setting}={given[setting]!r}, which is not supported. {WAY_OUT}"
            )
    # All but BERT and DistilBERT count positions from just after the id of the padding token.
    first_position = config.get("pad_token_id", 1) + 1
    if architecture in ("bert", "distilbert"):
        first_position = 0
    n_positions = config.get("max_position_embeddings", 512) - first_position
    for_sentences = _read(folder / "sentence_bert_config.json")
    max_length = (
        for_sentences.get("max_seq_length")
        or _read(folder / "tokenizer_config.json").get("model_max_length")
        or n_positions
    )
    if prefix is None:
        prompts = given.get("prompts") or {}
        prefix = str(prompts.get(given.get("default_prompt_name")) or "")
    pooling, normalize = _pooling(folder, name, has_prefix=bool(prefix))
    # The defaults are those of transformers.
    return ModelSettings(
        architecture=architecture,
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
        prefix=prefix,
    )


def read_vocabulary(folder: Path) -> tuple[str, Literal["left", "right"]]:
    """The contents of `tokenizer.json`, and the side at which it cuts texts.

    As in transformers, what `tokenizer_config.json` says overrules that file.
    """
    vocabulary = _read(folder / "tokenizer.json")
    config = _read(folder / "tokenizer_config.json")
    normalizer = vocabulary.get("normalizer") or {}
    if normalizer.get("type") == "BertNormalizer":
        for setting in config.keys() & _NORMALIZER_SETTINGS.keys():
            normalizer[_NORMALIZER_SETTINGS[setting]] = config[setting]
    splitter = vocabulary.get("pre_tokenizer") or {}
    if splitter.get("type") == "ByteLevel" and config.get("add_prefix_space") is not None:
        splitter["add_prefix_space"] = config["add_prefix_space"]
    saved_side = (vocabulary.get("truncation") or {}).get("direction", "right")
    is_left = config.get("truncation_side", saved_side).lower() == "left"
    return json.dumps(vocabulary, ensure_ascii=False), "left" if is_left else "right"


def _pooling(folder: Path, name: str, has_prefix: bool) -> tuple[Pooling, bool]:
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
    if has_prefix and not config.get("include_prompt", True):
        raise ValueError(f"{name} pools without its prompt, which is not supported. {WAY_OUT}")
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
