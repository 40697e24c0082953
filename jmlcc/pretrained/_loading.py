"""From a model's files, in a folder or on the Hugging Face Hub, to an encoder."""

import os
from pathlib import Path

from ._extra import require
from ._hub import download_settings, download_weights
from ._settings import read_settings, read_vocabulary
from ._tokenizer import Tokenizer, parse
from ._transformer import Transformer
from ._weights import read_transformer

WEIGHTS = "model.safetensors"
VOCABULARY = "tokenizer.json"


def load(
    name_or_folder: str | os.PathLike[str], *, prefix: str | None = None
) -> tuple[Transformer, Tokenizer]:
    """A pretrained BERT, RoBERTa, XLM-R, DistilBERT or MPNet as a module, and its tokenizer.

    A sentence-transformers model keeps its own pooling, normalisation and greatest length. Any
    other gives the mean of its tokens. Only JSON and safetensors files are read, so no code from
    the model is run.

    Args:
        name_or_folder: A folder that transformers or sentence-transformers has saved a model in,
            or else a name on the Hugging Face Hub, such as
            `"sentence-transformers/all-MiniLM-L6-v2"`, which may end in `@revision`. A download is
            kept in the Hub's own cache.
        prefix: What the tokenizer puts before each text, such as E5's `"query: "`. By default it
            is the model's default prompt, if it has one.

    Raises:
        ImportError: The extra `jmlcc[pretrained]` is not installed.
        OSError: There is no such folder, or the model is not wholly downloaded.
        ValueError: The model is of another kind, or its files are missing or damaged.
    """
    require("huggingface_hub", "safetensors", "tokenizers")
    name = os.fspath(name_or_folder)
    folder = Path(name_or_folder).expanduser()
    if folder.is_dir():
        settings = read_settings(folder, name, prefix)
    elif folder.exists() or not isinstance(name_or_folder, str):
        raise NotADirectoryError(f"{name} is not a folder. Give the one that holds config.json.")
    else:
        # A model of another kind is refused before its weights are downloaded.
        folder = download_settings(name)
        settings = read_settings(folder, name, prefix)
        download_weights(name, folder, [WEIGHTS, VOCABULARY])
    for file in WEIGHTS, VOCABULARY:
        if not (folder / file).is_file():
            raise ValueError(
                f"{name} has no {file}. Load the model and its tokenizer with transformers, "
                "write both to a folder with save_pretrained, and give that folder."
            )
    encoder = read_transformer(folder / WEIGHTS, settings)
    json, truncation_side = read_vocabulary(folder)
    try:
        n_tokens = parse(json, settings.lowercase).get_vocab_size()
    except Exception as error:  # The library raises no narrower class.
        raise ValueError(
            f"{folder / VOCABULARY} is damaged ({error}). Copy or download it again."
        ) from None
    if n_tokens > len(encoder.words):
        raise ValueError(
            f"{name} has a tokenizer of {n_tokens} tokens, but embeddings for only "
            f"{len(encoder.words)}. Save the model with the tokenizer that it was trained with."
        )
    tokenizer = Tokenizer(
        json, settings.max_length, settings.lowercase, settings.prefix, truncation_side
    )
    return encoder, tokenizer
