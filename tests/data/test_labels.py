import json

import numpy as np
import pandas as pd
import pyarrow as pa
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
        ([["a"], ["b", ["c"]]], "row 1: .* is not a tag"),
        ([{"a"}, {b"b"}], "row 1: .* is not a tag"),
        ([{"a": 0.9, "b": 0.2}, {"a": 0.1, "b": 0.6}], "row 0: .* other than 0 and 1"),
        (np.array([["a", "b"], ["a", ""]]), '"a" is not a label'),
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


def test_one_digit_in_each_row_is_one_label_unless_the_rows_are_sets():
    assert_array_equal(encode_labels([["0"], ["1"]])[0], [[0], [1]])
    assert encode_labels([{"0"}, {"1"}])[1].names == ["0", "1"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([{"a": 0, "b": 1}, {"a": 1, "b": 0}], [[0, 1], [1, 0]]),
        ([{"a": False}, {"a": True, "b": 1}, None], [[0, np.nan], [1, 1], [np.nan] * 2]),
        ([{"a": 1}, {"b": 7}, {}], [[1, 0], [0, 1], [0, 0]]),
        ([["a", ""], [" a", "b "], ["B", None, "b"]], [[1, 0], [1, 1], [0, 1]]),
        ([[{"name": "a"}], [{"name": "b", "id": 4}]], [[1, 0], [0, 1]]),
        (["a|b", None, ""], [[1, 1], [np.nan] * 2, [0, 0]]),
        (pd.DataFrame({"a": ["yes", "No"], "b": ["x", None]}), [[1, 1], [0, 0]]),
    ],
)
def test_python_has_the_forms_that_files_have(given, expected):
    encoded, label_format = encode_labels(given)
    assert label_format.names == ["a", "b"]
    assert_array_equal(encoded, expected)
    assert_array_equal(label_format.encode(given), expected)


def test_later_dictionaries_are_read_as_in_training():
    label_format = encode_labels([{"a": 0, "b": 1}])[1]
    assert_array_equal(label_format.encode([{"a": 1}]), [[1, np.nan]])


@pytest.mark.parametrize("form", [lambda masked: masked, list])
def test_a_masked_label_is_unknown(form):
    masked = np.ma.array(Y, mask=Y * [1, 0])
    assert_array_equal(encode_labels(form(masked))[0], [[0, 1], [np.nan, 1], [0, 0]])


@pytest.mark.parametrize("classes", [["None", "Mild"], ["None", "NA"], ["N", "F", "?"]])
def test_declared_classes_are_kept_whole(classes):
    column = pd.Categorical([classes[0], None], classes)
    for frame in pd.DataFrame({"pain": column}), pa.table({"pain": column}):
        encoded, label_format = encode_labels(frame)
        assert label_format.names == [f"pain={each}" for each in classes]
        assert_array_equal(encoded, [np.eye(len(classes))[0], [np.nan] * len(classes)])


def test_a_format_saved_without_its_signs_gives_zeros_and_ones():
    restored = LabelFormat.from_state({"form": "array", "n_labels": 2, "names": None})
    assert_array_equal(restored.decode(Y), Y)
