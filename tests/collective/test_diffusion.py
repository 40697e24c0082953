import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import Ridge

from jmlcc import collective, fitting
from jmlcc._backend import on_host
from jmlcc.collective import _diffusion
from tests.graphs import few_labels_graph, noisy_graph

X, Y, KNOWN, A = few_labels_graph(share=0.3)
LABELLED = np.flatnonzero(~np.isnan(KNOWN[:, 0]))


@pytest.fixture(autouse=True)
def in_numpy():
    with on_host():
        yield


def nodes_of(known, features=X, edges=A):
    """With a group for each node, the folds do not depend on the labels."""
    nodes = collective.nodes_of(features, known, edges, None, mesh=None)
    return nodes.with_folds(np.uint32(0), np.arange(len(known)), None)


def page_rank(adjacency, start, damping, n_steps):
    looped = adjacency + np.eye(len(adjacency))
    normalised = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
    values = start
    for _ in range(n_steps):
        values = damping * normalised @ values + (1 - damping) * start
    return values


def test_diffusion_is_page_rank_over_every_type_and_direction():
    features, labels, directed = noisy_graph(directed=True)
    edges = directed, 5 * noisy_graph(seed=1, directed=True)[2]
    both_ways = 0
    for each in edges:
        dense = each.toarray() * (1 - np.eye(len(labels)))
        both_ways = both_ways + (dense + dense.T) / dense[dense > 0].mean()
    graph = nodes_of(labels, features, edges).graph
    found = _diffusion.diffuse(graph, features.astype("f"), 0.8, 5)
    assert_allclose(found, page_rank(both_ways, features, 0.8, 5), atol=1e-5)


def test_label_scores_are_the_odds_of_the_mass_that_reaches_a_node():
    known = np.where(np.random.default_rng(0).random(Y.shape) < 0.2, Y, np.nan).astype("f")
    rate = np.array([0.3, 0.5, 0.6], "f")
    ones, zeros = (page_rank(A.toarray(), 1.0 * (known == value), 0.9, 8) for value in (1, 0))
    expected = np.log((1e-3 + ones / rate) / (1e-3 + zeros / (1 - rate)))
    found = _diffusion.label_scores(nodes_of(known).graph, known, rate, False)
    assert_allclose(found, expected, atol=1e-3)


def test_feature_scores_are_a_ridge_regression_without_the_node_s_fold(monkeypatch):
    monkeypatch.setattr(_diffusion, "RIDGE_PENALTIES", (3.0,))
    nodes = nodes_of(KNOWN)
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    diffused = page_rank(A.toarray(), X / np.hypot(lengths, lengths[LABELLED].mean()), 0.85, 4)
    diffused /= np.hypot(np.linalg.norm(diffused, axis=1, keepdims=True), 0.03)
    model, found = collective.fit_feature_diffusion(nodes, np.uint32(0))
    everywhere = []
    for held_out in nodes.folds > 0:
        kept = np.setdiff1d(LABELLED, np.flatnonzero(held_out))
        ridge = Ridge(3 * diffused[LABELLED].var(0).sum()).fit(diffused[kept], Y[kept])
        everywhere.append(ridge.predict(diffused) - Y[kept].mean(0))
        assert_allclose(found[held_out], everywhere[-1][held_out], atol=1e-4)
    assert_allclose(model(nodes.X, nodes.graph), np.mean(everywhere, axis=0), atol=1e-4)


def test_many_sparse_features_are_cut_to_their_leading_components(monkeypatch):
    monkeypatch.setattr(_diffusion, "MOST_COMPONENTS", 32)
    random = np.random.default_rng(0)
    words = random.random((len(Y), 300)) < 0.02 + 0.15 * np.repeat(Y, 100, axis=1)
    nodes = nodes_of(KNOWN, scipy.sparse.csr_array(words.astype(float)))
    components = collective.fit_feature_diffusion(nodes, np.uint32(0))[0].components
    assert components.shape == (300, 32)
    leading = np.linalg.svd(words.astype(float), full_matrices=False)[2][:3]
    assert np.linalg.norm(leading @ components, axis=1).min() > 0.97


def test_flipping_a_node_s_labels_changes_no_diffused_score_that_it_is_trained_on():
    def scores(known):
        nodes = nodes_of(known)
        of_labels = collective.label_scores_out_of_fold(nodes.graph, nodes.Y, nodes.folds, True)
        return np.stack([of_labels, collective.fit_feature_diffusion(nodes, np.uint32(0))[1]])

    before = scores(KNOWN)
    for node in LABELLED[:3]:
        flipped = KNOWN.copy()
        flipped[node] = 1 - flipped[node]
        after = scores(flipped)
        assert_array_equal(after[0, node], before[0, node])
        assert_allclose(after[1, node], before[1, node], atol=1e-6)
        assert (abs(after - before).max((1, 2)) > 0.005).all()


def test_a_blend_is_the_likeliest_with_no_negative_weight():
    random = np.random.default_rng(0)
    scores = random.normal(size=(3, 400, 4)).astype("f")
    logits = 0.7 * scores[0] + 2 * scores[1] - scores[2] - np.arange(4)
    labels = (random.random((400, 4)) < expit(logits)).astype(float)
    centred = scores - scores.mean(1, keepdims=True)
    base = logit((labels.sum(0) + 0.5) / 401)

    def loss(theta):
        logits = np.tensordot(theta[:3], centred, 1) + theta[3:]
        penalty = 0.05 * ((theta[3:] - base) ** 2).sum()
        return np.logaddexp(0, (1 - 2 * labels) * logits).sum() + penalty

    best = minimize(loss, np.zeros(7), bounds=[(0, None)] * 3 + [(None, None)] * 4).x
    rows = fitting.rows_of(np.empty((400, 0)), labels, for_folds=False)
    blend, gain = collective.fit_blend(scores, rows)
    assert blend.weights[2] == 0
    assert_allclose(blend.logits(scores), np.tensordot(best[:3], centred, 1) + best[3:], atol=0.01)
    assert gain > 0.2
    noise = random.normal(size=scores.shape).astype("f")
    assert collective.fit_blend(np.stack([scores[1], *noise[1:]]), rows)[1] == 0
