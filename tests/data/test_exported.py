"""Files as other programs export them, with their rows, labels, ones and unknown labels."""

import json
import subprocess
import sys
from datetime import date, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from jmlcc.data import read

pytestmark = pytest.mark.filterwarnings("error")

TAGS = {"tags": "tags"}
PETS = {"labels": "Pets*", "id": "id"}
IDS = {"tags": "labels", "text": "text"}
QUALTRICS = {"tags": "Q1", "text": "Q2", "id": "ResponseId"}
STUDIO = {"tags": "annotations.result.value.choices", "text": "data.text", "id": "id"}


@pytest.fixture(autouse=True)
def exported(inputs, monkeypatch):
    monkeypatch.chdir(inputs / "as-exported")


def counts(data):
    return (*data.Y.shape, np.nansum(data.Y), np.isnan(data.Y).sum())


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("error-in-tags.xlsx", TAGS, (3, 2, 3, 2)),
        ("null-tags.parquet", TAGS, (3, 2, 3, 2)),
        ("null-in-list.jsonl", TAGS, (3, 2, 3, 2)),
        ("merged-cells.xlsx", TAGS, (3, 2, 5, 0)),
        ("hidden-sheet.xlsx", {"labels": -1}, (2, 1, 1, 0)),
        ("unsaved-formulas.xlsx", {"labels": -1, "ignore": "f"}, (3, 1, 2, 0)),
        ("two-sheets.xlsx", TAGS | {"text": "text", "sheet": "train"}, (2, 2, 3, 0)),
        ("embedding-column.jsonl", TAGS, (3, 2, 4, 0)),
        ("class-names-in-metadata.parquet", IDS, (3, 4, 4, 0)),
        ("class-named-none.csv", {"classes": "pain"}, (5, 3, 5, 0)),
        ("partial-dicts.jsonl", {"tags": "cats", "text": "text"}, (4, 2, 3, 3)),
        ("ones-and-blanks.csv", {"labels": -2}, (4, 2, 4, 0)),
        ("option-text-cells.csv", PETS, (4, 3, 5, 0)),
        ("checked-unchecked.csv", PETS, (4, 2, 4, 0)),
        ("uncertain-minus-one.csv", {"labels": -3, "text": "note", "unknown": "-1"}, (3, 3, 3, 3)),
        ("commas-in-options.csv", {"tags": "travel"}, (5, 3, 8, 0)),
        ("one-stray-semicolon.csv", {"tags": "travel"}, (6, 4, 12, 0)),
        ("choices-mixed.csv", {"tags": "topic", "text": "text", "id": "id"}, (5, 3, 7, 0)),
        ("nested-export.json", STUDIO, (3, 3, 4, 0)),
        ("prefixed-codes-rows.csv", {"id": "id", "label_file": "prefixed-codes.tsv"}, (3, 3, 4, 0)),
        ("three-header-rows.csv", QUALTRICS, (3, 3, 5, 0)),
        ("three-header-rows.csv", QUALTRICS | {"header_rows": 3}, (3, 3, 5, 0)),
        (
            "two-header-rows.csv",
            {"labels": "Which*", "id": "Respondent", "header_rows": 2},
            (4, 5, 8, 0),
        ),
        ("repeated-question.csv", {"tags": "pets", "ignore": "Other*"}, (3, 3, 4, 0)),
        ("repeated-question.csv", {"tags": "pets", "ignore": "Other (please say)"}, (3, 3, 4, 0)),
        (
            "trailing-space-header.csv",
            {"tags": "pets", "ignore": ["Anything else?  Say so, briefly. "]},
            (2, 2, 3, 0),
        ),
    ],
)
def test_a_file_gives_its_counts_without_a_warning(name, options, expected):
    assert counts(read(name, **options)) == expected


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("unsaved-formulas.xlsx", {"labels": -1}, '"f" has formulas with no saved values'),
        ("nested-lists.jsonl", {"tags": "responses", "text": "text"}, 'line 1, column "responses"'),
        ("two-sheets.xlsx", TAGS, '"train", "test". Name one in --sheet'),
        ("two-sheets.xlsx", TAGS | {"sheet": "dev"}, 'no sheet "dev", but "train", "test"'),
        ("two-header-rows.csv", {"labels": "Which*"}, "--header-rows"),
        ("uncertain-minus-one.csv", {"labels": -3, "text": "note"}, "--unknown"),
        ("nested-export.json", {"tags": "annotations.outcome"}, 'no column "annotations.outcome"'),
    ],
)
def test_a_file_is_refused_with_the_way_out(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(name, **options)


def test_a_decimal_mark_applies_to_text_alone():
    X = read("one-typed-comma.xlsx", labels=-1, decimal=",").X
    assert X.T.tolist() == [[1.234, 1.5, 2.25, 3.125], [3.5, 2, 3, 4]]


@pytest.mark.parametrize("unit", ["ns", "us"])
def test_a_duration_is_in_days(unit):
    assert read(f"durations-{unit}.parquet", labels="late").X.tolist() == [[1], [28]]


def test_a_spreadsheets_dates_and_times_keep_their_types(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["day", "wait", "y"])
    book.active.append([date(1970, 2, 1), timedelta(days=2), True])
    book.active.append(["1970-01-03", time(6), False])
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx", labels="y").X.tolist() == [[31, 2], [2, 0.25]]


def test_numbered_categories_stay_categories():
    data = read("integer-categories.parquet", labels="grade")
    assert data.targets == {"grade": ["grade=1", "grade=2", "grade=3"]}
    assert data.X["postcode"].dtype == "category"


def test_parquet_keeps_a_class_that_no_row_has(tmp_path):
    pl = pytest.importorskip("polars")
    pain = pl.Series(["Mild", "None"], dtype=pl.Enum(["None", "Mild", "Severe"]))
    pl.DataFrame({"x": [1, 2], "pain": pain}).write_parquet(tmp_path / "a.parquet")
    data = read(tmp_path / "a.parquet", labels="pain")
    assert data.label_names == ["pain=None", "pain=Mild", "pain=Severe"]
    assert_array_equal(data.Y, [[0, 1, 0], [1, 0, 0]])


def test_hugging_faces_names_reach_tags_and_classes(tmp_path):
    names = read("class-names-in-metadata.parquet", **IDS).label_names
    assert names == ["weather", "sport", "prices", "health"]
    features = {"y": {"names": ["low", "mid", "high"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pa.table({"y": [2, 0]}, metadata=metadata), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", labels="y").label_frame()["y"].tolist() == ["high", "low"]


@pytest.mark.parametrize("names", ["id2label.json", "names-list.json"])
def test_label_names_may_be_json(names):
    data = read("ids.csv", label_names=names, **IDS)
    assert (data.label_names, data.Y.sum(0).tolist()) == (["weather", "sport", "prices"], [2, 2, 1])


def test_a_vector_is_a_block_of_features():
    data = read("embedding-column.jsonl", **TAGS)
    assert data.feature_names == ["vector[0]", "vector[1]", "vector[2]"]
    assert data.X[0].tolist() == [0.12, -0.4, 0.88]


def test_near_and_far_are_not_both_false():
    assert read("near-far.csv", labels="hit").X["range"].tolist() == ["N", "F"] * 3


def test_polish_is_detected():
    with pytest.warns(UserWarning, match="cp1250"):
        data = read("central-european.csv", text="text", id="id", **TAGS)
    assert (data.label_names, counts(data)) == (["pogoda", "sport", "łąka"], (6, 3, 9, 0))


def test_an_option_may_be_called_none_or_never_be_chosen(write):
    path = write("a.csv", "x,Pets [Cat],Pets [None],Pets [Emu]\n1,Cat,,\n2,,None,\n")
    for source in path, pd.read_csv(path, keep_default_na=False, na_values=[""]):
        assert read(source, labels="Pets [*]").Y.tolist() == [[1, 0, 0], [0, 1, 0]]


def test_annotators_must_agree_and_a_task_without_any_is_unknown(write):
    def task(*annotations):
        results = [{"result": [{"value": {"choices": each}}]} for each in annotations]
        return {"id": 1 + len(results), "data": {"text": "so", "age": 7}, "annotations": results}

    path = write("a.json", json.dumps([task(), task(["a"]), task(["b"], ["b"])]))
    data = read(path, **STUDIO)
    assert data.feature_names == ["data.text", "data.age"]
    assert_array_equal(data.Y, [[np.nan] * 2, [1, 0], [0, 1]])
    path = write("b.json", json.dumps([task(["a"], ["b"])]))
    with pytest.raises(ValueError, match=r"row 1.*records differ"):
        read(path, **STUDIO)
    second = STUDIO | {"tags": "annotations.1.result.value.choices"}
    assert read(path, **second).label_names == ["b"]


def test_labels_are_parsed_without_the_readers_and_files_are_read_without_jax(inputs):
    script = (
        "import sys; from jmlcc.data import Dataset, encode_labels\n"
        "assert 'jmlcc.data.readers' not in sys.modules\n"
        "from jmlcc.data import read; read(sys.argv[1], labels='hit')\n"
        "assert 'jax' not in sys.modules"
    )
    command = [sys.executable, "-c", script, inputs / "as-exported/near-far.csv"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=inputs.parents[2])
    assert result.returncode == 0, result.stderr
