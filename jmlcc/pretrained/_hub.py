"""Fetching a model's files from the Hugging Face Hub, or from its cache.

Where the Hub is out of reach, its client hands over whatever the cache holds. A model without its
`modules.json` is another encoder, so a file counts as absent only if the Hub has said that it is.
"""

from pathlib import Path

SETTINGS = ["config*.json", "modules.json", "*_config.json", "*Pooling/config.json"]
OF_EVERY_MODEL = ["config.json", "modules.json", "tokenizer_config.json"]
OF_A_SENTENCE_MODEL = ["sentence_bert_config.json", "config_sentence_transformers.json"]


def download_settings(name: str) -> Path:
    """The cache's folder for `repository` or `repository@revision`, with the model's JSON files."""
    repository, _, revision = name.partition("@")
    folder = _download(name, repository, revision or None, SETTINGS)
    is_sentence_model = (folder / "modules.json").is_file()
    _require_fetched(name, folder, OF_EVERY_MODEL + OF_A_SENTENCE_MODEL * is_sentence_model)
    return folder


def download_weights(name: str, folder: Path, files: list[str]) -> None:
    """Add files to that folder, which is named after its commit."""
    _download(name, name.partition("@")[0], folder.name, files)
    _require_fetched(name, folder, files)


def _download(name: str, repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))
    except Exception as error:  # The Hub's errors and its HTTP client's share no other class.
        raise OSError(
            f"{name} is not a folder here, and could not be downloaded from the Hugging Face Hub. "
            f"Check the name and the connection, or give a folder that holds the model.\n{error}"
        ) from error


def _require_fetched(name: str, folder: Path, files: list[str]) -> None:
    repository = name.partition("@")[0]
    for file in files:
        if not ((folder / file).is_file() or _is_known_absent(repository, folder.name, file)):
            raise OSError(
                f"The cache holds only part of {name}, and the Hugging Face Hub could not be asked "
                f"for its {file}. Load it once with a connection, or give a folder that holds the "
                "model."
            )


def _is_known_absent(repository: str, commit: str, file: str) -> bool:
    """The cache keeps the list of a commit's files, or a mark for each that the Hub lacks."""
    import huggingface_hub as hub
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        listed = hub.get_cached_repo_tree(repository, revision=commit)
    except CachedRepoTreeNotFoundError:
        cached = hub.try_to_load_from_cache(repository, file, revision=commit)
        return cached is hub._CACHED_NO_EXIST
    return all(entry.path != file for entry in listed)
