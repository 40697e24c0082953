"""NaN is never an answer, and a fit that did not finish says so."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import jmlcc
from jmlcc.fitting import fit_expert
from tests.estimators.grid import ESTIMATORS, measurements
from tests.oracles import features, hide, label_sets, random_model
from tests.parts import Quadratic

X, Y = measurements(1, m=3)


class NeverTheFirst(eqx.Module):
    weights: jax.Array

    def encode(self, X):
        return X @ self.weights

    def logit(self, code, label, y, parents):
        return jnp.where(label == 0, -jnp.inf, code[label])


def test_a_conditional_that_rules_out_training_rows_is_refused():
    model = jmlcc.ClassifierChain([0, 1, 2, 3], conditional=NeverTheFirst(jnp.zeros((3, 4))))
    with pytest.raises(ValueError, match="probability of zero or NaN"):
        model.fit(X, Y)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("method", ["predict", "predict_proba", "top_label_sets", "sample"])
def test_a_row_that_overflows_is_named_or_gets_numbers(name, method):
    model, rows = clone(ESTIMATORS[name]).fit(X / 100, Y), X[:3] / 100
    rows[1] = [3e38, -3e38, 3e38]
    if name == "kernel" and model._core.features[-1].linear is None:
        assert np.isfinite(model.log_prob(rows, Y[:3])).all()  # It is far from every landmark.
        return
    with pytest.raises(ValueError, match="no answer for row 1"):
        getattr(model, method)(rows)


@pytest.mark.parametrize(("kind", "d"), [("chain", 4), ("tree", 4), ("m-chain", 20)])
def test_a_mode_of_nan_is_never_certified(kind, d):
    found = jmlcc.mode(random_model(kind, d), np.array([[np.inf, -np.inf, np.inf], [0, 1, 0]]))
    assert np.isnan(found.log_prob[0])
    assert not found.certified[0]


@pytest.mark.parametrize("kind", ["chain", "tree", "m-dag"])
def test_the_pure_log_prob_sums_over_unknown_labels_and_has_a_gradient(kind):
    model, rows, sets = random_model(kind, 4), features(6), label_sets(4)
    known = hide(sets[3:9], 0.4)
    every = np.stack([jmlcc.log_prob(model, rows, np.tile(y, (6, 1))) for y in sets], axis=1)
    agrees = (np.isnan(known[:, None]) | (known[:, None] == sets[None])).all(2)
    expected = logsumexp(every, axis=1, b=agrees)
    assert_allclose(jmlcc.log_prob(model, rows, known), expected, atol=1e-4)

    def total(scale):
        return jmlcc.log_prob(model, scale * rows, known).sum()

    slope = (total(1.01) - total(0.99)) / 0.02
    assert float(jax.grad(total)(1.0)) == pytest.approx(float(slope), rel=0.01, abs=0.01)


def test_a_mixture_warns_when_the_solver_does_not_converge(monkeypatch):
    monkeypatch.setattr(fit_expert, "__defaults__", (1e-6, 1, False))
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        jmlcc.ChainMixture(n_experts=2).fit(X, Y)


def test_a_module_warns_when_its_training_is_cut_short():
    slow = {"fitting": "gradient", "optimizer": optax.sgd(1e-5), "conditional": Quadratic(3, 4)}
    with pytest.warns(ConvergenceWarning, match="still improving"):
        jmlcc.ChainMixture(n_experts=1, **slow).fit(X, Y)
