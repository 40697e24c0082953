"""What `predict` can make of a distribution."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jmlcc import BinaryRelevance, load, save

MOODS, CHANCES = ["calm", "sad"], ["P(calm)", "P(sad)"]
SONGS = "songs.csv --labels -2 --id song"
BR = "--method br --penalty 20 --out model"
ICA = "--method ml-ica --conditional linear --out model"


def table(result):
    return pd.read_csv(io.StringIO(result.out), keep_default_na=False)


@pytest.fixture
def predict(jmlcc, songs):
    jmlcc(f"fit {SONGS} {BR}")
    return lambda flags="": table(jmlcc(f"predict model songs.csv {flags}"))


def test_costs_move_each_labels_threshold(predict):
    found = predict("--costs sad=9,1 --costs 1,9")
    assert_array_equal(found[MOODS], found[CHANCES] > [0.1, 0.9])
    assert (found[MOODS] != predict()[MOODS]).any().all()


def test_top_k_gives_the_most_probable_labels(predict):
    found = predict("--top-k 1")
    assert_array_equal(found[MOODS], np.eye(2)[found[CHANCES].to_numpy().argmax(1)])


def test_label_sets_come_with_their_probabilities_best_first(predict, songs):
    found, chances = predict("--label-sets 9"), predict()[CHANCES].to_numpy().repeat(4, 0)
    assert list(found) == ["song", "rank", *MOODS, "probability"]
    assert_array_equal(found["song"], songs["song"].repeat(4))
    assert_array_equal(found["rank"], [1, 2, 3, 4] * 60)
    expected = np.where(found[MOODS], chances, 1 - chances).prod(1)
    assert_allclose(found["probability"], expected, atol=1e-5)
    assert (np.diff(expected.reshape(60, 4)) <= 1e-5).all()
    assert len(predict("--label-sets 9 --known")) == 60


def test_a_doubtful_row_gets_question_marks(predict, jmlcc):
    plain = predict()
    confidence = np.maximum(plain[CHANCES], 1 - plain[CHANCES]).prod(axis=1)
    flag = f"--abstain-below {(bar := confidence.mean())}"
    found = predict(flag)
    assert_allclose(found["confidence"], confidence, atol=1e-5)
    assert_array_equal(found[MOODS], plain[MOODS].astype(str).mask(confidence < bar, "?", axis=0))
    jmlcc(f"fit tags.csv --tags moods --id song {BR}")
    assert_array_equal(predict(flag)["moods"] == "?", confidence < bar)


def test_a_model_of_tags_from_python_decides_too(predict, songs):
    expected = predict("--loss f1")
    tags = [[mood for mood in MOODS if row[mood]] for _, row in songs.iterrows()]
    BinaryRelevance(penalty=20).fit(songs[["tempo", "key"]], tags).save("model")
    assert_array_equal(predict("--loss f1")[MOODS], expected[MOODS])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--costs 5", "as in 1,5"),
        ("--costs glad=1,5", '"glad" is not among'),
        ("--costs 0,1", "positive numbers"),
        ("--costs 1,5 --loss f1", "only one of --costs and --loss f1"),
        ("--label-sets 2 --abstain-below 0.5", "only one of"),
        ("--top-k 3", "from 1 to the 2 labels"),
        ("--max-sets 3", "for the lists of --coverage"),
    ],
)
def test_a_bad_decision_gets_one_line(predict, jmlcc, flags, cause):
    [line] = jmlcc(f"predict model songs.csv {flags}", status=1).err.splitlines()
    assert cause in line


def test_a_model_that_cannot_answer_says_why(predict, jmlcc):
    svm = Path(__file__).parents[1] / "files" / "format-1" / "svm-ensemble.jmlcc"
    load(svm).save("svm")
    pd.read_csv(svm.with_name("rows.csv")).to_csv("rows.csv", index=False)
    assert "no SVM" in jmlcc("predict svm rows.csv --label-sets 2", status=1).err
    save(load("model").model_, "pure")
    assert "pure model" in jmlcc("predict pure songs.csv", status=1).err


def test_edges_may_give_row_numbers_beside_ids(jmlcc, songs):
    Path("numbers.csv").write_text("".join(f"{row},{(row + 1) % 60}\n" for row in range(60)))
    Path("names.csv").write_text("".join(f"s{row},s{(row + 1) % 60}\n" for row in range(60)))
    songs.loc[[4, 6], MOODS] = [[0, 0], [1, 1]]
    songs[MOODS] = songs[MOODS].astype(object).mask(songs["song"] == "s5", "?", axis=0)
    songs.to_csv("songs.csv", index=False)
    answers = []
    for edges, flag in ("names.csv", ""), ("numbers.csv", "--nodes rows"):
        jmlcc(f"fit {SONGS} --edges {edges} {flag} {ICA}")
        answers.append(jmlcc(f"predict model songs.csv --edges {edges}").out)
    assert answers[0] == answers[1]
    assert "node s4" in jmlcc("explain model songs.csv --edges numbers.csv").out
    line = f"fit songs.csv --labels -2 --ignore song --edges numbers.csv --nodes names {ICA}"
    assert "Give it in --id" in jmlcc(line, status=1).err
