"""A weight on the empty label set, against brute force."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jmlcc
from jmlcc.models import rules_of, with_constraints
from tests.oracles import (
    check_every_query,
    features,
    joint,
    label_sets,
    obeys,
    random_expert,
    reweighted,
)

X = features(6)


def often_empty(kind, d, weight, seed=0):
    expert = random_expert(kind, d, seed, strength=0.8)
    linear = dataclasses.replace(
        expert.conditional, intercept=expert.conditional.intercept - np.log(2 * d)
    )
    return jmlcc.Expert(expert.structure, linear, empty_set_weight=jnp.asarray(weight, float))


def partly_known(d):
    """Rows that know nothing, some zeros, and a one."""
    known = np.full((len(X), d), np.nan)
    known[2:, 1] = 0
    known[3, 2] = 0
    known[4:, 0] = 1
    return known


@pytest.mark.parametrize(
    ("kind", "d", "weight"),
    [
        *[(kind, 5, -6) for kind in ("independent", "tree", "chain", "mixture")],
        ("per-parent", 5, 2),
        ("chain", 10, 2),
        *[(kind, 17, -6) for kind in ("tree", "dag", "chain")],
    ],
)
def test_every_query_matches_enumeration(kind, d, weight):
    if kind == "mixture":
        model = jmlcc.Mixture([often_empty("tree", d, weight), often_empty("tree", d, 1, seed=1)])
    else:
        model = often_empty(kind, d, weight)
    table = joint(model, X)
    check_every_query(model, X, table, partly_known(d))
    found = jmlcc.marginals(model, X, key=jax.random.key(0), n_samples=4000).probabilities
    np.testing.assert_allclose(found, table @ label_sets(d), atol=0.04 if d > 16 else 1e-4)


@pytest.mark.parametrize("kind", ["tree", "independent"])
def test_the_weight_moves_the_mode_both_ways(kind):
    modes = [jmlcc.mode(often_empty(kind, 5, weight), X).labels for weight in (-6, 0, 6)]
    assert [np.count_nonzero(each.sum(1) == 0) for each in modes][::2] == [0, len(X)]
    assert (modes[1].sum(1) == 0).any()


def test_a_tree_is_sampled_by_generations_with_the_right_share_of_each_set():
    model = often_empty("tree", 4, -2)
    drawn = np.asarray(jmlcc.sample(model, X[:1], 20_000, key=jax.random.key(0)))[:, 0]
    shares = (drawn[:, None] == label_sets(4)[None]).all(2).mean(0)
    np.testing.assert_allclose(shares, joint(model, X[:1])[0], atol=0.012)


@pytest.mark.parametrize("kind", ["independent", "chain"])
def test_it_holds_beside_rules(kind):
    rules = jmlcc.Constraints([(0, 3), (4, 3)], at_most_one=[[1, 2]] * (kind == "chain"))
    plain = random_expert(kind, 5, 0)
    plain = dataclasses.replace(
        plain, structure=with_constraints(plain.structure, rules_of(rules, 5))
    )
    every = np.repeat(X, 32, axis=0), np.tile(label_sets(5), (len(X), 1))
    table = reweighted(np.exp(jmlcc.log_prob(plain, *every)).reshape(len(X), 32).astype(float), -4)
    model = dataclasses.replace(plain, empty_set_weight=jnp.asarray(-4.0))
    check_every_query(model, X, table, None, obeys(rules, label_sets(5)))


def test_its_gradient_matches_finite_differences():
    model = often_empty("chain", 5, -3)
    Y = label_sets(5)[[0, 1, 5, 0, 9, 30]].astype(int)

    def total(scale):
        scaled = dataclasses.replace(model, empty_set_weight=scale * model.empty_set_weight)
        return jmlcc.log_prob(scaled, scale * X, Y).sum()

    slope = (total(1.01) - total(0.99)) / 0.02
    assert float(jax.jit(jax.grad(total))(1.0)) == pytest.approx(float(slope), rel=0.01)
