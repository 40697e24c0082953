import functools
import itertools
from dataclasses import replace

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import jmlcc
from jmlcc import CollectiveClassifier
from tests.graphs import fit_by_hand, masked, noisy_graph, planted_graph, rounds_by_hand, weights_of
from tests.inference.test_stateful import Dynamic

X, Y, A = noisy_graph()
KNOWN, HIDDEN = masked(Y)
ICML = CollectiveClassifier.paper()
SETS = np.array(list(itertools.product([0, 1], repeat=3)))


@functools.cache
def default():
    return CollectiveClassifier().fit(X, KNOWN, graph=A)


def exact_match(estimator, X, Y, A):
    known, _ = masked(Y)
    return estimator.fit(X, known, graph=A).score(X, Y, graph=A, known=known)


def test_the_paper_is_one_argument_away():
    literal = CollectiveClassifier.paper("icml", bootstrap="zeros", update="synchronous")
    found, relations = literal.fit(X, KNOWN, graph=A), [A.toarray()]
    scaled, weights = (X - X[~HIDDEN].mean(0)) / X[~HIDDEN].std(0), weights_of(found.model_)
    assert_allclose(weights, fit_by_hand(scaled, KNOWN, relations, (1, 2, 3)), atol=0.02)
    expected = rounds_by_hand(weights, scaled, KNOWN, relations)
    assert_array_equal(found.infer(X, KNOWN, graph=A).history[: len(expected)], expected)


@pytest.mark.parametrize("planted", [1, 2, 3])
def test_only_methods_with_the_planted_dependency_gain(planted):
    graphs = [planted_graph(planted, seed) for seed in range(3)]

    def score(estimator):
        return np.mean([exact_match(estimator, *graph) for graph in graphs])

    alone = score(CollectiveClassifier.paper(dependencies=()))
    for dependencies in (1,), (2,), (3,), (2, 3), (1, 2, 3):
        gain = score(CollectiveClassifier.paper(dependencies=dependencies)) - alone
        assert gain > 0.08 if planted in dependencies else gain < 0.03, (dependencies, gain)
    assert score(CollectiveClassifier()) > alone + 0.08


@pytest.mark.parametrize("estimator", [ICML, CollectiveClassifier()], ids=["icml", "default"])
def test_hidden_labels_change_no_prediction_in_cross_validation(estimator):
    class OneFold:
        def split(self, *_):
            yield np.flatnonzero(~HIDDEN), np.flatnonzero(HIDDEN)

    data = jmlcc.data.Dataset(X, Y, graph=A)
    flipped = replace(data, Y=np.where(HIDDEN[:, None], 1 - Y, Y))
    right, wrong = (
        jmlcc.evaluate({"it": estimator}, each, folds=OneFold()).results["it"]
        for each in (data, flipped)
    )
    # The same answers and scores are exactly as wrong about one truth as right about its opposite.
    for metric in "hamming_loss", "macro_auc":
        assert right[metric][0] == pytest.approx(1 - wrong[metric][0], abs=1e-12)
    assert right["hamming_loss"][0] < 0.25


@pytest.mark.parametrize("estimator", [ICML, CollectiveClassifier()], ids=["icml", "default"])
def test_renumbering_the_nodes_renumbers_the_answers(estimator):
    def answers(order):
        edges = A[order][:, order]
        fitted = clone(estimator).fit(X[order], KNOWN[order], graph=edges)
        return fitted.predict(X[order], known=KNOWN[order], graph=edges)

    order = np.random.default_rng(0).permutation(len(Y))
    assert_array_equal(answers(order), answers(np.arange(len(Y)))[order])


def test_each_node_has_a_distribution_that_every_answer_agrees_with():
    model, context = default(), {"known": KNOWN, "graph": A}
    joint = np.exp([model.log_prob(X, np.tile(each, (len(X), 1)), **context) for each in SETS]).T
    assert_allclose(joint.sum(1), 1, atol=1e-5)
    assert_allclose(model.predict_proba(X, **context), joint @ SETS, atol=1e-5)
    assert_array_equal(model.predict(X, **context), SETS[joint.argmax(1)])
    assert_array_equal(model.predict(X, "hamming", **context), joint @ SETS > 0.5)
    top = model.top_label_sets(X, 2, **context)
    assert_allclose(np.exp(top.log_prob), -np.sort(-joint)[:, :2], atol=1e-5)
    drawn = model.sample(X, 2000, random_state=0, **context)
    assert_allclose(drawn.mean(0), joint @ SETS, atol=0.06)


def test_a_new_graph_is_labelled_with_or_without_known_nodes():
    *training, graph = planted_graph(2)
    model = CollectiveClassifier().fit(*training, graph=graph)
    features, labels, edges = planted_graph(2, seed=5)
    known, hidden = masked(labels)
    alone = features > 0.3  # The Bayes rule without edges.
    blind, told = (model.predict(features, known=k, graph=edges) for k in ({}, known))
    errors = [(each != labels)[hidden].mean() for each in (alone, blind, told)]
    assert errors[0] - 0.03 > errors[1] > errors[2] + 0.03


def test_a_graph_needs_no_features():
    assert exact_match(CollectiveClassifier(), X[:, :0], *planted_graph(2)[1:]) > 0.9


def test_partly_known_nodes_teach_and_keep_their_labels():
    features, labels, edges = planted_graph(2)
    unknown = np.random.default_rng(0).random(labels.shape) < 0.5
    known = np.where(unknown, np.nan, labels)
    model = CollectiveClassifier().fit(features, known, graph=edges)
    right = model.predict(features, known=known, graph=edges) == labels
    assert right[~unknown].all()
    assert right[unknown].mean() > 0.95


@pytest.mark.parametrize(
    "settings",
    [
        {"update": "gibbs", "penalty": 1.0},
        {"update": "cautious", "penalty": 1.0, "aggregate": lambda A, labels, _: A @ labels},
        {"update": "soft", "penalty": 1.0, "local": "chain"},
        {"local": jmlcc.ChainMixture(n_experts=2, n_restarts=1, penalty=1.0)},
        {"conditional": "kernel", "n_landmarks": 16},
        {"conditional": "mlp"},
    ],
    ids=["gibbs", "cautious", "soft", "mixture", "kernel", "mlp"],
)
def test_each_variant_learns_from_the_edges_and_survives_a_file(settings, tmp_path):
    features, labels, edges = planted_graph(2)
    model, known = CollectiveClassifier(**settings), masked(labels)[0]
    assert exact_match(model, features, labels, edges) > 0.8
    model.save(tmp_path / "model")
    loaded = jmlcc.load(tmp_path / "model", like=model)
    assert_array_equal(*(m.predict_proba(features, known, graph=edges) for m in (loaded, model)))


def test_every_form_of_a_graph_gives_the_same_answer():
    frame = pd.DataFrame(X, [f"n{row}" for row in range(len(X))], ["a", "b", "c"])
    entries, network = A.tocoo(), nx.from_scipy_sparse_array(A)
    numbered = np.c_[entries.row, entries.col, entries.data]
    named = [(f"n{i:.0f}", f"n{j:.0f}", weight) for i, j, weight in numbered]
    halves = np.tile(numbered * [1, 1, 0.5], (2, 1))
    model = clone(ICML).fit(frame, KNOWN, graph=A)
    expected = model.decision_function(frame, KNOWN, graph=A)
    for graph in (
        numbered,
        named,
        halves,
        A.toarray(),
        network,
        nx.relabel_nodes(network, "n{}".format),
    ):
        assert_allclose(model.decision_function(frame, KNOWN, graph=graph), expected, atol=1e-5)


@pytest.mark.slow
def test_four_devices_give_the_default_model_of_one():
    mesh = jax.make_mesh((4,), ("rows",), devices=jax.devices("cpu")[:4])
    part = X[:203, :0], KNOWN[:203]
    alone, spread = (
        CollectiveClassifier(mesh=each, penalty=3.0, max_rounds=1)
        .fit(*part, graph=A[:203, :203])
        .predict_proba(*part, graph=A[:203, :203])
        for each in (None, mesh)
    )
    assert_allclose(spread, alone, atol=2e-3)


@pytest.mark.parametrize(
    ("settings", "graph", "cause"),
    [
        ({}, None, "needs graph="),
        ({}, [(0, 1), (3, 256)], "Edge 1, from 3 to 256: there is no node 256"),
        ({}, [(0, -1)], "there is no node -1"),
        ({}, [("ann", "bob")], "there is no node ann"),
        ({}, [(0, 1, -2.0)], "Edge 0 has weight -2"),
        ({"dependencies": (4,)}, A, "dependencies holds"),
        ({"aggregate": "mean"}, A, "aggregate is one of"),
        ({"update": "gibbs", "conditional": "svm"}, A, "needs probabilities"),
        ({"conditional": "crf"}, A, r"as in local=ClassifierChain\(conditional="),
        ({"conditional": "recurrent"}, A, "goes to the local model"),
        (
            {"conditional": lambda m, d, *, key: Dynamic(np.zeros((m, d)), np.zeros(d))},
            A,
            "goes to the local model",
        ),
    ],
)
def test_bad_input_names_its_cause(settings, graph, cause):
    with pytest.raises(ValueError, match=cause):
        CollectiveClassifier(**settings).fit(X, KNOWN, graph=graph)


def test_condensed_features_keep_their_signal_and_are_saved(tmp_path):
    wide = np.random.default_rng(0).normal(size=(len(Y), 80))
    wide[:, :30] += np.repeat(Y, 10, axis=1)
    model = CollectiveClassifier().fit(wide, KNOWN, graph=A)
    assert model.model_.features[-1](wide).shape == Y.shape
    peers = (LogisticRegression().fit(wide[~HIDDEN], y).predict(wide) for y in Y[~HIDDEN].T)
    ours = model.predict_proba(wide, graph=A, known=KNOWN)
    assert ((ours > 0.5) != Y)[HIDDEN].mean() <= (np.column_stack(list(peers)) != Y)[HIDDEN].mean()
    model.save(tmp_path / "wide.jmlcc")
    loaded = jmlcc.load(tmp_path / "wide.jmlcc")
    assert_array_equal(loaded.predict_proba(wide, graph=A, known=KNOWN), ours)


@pytest.mark.slow
@pytest.mark.parametrize(
    "conditional",
    ["crf", lambda m, d, *, key: Dynamic(jax.numpy.zeros((m, d)), jax.numpy.zeros(d))],
    ids=["crf", "next_label"],
)
def test_a_conditional_with_a_state_works_in_the_local_model(conditional):
    local = jmlcc.ClassifierChain([0, 1, 2], conditional=conditional, penalty=1.0)
    assert exact_match(CollectiveClassifier(local=local, max_rounds=0), *planted_graph(2)) > 0.8
