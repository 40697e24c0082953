import functools

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import scipy.sparse
from sklearn import multioutput
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import jmlcc
from jmlcc._backend._sparse import SparseMatrix
from tests.oracles import features, hide, label_sets, numbers, planted, two_regimes
from tests.parts import Quadratic, RadialGate, frequent_first

X, Y = planted()
NAMES = ["calm", "happy", "sad", "tense"]
ORDER = [2, 0, 3, 1]
FIXED = {"order": ORDER, "penalty": 1.0}
ESTIMATORS = {
    "br": jmlcc.BinaryRelevance(),
    "pcc": jmlcc.ClassifierChain(),
    "cc": jmlcc.ClassifierChain(inference="greedy"),
    "seen": jmlcc.ClassifierChain(inference="seen"),
    "svm": jmlcc.ClassifierChain(conditional="svm", **FIXED),
    "ctbn": jmlcc.ClassifierTree(per_parent=True),
    "epcc": jmlcc.ChainEnsemble(3),
    "ecc": jmlcc.ChainEnsemble(3, inference="vote"),
    "m-cc": jmlcc.ChainMixture(n_experts=2),
    "m-ctbn": jmlcc.ChainMixture("tree", n_experts=2, inference="anneal"),
    "gradient": jmlcc.ChainMixture(n_experts=2, fitting="gradient", optimizer=optax.adam(0.02)),
    "kernel": jmlcc.ClassifierChain(ORDER, conditional="kernel", n_landmarks=64),
    "mlp": jmlcc.ChainEnsemble(2, conditional="mlp"),
    "own": jmlcc.ChainMixture(
        frequent_first, n_experts=2, conditional=Quadratic(3, 4), gate=RadialGate(jnp.eye(3)[:2])
    ),
}
JOINT = [name for name in ESTIMATORS if name != "svm"]


@functools.cache
def fitted(name):
    return clone(ESTIMATORS[name]).fit(X, Y)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_it_beats_the_commonest_label_set_on_fresh_rows(name):
    X, Y = planted(seed=1)
    assert fitted(name).score(X, Y) > np.bincount(numbers(Y)).max() / len(Y) + 0.1


@pytest.mark.parametrize("name", JOINT)
def test_its_answers_agree_with_its_joint_distribution(name):
    model, sets = fitted(name), label_sets(4)
    every = np.repeat(X[:16], 16, axis=0), np.tile(sets, (16, 1))
    table = np.exp(model.log_prob(*every)).reshape(16, 16)
    np.testing.assert_allclose(table.sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(X)[:16], table @ sets, atol=1e-5)
    np.testing.assert_allclose(
        np.exp(jmlcc.log_prob(model.model_, *every)), table.ravel(), atol=1e-4
    )
    if hasattr(model, "mode"):
        np.testing.assert_array_equal(numbers(model.predict(X)[:16]), table.argmax(1))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_saved_model_gives_the_same_answers(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model")
    loaded = jmlcc.load(tmp_path / "model", like=ESTIMATORS[name] if name == "own" else None)
    answer = "decision_function" if name == "svm" else "predict_proba"
    assert type(loaded) is type(model)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(getattr(loaded, answer)(X), getattr(model, answer)(X))


def test_greedy_inference_is_scikit_learns_chain():
    ours = jmlcc.ClassifierChain(ORDER, inference="greedy", penalty=2.0, standardize=False)
    peer = multioutput.ClassifierChain(LogisticRegression(C=0.5, tol=1e-8), order=ORDER)
    assert (ours.fit(X, Y).predict(X) == peer.fit(X, Y).predict(X)).mean() > 0.998


def test_known_labels_condition_every_answer():
    model, sets, known = fitted("pcc"), label_sets(4), hide(Y, 0.6)
    table = np.exp(np.stack([model.log_prob(X, np.tile(y, (256, 1))) for y in sets], axis=1))
    table *= (known[:, None] != 1 - sets).all(2)
    np.testing.assert_allclose(model.log_prob(X, known), np.log(table.sum(1)), atol=1e-4)
    table /= table.sum(1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(X, known=known), table @ sets, atol=1e-5)
    np.testing.assert_array_equal(numbers(model.predict(X, known=known)), table.argmax(1))
    top = model.top_label_sets(X, 2, known=known)
    np.testing.assert_allclose(np.exp(top.log_prob), -np.sort(-table)[:, :2], atol=1e-5)
    assert (model.sample(X, 3, known=known, random_state=0) != 1 - known).all()


def test_units_and_offsets_of_features_do_not_matter():
    odd = X * [1e6, 1, 1e-6] + [0, 1e9, 0]
    plain, scaled = (jmlcc.ClassifierChain(**FIXED).fit(each, Y) for each in (X, odd))
    np.testing.assert_allclose(scaled.predict_proba(odd), plain.predict_proba(X), atol=2e-3)


def test_signs_and_the_order_of_rows_do_not_matter():
    other = jmlcc.ClassifierChain().fit(X[::-1], 2 * Y[::-1] - 1)
    np.testing.assert_array_equal(other.predict_proba(X), fitted("pcc").predict_proba(X))


@pytest.mark.parametrize("name", ["pcc", "ctbn", "ecc", "m-cc"])
def test_constant_labels_and_empty_label_sets(name):
    labels = np.c_[np.zeros(256), X[:, 0] > 1, np.zeros(256), X[:, 0] > 1]
    model = clone(ESTIMATORS[name]).fit(X, labels)
    assert model.score(X, labels) > 0.97
    assert np.isfinite(model.log_prob(X, 1 - labels)).all()
    assert model.fit(X, np.ones((256, 4))).predict(X).all()


def test_a_single_label_keeps_its_column():
    model = jmlcc.ChainMixture(max_experts=2, penalty=1.0).fit(X, X[:, :1] > 0)
    assert model.predict_proba(X).shape == (256, 1)
    assert model.score(X, X[:, :1] > 0) > 0.97


def test_few_distinct_rows_still_pick_a_weak_penalty():
    kind = np.arange(256) % 3
    labels = np.eye(4)[kind]
    assert (
        jmlcc.ClassifierChain().fit(np.eye(3)[kind], labels).log_prob(np.eye(3), labels[:3]).min()
        > -0.1
    )


def test_partly_known_rows_teach_the_model():
    fresh = planted(seed=1)
    losses = [
        -jmlcc.ClassifierChain().fit(X, labels).log_prob(*fresh).mean()
        for labels in (Y, hide(Y, 0.3), np.nan_to_num(hide(Y, 0.3)))
    ]
    assert losses[1] < 1.04 * losses[0] < losses[2]


def test_a_mixture_finds_two_regimes_with_labels_hidden():
    (X, Y), fresh = two_regimes(1024), two_regimes(1024, seed=1)
    mixture, chain = (
        clone(ESTIMATORS[name]).fit(X, hide(Y, 0.2)).log_prob(*fresh).mean()
        for name in ("m-cc", "pcc")
    )
    assert mixture > chain + 0.4


@pytest.mark.parametrize("name", ["kernel", "mlp"])
def test_a_non_linear_conditional_learns_a_ring(name):
    def ring(X):
        return np.c_[(X**2).sum(1) > 2.4, X[:, 0] * X[:, 1] > 0, X[:, 1:] > 0]

    fresh = features(256, seed=1)
    assert clone(ESTIMATORS[name]).fit(X, ring(X)).score(fresh, ring(fresh)) > 0.75


def test_names_survive_and_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["a", "b", "c"], index=np.arange(256) + 10)
    by_name = [NAMES[label] for label in ORDER]
    model = jmlcc.ClassifierChain(by_name, penalty=1.0).fit(frame, pd.DataFrame(Y, columns=NAMES))
    expected = jmlcc.ClassifierChain(**FIXED).fit(X, Y).predict(X)
    assert model.label_names_ == NAMES
    pd.testing.assert_frame_equal(
        model.predict(frame[["c", "a", "b"]]), pd.DataFrame(expected, frame.index, NAMES)
    )
    with pytest.raises(ValueError, match=r"lacks columns.*b"):
        model.predict(frame[["c", "a"]])


def test_tags_come_back_as_tags():
    def as_tags(Y):
        return [[name for name, on in zip(NAMES, row, strict=True) if on] for row in Y]

    model = jmlcc.ClassifierChain().fit(X, as_tags(Y))
    assert model.predict(X) == as_tags(fitted("pcc").predict(X))


def test_mostly_zero_features_stay_sparse_however_they_come():
    words = scipy.sparse.random_array((256, 500), density=0.02, rng=0).toarray() > 0
    words = np.c_[words, X * 1000]
    seen = []

    def learner(X, Y, sample_weight, *, key):
        seen.append(type(X))
        return jmlcc.structures.chain(ORDER)

    model = jmlcc.ClassifierChain(structure=learner, penalty=1.0)
    sparse = scipy.sparse.csr_array(words)
    chances = [model.fit(each, Y).predict_proba(each) for each in (words, sparse)]
    assert seen == [SparseMatrix, SparseMatrix]
    np.testing.assert_allclose(*chances, atol=1e-3)
    np.testing.assert_allclose(jmlcc.marginals(model.model_, sparse), chances[1], atol=1e-4)


def test_an_svm_has_margins_and_no_probabilities():
    model = fitted("svm")
    assert not hasattr(model, "predict_proba")
    assert not hasattr(fitted("pcc"), "decision_function")
    np.testing.assert_array_equal(model.decision_function(X) > 0, model.predict(X, loss="f1"))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (jmlcc.BinaryRelevance(penalty=-1), "penalty is"),
        (jmlcc.BinaryRelevance(conditional="tree"), "conditional is one of"),
        (jmlcc.ClassifierChain([0, 1, 2]), "each of the 4 labels"),
        (jmlcc.ClassifierChain(inference="vote"), "inference is one of"),
        (jmlcc.ClassifierChain(structure=np.eye(4)), "structure is a jmlcc.Structure"),
        (jmlcc.ClassifierChain(structure=jmlcc.structures.independent(3)), "has 3 labels"),
        (jmlcc.ChainEnsemble(0), "n_chains is"),
        (jmlcc.ChainMixture(conditional="svm"), "needs probabilities"),
        (jmlcc.ChainMixture(optimizer=optax.sgd(1)), 'fitting="gradient"'),
    ],
)
def test_a_bad_parameter_is_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, Y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(X, 2 * Y), "2 is not a label"),
        (lambda model: model.fit(X, Y[1:]), "255 rows"),
        (lambda model: model.fit(X * [np.inf, 1, 1], Y), "infinite"),
        (lambda model: model.fit(X, Y, sample_weight=X[:, 0]), "negative"),
        (lambda model: model.fit(X, Y * np.nan), "nothing to learn"),
        (lambda model: model.predict(X, known=Y[1:]), "have 255"),
        (lambda model: model.predict(X, "hamming", costs=(1, [1, 2])), "one or 4 positive"),
        (lambda model: model.predict(X, costs=(1, 2)), 'loss="hamming"'),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(call, message):
    model = fitted("pcc")
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        call(model)
    np.testing.assert_array_equal(model.predict_proba(X), before)
