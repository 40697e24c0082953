"""A recipe is its estimator on scaled arrays, and gives the same predictions when it is traced."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import jmlcc
from jmlcc import collective
from jmlcc.recipes import fit_chain, fit_collective, fit_ensemble, fit_mixture
from tests.estimators.grid import words
from tests.graphs import masked, noisy_graph
from tests.oracles import hide, two_regimes

KEY = jax.random.key(0)
X, Y = two_regimes(256)
X = (X - X.mean(0)) / X.std(0)
KERNEL = {"conditional": "kernel", "n_landmarks": 32, "inference": "powerset"}
PAIRS = {
    "chain": (fit_chain, jmlcc.ClassifierChain()),
    "tree": (functools.partial(fit_chain, structure=jmlcc.learn_tree), jmlcc.ClassifierTree()),
    "kernel": (functools.partial(fit_chain, **KERNEL), jmlcc.ClassifierChain(**KERNEL)),
    "ensemble": (fit_ensemble, jmlcc.ChainEnsemble()),
    "mixture": (fit_mixture, jmlcc.ChainMixture()),
}


def chances(model, X=X):
    return np.asarray(jmlcc.marginals(model, X))


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("labels", [Y, hide(Y, 0.2)], ids=["known", "partly known"])
def test_a_recipe_equals_its_estimator(name, labels):
    recipe, estimator = PAIRS[name]
    model, info = recipe(X, labels, key=KEY)
    assert_allclose(chances(model), estimator.fit(X, labels).predict_proba(X), atol=0.01)
    assert float(info.penalty) == pytest.approx(estimator.penalty_, rel=0.02)
    assert (jmlcc.mode(model, X).labels == estimator.predict(X)).mean() > 0.99


def test_the_recipe_for_graphs_equals_its_estimator():
    X, Y, A = noisy_graph()
    known, hidden = masked(Y)
    X = (X - X[~hidden].mean(0)) / X[~hidden].std(0)
    found = collective.infer(fit_collective(X, known, A, key=KEY)[0], X, A, known=known)
    estimator = jmlcc.CollectiveClassifier().fit(X, known, graph=A)
    assert_allclose(found.scores, estimator.predict_proba(X, known, graph=A), atol=0.01)


def test_chains_are_tuned_side_by_side_under_vmap():
    labels = jnp.stack([Y, hide(Y, 0.2)])
    models, info = jax.jit(jax.vmap(lambda Y: fit_chain(X, Y, key=KEY)))(labels)
    for slot, Y_alone in enumerate(labels):
        alone, expected = fit_chain(X, Y_alone, key=KEY)
        assert_allclose(
            chances(jax.tree.map(lambda x, k=slot: x[k], models)), chances(alone), atol=0.01
        )
        assert float(info.penalty[slot]) == pytest.approx(float(expected.penalty), rel=0.05)


@pytest.mark.slow
def test_a_mixture_grows_under_jit():
    recipe = functools.partial(fit_mixture, key=KEY, max_experts=3, n_restarts=1)
    traced, plain = jax.jit(recipe)(X, Y)[0], recipe(X, Y)[0]
    assert traced.active.shape == (3,)
    assert traced.active.sum() == len(plain.active) > 1
    assert_allclose(chances(traced), chances(plain), atol=0.03)


@pytest.mark.slow
def test_a_graph_is_stacked_under_jit():
    X, Y, A = noisy_graph()
    known, graph = masked(Y)[0], collective.graph(A)

    def scores(X, known, graph):
        model, _ = fit_collective(X, known, graph, key=KEY, max_rounds=2)
        return collective.infer(model, X, graph, known=known).scores

    assert_allclose(jax.jit(scores)(X, known, graph), scores(X, known, graph), atol=0.02)


@pytest.mark.slow
def test_a_kernel_and_relevance_are_chosen_under_jit():
    X, Y = words(1)
    X = scipy.sparse.csr_array(X)
    recipe = functools.partial(fit_chain, key=KEY, **KERNEL)
    traced, plain = jax.jit(recipe)(jmlcc.sparse(X), Y)[0], recipe(X, Y)[0]
    assert_allclose(chances(traced, X), chances(plain, X), atol=0.03)
    assert (jmlcc.mode(traced, X).labels == jmlcc.mode(plain, X).labels).mean() > 0.99


def test_an_unknown_option_is_named():
    with pytest.raises(TypeError, match="no argument 'penalties'"):
        fit_chain(X, Y, key=KEY, penalties=1)
