import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone

import jmlcc
from jmlcc.fitting import _updating
from tests.oracles import hide, planted

X, Y = planted(n=3000, d=4)
TEST = X[1500:], Y[1500:]
UPDATABLE = [
    jmlcc.BinaryRelevance(),
    jmlcc.ClassifierChain(),
    jmlcc.ClassifierChain(inference="seen", standardize="ranks", class_weight="balanced"),
    jmlcc.ClassifierTree(),
    jmlcc.ClassifierTree(per_parent=True),
    jmlcc.ChainEnsemble(3, subsample=0.8),
]
every_estimator = pytest.mark.parametrize("estimator", UPDATABLE, ids=repr)


def in_batches(estimator, X, Y, size=300, end=1500):
    model = clone(estimator)
    for first in range(0, end, size):
        model.partial_fit(X[first : first + size], Y[first : first + size])
    return model


@every_estimator
@pytest.mark.parametrize("unknown", [0, 0.2])
def test_batches_come_as_near_as_a_refit(estimator, unknown):
    known = hide(Y, unknown)
    model = in_batches(estimator, X, known)
    refit, first = (clone(estimator).fit(X[:n], known[:n]) for n in (1500, 300))
    assert model.penalties_ == first.penalties_
    assert model.log_prob(*TEST).mean() > 1.02 * refit.log_prob(*TEST).mean()
    distances = [abs(x.predict_proba(X) - refit.predict_proba(X)).mean() for x in (model, first)]
    assert distances[0] < 0.75 * distances[1]


def test_an_update_is_the_mode_under_the_laplace_prior():
    """With one centred feature the Hessian is two by two, and its diagonal is known."""
    x, y = X[:400, :1] - X[:200, :1].mean(), Y[:400, :1]
    model = jmlcc.BinaryRelevance(penalty=3.0, standardize=False).fit(x[:200], y[:200])
    before = model.coefficients().to_numpy()[:, 0]
    after = model.partial_fit(x[200:], y[200:]).coefficients().to_numpy()[:, 0]
    inputs = np.c_[x, np.ones(400)]
    old, new = (1 / (1 + np.exp(-inputs @ each)) for each in (before, after))
    precision = (old * (1 - old))[:200] @ inputs[:200] ** 2 + [3, 0]
    slope = (y[200:, 0] - new[200:]) @ inputs[200:]
    np.testing.assert_allclose(precision * (after - before), slope, atol=0.05)
    assert abs(slope).max() > 0.5


@every_estimator
def test_a_new_tag_becomes_a_label_that_the_earlier_rows_say_nothing_of(estimator):
    tags = [[f"t{j}" for j in np.flatnonzero(y)] for y in Y]
    model = clone(estimator).fit(X[:1200], [[x for x in row if x != "t0"] for row in tags[:1200]])
    model.partial_fit(X[1200:1500], tags[1200:1500])
    assert model.label_names_ == ["t1", "t2", "t3", "t0"]
    alone = jmlcc.BinaryRelevance().fit(X[1200:1500], Y[1200:1500]).predict_proba(TEST[0])[:, 0]
    assert abs(model.predict_proba(TEST[0])[:, 3] - alone).mean() < 0.07
    assert any("t0" in row for row in model.predict(TEST[0]))


def test_a_loaded_model_goes_on_as_the_first_would_and_does_not_grow(tmp_path):
    model = in_batches(jmlcc.ClassifierChain(), X, Y, end=600)
    model.save(tmp_path / "model")
    loaded, size = jmlcc.load(tmp_path / "model"), len(pickle.dumps(model._curvature))
    for each in model, loaded:
        each.partial_fit(X[600:900], Y[600:900])
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-6)
    assert len(pickle.dumps(model._curvature)) == size


def test_classes_keep_their_softmax_even_in_batches_of_one_class():
    kinds = pd.DataFrame({"kind": pd.Categorical(X.argmax(1))})
    model = jmlcc.ClassifierChain().fit(X[:300], kinds[:300])
    for row in range(300, 320):
        model.partial_fit(X[row : row + 1], kinds[row : row + 1])
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1, atol=1e-5)
    assert model.score(X, kinds) > 0.95


def test_hundreds_of_sparse_labels_are_updated():
    random = np.random.default_rng(0)
    tag = random.integers(300, size=2400)
    words = scipy.sparse.csr_array((np.ones(2400), (np.arange(2400), tag)))
    tags = [[f"t{each}"] for each in tag]
    model = jmlcc.BinaryRelevance(penalty=0.1).fit(words[:900], tags[:900])
    hits = [
        np.mean([a == b for a, b in zip(x.predict(words, top_k=1), tags, strict=True)])
        for x in (
            clone(model).fit(words[:900], tags[:900]),
            model.partial_fit(words[900:], tags[900:]),
        )
    ]
    assert hits[0] < 0.99 < hits[1]


def test_an_update_ends_calibration_and_thresholds_and_names_new_words():
    texts = [f"{'cat' if y[0] else 'dog'} number{k}" for k, y in enumerate(Y[:400])]
    model = jmlcc.BinaryRelevance(tune_thresholds=True).fit(texts[:200], Y[:200])
    model.calibrate(texts[200:], Y[200:400])
    with pytest.warns(UserWarning, match=r"X has 2 new words.*zebra.*yak"):
        model.partial_fit(["zebra cat", "zebra yak"], Y[:2])
    with pytest.raises(ValueError, match="calibrated model"):
        model.prediction_sets(texts)
    with pytest.raises(ValueError, match="needs thresholds"):
        model.predict(texts, "macro_f1")


@pytest.mark.parametrize(
    "batch",
    [
        (X[:9, :2], Y[:9]),
        (X[:9], Y[:8]),
        (X[:9], 2 * Y[:9]),
        (X[:9], np.ones((9, 4))),
        (X[:9], Y[:9] * np.nan),
    ],
    ids=["columns", "rows", "values", "a broken rule", "no label"],
)
def test_a_refused_batch_leaves_the_model_as_it_was(batch):
    rules = jmlcc.Constraints(at_most_one=[[0, 1]])
    allowed = ~Y[:300, :2].all(1)
    model = jmlcc.ClassifierChain(constraints=rules).fit(X[:300][allowed], Y[:300][allowed])
    before = dict(vars(model))
    with pytest.raises(ValueError, match=r"features|rows|label|rule|0 and 1"):
        model.partial_fit(*batch)
    assert all(value is before[name] for name, value in vars(model).items())


def test_a_model_without_curvature_is_refused(monkeypatch):
    monkeypatch.setattr(_updating, "MOST_KEPT", 10)
    with pytest.raises(ValueError, match="keeps no curvature"):
        jmlcc.ClassifierChain().fit(X[:99], Y[:99]).partial_fit(X[:9], Y[:9])


def test_large_ensembles_share_the_curvature_of_their_features(monkeypatch):
    monkeypatch.setattr(_updating, "MOST_APART", 10)
    model = in_batches(jmlcc.ChainEnsemble(3), X, Y)
    assert model._curvature.on_columns.shape == (1, 4, 3)
    refit = jmlcc.ChainEnsemble(3).fit(X[:1500], Y[:1500])
    assert model.log_prob(*TEST).mean() > 1.02 * refit.log_prob(*TEST).mean()


@pytest.mark.parametrize(
    "estimator",
    [
        jmlcc.ChainMixture(),
        jmlcc.AutoClassifier(),
        jmlcc.CollectiveClassifier(),
        jmlcc.ClassifierChain(conditional="kernel"),
        jmlcc.ClassifierChain(l1_ratio=1),
    ],
    ids=repr,
)
def test_other_estimators_lack_the_method(estimator):
    assert not hasattr(estimator, "partial_fit")
