import json
from pathlib import Path

import pytest
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier

from jmlcc.cli import _jobs
from jmlcc.cli._methods import METHODS
from jmlcc.cli._options import TrainingFlags
from jmlcc.data import load

SONGS = "songs.csv --labels -2 --id song"


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch, songs):
    """Quick methods in place of ours: `br` learns nothing, and the others learn the songs."""
    for name in "cc", "pcc", "ecc", "epcc", "ctbn", "m-ctbn", "m-cc":
        monkeypatch.setitem(METHODS, name, DecisionTreeClassifier)
    monkeypatch.setitem(METHODS, "br", DummyClassifier)


def report():
    return json.loads(Path("out.json").read_text())


def test_the_table_shows_the_mean_of_the_folds_in_the_json(jmlcc):
    out = jmlcc(f"evaluate {SONGS} --folds 3 --json out.json").out
    results = report()["results"]
    assert list(results) == ["br", "pcc", "ctbn", "m-cc"]
    assert results["pcc"]["exact_match"] == [1, 1, 1]
    assert results["pcc"]["cll_loss"] == [None] * 3
    [row] = (line.split() for line in out.splitlines() if line.startswith("exact_match"))
    assert float(row[1]) == pytest.approx(sum(results["br"]["exact_match"]) / 3, abs=5e-4)
    assert row[4:7] == ["1.000", "±", "0.000"]


@pytest.mark.parametrize("flags", ["cc,br", "cc br", "CC, br", "cc --methods br"])
def test_methods_may_be_listed_in_any_way(jmlcc, flags):
    jmlcc(f"evaluate {SONGS} --methods {flags} --folds 2 --json out.json")
    assert list(report()["results"]) == ["cc", "br"]


def test_eight_methods_fit_eighty_columns_without_a_broken_figure(jmlcc):
    out = jmlcc(f"evaluate {SONGS} --folds 2 --methods br,cc,pcc,ecc,epcc,ctbn,m-ctbn,m-cc").out
    rows = [line for line in out.splitlines() if line.startswith("exact_match")]
    assert " ".join(rows).count("1.000 ± 0.000") == 7
    assert max(map(len, out.splitlines())) <= 80


def test_several_sets_rank_the_methods(jmlcc, songs):
    songs[:40].to_csv("fewer.csv", index=False)
    out = jmlcc(f"evaluate fewer.csv {SONGS} --methods br pcc --folds 2 --json out.json").out
    assert report()["ranking"]["average_rank"] == {"pcc": 1, "br": 2}
    assert [each["data"] for each in report()["sets"]] == ["fewer.csv", "songs.csv"]
    assert "average rank 1.00 2.00" in " ".join(out.split())


def test_results_are_kept_when_they_cannot_be_ranked(jmlcc, songs):
    songs[:40].to_csv("fewer.csv", index=False)
    flags = "--methods br --folds 2 --rank-by cll_loss --json out.json"
    assert "No method gives cll_loss" in jmlcc(f"evaluate fewer.csv {SONGS} {flags}").err
    assert (len(report()["sets"]), report()["ranking"]) == (2, None)


def test_columns_without_names_must_be_those_of_the_training_file(jmlcc):
    Path("train.csv").write_text("7,1,0\n8,0,1\n")
    Path("wider.csv").write_text("7,1,1,0\n")
    Path("sparse.svm").write_text("0 1:1\n")
    jmlcc("evaluate train.csv --labels -1 --ignore *1 --methods cc --test train.csv")
    for test, column in ("wider.csv", "column 4"), ("sparse.svm", "feature 1"):
        error = jmlcc(f"evaluate train.csv --labels -1 --methods cc --test {test}", status=1).err
        assert f'{test} has "{column}", which the training data did not' in error


def test_a_test_file_is_matched_by_name_and_its_new_tags_count(jmlcc):
    Path("test.csv").write_text("moods,key,tempo\ncalm,major,61\nsad|angry,minor,141\n")
    jmlcc("evaluate tags.csv --tags moods --id song --test test.csv --methods cc --json out.json")
    results = report()["results"]["cc"]
    assert (results["exact_match"], results["hamming_loss"]) == ([1 / 2], [1 / 6])


def test_libsvm_files_line_up_whichever_indices_occur(jmlcc):
    Path("train.svm").write_text("0 0:1\n1 1:1\n2 2:1\n" * 3)
    Path("test.svm").write_text("1 1:1\n")
    jmlcc("evaluate train.svm --test test.svm --methods cc --json out.json")
    assert report()["results"]["cc"]["exact_match"] == [1]


def test_a_libsvm_file_that_seems_to_count_from_one_is_refused(jmlcc):
    Path("train.svm").write_text("0 0:1\n1 1:1\n")
    Path("test.svm").write_text("0 1:1\n1 2:1\n")
    [line] = jmlcc("evaluate train.svm --test test.svm --methods cc", 1).err.splitlines()
    assert line.startswith("Error: test.svm seems to count its features from 1")


def test_a_labelled_share_sets_the_size_of_the_training_set(jmlcc):
    jmlcc(f"evaluate {SONGS} --edges edges.csv --methods br --labelled 0.2 --json out.json")
    assert report()["train_sizes"] == [12] * 10


def test_by_label_shows_each_label_and_a_note_names_those_never_predicted(jmlcc, songs):
    out = jmlcc(f"evaluate {SONGS} --methods br pcc --folds 2 --by-label").out
    calm = str(songs.calm.sum())
    assert ["calm", calm, calm, *["1.000"] * 5] in map(str.split, out.splitlines())
    assert "br never predicts" in out
    assert "pcc never predicts" not in out


@pytest.mark.parametrize("flags", ["--groups Album", "--groups album --ignore album"])
def test_groups_come_from_a_column_that_is_no_feature(jmlcc, songs, flags):
    album = songs.index // 6
    pairs = songs[["song"]].assign(album=album, track=songs.index, a=album % 2, b=album % 2)
    pairs.to_csv("songs.csv", index=False)
    jmlcc(f"evaluate {SONGS} --methods cc --json out.json")
    assert sum(report()["results"]["cc"]["exact_match"]) > 7
    assert "1 feature," in jmlcc(f"evaluate {SONGS} --methods cc --json out.json {flags}").out
    assert sum(report()["results"]["cc"]["exact_match"]) == 0


def test_folds_by_time_and_from_a_file(jmlcc, songs):
    songs.insert(1, "day", [f"2024-{1 + row // 20:02}-15" for row in range(60)])
    songs.to_csv("songs.csv", index=False)
    jmlcc(f"evaluate {SONGS} --methods cc --time day --folds 2 --json out.json")
    assert (report()["train_sizes"], report()["test_sizes"]) == ([20, 40], [20, 20])
    Path("splits.json").write_text('[{"train": ["s0", "s1"], "test": ["s7"]}, [[0], [1, 2, 3]]]')
    out = jmlcc(f"evaluate {SONGS} --methods cc --splits splits.json --json out.json").out
    assert (report()["train_sizes"], report()["test_sizes"]) == ([2, 1], [1, 3])
    assert '2 folds from "splits.json"' in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("yaest", "The named sets are yeast"),
        ("songs.csv", "--labels"),
        ("songs.csv --labels tempo --id song", 'line 2, column "tempo"'),
        ("yeast --labels 3", "--labels is for files"),
        (f"{SONGS} --methods forest", 'no method "forest"'),
        (f"{SONGS} --methods icml", "--edges"),
        (f"{SONGS} --folds 61", "60 rows into 61 folds"),
        (f"{SONGS} --given-split", "two files"),
        (f"{SONGS} --test tags.csv", "cannot be scored"),
        (f"{SONGS} --test songs.csv --labelled 0.5", "only one of"),
        (f"{SONGS} --groups album", 'no column "album"'),
        (f"{SONGS} --time key", "neither a number nor a date"),
        (f"{SONGS} --splits tags.csv", "Cannot read splits"),
        (f"{SONGS} --diagram ranks.gif", ".pdf, .svg or .png"),
        (f"{SONGS} --latex out.json", "a file each"),
        (f"{SONGS} --checkpoint tags.csv", "is a file"),
        (f"{SONGS} --repeats 2 --test songs.csv", "these folds are fixed"),
        (f"{SONGS} --rank-by luck", 'no metric "luck"'),
        (f"{SONGS} --json nowhere/out.json", "does not exist"),
        (f"{SONGS} --json songs.csv", "also an input"),
    ],
)
def test_bad_input_gets_one_line_and_replaces_nothing(jmlcc, arguments, cause):
    Path("out.json").write_text("earlier")
    [line] = jmlcc(f"evaluate --json out.json --force {arguments}", status=1).err.splitlines()
    assert cause in line
    assert Path("out.json").read_text() == "earlier"


def test_a_hierarchy_is_reported_by_level(jmlcc, songs):
    songs.assign(sad=songs.sad & songs.calm).to_csv("songs.csv", index=False)
    Path("rules.json").write_text('{"implies": [["sad", "calm"]]}')
    line = f"evaluate {SONGS} --methods pcc --folds 2"
    assert "by level" not in jmlcc(line).out
    rows = list(map(str.split, jmlcc(f"{line} --constraints rules.json").out.splitlines()))
    assert ["1", "1", "1.000", "1.000"] in rows
    assert ["2", "1", "1.000", "1.000"] in rows


def test_repeats_resume_from_a_checkpoint_and_end_in_a_table_and_a_diagram(jmlcc, songs):
    songs[:40].to_csv("fewer.csv", index=False)
    line = f"evaluate fewer.csv {SONGS} --methods br pcc --folds 2 --checkpoint kept"
    assert "came from" not in jmlcc(line).err
    found = jmlcc(f"{line} --repeats 3 --json out.json --latex table.tex --diagram ranks.svg")
    assert "8 fits came from kept" in found.err
    assert "over 3 repeats of 2 folds" in found.out
    assert report()["sets"][1]["results"]["pcc"]["exact_match"] == [1] * 6
    assert r"average rank & $2.00$ & $\mathbf{1.00}$ \\" in Path("table.tex").read_text()
    assert "pcc (1.00)" in Path("ranks.svg").read_text()


def test_a_diagram_that_cannot_be_drawn_is_an_error_after_the_other_files(jmlcc):
    flags = "--methods br pcc --folds 2 --rank-by precision_at_5 --json out.json"
    found = jmlcc(f"evaluate {SONGS} {flags} --diagram ranks.svg", status=1)
    assert "Error: ranks.svg was not written" in found.err
    assert report()["results"]["pcc"]["exact_match"] == [1, 1]


def test_a_method_that_fails_costs_no_other_result(jmlcc, songs, monkeypatch):
    monkeypatch.setitem(METHODS, "cc", lambda: DecisionTreeClassifier(max_depth=-1))
    songs[:40].to_csv("fewer.csv", index=False)
    flags = "--methods br cc pcc --folds 2 --json out.json --by-label"
    found = jmlcc(f"evaluate fewer.csv {SONGS} {flags}", status=1)
    assert found.err.startswith("Error: cc failed on fewer.csv, fold 0: InvalidParameterError")
    assert "failed 1.000 ± 0.000" in " ".join(found.out.split("songs.csv:")[1].split())
    assert 'cc is not ranked, since it failed on "fewer.csv", "songs.csv".' in found.out
    assert report()["ranking"]["average_rank"] == {"pcc": 1, "br": 2}


def test_a_terminal_gets_a_bar_with_the_time_left(jmlcc, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    found = jmlcc(f"evaluate {SONGS} --methods br pcc --folds 3")
    assert "6/6" in found.err
    assert "left" in found.err
    assert "exact_match" in found.out


@pytest.mark.parametrize(
    ("gib", "encoder", "count"), [(256, None, 16), (16, None, 5), (16, "name", 1), (1, None, 1)]
)
def test_the_default_jobs_are_the_cores_as_far_as_memory_goes(monkeypatch, gib, encoder, count):
    monkeypatch.setattr(_jobs.joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(_jobs, "_memory", lambda: gib * 2**30)
    training = TrainingFlags(encoder=encoder)
    assert _jobs.choose_workers(None, [load("yeast")], training) == (count, 0)
    assert _jobs.choose_workers(3, [load("yeast")], training) == (3, 0)


@pytest.mark.slow
def test_jobs_give_the_same_figures(jmlcc):
    results = []
    for jobs in 1, 2:
        jmlcc(f"evaluate {SONGS} --methods bsvm --jobs {jobs} --json out.json --plots pictures")
        results.append(report()["results"])
    assert results[0] == results[1]
