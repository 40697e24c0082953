"""Several methods on several data sets: the tidy results, failures, and the tables."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.dummy import DummyClassifier
from sklearn.metrics import brier_score_loss, recall_score
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import jmlcc
from jmlcc.evaluation import Evaluation, Study, _progress, evaluate, rank, study
from tests.evaluation.ideas import table

SETS = {"one": table(1), "two": table(2)}
METHODS = {
    "tree": DecisionTreeClassifier(max_depth=2, random_state=0),
    "near": KNeighborsClassifier(),
}


class Fragile(DummyClassifier):
    """It fails on the folds that train on the first row of the second set."""

    def fit(self, X, y):
        if SETS["two"][0][0, 0] in X:
            raise ZeroDivisionError("no luck")
        return super().fit(X, y)


def recorded(**sets):
    """A study with these values of exact match, by set, method and fold."""

    def evaluation(by_method):
        results = {name: {"exact_match": values} for name, values in by_method.items()}
        n_folds = len(next(iter(by_method.values())))
        return Evaluation(results, {}, {}, {}, {}, [90] * n_folds, [10] * n_folds, "subset", 0)

    return Study({name: evaluation(by_method) for name, by_method in sets.items()})


def test_each_repeat_is_an_evaluation_with_the_next_seed():
    found = study(METHODS, SETS, folds=3, repeats=2, seed=5)
    assert list(found.frame) == ["data", "method", "repeat", "fold", "metric", "value"]
    for repeat in 0, 1:
        alone = evaluate(METHODS, SETS["two"], folds=3, seed=5 + repeat).results["near"]["micro_f1"]
        rows = found.frame.query(
            f"data == 'two' and method == 'near' and metric == 'micro_f1' and repeat == {repeat}"
        )
        assert rows["fold"].tolist() == [0, 1, 2]
        assert rows["value"].tolist() == alone
        assert found["two"].results["near"]["micro_f1"][3 * repeat :][:3] == alone
    assert found.frame["value"].notna().all()
    assert found.failures.empty


def test_the_time_left_goes_by_the_fits_after_the_first(capsys, monkeypatch):
    clock = iter([100, 110, 130, 131, 132, 133, 134, 135])
    monkeypatch.setattr(_progress, "monotonic", lambda: next(clock))
    monkeypatch.setattr(_progress, "INTERVAL_SECONDS", -np.inf)
    study(METHODS, SETS, folds=2, verbose=True)
    lines = [line.partition(" (")[0] for line in capsys.readouterr().err.splitlines()]
    assert lines[:3] == [
        "study: 1 of 8 fits",
        "study: 2 of 8 fits, about 0:01:00 left",
        "study: 3 of 8 fits, about 0:01:15 left",
    ]


def test_repeats_do_not_pass_for_independent_tests():
    found = evaluate(METHODS, SETS["one"], folds=3, repeats=4)
    by_fold = found.by_fold("macro_auc")
    plain = stats.ttest_rel(by_fold["tree"], by_fold["near"]).statistic
    corrected = plain * np.sqrt((1 / 12) / (1 / 12 + 20 / 40))
    p_value = rank(found, "macro_auc").p_values.loc["tree", "near"]
    assert p_value == pytest.approx(2 * stats.t.sf(abs(corrected), 11))


@pytest.mark.parametrize("options", [{"folds": KFold(2)}, {"test": SETS["two"]}])
def test_fixed_folds_are_not_repeated(options):
    with pytest.raises(ValueError, match="these folds are fixed"):
        evaluate(METHODS, SETS["one"], repeats=2, **options)


def test_ranks_and_p_values_agree_with_scipy():
    values = np.random.default_rng(0).random((9, 3)) + np.array([[0, 0.3, 0.6]])
    sets = {f"set{k}": dict(zip("abc", row[:, None], strict=True)) for k, row in enumerate(values)}
    ranking = recorded(**sets).rank()
    np.testing.assert_array_equal(ranking.ranks, stats.rankdata(-values, axis=1))
    assert ranking.friedman == pytest.approx(stats.friedmanchisquare(*values.T).pvalue)
    pairs = [(0, 1), (0, 2), (1, 2)]
    raw = [stats.wilcoxon(values[:, a], values[:, b], method="exact").pvalue for a, b in pairs]
    holm = np.maximum.accumulate(np.sort(raw) * [3, 2, 1]).clip(max=1)
    assert sorted(ranking.p_values.iloc[a, b] for a, b in pairs) == pytest.approx(holm)


def test_a_metric_of_ones_own_is_a_gain_and_never_gets_margins():
    def recall(truth, labels, probabilities):
        return recall_score(truth, labels, average="micro")

    def minus_brier(truth, labels, probabilities):
        return -brier_score_loss(truth.ravel(), probabilities.ravel())

    methods = METHODS | {"svm": OneVsRestClassifier(LinearSVC())}
    own = {"recall": recall, "brier_loss": minus_brier}
    found = study(methods, SETS, test={"one": SETS["two"]}, folds=2, metrics=own)
    X, Y = SETS["two"]
    expected = recall(Y, methods["svm"].fit(*SETS["one"]).predict(X), None)
    assert found["one"].results["svm"]["recall"] == [pytest.approx(expected)]
    assert found["two"].results["svm"]["brier_loss"] == [None, None]
    ranking = found.rank("brier_loss")
    assert ranking.ranks.loc["one"].idxmin() == ranking.scores.loc["one"].idxmax()
    assert ranking.left_out == {"svm": 'has no value on "one", "two"'}
    assert "brier_loss" in found["one"].summary()


@pytest.mark.parametrize(
    ("own", "error"),
    [
        ({"micro_f1": max}, "a metric already"),
        ([max], "by name"),
        ({"each": lambda truth, labels, _: (truth == labels).mean(0)}, "one number"),
        ({"typo": lambda truth, labels, _: truth.maen()}, "maen.*\n.*svm on one, fold 0"),
    ],
)
def test_a_faulty_metric_is_not_taken_for_a_missing_value(own, error):
    with pytest.raises((ValueError, AttributeError), match=error):
        study({"svm": OneVsRestClassifier(LinearSVC())}, SETS, folds=2, metrics=own)


def test_a_failure_is_shown_everywhere_and_the_others_go_on():
    with pytest.warns(UserWarning, match='2 fits of "fragile" failed.*no luck'):
        found = study({"fragile": Fragile()} | METHODS, SETS, folds=KFold(3))
    failures = found.failures
    assert failures[["data", "method", "fold"]].to_numpy().tolist() == [
        ["two", "fragile", 1],
        ["two", "fragile", 2],
    ]
    assert "raise ZeroDivisionError" in failures["traceback"][0]
    assert found.table()["fragile"].tolist()[1:] == ["failed", "–"]
    assert "two & failed &" in found.to_latex()
    assert "fragile failed on 2 of 3 folds" in repr(found["two"])
    assert found["two"].summary().loc["fragile"].isna().all()
    assert found.rank().left_out == {"fragile": 'failed on "two"'}
    assert repr(found.rank()).endswith('fragile is left out: it failed on "two".')
    assert found.rank().ranks.equals(study(METHODS, SETS, folds=KFold(3)).rank().ranks)
    assert json.loads(json.dumps(found["two"].to_dict()))["fit_seconds"]["fragile"][1] is None
    with pytest.raises(ZeroDivisionError):
        evaluate({"fragile": Fragile()}, SETS["two"], folds=2)


def test_tables_and_graphs_share_a_study():
    ring = sparse.csr_array(np.roll(np.eye(60), 1, axis=0))
    methods = {"ica": jmlcc.CollectiveClassifier.paper("ml-ica"), "tree": METHODS["tree"]}
    with pytest.warns(UserWarning, match="ica needs a graph"):
        found = study(methods, SETS, graph={"one": ring}, folds=2)
    assert found["one"].results == evaluate(methods, SETS["one"], graph=ring, folds=2).results
    assert list(found["two"].failures) == ["ica"]


@pytest.mark.parametrize(
    ("datasets", "options", "error"),
    [
        (SETS["one"], {}, "as names"),
        ([], {}, "as names"),
        (SETS, {"folds": {"three": 2}}, 'folds names "three"'),
        (SETS, {"folds": {"two": 61}}, "two: Cannot cut 60 rows"),
        (SETS, {"repeats": 0}, "from 1 up"),
    ],
)
def test_bad_arguments_are_refused_before_any_fit(fits, datasets, options, error):
    with pytest.raises(ValueError, match=error):
        study(METHODS, datasets, **options)
    assert fits == []


@pytest.mark.parametrize(
    ("method", "error"), [(DummyClassifier, "it is a class"), ("pcc", "it: .* fit and predict")]
)
def test_what_is_no_estimator_is_refused_before_any_fit(fits, method, error):
    with pytest.raises(ValueError, match=error):
        study(METHODS | {"it": method}, SETS)
    assert fits == []


def test_the_table_marks_every_best_and_ends_with_the_ranks():
    found = recorded(
        first={"a": [0.5, 0.7], "b": [0.6, 0.6], "c": [0.1, 0.2]},
        second={"a": [0.2, 0.2], "b": [0.9, 0.8], "c": [0.3, 0.3]},
    )
    expected = {
        "first": ["**0.60 ± 0.14**", "**0.60 ± 0.00**", "0.15 ± 0.07"],
        "second": ["0.20 ± 0.00", "**0.85 ± 0.07**", "0.30 ± 0.00"],
        "average rank": ["2.25", "**1.25**", "2.50"],
    }
    assert found.table(digits=2).T.to_dict("list") == expected
    assert r"second & $0.200 \pm 0.000$ & $\mathbf{0.850 \pm 0.071}$ &" in found.to_latex()
    assert pd.unique(found.table("cll_loss").to_numpy().ravel()).tolist() == ["–"]


def test_names_stay_text_in_latex():
    lines = (
        recorded(**{"[x]\n\\input{y}": {"a_b & 50%": [0.5], "--$~": [0.4]}}).to_latex().split("\n")
    )
    assert lines[3] == r"exact\_match & a\_b \& 50\% & -{}-\$\textasciitilde{} \\"
    assert lines[5].startswith(r"{[}x] \textbackslash{}input\{y\} & ")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
def test_the_latex_compiles_and_prints_the_names_as_they_are_spelt(tmp_path):
    names = ["a_b & 50%", "#1 {x} $y$", "<a|b>", "\\input{x}", "Müller--2"]
    by_method = {name: [0.1 * place, 0.5] for place, name in enumerate(names)}
    found = recorded(**{"[first]": by_method, "*second": by_method})
    document = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\tiny"
        f"\n{found.to_latex()}"
        r"\end{document}"
    )
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "paper.pdf", "-"]).decode()
    # LaTeX's default font draws an underscore as a rule, and an accent as a character of its own.
    for name in "b & 50%", *names[1:4], "ller--2", "[first]", "*second":
        assert name in text
