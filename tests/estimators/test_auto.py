"""The automatic model: one distribution, from members that suit the data."""

import functools
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score

import jmlcc
from tests.estimators.grid import measurements, words
from tests.oracles import check_every_query, hide, label_sets, two_regimes


@functools.cache
def fitted(d):
    """With 17 labels, a few sets recur, so that the shortlist matters."""
    X, Y = two_regimes(500)
    if d > 4:
        Y = np.hstack([Y, Y[:, np.arange(d - 4) % 4] != (X[:, :1] > 1)])
        Y = (np.random.default_rng(0).random(Y.shape) < 0.02) != Y
    return jmlcc.AutoClassifier("low").fit(X[:400], Y[:400]), X[400:], Y[400:].astype(float)


@pytest.mark.parametrize("d", [4, pytest.param(17, marks=pytest.mark.slow)])
def test_it_is_one_distribution_and_every_query_agrees_with_it(d):
    (auto, X, Y), sets = fitted(d), label_sets(d)
    model, X = auto.model_, X[: 4 if d == 4 else 2]
    assert model.reranker is not None
    table = np.exp([auto.log_prob(np.tile(row, (len(sets), 1)), sets) for row in X])
    np.testing.assert_allclose(table.sum(1), 1, rtol=1e-4)
    for known in None, hide(Y[: len(X)], 0.7):
        check_every_query(model, X, table, known)


def test_the_pure_model_runs_under_jit_and_survives_a_file_and_a_pickle(tmp_path):
    auto, X, Y = fitted(4)
    expected = auto.log_prob(X, Y)
    traced = jax.jit(lambda X: jmlcc.log_prob(auto.model_, X, Y.astype(int)))(X)
    assert np.median(abs(traced - expected)) < 1e-3
    auto.save(tmp_path / "model")
    for copy in jmlcc.load(tmp_path / "model"), pickle.loads(pickle.dumps(auto)):
        np.testing.assert_array_equal(copy.log_prob(X, Y), expected)
        np.testing.assert_array_equal(copy.predict(X, "macro_f1"), auto.predict(X, "macro_f1"))
        pd.testing.assert_frame_equal(copy.report_, auto.report_)


def test_it_finds_what_a_linear_chain_cannot_and_reports_how():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 6))
    Y = np.column_stack([X[:, 0] * X[:, 1] > 0, abs(X[:, 2]) > 1, X[:, 3] > 0.5])
    X[:, 3] = np.exp(5 * X[:, 3])
    auto = jmlcc.AutoClassifier("low").fit(X[:1000], Y[:1000])
    assert auto.score(X[1000:], Y[1000:]) > 0.93
    assert jmlcc.ClassifierChain().fit(X[:1000], Y[:1000]).score(X[1000:], Y[1000:]) < 0.5
    report = auto.report_
    assert report["log loss"].idxmin() == "stacked ensemble"
    assert report["weight"]["boosted trees"] > 0.3 > report["weight"]["linear"]


@pytest.mark.parametrize("repeats", [1, 3])
def test_no_member_validates_on_labels_that_are_noise(repeats):
    random = np.random.default_rng(0)
    X, Y = random.normal(size=(150, 8)), random.integers(2, size=(150, 3))
    X = np.repeat(X, repeats, 0) + 1e-3 * random.normal(size=(150 * repeats, 8))
    groups = np.repeat(np.arange(150), repeats)
    auto = jmlcc.AutoClassifier("low").fit(X, np.repeat(Y, repeats, 0), groups=groups)
    assert auto.report_["log loss"].min() > 0.95 * 3 * np.log(2)
    assert min(auto.info_.set_losses) > 0.93 * 3 * np.log(2)


def test_it_learns_from_words_and_from_unknown_labels():
    (X, Y), (fresh, truth) = words(0), words(1)
    auto = jmlcc.AutoClassifier().fit(X, hide(Y, 0.3))
    assert "kernel on relevant features" in auto.report_.index
    assert auto.score(fresh, truth) > 0.84


def test_a_missing_value_can_be_the_signal():
    X, Y = measurements(0, 300, 4)
    Y[:, 0] = np.arange(300) % 3 == 0
    X[Y[:, 0] == 1, 2] = np.nan
    for model in jmlcc.AutoClassifier("low"), jmlcc.BinaryRelevance(missing_indicators=True):
        assert (model.fit(X[:200], Y[:200]).predict(X[200:])[:, 0] == Y[200:, 0]).all()


@pytest.mark.parametrize(
    "model", [jmlcc.AutoClassifier("low"), jmlcc.ClassifierChain(tune_thresholds=True)]
)
def test_thresholds_come_near_the_best_for_the_true_probabilities(model):
    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 3))
    chances = expit(1.2 * X - [2, 3, 3.5])
    Y = (random.random(X.shape) < chances).astype(int)
    model.fit(X[:1500], Y[:1500])
    X, Y, chances = X[1500:], Y[1500:], chances[1500:]
    for average in "micro", "macro":
        score = functools.partial(f1_score, Y, average=average)
        best = max(score(chances > level) for level in np.linspace(0.05, 0.5, 19))
        assert score(model.predict(X, f"{average}_f1")) > best - 0.04 > score(model.predict(X))


def test_other_estimators_refuse_those_losses_and_name_the_remedy():
    X, Y = measurements(0)
    with pytest.raises(ValueError, match="tune_thresholds=True"):
        jmlcc.BinaryRelevance().fit(X, Y).predict(X, "micro_f1")
    with pytest.raises(ValueError, match="tune_thresholds=True"):
        jmlcc.evaluate({"br": jmlcc.BinaryRelevance()}, (X, Y), loss="micro_f1")
    found = jmlcc.evaluate({"a": jmlcc.AutoClassifier("low")}, (X, Y), folds=2, loss="micro_f1")
    assert found.by_fold("micro_f1")["a"].min() > 0.5


@pytest.mark.parametrize(("n", "m", "d"), [(1, 2, 2), (3, 1, 1), (40, 0, 3), (60, 3, 300)])
def test_extreme_sizes_get_probabilities(n, m, d):
    random = np.random.default_rng(0)
    X, Y = random.normal(size=(n, m)), random.integers(2, size=(n, d))
    Y[:, 1:2] = 0
    chances = jmlcc.AutoClassifier("low").fit(X, Y).predict_proba(X)
    assert ((chances > 0) & (chances < 1)).all()
    assert (chances[:, 1:2] < 0.5).all()


def test_progress_goes_to_standard_error_when_asked(capsys):
    jmlcc.AutoClassifier("low", verbose=False).fit(*measurements(0, 40, 3))
    assert capsys.readouterr().err == ""
    jmlcc.AutoClassifier("low", verbose=True).fit(*measurements(0, 40, 3))
    printed = capsys.readouterr()
    assert (printed.out, "fitted random forest" in printed.err) == ("", True)
