import itertools
import json

import numpy as np
import pytest
from scipy import stats

from jmlcc.evaluation import Evaluation, rank


def evaluation(**by_method):
    """The given scores per fold, both as a gain and as a loss."""
    results = {name: {"exact_match": each, "cll_loss": each} for name, each in by_method.items()}
    return Evaluation(results, {}, {}, {}, {}, [75] * 4, [25] * 4, "subset", 0)


def test_ranks_follow_the_direction_of_the_metric_and_share_ties():
    sets = {
        "one": evaluation(a=[0.9], b=[0.5], c=[0.5], silent=[None]),
        "two": evaluation(a=[0.7], b=[0.1], c=[0.8], silent=[0.9]),
    }
    assert rank(sets).ranks.to_numpy().tolist() == [[1, 2.5, 2.5], [2, 3, 1]]
    assert list(rank(sets, "cll_loss").average_rank.items()) == [
        ("b", 1.25),
        ("c", 2.25),
        ("a", 2.5),
    ]


def test_a_clean_sweep_of_six_sets_has_the_textbook_p_values():
    sets = {f"set {i}": evaluation(a=[0.9 + i / 99], b=[0.5], c=[0.1 - i / 99]) for i in range(6)}
    ranking = rank(sets)
    # Of 2⁶ patterns of signs two are as extreme, and Holm triples the least of three p-values.
    assert ranking.p_values.loc["a", "b"] == ranking.p_values.loc["c", "b"] == 3 * 2 / 2**6
    # Friedman's statistic is N(k - 1) = 12, on two degrees of freedom.
    assert ranking.friedman == pytest.approx(np.exp(-12 / 2))


def test_on_one_set_the_t_test_is_corrected_for_shared_training_rows():
    first, second = [0.5, 0.6, 0.55, 0.7], [0.4, 0.58, 0.45, 0.5]
    corrected = stats.ttest_rel(first, second).statistic / np.sqrt(1 + 4 * 25 / 75)
    ranking = rank(evaluation(a=first, b=second))
    assert ranking.p_values.loc["a", "b"] == pytest.approx(2 * stats.t.sf(corrected, 3))
    assert ranking.friedman is None


def test_a_tiny_p_value_keeps_its_digits_in_json():
    ranking = rank({f"set {i}": evaluation(a=[0.9 + i / 999], b=[0.5]) for i in range(45)})
    written = json.loads(json.dumps(ranking.to_dict(), allow_nan=False))
    assert written["p_values"]["a"] == {"a": None, "b": pytest.approx(2 / 2**45, abs=0)}
    assert written["average_rank"] == {"a": 1, "b": 2}


def test_identical_methods_do_not_differ():
    same = evaluation(a=[0.5, 0.6], b=[0.5, 0.6], c=[0.5, 0.6])
    several = rank({"one": same, "two": same})
    assert rank(same).p_values.loc["a", "b"] == several.p_values.loc["a", "b"] == 1
    assert several.friedman == 1


def test_methods_with_the_same_number_of_right_rows_tie():
    random = np.random.default_rng(0)
    for _ in range(40):
        a, b = (random.multinomial(70, [0.25] * 4) / 30 for _ in range(2))
        assert rank(evaluation(a=a, b=b)).average_rank.tolist() == [1.5, 1.5]


@pytest.mark.parametrize("seed", range(4))
def test_wilcoxon_is_exact_with_ties_and_zeros(seed):
    random = np.random.default_rng(seed)
    right, gain = random.integers(10, 60, 15), random.integers(-2, 4, 15)
    pairs = enumerate(zip(right / 70, (right + gain) / 70, strict=True))
    ranking = rank({f"set {i}": evaluation(a=[a], b=[b]) for i, (a, b) in pairs})
    gain = gain[gain != 0]
    ranks = stats.rankdata(np.abs(gain))
    every_sum = np.array(list(itertools.product([-1, 1], repeat=len(gain)))) @ ranks
    expected = np.mean(np.abs(every_sum) >= abs(np.sign(gain) @ ranks))
    assert ranking.p_values.loc["a", "b"] == pytest.approx(expected)


@pytest.mark.parametrize(("n_methods", "n_sets"), [(2, 6), (3, 7), (4, 8), (5, 9), (6, 10)])
def test_a_clean_sweep_needs_as_many_sets_as_the_manual_says(n_methods, n_sets):
    def least_p_value(n):
        sweep = evaluation(**{f"method {k}": [k / 10] for k in range(n_methods)})
        return rank({f"set {i}": sweep for i in range(n)}).p_values.min(axis=None)

    assert least_p_value(n_sets) <= 0.05 < least_p_value(n_sets - 1)
