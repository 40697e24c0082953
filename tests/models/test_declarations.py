"""What a user's part may declare, it gets: the same as ours."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jmlcc
from tests.oracles import M, check_every_query, hide, joint, planted, random_expert, two_regimes
from tests.programs import compilations

X, Y = planted(n=400)
CHAIN = jmlcc.structures.chain([0, 1, 2, 3])


class InNumpy(eqx.Module):
    runs_in_numpy = True

    weights: jax.Array
    coupling: jax.Array
    offset: jax.Array

    def encode(self, X):
        return X @ self.weights.T + self.offset[None]

    def logit(self, code, label, y, parents):
        return code[label] + y @ self.coupling[label]


class Subclass(InNumpy):
    pass


class Halved(InNumpy):
    """A linear conditional that holds half of each weight on the features."""

    runs_in_numpy = True

    def encode(self, X):
        return 2 * X @ self.weights.T + self.offset[None]

    def to_linear(self):
        return jmlcc.Linear(2 * self.weights, self.coupling, self.offset)

    def from_linear(self, linear):
        return Halved(linear.weights / 2, linear.label_weights, linear.intercept)


def blank(kind):
    return kind(np.zeros((4, M), np.float32), np.zeros((4, 4), np.float32), np.zeros(4, np.float32))


def test_a_conditional_that_runs_in_numpy_compiles_nothing_and_its_subclass_does():
    ours = random_expert("chain", 4, 0)
    arrays = jax.tree.leaves(ours.conditional)
    theirs = jmlcc.Expert(ours.structure, InNumpy(*arrays))
    known = hide(Y[:5], 0.6)
    table = joint(ours, X[:5])

    def queries(model):
        return jmlcc.log_prob(model, X[:5], Y[:5]), jmlcc.mode(model, X[:5], known=known)

    assert compilations(lambda: queries(theirs)) == []
    assert compilations(lambda: queries(jmlcc.Expert(ours.structure, Subclass(*arrays))))
    check_every_query(theirs, X[:5], table, known)


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1.0, "penalty": 20.0}], ids=["l2", "l1"])
def test_a_linear_conditional_gets_the_convex_solver_and_exact_explanations(settings):
    ours = jmlcc.ClassifierChain(random_state=0, **settings).fit(X, Y)
    theirs = jmlcc.ClassifierChain(conditional=blank(Halved), random_state=0, **settings)
    assert compilations(lambda: theirs.fit(X, Y).predict(X)) == []
    assert isinstance(theirs.model_.conditional, Halved)
    assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), atol=5e-3)
    assert_allclose(theirs.coefficients(), ours.coefficients(), atol=0.03)
    assert (theirs.model_.conditional.weights == 0).any() == bool(settings)


class Offset(eqx.Module):
    """A linear conditional that training cannot move, plus an offset that it can."""

    linear: jmlcc.Linear
    offset: jax.Array

    def encode(self, X):
        return jax.lax.stop_gradient(self.linear.encode(X)) + self.offset[None]

    def logit(self, code, label, y, parents):
        return jax.lax.stop_gradient(self.linear).logit(code, label, y, parents)

    def penalty_groups(self):
        return {None: self.linear}

    def start_from(self, linear):
        return Offset(linear, jnp.zeros_like(linear.intercept))


def test_a_conditional_that_starts_from_the_linear_chain_is_given_the_fitted_one():
    module = Offset(jmlcc.Linear(*jax.tree.leaves(blank(InNumpy))), jnp.zeros(4))
    ours = jmlcc.ClassifierChain(range(4), penalty=2.0).fit(X, Y)
    theirs = jmlcc.ClassifierChain(range(4), conditional=module, penalty=2.0).fit(X, Y)
    assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), atol=0.02)


class Transposed(eqx.Module):
    runs_in_numpy = True

    weights: jax.Array
    offset: jax.Array

    def log_weights(self, X):
        return X @ self.weights + self.offset[None]

    def to_linear(self):
        return jmlcc.SoftmaxGate(self.weights.T, self.offset)

    def from_linear(self, gate):
        return Transposed(gate.weights.T, gate.intercept)


def test_a_linear_gate_gets_the_convex_solver():
    X, Y = two_regimes(512)
    experts = [random_expert("chain", 4, seed) for seed in range(2)]
    gate = Transposed(np.zeros((M, 2), np.float32), np.zeros(2, np.float32))
    ours, _ = jmlcc.fit_em(jmlcc.Mixture(experts), X, Y)
    found = []
    assert (
        compilations(lambda: found.extend(jmlcc.fit_em(jmlcc.Mixture(experts, gate), X, Y))) == []
    )
    assert_allclose(found[0].gate.weights.T, ours.gate.weights, atol=1e-4)
