import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from jmlcc import collective
from tests.graphs import masked, noisy_graph

X, Y, A = noisy_graph()
KNOWN, _ = masked(Y)


@pytest.mark.parametrize("width", [3, 300])
def test_products_match_dense_ones_without_the_diagonal(width):
    matrix = noisy_graph(directed=True)[2]
    dense, values = matrix.toarray(), np.random.default_rng(0).random((len(Y), width))
    np.fill_diagonal(dense, 0)
    [edges] = collective.graph(matrix).edge_types
    for found, expected in [(edges, dense), (edges.T, dense.T), (edges**2, dense**2)]:
        assert_allclose(found @ jnp.asarray(values), expected @ values, rtol=1e-5)


def test_no_neighbours_share_a_colour():
    matrix = noisy_graph(directed=True)[2].tocoo()
    colours = np.asarray(collective.graph(matrix, coloured=True).colours)
    assert_array_equal(colours[matrix.row] == colours[matrix.col], matrix.row == matrix.col)


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        (-A, "has weight -"),
        (A * np.inf, "has weight inf"),
        (A[:, :9], "square"),
        (A[:9, :9], "9 nodes, but X has 256 rows"),
        ((A, A[:9, :9]), "the same nodes"),
    ],
)
def test_a_bad_graph_is_refused(edges, cause):
    with pytest.raises(ValueError, match=cause):
        collective.fit(X, KNOWN, edges)


def label_the_rest(known, graph):
    model, _ = collective.fit(X, known, graph, tolerance=1e-8)
    return collective.infer(model, X, graph, known=known).scores


def test_fitting_and_inference_run_under_jit_and_vmap():
    folds, graph = jnp.stack([masked(Y, seed=seed)[0] for seed in (1, 0)]), collective.graph(A)
    found = jax.jit(jax.vmap(label_the_rest, (0, None)))(folds, graph)
    assert_allclose(found[1], label_the_rest(KNOWN, A), atol=5e-3)


def test_fitting_and_inference_lower_for_accelerators():
    graph = collective.graph(A)
    whole = jax.jit(lambda known: label_the_rest(known, graph))
    exported = jax.export.export(whole, platforms=["tpu", "cuda"])(jnp.asarray(KNOWN))
    assert exported.out_avals[0].shape == Y.shape


def test_four_devices_label_the_nodes_as_one_does():
    mesh, n = jax.make_mesh((4,), ("rows",), devices=jax.devices("cpu")[:4]), 203
    edges, found = scipy.sparse.csr_array(noisy_graph(directed=True)[2][:n, :n]), []
    for where in None, mesh:
        model, _ = collective.fit(X[:n], KNOWN[:n], edges, tolerance=1e-8, mesh=where)
        found.append(collective.infer(model, X[:n], edges, known=KNOWN[:n], mesh=where))
    assert_array_equal(found[1].labels, found[0].labels)
    assert_allclose(found[1].scores, found[0].scores, atol=5e-3)
