from pathlib import Path

from numpy.testing import assert_allclose

import jmlcc
from jmlcc.cli._pictures import EvaluationFigures, model_figures, subfolders
from jmlcc.evaluation import Benchmark, ComparisonOptions, Examples, compare
from tests.oracles import planted

X, Y = planted()


def test_calibration_pairs_every_row_with_its_own_held_out_probabilities():
    pictures = EvaluationFigures(["br"])
    separable = (X > 0).astype(float)
    methods = {"br": jmlcc.BinaryRelevance(penalty=0.1)}
    steps = []
    dict(
        compare(
            {"it": Benchmark(methods, (X, separable), folds=2)}, ComparisonOptions(), steps.append
        )
    )
    for step in reversed(steps):
        pictures.add(step)
    curves, sizes = pictures.figures()["calibration"].axes
    assert sizes.lines[0].get_ydata().sum() == separable.size
    assert_allclose(curves.lines[1].get_ydata()[[0, -1]], [0, 1])


def test_each_restart_of_a_mixture_gets_its_pictures():
    mixture = jmlcc.ChainMixture(n_experts=2, n_restarts=2, penalty=1.0).fit(X, Y)
    figures = model_figures("m", mixture, Examples(X, Y, None, list("abcd")))
    assert set(figures) == {"m-structures-1", "m-structures-2", "m-gate-1", "m-gate-2", "m-growth"}
    names = figures["m-gate-2"].axes[1].get_yticklabels()
    assert sorted(name.get_text() for name in names) == list("abcd")


def test_files_of_one_name_get_a_folder_each():
    folders = subfolders(Path("out"), ["a/songs.csv", "b/songs.csv"])
    assert list(folders.values()) == [Path("out/1-songs"), Path("out/2-songs")]
