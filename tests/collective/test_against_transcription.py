import itertools
from functools import partial

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import jmlcc
from jmlcc import collective
from tests.graphs import (
    fit_by_hand,
    masked,
    noisy_graph,
    rounds_by_hand,
    summary,
    weights_of,
)

X, Y, A = noisy_graph()
KNOWN, HIDDEN = masked(Y)
KEY = jax.random.key(0)
literal = partial(collective.fit, bootstrap="zeros")


def assert_same_rounds(found, expected):
    assert found.rounds == len(expected) - 1
    assert_array_equal(found.history[: len(expected)], expected)
    assert_array_equal(found.labels, expected[-1])
    assert found.converged == (expected[-1] == expected[-2]).all()
    is_repeat = any((earlier == expected[-1]).all() for earlier in expected[:-1])
    assert found.cycled == (is_repeat and not found.converged)


@pytest.mark.parametrize("dependencies", [(2,), (2, 3), (1, 2, 3), (1, 3)])
def test_the_papers_methods_match_linear_svc_round_by_round(dependencies):
    model, info = literal(X, KNOWN, A, dependencies=dependencies, tolerance=1e-8)
    weights = fit_by_hand(X, KNOWN, [A.toarray()], dependencies)
    assert info.converged
    assert_allclose(weights_of(model), weights, atol=3e-3)
    expected = rounds_by_hand(weights, X, KNOWN, [A.toarray()])
    assert len(expected) > 3
    assert_same_rounds(collective.infer(model, X, A, known=KNOWN, history=True), expected)


@pytest.mark.parametrize("Y", [Y, np.eye(3)[Y.sum(1).astype(int) % 3]], ids=["free", "exclusive"])
def test_icml_starts_from_ml_ica_and_flips_the_surest_label_first(Y):
    KNOWN = masked(Y)[0]
    model, _ = collective.fit(X, KNOWN, A, tolerance=1e-8)
    start = rounds_by_hand(fit_by_hand(X, KNOWN, [A.toarray()], (2, 3)), X, KNOWN, [A.toarray()])
    weights, expected = weights_of(model), [start[-1]]
    for _ in range(2):
        new = expected[-1].copy()
        for node in np.flatnonzero(HIDDEN):
            around = summary([A.toarray()], expected[-1], node)
            for _ in range(Y.shape[1]):
                against = (1 - 2 * new[node]) * (weights @ np.r_[X[node], around, new[node], 1])
                against -= 0.25 * new[node]
                if against.max() > 0:
                    new[node, against.argmax()] = 1 - new[node, against.argmax()]
        expected.append(new)
    found = collective.infer(model, X, A, known=KNOWN, max_rounds=2, history=True)
    assert (expected[1] != expected[0]).any()
    assert_array_equal(found.history, expected)


def test_directions_and_edge_types_are_read_apart():
    edges = noisy_graph(directed=True)[2], noisy_graph(seed=1, directed=True)[2]
    relations = [way.toarray() for each in edges for way in (each, each.T)]
    model, _ = literal(X, KNOWN, edges, tolerance=1e-8)
    assert_allclose(weights_of(model), fit_by_hand(X, KNOWN, relations, (1, 2, 3)), atol=3e-3)
    expected = rounds_by_hand(weights_of(model), X, KNOWN, relations)
    assert_same_rounds(collective.infer(model, X, edges, known=KNOWN, history=True), expected)


@pytest.mark.parametrize("aggregate", ["fraction", "count", "mode"])
def test_each_aggregate_matches_with_some_labels_of_a_node_known(aggregate):
    known = np.where(np.random.default_rng(1).random(Y.shape) < 0.5, np.nan, Y)
    model, _ = literal(X, KNOWN, A, aggregate=aggregate)
    expected = rounds_by_hand(weights_of(model), X, known, [A.toarray()], aggregate)
    assert_same_rounds(collective.infer(model, X, A, known=known, history=True), expected)
    inputs = model.aggregate(collective.graph(A).relations[0], np.nan_to_num(known), known >= 0)
    by_hand = [summary([A.toarray()], known, node, aggregate) for node in range(len(Y))]
    assert_allclose(inputs, by_hand, rtol=1e-5)


def test_node_by_node_updates_match():
    graph = collective.graph(A, coloured=True)
    model, _ = literal(X, KNOWN, A)
    turns = np.argsort(graph.colours)
    expected = rounds_by_hand(weights_of(model), X, KNOWN, [A.toarray()], turns=turns)
    found = collective.infer(model, X, graph, known=KNOWN, update="sequential", history=True)
    assert_same_rounds(found, expected)


def test_step_is_one_round():
    model, _ = literal(X, KNOWN, A)
    first, second = rounds_by_hand(weights_of(model), X, KNOWN, [A.toarray()])[1:3]
    assert_array_equal(collective.step(model, X, A, first, known=KNOWN), second)


def test_the_other_bootstrap_is_a_model_of_the_features_alone():
    model, _ = collective.fit(X, KNOWN, A, bootstrap="attributes", tolerance=1e-8)
    weights = fit_by_hand(X, KNOWN, [A.toarray()], ())
    expected = rounds_by_hand(weights, X, KNOWN, [A.toarray()])[0]
    assert_array_equal(
        collective.infer(model, X, A, known=KNOWN, history=True).history[0], expected
    )


def pairs(labels):
    """Nodes 2i and 2i + 1 are linked, and nothing else is."""
    n = len(labels)
    return scipy.sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) ^ 1)))


def test_two_nodes_that_contradict_each_other_are_said_to_cycle():
    labels = np.tile([[0.0], [1.0]], (20, 1))
    nothing, edges = np.empty((40, 0)), pairs(labels)
    model, _ = collective.fit(nothing, labels, edges)
    found = collective.infer(model, nothing, edges)
    assert (found.cycled, found.converged, found.rounds) == (True, False, 10)
    in_turn = collective.infer(model, nothing, edges, update="sequential")
    assert in_turn.converged
    assert_array_equal(in_turn.labels[::2], 1 - in_turn.labels[1::2])


def test_gibbs_marginals_match_the_stationary_distribution_of_a_pair():
    model, _ = collective.fit(X, KNOWN, A, conditional="linear", penalty=10.0)
    weights, features, edges = weights_of(model), X[:2], pairs(Y[:2])
    states = np.array(list(itertools.product([0, 1], repeat=6))).reshape(-1, 2, 3)
    sweep = np.eye(64)
    for node, label in itertools.product(range(2), range(3)):
        move, bit = np.zeros((64, 64)), 32 >> (3 * node + label)
        for number, state in enumerate(states):
            chance = expit(weights[label] @ np.r_[features[node], state[1 - node], state[node], 1])
            move[number, [number & ~bit, number | bit]] = 1 - chance, chance
        sweep = sweep @ move
    expected = np.tensordot(np.linalg.matrix_power(sweep, 200)[0], states, 1)
    found = collective.infer(model, features, edges, update="gibbs", n_sweeps=20_000, key=KEY)
    assert_allclose(found.scores, expected, atol=0.02)


def test_soft_rounds_pass_probabilities():
    model, _ = collective.fit(X, KNOWN, A, conditional="linear")
    beliefs = np.where(np.isnan(KNOWN), np.random.default_rng(0).random(Y.shape), KNOWN)
    around = [summary([A.toarray()], beliefs, node) for node in range(len(Y))]
    expected = expit(np.c_[X, around, beliefs, np.ones(len(Y))] @ weights_of(model).T)
    found = collective.step(model, X, A, beliefs, known=KNOWN, update="soft")
    assert_allclose(found[HIDDEN], expected[HIDDEN], atol=1e-5)


def test_a_chain_as_local_model_gives_each_node_its_most_probable_set():
    chain = jmlcc.structures.chain([2, 0, 1])
    model, _ = collective.fit(X, KNOWN, A, structure=chain, conditional="linear")
    sets = np.array(list(itertools.product([0, 1], repeat=3)))
    found = collective.step(model, X, A, Y, known=KNOWN)
    for node in np.flatnonzero(HIDDEN):
        given = np.r_[X[node], summary([A.toarray()], Y, node)]
        logits = np.array([weights_of(model) @ np.r_[given, each, 1] for each in sets])
        assert_array_equal(found[node], sets[expit((2 * sets - 1) * logits).prod(1).argmax()])
