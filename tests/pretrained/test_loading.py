"""Finding a model, reading its files, and refusing those that would be run wrongly."""

import pickle
import shutil
import sys
from types import SimpleNamespace

import equinox as eqx
import huggingface_hub
import jax.numpy as jnp
import numpy as np
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import filter_repo_objects
from safetensors.numpy import load_file, save_file

from jmlcc.pretrained import embed, load
from tests.pretrained.tiny import add_modules, change_json, sentences, write_json

SETTINGS = [
    "modules.json",
    "tokenizer_config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
]


def change_arrays(folder, change):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors")


def files_in(folder):
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def copy_files(files, source, destination):
    for file in files:
        (destination / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / file, destination / file)


@pytest.fixture
def cache(folder, tmp_path, monkeypatch):
    """Where a stand-in for the Hub puts the files of `folder` that are asked for."""

    def snapshot_download(name, revision, allow_patterns):
        if name != "someone/tiny":
            raise ConnectionError("No route.")
        wanted = filter_repo_objects(files_in(folder), allow_patterns=allow_patterns)
        copy_files(wanted, folder, tmp_path / "cache")
        return str(tmp_path / "cache")

    def listing(name, revision):
        return [SimpleNamespace(path=file) for file in files_in(folder)]

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.setattr(huggingface_hub, "get_cached_repo_tree", listing)
    return tmp_path / "cache"


@pytest.fixture
def offline(folder, tmp_path, monkeypatch):
    """A function that fills the real client's cache from `folder`, while the Hub is off."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    repository = tmp_path / "hub" / "models--someone--tiny"

    def fill(revision="main", commit="a" * 40, unfetched=(), absent=()):
        copy_files(
            set(files_in(folder)) - set(unfetched), folder, repository / "snapshots" / commit
        )
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / revision).write_text(commit)
        for file in absent:
            write_json(repository / ".no_exist" / commit / file, None)

    return fill


def make_a_whole_sentence_model(folder):
    add_modules(folder, {"pooling_mode": "cls"}, "Normalize")
    for file in SETTINGS[1:]:
        change_json(folder / file)


@pytest.mark.parametrize("file", [*SETTINGS, "model.safetensors"])
def test_a_file_that_was_never_fetched_is_not_taken_for_absent(file, folder, offline):
    make_a_whole_sentence_model(folder)
    offline(unfetched=[file])
    with pytest.raises(OSError, match=f"holds only part of someone/tiny.* its {file}"):
        load("someone/tiny")
    offline()
    assert eqx.tree_equal(load("someone/tiny"), load(folder))


def test_each_revision_loads_offline_once_the_hub_has_said_what_it_lacks(folder, offline):
    plain = load(folder)
    offline("v1", "b" * 40, absent=SETTINGS)
    make_a_whole_sentence_model(folder)
    offline()
    assert load("someone/tiny")[0].normalize
    for revision in "v1", "b" * 40:
        assert eqx.tree_equal(load(f"someone/tiny@{revision}"), plain)


def test_an_adapter_is_refused(folder, cache):
    change_json(folder / "adapter_config.json", peft_type="LORA")
    for name in folder, "someone/tiny":
        with pytest.raises(ValueError, match=r"has an adapter.*merge_and_unload"):
            load(name)


def test_a_name_downloads_the_settings_and_weights_and_no_code(folder, cache):
    add_modules(folder, {"pooling_mode": "cls"}, "Normalize")
    change_json(folder / "sentence_bert_config.json", max_seq_length=7)
    (folder / "modeling.py").touch()
    (folder / "pytorch_model.bin").touch()
    assert eqx.tree_equal(load("someone/tiny"), load(str(folder)))
    assert {path.suffix for path in cache.rglob("*.*")} == {".json", ".safetensors"}


def test_another_architecture_is_refused_before_its_weights_are_downloaded(folder, cache):
    change_json(folder / "config.json", model_type="deberta")
    with pytest.raises(ValueError, match=r"someone/tiny has the architecture 'deberta'.*only BERT"):
        load("someone/tiny")
    assert not (cache / "model.safetensors").exists()


def test_a_failed_download_names_the_model_and_the_cause(cache):
    with pytest.raises(OSError, match=r"someone/else is not a folder .* downloaded.*\nNo route"):
        load("someone/else")


def test_a_path_that_is_no_folder_is_not_looked_for_on_the_hub(folder, cache):
    for path in folder / "absent", str(folder / "config.json"):
        with pytest.raises(NotADirectoryError, match="is not a folder"):
            load(path)


@pytest.mark.parametrize("library", ["huggingface_hub", "safetensors", "tokenizers"])
def test_a_missing_extra_is_named(library, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf"needs {library}.*jmlcc\[pretrained\]"):
        load(folder)


@pytest.mark.parametrize("prefix", ["bert.", "roberta."])
def test_a_model_with_a_head_and_older_names_is_the_same_encoder(prefix, folder):
    def renamed(name):
        return prefix + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    plain, head = load(folder), {"lm_head.bias": np.ones(3)}
    change_arrays(folder, lambda arrays: {renamed(x): arrays[x] for x in arrays} | head)
    assert eqx.tree_equal(load(folder), plain)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_weights_of_half_precision_become_float32(dtype, folder):
    expected = np.asarray(load(folder)[0].words).astype(dtype).astype(np.float32)
    change_arrays(folder, lambda arrays: {x: arrays[x].astype(dtype) for x in arrays})
    np.testing.assert_array_equal(load(folder)[0].words, expected, strict=True)


def test_the_encoder_and_the_tokenizer_outlive_their_folder(folder):
    (encoder, tokenizer), texts = load(folder), sentences([5, 0, 6, 1])
    expected, pickled = embed(encoder, tokenizer(texts)), pickle.dumps((encoder, tokenizer))
    shutil.rmtree(folder)
    encoder, tokenizer = pickle.loads(pickled)
    assert [type(value) for value in vars(tokenizer).values()] == [str, int, bool, str, str]
    np.testing.assert_array_equal(embed(encoder, tokenizer(texts)), expected)


@pytest.mark.parametrize(
    ("file", "setting", "value"),
    [
        ("config.json", "hidden_act", "relu"),
        ("config.json", "position_embedding_type", "relative_key"),
        ("config.json", "is_decoder", True),
        ("config.json", "auto_map", {"AutoModel": "modeling.Model"}),
        ("config_sentence_transformers.json", "truncate_dim", 4),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(file, setting, value, folder):
    change_json(folder / file, **{setting: value})
    with pytest.raises(ValueError, match=f"has {setting}=.* not supported"):
        load(folder)


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([{"pooling_mode": "mean"}, "Dense"], "has the modules Transformer, Pooling, Dense"),
        ([{"pooling_mode_lasttoken": True}], "pools by .*lasttoken"),
        ([{"pooling_mode": ["cls", "max"]}], "pools by .*cls.*max"),
        ([{}], "which says how it pools"),
    ],
)
def test_other_modules_and_poolings_are_refused(modules, message, folder):
    add_modules(folder, *modules)
    with pytest.raises(ValueError, match=message):
        load(folder)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_or_missing_file_is_named(file, folder):
    (folder / file).write_bytes((folder / file).read_bytes()[:-20])
    with pytest.raises(ValueError, match=f"{file} is (damaged|not JSON)"):
        load(folder)
    (folder / file).unlink()
    with pytest.raises(ValueError, match=f"has no {file}"):
        load(folder)


def test_weights_that_do_not_fit_the_other_files_are_refused(folder):
    words = "embeddings.word_embeddings.weight"
    change_arrays(folder, lambda arrays: arrays | {words: arrays[words][:9]})
    with pytest.raises(ValueError, match="tokenizer of 14 tokens, but embeddings for only 9"):
        load(folder)
    change_json(folder / "config.json", num_hidden_layers=3)
    with pytest.raises(ValueError, match=r"has no array encoder\.layer\.2"):
        load(folder)
