"""Real estimators, all on one small shape so that little is compiled."""

import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jmlcc import BinaryRelevance, load
from jmlcc.evaluation import Examples
from jmlcc.evaluation._splits import splits

MOODS = ["calm", "sad"]
BR = "--method br --penalty 1 --out model"
SONGS = "songs.csv --labels -2 --id song"


def table(result):
    return pd.read_csv(io.StringIO(result.out), keep_default_na=False)


def test_a_model_needs_no_flags_or_labels_and_matches_columns_by_name(jmlcc, songs):
    jmlcc(f"fit {SONGS} {BR}")
    songs[["key", "tempo", "song"]].assign(note="new").to_csv("new.csv", index=False)
    jmlcc("predict model new.csv --out out.tsv")
    predicted = pd.read_csv("out.tsv", sep="\t")
    assert list(predicted) == ["song", "calm", "sad", "P(calm)", "P(sad)"]
    assert_array_equal(predicted[["song", *MOODS]], songs[["song", *MOODS]])
    assert_allclose(predicted[["P(calm)", "P(sad)"]], load("model").predict_proba(songs), rtol=1e-5)


def test_labels_in_the_file_count_only_when_asked(jmlcc, songs):
    jmlcc(f"fit {SONGS} {BR}")
    songs.assign(calm=1 - songs["calm"], sad="?").to_csv("new.csv", index=False)
    assert_array_equal(table(jmlcc("predict model new.csv"))[MOODS], songs[MOODS])
    told = table(jmlcc("predict model new.csv --known"))
    assert_array_equal(told[MOODS], songs[MOODS].assign(calm=1 - songs["calm"]))


def test_tags_come_back_as_tags_and_empty_ones_are_counted(jmlcc, songs):
    out = jmlcc(f"fit tags.csv --tags moods --id song {BR}").out
    assert f"Empty tags: {(songs[MOODS].sum(axis=1) == 0).sum()} rows" in out
    expected = pd.read_csv("tags.csv", keep_default_na=False)["moods"]
    assert_array_equal(table(jmlcc("predict model songs.csv"))["moods"], expected)


def test_conditioning_on_empty_tags_is_pointed_out(jmlcc, songs):
    jmlcc(f"fit tags.csv --tags moods --id song {BR}")
    assert "Empty tags" in jmlcc("predict model tags.csv --known").err
    assert not jmlcc("predict model tags.csv --known --empty-tags unknown").err


def test_a_category_is_matched_in_any_case_and_an_unseen_one_is_named(jmlcc, songs):
    assert 'Categorical features: "key".' in jmlcc(f"fit {SONGS} {BR}").out
    songs.loc[0, "key"] = "dorian"
    songs.assign(key=songs["key"].str.upper()).to_csv("new.csv", index=False)
    result = jmlcc("predict model new.csv")
    assert_array_equal(table(result)[MOODS][1:], songs[MOODS][1:])
    assert result.err == 'Not seen in training, so read as missing: "DORIAN" in "key".\n'


def test_a_model_that_is_fitted_again_forgets_its_file(jmlcc, songs):
    jmlcc(f"fit {SONGS} {BR}")
    load("model").fit(songs[["key", "tempo"]], songs[MOODS[::-1]]).save("model")
    assert_array_equal(table(jmlcc("predict model songs.csv"))[MOODS], songs[MOODS])


@pytest.mark.parametrize("form", ["columns", "tags"])
def test_a_model_that_gains_a_label_keeps_its_ids_and_obeys_known(jmlcc, songs, form):
    jmlcc(f"fit {SONGS if form == 'columns' else 'tags.csv --tags moods --id song'} {BR}")
    labels = songs[MOODS].assign(fast=songs["calm"])
    batch = (
        labels if form == "columns" else [list(labels.columns[row == 1]) for row in labels.values]
    )
    load("model").partial_fit(songs[["tempo", "key"]], batch).save("model")
    songs.assign(calm=0, sad=0, fast=1, moods="fast").to_csv("new.csv", index=False)

    free = table(jmlcc("predict model new.csv"))
    assert_array_equal(free["song"], songs["song"])
    assert_array_equal(free["P(fast)"] > 0.5, labels["fast"])
    told = table(jmlcc("predict model new.csv --known"))
    assert (told[["P(calm)", "P(sad)", "P(fast)"]] == [0, 0, 1]).all(axis=None)


def test_a_file_of_format_1_still_remembers_how_to_read(jmlcc):
    shutil.copytree(Path(__file__).parents[1] / "files" / "format-1", "old")
    predicted = table(jmlcc("predict old/command-line.jmlcc old/rows.csv"))
    labels = json.loads(Path("old/command-line.json").read_text())["labels"]
    assert predicted.iloc[:, :4].to_dict("list") == {"song": list("abcde"), **labels}


def test_fit_draws_what_the_method_has(jmlcc, songs):
    jmlcc(f"fit {SONGS} {BR} --plots a/b")
    assert not Path("a").exists()
    jmlcc(f"fit {SONGS} --method pcc --penalty 1 --out model --plots a/b")
    [picture] = Path("a/b").iterdir()
    assert (picture.name, picture.read_bytes()[1:4]) == ("pcc-structures.png", b"PNG")


def test_without_matplotlib_plots_are_refused_before_the_work(jmlcc, songs, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    [line] = jmlcc(f"fit {SONGS} {BR} --plots pictures", status=1).err.splitlines()
    assert "jmlcc[plots]" in line
    assert not Path("model").exists()


def test_text_that_looks_like_a_formula_stays_text(jmlcc, songs):
    songs.loc[:3, "song"] = ["=1+1", "@home", "-7", "-A1"]
    songs.rename(columns={"calm": "+calm"}).to_csv("songs.csv", index=False)
    jmlcc(f"fit {SONGS} {BR}")
    predicted = table(jmlcc("predict model songs.csv"))
    assert list(predicted["song"][:4]) == ["'=1+1", "'@home", "-7", "'-A1"]
    assert predicted.columns[1] == "'+calm"


def test_an_svm_gives_scores(jmlcc, songs):
    jmlcc(f"fit {SONGS} --method bsvm --out model")
    assert_array_equal(table(jmlcc("predict model songs.csv"))["score(sad)"] > 0, songs["sad"])


def test_a_model_saved_from_python_reads_files_too(jmlcc, songs):
    BinaryRelevance(penalty=1.0).fit(songs[["key", "tempo"]], songs[MOODS]).save("model")
    predicted = table(jmlcc("predict model tags.csv --id song"))
    assert_array_equal(predicted[["song", *MOODS]], songs[["song", *MOODS]])


def test_a_graph_model_labels_the_other_nodes_and_remembers_its_edge_flags(jmlcc, songs):
    hidden = songs.astype(dict.fromkeys(MOODS, float))
    hidden.loc[::3, MOODS] = np.nan
    hidden.to_csv("songs.csv", index=False)
    flags = "--directed --edge-weight plays"
    jmlcc(f"fit {SONGS} --edges edges.csv {flags} --method ml-ica --out model")
    predicted = jmlcc("predict model songs.csv --edges edges.csv")
    assert_array_equal(table(predicted)[MOODS], songs[MOODS])
    assert predicted.out == jmlcc(f"predict model songs.csv --edges edges.csv {flags}").out
    assert "--edges" in jmlcc("predict model songs.csv", status=1).err


def test_the_labels_of_test_nodes_reach_no_method(jmlcc, songs):
    flags = "--edges edges.csv --methods icml collective --labelled 0.5 --folds 1 --json out.json"
    [(_, test)] = splits(Examples(songs, songs[MOODS].to_numpy()), 1, 0, 0.5)

    def losses():
        jmlcc(f"evaluate {SONGS} {flags}")
        results = json.loads(Path("out.json").read_text())["results"]
        return np.array([values["hamming_loss"] for values in results.values()])

    before = losses()
    songs.loc[test, MOODS] = 1 - songs.loc[test, MOODS]
    songs.to_csv("songs.csv", index=False)
    assert_allclose(losses(), 1 - before)


def test_evaluate_gives_each_method_the_metrics_that_it_has(jmlcc, songs):
    flags = "--edges edges.csv --methods br bsvm ml-ica --penalty 1 --folds 2 --json out.json"
    jmlcc(f"evaluate {SONGS} {flags} --plots pictures")
    assert sorted(each.stem for each in Path("pictures").iterdir()) == ["calibration", "rounds"]
    results = json.loads(Path("out.json").read_text())["results"]
    assert all(0 < loss < 30 * np.log(4) / 2 for loss in results["br"]["cll_loss"])
    assert results["bsvm"]["cll_loss"] == results["ml-ica"]["cll_loss"] == [None, None]
    assert all(min(values["macro_auc"]) > 0.95 for values in results.values())


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit short.csv --labels -1 --out out.csv", 'column "tempo"'),
        (f"fit {SONGS} --out out.csv --plots short.csv/pictures", "short.csv is a file"),
        ("predict model short.csv --out out.csv", 'no column "key"'),
        ("predict songs.csv songs.csv --out out.csv", "songs.csv"),
        ("predict absent songs.csv --out out.csv", "absent"),
        ("predict model yeast --out out.csv", "columns differ"),
        ("predict model songs.csv --out out.xlsx", ".csv or .tsv"),
    ],
)
def test_bad_input_gets_one_line_and_replaces_nothing(jmlcc, songs, command, cause):
    jmlcc(f"fit {SONGS} {BR}")
    Path("short.csv").write_text("song,tempo\ns1,60\n")
    Path("out.csv").write_text("earlier")
    [line] = jmlcc(f"{command} --force", status=1).err.splitlines()
    assert cause in line
    assert Path("out.csv").read_text() == "earlier"


def test_files_of_edges_are_matched_by_name(jmlcc, songs):
    alike = [(f"s{i}", f"s{j}") for i in range(60) for j in range(i) if j % 7 == i % 7]
    pd.DataFrame(alike, columns=["source", "target"]).to_csv("covers.csv", index=False)
    songs.assign(sad=songs["sad"].where(songs.index < 40)).to_csv("songs.csv", index=False)
    pd.read_csv("edges.csv").iloc[:, :2].to_csv("edges.csv", index=False)
    jmlcc(f"fit {SONGS} --edges edges.csv --edges covers.csv --method collective --out model")
    ask = "predict model songs.csv --edges {} --edges {}".format
    Path("other.csv").write_text(Path("covers.csv").read_text())
    expected = jmlcc(ask("edges.csv", "covers.csv")).out
    assert jmlcc(ask("covers.csv", "edges.csv")).out == expected
    assert jmlcc(ask("other.csv", "edges.csv")).out != expected
