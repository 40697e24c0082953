"""Ordinary data on which a careless fit gives a wrong answer."""

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain as PeerChain
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jmlcc


def rows(n, seed=0, m=6, noise=0.6):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, m))
    weights = np.random.default_rng(99).normal(size=(m, 3))
    return X, (X @ weights + noise * random.logistic(size=(n, 3)) > 0).astype(int)


TEST = rows(2000, seed=1)


def auto():
    return jmlcc.AutoClassifier("low")


@pytest.mark.parametrize(
    "estimator", [auto(), jmlcc.ClassifierChain(tune_thresholds=True)], ids=repr
)
@pytest.mark.parametrize("loss", ["micro_f1", "macro_f1"])
def test_a_label_that_training_lacks_is_never_predicted(estimator, loss):
    X, Y = rows(120)
    found = estimator.fit(X, np.c_[Y, np.zeros((120, 4))]).predict(TEST[0], loss)
    assert found[:, :3].any(0).all()
    assert not found[:, 3:].any()


@pytest.mark.parametrize("estimator", [jmlcc.ClassifierChain(), jmlcc.BinaryRelevance()], ids=repr)
def test_the_order_of_classes_changes_nothing(estimator):
    X, y = load_iris(return_X_y=True)
    answers = []
    for order in [0, 1, 2], [1, 0, 2], [1, 2, 0]:
        target = pd.DataFrame({"kind": pd.Categorical(y, order)})
        model = estimator.fit(X[::2], target[::2])
        assert model.score(X[1::2], target[1::2]) > 0.94
        answers.append(model.predict_proba(X, as_frame=True).sort_index(axis=1))
    for other in answers[1:]:
        np.testing.assert_allclose(other, answers[0], atol=0.02)


def test_thirty_classes_are_one_multinomial_regression():
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 10))
    y = (2 * X @ random.normal(size=(10, 30)) + random.gumbel(size=(1500, 30))).argmax(1)
    target = pd.DataFrame({"kind": pd.Categorical(y, range(30))})
    ours = jmlcc.ClassifierChain(penalty=1.0, standardize=False).fit(X, target).predict_proba(X)
    peer = LogisticRegression(tol=1e-8, max_iter=2000).fit(X, y)
    np.testing.assert_allclose(ours.sum(1), 1, atol=1e-4)
    np.testing.assert_allclose(ours[:, peer.classes_], peer.predict_proba(X), atol=0.02)


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_one_row_of_999s_does_not_set_the_scale(storage):
    X, Y = rows(300)
    clean = jmlcc.ClassifierChain().fit(X, Y).score(*TEST)
    X[0] = 999
    model = jmlcc.ClassifierChain().fit(storage(X), Y)
    peer = PeerChain(LogisticRegression(max_iter=1000)).fit(X, Y)
    assert model.score(*TEST) >= max(peer.score(*TEST), clean - 0.05)


def test_the_terms_of_a_far_value_still_add_up():
    X, Y = rows(300)
    X[0, 0] = 999
    model = jmlcc.BinaryRelevance(penalty=100.0).fit(X, Y)
    totals = model.explain(X[:2]).groupby(["row", "label"])["contribution"].sum()
    probabilities = model.predict_proba(X[:2]).ravel()
    np.testing.assert_allclose(totals, np.log(probabilities / (1 - probabilities)), atol=0.01)


def test_rows_that_are_copies_but_for_one_column_do_not_fool_validation():
    X, Y = rows(150)
    X, Y = np.c_[np.repeat(X, 3, 0), np.tile([0, 1, 2], 150)], np.repeat(Y, 3, 0)
    later = np.c_[TEST[0], np.arange(2000) % 3], TEST[1]
    assert auto().fit(X, Y).score(*later) > jmlcc.ClassifierChain().fit(X, Y).score(*later) - 0.03


@pytest.mark.parametrize("small", [1, 30])
def test_one_group_that_holds_most_rows_does_not_spoil_the_fit(small):
    X, Y = rows(300)
    grouped = auto().fit(X, Y, groups=np.arange(300) < small)
    assert grouped.score(*TEST) > jmlcc.ClassifierChain().fit(X, Y).score(*TEST) - 0.03


@pytest.mark.parametrize("estimator", [auto(), jmlcc.ClassifierChain()], ids=repr)
@pytest.mark.parametrize("m", [12, 60])
def test_mostly_zero_measurements_give_the_same_answers_in_other_units(estimator, m):
    random = np.random.default_rng(0)
    X = random.gamma(2, size=(600, m)) * (random.random((600, m)) < 0.15)
    Y = X @ random.normal(size=(m, 3)) + random.normal(size=(600, 3)) > 0
    units = 10.0 ** random.integers(-3, 4, m)
    one, other = (estimator.fit(Z[:300], Y[:300]).predict(Z[300:]) for Z in (X, X * units))
    assert (one != other).any(1).mean() < 0.01


def test_a_pure_fit_refuses_signs():
    (X, Y), chain = rows(50), jmlcc.structures.chain([0, 1, 2])
    with pytest.raises(ValueError, match=r"is -1, but a label is 0, 1 or NaN"):
        jmlcc.fit(chain, X, 2 * Y - 1)
    info = jax.jit(lambda Y: jmlcc.fit(chain, X, Y)[1])
    assert info(Y).valid
    assert not info(2 * Y - 1).valid
    assert not info(2 * Y - 1).converged


@pytest.mark.parametrize("n", [200, 700])
@pytest.mark.parametrize(
    "classifier",
    [
        MultinomialNB(),
        HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3, max_depth=3),
        make_pipeline(StandardScaler(), LogisticRegression(C=0.01)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_classifier_gets_the_input_that_its_tags_ask_for(classifier, n):
    random = np.random.default_rng(0)
    Y = random.integers(2, size=(n + 300, 1))
    X = random.poisson(0.05 + 2 * Y * (np.arange(160) < 3))
    model = jmlcc.BinaryRelevance(conditional=classifier).fit(X[:n], Y[:n])
    assert model.score(X[n:], Y[n:]) > 0.8
