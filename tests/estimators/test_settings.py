"""No setting is dropped in silence."""

import dataclasses
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import jmlcc
from jmlcc._backend import within_budget
from tests.oracles import features, label_sets, planted, random_expert, random_model, stack

KEY = jax.random.key(0)


def test_a_given_penalty_leaves_the_bandwidth_to_be_searched():
    X = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    smooth, checkered = X > 0, np.sin(9 * X) * np.sin(9 * X[:, ::-1] + 1) > 0
    model = jmlcc.BinaryRelevance(conditional="kernel", penalty=0.1, n_landmarks=200)
    wide, narrow = (model.fit(X, Y).model_.features[-1].gamma for Y in (smooth, checkered))
    assert narrow > 1.9 * wide
    assert model.penalty_ == pytest.approx(0.1)


def test_a_mixture_applies_the_feature_maps_of_its_experts():
    X, Y = planted()
    kernel = jmlcc.nystrom(X, key=KEY, n_landmarks=3)
    experts = [
        dataclasses.replace(random_expert("chain", 4, k), features=(kernel,)) for k in (0, 1)
    ]
    expected = logsumexp([jmlcc.log_prob(each, X, Y) for each in experts], axis=0, b=0.5)
    assert_allclose(jmlcc.log_prob(jmlcc.Mixture(stack(experts)), X, Y), expected, atol=1e-4)


def test_experts_with_different_feature_maps_are_refused():
    maps = [jmlcc.nystrom(features(9, seed), key=KEY, n_landmarks=3) for seed in (0, 1)]
    experts = [dataclasses.replace(random_expert("chain", 4, 0), features=(x,)) for x in maps]
    with pytest.raises(ValueError, match="share their feature maps"):
        jmlcc.Mixture(stack(experts))


class Unmasked(jmlcc.Linear):
    def logit(self, code, label, y, parents):
        return code[label] + y @ self.label_weights[label]


def test_a_subclass_of_linear_does_not_see_its_own_target():
    conditional = Unmasked(jnp.ones((4, 3)), jnp.full((4, 4), 2.0), jnp.zeros(4))
    model = jmlcc.Expert(jmlcc.structures.chain([2, 0, 1, 3]), conditional)
    log_probs = jmlcc.log_prob(model, np.tile(features(1), (16, 1)), label_sets(4))
    assert logsumexp(log_probs) == pytest.approx(0, abs=1e-4)


def working_bytes(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


def test_a_compiled_sparse_product_keeps_to_the_budget():
    X = jmlcc.sparse(scipy.sparse.random_array((64, 4000), density=0.5, rng=0))
    weights, budget = jnp.ones((4000, 64)), 2**18
    with within_budget(budget):
        within = working_bytes(lambda X, W: X @ W, X, weights)
    assert within < budget + weights.nbytes + 3 * X.rows.values.nbytes


@pytest.mark.parametrize("query", [jmlcc.marginals, jmlcc.decide])
@pytest.mark.parametrize("d", [14, 30])
def test_inference_keeps_to_the_budget_on_both_sides(query, d, monkeypatch):
    model, X, budget = random_model("m-chain", d), features(64), 2**24
    options = {"key": KEY, "memory_budget": budget}
    options |= {"loss": "f1"} if query is jmlcc.decide else {}
    query(model, X[:1], **options)
    tracemalloc.start()
    query(model, X, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget
    # An accelerator's blocks are as large as the budget allows.
    monkeypatch.setenv("JMLCC_BACKEND", "jax")
    assert working_bytes(lambda X: query(model, X, **options), X) < budget


@pytest.mark.parametrize("column", [["a", "b"] * 4, [1.0, np.nan] * 4])
def test_several_hosts_cannot_each_encode_their_own_rows(column, monkeypatch):
    mesh = jax.make_mesh((1,), ("rows",))
    monkeypatch.setattr(type(mesh), "is_multi_process", property(lambda _: True))
    with pytest.raises(ValueError, match="numbers with none missing"):
        jmlcc.BinaryRelevance(mesh=mesh).fit(pd.DataFrame({"x": column}), np.eye(8)[:, :2])
