"""Hierarchies, classes, rules from a file and the method auto, from the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jmlcc import Constraints, load
from jmlcc.data import read

SONGS = "songs.csv --labels -2 --id song"


def table(result):
    return pd.read_csv(io.StringIO(result.out), keep_default_na=False)


def test_auto_fits_predicts_explains_and_is_evaluated(jmlcc, songs):
    jmlcc(f"fit {SONGS} --method auto --effort low --out model")
    assert load("model").effort == "low"
    for flags in "", "--loss micro_f1":
        found = table(jmlcc(f"predict model songs.csv {flags}"))
        assert (found[["calm", "sad"]] == songs[["calm", "sad"]]).all(axis=None)
    assert "tempo" in jmlcc("explain model songs.csv --rows s0").out
    assert "auto" in jmlcc(f"evaluate {SONGS} --methods auto --effort low --folds 2").out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--method auto --penalty 3", "Leave out --penalty"),
        ("--method br --effort low", "--effort"),
    ],
)
def test_a_flag_that_would_go_unused_is_refused(jmlcc, songs, flags, cause):
    assert cause in jmlcc(f"fit {SONGS} {flags} --out model", status=1).err


def test_the_flags_reach_the_estimator(jmlcc, songs):
    flags = "--l1-ratio 1 --class-weight 3 --standardize ranks --missing-indicators"
    jmlcc(f"fit {SONGS} --method br {flags} --tune-thresholds --out model")
    expected = {"l1_ratio": 1, "class_weight": {0: 1, 1: 3}, "standardize": "ranks"}
    expected |= {"missing_indicators": True, "tune_thresholds": True}
    assert {name: getattr(load("model"), name) for name in expected} == expected


def test_rules_come_from_a_file_and_rows_that_break_them_are_named(jmlcc, songs):
    Path("rules.json").write_text(json.dumps({"at_most_one": [["calm", "sad"]]}))
    fit = f"fit {SONGS} --method br --constraints rules.json --out model"
    assert 'at most one of "calm", "sad"' in " ".join(jmlcc(fit, status=1).err.split())
    songs.query("calm + sad < 2").to_csv("some.csv", index=False)
    jmlcc(fit.replace("songs.csv", "some.csv"))
    found = table(jmlcc("predict model songs.csv --costs 1,99"))
    assert (found["calm"] + found["sad"]).max() == 1


def test_a_column_of_classes_needs_its_flag_and_comes_back_as_a_column(jmlcc, songs):
    songs.assign(calm=songs["calm"] + songs["sad"]).to_csv("songs.csv", index=False)
    assert "--classes" in jmlcc(f"fit {SONGS} --method pcc --out model", status=1).err
    jmlcc(f"fit {SONGS} --classes calm --method pcc --out model")
    assert (table(jmlcc("predict model songs.csv"))["calm"] == songs["calm"] + songs["sad"]).all()
    assert "pcc" in jmlcc(f"evaluate {SONGS} --classes calm --methods pcc --folds 2").out


ROWS = "".join(f"{x},{x % 3},{{{x % 3}}}\n" for x in range(30))
FILES = {
    "tree": ("class hierarchical a,a/x,a/y", "a/x", "a/y", "a"),
    "dag": ("class hierarchical root/a,a/x,a/y", "x", "y", "a"),
}


@pytest.mark.parametrize("kind", ["tree", "dag", "mulan"])
def test_a_published_hierarchy_becomes_constraints_that_fit_uses(jmlcc, kind):
    if kind == "mulan":
        declared = "\n@attribute ".join(f"{name} {{0,1}}" for name in "axy")
        cells, names = ("1,1,0", "1,0,1", "1,0,0"), ("x", "y", "a")
        nested = '<label name="a"><label name="x"/><label name="y"/></label>'
        Path("h.xml").write_text(
            f'<labels xmlns="http://mulan.sourceforge.net/labels">{nested}</labels>'
        )
    else:
        declared, *cells = FILES[kind]
        names = cells
    head = (
        f"@relation h\n@attribute u numeric\n@attribute v numeric\n@attribute {declared}\n@data\n"
    )
    Path("h.arff").write_text(head + ROWS.format(*cells))
    data = read("h.arff")
    expected = Constraints([(names[0], names[2]), (names[1], names[2])])
    assert data.constraints.by_position(3, data.label_names) == expected.by_position(
        3, data.label_names
    )
    jmlcc("fit h.arff --method br --out model")
    orphan = np.array([[name == names[0] for name in data.label_names]], float)
    assert load("model").log_prob(np.zeros((1, 2)), orphan) == -np.inf
    assert "br" in jmlcc("evaluate h.arff --methods br --folds 2").out
