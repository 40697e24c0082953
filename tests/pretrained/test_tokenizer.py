"""Texts to token ids."""

import numpy as np
import pandas as pd
import pytest

from jmlcc.pretrained import _tokenizer, load
from tests.pretrained.tiny import VOCABULARY, add_modules, change_json, sentences, write_model


def names(tokens):
    return [[VOCABULARY[i] for i in ids[mask]] for ids, mask in zip(*tokens[:2], strict=True)]


@pytest.mark.parametrize("container", [list, np.array, iter, lambda x: pd.Series(x, [2, 1, 0])])
def test_texts_become_padded_rows(container, folder, monkeypatch):
    monkeypatch.setattr(_tokenizer, "TEXTS_AT_ONCE", 2)
    tokens = load(folder)[1](container(["the red cats and fish", "", "dog"]))
    assert tokens.ids.shape == (3, 8)
    assert names(tokens) == [
        ["[CLS]", "the", "red", "cat", "##s", "and", "[UNK]", "[SEP]"],
        ["[CLS]", "[SEP]"],
        ["[CLS]", "dog", "[SEP]"],
    ]


@pytest.mark.parametrize(
    ("kind", "file", "settings", "limit"),
    [
        ("bert", "tokenizer_config.json", {"model_max_length": 10**30}, 22),
        ("roberta", "tokenizer_config.json", {}, 20),
        ("bert", "tokenizer_config.json", {"model_max_length": 9}, 9),
        ("bert", "sentence_bert_config.json", {"max_seq_length": 7}, 7),
    ],
)
def test_texts_past_the_models_length_are_cut_and_counted(kind, file, settings, limit, tmp_path):
    change_json(write_model(tmp_path, kind) / file, **settings)
    texts = sentences([limit - 2, limit - 1, 1, 99])
    tokens = load(tmp_path)[1](texts)
    assert tokens.truncated.tolist() == [False, True, False, True]
    assert tokens.n_truncated == 2
    assert names(tokens)[3] == ["[CLS]", *texts[3].split()[: limit - 2], "[SEP]"]


@pytest.mark.parametrize(("side", "kept"), [("right", slice(57)), ("left", slice(-57, None))])
def test_windows_hold_each_token_once_up_to_their_limit(side, kept, folder):
    change_json(folder / "tokenizer_config.json", truncation_side=side)
    texts = sentences([19, 0, 20, 57, 99])
    tokenizer = load(folder, prefix="dog ")[1]
    tokens, counts = tokenizer.windows(texts, max_windows=3)
    assert counts.tolist() == [1, 1, 2, 3, 3]
    assert tokens.mask.sum(1).tolist() == [22, 3, 13, 13, *[22] * 6]
    assert tokens.truncated.tolist() == [False] * 9 + [True]
    assert {(*window[:2], window[-1]) for window in names(tokens)} == {("[CLS]", "dog", "[SEP]")}
    read = [token for window in names(tokens) for token in window[2:-1]]
    assert read == [word for text in texts for word in text.split()[kept]]


def test_a_models_default_prompt_is_its_prefix_unless_another_is_given(folder):
    prompts = {"prompts": {"query": "red ", "passage": "blue "}, "default_prompt_name": "query"}
    change_json(folder / "config_sentence_transformers.json", **prompts)
    for prefix, expected in (None, ["red", "cat"]), ("the ", ["the", "cat"]), ("", ["cat"]):
        tokenizer = load(folder, prefix=prefix)[1]
        assert names(tokenizer(["cat"]))[0][1:-1] == expected
        assert tokenizer.spans(["cat"])[0][-2].tolist() == [0, 3]
    with pytest.raises(ValueError, match="prefix leaves no room"):
        load(folder, prefix="the " * 20)[1](["cat"])
    add_modules(folder, {"pooling_mode": "mean", "include_prompt": False})
    with pytest.raises(ValueError, match="pools without its prompt"):
        load(folder)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, ["[UNK]", "[UNK]", "é"]),
        ({"do_lower_case": True}, ["cat", "red", "[UNK]"]),
        ({"do_lower_case": True, "strip_accents": False}, ["cat", "[UNK]", "é"]),
        ({"strip_accents": True}, ["[UNK]", "red", "[UNK]"]),
    ],
)
def test_the_tokenizers_config_overrules_its_normalizer(config, expected, folder):
    cased = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None}
    normalizer = {"type": "BertNormalizer", "lowercase": False} | cased
    change_json(folder / "tokenizer.json", normalizer=normalizer)
    change_json(folder / "tokenizer_config.json", **config)
    assert names(load(folder)[1](["Cat réd é"]))[0][1:-1] == expected


def test_a_span_is_the_characters_that_a_token_came_from(folder):
    text = " é  🙂 dogs"
    spans, of_nothing = load(folder)[1].spans([text, ""])
    assert [text[start:end] for start, end in spans] == ["", "é", "🙂", "dog", "s", ""]
    assert of_nothing.tolist() == [[0, 0], [0, 0]]


def test_a_sentence_model_may_ask_for_lower_case(folder):
    assert names(load(folder)[1](["Cat"]))[0][1] == "[UNK]"
    change_json(folder / "sentence_bert_config.json", do_lower_case=True)
    assert names(load(folder)[1](["Cat"]))[0][1] == "cat"


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("a cat", r"For one text, give \[text\]"),
        (pd.DataFrame({"text": ["a cat"]}), "a list or a column"),
        (["a cat", float("nan")], "Row 1 is nan"),
        ([("a cat", "a dog")], "Row 0 is .* not text"),
        (["a cat", "half \ud83d"], "Row 1 has .* not a whole character"),
    ],
)
def test_what_is_not_texts_is_refused(texts, message, folder):
    with pytest.raises((TypeError, ValueError), match=message):
        load(folder)[1](texts)
