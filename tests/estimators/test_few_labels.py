"""The default's diffused features and labels."""

import functools
import os
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

import jmlcc
from jmlcc import CollectiveClassifier, collective
from jmlcc.recipes import _stacks, fit_collective
from tests.graphs import few_labels_graph

X, Y, KNOWN, A = few_labels_graph()
HIDDEN = np.isnan(KNOWN[:, 0])


@functools.cache
def default():
    return CollectiveClassifier().fit(X, KNOWN, graph=A)


def error(model, features, labels, known, edges):
    wrong = (model.predict_proba(features, known, graph=edges) > 0.5) != labels
    return wrong[np.isnan(known)].mean()


def test_diffusion_gains_with_few_labels_here_and_on_new_graphs(monkeypatch):
    model = default()
    monkeypatch.setattr(collective, "fit_blend", lambda scores, rows: no_gain(scores))
    without = CollectiveClassifier().fit(X, KNOWN, graph=A)
    assert without.model_.feature_diffusion is None
    for graph in (X, Y, KNOWN, A), few_labels_graph(1), few_labels_graph(2, share=0):
        assert error(model, *graph) < error(without, *graph) - 0.01


def no_gain(scores):
    return collective.Blend(np.ones(len(scores)), np.zeros(scores.shape[2])), np.zeros(())


def test_diffusion_is_left_out_where_the_edges_mean_nothing():
    order = np.random.default_rng(0).permutation(len(Y))
    model = CollectiveClassifier().fit(X, Y, graph=A[order][:, order]).model_
    assert model.stack.diffusion_weights is None
    assert model.feature_diffusion is None


@pytest.mark.parametrize("settings", [{"aggregate": "fraction"}, {"dependencies": (1, 2)}])
def test_a_chosen_aggregate_or_dependency_comes_without_diffusion(settings):
    model = CollectiveClassifier(max_rounds=0, penalty=1.0, **settings).fit(X, KNOWN, graph=A)
    assert model.model_.stack.diffusion_weights is None


def test_new_nodes_change_nothing_that_they_are_not_linked_to():
    features, _, known, edges = few_labels_graph(1)
    both = default().predict_proba(
        np.vstack([100 * features, X]),
        np.vstack([known, KNOWN]),
        graph=scipy.sparse.block_diag([edges, A]),
    )
    assert_allclose(both[len(Y) :], default().predict_proba(X, KNOWN, graph=A), atol=1e-4)


def test_a_file_and_the_pure_model_give_the_same_answers(tmp_path):
    default().save(tmp_path / "model")
    loaded = jmlcc.load(tmp_path / "model")
    for known in KNOWN, np.nan * KNOWN:
        expected = default().predict_proba(X, known, graph=A)
        assert_array_equal(loaded.predict_proba(X, known, graph=A), expected)
        assert_allclose(
            collective.infer(loaded.model_, X, A, known=known).scores, expected, atol=1e-4
        )


def test_explanations_credit_an_unlabelled_neighbour_s_features():
    # With no rounds, such a neighbour's features reach a node by diffusion alone.
    model = CollectiveClassifier(max_rounds=0).fit(X, KNOWN, graph=A)
    node = np.flatnonzero(HIDDEN & (A @ ~HIDDEN == 0) & (A.sum(1) == 3))[0]
    neighbour = A[[node]].indices[0]

    def contribution(value):
        features = X.copy()
        features[neighbour, 0] = value
        why = model.explain(features, KNOWN, graph=A, rows=[node], labels=0)
        log_odds = logit(model.predict_proba(features, KNOWN, graph=A)[node, 0])
        assert why["contribution"].sum() == pytest.approx(log_odds, abs=1e-3)
        return why.set_index("term")["contribution"][f"node {neighbour}"]

    assert contribution(4) > contribution(-4) + 0.3
    weights = model.coefficients()
    assert (weights.loc["diffused features: score of 0", (slice(None), 0)] > 0.5).all()
    assert "diffused labels: score of 2" in weights.index
    assert "neighbours: two-hop log-odds of 2" in weights.index


def test_flipping_a_node_s_labels_does_not_change_the_evidence_that_it_is_trained_on(monkeypatch):
    seen = []
    fit_blend = collective.fit_blend

    def record(scores, rows):
        seen.append(scores)
        return fit_blend(scores, rows)

    def record_inputs(self, some):
        seen.append((some.nodes, self.inputs.at(some)))
        return scores_of(self, some)

    def evidence(known):
        seen.clear()
        # With a group for each node, the folds do not depend on the labels.
        model = CollectiveClassifier(penalty=3.0, max_rounds=1)
        model.fit(X, known, graph=A, groups=np.arange(len(Y)))
        (nodes, inputs), scores = seen[:2]
        assert inputs[:, :3].any()
        return np.hstack([inputs, *scores[1:]])[np.argsort(nodes)]

    scores_of = _stacks._LastRound.scores
    monkeypatch.setattr(_stacks._LastRound, "scores", record_inputs)
    monkeypatch.setattr(collective, "fit_blend", record)
    monkeypatch.setattr(collective._stacking, "WORTH_A_ROUND", -1)
    # The labels' rates are the same for all nodes, and one flip moves them a little.
    for module in collective._aggregates, collective._stacking:
        monkeypatch.setattr(module, "label_rates", lambda _: np.full(3, 0.5, "f"))
    known = few_labels_graph(share=0.4)[2]
    labelled = np.flatnonzero(~np.isnan(known[:, 0]))
    place = A.sum(1)[labelled].argmax()
    flipped = known.copy()
    flipped[labelled[place]] = 1 - flipped[labelled[place]]
    change = abs(evidence(flipped) - evidence(known))
    assert change[place, 3:].max() < 1e-4
    assert change[:, 3:].max() > 0.5
    # The guesses come from regressions that saw other nodes' inputs, which do hold the label.
    assert change[place, :3].max() < 0.2 * change[:, :3].max()


def test_one_node_s_huge_features_do_not_spread():
    features = X.copy()
    node = np.flatnonzero(HIDDEN)[0]
    features[node] = 1e20
    model = CollectiveClassifier(max_rounds=0).fit(features, KNOWN, graph=A)
    assert model.model_.feature_diffusion is not None
    assert error(model, features, Y, KNOWN, A) < 0.2


@pytest.mark.slow
def test_diffusion_is_chosen_under_jit_as_it_is_without():
    graph = collective.graph(A)

    def scores(X, known, graph):
        model, _ = fit_collective(X, known, graph, key=jax.random.key(0), max_rounds=0)
        return collective.infer(model, X, graph, known=known).scores

    assert_allclose(jax.jit(scores)(X, KNOWN, graph), scores(X, KNOWN, graph), atol=0.03)


def test_cora_s_usual_split_is_labelled_as_well_as_by_a_gcn():
    path = Path(os.environ.get("JMLCC_DATA", "")) / "cora" / "cora.npz"
    if not path.exists():
        pytest.skip("Cora is not in JMLCC_DATA.")
    cora = np.load(path)
    known = np.full(cora["Y"].shape, np.nan)
    known[cora["train"]] = cora["Y"][cora["train"]]
    edges = np.vstack([cora["edges"], cora["edges"][:, ::-1]])
    model = CollectiveClassifier().fit(cora["X"], known, graph=edges)
    likeliest = model.predict_proba(cora["X"], known, graph=edges).argmax(1)
    assert cora["Y"][cora["test"], likeliest[cora["test"]]].mean() >= 0.815
