"""A user's network under a head, in their own loop and in an estimator."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jmlcc
from tests.oracles import features, hide, joint, label_sets

KEY = jax.random.key(0)


class Tokens(eqx.Module):
    """It indexes with whole numbers, and its dropout needs a key unless it is switched off."""

    table: jax.Array
    dropout: eqx.nn.Dropout

    def __call__(self, X, *, key):
        return self.dropout((self.table[X["ids"]] * X["mask"][..., None]).sum(1), key=key)


def sentences(n, seed):
    random = np.random.default_rng(seed)
    X = {"ids": random.integers(12, size=(n, 5)), "mask": random.random((n, 5)) < 0.8}
    return X, ((X["ids"][..., None] == np.arange(3)) & X["mask"][..., None]).any(1).astype(int)


@pytest.mark.parametrize(
    "kind", [jmlcc.ClassifierChain, pytest.param(jmlcc.ChainMixture, marks=pytest.mark.slow)]
)
def test_an_encoder_of_token_ids_trains_with_the_model(kind, tmp_path):
    (X, Y), (fresh, truth) = sentences(500, 0), sentences(200, 1)
    encoder = Tokens(0.1 * jax.random.normal(KEY, (12, 4)), eqx.nn.Dropout(0.05))
    model = kind(encoder=encoder).fit(X, hide(Y, 0.1))
    assert model.score(fresh, truth) > 0.95
    chances = model.predict_proba(fresh)
    np.testing.assert_allclose(jmlcc.marginals(model.model_, fresh), chances, atol=1e-5)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        jmlcc.load(tmp_path / "model", like=encoder).predict_proba(fresh), chances
    )


def test_the_loss_sums_out_unknown_labels_and_has_their_gradient():
    head, X = jmlcc.heads.mixture(3, 4, 2, key=KEY), features(6)
    Y = hide(label_sets(4)[3:9], 0.4)

    def oracle(X):
        return -np.log(joint(head, X, Y).sum(1)).mean()

    value, gradient = jax.value_and_grad(lambda X: jmlcc.heads.loss(head, X, Y))(jnp.asarray(X))
    steps = 1e-5 * np.eye(X.size).reshape(-1, *X.shape)
    slopes = [(oracle(X + step) - oracle(X - step)) / 2e-5 for step in steps]
    assert value == pytest.approx(oracle(X), rel=1e-5)
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-5)
