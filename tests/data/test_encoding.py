import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jmlcc.preprocessing._encoding import Encoder
from jmlcc.preprocessing._frames import as_features, to_pandas

GAPS = np.array([[1.0, np.nan, np.nan], [4.0, 2.0, np.nan], [np.nan, 0.0, np.nan]])
PLOTS = ["a dog finds a dog", "the cat finds home", "dog and cat go home"]


def songs():
    return pd.DataFrame({"tempo": [60, None, 120], "key": ["C", "G", "C"], "plot": PLOTS})


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, sparse.coo_matrix, pd.DataFrame])
def test_a_missing_value_becomes_the_weighted_training_mean(form):
    encoded = Encoder.fit(form(GAPS), np.array([2.0, 1.0, 3.0])).transform(form(GAPS))
    assert sparse.issparse(encoded) == (form is sparse.coo_matrix)
    assert_allclose(sparse.csr_array(encoded).toarray(), [[1, 0.5, 0], [4, 2, 0], [2, 0, 0]])
    assert np.isnan(GAPS).sum() == 5


def test_a_clean_array_is_not_copied():
    X = np.ones((3, 2))
    assert Encoder.fit(X).transform(X) is X


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_there_may_be_no_columns(form):
    X = form(np.empty((3, 0)))
    assert Encoder.fit(X).transform(X).shape == (3, 0)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e39])
def test_a_value_beyond_float32_is_refused_by_row_and_column(form, value):
    X = form([[0.0, np.nan], [0.0, 0.0], [0.0, value]])
    with pytest.raises(ValueError, match=r'row 2, column "?1'):
        Encoder.fit(X)
    with pytest.raises(ValueError, match=r'row 2, column "?1'):
        Encoder.fit(np.ones((2, 2))).transform(X)


def test_the_wrong_number_of_columns_gets_scikit_learns_message():
    with pytest.raises(ValueError, match="X has 3 features, but Tree is expecting 4 features"):
        Encoder.fit(np.ones((2, 4))).transform(np.ones((2, 3)), owner="Tree")


def test_categories_are_indicators_and_an_unseen_one_is_zeros():
    encoder = Encoder.fit(pd.DataFrame({"room": pd.Categorical([3, 7, None])}))
    later = pd.DataFrame({"room": [3.0, "3", "7", 9, None]})
    assert_array_equal(encoder.transform(later), [[1, 0], [1, 0], [0, 1], [0, 0], [0, 0]])


def test_a_row_of_weight_two_counts_as_two_rows_and_of_weight_zero_as_none():
    weighted = Encoder.fit(songs(), np.array([2.0, 0.0, 1.0]))
    assert weighted.to_state() == Encoder.fit(songs().iloc[[0, 0, 2]]).to_state()


def test_columns_are_matched_by_name():
    encoder = Encoder.fit(songs())
    shuffled = songs()[["plot", "tempo", "key"]].assign(note="unused")
    assert_array_equal(encoder.transform(shuffled).toarray(), encoder.transform(songs()).toarray())
    with pytest.raises(ValueError, match=r'lacks .* "tempo"'):
        encoder.transform(songs().rename(columns={"tempo": "speed"}))


def test_numbered_columns_in_another_order_are_not_misread():
    frame = pd.DataFrame([[1.0, 2.0]])
    assert_array_equal(Encoder.fit(frame).transform(frame[[1, 0]]), [[1, 2]])


def test_a_word_in_a_numeric_column_is_refused_by_name():
    with pytest.raises(ValueError, match=r'"tempo".*fast'):
        Encoder.fit(songs()).transform(songs().assign(tempo="fast"))


def test_sparse_columns_stay_sparse():
    counts = pd.arrays.SparseArray([0.0, 2.0, 0.0], fill_value=0.0)
    frame = pd.DataFrame({"count": counts, "key": ["C", "G", "C"]})
    encoded = Encoder.fit(frame).transform(frame)
    assert_array_equal(encoded.toarray(), [[0, 1, 0], [2, 0, 1], [0, 1, 0]])


def test_the_state_survives_json():
    encoder = Encoder.fit(songs())
    restored = Encoder.from_state(json.loads(json.dumps(encoder.to_state())))
    assert (restored.names, restored.n_inputs) == (["tempo", "key", "plot"], 3)
    assert_array_equal(restored.transform(songs()).toarray(), encoder.transform(songs()).toarray())


def polars(name):
    return lambda values: getattr(pytest.importorskip("polars"), name)(values)


@pytest.mark.parametrize(
    "frame", [polars("DataFrame"), polars("LazyFrame"), pa.table, pa.record_batch]
)
def test_any_data_frame_is_matched_by_name(frame):
    columns = {"tempo": [60, None, 120], "key": ["C", None, "C"], "live": [True, None, False]}
    encoded = Encoder.fit(frame(columns)).transform(frame(dict(reversed(columns.items()))))
    assert_array_equal(encoded, [[60, 1, 1], [90, 0.5, 0], [120, 0, 1]])


def test_polars_categories_and_lists_survive_the_way_to_pandas():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"key": ["C", None], "tags": [["a"], []]}).cast({"key": pl.Categorical})
    assert to_pandas(frame)["key"].cat.categories.tolist() == ["C"]
    assert to_pandas(frame["tags"]).tolist() == [["a"], []]


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series, polars("Series")])
def test_one_string_per_row_is_text_even_if_each_is_one_word(form):
    expected = pd.DataFrame({"plot": ["dog", "cat", "dog"]})
    expected.attrs["text"] = ["plot"]
    encoder, texts = Encoder.fit(expected), form(["dog", "cat", "dog"])
    assert Encoder.fit(texts).texts == encoder.texts
    assert_array_equal(encoder.transform(texts).toarray(), encoder.transform(expected).toarray())


def test_features_keep_their_index_and_a_lone_string_is_refused():
    assert as_features(pd.Series(["a", None], index=[7, 9])).index.tolist() == [7, 9]
    assert as_features([[1, 2]]).shape == (1, 2)
    with pytest.raises(ValueError, match="single string"):
        as_features("a dog")


@pytest.mark.parametrize("seed", range(3))
def test_dense_and_sparse_copies_give_the_same_numbers(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(300, 7)) * random.choice([0, 1, np.nan], (300, 7), p=[0.6, 0.3, 0.1])
    weights, whole = random.uniform(size=300), sparse.csr_array(X)
    halves = sparse.csr_array(
        (whole.data.repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr), X.shape
    )
    expected = Encoder.fit(X, weights).transform(X)
    for copy in whole, halves, sparse.coo_matrix(X):
        assert_array_equal(Encoder.fit(copy, weights).transform(copy).toarray(), expected)
    assert halves.nnz == 2 * whole.nnz
