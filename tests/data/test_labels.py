import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jmlcc.data._labels import LabelFormat, encode_labels

Y = np.array([[0, 1], [1, 1], [0, 0]])


@pytest.mark.parametrize(
    "given", [Y, Y.tolist(), 2 * Y - 1, Y.astype(bool), sparse.csr_matrix(Y)], ids=type
)
def test_every_kind_of_matrix_is_encoded_as_zeros_and_ones_and_keeps_its_signs(given):
    encoded, label_format = encode_labels(given)
    assert_array_equal(encoded, Y.astype(float), strict=True)
    assert_array_equal(label_format.decode(encoded), Y - (np.min(given) < 0) * (1 - Y), strict=True)


def test_a_frame_keeps_its_names_and_is_matched_by_them():
    frame = pd.DataFrame(Y, columns=["sad", "calm"])
    encoded, label_format = encode_labels(frame)
    pd.testing.assert_frame_equal(label_format.decode(encoded), frame)
    assert_array_equal(label_format.encode(frame[["calm", "sad"]]), Y)
    assert_array_equal(label_format.encode(frame[["calm"]])[0], [np.nan, 1])
    with pytest.raises(ValueError, match='no label "glad"'):
        label_format.encode(frame.rename(columns={"sad": "glad"}))


def test_the_missing_values_of_pandas_are_unknown():
    frame = pd.DataFrame({"sad": pd.array([True, None], "boolean"), "calm": [pd.NA, 0]})
    assert_array_equal(encode_labels(frame)[0], [[1, np.nan], [np.nan, 0]])


@pytest.mark.parametrize(("first", "second"), [("calm", "sad"), (3, 10)])
@pytest.mark.parametrize("form", [list, pd.Series])
def test_tags_are_sorted_and_come_back_as_tags(first, second, form):
    encoded, label_format = encode_labels(form([[second, first], (), None, [second]]))
    assert_array_equal(encoded, [[1, 1], [0, 0], [np.nan, np.nan], [0, 1]])
    restored = LabelFormat.from_state(json.loads(json.dumps(label_format.to_state())))
    assert restored.decode(Y) == [[second], [first, second], []]
    assert_array_equal(restored.encode([{second}, None]), [[0, 1], [np.nan, np.nan]])
    assert_array_equal(restored.encode(Y), Y)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pd.DataFrame({"sad": [0, 1], "calm": [1, 2]}), 'row 1, column "calm": 2 is not a label'),
        ([[0, 1], [-1, 1]], "absent or unknown"),
        ([[0, 1, 0], [1, 0]], "differ in length"),
        ([[], []], "no labels"),
        (np.zeros((2, 2, 2)), "one column per label"),
    ],
)
def test_bad_labels_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(given)


@pytest.mark.parametrize(
    "given",
    [
        [["0", "1"], None, ["1", "?"]],
        [["-1", "+1"], ["", ""], [" 1", "nan"]],
        [[0, 1], None, [1, None]],
        pd.Series([["False", "True"], np.nan, ["True", None]]),
    ],
)
def test_rows_that_spell_a_matrix_are_not_tags(given):
    assert_array_equal(encode_labels(given)[0], [[0, 1], [np.nan, np.nan], [1, np.nan]])


def test_one_digit_in_each_row_stays_a_tag_with_a_warning():
    with pytest.warns(UserWarning, match="read as tags"):
        assert encode_labels([["0"], ["1"]])[1].names == ["0", "1"]


def test_a_format_saved_without_its_signs_gives_zeros_and_ones():
    restored = LabelFormat.from_state({"form": "array", "n_labels": 2, "names": None})
    assert_array_equal(restored.decode(Y), Y)
