import copy
import os
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import learning_curve

import jmlcc
from jmlcc.fitting import _updating
from jmlcc.fitting._stand_ins import draw_dense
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


def rare_label(n, seed, storage=np.asarray):
    """Correlated measurements or words, and a last label that is on in one row of thirty."""
    random = np.random.default_rng(seed)
    mixing = np.random.default_rng(0).normal(size=(6, 150))
    hidden = random.normal(size=(n, 6))
    X = hidden @ mixing / 2 + random.normal(size=(n, 150))
    Y = (hidden[:, :3] + 0.4 * random.logistic(size=(n, 3)) > [0, 0.5, 2.3]).astype(int)
    return X[:, :20] if storage is np.asarray else storage((X > 2.5) * 1.0), Y


@pytest.mark.parametrize(
    ("estimator", "storage"),
    [
        *((each, np.asarray) for each in UPDATABLE if each.class_weight is None),
        (jmlcc.ClassifierChain(standardize="ranks", class_weight={0: 1, 1: 10}), np.asarray),
        (jmlcc.ClassifierChain(), scipy.sparse.csr_array),
    ],
    ids=repr,
)
def test_a_batch_of_one_rare_label_moves_the_model_as_far_as_a_refit(estimator, storage):
    X, Y = rare_label(5000, 1, storage)
    batch = 2000 + np.flatnonzero(Y[2000:, 2])[:50]
    rows = np.r_[:2000, batch]
    refit = clone(estimator).fit(X[rows], Y[rows])
    model = clone(estimator).fit(X[:2000], Y[:2000]).partial_fit(X[batch], Y[batch])
    rates = [each.predict_proba(X)[:, 2].mean() for each in (model, refit)]
    assert rates[0] == pytest.approx(rates[1], abs=0.02)
    assert model.score(X, Y) > refit.score(X, Y) - 0.05


@pytest.mark.slow
@pytest.mark.skipif("JMLCC_DATA" not in os.environ, reason="Scene is not bundled")
def test_scene_in_the_order_of_its_file_ends_near_a_refit():
    scene = jmlcc.data.load("scene")
    is_test = np.arange(len(scene.Y)) % 3 == 0
    X, Y, test = scene.X[~is_test], scene.Y[~is_test], (scene.X[is_test], scene.Y[is_test])
    model = in_batches(jmlcc.ClassifierChain(), X, Y, size=100, end=len(Y))
    assert model.score(*test) > jmlcc.ClassifierChain().fit(X, Y).score(*test) - 0.05


def test_rows_sorted_by_their_class_end_near_a_refit():
    random = np.random.default_rng(0)
    kind = np.r_[np.repeat(np.arange(4), 200), random.integers(4, size=1000)]
    X = 0.5 * random.normal(size=(4, 30))[kind] + random.normal(size=(1800, 30))
    Y = np.eye(4)[kind]
    estimator = jmlcc.ClassifierChain(penalty=10.0, label_penalty=1.0)
    model = in_batches(estimator, X, Y, size=100, end=800)
    refit = estimator.fit(X[:800], Y[:800])
    assert model.score(X[800:], Y[800:]) > refit.score(X[800:], Y[800:]) - 0.05


@pytest.mark.parametrize("m", [5, 60])
def test_the_moments_of_batches_are_those_of_all_their_rows(m):
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 3)) @ random.normal(size=(3, m)) + random.normal(size=(900, m))
    X[300:] += random.normal(size=m)
    model = in_batches(jmlcc.BinaryRelevance(standardize=False), X, hide(Y, 0.5), end=900)
    kept = jax.device_get(model._curvature)
    drawn = draw_dense(kept.moments, 0) @ kept.rotation.T + kept.mean + model._scaling.shift
    np.testing.assert_allclose(drawn.mean(0), X.mean(0), atol=0.15)
    assert np.linalg.norm(np.cov(drawn.T) - np.cov(X.T)) < 0.15 * np.linalg.norm(np.cov(X.T))
    np.testing.assert_allclose(kept.moments.counts, (hide(Y, 0.5)[:900] >= 0).sum(0), rtol=1e-4)


def test_a_label_that_no_earlier_row_knew_is_learned_from_the_batch_alone():
    known = np.c_[Y[:1200, :3], np.full(1200, np.nan)]
    model = jmlcc.BinaryRelevance(penalty=1.0).fit(X[:1200], known)
    model.partial_fit(X[1200:1400], Y[1200:1400])
    alone = jmlcc.BinaryRelevance(penalty=1.0).fit(X[1200:1400], Y[1200:1400])
    assert abs(model.predict_proba(X) - alone.predict_proba(X))[:, 3].mean() < 0.01


@pytest.mark.parametrize("estimator", [UPDATABLE[1], UPDATABLE[3], UPDATABLE[5]], ids=repr)
def test_the_weight_of_the_empty_set_follows_the_rows(estimator):
    def share_empty(model):
        return np.exp(model.log_prob(X[1500:], 0 * Y[1500:])).mean()

    labels = np.random.default_rng(0).random(Y.shape) < expit(X @ np.eye(3, 4) - 1)
    full = np.flatnonzero(labels.any(1))[:900]
    model = in_batches(estimator, X[full], labels[full], end=900)
    assert share_empty(model) < 0.005
    empty = np.flatnonzero(~labels.any(1))[:300]
    model.partial_fit(X[empty], labels[empty])
    refit = clone(estimator).fit(X[np.r_[full, empty]], labels[np.r_[full, empty]])
    assert share_empty(model) == pytest.approx(share_empty(refit), abs=0.03)


@pytest.mark.parametrize("n_without", [0, 10])
def test_a_new_tag_without_enough_negatives_is_refused(n_without):
    tags = [[f"t{j}" for j in np.flatnonzero(y)] for y in Y]
    model = jmlcc.ClassifierChain().fit(X[:300], tags[:300])
    batch = [["new"]] * 50 + tags[:n_without]
    with pytest.raises(ValueError, match=f'"new" is on 50 rows.*Add at least {50 - n_without} '):
        model.partial_fit(X[: len(batch)], batch)
    assert "new" not in model.label_names_


@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_a_later_code_is_as_good_as_a_gap(storage, tmp_path):
    def updated(code):
        later = X[300:].copy()
        later[::60, 0] = code
        model = jmlcc.ClassifierChain().fit(storage(X[:300]), Y[:300])
        model.partial_fit(storage(later[:300]), Y[300:600]).save(tmp_path / "model")
        return jmlcc.load(tmp_path / "model").predict_proba(storage(later))

    np.testing.assert_allclose(updated(9999), updated(np.nan), atol=1e-4)


def test_a_far_value_that_its_batch_cannot_explain_is_refused_and_a_far_range_is_data():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = jmlcc.BinaryRelevance().fit(frame[:300], Y[:300])
    with pytest.raises(ValueError, match=r'9999 in "b".*give NaN'):
        model.partial_fit(frame[:1].assign(b=9999.0), Y[:1])
    far = frame[:100].assign(b=np.linspace(200, 2000, 100))
    for value in 0, 1:
        labels = np.c_[Y[:100, :3], np.full(100, value)]
        found = copy.deepcopy(model).partial_fit(far, labels).predict(far)
        assert (found[:, 3] == value).all()


@pytest.mark.parametrize("unit", [0.001, 1, 1000])
@pytest.mark.parametrize("n_words", [0, 400])
def test_a_column_that_was_constant_is_learned_in_any_unit(unit, n_words):
    random = np.random.default_rng(0)
    words = random.random((3000, n_words)) < np.where(np.arange(n_words) < 2, 0.3, 0.02)
    later = np.where(np.arange(3000) < 400, 0, random.normal(size=3000))
    features = np.c_[7 + unit * later, words if n_words else X]
    labels = (features[:, 1:3] + 2 * later[:, None] + 0.1 * random.normal(size=(3000, 2)) > 0.5) * 1
    model = in_batches(jmlcc.BinaryRelevance(), features, labels, size=400, end=1200)
    refit = jmlcc.BinaryRelevance().fit(features[:1200], labels[:1200])
    test = features[1500:], labels[1500:]
    assert model.score(*test) > refit.score(*test) - 0.05


def test_a_column_that_had_one_rank_is_named():
    model = jmlcc.BinaryRelevance(standardize="ranks").fit(X[:200] * [1, 0, 1], Y[:200])
    with pytest.warns(UserWarning, match='only fit can rank.*"column 1"'):
        model.partial_fit(X[200:400], Y[200:400])


@pytest.mark.parametrize(
    "classes", [[0, 1], np.arange(4), [np.array([0, 1])] * 4], ids=["values", "labels", "of each"]
)
def test_classes_may_list_the_labels_or_their_values(classes):
    model = jmlcc.BinaryRelevance()
    for first in 0, 300:
        model.partial_fit(X[first : first + 300], Y[first : first + 300], classes=classes)
    expected = in_batches(jmlcc.BinaryRelevance(), X, Y, end=600)
    np.testing.assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    with pytest.raises(ValueError, match="neither the 4 labels"):
        model.partial_fit(X[:9], Y[:9], classes=np.arange(5))


def test_scikit_learns_learning_curve_goes_on_from_batch_to_batch():
    scores = learning_curve(
        jmlcc.ClassifierChain(),
        X[:900],
        Y[:900],
        train_sizes=[20, 450],
        cv=2,
        exploit_incremental_learning=True,
    )[2].mean(1)
    assert scores[0] < scores[1]
    assert scores[1] > jmlcc.ClassifierChain().fit(X[:450], Y[:450]).score(*TEST) - 0.06


def test_classes_declare_what_the_first_rows_lack():
    y = np.where(X[:, 0] > 0, "spam", "ham")
    first = np.flatnonzero(y == "spam")[:20]
    model = jmlcc.BinaryRelevance(penalty=1.0)
    model.partial_fit(X[first], y[first], classes=["ham", "spam"])
    assert model.classes_.tolist() == ["ham", "spam"]
    assert model.partial_fit(X[:500], y[:500]).score(X, y) > 0.95
    with pytest.raises(ValueError, match="the target's two values"):
        model.partial_fit(X[:9], y[:9], classes=["ham", "eggs"])

    texts = ["a cat", "a dog"] * 20
    model = jmlcc.BinaryRelevance(penalty=0.1)
    model.partial_fit(texts, [["pet"], []] * 20, classes=["pet", "wild"])
    model.partial_fit(["dog"] * 60, [["wild"]] * 60)
    assert list(model.predict(["a cat", "dog"])) == [["pet"], ["wild"]]


def test_a_model_without_moments_estimates_them_from_its_curvature():
    X, Y = rare_label(5000, 1)
    batch = 2000 + np.flatnonzero(Y[2000:, 2])[:50]
    model = jmlcc.ClassifierChain().fit(X[:2000], Y[:2000])
    without = copy.deepcopy(model)
    without._curvature = model._curvature._replace(moments=None)
    found = [each.partial_fit(X[batch], Y[batch]).predict_proba(X) for each in (without, model)]
    np.testing.assert_allclose(found[0].mean(0), found[1].mean(0), rtol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_a_mesh_gives_the_same_update(storage):
    X, Y = rare_label(1500, 1, storage)
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("rows",))
    found = []
    for each in mesh, None:
        model = jmlcc.ClassifierChain([0, 1, 2], penalty=3.0, standardize=True)
        model.fit(X[:1000], Y[:1000]).set_params(mesh=each)
        found.append(model.partial_fit(X[1000:1201], Y[1000:1201]).predict_proba(X))
    np.testing.assert_allclose(*found, atol=0.01)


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


ANIMALS = jmlcc.Constraints(implies=[("cat", "animal"), ("dog", "animal")])
WITH_FOX = ANIMALS | jmlcc.Constraints(implies=[("fox", "animal")])


def sightings(names):
    """Each tag has a feature of its own, and an animal's row lists its parent too."""
    random = np.random.default_rng(len(names))
    kinds = random.integers(len(names), size=200)
    features = random.normal(size=(200, 4)) + 4 * np.eye(4)[kinds]
    return features, [[name] + ["animal"] * (name != "car") for name in np.take(names, kinds)]


def test_a_new_child_is_refused_unless_it_was_declared():
    first = sightings(["cat", "dog", "car"])
    later = sightings(["cat", "dog", "car", "fox"])
    model = jmlcc.ClassifierChain(constraints=ANIMALS).fit(*first)
    with pytest.raises(ValueError, match='"fox" always comes with "animal"'):
        model.partial_fit(*later)
    with pytest.raises(ValueError, match="constraints has changed"):
        model.set_params(constraints=WITH_FOX).partial_fit(*later)

    model = jmlcc.ClassifierChain(constraints=WITH_FOX).partial_fit(*first, classes=["fox"])
    model.partial_fit(*later)
    assert sorted(model.predict([[0, 0, 0, 5]])[0]) == ["animal", "fox"]


def test_a_new_tag_outside_the_hierarchy_is_learned():
    model = jmlcc.ClassifierChain(constraints=ANIMALS).fit(*sightings(["cat", "dog"]))
    with pytest.warns(UserWarning, match='classes lists "bus"'):
        model.partial_fit(*sightings(["cat", "dog", "car"]), classes=["car", "bus"])
    assert "car" in model.predict([[0, 0, 5, 0]])[0]


def test_classes_that_a_categorical_column_lacks_are_refused():
    kinds = pd.DataFrame({"kind": pd.Categorical(np.resize(["cat", "dog", "car"], 60))})
    with pytest.raises(ValueError, match='classes lists "fox"'):
        jmlcc.ClassifierChain().partial_fit(X[:60], kinds, classes=[["cat", "dog", "car", "fox"]])
