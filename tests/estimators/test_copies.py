"""Validation inside a fit never sees a row, a copy of it or its group on both sides."""

import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

import jmlcc
from jmlcc.fitting import _near_copies, find_groups
from tests.estimators.grid import ESTIMATORS, measurements, words
from tests.graphs import masked, noisy_graph

every_estimator = pytest.mark.parametrize("name", ESTIMATORS)
FRESH = measurements(9, n=2000)


def fit(name, *data, **options):
    return clone(ESTIMATORS[name]).fit(*data, **options)


def fresh_loss(model):
    return -model.log_prob(*FRESH).mean()


@every_estimator
def test_weights_that_are_nearly_whole_give_the_model_of_whole_ones(name):
    X, Y = measurements(1)
    weight = np.random.default_rng(1).integers(1, 6, len(X))
    whole, nearly = (fit(name, X, Y, sample_weight=weight * x) for x in (1, 1.000001))
    assert fresh_loss(whole) == pytest.approx(fresh_loss(nearly), abs=0.005)
    # The chains on a committee's log-odds do about as well at any penalty.
    assert name == "auto" or whole.penalty_ == pytest.approx(nearly.penalty_, rel=0.02)


@every_estimator
@pytest.mark.parametrize("seed", [1, 2])
def test_a_bootstrap_sample_is_as_good_as_its_distinct_rows(name, seed):
    X, Y = measurements(seed)
    drawn = np.random.default_rng(seed).integers(len(X), size=3 * len(X))
    repeated, distinct = (fit(name, X[rows], Y[rows]) for rows in (drawn, np.unique(drawn)))
    assert fresh_loss(repeated) < fresh_loss(distinct) + 0.06


def test_the_pure_searches_keep_copies_together():
    X, Y = measurements(1)
    key, chain = jax.random.key(0), jmlcc.structures.chain(np.arange(4))
    thrice = np.tile(X, (3, 1)), np.tile(Y, (3, 1))
    once, repeated = (jmlcc.select_penalty(chain, *data, key=key) for data in ((X, Y), thrice))
    assert float(repeated.held_out_loss) == pytest.approx(float(once.held_out_loss), rel=0.02)
    once, repeated = (
        jmlcc.grow(*data, key=key, max_experts=2, penalty=penalty)[1].held_out[0]
        for data, penalty in (((X, Y), 1.0), (thrice, 3.0))
    )
    assert float(repeated) == pytest.approx(float(once), rel=0.02)


def test_weights_on_yeast_do_not_leak():
    yeast = jmlcc.data.load("yeast")
    X, Y, weight = yeast.X[:400], yeast.Y[:400], np.random.default_rng(0).integers(1, 6, 400)
    model = jmlcc.ClassifierChain().fit(X, Y, sample_weight=weight)
    assert model.penalty_ > 100
    assert model.score(yeast.X[400:], yeast.Y[400:]) > 0.17


@every_estimator
def test_rows_that_are_alike_by_chance_are_no_copies(name):
    random = np.random.default_rng(0)
    X = random.integers(2, size=(5000, 3)).astype(float)
    chances = np.array([0.05, 0.95])[X.astype(int)]
    Y = (random.random(X.shape) < chances).astype(int)
    least = -np.log(np.where(Y, chances, 1 - chances)).sum(1).mean()
    assert -fit(name, X, Y).log_prob(X, Y).mean() < least + 0.005


@every_estimator
def test_groups_stay_apart_in_the_inner_folds(name):
    X, Y = measurements(1)
    groups = np.repeat(np.arange(len(X)), 4)
    X, Y = X[groups] + 0.3 * np.random.default_rng(0).normal(size=(len(groups), 40)), Y[groups]
    apart, mixed = (fit(name, X, Y, groups=x) for x in (groups, np.arange(len(X))))
    assert apart.penalty_ > 3 * mixed.penalty_
    assert fresh_loss(apart) < fresh_loss(mixed)


def test_weights_on_a_graph_need_not_be_whole():
    X, Y, A = noisy_graph()
    known, weight = masked(Y)[0], np.random.default_rng(0).integers(1, 6, len(Y))
    whole, nearly = (
        jmlcc.CollectiveClassifier().fit(X, known, weight * x, graph=A) for x in (1, 1.000001)
    )
    assert whole.penalty_ == pytest.approx(nearly.penalty_, rel=0.02)


def texts(n, seed):
    random = np.random.default_rng(seed)
    picked = random.zipf(1.2, size=(n, 8)) % 300
    logits = np.random.default_rng(0).normal(size=(300, 3))[picked].sum(1)
    Y = (logits + random.logistic(size=(n, 3)) > 0).astype(int)
    return [" ".join(f"w{word}" for word in row) for row in picked], Y


def reworded():
    (X, Y), groups = texts(150, 1), np.repeat(np.arange(150), 3)
    added = np.random.default_rng(0).integers(300, size=len(groups))
    X = [f"{X[row]} w{word}" for row, word in zip(groups, added, strict=True)]
    return X, Y[groups], groups, texts(1000, 2)


def jittered(n=80, times=12):
    (X, Y), groups = measurements(1, n), np.repeat(np.arange(n), times)
    noise = 0.05 * np.random.default_rng(0).normal(size=(len(groups), 40))
    return X[groups] + noise, Y[groups], groups, FRESH


@pytest.mark.parametrize("name", ["pcc", pytest.param("auto", marks=pytest.mark.slow)])
@pytest.mark.parametrize("make", [reworded, jittered])
def test_near_copies_do_as_well_as_with_their_true_groups(name, make):
    X, Y, groups, fresh = make()
    found, given = (-fit(name, X, Y, groups=x).log_prob(*fresh).mean() for x in (None, groups))
    assert found < 1.05 * given


def same_groups(found, expected):
    pairs = set(zip(np.asarray(found).tolist(), expected.tolist(), strict=True))
    return len(pairs) == len(set(np.asarray(found).tolist())) == len(set(expected.tolist()))


@pytest.mark.parametrize(("n", "times", "block"), [(40, 60, 4096), (300, 3, 128)])
def test_the_groups_of_near_copies_are_found(n, times, block, monkeypatch):
    monkeypatch.setattr(_near_copies, "BLOCK", block)
    X, Y, _, _ = jittered(n, times)
    found = find_groups(X, Y, np.ones(len(Y)), None).reshape(n, times)
    assert (found == found[:, :1]).all()
    assert len(np.unique(found)) > 0.9 * n


def test_given_groups_are_joined_by_copies_unless_each_row_is_one():
    X, Y = (np.tile(each, (2, 1)) for each in measurements(1, 200))
    rows = np.arange(400)
    assert same_groups(find_groups(X, Y, np.ones(400), rows // 2), rows % 200 // 2)
    assert same_groups(find_groups(X, Y, np.ones(400), rows), rows)


@pytest.mark.parametrize("kind", ["few", "classes", "labels of their own"])
def test_tight_clusters_that_new_rows_fall_in_are_no_copies(kind):
    n = 8 if kind == "few" else 60
    X, Y, groups, _ = jittered(n, 10)
    if kind == "classes":
        Y = np.eye(n)[groups]
    elif kind == "labels of their own":
        Y = np.random.default_rng(0).random(Y.shape) < 0.2 + 0.6 * Y
    assert same_groups(find_groups(X, Y, np.ones(len(Y)), None), np.arange(len(Y)))


@pytest.mark.parametrize("storage", [np.asarray, lambda X: jmlcc.sparse(scipy.sparse.csr_array(X))])
def test_compiled_code_finds_the_same_copies(storage):
    X, Y = words(1, n=60)
    drawn = np.random.default_rng(0).integers(60, size=150)
    given = storage(X[drawn]), Y[drawn], np.ones(150), None
    found = jax.jit(find_groups)(*given)
    assert same_groups(found, drawn)
    np.testing.assert_array_equal(found, find_groups(*given))
