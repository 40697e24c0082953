"""Long work says how far it is. The clock here is made up, and moves only when it is read."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jmlcc
from jmlcc.estimators import _progress, _queries

X = np.random.default_rng(0).normal(size=(128, 3))
Y = X > 0


@pytest.fixture
def clock(monkeypatch):
    def tick(seconds):
        monkeypatch.setattr(_progress, "monotonic", itertools.count(0, seconds).__next__)

    return tick


def test_lines_start_after_ten_seconds_and_tell_the_time_left(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(_progress, "monotonic", lambda: now)
    progress = _progress.Progress("Work", 100, "steps")
    for count, now in (4, 8), (2, 12), (1, 14), (43, 100), (50, 200):  # noqa: B007
        progress.advance(count)
    assert capsys.readouterr().err.splitlines() == [
        "Work: 6 of 100 steps, about 3 min left (12 s)",
        "Work: 50 of 100 steps, about 2 min left (2 min)",
        "Work: 100 of 100 steps (3 min)",
    ]


def test_a_first_step_that_compiles_does_not_set_the_time_left(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(_progress, "monotonic", lambda: now)
    progress = _progress.Progress("Work", 30, "steps")
    for now in 40, 41, 46:  # noqa: B007
        progress.advance()
    assert capsys.readouterr().err.splitlines() == [
        "Work: 1 of 30 steps (40 s)",
        "Work: 3 of 30 steps, about 2 min left (46 s)",
    ]


@pytest.mark.parametrize("loss", ["subset", "f1"])
def test_only_a_long_prediction_shows_progress(loss, clock, monkeypatch, capsys):
    model = jmlcc.ClassifierChain([0, 1, 2], penalty=1.0).fit(X, Y)
    clock(0)
    expected = model.predict(X, loss)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(_queries, "SEARCH_CELLS", 1)
    clock(20)
    assert_array_equal(model.predict(X, loss), expected)
    out, err = capsys.readouterr()
    assert [line.split(" rows")[0] for line in err.splitlines()] == [
        f"ClassifierChain: {done} of 128" for done in (32, 64, 96, 128)
    ]
    assert (out, err.count(" left")) == ("", 3)


def test_a_row_without_an_answer_keeps_its_number_in_a_later_batch(monkeypatch):
    model, huge = jmlcc.ClassifierChain([0, 1, 2], penalty=1.0).fit(X / 100, Y), X / 100
    huge[100] = 3e38, -3e38, 3e38
    monkeypatch.setattr(_queries, "SEARCH_CELLS", 1)
    with pytest.raises(ValueError, match="no answer for row 100:"):
        model.predict(huge, "f1")
