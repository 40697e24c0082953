"""Conditionals with a state, against a plain loop over every label set."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

import jmlcc
from tests.oracles import M, check_every_query, features, hide, label_sets, obeys, stack

X, KEY = features(4), jax.random.key(0)


class Counting(eqx.Module):
    """A label's log-odds move with the sine of a weighted sum of the earlier ones."""

    weights: jax.Array
    steps: jax.Array

    def encode(self, X):
        return X @ self.weights

    def start(self, code):
        return {"sum": code[0]}

    def next_logit(self, code, state, label):
        return code[label] + 2 * jnp.sin(state["sum"])

    def advance(self, code, state, label, value):
        return {"sum": state["sum"] + self.steps[label] * value}


class SurestFirst(Counting):
    def order(self, code):
        return jnp.argsort(-abs(code))


def expert(kind, d, seed=0):
    random = np.random.default_rng(seed)
    own = kind(jnp.asarray(1.5 * random.normal(size=(M, d))), jnp.asarray(random.normal(size=d)))
    return jmlcc.Expert(jmlcc.structures.chain(random.permutation(d)), own)


def looped(model):
    own, sets, table = model.conditional, label_sets(len(model.structure.order)), []
    for code in X @ np.asarray(own.weights):
        total, chance = np.full(len(sets), code[0]), np.ones(len(sets))
        for label in np.argsort(-abs(code)) if hasattr(own, "order") else model.structure.order:
            chance *= expit((code[label] + 2 * np.sin(total)) * (2 * sets[:, label] - 1))
            total += float(own.steps[label]) * sets[:, label]
        table.append(chance)
    return np.array(table)


@pytest.mark.parametrize(
    ("kind", "d", "count"), [(Counting, 5, 2), (SurestFirst, 5, 1), (SurestFirst, 17, 1)]
)
def test_every_query_matches_enumeration(kind, d, count):
    experts = [expert(kind, d, seed) for seed in range(count)]
    model = jmlcc.Mixture(stack(experts)) if count > 1 else experts[0]
    table = np.mean([looped(each) for each in experts], axis=0)
    known = hide(label_sets(d)[np.argsort(table)[:, -3]], np.linspace(0.5, 1, len(X))[:, None])
    check_every_query(model, X, table, known)


def test_a_recurrent_head_obeys_rules_and_sums_to_one():
    rules, sets = jmlcc.Constraints([(0, 3)], exactly_one=[[1, 2]]), label_sets(4)
    head = jmlcc.heads.mixture(M, 4, 2, key=KEY, conditional="recurrent", constraints=rules)
    chances = np.exp(jmlcc.log_prob(head, np.tile(X[:1], (16, 1)), sets))
    assert ((chances > 0) == obeys(rules, sets)).all()
    assert chances.sum() == pytest.approx(1, abs=1e-5)


def test_the_contract_passes_ours_and_names_a_state_that_grows():
    class Growing(Counting):
        def advance(self, code, state, label, value):
            return {"sum": jnp.append(state["sum"], value)}

    jmlcc.testing.check_stateful_conditional(jmlcc.Recurrent(M, 4, key=KEY), m=M, d=4)
    jmlcc.testing.check_stateful_conditional(expert(SurestFirst, 4).conditional, m=M, d=4)
    with pytest.raises(AssertionError, match="shapes that start gives"):
        jmlcc.testing.check_stateful_conditional(expert(Growing, 4).conditional, m=M, d=4)


@pytest.mark.slow
def test_a_recurrent_chain_learns_parity_and_a_linear_one_cannot(tmp_path):
    random = np.random.default_rng(0)
    rows, Y = random.normal(size=(1200, 2)), random.integers(2, size=(1200, 4))
    Y[:, 3] = Y[:, :3].sum(1) % 2

    def bits(model):
        return -model.log_prob(rows[1000:], Y[1000:]).mean() / np.log(2)

    linear, recurrent = (
        jmlcc.ClassifierChain([0, 1, 2, 3], conditional=name).fit(rows[:1000], Y[:1000])
        for name in ("linear", "recurrent")
    )
    recurrent.save(tmp_path / "model")
    assert bits(linear) > 3.95
    assert bits(jmlcc.load(tmp_path / "model")) == bits(recurrent) < 3.1


def test_a_state_needs_a_chain():
    with pytest.raises(ValueError, match="needs a chain"):
        jmlcc.BinaryRelevance(conditional="recurrent").fit(features(16), label_sets(4))
