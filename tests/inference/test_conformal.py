"""The threshold's promise, and lists against enumeration."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jmlcc.inference import _conformal
from jmlcc.inference._modes import Mode

D = 7
EVERY_SET = np.array(list(itertools.product([0, 1], repeat=D)))
CHANCES = np.random.default_rng(0).beta(0.6, 0.6, (50, 1, D)).clip(0.01, 0.99)
LOG_PROBS = np.log(np.where(EVERY_SET, CHANCES, 1 - CHANCES)).sum(2)
ORDER = np.argsort(-LOG_PROBS)


def top(rows, k, certified=True):
    best = ORDER[rows, :k]
    log_probs = np.take_along_axis(LOG_PROBS[rows], best, 1)
    return Mode(EVERY_SET[best], log_probs, np.full(len(rows), certified))


@pytest.mark.parametrize(("n", "coverage"), [(9, 0.9), (19, 0.95), (29, 0.9), (40, 0.8), (99, 0.7)])
def test_each_of_n_plus_one_rows_left_out_in_turn_is_covered_just_often_enough(n, coverage):
    scores = -np.arange(n + 1.0)
    n_covered = sum(
        score >= _conformal.threshold(np.delete(scores, row), coverage)
        for row, score in enumerate(scores)
    )
    assert n_covered - 1 < round(coverage * (n + 1), 9) <= n_covered


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.9, 0.95, 0.99, 0.123])
def test_fewer_rows_than_the_fewest_give_no_threshold(coverage):
    n = _conformal.fewest_rows(coverage)
    enough, too_few = (_conformal.threshold(np.zeros(size), coverage) for size in (n, n - 1))
    assert too_few == -np.inf < enough


@pytest.mark.parametrize("limit", [1, 8, 20, 127, 1000])
@pytest.mark.parametrize("least", [-0.5, -4, -7, -40])
def test_lists_are_those_of_enumeration_and_say_when_they_are_cut(least, limit, monkeypatch):
    monkeypatch.setattr(_conformal, "BLOCK_ENTRIES", 2000)
    found = _conformal.lists_above(top, 50, D, least, limit)
    lengths = np.maximum((least <= LOG_PROBS).sum(1), 1)
    assert_array_equal(found.cut_short, lengths > limit)
    for row, labels in enumerate(found.labels):
        assert_array_equal(labels, EVERY_SET[ORDER[row, : min(lengths[row], limit)]])


def test_an_unproven_search_counts_as_whole_only_where_too_little_probability_is_left():
    found = _conformal.lists_above(lambda rows, k: top(rows, k, False), 50, D, -4, 39)
    left = 1 - np.exp(top(np.arange(50), 40).log_prob).sum(1)
    assert 0 < found.cut_short.sum() < 50
    assert found.cut_short[left >= np.exp(-4)].all()
