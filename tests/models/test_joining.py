"""Mixtures of experts that were fitted apart."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import jmlcc
from tests.oracles import (
    M,
    check_every_query,
    features,
    hide,
    joint,
    label_sets,
    planted,
    random_expert,
)

X = features(6)


@pytest.mark.parametrize(
    "kinds",
    [("chain", "tree", "independent"), ("tree", "independent"), ("chain", "per-parent")],
    ids="+".join,
)
def test_every_query_matches_the_mean_of_the_experts(kinds):
    experts = [random_expert(kind, 5, seed) for seed, kind in enumerate(kinds)]
    experts[0] = dataclasses.replace(experts[0], empty_set_weight=jnp.asarray(-2.0))
    table = np.mean([joint(each, X) for each in experts], axis=0)
    known = hide(label_sets(5)[np.argsort(table)[:, -3]], np.linspace(0.5, 1, len(X))[:, None])
    check_every_query(jmlcc.Mixture(experts), X, table, known)


@pytest.mark.parametrize(
    "tree", [{}, {"standardize": "ranks", "per_parent": True}], ids=["alike", "unlike"]
)
def test_estimators_models_join_and_are_saved(tree, tmp_path):
    X, Y = planted()
    fitted = [jmlcc.ClassifierChain().fit(X, Y), jmlcc.ClassifierTree(**tree).fit(X, Y)]
    jmlcc.save(jmlcc.Mixture([each.model_ for each in fitted]), tmp_path / "joined")
    mixture = jmlcc.load(tmp_path / "joined")
    expected = np.mean([np.exp(each.log_prob(X, Y)) for each in fitted], axis=0)
    np.testing.assert_allclose(
        np.exp(jmlcc.log_prob(mixture, scipy.sparse.csr_array(X), Y)), expected, rtol=1e-4
    )
    jmlcc.testing.check_mixture(mixture, m=M)


def test_em_goes_on_from_a_chain_and_a_tree_and_keeps_their_structures():
    X, Y = planted()
    experts = [random_expert(kind, 4, 0) for kind in ("chain", "tree")]
    mixture, info = jmlcc.fit_em(jmlcc.Mixture(experts), X, Y)
    assert info.objective[-1] > info.objective[0] + 100
    for index, expert in enumerate(experts):
        np.testing.assert_array_equal(
            mixture.expert(index).structure.parents, expert.structure.parents
        )


def test_experts_join_under_jit():
    experts = [random_expert(kind, 4, 0) for kind in ("chain", "tree")]
    found = jax.jit(lambda experts: jmlcc.marginals(jmlcc.Mixture(experts), X).probabilities)(
        experts
    )
    expected = np.mean([joint(each, X) for each in experts], axis=0) @ label_sets(4)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (jmlcc.ClassifierChain(), "not a ClassifierChain. Take an estimator's model_"),
        (random_expert("chain", 5, 0), "the same labels"),
        (jmlcc.heads.chain(M, 4, key=jax.random.key(0), conditional="recurrent"), "with a state"),
        (jmlcc.fit(jmlcc.structures.independent(4), *planted(), conditional="svm")[0], "An SVM"),
    ],
    ids=["estimator", "labels", "state", "svm"],
)
def test_what_cannot_join_is_named(other, message):
    with pytest.raises(ValueError, match=message):
        jmlcc.Mixture([random_expert("chain", 4, 0), other])
