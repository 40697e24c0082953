import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import Ridge

import jmlcc
from jmlcc._backend import on_host
from jmlcc.features._powerset import PENALTIES, ridge_powerset
from jmlcc.fitting import rows_of
from tests.oracles import hide, planted

X, Y = planted()


def chain(**options):
    options = {"inference": "powerset", "conditional": "kernel", "n_landmarks": 64} | options
    return jmlcc.ClassifierChain([2, 0, 3, 1], **options)


def test_it_is_the_ridge_with_the_least_squared_error_out_of_fold():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(60, 20))
    weight = np.tile([0.5, 1.5], 30)
    classes = (inputs[:, :3] + 0.5 * random.normal(size=(60, 3))).argmax(1)
    labels = np.c_[classes > 0, classes > 1]
    targets = np.c_[labels, np.eye(3)[classes]]
    inputs = inputs * np.geomspace(0.1, 0.3, 20)
    held_out = np.arange(60) // 30 == np.arange(2)[:, None]

    def out_of_fold(penalty):
        estimates = np.zeros(targets.shape)
        for fold in held_out:
            ridge = Ridge(penalty).fit(inputs[~fold], targets[~fold], weight[~fold])
            estimates[fold] = ridge.predict(inputs[fold]).clip(0, 1)
        return estimates

    best = min(PENALTIES, key=lambda x: weight @ ((out_of_fold(x) - targets)[:, :2] ** 2).sum(1))
    assert best not in (PENALTIES[0], PENALTIES[-1])
    with on_host():
        powerset = ridge_powerset(rows_of(inputs, labels, weight), 20, classes, 3)
        assert powerset.best_penalty(held_out) == pytest.approx(best)
        _, of_sets = powerset.out_of_fold(held_out, best, np.arange(10))
        found = powerset.fit(best)
    np.testing.assert_allclose(of_sets, out_of_fold(best)[:10, 2:], atol=1e-3)
    expected = Ridge(best).fit(inputs, targets, weight)
    np.testing.assert_allclose(found.weights, expected.coef_.T, atol=1e-3)
    np.testing.assert_allclose(found.intercept, expected.intercept_, atol=1e-3)


def test_the_answer_has_the_best_product_of_the_two_probabilities():
    model, (rows, truth) = chain().fit(X, Y), planted(seed=1)
    inputs = rows
    for feature_map in model.model_.features:
        inputs = feature_map(jnp.asarray(inputs))
    sets, powerset = np.asarray(model.model_.seen.label_sets), model.model_.seen.powerset
    weights, bias = np.asarray(powerset.weights), np.asarray(powerset.bias)
    second = np.maximum(np.asarray(inputs)[:, -64:] @ weights + bias, 0)
    first = np.exp([model.log_prob(rows, np.tile(y, (256, 1))) for y in sets]).T
    best = (first * (second + 0.01)).argmax(1)
    assert (best != first.argmax(1)).sum() > 5
    np.testing.assert_array_equal(model.predict(rows), sets[best])
    assert (sets[second.argmax(1)] == truth).all(1).mean() > model.score(rows, truth) - 0.1

    known = hide(truth, 0.6)
    found = model.mode(rows, known)
    assert (found.labels != 1 - known).all()
    np.testing.assert_allclose(found.log_prob, model.log_prob(rows, found.labels), atol=1e-4)


def test_partly_known_rows_add_no_label_set():
    labels = np.c_[Y[:, :3], np.ones(256)]
    labels[::2, 3] = np.nan
    model = chain().fit(scipy.sparse.csr_array(X * (X > 1)), labels)
    assert model.predict(scipy.sparse.csr_array(X * (X > 1)))[:, 3].all()
    labels[1::2, 0] = np.nan
    with pytest.raises(ValueError, match="labels are all known"):
        model.fit(X, labels)


def test_it_needs_kernel_features_and_a_fit_of_its_own():
    with pytest.raises(ValueError, match='conditional="kernel"'):
        chain(conditional="linear").fit(X, Y)
    with pytest.raises(ValueError, match="before fit"):
        chain(inference="seen").fit(X, Y).set_params(inference="powerset").predict(X)
