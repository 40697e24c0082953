"""A model reads later files as it read its training file, and `describe` shows how that was."""

import json
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jmlcc import BinaryRelevance, load
from jmlcc.cli import _main, main
from jmlcc.cli._memory import remember, rows_to_predict
from jmlcc.cli._reading import Reading
from jmlcc.cli._sources import open_source
from jmlcc.data import Layout, ReadOptions, read, read_later
from jmlcc.preprocessing._encoding import Encoder

POSITIONS = ["--no-header", "--text", "column 1", "--tags", "column 2", "--id", "column 3"]
HEADLESS = {"header": False, "text": ["column 1"], "tags": "column 2"}


@pytest.fixture
def jmlcc(capsys, monkeypatch):
    monkeypatch.setattr(_main, "_cache_compiled_code", lambda: None, raising=False)

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert stop.value.code == 0, err
        return out

    return run


@pytest.fixture
def later(tmp_path):
    def later(training, text, names=("a.csv", "b.csv"), /, **flags):
        for name, content in zip(names, (training, text), strict=True):
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        layout = open_source(str(tmp_path / names[0]), Reading(**flags)).layout
        layout = Layout.from_state(json.loads(json.dumps(asdict(layout))))
        return read_later(tmp_path / names[1], layout, ReadOptions())[0]

    return later


@pytest.mark.parametrize(
    ("training", "text", "flags", "value"),
    [
        ("x;y\n1,5;1\n", "x;y\n1,234;1\n", {}, 1.234),
        ("x;y\n1,5;1\n", "x,y\n1.234,1\n", {}, 1.234),
        ("x;y\n1,234;1\n", "x\n2,345\n", {"decimal": "."}, 2345),
        ("x,y\n13/01/1970,1\n", "x\n02/01/1970\n", {}, 1),
        ("x,y\n13/01/1970,1\n", "x\n1970-01-03\n", {}, 2),
        ("x~y\n1~1\n", "x~y\n5~0\n", {"sep": "~"}, 5),
        ("x,y\n1,1\n", "y;x\n0;5\n", {}, 5),
    ],
)
def test_what_was_settled_in_training_settles_a_later_number(later, training, text, flags, value):
    assert later(training, text, labels=["y"], **flags).X.tolist() == [[value]]


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8"])
def test_a_remembered_encoding_does_not_garble_unicode(later, encoding):
    training, text = "x,y\nżyto,1\n".encode("cp1250"), "x\nmąka\n".encode(encoding)
    assert later(training, text, labels=["y"], text=["x"], encoding="cp1250").X.iloc[0, 0] == "mąka"


@pytest.mark.parametrize(
    ("training", "text", "names", "flags"),
    [
        ("a b\t1\n", "well, so it is\n", ("a.tsv", "b.tsv"), HEADLESS),
        ("a b\t1\n", '"well, so it is",1\n', ("a.tsv", "b.csv"), HEADLESS),
        ("__label__a a b\n", "well, so it is\n", ("a.txt", "b.txt"), {}),
    ],
)
def test_a_later_file_may_be_just_sentences(later, training, text, names, flags):
    assert later(training, text, names, **flags).X.to_numpy().tolist() == [["well, so it is"]]


def test_a_later_cell_is_split_as_in_training(later):
    assert later(
        'x,t\n1,"a, b|c"\n', 'x,t\n1,"a, b"\n', tags="t", tag_separator=["|"]
    ).Y.tolist() == [[1, 0]]
    assert later("x,t\n1,a b\n", "x,t\n1,b a\n", tags="t", tag_separator=[" "]).Y.tolist() == [
        [1, 1]
    ]


def test_a_file_without_its_leading_labels_is_matched_to_the_other_columns(later):
    flags = {"header": False, "tags": "column 1", "text": ["column 2"], "id": "column 3"}
    data = later("a,some text,k1\n", "more text,k2\n", **flags)
    assert (data.X.iloc[0, 0], data.ids) == ("more text", ["k2"])


NUMBERED = "7,2.5,3.5,1,0\n8,4.5,5.5,0,1\n"


@pytest.mark.parametrize("text", ["9,2,3,0,1\n", "9,2,3\n", "2,3\n", "9,2,3,,,\n"])
def test_a_file_without_a_header_may_lack_its_labels_and_then_its_id(later, text):
    assert later(NUMBERED, text, labels=["-2"], id="column 1").X.tolist() == [[2, 3]]


@pytest.mark.parametrize("count", ["-2", "-1"])
def test_a_file_without_a_header_or_its_id_is_not_shifted(later, count):
    with pytest.raises(ValueError, match="unclear which are missing"):
        later(NUMBERED, "2,3,0,1\n", labels=[count], id="column 1")


@pytest.mark.parametrize(("first", "second"), [("45%", "45"), ("45", "45%"), ("$4", "€4")])
def test_a_number_in_another_unit_is_refused(later, first, second):
    with pytest.raises(ValueError, match=f'b.csv, line 2, column "x": "{second}" is in another'):
        later(f"x,y\n{first},1\n", f"x\n{second}\n", labels=["y"])


@pytest.mark.parametrize("second_row", ["", "Your age?,Your pets?\n"])
def test_a_later_header_has_the_rows_that_it_has(later, second_row):
    training = "x,t\nYour age?,Your pets?\n31,cat\n"
    data = later(training, f"x,t\n{second_row}5,cat\n6,\n", tags="t", header_rows=2)
    assert data.X.tolist() == [[5], [6]]


def test_later_labels_are_read_as_in_training(later):
    assert later("x,a,b\n5,1,\n", "x,a,b\n5,,1\n", labels=["-2"]).Y.tolist() == [[0, 1]]
    assert_array_equal(later("x,a,b\n5,1,0\n", "x,a,b\n5,,1\n", labels=["-2"]).Y, [[np.nan, 1]])
    assert np.isnan(later("x,a\n5,0\n", "x,a\n5,9\n", labels=["a"], unknown=["9"]).Y).all()


@pytest.mark.parametrize("files", [("1 0:1 1:1\n", "1 1:1 2:1\n"), ("1 1:1 2:1\n", "1 0:1 1:1\n")])
def test_libsvm_indices_that_count_from_another_number_are_refused(later, files):
    with pytest.raises(ValueError, match="seems to count its features from"):
        later(*files, ("a.svm", "b.svm"))


@pytest.mark.parametrize("labels", [["0", "1", "2"], ["weather", "sport", "prices", "health"]])
def test_a_files_own_class_names_count_only_if_the_model_has_them(inputs, labels):
    layout = Layout([], labels[::-1], "labels", None, [], [], "empty")
    path = inputs / "as-exported/class-names-in-metadata.parquet"
    assert read_later(path, layout, ReadOptions())[0].Y[0, ::-1].argmax() == 0


def test_a_layout_without_units_takes_a_duration_as_the_number_in_the_file(inputs):
    layout = Layout(["wait"], ["late"], None, None, [], [], "empty")
    data = read_later(inputs / "as-exported/durations-us.parquet", layout, ReadOptions())[0]
    assert data.X[0, 0] == 86_400e6


def test_a_layout_of_format_1_reads_tags_and_dates_as_it_did(write):
    kinds = {"id": None, "categorical": [], "text": [], "empty_tags": "empty", "ignored": []}
    layout = Layout.from_state({"features": ["day"], "labels": ["3"], "tags": "t", **kinds})
    text = "@relation r\n@attribute day date yyyyMMdd\n@attribute t string\n@data\n20240317,3.0\n"
    data = read_later(write("a.arff", text), layout, ReadOptions())[0]
    assert_array_equal(np.hstack([data.X, data.Y]), [[20240317, 1]])


@pytest.mark.usefixtures("published")
def test_describe_shows_each_choice_with_its_flag(jmlcc):
    out = jmlcc("describe", "no-header-text.tsv", *POSITIONS, "--label-names", "a,b,c,d")
    for line in "Encoding: utf-8 (--encoding)", "Separator: tab", "Header: no", 'separator: ","':
        assert line in out
    assert '"leaf" has 3, "root" has 2' in jmlcc("describe", "multi-class.arff")


@pytest.mark.usefixtures("published")
@pytest.mark.parametrize(
    ("name", "flags", "tags"),
    [
        ("no-header-text.tsv", [*POSITIONS, "--label-names", "a,b,c,d"], None),
        ("chinese.csv", ["--text", "text", "--tags", "tags"], ["天气", "吃饭"]),
    ],
)
def test_a_model_predicts_a_later_file_with_no_flags(jmlcc, tmp_path, name, flags, tags):
    model, out = tmp_path / "model.jmlcc", tmp_path / "out.csv"
    jmlcc("fit", name, *flags, "--method", "br", "--penalty", "0.01", "--out", model)
    jmlcc("predict", model, Path(name).with_stem(Path(name).stem + "-new"), "--out", out)
    table = pd.read_csv(out)
    if tags:
        assert table["tags"].tolist() == tags
    else:
        assert table["column 3"].tolist() == ["k6", "k7"]
        assert table.columns[2:].tolist() == ["P(a)", "P(b)", "P(c)", "P(d)"]


def test_the_flags_of_predict_overrule_what_the_model_remembers(write):
    training = write("a.csv", "id,day,t\na,13/01/1970,calm|sad\n")
    layout = open_source(str(training), Reading(tags="t", id="id")).layout
    model = SimpleNamespace(
        n_features_in_=1,
        label_names_=layout.labels,
        _encoder=Encoder.fit([[0]]),
        _targets=SimpleNamespace(format=SimpleNamespace(n_labels=2, targets=None)),
    )
    remember(model, layout, Reading())
    flags = Reading(
        date_format="%m/%d/%Y", label_file=write("y.txt", "b 0\n"), label_names="sad,calm"
    )
    data, _ = rows_to_predict(model, str(write("b.csv", "id,day\nb,01/02/1970\n")), flags)
    assert (data.X.tolist(), data.Y.tolist()) == ([[1]], [[0, 1]])


@pytest.mark.parametrize("tag", ["a|b", "=sum"])
def test_predictions_are_read_back_with_their_ids_and_tags(jmlcc, tmp_path, tag):
    rows = {"id": [f"={row}" for row in range(8)], "x": [0, 9] * 4, "t": [[tag], ["c", tag]] * 4}
    pd.DataFrame(rows).to_json(path := tmp_path / "a.json", orient="records")
    model, out = tmp_path / "model.jmlcc", tmp_path / "out.csv"
    jmlcc("fit", path, "--tags=t", "--id=id", "--method=br", "--penalty=0.01", "--out", model)
    jmlcc("predict", model, path, "--out", out)
    written, given = read(out, tags="t", id="id"), read(path, tags="t", id="id")
    assert (written.ids, written.label_names) == (given.ids, given.label_names)
    assert_array_equal(written.Y, given.Y)


@pytest.mark.parametrize("fitted_in", ["python", "shell"])
def test_a_model_reads_vectors_from_a_file_and_from_a_frame(jmlcc, tmp_path, fitted_in):
    frame = pd.DataFrame({"v": [[0, 1], [9, 1]] * 4, "x": 3, "y": [0, 1] * 4})
    frame.to_parquet(path := tmp_path / "a.parquet")
    model, out = tmp_path / "model.jmlcc", tmp_path / "out.csv"
    if fitted_in == "python":
        BinaryRelevance(penalty=0.01).fit(frame[["v", "x"]], frame[["y"]]).save(model)
    else:
        jmlcc("fit", path, "--labels=y", "--method=br", "--penalty=0.01", "--out", model)
    jmlcc("predict", model, path, "--out", out)
    assert pd.read_csv(out)["y"].tolist() == load(model).predict(frame)["y"].tolist() == [0, 1] * 4


def test_the_new_flags_reach_the_reader(jmlcc, inputs, monkeypatch):
    monkeypatch.chdir(inputs / "as-exported")
    out = jmlcc("describe", "two-sheets.xlsx", "--tags=tags", "--text=text", "--sheet=train")
    assert 'Sheet: "train"' in out
    out = jmlcc("describe", "two-header-rows.csv", "--labels=Which*", "--header-rows=2")
    assert "4 rows, 2 features, 5 labels" in out
    out = jmlcc("describe", "uncertain-minus-one.csv", "--labels=-3", "--text=note", "--unknown=-1")
    assert "Unknown: 3 label values" in out
