"""A column's kind follows from what it holds, and never from one odd cell."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jmlcc
from jmlcc.preprocessing import Encoder, to_pandas

WEIGHTS = np.random.default_rng(0).normal(70, 9, 50).round(1)
VECTORS = [[1.0, 2.0], None, [3.0, 6.0]]


def encoded(frame, **options):
    return sparse.csr_array(Encoder.fit(frame, **options).transform(frame)).toarray()


@pytest.mark.parametrize("gap", ["?", " NA", "", "#DIV/0!"])
@pytest.mark.parametrize("form", [float, str])
def test_one_gap_leaves_a_column_numeric(form, gap):
    frame = pd.DataFrame({"kg": [gap, *map(form, WEIGHTS)]})
    assert_allclose(encoded(frame)[:, 0], [WEIGHTS.mean(), *WEIGHTS])
    assert_array_equal(encoded(frame[1:])[:, 0], WEIGHTS)


@pytest.mark.parametrize("cells", [["heavy", *WEIGHTS], [f"{kg}%" for kg in WEIGHTS]])
def test_numbers_that_cannot_all_be_read_are_refused(cells):
    with pytest.raises(ValueError, match=r'"kg" seems to hold numbers.*dtype category'):
        Encoder.fit(pd.DataFrame({"kg": cells}))


@pytest.mark.parametrize("cells", [["10115", "80331"], ["007", "12", "?"], ["2", "4", "more"]])
def test_codes_stay_categories(cells):
    assert Encoder.fit(pd.DataFrame({"code": cells})).categories[0].values == sorted(cells)


def test_a_slip_of_case_makes_no_category_but_a_code_does():
    cells = ["Major", "major", "Major", "MAJOR.", "AA", "Aa", "AaBb", "AABB"]
    values = Encoder.fit(pd.DataFrame({"key": cells})).categories[0].values
    assert values == ["AA", "AABB", "Aa", "AaBb", "Major"]


@pytest.mark.parametrize("form", [list, tuple, np.array, json.dumps, lambda x: str(np.array(x))])
def test_a_column_of_vectors_is_a_block_of_numbers(form):
    frame = pd.DataFrame({"v": [each and form(each) for each in VECTORS], "x": [7, 8, 9]})
    assert_array_equal(encoded(frame), [[7, 1, 2], [8, 2, 4], [9, 3, 6]])


def test_a_series_of_vectors_is_a_matrix():
    assert_array_equal(encoded(pd.Series(VECTORS)), [[1, 2], [2, 4], [3, 6]])


def test_vectors_come_after_the_words_and_before_the_gaps():
    frame = pd.DataFrame({"v": VECTORS, "plot": list("aab"), "key": list("CGC"), "x": [7, 8, 9]})
    frame.attrs["text"] = ["plot"]
    state = json.dumps(Encoder.fit(frame, mark_gaps=True).to_state())
    encoder = Encoder.from_state(json.loads(state))
    X, kinds = encoder.transform(frame[frame.columns[::-1]]).toarray(), encoder.columns_by_kind()
    assert {kind: places.tolist() for kind, places in kinds.items()} == {
        "numbers": [0],
        "indicators": [1, 2, 7, 8],
        "words": [3, 4],
        "vectors": [5, 6],
    }
    assert_array_equal(X[1], [8, 0, 1, 1, 0, 2, 4, 1, 1])
    assert list(Encoder.fit(np.ones((2, 3))).columns_by_kind()) == ["numbers"]


def test_a_vector_of_another_length_and_a_list_of_words_are_refused():
    encoder = Encoder.fit(pd.DataFrame({"v": VECTORS}))
    with pytest.raises(ValueError, match=r'"v".* is not a vector of 2 numbers'):
        encoder.transform(pd.DataFrame({"v": [[1, 2, 3]]}))
    with pytest.raises(ValueError, match="Join it into one string"):
        Encoder.fit(pd.DataFrame({"v": [["a"], ["b"]]}))


def test_a_masked_value_is_missing():
    assert_array_equal(encoded(np.ma.masked_equal([[1], [999], [3]], 999)), [[1], [2], [3]])


def test_a_polars_enum_keeps_the_classes_that_no_row_has():
    pl = pytest.importorskip("polars")
    column = pl.Series(["mild", None], dtype=pl.Enum(["none", "mild", "severe"]))
    assert to_pandas(column).cat.categories.tolist() == ["none", "mild", "severe"]


def reviews(n, seed):
    """Five words each, one of which gives the label."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=n)
    filler = [" ".join(f"w{k}" for k in row) for row in random.integers(200, size=(n, 4))]
    return np.array([f"{['bad', 'good'][k]} {x}" for k, x in zip(y, filler, strict=True)]), y


@pytest.mark.parametrize(("times", "blank"), [(2, ""), (10, ""), (1, ""), (1, "no comment")])
def test_text_that_repeats_or_is_mostly_blank_is_still_text(times, blank):
    texts, y = (np.repeat(each, times) for each in reviews(200, 0))
    if times == 1:
        texts[:120], y[:120] = blank, 0
    model = jmlcc.BinaryRelevance().fit(pd.DataFrame({"review": texts}), y)
    new, truth = reviews(200, 1)
    assert model.score(pd.DataFrame({"review": new}), truth) == 1


@pytest.mark.parametrize("count", [5, 100])
def test_names_of_several_words_that_repeat_are_categories(count):
    towns = [f"San Town{number}" for number in range(count)] * 10 + [""] * 2000
    assert len(Encoder.fit(pd.DataFrame({"town": towns})).categories) == 1
