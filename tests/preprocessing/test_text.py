"""Text in any script."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

from jmlcc.preprocessing import _vocabularies
from jmlcc.preprocessing._encoding import Encoder
from jmlcc.preprocessing._tokens import words

PLOTS = ["hounds find hounds", "the cat finds home", "hound and cat walk home"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don’t use C++, C# or C; use R!", "don't use c++ , c# or c ; use r !"),
        ("a+b #tag 'quoted' ＡＢ", "a + b # tag ' quoted ' ab"),
        ("आज बारिश होगी।", "आज बारिश होगी ।"),
        ("CAFE\u0301 Straße", "café strasse"),
        ("ok👍🏽👨‍👩‍👧🇫🇷🇩🇪❤️", "ok 👍🏽 👨‍👩‍👧 🇫🇷 🇩🇪 ❤"),
        ("下雨天用C++。", "下 雨 天 用 下雨 雨天 天用 下雨天用 c++ 。"),
        ("น้ำ ดี", "น้ ำ น้ำ ดี"),
        ("می\u200cروم", "می\u200cروم"),
    ],
)
def test_words_stay_whole_in_any_script(text, expected):
    assert words(text) == expected.split()


def test_plain_words_and_their_grams_match_scikit_learns_tfidf():
    later = ["hound hound home", "the parrot"]
    kinds = TfidfVectorizer(), TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 4))
    expected = np.hstack([kind.fit(PLOTS).transform(later).toarray() for kind in kinds])
    assert_allclose(Encoder.fit(PLOTS).transform(later).toarray(), expected / np.sqrt(2))


def test_a_state_of_format_1_keeps_its_tokens():
    texts = ["Don't use C++ or R", "आज बारिश होगी", "Straße 下雨天!", "use it, use it"]
    theirs = TfidfVectorizer().fit(texts)
    old = {"words": theirs.get_feature_names_out().tolist(), "idf": theirs.idf_.tolist()}
    encoder = Encoder.from_state(
        {"names": None, "means": [], "categories": [], "texts": [[0, old]]}
    )
    saved_again = Encoder.from_state(json.loads(json.dumps(encoder.to_state())))
    for each in encoder, saved_again:
        assert_allclose(each.transform(texts).toarray(), theirs.transform(texts).toarray())


@pytest.mark.parametrize(
    ("rain", "food", "later"),
    [
        ("今天下午下雨", "我想吃面条", "明天晚上下雨"),
        ("วันนี้ฝนตกหนัก", "ฉันอยากกินข้าว", "พรุ่งนี้ฝนตก"),
        ("आज बारिश है", "मुझे खाना दो", "कल बारिश होगी"),
    ],
)
def test_a_new_sentence_is_nearest_to_the_one_that_shares_its_words(rain, food, later):
    encoder = Encoder.fit(pd.DataFrame({"text": [rain, food]}))
    rows = encoder.transform([rain, food, later]).toarray()
    assert rows[2] @ rows[0] > rows[2] @ rows[1] + 0.2


def test_the_vocabulary_is_bounded_and_keeps_the_commonest_tokens(monkeypatch):
    monkeypatch.setattr(_vocabularies, "MAX_WORDS", 2)
    monkeypatch.setattr(_vocabularies, "MIN_GRAMS", 3)
    kept = Encoder.fit(PLOTS).texts[0]
    assert (kept.words, len(kept.grams)) == (["cat", "home"], 3)


def test_text_without_tokens_gives_no_columns():
    assert Encoder.fit(["", " "]).transform(["word"]).shape == (1, 0)
