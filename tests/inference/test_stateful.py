"""Conditionals with a state, against a plain loop over every label set."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

import jmlcc
from jmlcc.models import rules_of, with_constraints
from tests.oracles import M, check_every_query, features, hide, label_sets, obeys, reweighted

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


class Dynamic(Counting):
    def next_label(self, code, state, remaining):
        return jnp.cos(code + 3 * state["sum"])


def expert(kind, d, seed=0):
    random = np.random.default_rng(seed)
    own = kind(jnp.asarray(1.5 * random.normal(size=(M, d))), jnp.asarray(random.normal(size=d)))
    return jmlcc.Expert(jmlcc.structures.chain(random.permutation(d)), own)


def looped(model, rules=None):
    """Each label set's probability, along the path that the conditional takes to it."""
    own = model.conditional
    d = len(model.structure.order)
    sets = label_sets(d)
    every = np.arange(len(sets))
    allowed = sets if rules is None else sets[obeys(rules, sets)]
    table = []
    for code in X @ np.asarray(own.weights):
        total = np.full(len(sets), code[0])
        chance = np.ones(len(sets))
        done = np.zeros(sets.shape, bool)
        for _ in range(d):
            scores = -np.argsort(model.structure.order) + 0 * sets
            if hasattr(own, "order"):
                scores = abs(code) + 0 * sets
            if hasattr(own, "next_label"):
                scores = np.cos(code + 3 * total[:, None])
            waits = done.copy()
            for child, parent in rules.implies if rules else ():
                waits[:, child] |= ~done[:, parent]
            for first, second in rules.at_most_one if rules else ():
                waits[:, second] |= ~done[:, first]
            label = np.where(waits, -np.inf, scores).argmax(1)
            value = sets[every, label]
            factor = expit((code[label] + 2 * np.sin(total)) * (2 * value - 1))
            if rules is not None:
                fits = ((allowed[None] == sets[:, None]) | ~done[:, None]).all(2)
                may_be_on = (fits & (allowed[:, label].T == 1)).any(1)
                factor = np.where(may_be_on, factor, value == 0)
            chance *= factor
            total += np.asarray(own.steps)[label] * value
            done[every, label] = True
        table.append(chance)
    return reweighted(np.array(table), model.empty_set_weight)


@pytest.mark.parametrize(
    ("kind", "d", "count"),
    [(Counting, 5, 2), (Dynamic, 5, 2), pytest.param(Dynamic, 17, 1, marks=pytest.mark.slow)],
)
def test_every_query_matches_enumeration(kind, d, count):
    experts = [expert(kind, d, seed) for seed in range(count)]
    model = jmlcc.Mixture(experts) if count > 1 else experts[0]
    table = np.mean([looped(each) for each in experts], axis=0)
    known = hide(label_sets(d)[np.argsort(table)[:, -3]], np.linspace(0.5, 1, len(X))[:, None])
    check_every_query(model, X, table, known)


@pytest.mark.parametrize("kind", [Dynamic, pytest.param(SurestFirst, marks=pytest.mark.slow)])
def test_an_order_of_its_own_keeps_rules_and_a_weight_on_the_empty_set(kind):
    rules = jmlcc.Constraints([(0, 3)], at_most_one=[[1, 2]])
    plain = expert(kind, 5)
    structure = with_constraints(plain.structure, rules_of(rules, 5))
    model = jmlcc.Expert(structure, plain.conditional, empty_set_weight=jnp.asarray(2.0))
    table = looped(model, rules)
    np.testing.assert_allclose(table.sum(1), 1)
    known = hide(label_sets(5)[np.argsort(table)[:, -2]], 0.7)
    check_every_query(model, X, table, known, obeys(rules, label_sets(5)))


def test_the_contract_names_a_choice_of_the_wrong_shape():
    class GivesALabel(Counting):
        def next_label(self, code, state, remaining):
            return jnp.argmax(code)

    jmlcc.testing.check_stateful_conditional(expert(Dynamic, 4).conditional, m=M, d=4)
    with pytest.raises(AssertionError, match="a score for each of 4 labels"):
        jmlcc.testing.check_stateful_conditional(expert(GivesALabel, 4).conditional, m=M, d=4)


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
    rows, Y = random.normal(size=(3500, 3)), random.integers(2, size=(3500, 5))
    Y[:, 4] = Y[:, :4].sum(1) % 2

    def bits(model):
        return -model.log_prob(rows[2500:], Y[2500:]).mean() / np.log(2)

    linear, recurrent = (
        jmlcc.ClassifierChain(conditional=name, random_state=1).fit(rows[:2500], Y[:2500])
        for name in ("linear", "recurrent")
    )
    recurrent.save(tmp_path / "model")
    assert bits(linear) > 4.95
    assert bits(jmlcc.load(tmp_path / "model")) == bits(recurrent) < 4.1


def test_a_state_needs_a_chain():
    with pytest.raises(ValueError, match="needs a chain"):
        jmlcc.BinaryRelevance(conditional="recurrent").fit(features(16), label_sets(4))


def test_a_next_label_that_gives_a_label_and_not_scores_is_refused():
    class Indexing(Counting):
        def next_label(self, code, state, remaining):
            return jnp.argmax(remaining)

    with pytest.raises(ValueError, match="a score for each of the 4 labels"):
        jmlcc.log_prob(expert(Indexing, 4), X, np.zeros((len(X), 4)))


@pytest.mark.parametrize("conditional", [jmlcc.Recurrent(M, 4, key=KEY), jmlcc.CRF(M, 4)])
@pytest.mark.parametrize(
    "structure",
    [
        jmlcc.structures.independent(4),
        jmlcc.structures.tree([-1, 0, 1, 2]),
        jmlcc.structures.from_parents(np.eye(4, k=-1)),
    ],
)
def test_an_expert_refuses_parents_that_its_conditional_would_ignore(structure, conditional):
    with pytest.raises(ValueError, match="needs a chain"):
        jmlcc.Expert(structure, conditional)


class Undecided(Counting):
    def next_label(self, code, state, remaining):
        return jnp.sqrt(code - code[0] + 1)


def test_a_nan_from_next_label_fails_just_the_rows_that_have_it():
    model = expert(Undecided, 4)
    rows = features(20)
    codes = rows @ np.asarray(model.conditional.weights)
    has_nan = (codes - codes[:, :1] < -1).any(1)
    assert 0 < has_nan.sum() < 20
    assert (np.isnan(jmlcc.log_prob(model, rows, np.zeros((20, 4)))) == has_nan).all()
    assert (np.isnan(jmlcc.mode(model, rows).log_prob) == has_nan).all()


def test_a_nan_for_a_label_that_has_had_its_turn_changes_nothing():
    class Masked(Dynamic):
        def next_label(self, code, state, remaining):
            return jnp.where(remaining, super().next_label(code, state, remaining), jnp.nan)

    found = jmlcc.log_prob(expert(Masked, 4), np.tile(X[:1], (16, 1)), label_sets(4))
    np.testing.assert_allclose(np.exp(found), looped(expert(Dynamic, 4))[0], atol=1e-5)


def test_an_estimator_refuses_a_nan_from_next_label():
    class Lost(Counting):
        def next_label(self, code, state, remaining):
            return code * jnp.nan

    chain = jmlcc.ClassifierChain(conditional=expert(Lost, 4).conditional, penalty=1.0)
    with pytest.raises(ValueError, match="a NaN from next_label"):
        chain.fit(features(16), label_sets(4))
