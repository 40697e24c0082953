import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import jmlcc
from jmlcc.fitting import LOGISTIC, rows_of
from jmlcc.mixtures._gate import fit_gate
from jmlcc.mixtures._objective import objective_of
from tests.oracles import planted, random_model

ORDER = [2, 0, 3, 1]
CHAIN = jmlcc.structures.chain(ORDER)
WEIGHT = np.random.default_rng(1).uniform(0, 2, 256)


def assert_matches(model, peer, X, Y, ratio=1.0, atol=3e-3):
    """Scaling a column by r is the same as dividing its penalty by r²."""
    for place, label in enumerate(ORDER):
        parents = ORDER[:place]
        peer.fit(np.hstack([X, ratio * Y[:, parents]]), Y[:, label], sample_weight=WEIGHT)
        ours = model.conditional
        on_parents = np.asarray(ours.label_weights)[label, parents] / ratio
        np.testing.assert_allclose(np.r_[ours.weights[label], on_parents], peer.coef_[0], atol=atol)
        np.testing.assert_allclose(ours.intercept[label], peer.intercept_[0], atol=3 * atol)
    assert not np.asarray(model.conditional.label_weights)[~np.asarray(CHAIN.parents)].any()


@pytest.mark.parametrize("scale", [[1, 1, 1], [100, 1, 0.01]])
def test_weights_match_logistic_regression(scale):
    X, Y = planted()
    X = (X + 2) * scale
    model, info = jmlcc.fit(CHAIN, X, Y, sample_weight=WEIGHT, penalty=2, label_penalty=0.5)
    assert info.converged
    assert_matches(model, LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-10), X, Y, 2.0)


def test_weights_match_linear_svc():
    X, Y = planted()
    model, _ = jmlcc.fit(CHAIN, X, Y, sample_weight=WEIGHT, penalty=2, conditional="svm")
    # liblinear penalises the intercept, unless its column is long.
    assert_matches(model, LinearSVC(C=0.5, tol=1e-10, intercept_scaling=100, dual=False), X, Y)


def test_sparse_weights_match_logistic_regression_in_small_blocks():
    X, Y = planted()
    random = np.random.default_rng(0)
    X = np.hstack([X > 1, random.random((256, 80)) < random.random((256, 1)) ** 4]).astype(float)
    sparse = scipy.sparse.csr_array(X)
    model, info = jmlcc.fit(CHAIN, sparse, Y, sample_weight=WEIGHT, memory_budget=45_000)
    assert info.converged
    assert_matches(model, LogisticRegression(solver="newton-cholesky", tol=1e-10), X, Y)


def test_softmax_ends_where_its_gradient_vanishes():
    X, _ = planted()
    targets = softmax(np.c_[X[:, :2] ** 3, -np.inf * np.ones(256), X[:, 2]], axis=1)
    active = jnp.array([True, True, False, True])
    start, rows = jmlcc.SoftmaxGate(jnp.zeros((4, 3)), jnp.zeros(4)), rows_of(X, X > 0, WEIGHT)
    mixture = jmlcc.Mixture(random_model("m-chain", 3).experts, start, active)
    objective = objective_of(LOGISTIC, start, rows, 1.0, None, 3.0)
    gate = fit_gate(objective, mixture, rows, jnp.asarray(targets.T, float), 500)
    fitted = np.c_[gate.weights, gate.intercept].astype(float)[[0, 1, 3]]
    inputs = np.c_[X, np.ones(256)]
    residuals = WEIGHT[:, None] * (softmax(inputs @ fitted.T, axis=1) - targets[:, [0, 1, 3]])
    np.testing.assert_allclose(residuals.T @ inputs + fitted * [3, 3, 3, 0], 0, atol=0.05)


def test_a_constant_label_gets_the_smoothed_rate():
    X, Y = planted()
    Y[:, 0], Y[:, 1] = 0, 1
    model, info = jmlcc.fit(CHAIN, X, Y)
    assert info.converged
    np.testing.assert_allclose(
        expit(model.conditional.intercept[:2]), [0.5 / 257, 256.5 / 257], 1e-4
    )


def test_separable_rows_stay_finite_without_a_penalty():
    X, _ = planted()
    Y = np.c_[X > 0, X.sum(1) > 0]
    model, _ = jmlcc.fit(CHAIN, X, Y, penalty=0)
    assert jmlcc.log_prob(model, X, Y).min() > -0.01


def test_running_out_of_steps_is_reported():
    _, info = jmlcc.fit(CHAIN, *planted(), max_steps=1)
    assert (info.converged, info.steps) == (False, 1)
