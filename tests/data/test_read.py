"""The same five songs, in every form that they may be saved in."""

import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from jmlcc.data import Dataset, read

X = np.array([[120, 0.5, 0], [0, 0, 0], [95.5, -1.25, 3], [60, 2, 1], [140, 0, 2]])
Y = np.array([[0, 1, 0], [0, 0, 0], [1, 1, 0], [1, 0, 1], [0, 0, 1]])
FEATURES, MOODS = ["tempo", "loudness", "voices"], ["calm", "happy", "sad"]
IDS = ["s10", "s07", "s33", "s02", "s21"]
BY_ID = {"labels": -3, "id": "song"}


def assert_is_the_songs(data):
    assert_array_equal(sparse.csr_array(data.X).toarray(), X)
    assert_array_equal(data.Y, Y)


@pytest.mark.parametrize(
    ("name", "options", "label_names", "is_sparse"),
    [
        ("plain.csv", BY_ID, MOODS, False),
        ("spreadsheet.csv", BY_ID, MOODS, False),
        ("words.tsv", {"labels": MOODS}, MOODS, False),
        ("saved-with-index.csv", {"labels": -3}, MOODS, False),
        ("tags-pipe.csv", {"tags": "moods"}, MOODS, False),
        ("tags-list.csv", {"tags": "moods"}, MOODS, False),
        ("tags-named-na.csv", {"tags": "moods"}, ["EU", "NA", "None"], False),
        ("mulan.arff", {}, ["calm", "happy", "singer's lament"], False),
        ("meka-first.arff", {}, MOODS, False),
        ("meka-last.arff", {}, MOODS, False),
        ("weighted.arff", {}, MOODS, False),
        ("sparse.arff", {}, MOODS, True),
        ("sparse-declared-1-0.arff", {}, MOODS, True),
        ("bad-no-labels-named.arff", {"labels": "calm, happy, sad"}, MOODS, False),
        ("extreme.txt", {}, None, True),
        ("libsvm.svm", {}, None, True),
        ("transposed.mat", {}, None, False),
    ],
)
def test_each_format_gives_the_songs(inputs, name, options, label_names, is_sparse):
    data = read(inputs / name, **options)
    assert_is_the_songs(data)
    assert isinstance(data.X, sparse.csr_array if is_sparse else np.ndarray)
    assert (data.feature_names, data.label_names) == (label_names and FEATURES, label_names)
    assert data.ids == (IDS if "id" in options else None)


RESAVED = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "upper case": str.upper,
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "title": lambda text: "Songs of the spring survey\n\n" + text,
    "spaces": lambda text: text.replace(",", " , "),
}
RESAVED_TABLES = {
    **RESAVED,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
    "quotes": lambda text: "\n".join(
        '"' + line.replace(",", '","').replace(".", ",") + '"' for line in text.splitlines()
    ),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "margin": lambda text: "".join("," + line for line in text.splitlines(keepends=True)),
    "comments": lambda text: "# one, two, three, four, five, six, seven, eight\n" + text,
    "repeated header": lambda text: text + text.splitlines()[0],
    "typeset minus": lambda text: text.replace("-", "−"),
}


@pytest.mark.parametrize("form", RESAVED_TABLES)
@pytest.mark.parametrize(
    ("name", "options"), [("plain.csv", BY_ID), ("tags-pipe.csv", {"tags": "moods"})]
)
def test_a_resaved_table_gives_the_songs(inputs, write, name, options, form):
    text = RESAVED_TABLES[form]((inputs / name).read_text())
    assert_is_the_songs(read(write(name, text), **options))


@pytest.mark.parametrize("form", RESAVED)
@pytest.mark.parametrize("name", ["meka-last.arff", "sparse.arff"])
def test_a_resaved_arff_file_gives_the_songs(inputs, write, name, form):
    assert_is_the_songs(read(write(name, RESAVED[form]((inputs / name).read_text()))))


@pytest.mark.parametrize("separator", [",", " ", "|"])
def test_a_table_without_a_header_keeps_its_first_row(tmp_path, separator):
    np.savetxt(tmp_path / "songs.txt", np.hstack([X, Y]), delimiter=separator)
    data = read(tmp_path / "songs.txt", labels=-3)
    assert_is_the_songs(data)
    assert data.label_names is None


@pytest.mark.parametrize("name", ["extreme.txt", "libsvm.svm"])
def test_stray_spaces_add_no_libsvm_row(inputs, write, name):
    text = (inputs / name).read_text().replace("\n", " \n") + "\n   \n"
    assert_is_the_songs(read(write(name, text)))


def test_a_first_row_with_gaps_is_no_title(write):
    assert len(read(write("gaps.csv", "7,,,\n1,2,0,1\n"), labels=-2).Y) == 2


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_file_is_read_and_a_truncated_one_refused(inputs, tmp_path, suffix, module):
    path = tmp_path / f"songs-train.arff.{suffix}"
    path.write_bytes(module.compress((inputs / "mulan.arff").read_bytes()))
    (tmp_path / "songs.xml").write_bytes((inputs / "mulan.xml").read_bytes())
    assert_is_the_songs(read(path))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match="Cannot read"):
        read(path)


def test_a_spreadsheet_may_have_a_title_a_margin_and_a_sheet_of_notes(inputs, tmp_path):
    songs = pd.read_csv(inputs / "plain.csv").astype({"calm": bool, "tempo": str})
    with pd.ExcelWriter(tmp_path / "songs.xlsx") as book:
        pd.DataFrame({"Notes": ["From the spring survey"]}).to_excel(book, index=False)
        songs.to_excel(book, sheet_name="Songs", index=False, startrow=3, startcol=1)
        book.sheets["Songs"]["A1"] = "Song moods"
    assert_is_the_songs(read(tmp_path / "songs.xlsx", **BY_ID))


def test_a_workbook_of_several_tables_is_refused(inputs, tmp_path):
    with pd.ExcelWriter(tmp_path / "songs.xlsx") as book:
        for sheet in "Spring", "Autumn":
            pd.read_csv(inputs / "plain.csv").to_excel(book, sheet_name=sheet)
    with pytest.raises(ValueError, match='"Spring", "Autumn"'):
        read(tmp_path / "songs.xlsx", **BY_ID)


def test_parquet_may_hold_lists_of_tags_and_an_index(tmp_path):
    songs = pd.DataFrame(X, columns=FEATURES, index=[5, 3, 9, 1, 2])
    songs["moods"] = [np.array(MOODS)[row == 1].tolist() for row in Y]
    songs.to_parquet(tmp_path / "songs.parquet")
    assert_is_the_songs(read(tmp_path / "songs.parquet", tags="moods"))


def test_parquet_columns_of_bytes_or_records_can_be_ignored_and_are_not_misread(tmp_path):
    songs = pd.DataFrame(np.hstack([X, Y]), columns=FEATURES + MOODS)
    songs = songs.assign(cover=b"\xff\xd8", album=[{"year": 1990 + k} for k in range(5)])
    songs.to_parquet(path := tmp_path / "songs.parquet")
    assert_is_the_songs(read(path, labels=MOODS, ignore="cover,album"))
    with pytest.raises(ValueError, match='column "album"'):
        read(path, labels=MOODS, ignore="cover")


def test_a_sparse_matlab_matrix_stays_sparse(tmp_path):
    io.savemat(tmp_path / "songs.mat", {"X": sparse.csc_array(X), "Y": sparse.csc_array(Y)})
    data = read(tmp_path / "songs.mat")
    assert_is_the_songs(data)
    assert sparse.issparse(data.X)


def test_arff_rows_have_weights_and_unknown_values(inputs):
    assert_array_equal(read(inputs / "weighted.arff").sample_weight, [1, 1, 2.5, 1, 1])
    data = read(inputs / "unknown.arff")
    assert np.argwhere(data.Y != Y).tolist() == np.argwhere(np.isnan(data.Y)).tolist() == [[0, 0]]
    assert np.argwhere(data.X != X).tolist() == np.argwhere(np.isnan(data.X)).tolist() == [[3, 1]]


def test_a_dataset_refuses_mismatched_lengths():
    with pytest.raises(ValueError, match="X has 4 rows, but Y has 5"):
        Dataset(X[:4], Y)
