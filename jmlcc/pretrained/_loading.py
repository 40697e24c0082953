"""Finding a model's files, in a folder or on the Hugging Face Hub."""

import os
from pathlib import Path

from ._extra import require
from ._settings import read_settings
from ._tokenizer import Tokenizer, parse
from ._transformer import Transformer
from ._weights import read_transformer

SETTINGS = ["config*.json", "modules.json", "*_config.json", "*Pooling/config.json"]
WEIGHTS, VOCABULARY = "model.safetensors", "tokenizer.json"


def load(name_or_folder: str | os.PathLike[str]) -> tuple[Transformer, Tokenizer]:
    """A pretrained BERT, RoBERTa or XLM-R as an Equinox module, and its tokenizer.

    A sentence-transformers model keeps its own pooling, normalisation and greatest length. Any
    other gives the mean of its tokens. Only JSON and safetensors files are read, so no code from
    the model is run.

    Args:
        name_or_folder: A folder that transformers or sentence-transformers has saved a model in,
            or else a name on the Hugging Face Hub, such as
            `"sentence-transformers/all-MiniLM-L6-v2"`. A download is kept in the Hub's own cache.

    Raises:
        ImportError: The extra `jmlcc[pretrained]` is not installed.
        OSError: There is no such folder, or the download failed.
        ValueError: The model is of another kind, or its files are missing or damaged.
    """
    require("huggingface_hub", "safetensors", "tokenizers")
    name, folder = os.fspath(name_or_folder), Path(name_or_folder).expanduser()
    if folder.is_dir():
        settings = read_settings(folder, name)
    elif folder.exists() or not isinstance(name_or_folder, str):
        raise NotADirectoryError(f"{name} is not a folder. Give the one that holds config.json.")
    else:
        # A model of another kind is refused before its weights are downloaded.
        settings = read_settings(_download(name, SETTINGS), name)
        folder = _download(name, [WEIGHTS, VOCABULARY])
    for file in WEIGHTS, VOCABULARY:
        if not (folder / file).is_file():
            raise ValueError(
                f"{name} has no {file}. Load the model and its tokenizer with transformers, "
                "write both to a folder with save_pretrained, and give that folder."
            )
    encoder = read_transformer(folder / WEIGHTS, settings)
    try:
        json = (folder / VOCABULARY).read_text("utf-8")
        tokenizer = Tokenizer(json, settings.max_length, settings.lowercase)
        n_tokens = parse(tokenizer).get_vocab_size()
    except Exception as error:  # The library raises no narrower class.
        raise ValueError(
            f"{folder / VOCABULARY} is damaged ({error}). Copy or download it again."
        ) from None
    if n_tokens > len(encoder.words):
        raise ValueError(
            f"{name} has a tokenizer of {n_tokens} tokens, but embeddings for only "
            f"{len(encoder.words)}. Save the model with the tokenizer that it was trained with."
        )
    return encoder, tokenizer


def _download(name: str, files: list[str]) -> Path:
    """The cache's folder for a model, with those of the files that the model has."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=files))
    except Exception as error:  # The Hub's errors and its HTTP client's share no other class.
        raise OSError(
            f"{name} is not a folder here, and could not be downloaded from the Hugging Face Hub. "
            f"Check the name and the connection, or give a folder that holds the model.\n{error}"
        ) from error
