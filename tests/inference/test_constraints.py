"""Models that obey rules, against a brute-force walk down each order."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy.special import expit, softmax

import jmlcc
from jmlcc import Constraints
from jmlcc.models import rules_of, with_constraints
from tests.oracles import check_every_query, features, hide, label_sets, obeys, random_model

X = features(6)
RULES = {
    "tree": Constraints(implies=[(0, 3), (1, 3), (3, 5), (2, 4)]),
    "dag": Constraints(implies=[(0, 3), (0, 4), (3, 5), (4, 5), (1, 4)]),
    "at most one": Constraints(at_most_one=[[0, 2, 5], [1, 3]]),
    "classes": Constraints(exactly_one=[[0, 1, 2], [3, 4, 5]]),
    "nested": Constraints([(0, 5), (1, 5), (2, 1)], at_most_one=[[3, 4]], exactly_one=[[0, 1]]),
}


def ruled(name, d, constraints, softmax=True):
    model = random_model(name, d, 1.0)
    rules = dataclasses.replace(rules_of(constraints, d), softmax=softmax)
    expert = getattr(model, "experts", model)
    expert = dataclasses.replace(expert, structure=with_constraints(expert.structure, rules))
    return jmlcc.Mixture(expert, model.gate, model.active) if name.startswith("m-") else expert


def walked(model, allowed):
    """Classes have a softmax. Another label has its sigmoid, unless only one value is allowed."""
    if isinstance(model, jmlcc.Mixture):
        slots = np.flatnonzero(model.active)
        gate = softmax((X @ np.asarray(model.gate.weights).T)[:, slots], axis=1)
        return np.einsum("nk,kns->ns", gate, [walked(model.expert(k), allowed) for k in slots])
    linear, parents = jax.tree.map(np.asarray, (model.conditional, model.structure.parents))
    sets, rules = label_sets(len(parents)), model.structure.rules
    on_parents = sets @ (parents * linear.label_weights).T
    scores = (X @ linear.weights.T + linear.intercept)[:, None] + on_parents
    table, prefix = np.ones((len(X), len(sets))) * allowed, np.zeros(len(sets), int)
    groups = (rules.at_most_one + rules.exactly_one) * rules.softmax
    for group in groups:
        odds, own = np.exp(scores[..., group]), sets[:, group]
        if group in rules.at_most_one:
            table *= ((odds * own).sum(2) + 1 - own.any(1)) / (odds.sum(2) + 1)
        else:
            table *= np.where(own.any(1), (odds * own).sum(2) / odds.sum(2), 1)
    for label in np.asarray(model.structure.order):
        prefix = 2 * prefix + sets[:, label].astype(int)
        is_free = np.isin(prefix ^ 1, prefix[allowed]) & all(label not in x for x in groups)
        table *= np.where(is_free, expit(scores[..., label] * (2 * sets[:, label] - 1)), 1)
    return table


CASES = [(name, 6, kind) for name in ("independent", "tree", "m-chain") for kind in RULES]
CASES += [("independent", 17, "tree"), ("independent", 17, "dag"), ("chain", 17, "nested")]
CASES += [("chain", 17, "classes"), ("independent", 17, "at most one")]


@pytest.mark.parametrize(("name", "d", "kind"), CASES)
def test_every_query_matches_enumeration(name, d, kind):
    model, allowed = ruled(name, d, RULES[kind]), obeys(RULES[kind], label_sets(d))
    table = walked(model, allowed)
    np.testing.assert_allclose(table.sum(1), 1)
    check_every_query(model, X, table, allowed=allowed)
    known = hide(label_sets(d)[np.argsort(table)[:, -3]], np.linspace(0.3, 1, len(X))[:, None])
    check_every_query(model, X, table, known, allowed)


@pytest.mark.parametrize("softmax", [True, False])
@pytest.mark.parametrize("kind", RULES)
def test_a_forbidden_set_has_probability_zero_under_jit_too(kind, softmax):
    model, sets = ruled("m-chain", 6, RULES[kind], softmax), label_sets(6)
    table = walked(model, obeys(RULES[kind], sets))
    for log_prob in jmlcc.log_prob, jax.jit(jmlcc.log_prob):
        found = np.exp(log_prob(model, np.tile(X[:1], (64, 1)), sets.astype(int)))
        np.testing.assert_allclose(found, table[0], rtol=1e-3)


@pytest.mark.parametrize("kind", RULES)
def test_free_log_odds_give_back_the_marginals(kind):
    table = walked(ruled("independent", 6, RULES[kind]), obeys(RULES[kind], label_sets(6)))
    chances, rules = table @ label_sets(6), rules_of(RULES[kind], 6)
    free = rules.free_logits(np.log(chances / (1 - chances)).astype(np.float32))
    np.testing.assert_allclose(expit(rules.marginal_logits(free)), chances, atol=2e-4)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"implies": [("a", "b"), ("b", "a")]}, "imply one another"),
        ({"at_most_one": [["a", "b"], ["b", "c"]]}, "'b' is in two groups"),
        ({"implies": [("a", "b"), ("a", "c")], "at_most_one": [["b", "c"]]}, "'a' could never"),
        ({"implies": [("a", "c")], "exactly_one": [["a", "b"]]}, "dead end"),
        ({"implies": [("a", "z")]}, "names 'z'"),
        ({"implies": ("a", "b")}, "implies is a list such as"),
    ],
)
def test_rules_that_a_chain_cannot_obey_are_refused_by_name(rules, cause):
    with pytest.raises(ValueError, match=cause):
        Constraints(**rules).by_position(3, ["a", "b", "c"])
