"""Choosing columns, and what their cells mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jmlcc.data import read
from jmlcc.preprocessing._encoding import Encoder

FILMS = """film,year,studio,rating,plot,is_drama,is_comedy,seen
007,1999,North,1,"A spy, alone",1,0,today
010,,South,2,Two friends,?,1,never
011,NA,North,1,,,0,once
"""
OTHERS = {"id": "film", "text": "plot", "ignore": "seen"}


@pytest.mark.parametrize("labels", [-2, "is_*", "IS_DRAMA,is comedy", ["is_drama", "*comedy"]])
def test_labels_are_chosen_by_count_pattern_or_name(write, labels):
    data = read(write("films.csv", FILMS), labels=labels, **OTHERS)
    assert data.label_names == ["is_drama", "is_comedy"]
    assert_array_equal(data.Y, [[1, 0], [np.nan, 1], [np.nan, 0]])


def test_categories_and_text_make_a_frame(write):
    data = read(write("films.csv", FILMS), labels=-2, categorical="rating", **OTHERS)
    assert data.ids == ["007", "010", "011"]
    assert list(map(str, data.X.dtypes)) == ["float64", "category", "category", "object"]
    assert data.X.attrs["text"] == ["plot"]
    assert_array_equal(data.X["year"], [1999, np.nan, np.nan])
    assert data.X["plot"].tolist() == ["A spy, alone", "Two friends", None]


def test_categories_that_differ_only_in_case_stay_apart_with_a_warning(write):
    path = write("genes.csv", "gene,y\nAA,1\nAa,0\nAA,1\nother,0\n")
    with pytest.warns(UserWarning, match='"AA" and "Aa" are read as two categories'):
        encoder = Encoder.fit(read(path, labels="y").X)
    later = pd.DataFrame({"gene": ["Aa", "aa", "OTHER", "Ｏther."]})
    assert_array_equal(encoder.transform(later), [[0, 1, 0], [0, 0, 0], [0, 0, 1], [0, 0, 1]])


def test_a_column_of_names_with_one_repeat_is_not_taken_for_categories(write):
    path = write("films.csv", "title,y\n" + "".join(f"Part {k % 39},1\n" for k in range(40)))
    with pytest.raises(ValueError, match="--categorical, --text or --ignore"):
        read(path, labels="y")


def test_without_a_header_an_empty_column_does_not_renumber_the_others(write):
    data = read(write("rows.csv", "5,,1,0\n6,,0,0\n"), labels="column 3")
    assert_array_equal(data.Y, [[1], [0]])


@pytest.mark.parametrize("header", ["", "x,,y\n"])
@pytest.mark.parametrize("cell", ["", "note"])
def test_a_column_without_a_name_can_be_ignored(write, header, cell):
    path = write("rows.csv", f"{header}5,,1\n6,{cell},0\n")
    assert read(path, labels=-1, ignore="column 2").X.tolist() == [[5], [6]]


def test_a_sparse_file_with_categories_stays_sparse(write):
    header = (
        "@relation '-C 1'\n@attribute y {0,1}\n@attribute n real\n@attribute key {C,G}\n@data\n"
    )
    X = read(write("keys.arff", header + "{0 1,2 G}\n{1 5}\n")).X
    encoded = Encoder.fit(X).transform(X)
    assert sparse.issparse(encoded)
    assert_array_equal(encoded.toarray(), [[0, 0, 1], [5, 1, 0]])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "20,000"], [1234.5, 20000]),
        (["1.234,5", "1,250"], [1234.5, 1.25]),
        (["1 234,5", "1\xa0000"], [1234.5, 1000]),
        (["0.5", "1.234"], [0.5, 1.234]),
        (["1,5E-2", "n/a"], [0.015, np.nan]),
        (["yes", "No"], [1, 0]),
        (["#DIV/0!", "#VALUE!", "2"], [np.nan, np.nan, 2]),
    ],
)
def test_numbers_are_read_as_their_writer_meant(write, cells, values):
    path = write("numbers.csv", "x;y\n" + "".join(f"{cell};1\n" for cell in cells))
    assert_array_equal(read(path, labels="y").X[:, 0], values)


@pytest.mark.parametrize("cells", [["1,234", "7"], ["20.000", "7"], ["1.234", "0,5"]])
def test_a_number_that_could_be_read_two_ways_is_refused(write, cells):
    path = write("numbers.csv", "x;y\n" + "".join(f"{cell};1\n" for cell in cells))
    with pytest.raises(ValueError, match=f'line 2, column "x": "{cells[0]}" could be a decimal'):
        read(path, labels="y")


@pytest.mark.parametrize(
    "both",
    [
        "film noir|war",
        "war; film noir",
        '"war, film noir"',
        "['war' 'film noir']",
        '"[""war"", ""film noir""]"',
        "\"{'war', 'film noir'}\"",
        '"[war, film noir]"',
        "War|film\xa0noir|war",
    ],
)
def test_tags_may_be_joined_in_any_usual_way(write, both):
    data = read(write("films.csv", f"year,genres\n1950,{both}\n"), tags="genres")
    assert data.label_names == ["film noir", "war"]
    assert_array_equal(data.Y, [[1, 1]])


@pytest.mark.parametrize(("empty_tags", "value"), [("empty", 0), ("unknown", np.nan)])
def test_a_question_mark_is_unknown_and_an_empty_cell_is_as_asked(write, empty_tags, value):
    path = write("films.csv", "year,genres\n1,war\n2,?\n3,\n")
    assert_array_equal(read(path, tags="genres", empty_tags=empty_tags).Y[:, 0], [1, np.nan, value])
