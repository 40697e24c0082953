"""The pure core runs under `jit` and `vmap`, and lowers for accelerators."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jmlcc
from jmlcc import structures
from tests.oracles import hide, planted, random_model, stack

X, Y = (jnp.asarray(part, float) for part in planted())
KEY = jax.random.key(0)
CHAIN = structures.chain([0, 1, 2, 3])
SMALL, LARGE, TREES = (
    random_model(*each) for each in [("m-chain", 4), ("m-chain", 17), ("m-tree", 17)]
)

CORE = {
    "fit": lambda X: jmlcc.fit(CHAIN, X, hide(Y, 0.2), key=KEY)[0].conditional.weights,
    "fit_ensemble": lambda X: jmlcc.fit_ensemble(X, Y, 3, key=KEY)[0].experts.conditional.weights,
    "select_penalty": lambda X: jmlcc.select_penalty(CHAIN, X, Y, key=KEY).held_out_loss,
    "learn_tree": lambda X: jmlcc.learn_tree(X, Y, key=KEY).parents,
    "learn_chain": lambda X: jmlcc.learn_chain(X, Y, key=KEY).order,
    "fit_em": lambda X: jmlcc.fit_em(SMALL, X, Y, max_steps=2)[1].objective,
    "fit_gradient": lambda X: jmlcc.fit_gradient(SMALL, X, Y, key=KEY, steps=3)[1].objective,
    "nystrom": lambda X: jmlcc.nystrom(X, key=KEY, n_landmarks=8)(X),
    "log_prob": lambda X: jmlcc.log_prob(SMALL, X, Y),
    "mode": lambda X: jmlcc.mode(LARGE, X[:12]).log_prob,
    "greedy": lambda X: jmlcc.greedy(SMALL, X),
    "anneal": lambda X: jmlcc.anneal(SMALL, X, key=KEY, steps=9).labels,
    "marginals": lambda X: jmlcc.marginals(TREES, X[:12]).probabilities,
    "sample": lambda X: jmlcc.sample(SMALL, X, key=KEY),
    "decide": lambda X: jmlcc.decide(SMALL, X, "f1").labels,
}
WHOLE_FITS = {
    "grow": lambda X: jmlcc.grow(X, Y, key=KEY, max_experts=3)[1].held_out,
    "grow trees": lambda X: jmlcc.grow(X, Y, key=KEY, learner=jmlcc.learn_tree)[1].held_out,
}


@pytest.mark.parametrize("name", CORE)
def test_jit_and_vmap_change_nothing(name):
    mapped = jax.jit(jax.vmap(CORE[name]))(jnp.stack([2 * X, X]))
    np.testing.assert_allclose(mapped[1], CORE[name](X), rtol=1e-3, atol=0.02)


def lowered(function, argument, platform):
    traced = jax.jit(function).trace(argument)
    return traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("name", CORE | WHOLE_FITS)
def test_it_lowers_for_accelerators(name, platform):
    exported = jax.export.export(jax.jit((CORE | WHOLE_FITS)[name]), platforms=[platform])(X)
    assert exported.platforms == (platform,)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_a_sparse_fit_lowers_with_every_product_at_full_precision(platform):
    sparse = jmlcc.sparse(scipy.sparse.random_array((256, 80), density=0.1, rng=0))
    text = lowered(lambda X: jmlcc.grow(X, Y, key=KEY)[0].gate, sparse, platform)
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


def test_vmap_runs_over_structures():
    chains = [structures.chain(order) for order in ([0, 1, 2, 3], [3, 1, 0, 2])]
    models, _ = jax.vmap(lambda structure: jmlcc.fit(structure, X, Y))(stack(chains))
    alone, _ = jmlcc.fit(chains[1], X, Y)
    np.testing.assert_allclose(models.conditional.weights[1], alone.conditional.weights, atol=2e-3)
