"""Graphs as other libraries hold them."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from jax.experimental.sparse import BCOO, BCSR
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import jmlcc
from jmlcc import CollectiveClassifier, collective
from tests.graphs import masked, noisy_graph

X, Y, A = noisy_graph()
B = noisy_graph(seed=1)[2]
KNOWN, HIDDEN = masked(Y)
QUICK = CollectiveClassifier.paper("ml-ica", conditional="linear")


class Tensor:
    """Like a PyTorch tensor with a gradient, which NumPy cannot read until it is detached."""

    def __init__(self, values):
        self.values = values

    def detach(self):
        return self.values

    def __array__(self, *_, **__):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad.")


def held(*graphs, **attributes):
    entries = [each.tocoo() for each in graphs]
    return SimpleNamespace(
        edge_index=np.hstack([np.stack(each.coords) for each in entries]),
        edge_weight=Tensor(np.concatenate([each.data for each in entries])),
        **attributes,
    )


def answers(graph):
    return clone(QUICK).fit(X, KNOWN, graph=graph).predict_proba(X, KNOWN, graph=graph)


def test_an_object_with_edge_index_brings_its_features_labels_and_weights():
    data = held(A, x=Tensor(X), y=KNOWN)
    assert_allclose(clone(QUICK).fit(data).predict_proba(data), answers(A), atol=1e-6)
    assert_allclose(answers(held(A, x=0 * X)), answers(A), atol=1e-6)


def test_labels_outside_a_train_mask_are_never_read():
    data = held(A, x=X, y=np.where(HIDDEN[:, None], 1 - Y, Y), train_mask=~HIDDEN)
    model = clone(QUICK).fit(graph=data)
    assert_allclose(model.predict_proba(graph=data), answers(A), atol=1e-6)
    with pytest.raises(ValueError, match="needs known="):
        model.predict(held(A, x=X, y=Y))


def test_a_vector_of_classes_gives_each_node_one():
    classes = (Y[:, 0] + 2 * Y[:, 1]).astype(int)
    data = held(A, x=X, y=classes, train_mask=~HIDDEN)
    model = CollectiveClassifier(penalty=1.0, max_rounds=0).fit(data)
    probabilities = model.predict_proba(data)
    assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    assert 0.7 < (probabilities.argmax(1) == classes)[HIDDEN].mean() < 1
    assert model.score(data, data.y) == (probabilities.argmax(1) == classes)[HIDDEN].mean()


def test_isolated_last_nodes_are_counted_without_features():
    data = SimpleNamespace(edge_index=np.array([[0, 1], [1, 0]]), y=KNOWN)
    assert clone(QUICK).fit(data).predict(data).shape == Y.shape


def test_edge_types_go_by_name_in_any_order():
    expected = answers((A, B))
    model = clone(QUICK).fit(X, KNOWN, graph={"cites": B, "authors": A})
    assert model.edge_types_ == ["authors", "cites"]
    reordered = {"authors": nx.from_scipy_sparse_array(A), "cites": B}
    assert_allclose(model.predict_proba(X, KNOWN, graph=reordered), expected, atol=1e-6)
    assert_array_equal(
        model.predict_proba(X, KNOWN, graph={"cites": B}),
        model.predict_proba(X, KNOWN, graph={"authors": 0 * A, "cites": B}),
    )
    assert "neighbours of type cites: fraction of 0" in model.coefficients().index
    with pytest.raises(ValueError, match="likes"):
        model.predict(X, known=KNOWN, graph={"likes": A})
    typed = held(B, A, edge_type=np.repeat([7, 3], [B.nnz, A.nnz]))
    assert_allclose(answers(typed), expected, atol=1e-6)


def test_named_and_unnamed_edge_types_are_never_matched():
    named = {"writes": A, "cites": B}
    with pytest.raises(ValueError, match="knows its edge types by name"):
        clone(QUICK).fit(X, KNOWN, graph=named).predict(X, known=KNOWN, graph=(A, B))
    for unnamed in A, (A, B):
        with pytest.raises(ValueError, match="edges without names"):
            clone(QUICK).fit(X, KNOWN, graph=unnamed).predict(X, known=KNOWN, graph=named)


def test_an_object_s_own_y_is_masked_even_where_it_is_passed():
    data = held(A, x=BCOO.fromdense(X), y=Y, train_mask=~HIDDEN)
    model = clone(QUICK).set_params(standardize=True).fit(data, data.y)
    expected = clone(model).fit(scipy.sparse.csr_array(X), KNOWN, graph=A)
    found = model.predict_proba(data, data.y)
    assert_allclose(found, expected.predict_proba(X, KNOWN, graph=A), atol=1e-4)
    assert model.score(data) == (model.predict(data) == Y)[HIDDEN].all(1).mean()


@pytest.mark.parametrize(
    "labels",
    [
        pd.DataFrame(Y, columns=list("abc")),
        scipy.sparse.csr_array(Y),
        [[name for name, is_on in zip("abc", row, strict=True) if is_on] for row in Y],
    ],
    ids=["frame", "sparse", "tags"],
)
def test_an_object_s_y_may_have_any_form(labels):
    data = held(A, x=X, y=labels, train_mask=~HIDDEN)
    model = clone(QUICK).fit(data)
    if isinstance(labels, pd.DataFrame):
        data.y = labels[list("cab")]
    assert_allclose(model.predict_proba(data), answers(A), atol=1e-6)


def test_a_dictionary_may_be_read_as_one_type():
    model = clone(QUICK).set_params(edge_type=None).fit(X, KNOWN, graph={"a": A, "b": B})
    assert_allclose(
        model.predict_proba(X, KNOWN, graph={"a": A, "b": B}), answers(A + B), atol=1e-6
    )


def test_jax_s_sparse_matrices_are_read_as_scipy_s():
    entries = BCOO.from_scipy_sparse(A)
    padded = BCOO(
        (np.r_[entries.data, 9].astype("f"), np.r_[entries.indices, [[256, 256]]].astype("i")),
        shape=A.shape,
    )
    for graph in entries, padded, (entries,), {"only": entries}:
        assert_allclose(answers(graph), answers(A), atol=1e-5)
    ours, scipy_s = (collective.fit(X, KNOWN, each)[0].local for each in (entries, A))
    assert_allclose(ours.conditional.weights, scipy_s.conditional.weights, atol=1e-5)


@pytest.mark.slow
def test_a_bcsr_is_read_as_scipy_s():
    assert_allclose(answers(BCSR.from_scipy_sparse(A)), answers(A), atol=1e-5)


def test_the_edges_of_a_networkx_graph_are_an_edge_list():
    network = nx.from_scipy_sparse_array(A)
    assert_array_equal(answers(network.edges), answers(list(network.edges)))


def test_evaluate_takes_the_new_forms():
    def score(graph):
        found = jmlcc.evaluate({"it": QUICK}, (X, Y), graph=graph, folds=2)
        return found.by_fold("hamming_loss").to_numpy()

    assert_array_equal(score(held(A)), score(A))
    assert_array_equal(score({"a": A, "b": B}), score((A, B)))


class Endless:
    """NumPy would index it for ever."""

    shape = (256, 256)

    def __len__(self):
        return 256

    def __getitem__(self, _):
        raise AssertionError("It was taken apart.")


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (Endless(), "This Endless is none of those"),
        ([Endless(), (0, 1)], "This list is none of those"),
        ("edges.csv", "This str is none of those"),
        (3, "This int is none of those"),
        (iter([(0, 1)]), "is none of those"),
        ([held(A)], "This list is none of those"),
        ({}, r"read as \{type: edges\}"),
        ({"edge_index": A}, "SimpleNamespace"),
        ({0: [1, 2]}, r"In \{type: edges\}, under"),
        ({("author", "writes", "paper"): A}, "two kinds of node"),
        (SimpleNamespace(edge_index=np.zeros((5, 2), int)), "two rows of whole numbers"),
        (SimpleNamespace(edge_index=[[0], [256]]), "there is no node 256"),
        (SimpleNamespace(edge_index=[[0], [1]], edge_weight=[1, 2]), "its edge_weight has"),
    ],
)
def test_what_is_no_graph_is_refused_at_once(graph, cause):
    with pytest.raises(ValueError, match=cause):
        clone(QUICK).fit(X, KNOWN, graph=graph)
