"""A model reads later files as it read its training file, and `describe` shows how that was."""

import json
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jmlcc.cli import _main, main
from jmlcc.cli._memory import remember, rows_to_predict
from jmlcc.cli._reading import Reading
from jmlcc.cli._sources import open_source, open_table, read_like
from jmlcc.data._layout import Layout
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
        return read_like(open_table(tmp_path / names[1], Reading(), layout), layout, Reading())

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


def test_a_file_without_its_leading_labels_gets_a_warning(later):
    flags = {"header": False, "tags": "column 1", "text": ["column 2"], "id": "column 3"}
    with pytest.warns(UserWarning, match="column 1 must still be there"):
        later("a,some text,k1\n", "more text,k2\n", **flags)


def test_a_layout_of_format_1_reads_tags_and_dates_as_it_did(write):
    kinds = {"id": None, "categorical": [], "text": [], "empty_tags": "empty", "ignored": []}
    layout = Layout.from_state({"features": ["day"], "labels": ["3"], "tags": "t", **kinds})
    text = "@relation r\n@attribute day date yyyyMMdd\n@attribute t string\n@data\n20240317,3.0\n"
    data = read_like(open_table(write("a.arff", text), Reading(), layout), layout, Reading())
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
