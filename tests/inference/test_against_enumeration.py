"""Every query on every kind of model, at sizes that take each of its algorithms."""

import functools

import jax
import numpy as np
import pytest

import jmlcc
from tests.oracles import features, hide, joint, label_sets, numbers, random_model

KEY = jax.random.key(0)
X = features(12)
SMALL = [(name, 5) for name in ("independent", "dag", "per-parent", "m-chain")]
MIDDLE = [("chain", 10), ("m-chain", 10)]
LARGE = [("tree", 17), ("m-tree", 17), ("chain", 17), ("m-chain", 17)]


@functools.cache
def case(name, d, conditioned):
    """A model, known labels, and the joint table. Some rows know nothing and some everything."""
    model, known = random_model(name, d), None
    if conditioned:
        table = case(name, d, False)[2]
        likely = label_sets(d)[np.argsort(table)[:, -5]]
        known = hide(likely, np.linspace(0, 1, len(X))[:, None])
    return model, known, joint(model, X, known)


def grid(cases):
    def decorate(test):
        test = pytest.mark.parametrize("conditioned", [False, True], ids=["free", "known"])(test)
        return pytest.mark.parametrize(("name", "d"), cases)(test)

    return decorate


def posterior(table):
    return table / table.sum(1, keepdims=True)


@pytest.mark.parametrize(("name", "d"), SMALL)
def test_probabilities_match_the_formula_and_sum_to_one(name, d):
    model, _, table = case(name, d, False)
    every = np.repeat(X, 2**d, axis=0), np.tile(label_sets(d), (len(X), 1))
    found = np.exp(jmlcc.log_prob(model, *every)).reshape(table.shape)
    np.testing.assert_allclose(found, table, rtol=1e-4)
    np.testing.assert_allclose(found.sum(1), 1, rtol=1e-5)


@grid(SMALL[1:] + MIDDLE + LARGE)
def test_mode_matches_enumeration(name, d, conditioned):
    model, known, table = case(name, d, conditioned)
    found = jmlcc.mode(model, X, known=known)
    assert found.certified.all()
    np.testing.assert_array_equal(numbers(found.labels), table.argmax(1))
    np.testing.assert_allclose(found.log_prob, np.log(table.max(1)), atol=1e-4)


@pytest.mark.parametrize("name", ["chain", "m-chain"])
def test_a_certificate_is_never_wrong_and_a_narrow_beam_withholds_some(name):
    model, rows = random_model(name, 17, strength=0.8), features(40)
    found = jmlcc.mode(model, rows, max_width=3)
    right = numbers(found.labels) == joint(model, rows).argmax(1)
    assert right[found.certified].all()
    assert not right.all()


def test_flat_rows_fall_back_on_enumeration():
    model = random_model("m-chain", 10, strength=0.2)
    found = jmlcc.mode(model, X)
    assert found.certified.all()
    np.testing.assert_array_equal(numbers(found.labels), joint(model, X).argmax(1))


@pytest.mark.parametrize(("name", "d"), [("m-chain", 5), ("chain", 10), ("m-tree", 17)])
def test_top_label_sets_match_enumeration(name, d):
    model, _, table = case(name, d, False)
    found = jmlcc.top_label_sets(model, X, 4)
    assert found.certified.mean() > 0.9
    expected = np.argsort(-table)[:, :4]
    np.testing.assert_array_equal(numbers(found.labels)[found.certified], expected[found.certified])


@grid(SMALL + MIDDLE[1:] + LARGE[:2])
def test_marginals_match_enumeration(name, d, conditioned):
    model, known, table = case(name, d, conditioned)
    found = jmlcc.marginals(model, X, known=known)
    assert found.exact.all()
    np.testing.assert_allclose(found, posterior(table) @ label_sets(d), atol=1e-4)
    np.testing.assert_allclose(found.log_evidence, np.log(table.sum(1)), atol=1e-4)


@grid(LARGE[2:])
def test_sampled_marginals_say_so_and_lie_within_their_error(name, d, conditioned):
    model, known, table = case(name, d, conditioned)
    found = jmlcc.marginals(model, X, known=known, key=KEY, n_samples=20_000)
    error = np.abs(found.probabilities - posterior(table) @ label_sets(d))
    assert not found.exact.any()
    assert (error <= 5 * found.standard_error + 1e-3).all()
    assert found.standard_error.max() < 0.02
    np.testing.assert_allclose(found.log_evidence, np.log(table.sum(1)), atol=0.06)


@grid([("m-chain", 5), ("chain", 17)])
def test_sample_frequencies_match_enumeration(name, d, conditioned):
    model, known, table = case(name, d, conditioned)
    drawn = numbers(jmlcc.sample(model, X, 1000, known=known, key=KEY))
    frequencies = np.array([np.bincount(row, minlength=2**d) for row in drawn.T]) / 1000
    assert not frequencies[table == 0].any()
    np.testing.assert_allclose(frequencies, posterior(table), atol=0.055)


@grid([("m-chain", 5)])
@pytest.mark.parametrize("loss", ["subset", "hamming", "f1"])
def test_a_decision_has_the_least_expected_loss(name, d, conditioned, loss):
    model, known, table = case(name, d, conditioned)
    sets = label_sets(d)
    sizes = sets.sum(1)[:, None] + sets.sum(1)
    wrong = sizes - 2 * sets @ sets.T
    losses = {"subset": wrong > 0, "hamming": wrong, "f1": wrong / np.maximum(sizes, 1)}
    risk = posterior(table) @ losses[loss]
    chosen = numbers(jmlcc.decide(model, X, loss, known=known).labels)
    np.testing.assert_allclose(risk[np.arange(len(X)), chosen], risk.min(1), atol=1e-5)


def test_costs_move_each_labels_threshold():
    model, _, table = case("m-chain", 5, False)
    missed = np.array([1, 9, 0.1, 3, 1])
    found = jmlcc.decide(model, X, "hamming", costs=(1, missed)).labels
    np.testing.assert_array_equal(found, table @ label_sets(5) > 1 / (1 + missed))


def test_greedy_takes_each_labels_likelier_value_given_those_before():
    model, _, table = case("chain", 10, False)
    sets, expected = label_sets(10), np.zeros((len(X), 10))
    for label in np.asarray(model.structure.order):
        expected[:, label] = posterior(table) @ sets[:, label] > 0.5
        table = table * (sets[:, label] == expected[:, label, None])
    np.testing.assert_array_equal(jmlcc.greedy(model, X), expected)


def test_an_ensemble_votes():
    model = jmlcc.Mixture(random_model("m-chain", 5).experts)
    votes = np.mean([jmlcc.greedy(model.expert(slot), X) for slot in range(4)], axis=0)
    np.testing.assert_array_equal(jmlcc.greedy(model, X), votes >= 0.5)


@grid([("m-chain", 10)])
def test_annealing_finds_the_mode_and_certifies_nothing(name, d, conditioned):
    model, known, table = case(name, d, conditioned)
    found = jmlcc.anneal(model, X, known=known, key=KEY)
    np.testing.assert_array_equal(numbers(found.labels), table.argmax(1))
    assert not found.certified.any()


def test_annealing_finds_modes_that_are_no_experts_own():
    model, rows = random_model("m-chain", 5, strength=0.5), features(200)
    best = joint(model, rows).argmax(1)
    novel = np.all([joint(model.expert(slot), rows).argmax(1) != best for slot in range(4)], axis=0)
    assert novel.sum() >= 5
    assert (numbers(jmlcc.anneal(model, rows, key=KEY).labels) == best)[novel].mean() > 0.8


def test_the_best_among_given_label_sets():
    model, _, table = case("m-chain", 5, False)
    found = jmlcc.best_among(model, X, label_sets(5)[::3])
    np.testing.assert_array_equal(numbers(found.labels), 3 * table[:, ::3].argmax(1))


def test_159_labels_give_the_same_answers_in_small_blocks():
    model = random_model("m-chain", 159)
    whole, blocked = (jmlcc.mode(model, X, memory_budget=size) for size in (2**30, 2**18))
    np.testing.assert_array_equal(whole.labels, blocked.labels)
    np.testing.assert_allclose(whole.log_prob, jmlcc.log_prob(model, X, whole.labels), atol=1e-3)


def test_sampled_f1_decisions_follow_large_label_sets():
    model = random_model("independent", 100, strength=5)
    chances = np.asarray(jmlcc.marginals(model, X))
    found = jmlcc.decide(model, X, "f1", key=KEY)
    assert not found.exact.any()
    assert found.labels[chances > 0.9].all()
    assert not found.labels[chances < 0.05].any()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda: jmlcc.marginals(random_model("chain", 17), X), "pass key="),
        (lambda: jmlcc.log_prob(random_model("chain", 5), X, np.zeros((12, 4))), r"\(12, 5\)"),
        (lambda: jmlcc.top_label_sets(random_model("chain", 5), X, 33), "from 1 to 32"),
        (lambda: jmlcc.decide(random_model("chain", 5), X, "jaccard"), "jaccard"),
    ],
)
def test_a_bad_query_names_its_cause(query, message):
    with pytest.raises(ValueError, match=message):
        query()
