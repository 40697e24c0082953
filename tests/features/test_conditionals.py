"""L1, class weights, ranks, forests, boosting and other libraries' classifiers."""

import jax
import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

import jmlcc
from jmlcc._backend import fold_in, on_host
from jmlcc.auto._stacking import stacking_weights
from jmlcc.features import boost, fit_ranks
from jmlcc.features._forest import joined_trees, tree_nodes
from jmlcc.fitting import rows_of
from tests.estimators.grid import measurements, words
from tests.graphs import masked, noisy_graph

ALONE = jmlcc.structures.independent(4)


@pytest.mark.parametrize("ratio", [1.0, 0.5])
@pytest.mark.parametrize("storage", ["dense", "sparse", "jit"])
def test_the_elastic_net_matches_scikit_learn(ratio, storage):
    X, Y = words(0, m=60) if storage == "sparse" else measurements(0)

    def fit(X):
        return jmlcc.fit(ALONE, X, Y, penalty=3.0, l1_ratio=ratio)[0].conditional.weights

    given = scipy.sparse.csr_array(X) if storage == "sparse" else X
    found = np.asarray((jax.jit(fit) if storage == "jit" else fit)(given))
    oracle = LogisticRegression(C=1 / 3, solver="saga", tol=1e-8, max_iter=9999, l1_ratio=ratio)
    if oracle.get_params().get("penalty") == "l2":  # Before scikit-learn 1.8.
        oracle.set_params(penalty="elasticnet")
    expected = np.array([oracle.fit(X, y).coef_[0] for y in Y.T])
    np.testing.assert_allclose(found, expected, atol=0.015)
    assert ((found == 0) == (expected == 0)).mean() > 0.97
    assert (found == 0).mean() > 0.1


@pytest.mark.parametrize("weights", ["balanced", {0: 1, 1: 5}, [{1: x} for x in (1, 2, 3, 4)]])
def test_class_weights_match_scikit_learn(weights):
    X, Y = measurements(0, m=5)
    Y[::2] = 0
    model = jmlcc.BinaryRelevance(penalty=1.0, standardize=False, class_weight=weights).fit(X, Y)
    for label, chances in enumerate(model.predict_proba(X).T):
        own = weights[label] if isinstance(weights, list) else weights
        oracle = LogisticRegression(class_weight=own, tol=1e-8).fit(X, Y[:, label])
        np.testing.assert_allclose(chances, oracle.predict_proba(X)[:, 1], atol=2e-3)


def test_ranks_match_scipy_and_ignore_a_monotone_change():
    X, Y = measurements(0, 2000, 3)
    ranks = fit_ranks(X.astype(np.float32), np.ones(2000, np.float32))(X.astype(np.float32))
    expected = scipy.stats.zscore(scipy.stats.rankdata(X, axis=0))
    np.testing.assert_allclose(ranks, expected, atol=0.05)
    model = jmlcc.BinaryRelevance(standardize="ranks")
    plain, skewed = (model.fit(each, Y).predict_proba(each) for each in (X, np.exp(2 * X)))
    np.testing.assert_allclose(plain, skewed, atol=0.02)


def test_stored_trees_reach_the_leaves_that_scikit_learn_does():
    X, Y = measurements(0, m=5)
    grown = [DecisionTreeRegressor(max_features=2, random_state=x).fit(X, Y) for x in range(3)]
    trees = joined_trees([tree_nodes(x, np.arange(x.tree_.node_count)) for x in grown])
    fresh = np.vstack([X, measurements(1, m=5)[0]]).astype(np.float32)
    for leaves in trees.leaves, jax.jit(lambda X: trees.leaves(X)):
        np.testing.assert_array_equal(leaves(fresh).T, [x.apply(fresh) for x in grown])


def rings(n, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 4))
    logits = np.column_stack([6 * (abs(X[:, 0]) > 0.7) - 3, 4 * X[:, 1] * X[:, 2]])
    return X, (random.random(logits.shape) < expit(logits)).astype(int)


def test_boosting_is_as_good_as_scikit_learns_and_knows_its_own_loss():
    (X, Y), (fresh, truth) = rings(1500), rings(4000, 1)
    with on_host():
        rows = rows_of(X, Y)
        model, out_of_fold = boost(rows, rows.folds(fold_in(0)), 0.15, 4, fold_in(1))
    for label, logits in enumerate(model(fresh.astype(np.float32)).T):
        peer = HistGradientBoostingClassifier(early_stopping=True, random_state=0)
        chances = peer.fit(X, Y[:, label]).predict_proba(fresh)
        loss = log_loss(truth[:, label], expit(logits))
        assert loss < log_loss(truth[:, label], chances) + 0.01
        assert log_loss(Y[:, label], expit(out_of_fold[:, label])) == pytest.approx(loss, abs=0.05)


def test_weighing_recovers_planted_weights_and_drops_a_harmful_member():
    random = np.random.default_rng(0)
    members = random.normal(size=(3, 20_000, 2)).astype(np.float32)
    truth = 0.8 * members[0] + 1.5 * members[1] - 0.2 * members[2] - 1
    with on_host():
        rows = rows_of(np.zeros((20_000, 1)), random.random(truth.shape) < expit(truth))
        weights, intercept, logits = stacking_weights(list(members), rows)
    np.testing.assert_allclose(weights.T, [[0.8, 1.5, 0]] * 2, atol=0.07)
    assert not weights[2].any()
    np.testing.assert_allclose(
        np.einsum("md,mnd->nd", weights, members) + intercept, logits, atol=1e-4
    )


@pytest.mark.parametrize("conditional", ["forest", KNeighborsClassifier(15)])
@pytest.mark.parametrize("kind", [jmlcc.ClassifierChain, jmlcc.ClassifierTree, jmlcc.ChainMixture])
def test_scorers_are_calibrated_and_beat_a_line(kind, conditional, tmp_path):
    (X, Y), (fresh, truth) = rings(600), rings(1000, 1)
    model = kind(conditional=conditional).fit(X, Y)
    loss = -model.log_prob(fresh, truth).mean()
    assert loss < 0.8 * 2 * np.log(2)
    if conditional == "forest":
        model.save(tmp_path / "model")
        assert -jmlcc.load(tmp_path / "model").log_prob(fresh, truth).mean() == loss
    else:
        with pytest.raises(ValueError, match="cannot hold another library's classifier"):
            model.save(tmp_path / "model")
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options",
    [
        {"conditional": "forest"},
        {"conditional": KNeighborsClassifier()},
        {"l1_ratio": 1.0, "standardize": "ranks", "class_weight": {1: 1.2}},
        {"local": jmlcc.AutoClassifier("low")},
    ],
    ids=["forest", "scikit-learn", "lasso", "auto"],
)
def test_each_serves_on_a_graph(options):
    X, Y, graph = noisy_graph()
    known, hidden = masked(Y)
    model = jmlcc.CollectiveClassifier(**options).fit(X, known, graph=graph)
    alone = jmlcc.BinaryRelevance().fit(X, known).predict(X)
    right = model.predict(X, known=known, graph=graph) == Y
    assert right[hidden].mean() > (alone == Y)[hidden].mean() + 0.03
