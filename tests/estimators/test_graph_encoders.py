"""A user's graph network, and encoders of the text on nodes."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

import jmlcc
from jmlcc import CollectiveClassifier, _backend, collective
from jmlcc.fine_tuning import _graphs
from tests.graphs import masked, noisy_graph, planted_graph
from tests.pretrained.tiny import write_model

X, Y, A = planted_graph(2)
KNOWN, HIDDEN = masked(Y)
CALLS = []


class OneLayer(eqx.Module):
    """It reads each node's own labels too, and so would copy them if it were shown them."""

    on_features: jax.Array
    on_labels: jax.Array

    def __init__(self):
        random = np.random.default_rng(0)
        self.on_features = jnp.asarray(0.1 * random.normal(size=(3, 8)), float)
        self.on_labels = jnp.asarray(0.1 * random.normal(size=(6, 8)), float)

    def __call__(self, X, graph, known, *, key):
        [edges] = graph.relations
        signs = jnp.nan_to_num(2 * known - 1)
        return X @ self.on_features + jnp.hstack([signs, edges @ signs]) @ self.on_labels


@functools.cache
def trained():
    return CollectiveClassifier(encoder=OneLayer()).fit(X, KNOWN, graph=A)


def test_a_network_learns_from_the_edges_and_runs_on_a_new_graph():
    assert not np.allclose(trained().encoder_.on_labels, OneLayer().on_labels, atol=0.05)
    assert trained().score(X, Y, graph=A, known=KNOWN) > 0.85
    features, labels, edges = planted_graph(2, seed=5)
    assert trained().score(features, labels, graph=edges, known=masked(labels, seed=1)[0]) > 0.85


def test_a_network_survives_a_file(tmp_path):
    trained().save(tmp_path / "model")
    loaded = jmlcc.load(tmp_path / "model", like=OneLayer())
    expected = trained().predict_proba(X, KNOWN, graph=A)
    assert_array_equal(loaded.predict_proba(X, KNOWN, graph=A), expected)
    with pytest.raises(ValueError, match="holds a OneLayer"):
        jmlcc.load(tmp_path / "model")


def test_flipping_a_node_s_labels_does_not_change_what_the_network_gives_for_its_training():
    features, graph = collective.for_gradients(X.astype("f"), collective.graph(A))
    nodes = np.flatnonzero(~HIDDEN)[:40]

    def encoded(known, nodes):
        data = _graphs._Data(features, graph, known, known, np.ones(len(Y)))
        return eqx.filter_jit(_graphs._encoded)(OneLayer(), data, nodes, None)

    flipped = KNOWN.copy()
    flipped[nodes] = 1 - flipped[nodes]
    assert_array_equal(encoded(flipped, nodes), encoded(KNOWN, nodes))
    others = np.flatnonzero(~HIDDEN)[40:80]
    assert not np.allclose(encoded(flipped, others), encoded(KNOWN, others))
    # The weights on a node's own labels never get a gradient from the loss, and so decay.
    on_own, on_neighbours = np.split(abs(trained().encoder_.on_labels), 2)
    assert on_own.max() < 0.2 * on_neighbours.max()


class Recording(OneLayer):
    def __call__(self, X, graph, known, *, key):
        jax.debug.callback(lambda known: CALLS.append((key is not None, known)), known)
        return super().__call__(X, graph, known, key=key)


@pytest.mark.slow
def test_no_step_sees_a_held_out_label_and_each_hides_others():
    weight = np.where(np.arange(len(Y)) < 20, 0, 1)
    CollectiveClassifier(encoder=Recording()).fit(X, KNOWN, weight, graph=A)
    shown = np.array([~np.isnan(np.asarray(known)[:, 0]) for in_step, known in CALLS if in_step])
    taught = ~HIDDEN & (weight > 0)
    assert (~shown.any(0))[taught].mean() == pytest.approx(0.2, abs=0.01)
    assert (~shown[:, taught & shown.any(0)]).mean() == pytest.approx(0.3, abs=0.02)
    assert shown[:, ~HIDDEN & (weight == 0)].all()


@pytest.mark.slow
def test_every_query_reads_the_network():
    model = trained()
    probabilities = model.predict_proba(X, KNOWN, graph=A)
    assert_allclose(
        collective.infer(model.model_, X, A, known=KNOWN).scores, probabilities, atol=1e-5
    )
    assert_array_equal(
        model.infer(X, KNOWN, graph=A).history[-1], model.predict(X, known=KNOWN, graph=A)
    )
    node = np.flatnonzero(HIDDEN)[0]
    why = model.explain(X, KNOWN, graph=A, rows=[node], labels=0)
    assert why["contribution"].sum() == pytest.approx(logit(probabilities[node, 0]), abs=0.01)
    assert "neighbour" in set(why["kind"])
    with pytest.raises(ValueError, match="no coefficients"):
        model.coefficients()


@pytest.mark.slow
def test_the_gradients_of_sparse_products_are_exact():
    edges = noisy_graph(directed=True)[2]
    words = scipy.sparse.csr_array(X * (X > 0.5))
    features, graph = collective.for_gradients(_backend.sparse(words), collective.graph(edges))
    dense = edges.toarray() * (1 - np.eye(len(Y)))

    def gradient(X, A):
        return jax.jit(jax.grad(lambda W: jnp.sin(A @ (X @ W)).sum()))(0.1 * jnp.eye(3))

    expected = gradient(jnp.asarray(words.toarray()), jnp.asarray(dense))
    assert_allclose(gradient(features, graph.relations[0]), expected, rtol=1e-3)


class OnDenseRows(OneLayer):
    def __call__(self, X, graph, known, *, key):
        return super().__call__(jnp.tanh(X), graph, known, key=key)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "features", "known"),
    [
        ({"encoder": OnDenseRows()}, scipy.sparse.csr_array(X * (X > 0)), KNOWN),
        ({"conditional": "crf", "optimizer": optax.adam(0.02)}, X, KNOWN),
        ({"fine_tune": False}, X, KNOWN),
        ({}, X, np.where(np.random.default_rng(0).random(Y.shape) < 0.5, np.nan, Y)),
    ],
    ids=["made dense", "crf", "frozen", "partly known"],
)
def test_each_variant_of_a_network_learns(settings, features, known):
    model = CollectiveClassifier(**{"encoder": OneLayer()} | settings).fit(features, known, graph=A)
    assert (model.predict(features, known=known, graph=A) == Y)[np.isnan(known)].mean() > 0.8
    is_unchanged = np.array_equal(model.encoder_.on_labels, OneLayer().on_labels)
    assert is_unchanged != model.fine_tune


class OfRows(eqx.Module):
    def __call__(self, X, *, key):
        return X


class Careless(OneLayer):
    def __call__(self, X, graph, known, *, key):
        return known


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"encoder": OfRows()}, r"called as encoder\(X, graph, known, key=key\)"),
        ({"encoder": Careless()}, "nan_to_num"),
        ({"aggregate": "count"}, "aggregate has no effect"),
        ({"local": jmlcc.ChainMixture()}, "local has no effect"),
        ({"penalty": 1.0}, "penalty has no effect"),
        ({"conditional": "svm"}, '"linear" or a module'),
    ],
)
def test_what_a_network_cannot_do_is_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        CollectiveClassifier(**{"encoder": OneLayer()} | settings).fit(X, KNOWN, graph=A)


class Scaled(eqx.Module):
    scale: jax.Array

    def __call__(self, A, labels, known):
        return self.scale * (A @ labels)


def test_an_aggregate_with_parameters_is_pointed_to_encoder():
    aggregate = Scaled(jnp.ones(()))
    with pytest.raises(AssertionError, match=r"CollectiveClassifier\(encoder=\)"):
        jmlcc.testing.check_aggregate(aggregate)
    with pytest.warns(UserWarning, match="never trained"):
        CollectiveClassifier.paper("ml-ica", aggregate=aggregate).fit(X, KNOWN, graph=A)


TEXTS = [f"the word is {'good' if value > 0.3 else 'bad'} today" for value in X[:, 0]]


def test_a_frozen_encoder_reads_the_text_on_nodes():
    truth = {f"node number {node}": labels for node, labels in enumerate(Y)}
    model = CollectiveClassifier(
        encoder=lambda texts: np.array([truth[text] for text in texts]), penalty=1.0, max_rounds=0
    )
    model.fit(list(truth), KNOWN, graph=A)
    assert model.score(list(truth), Y, graph=0 * A, known={}) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_pretrained_model_reads_the_text_on_nodes(fine_tune, tmp_path):
    model = CollectiveClassifier(encoder=write_model(tmp_path / "tiny"), fine_tune=fine_tune)
    model.fit(TEXTS, KNOWN, graph=A).save(tmp_path / "model")
    assert model.score(TEXTS, Y, graph=A, known=KNOWN) > 0.8
    assert_allclose(
        jmlcc.load(tmp_path / "model").predict_proba(TEXTS, KNOWN, graph=A),
        model.predict_proba(TEXTS, KNOWN, graph=A),
        atol=1e-6,
    )


def test_only_validation_nodes_teach_how_far_to_trust_features_that_saw_the_others():
    X, Y, A = noisy_graph()
    KNOWN = masked(Y)[0]
    validation = ~HIDDEN & (np.arange(len(Y)) % 5 == 0)
    memorised = np.where(
        (HIDDEN | validation)[:, None], 4 * (X - 0.6 * planted_graph(2)[1]), 4 * Y - 2
    )

    def error(**options):
        key = jax.random.key(0)
        model, _ = jmlcc.recipes.fit_collective(
            memorised, KNOWN, A, key=key, max_rounds=0, **options
        )
        return abs(collective.infer(model, memorised, A, known=KNOWN).scores - Y)[HIDDEN].mean()

    assert error(validation=validation) < error() - 0.05


def test_a_network_of_the_wrong_width_is_refused_on_sparse_features():
    wide = scipy.sparse.csr_array(np.hstack([X, X]) * (np.hstack([X, X]) > 1))
    with pytest.raises((TypeError, ValueError), match="The network gets 6 columns"):
        CollectiveClassifier(encoder=OneLayer()).fit(wide, KNOWN, graph=A)
