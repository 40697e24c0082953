import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from jmlcc import plots
from jmlcc.evaluation import Ranking


def ranking(names, p_values, **more):
    ranks = pd.Series(np.arange(1.0, len(names) + 1), names)
    p_values = pd.DataFrame(p_values, names, names)
    return Ranking("micro_f1", pd.DataFrame(), pd.DataFrame(), ranks, p_values, None, **more)


@pytest.mark.parametrize("seed", range(5))
def test_the_bars_are_the_largest_groups_in_which_no_pair_differs(seed):
    p_values = np.random.default_rng(seed).random((7, 7)) / 4
    p_values = np.minimum(p_values, p_values.T) + np.diag([np.nan] * 7)
    alike = [
        set(group)
        for size in range(2, 8)
        for group in combinations(range(7), size)
        if all(p_values[pair] > 0.05 for pair in combinations(group, 2))
    ]
    expected = [sorted(group) for group in alike if not any(group < other for other in alike)]
    [axes] = plots.critical_difference(ranking(list("abcdefg"), p_values)).axes
    bars = [(line.get_xdata() - 1).tolist() for line in axes.lines if line.get_gid() == "bar"]
    assert sorted(bars) == sorted(expected)


def test_names_stay_text_and_a_method_that_failed_is_named():
    found = ranking([r"$\frac$", "b"], np.full((2, 2), 0.01), left_out={"$^$": "failed"})
    figure = plots.critical_difference(found)
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    assert [text.get_text() for text in figure.axes[0].texts] == [r"$\frac$ (1.00)", "b (2.00)"]
    assert figure.get_supxlabel() == "Not ranked: $^$"
