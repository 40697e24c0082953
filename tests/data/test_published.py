"""Files in the forms in which people publish them, with their rows, labels and ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jmlcc.data import read
from jmlcc.preprocessing._encoding import Encoder

pytestmark = [pytest.mark.usefixtures("published"), pytest.mark.filterwarnings("error")]

DISHES = {"tags": "kinds", "id": "dish"}
TEXTS = {"tags": "tags", "id": "id", "text": "text"}
POSITIONS = {"header": False, "text": "column 1", "tags": "column 2", "id": "column 3"}
NODES = {"id": "node", "ignore": "tags", "label_file": "node-labels.txt"}


def counts(data):
    return (*data.Y.shape, np.nansum(data.Y))


def days(*dates):
    return (np.array(dates, "datetime64[D]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("tags-spaces.csv", {"tags": "tags", "id": "tile", "tag_separator": " "}, (5, 4, 9)),
        ("tags-angle.csv", {"tags": "tags", "id": "post"}, (5, 4, 9)),
        ("tags-records.csv", DISHES, (5, 3, 5)),
        ("tags-dict.csv", DISHES, (5, 3, 5)),
        ("tags-codes.csv", {"tags": "codes", "id": "visit"}, (5, 6, 6)),
        ("tags-two-separators.csv", {"tags": "genres", "tag_separator": [",", ";"]}, (5, 3, 8)),
        ("tags-two-separators.csv", {"tags": "genres", "id": "film"}, (5, 3, 8)),
        ("long-table.csv", {"tags": "trait", "id": "plant", "long": True}, (3, 3, 5)),
        ("no-header-text.tsv", POSITIONS, (5, 4, 7)),
        ("stray-quotes.tsv", TEXTS | {"quote": ""}, (5, 2, 6)),
        ("named-index.parquet", {"labels": -2}, (5, 2, 5)),
        ("dates.arff", {}, (5, 2, 5)),
        ("rows.jsonl", TEXTS | {"tags": "label"}, (5, 4, 7)),
        ("fasttext.txt", {}, (5, 4, 8)),
        ("two-files-x.csv", {"label_file": "two-files-y.csv"}, (5, 2, 5)),
        ("nodes.csv", NODES, (5, 3, 8)),
        ("train-test.mat", {}, (5, 2, 5)),
        ("arrays.npz", {}, (5, 2, 5)),
        ("latin1.csv", DISHES | {"encoding": "latin-1"}, (5, 3, 7)),
        ("crosses.csv", {"labels": -2, "id": "plot"}, (5, 2, 5)),
        ("dates-and-prices.csv", {"labels": -2, "id": "order"}, (5, 2, 4)),
        ("multi-class.arff", {}, (5, 5, 10)),
        ("hierarchical.arff", {}, (5, 4, 10)),
    ],
)
def test_a_file_gives_its_counts_without_a_warning(name, options, expected):
    data = read(name, **options)
    assert counts(data) == expected
    unknown_rows = np.flatnonzero(np.isnan(data.Y).any(axis=1)).tolist()
    assert unknown_rows == ([4] if name == "tags-codes.csv" else [])


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("tags-spaces.csv", {"tags": "tags", "id": "tile"}, '--tag-separator " "'),
        ("long-table.csv", {"tags": "trait", "id": "plant"}, '"fern" comes again.*--long'),
        ("stray-quotes.tsv", TEXTS, 'line 2.*--quote ""'),
    ],
)
def test_a_doubtful_file_is_refused_with_the_flag(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(name, **options)


def test_a_detected_encoding_is_named():
    with pytest.warns(UserWarning, match='cp1252.*"crème".*encoding='):
        assert counts(read("latin1.csv", **DISHES)) == (5, 3, 7)


def test_records_give_their_names_and_codes_stay_as_written():
    assert read("tags-records.csv", **DISHES).label_names == ["Roast", "Soup", "Vegan"]
    codes = read("tags-codes.csv", tags="codes").label_names
    assert codes == ["1.1", "1.10", "250", "250.0", "250.00", "V10.0"]


def test_a_long_table_has_one_row_for_each_id():
    data = read("long-table.csv", tags="trait", id="plant", long=True)
    assert (data.ids, data.X.tolist()) == (["fern", "aloe", "mint"], [[30], [20], [25]])
    assert_array_equal(data.Y, [[1, 1, 0], [0, 0, 1], [1, 0, 1]])


def test_a_named_index_gives_the_ids():
    data = read("named-index.parquet", labels=-2)
    assert (data.feature_names, data.ids) == (["age"], ["901", "17", "404", "233", "58"])


def test_arff_dates_are_in_order_of_time_and_blanks_separate():
    X = read("dates.arff").X
    assert_array_equal(X["month"], days("2019-12", "2020-01", "2020-02", "NaT", "2020-04"))
    assert X["ward"].tolist() == ["north wing"] * 2 + ["south"] * 3


def test_dates_prices_and_percentages_are_numbers():
    dates = days("2024-01-05", "2024-02-01", "2024-02-17", "2024-03-09", "2024-12-31")
    expected = [dates, [3, 14.5, 1200, 8.25, 6], [0.05, 0, 0.125, 0.05, 0]]
    assert_allclose(read("dates-and-prices.csv", labels=-2, id="order").X.T, expected)


@pytest.mark.parametrize(
    ("name", "n_edges"), [("even.adjlist", 10), ("ragged.adjlist", 4), ("mixed-blanks.edges", 5)]
)
def test_a_list_of_neighbours_or_edges_gives_its_edges(name, n_edges):
    assert read("nodes.csv", tags="tags", id="node", edges=name).graph.nnz == 2 * n_edges


def test_fasttext_has_one_text_column():
    X = read("fasttext.txt").X
    assert (X.attrs["text"], X.iloc[0].tolist()) == (["text"], ["well, well, the bus came early"])


def test_training_rows_come_before_test_rows():
    data, same = read("train-test.mat"), read("arrays.npz")
    assert (data.n_train, same.n_train) == (3, None)
    assert_array_equal(np.hstack([data.X, data.Y]), np.hstack([same.X, same.Y]))


def test_each_class_of_a_target_is_a_label():
    data = read("multi-class.arff")
    leaf, root = ["leaf=ok", "leaf=spotted", "leaf=dry"], ["root=ok", "root=soft"]
    assert (data.targets, data.label_names) == ({"leaf": leaf, "root": root}, leaf + root)
    assert_array_equal(data.Y, np.hstack([np.eye(3)[[0, 1, 2, 0, 2]], np.eye(2)[[0, 0, 1, 1, 0]]]))


def test_a_label_implies_its_ancestors():
    data = read("hierarchical.arff")
    assert (data.feature_names, data.label_names) == (["size"], ["1", "1/1", "1/2", "2"])
    assert_array_equal(data.Y[:2], [[1, 1, 0, 0], [1, 0, 1, 1]])


def test_languages_with_one_letter_names_are_told_apart():
    encoder = Encoder.fit(read("one-letter-words.csv", **TEXTS).X)
    rows = encoder.transform([f"how to free memory in {name}" for name in ("C", "C++", "R")])
    assert len(np.unique(rows.toarray(), axis=0)) == 3
