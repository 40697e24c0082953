"""A list of tags gets the ancestors that the rules imply, among few labels and among many."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import jmlcc

PARENTS = {"cat": "animal", "dog": "animal", "car": "vehicle"}
RULES = jmlcc.Constraints(implies=PARENTS.items())
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 3))
LEAVES = [[list(PARENTS)[place]] for place in X.argmax(axis=1)]
CLOSED = [[leaf, PARENTS[leaf]] for [leaf] in LEAVES]

pytestmark = pytest.mark.filterwarnings("ignore:Added")


def chain(rules=RULES):
    return jmlcc.ClassifierChain(constraints=rules, penalty=0.1)


def test_leaves_give_the_model_that_whole_paths_do():
    with pytest.warns(UserWarning, match='Added 2 labels .*: "animal", "vehicle"'):
        model = chain().fit(X, LEAVES)
    closed = chain().fit(X, CLOSED)
    assert model.label_names_ == closed.label_names_
    assert_array_equal(model.predict_proba(X), closed.predict_proba(X))
    assert model.score(X, LEAVES) == closed.score(X, LEAVES) == closed.score(X, CLOSED) > 0.8
    assert_array_equal(model.log_prob(X, LEAVES), closed.log_prob(X, CLOSED))
    assert model.predict(X[:1], known=[["dog"]]) == [["animal", "dog"]]
    assert closed.log_prob(X[:1], [["dog"]]) == -np.inf


def test_a_saved_model_and_a_later_batch_get_ancestors_too(tmp_path):
    chain().fit(X[:60], CLOSED[:60]).save(tmp_path / "model")
    leaves = jmlcc.load(tmp_path / "model").partial_fit(X[60:], LEAVES[60:])
    closed = jmlcc.load(tmp_path / "model").partial_fit(X[60:], CLOSED[60:])
    assert_allclose(leaves.predict_proba(X), closed.predict_proba(X))


def test_a_row_without_tags_and_an_unknown_row_get_no_ancestor():
    _, label_format = jmlcc.data.encode_labels(LEAVES, constraints=RULES)
    assert_array_equal(label_format.encode([[], None]), [[0] * 5, [np.nan] * 5])


@pytest.mark.parametrize(
    ("rules", "name"),
    [
        ({"implies": [("cta", "animal")]}, "cta"),
        ({"implies": [("cat", "Dog")]}, "Dog"),
        ({"implies": [("cat", "animal")], "at_most_one": [["animal", "vehicel"]]}, "vehicel"),
    ],
)
def test_a_rule_may_name_no_other_unlisted_label(rules, name):
    with pytest.raises(ValueError, match=f"A constraint names '{name}'"):
        chain(jmlcc.Constraints(**rules)).fit(X, LEAVES)


def test_a_stated_0_for_a_parent_is_refused():
    rows = [{"cat": int(leaf == "cat"), "animal": 0} for [leaf] in LEAVES]
    for Y in rows, pd.DataFrame(rows):
        with pytest.raises(ValueError, match='"cat" implies "animal"'):
            chain(jmlcc.Constraints([("cat", "animal")])).fit(X, Y)


def test_evaluate_scores_every_method_on_the_ancestors_too():
    methods = {"rules": chain(), "free": chain(None)}
    leaves = jmlcc.evaluate(methods, (X, LEAVES), folds=2)
    assert leaves.results == jmlcc.evaluate(methods, (X, CLOSED), folds=2).results


def test_the_nodes_of_a_graph_get_ancestors():
    ring = [(node, (node + 1) % len(X)) for node in range(len(X))]
    known = [None if node % 3 == 0 else tags for node, tags in enumerate(LEAVES)]
    model = jmlcc.CollectiveClassifier(constraints=RULES, penalty=0.1).fit(X, known, graph=ring)
    predicted = model.predict(X, known=known, graph=ring)
    assert np.mean([set(a) == set(b) for a, b in zip(predicted, CLOSED, strict=True)]) > 0.9


def many_labels(n=600, n_leaves=260, n_parents=10):
    """Each row has one leaf, whose parent is plain from the features."""
    leaves = np.arange(n) % n_leaves
    X = np.eye(n_parents)[leaves % n_parents] + RANDOM.normal(0, 0.3, (n, n_parents))
    implies = [(f"leaf {leaf}", f"parent {leaf % n_parents}") for leaf in range(n_leaves)]
    return X, [[f"leaf {leaf}"] for leaf in leaves], jmlcc.Constraints(implies)


@pytest.mark.parametrize("form", ["leaves", "sparse"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"conditional": "svm"}, marks=pytest.mark.slow),
        pytest.param({"class_weight": "balanced"}, marks=pytest.mark.slow),
    ],
)
def test_rules_hold_past_256_labels(form, settings):
    X, Y, rules = many_labels()
    closed, label_format = jmlcc.data.encode_labels(Y, constraints=rules)
    rules_by_position = rules.by_position(270, label_format.names)
    if form == "sparse":
        Y = jmlcc.data.SparseLabels(scipy.sparse.csr_array(closed))
        rules = rules_by_position
    model = jmlcc.BinaryRelevance(constraints=rules, penalty=0.1, **settings).fit(X, Y)
    children, parents = np.array(rules_by_position.implies).T
    decisions = (
        [{}]
        if "conditional" in settings
        else [{}, {"loss": "f1"}, {"loss": "hamming", "costs": (1, 200)}]
    )
    for decision in decisions:
        predicted = model.predict(X[:40], as_frame=True, **decision).to_numpy()
        assert (predicted[:, children] <= predicted[:, parents]).all()
    assert (predicted[:, parents] >= closed[:40, parents]).mean() > 0.9
    if "conditional" not in settings:
        assert predicted[:, children].any()
        chances = model.predict_proba(X)
        assert (chances[:, children] <= chances[:, parents] + 1e-6).all()
