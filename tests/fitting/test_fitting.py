import equinox as eqx
import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression

import jmlcc
from jmlcc import structures
from tests.oracles import draw_labels, features, hide, planted, random_expert

KEY = jax.random.key(0)
CHAIN = structures.chain([0, 1, 2, 3])


def test_one_regression_per_parent_value_matches_scikit_learn():
    X, Y = planted()
    model, _ = jmlcc.fit(structures.tree([-1, 0, 0, 2]), X, Y, conditional="per-parent")
    for value in (0, 1):
        rows = Y[:, 2] == value
        peer = LogisticRegression(tol=1e-10).fit(X[rows], Y[rows, 3])
        np.testing.assert_allclose(model.conditional.weights[3, value], peer.coef_[0], atol=5e-3)


def test_an_ensemble_depends_on_its_key_alone():
    X, Y = planted()
    first, again, other = (
        jmlcc.fit_ensemble(X, Y, 3, key=jax.random.key(seed), subsample=0.6)[0]
        for seed in (0, 0, 1)
    )
    assert eqx.tree_equal(first, again)
    assert not np.array_equal(first.experts.structure.order, other.experts.structure.order)


def test_each_chain_of_a_sparse_ensemble_is_the_chain_fitted_alone():
    X, Y = planted()
    ensemble, _ = jmlcc.fit_ensemble(scipy.sparse.csr_array(X), Y, 5, key=KEY)
    for expert in map(ensemble.expert, range(5)):
        alone, _ = jmlcc.fit(expert.structure, X, Y)
        assert eqx.tree_equal(expert, alone, atol=5e-3)


def test_an_unknown_target_is_left_out_not_zero():
    X, Y = planted()
    hidden = hide(Y, 0.3)
    model, _ = jmlcc.fit(structures.independent(4), X, hidden)
    seen = ~np.isnan(hidden[:, 1])
    peer = LogisticRegression(tol=1e-10).fit(X[seen], Y[seen, 1])
    np.testing.assert_allclose(model.conditional.weights[1], peer.coef_[0], atol=3e-3)


def test_stochastic_em_recovers_what_guessed_parents_blur():
    truth, X = random_expert("chain", 4, 1, strength=2.0), features(4000)
    Y = draw_labels(truth, X)
    full, guessed, sampled = (
        jmlcc.log_prob(jmlcc.fit(truth.structure, X, labels, key=key)[0], X, Y).mean()
        for labels, key in ((Y, KEY), (hide(Y, 0.4), None), (hide(Y, 0.4), KEY))
    )
    assert 0 < full - sampled < (full - guessed) / 2


def test_the_selected_penalty_is_near_the_best_on_fresh_rows():
    random = np.random.default_rng(0)
    X = 30 * random.normal(size=(5000, 40))
    Y = X @ random.normal(size=(40, 4)) / 150 + random.logistic(size=(5000, 4)) > 0

    def loss(penalty):
        model, _ = jmlcc.fit(CHAIN, X[:256], Y[:256], penalty=penalty, label_penalty=7.0)
        return -jmlcc.log_prob(model, X[256:], Y[256:]).mean()

    chosen = jmlcc.select_penalty(CHAIN, X[:256], Y[:256], key=KEY, label_penalty=7.0)
    assert chosen.label_penalty == 7
    assert loss(chosen.penalty) < 1.005 * min(map(loss, np.logspace(0, 7, 15)))


def test_kernel_features_reproduce_the_laplacian_kernel():
    X = features(50)
    mapped = jmlcc.nystrom(X, key=KEY, sharpness=2.0)(X.astype("f"))
    distances = np.abs(X[:, None] - X).sum(2)
    expected = np.exp(-2 * 2.0 * distances / distances.mean())
    np.testing.assert_allclose(mapped @ mapped.T, expected, atol=4e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Y": np.zeros((256, 3))}, "has 4 labels, but Y has 3"),
        ({"Y": np.zeros((5, 4))}, "X has 256 rows"),
        ({"conditional": "per-parent"}, "needs a tree"),
        ({"conditional": "forest"}, "'forest'"),
    ],
)
def test_a_bad_fit_names_its_cause(options, message):
    X, Y = planted()
    with pytest.raises(ValueError, match=message):
        jmlcc.fit(CHAIN, X, **{"Y": Y} | options)
