import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import Ridge

import jmlcc
from jmlcc.features._powerset import PENALTIES, fit_powerset
from tests.oracles import hide, planted

X, Y = planted()


def chain(**options):
    options = {"inference": "powerset", "conditional": "kernel", "n_landmarks": 64} | options
    return jmlcc.ClassifierChain([2, 0, 3, 1], **options)


def test_it_is_the_ridge_that_is_best_when_refitted_without_each_row():
    random = np.random.default_rng(0)
    inputs, weight = random.normal(size=(40, 20)), random.uniform(0.5, 1.5, 40)
    classes = (inputs[:, :3] + 0.5 * random.normal(size=(40, 3))).argmax(1)
    inputs = inputs * np.geomspace(1, 0.1, 20)[::-1]
    targets = np.eye(3)[classes]

    def ridge(penalty, rows):
        return Ridge(penalty * weight.mean()).fit(inputs[rows], targets[rows], weight[rows])

    def hits(penalty):
        guesses = [ridge(penalty, np.arange(40) != n).predict(inputs[[n]]) for n in range(40)]
        return weight @ (np.concatenate(guesses).argmax(1) == classes)

    best = max(PENALTIES, key=hits)
    assert best not in (PENALTIES[0], PENALTIES[-1])
    ignored = np.r_[inputs, inputs[:2]], np.r_[classes, -1, -1], np.r_[weight, 5, 5]
    found, expected = (
        fit_powerset(ignored[0], inputs.shape[1], *ignored[1:], 3),
        ridge(best, slice(None)),
    )
    np.testing.assert_allclose(found.weights, expected.coef_.T, atol=1e-4)
    np.testing.assert_allclose(found.bias, expected.intercept_, atol=1e-4)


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
