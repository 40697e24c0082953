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


def test_identical_methods_do_not_differ():
    same = evaluation(a=[0.5, 0.6], b=[0.5, 0.6], c=[0.5, 0.6])
    several = rank({"one": same, "two": same})
    assert rank(same).p_values.loc["a", "b"] == several.p_values.loc["a", "b"] == 1
    assert several.friedman == 1
