"""Each step of EM and of growth, against its formula or scikit-learn."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import jmlcc
from tests.oracles import joint, numbers, random_model, two_regimes

X, Y = two_regimes(300)
MIXTURE = random_model("m-chain", 4, strength=0.7)
ACTIVE = np.flatnonzero(MIXTURE.active)
KEY = jax.random.key(0)


def probabilities(model):
    return joint(model, X)[np.arange(len(X)), numbers(Y)]


def test_responsibilities_follow_bayes_rule():
    prior = softmax(X @ np.asarray(MIXTURE.gate.weights)[ACTIVE].T, axis=1)
    products = prior * np.stack([probabilities(MIXTURE.expert(k)) for k in ACTIVE], axis=1)
    expected = np.zeros((len(X), 4))
    expected[:, ACTIVE] = products / products.sum(1, keepdims=True)
    assert_allclose(jmlcc.responsibilities(MIXTURE, X, Y), expected, atol=1e-5)
    assert_allclose(jax.jit(jmlcc.responsibilities)(MIXTURE, X, Y), expected, atol=1e-5)


def test_the_m_step_fits_weighted_experts_and_a_gate_onto_soft_targets():
    given = np.asarray(jmlcc.responsibilities(MIXTURE, X, Y), float)
    fitted = jmlcc.m_step(MIXTURE, X, Y, given, penalty=2, gate_penalty=5, solver_steps=300)

    for k in ACTIVE:
        expert = fitted.expert(k)
        last = int(expert.structure.order[-1])
        inputs = np.c_[X, np.delete(Y, last, axis=1)]
        oracle = LogisticRegression(C=1 / 2, tol=1e-8).fit(inputs, Y[:, last], given[:, k])
        on_labels = np.delete(expert.conditional.label_weights[last], last)
        assert_allclose(
            np.r_[expert.conditional.weights[last], on_labels], *oracle.coef_, atol=0.03
        )

    classes = np.repeat(ACTIVE, len(X))
    gate = LogisticRegression(C=1 / 5, tol=1e-8)
    gate.fit(np.tile(X, (3, 1)), classes, given[:, ACTIVE].T.ravel())
    assert_allclose(np.exp(fitted.log_weights(X))[:, ACTIVE], gate.predict_proba(X), atol=5e-3)


def test_em_step_is_the_two_steps_in_turn():
    by_hand = jmlcc.m_step(MIXTURE, X, Y, jmlcc.responsibilities(MIXTURE, X, Y))
    assert_allclose(
        probabilities(jmlcc.em_step(MIXTURE, X, Y)[0]), probabilities(by_hand), atol=1e-4
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [(np.ones((4, 300)) / 4, "a row for each of 300"), (np.ones((300, 4)), "must sum to 1")],
)
def test_responsibilities_that_cannot_be_right_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        jmlcc.m_step(MIXTURE, X, Y, given)


def test_boosting_weights_are_what_the_mixture_misses():
    weight = np.linspace(0, 2, len(X))
    missed = weight * (1 - probabilities(MIXTURE))
    found = jmlcc.boosting_weights(MIXTURE, X, Y, sample_weight=weight)
    assert_allclose(found, missed * weight.sum() / missed.sum(), atol=1e-4)


def test_growth_learns_its_next_structure_under_the_boosting_weights():
    # Most rows are empty, and so are soon well fitted. The others have the second label alone or
    # both, so they count for most of the second label's weight only once they are boosted.
    Y = np.zeros((len(X), 2))
    Y[:30] = [0, 1]
    Y[30:60] = [1, 1]

    def second_first_if_common(X, Y, sample_weight, *, key):
        is_common = sample_weight @ Y[:, 1] > 0.4 * sample_weight.sum()
        return jmlcc.structures.chain(jax.numpy.array([0, 1]) ^ is_common)

    mixture, _ = jmlcc.grow(
        X, Y, key=KEY, learner=second_first_if_common, min_experts=2, max_experts=2
    )
    assert_array_equal(mixture.experts.structure.order, [[0, 1], [1, 0]])


def test_growth_keeps_the_kind_of_expert_that_validates_best():
    X, Y = two_regimes(600)
    independent = jmlcc.structures.independent(4)
    for learners in ([independent, jmlcc.learn_chain], [jmlcc.learn_chain, independent]):
        mixture, _ = jmlcc.grow(X, Y, key=KEY, learner=learners, min_experts=2, max_experts=2)
        assert_array_equal(np.sum(mixture.experts.structure.parents, axis=(1, 2)), [6, 6])


def test_the_steps_count_the_empty_set_s_weight():
    emptied = Y * (np.arange(len(Y)) % 2)[:, None]
    tree = jmlcc.ClassifierTree(penalty=1.0).fit(X, emptied).model_
    plain = jmlcc.BinaryRelevance(penalty=1.0).fit(X, emptied).model_
    assert tree.empty_set_weight > 0.1
    chances = np.exp([jmlcc.log_prob(each, X, emptied) for each in (tree, plain)]).T
    missed = 1 - chances[:, 0]
    assert_allclose(jmlcc.boosting_weights(tree, X, emptied), missed / missed.mean(), atol=1e-4)
    found = jmlcc.responsibilities(jmlcc.Mixture([tree, plain]), X, emptied)
    assert_allclose(found, chances / chances.sum(1, keepdims=True), atol=1e-4)


def test_what_is_no_expert_is_refused():
    with pytest.raises(IndexError, match="no expert 4"):
        MIXTURE.expert(4)
    for step in jmlcc.responsibilities, jmlcc.boosting_weights, jmlcc.fit_em:
        with pytest.raises(ValueError, match="estimator's model_"):
            step(jmlcc.ClassifierChain(penalty=1.0).fit(X, Y), X, Y)
