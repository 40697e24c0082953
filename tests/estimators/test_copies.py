"""Validation inside a fit never sees a row, a copy of it or its group on both sides."""

import jax
import numpy as np
import pytest
from sklearn.base import clone

import jmlcc
from tests.estimators.grid import ESTIMATORS, measurements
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
    apart, mixed = fit(name, X, Y, groups=groups), fit(name, X, Y)
    assert apart.penalty_ > 3 * mixed.penalty_
    assert fresh_loss(apart) < fresh_loss(mixed)


def test_weights_on_a_graph_need_not_be_whole():
    X, Y, A = noisy_graph()
    known, weight = masked(Y)[0], np.random.default_rng(0).integers(1, 6, len(Y))
    whole, nearly = (
        jmlcc.CollectiveClassifier().fit(X, known, weight * x, graph=A) for x in (1, 1.000001)
    )
    assert whole.penalty_ == pytest.approx(nearly.penalty_, rel=0.02)
