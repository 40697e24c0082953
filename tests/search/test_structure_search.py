import jax
import networkx as nx
import numpy as np
import pytest
from scipy.special import expit

import jmlcc
from jmlcc.search._branching import maximum_branching
from tests.oracles import features

KEY = jax.random.key(0)


@pytest.mark.parametrize("d", [2, 5, 12])
def test_maximum_branching_matches_networkx(d):
    for seed in range(60):
        random = np.random.default_rng(seed)
        gain = random.normal(size=(d, d))
        # Nearly symmetric gains make nested cycles, and rounding makes ties.
        gain = np.round(gain + gain.T + 0.3 * random.normal(size=(d, d)) + seed % 3 - 1, seed % 4)
        parent = np.asarray(maximum_branching(gain))
        graph = nx.DiGraph(np.where(np.eye(d), 0, np.maximum(gain.T, 0)))
        best = nx.maximum_branching(graph).size("weight")
        assert jmlcc.structures.tree(parent).valid
        assert gain[np.arange(d), parent][parent >= 0].sum() == pytest.approx(best, abs=1e-4)


def planted_tree(d, n=1500):
    random, X = np.random.default_rng(0), features(n)
    Y = np.zeros((n, d))
    for label in range(d):
        pull = 3 * Y[:, (label - 1) // 2] - 1.5 if label else 0
        Y[:, label] = random.random(n) < expit(X[:, label % 3] + pull)
    return X, Y, {frozenset((label, (label - 1) // 2)) for label in range(1, d)}


def links(structure):
    return {frozenset(pair) for pair in np.argwhere(structure.parents).tolist()}


@pytest.mark.parametrize(("d", "conditional"), [(5, "per-parent"), (12, "linear")])
def test_a_planted_tree_is_recovered(d, conditional):
    X, Y, planted = planted_tree(d)
    assert links(jmlcc.learn_tree(X, Y, key=KEY, conditional=conditional)) == planted


def test_a_tree_follows_the_rows_that_have_weight():
    X, Y, planted = planted_tree(12)
    Y[500:] = Y[500:, ::-1]
    assert links(jmlcc.learn_tree(X, Y, np.arange(1500) < 500, key=KEY)) == planted


def test_a_chain_starts_with_the_easiest_label_and_then_takes_its_copy():
    random, X = np.random.default_rng(0), features(1500)
    Y = (random.random((1500, 12)) < 0.5).astype(float)
    Y[:, 7], Y[:, 4] = X[:, 0] > 0, random.random(1500) < expit(3 * X[:, 1])
    Y[:, 2] = Y[:, 4] != (random.random(1500) < 0.03)
    Y[:, 9] = random.random(1500) < expit(2 * X[:, 2])
    assert jmlcc.learn_chain(X, Y, key=KEY).order[:4].tolist() == [7, 4, 2, 9]


def test_a_bounded_dag_keeps_most_planted_links():
    X, Y, planted = planted_tree(12)
    structure = jmlcc.learn_dag(X, Y, key=KEY, max_parents=2)
    assert structure.parents.sum(1).max() == 2
    assert len(links(structure) & planted) >= 10


def test_a_trellis_is_a_grid_that_puts_linked_labels_together():
    X, Y, planted = planted_tree(12)
    structure = jmlcc.learn_trellis(X, Y, key=KEY)
    assert nx.is_isomorphic(nx.Graph(np.asarray(structure.parents)), nx.grid_2d_graph(3, 4))
    assert len(links(structure) & planted) >= 6
