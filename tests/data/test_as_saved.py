"""Files as people and their programs save them, each with others of its kind."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jmlcc.data import ReadOptions, read, read_later, read_with_layout

pytestmark = pytest.mark.filterwarnings("error")

NO_HEADER = {"header": False, "id": "column 1", "tags": "column 2"}


@pytest.fixture(autouse=True)
def as_saved(inputs, monkeypatch):
    monkeypatch.chdir(inputs / "as-saved")


def counts(data):
    """Rows, labels, 1s, and rows with an unknown label."""
    return (*data.Y.shape, (data.Y == 1).sum(), np.isnan(data.Y).any(axis=1).sum())


def tag_lists(data):
    names = np.array(data.label_names)
    return [None if np.isnan(row).all() else names[row == 1].tolist() for row in data.Y]


def later(training, path, **options):
    layout = read_with_layout(training, ReadOptions(**options))[1]
    return read_later(path, layout, ReadOptions())[0]


def test_numbered_names_under_a_header_go_by_their_numbers():
    data = read(
        "numbered-names-nodes.tsv",
        id="node",
        ignore="code",
        label_file="numbered-names-labels.txt",
        label_names="numbered-names.tsv",
    )
    totals = dict(zip(data.label_names, np.nansum(data.Y, axis=0), strict=True))
    assert totals == {"fruit": 3, "grain": 2, "spice": 2}


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("2,c\n0,a\n1,b b\n", "0|2\n1"),
        ("0 a\n1 b b\n2 c\n", "0|2\n1"),
        ("1: a\n2: b b\n3: c\n", "1|3\n2"),
        ("label;id\na;10\nb b;20\nc;30\n", "10|30\n20"),
        ("index,mid,display_name\n0,/m/1,a\n1,/m/2,b b\n2,/m/3,c\n", "0|2\n1"),
        ("code\tname\nC1\ta\nC2\tb b\nE1\tc\n", "C1|E1\nC2"),
    ],
)
def test_any_table_of_codes_and_names_gives_the_same_labels(write, text, cells):
    data = read(write("a.csv", f"t\n{cells}\n"), tags="t", label_names=write("names.txt", text))
    assert tag_lists(data) == [["a", "c"], ["b b"]]


@pytest.mark.parametrize("names", [["1 star", "2 stars"], ["0 stars", "5 stars"], ["a, b", "c, d"]])
def test_names_with_numbers_or_commas_are_no_table(write, names):
    path = write("names.txt", "\n".join(names))
    assert read(write("a.csv", "t\n0\n1\n"), tags="t", label_names=path).label_names == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name\na\nb\n", "could be a header or the first name"),
        ("0,a,x\n1,b,y\n", "unclear which column"),
        ("0,a\n0,b\n", "several names to one"),
    ],
)
def test_a_doubtful_file_of_names_is_refused(write, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(write("a.csv", "t\n0\n1\n"), tags="t", label_names=write("names.txt", text))


def test_a_near_tie_between_encodings_goes_to_the_western_one():
    with pytest.warns(UserWarning, match="cp1252"):
        data = read("western-names.csv", labels=-2, id="id")
    assert {"Muñoz", "Søren", "Hélène"} <= set(data.X["name"])


@pytest.mark.parametrize(
    "names", [["Łukasz", "Wójcik", "Zieliński"], ["Jiří", "Dvořák"], ["Győző", "Szűcs", "Kovács"]]
)
def test_a_few_central_european_names_are_no_tie(tmp_path, names):
    rows = [f"{name},1\n" for name in [*names, "Smith", "Brown", "Lee"] * 20]
    (tmp_path / "a.csv").write_text("".join(["name,y\n", *rows]), encoding="cp1250")
    with pytest.warns(UserWarning, match="cp1250"):
        assert set(names) <= set(read(tmp_path / "a.csv", labels="y").X["name"])


def test_na_alone_is_refused_until_it_is_said_what_it_is():
    with pytest.raises(ValueError, match=r'line 3, column "tags".*--unknown "NA".*unknown='):
        read("saved-by-r.csv", tags="tags")
    assert counts(read("saved-by-r.csv", tags="tags", unknown="NA")) == (4, 2, 3, 2)
    assert read("saved-by-r.csv", tags="tags", unknown="?").label_names == ["NA", "a", "b"]


@pytest.mark.parametrize("word", ["NA", "N/A", "NULL"])
@pytest.mark.parametrize("argument", ["tags", "classes", "levels"])
def test_a_word_for_no_value_becomes_no_label(write, word, argument):
    path = write("a.csv", f"x,t\n1,a\n2,b\n3,{word}\n")
    with pytest.raises(ValueError, match="--unknown"):
        read(path, **{argument: "t"})
    data = later(write("b.csv", "x,t\n1,a\n2,b\n"), path, **{argument: "t"})
    assert counts(data) == (3, 2, 2, 1)


def test_a_model_with_a_tag_called_na_still_reads_it(write):
    data = later(write("a.csv", "x,t\n1,NA|EU\n"), write("b.csv", "x,t\n1,NA\n"), tags="t")
    assert tag_lists(data) == [["NA"]]


def test_a_cell_of_two_lines_is_one_row(write):
    assert counts(read("cell-of-two-lines.csv", tags="tags", text="text", id="id")) == (3, 3, 6, 0)
    # The first row could be two, but the second shows that cells do have line breaks.
    path = write("a.csv", 'id,text,t\n1,"a,b\nc,d",p\n2,"e\nf",q\n')
    assert read(path, tags="t", text="text", id="id").X["text"].tolist() == ["a,b\nc,d", "e\nf"]


def test_ranges_are_categories():
    age = read("age-ranges.csv", labels=-2).X["age"]
    assert age.cat.categories.tolist() == ["18 - 29", "30 - 44", "45 - 59", "60+"]


@pytest.mark.parametrize(
    "values",
    [
        ["Under 18", "18-24 years", "65 or older"],
        ["$0 to $9,999", "$10,000 - $24,999", "$200k+"],
        ["0", "1", "3+"],
        ["<5", "5–10", ">10"],
        ["1 - Never", "2", "3 - Always"],
    ],
)
def test_bands_that_repeat_are_categories(values):
    data = read(pd.DataFrame({"x": values * 2, "y": [0, 1] * 3}), labels="y")
    assert set(data.X["x"].cat.categories) == set(values)


@pytest.mark.parametrize(
    "values", [["1", "2", "fast"] * 2, ["5 kg", "7 kg"] * 3, ["<0.5", "1.5", "2", "3", "4", "4"]]
)
def test_measurements_with_stray_text_are_still_refused(values):
    with pytest.raises(ValueError, match="is not a number"):
        read(pd.DataFrame({"x": values, "y": [0, 1] * 3}), labels="y")


def test_a_wide_pattern_to_ignore_spares_what_is_asked_for():
    path = "pattern-and-ignore.csv"
    data = read(path, labels="water.*", ignore="*")
    assert (counts(data), data.feature_names) == ((3, 2, 4, 0), [])
    data = read(path, labels="water.*", ignore="*", categorical="age", id="device")
    assert (data.feature_names, data.ids[0]) == (["age"], "dev:a1")
    assert read(path, labels="water.*", ignore=["*", "*well"]).label_names == ["water.tap"]
    assert read("../mulan.arff", ignore="*").Y.shape == (5, 3)


def test_tags_run_on_past_the_last_column(write):
    options = {"tags": "tags", "id": "song", "tag_separator": "tab"}
    assert counts(read("tags-run-on.tsv", **options)) == (4, 5, 8, 0)
    padded = write("a.tsv", "song\tseconds\ttags\t\ns5\t1\tloud\tslow\ns6\t2\t\t\ns7\t3\n")
    assert tag_lists(later("tags-run-on.tsv", padded, **options)) == [["loud", "slow"], [], []]
    with pytest.raises(ValueError, match="--tag-separator"):
        read("tags-run-on.tsv", tags="tags", id="song")


def test_columns_after_the_tags_are_not_taken_for_tags(write):
    options = NO_HEADER | {"tag_separator": ","}
    assert read(write("a.csv", '1,"a,b",5\n2,b,6\n'), **options).X.tolist() == [[5], [6]]
    with pytest.raises(ValueError, match="more tags or more columns"):
        read(write("a.csv", "1,a,5\n2,b,6\n"), **options)
    with pytest.raises(ValueError, match="line 2 has 4 fields"):
        read(write("a.csv", "i,t,x\n1,a,b,5\n2,b,6\n"), tags="t", tag_separator=",")


def test_lines_of_a_node_and_its_tags_make_a_graph():
    spaces = {"sep": "space", "tag_separator": "space"}
    data = read("labels-only-nodes.txt", edges="labels-only-nodes.edgelist", **NO_HEADER, **spaces)
    assert (counts(data), data.graph.nnz) == ((4, 3, 7, 0), 2 * 3)


def test_a_missing_key_is_empty_only_when_asked(write):
    options = {"tags": "intents", "text": "text"}
    assert counts(read("absent-key.json", **options)) == (3, 3, 4, 1)
    assert counts(read("absent-key.json", empty_tags="empty", **options)) == (3, 3, 4, 0)
    again = later("absent-key.json", "absent-key.json", empty_tags="empty", **options)
    assert counts(again) == (3, 3, 4, 0)
    path = write("a.json", json.dumps([{"x": 1, "a": 1}, {"x": 2, "b": True}]))
    assert_array_equal(read(path, labels="a,b", empty_tags="empty").Y, np.eye(2))


def test_an_error_in_a_spreadsheet_is_never_an_empty_cell():
    data = read("../as-exported/error-in-tags.xlsx", tags="tags", empty_tags="empty")
    assert counts(data) == (3, 2, 3, 1)


def test_a_node_that_only_edges_name_is_unlabelled():
    data = read("unlisted-nodes.tsv", long=True, edges="unlisted-nodes.edg", **NO_HEADER)
    assert dict(zip(data.ids, tag_lists(data), strict=True)) == {
        "1": ["noun", "verb"],
        "2": None,
        "3": ["noun"],
        "4": ["verb"],
    }
    pairs = {(data.ids[i], data.ids[j]) for i, j in zip(*data.graph.nonzero(), strict=True)}
    assert {pair for pair in pairs if pair[0] < pair[1]} == {("1", "2"), ("2", "3"), ("3", "4")}


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ("source,target\nann,Bob\n", 'no node "Bob"'),
        ("source,target\ncy,di\n", 'no node "cy"'),
        ("cy,di\nann,eve\n", "could be a header, or an edge"),
    ],
)
def test_edges_that_may_be_mistakes_add_no_nodes(write, edges, cause):
    with pytest.raises(ValueError, match=cause):
        read(write("a.csv", "i,t\nann,a\nbob,b\n"), id="i", tags="t", edges=write("e.csv", edges))


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "y": [1, 0, 1], "site": ["n", "n", "s"]})
    frame.to_parquet(tmp_path / "rows", partition_cols=["site"])
    (tmp_path / "rows" / "_SUCCESS").touch()
    data = read(tmp_path / "rows", labels="y")
    assert data.X.to_dict("list") == {"x": [1.5, 2.5, 3.5], "site": ["n", "n", "s"]}
    assert data.Y.ravel().tolist() == [1, 0, 1]

    frame[["x", "y"]].assign(z=1).to_parquet(tmp_path / "rows" / "site=s" / "z.parquet")
    with pytest.raises(ValueError, match='differ in the columns "z"'):
        read(tmp_path / "rows", labels="y")
    with pytest.raises(ValueError, match="is a folder with no Parquet files"):
        read(".", labels="y")


def test_an_overlong_cell_is_not_blamed_on_a_quote(write):
    with pytest.raises(ValueError, match="line 3: a cell has over 131,072 characters") as refusal:
        read(write("a.csv", f"text,y\nshort,0\n{'long ' * 30_000},1\n"), text="text", labels="y")
    assert "quote" not in str(refusal.value).partition("line 3")[2]
    with pytest.raises(ValueError, match="a quote may be left open"):
        read(write("a.csv", 'text,y\n"open,0\n' + "more,1\n" * 30_000), text="text", labels="y")
