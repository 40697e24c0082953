"""Neither a measurement's units nor the way a matrix is stored changes a prediction."""

import functools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.base import clone

import jmlcc
from tests.estimators.grid import ESTIMATORS, measurements, words
from tests.graphs import masked, noisy_graph

every_estimator = pytest.mark.parametrize("name", ESTIMATORS)


def words_and_an_age(seed):
    X, Y = words(seed)
    return np.column_stack([X, np.random.default_rng(seed).normal(40, 9, len(X)) + 5 * Y[:, 0]]), Y


def last_column(change):
    return lambda X: np.column_stack([X[:, :-1], change(X[:, -1])])


DATA = {"measurements": functools.partial(measurements, m=8), "words": words_and_an_age}
CHANGES = {
    "shifted": last_column(lambda column: column + 1.7e9),
    "rescaled": last_column(lambda column: column * 1e-6),
    "with a constant": lambda X: np.column_stack([X, np.full(len(X), 1.7e9)]),
    "stored sparsely": scipy.sparse.csr_array,
}


@functools.cache
def chances(name, data, change=np.asarray):
    (X, Y), new = DATA[data](1), DATA[data](2)[0]
    return clone(ESTIMATORS[name]).fit(change(X), Y).predict_proba(change(new))


@every_estimator
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("change", CHANGES)
def test_probabilities_stay_as_they_were(name, data, change):
    moves = np.abs(chances(name, data, CHANGES[change]) - chances(name, data))
    # In a tree, rounding can choose between equally good splits, and so move a few rows further.
    assert moves.max() < (0.08 if name == "auto" else 0.02)
    assert moves.mean() < 0.01


@every_estimator
def test_a_column_of_dates_does_not_swamp_the_words(name):
    def with_dates(X):
        dates = 20240101 + np.random.default_rng(len(X)).integers(1130, size=(len(X), 1))
        return scipy.sparse.csr_array(np.hstack([X, dates]))

    (X, Y), (new, truth) = words(1), words(2, n=1000)
    plain = clone(ESTIMATORS[name]).fit(X, Y).score(new, truth)
    model = clone(ESTIMATORS[name]).fit(with_dates(X), Y)
    assert model.score(with_dates(new), truth) > plain - 0.03
    assert np.isfinite(model.log_prob(with_dates(new), truth)).all()


@every_estimator
def test_the_pure_model_keeps_a_small_spread_around_a_huge_value(name):
    X, Y = measurements(1, m=3)
    X[:, 0] = 1.7e9 + 100 * X[:, 0]
    model = clone(ESTIMATORS[name]).fit(X, Y)
    assert_allclose(jmlcc.log_prob(model.model_, X, Y), model.log_prob(X, Y), atol=1e-4)


def on_a_graph(X, A):
    _, Y, _ = noisy_graph()
    known, hidden = masked(Y)
    model = jmlcc.CollectiveClassifier().fit(X, known, graph=A)
    return model.predict_proba(X, known, graph=A)[hidden], Y[hidden]


@pytest.mark.parametrize("change", CHANGES)
def test_a_graph_model_ignores_the_units_of_features_and_edges(change):
    X, _, A = noisy_graph()
    assert_allclose(on_a_graph(CHANGES[change](X), 1e4 * A)[0], on_a_graph(X, A)[0], atol=0.02)


def test_one_huge_edge_does_not_silence_the_others():
    X, _, A = noisy_graph()
    spoiled = A.tolil()
    spoiled[5, 9] = spoiled[9, 5] = 1e9
    before, after = (
        ((found > 0.5) == Y).mean() for found, Y in (on_a_graph(X, x) for x in (A, spoiled.tocsr()))
    )
    assert after > before - 0.02
