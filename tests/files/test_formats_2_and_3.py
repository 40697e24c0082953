"""Files of formats 2 and 3 open whole, and answer as they did when they were written."""

import json
from pathlib import Path

import equinox as eqx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jmlcc
from jmlcc.cli import main
from tests.files.recorded import answers, own_parts

HERE = Path(__file__).parent
FOLDERS = ["format-2", "format-3"]
NAMES = [f"{x}/{path.stem}" for x in FOLDERS for path in sorted((HERE / x).glob("*.json"))]


def load(path):
    return jmlcc.load(path, like=list(own_parts().values()))


def recorded(name):
    return json.loads((HERE / f"{name}.json").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_a_file_answers_as_it_did_and_again_once_saved_in_todays_format(name, tmp_path):
    expected, opened = recorded(name), load(HERE / f"{name}.jmlcc")
    jmlcc.save(opened, tmp_path / "again")
    again = load(tmp_path / "again")
    assert eqx.tree_equal(getattr(again, "model_", again), getattr(opened, "model_", opened))
    for model in opened, again:
        same, close = answers(model, expected["inputs"])
        assert same == expected["same"]
        for key, values in expected["close"].items():
            assert_allclose(close[key], values, atol=1e-4, rtol=1e-4, err_msg=key)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("command-line", []),
        ("command-line-tags", ["--coverage", "0.8"]),
        ("command-line-graph", ["--edges", "later-edges.csv"]),
    ],
)
@pytest.mark.parametrize("folder", FOLDERS)
def test_the_command_line_writes_the_table_that_it_did(folder, name, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(HERE / folder)
    files = f"{name}.jmlcc", "later-songs.csv"
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, ["predict", *files, *flags, "--out", tmp_path / "out.csv"])))
    found, expected = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(f"{name}.csv")
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_file_still_knows_its_training_rows(folder):
    X, Y = map(np.array, recorded(f"{folder}/calibrated")["inputs"]["trained_on"])
    with pytest.raises(ValueError, match="100% of these rows were in training"):
        load(HERE / folder / "calibrated.jmlcc").calibrate(X, Y)
