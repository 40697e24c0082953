"""Each group of weights has its own penalty, in a user's module as in ours."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import jmlcc


class OwnLinear(eqx.Module):
    weights: jax.Array
    coupling: jax.Array
    intercept: jax.Array

    def __init__(self, m, d, *, key):
        self.weights, self.intercept = jax.random.normal(key, (m, d)) / 10, jnp.zeros(d)
        self.coupling = jnp.zeros((d, d))

    def encode(self, X):
        return X @ self.weights + self.intercept[None]

    def logit(self, code, label, y, parents):
        return code[label] + y @ self.coupling[label]


class Named(OwnLinear):
    def penalty_groups(self):
        return {"both": (self.weights, self.coupling)}


YEAST = jmlcc.data.load("yeast")
X, Y, TEST = YEAST.X[:500], YEAST.Y[:500, :6], (YEAST.X[500:], YEAST.Y[500:, :6])


def loss(model, X=TEST[0], Y=TEST[1]):
    return -model.log_prob(X, Y).mean()


def test_our_chain_as_a_users_module_is_as_good_as_ours():
    ours, theirs = (jmlcc.ClassifierChain(conditional=x).fit(X, Y) for x in ("linear", OwnLinear))
    assert loss(theirs) < 1.015 * loss(ours)
    assert set(theirs.penalties_) == {"weights", "coupling"}
    assert theirs.penalty_ == theirs.penalties_["weights"] > 50 * theirs.label_penalty_


def test_given_penalties_give_a_module_the_convex_solution():
    ours = jmlcc.ClassifierChain(range(6), penalty=80.0, label_penalty=0.5).fit(X, Y)
    for given in (
        {"penalty": {"weights": 80, "coupling": 0.5}},
        {"penalty": 80, "label_penalty": 0.5},
    ):
        theirs = jmlcc.ClassifierChain(range(6), conditional=OwnLinear, **given).fit(X, Y)
        assert theirs.penalties_ == {"weights": 80, "coupling": 0.5}
        assert loss(theirs, X, Y) == pytest.approx(loss(ours, X, Y), rel=0.005)


def test_a_penalty_that_cannot_apply_is_refused():
    with pytest.raises(
        ValueError, match=r"no penalty group 'word'. They are \['features', 'labels"
    ):
        jmlcc.ClassifierChain(penalty={"word": 1}).fit(X, Y)
    with pytest.raises(ValueError, match=r"label_penalty cannot apply.*\['both'\]"):
        jmlcc.ClassifierChain(conditional=Named, penalty=1, label_penalty=2).fit(X, Y)
    with pytest.raises(ValueError, match="given twice"):
        jmlcc.ClassifierChain(penalty={"labels": 1}, label_penalty=2).fit(X, Y)


def tweets(n, seed):
    random = np.random.default_rng(seed)
    Y = random.random((n, 3)) < 0.3
    noise = random.integers(200, size=(n, 6))
    cues = np.where(random.random((n, 3)) < 0.8, Y, random.random((n, 3)) < 0.3)
    texts = [
        " ".join(
            [f"w{x}" for x in words] + [f"cue{j}{random.integers(8)}" for j in np.flatnonzero(on)]
        )
        for words, on in zip(noise, cues, strict=True)
    ]
    frame = pd.DataFrame(random.normal(size=(n, 100))).add_prefix("x").assign(text=texts)
    frame.attrs["text"] = ["text"]
    return frame, Y


def test_columns_of_noise_do_not_drown_words(tmp_path):
    (X, Y), (later, truth) = tweets(500, 0), tweets(1000, 1)
    alone = jmlcc.ClassifierChain().fit(X[["text"]], Y)
    beside = jmlcc.ClassifierChain().fit(X, Y)
    assert loss(beside, later, truth) < 1.02 * loss(alone, later, truth)
    assert beside.penalties_["measurements"] > 100 * beside.penalties_["words"]
    fixed = jmlcc.ClassifierChain(penalty={"words": 2.0}).fit(X, Y)
    fixed.save(tmp_path / "model")
    assert jmlcc.load(tmp_path / "model").penalties_ == fixed.penalties_
    assert fixed.penalties_["words"] == 2 < fixed.penalties_["measurements"]


@pytest.mark.slow
def test_a_network_takes_sparse_text_and_is_no_worse_than_linear():
    (X, Y), (later, truth) = tweets(500, 0), tweets(1000, 1)
    linear, mlp = (
        jmlcc.ClassifierChain(conditional=x).fit(X[["text"]], Y) for x in ("linear", "mlp")
    )
    assert loss(mlp, later, truth) < 1.02 * loss(linear, later, truth)
    assert all(getattr(each, "shift", None) is None for each in mlp.model_.features)
    assert scipy.sparse.issparse(mlp.model_.features[0].transform(mlp.model_inputs(later)))


def test_a_further_member_is_weighed_like_the_others(tmp_path):
    class Product(OwnLinear):
        def encode(self, X):
            return super().encode(X * jnp.roll(X, 1, axis=1) * jnp.roll(X, 2, axis=1))

    random = np.random.default_rng(0)
    X = random.normal(size=(1300, 12))
    Y = 4 * (X * np.roll(X, 1, 1) * np.roll(X, 2, 1))[:, :2] + random.logistic(size=(1300, 2)) > 0
    members = {"mine": jmlcc.BinaryRelevance(conditional=Product, penalty=1.0)}
    plain, more = (
        jmlcc.AutoClassifier("low", members=x).fit(X[:300], Y[:300]) for x in (None, members)
    )
    assert more.report_["weight"].drop("stacked ensemble").idxmax() == "mine"
    assert loss(more, X[300:], Y[300:]) < 0.8 * loss(plain, X[300:], Y[300:])
    more.save(tmp_path / "model")
    loaded = jmlcc.load(tmp_path / "model", like=Product(12, 2, key=jax.random.key(1)))
    np.testing.assert_allclose(loaded.predict_proba(X), more.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (jmlcc.BinaryRelevance(conditional="svm"), "with probabilities"),
        (jmlcc.CollectiveClassifier(), "with probabilities"),
        (jmlcc.ClassifierChain(tune_thresholds=True), "tune_thresholds has no effect on a member"),
    ],
)
def test_a_member_that_cannot_serve_is_refused(member, message):
    with pytest.raises(ValueError, match=message):
        jmlcc.AutoClassifier(members=[member]).fit(X, Y)


def test_a_penalty_by_kind_applies_where_a_fold_has_one_kind_of_column():
    by_kind = jmlcc.ClassifierChain(penalty={"measurements": 3}).fit(X, Y)
    assert by_kind.penalty_ == 3
    with pytest.warns(UserWarning, match="'measurements' is not used, as these rows have only ind"):
        lacking = jmlcc.ClassifierChain(penalty={"measurements": 3, "indicators": 7}).fit(X > 0, Y)
    assert lacking.penalty_ == 7
