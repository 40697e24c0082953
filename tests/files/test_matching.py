"""`load(like=)` finds the code that a file lacks, also where a function made it."""

import copy
from functools import cache, partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.base import clone

import jmlcc
from tests.oracles import planted

X, Y = planted(n=120)
RING = np.c_[np.arange(120), np.roll(np.arange(120), 1)]
KNOWN = np.where(np.arange(120)[:, None] % 4, Y, np.nan)
ORDER = [2, 0, 3, 1]


class Squares(eqx.Module):
    """No axis has the length `m`, and what is static changes the answers."""

    weights: jax.Array
    coupling: jax.Array
    scale: float = eqx.field(static=True)

    def encode(self, X):
        return self.scale * jnp.hstack([X, X**2]) @ self.weights

    def logit(self, code, label, y, parents):
        return code[label] + y @ self.coupling[label]


def make(m, d, *, key, scale=1.0):
    return Squares(0.1 * jax.random.normal(key, (2 * m, d)), jnp.zeros((d, d)), scale / m)


def make_steep(m, d, *, key):
    return make(m, d, key=key, scale=3.0)


def chain(conditional=make):
    return jmlcc.ClassifierChain(ORDER, conditional=conditional, penalty=1.0)


def slow(estimator):
    return pytest.param(estimator, marks=pytest.mark.slow)


def fit(estimator):
    """The fitted estimator, and a function from a model to its probabilities."""
    if isinstance(estimator, jmlcc.CollectiveClassifier):
        estimator.fit(X, KNOWN, graph=RING)
        return estimator, lambda model: model.predict_proba(X, known=KNOWN, graph=RING)
    return estimator.fit(X, Y), lambda model: model.predict_proba(X)


@pytest.mark.parametrize(
    "estimator",
    [
        chain(),
        slow(chain(jmlcc.MLP)),
        slow(jmlcc.ChainEnsemble(2, conditional=make, penalty=1.0)),
        slow(jmlcc.ChainMixture(n_experts=2, conditional=make, penalty=1.0)),
        slow(jmlcc.CollectiveClassifier(conditional=make, penalty=1.0, max_rounds=1)),
        slow(jmlcc.CollectiveClassifier(local=chain(), max_rounds=1)),
        slow(jmlcc.AutoClassifier("low", members=[chain(), chain(make_steep), chain()])),
    ],
)
def test_a_model_loads_like_the_function_that_made_its_conditional(estimator, tmp_path):
    model, answers = fit(clone(estimator))
    model.save(tmp_path / "model")
    for like in [make_steep, make], estimator:
        loaded = jmlcc.load(tmp_path / "model", like=like)
        np.testing.assert_array_equal(answers(loaded), answers(model))


@cache
def fitted_chain():
    return chain().fit(X, Y)


@pytest.mark.parametrize("like", [make, lambda m, d, key: make(m, d, key=key), partial(make)])
def test_a_maker_serves_under_any_name_and_for_a_pure_model_too(like, tmp_path):
    model = fitted_chain()
    model.save(tmp_path / "estimator")
    jmlcc.save(model.model_, tmp_path / "pure")
    assert eqx.tree_equal(jmlcc.load(tmp_path / "estimator", like=like).model_, model.model_)
    assert eqx.tree_equal(jmlcc.load(tmp_path / "pure", like=like), model.model_)


def test_a_maker_is_refused_where_the_arrays_leave_the_features_in_doubt(tmp_path):
    def of_any_width(m, d, *, key):
        return Squares(jnp.zeros((6, d)), jnp.zeros((d, d)), 1 / m)

    jmlcc.save(fitted_chain().model_, tmp_path / "pure")
    with pytest.raises(ValueError, match="do not show how many features"):
        jmlcc.load(tmp_path / "pure", like=of_any_width)
    fitted_chain().save(tmp_path / "estimator")
    loaded = jmlcc.load(tmp_path / "estimator", like=of_any_width)
    assert eqx.tree_equal(loaded.model_, fitted_chain().model_)


@pytest.mark.slow
def test_members_with_the_same_arrays_each_get_their_own_code(tmp_path):
    members = {"flat": chain(partial(make)), "steep": chain(partial(make, scale=3.0))}
    model, answers = fit(jmlcc.AutoClassifier("low", members=members))
    model.save(tmp_path / "model")
    loaded = jmlcc.load(tmp_path / "model", like=clone(model))
    np.testing.assert_array_equal(answers(loaded), answers(model))

    named = copy.copy(model).set_params(members=[chain(), chain(make_steep)])
    named.save(tmp_path / "model")
    with pytest.raises(ValueError, match="could not hold your make_steep"):
        jmlcc.load(tmp_path / "model", like=make)
