"""Whatever form the labels take, every estimator learns the same model and answers in that form."""

import functools

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score

import jmlcc
from tests.graphs import noisy_graph
from tests.oracles import planted

X, Y = planted()
Y = Y.astype(int)
NAMES = ["calm", "happy", "sad", "tense"]
ESTIMATORS = {
    "br": jmlcc.BinaryRelevance(penalty=1.0),
    "chain": jmlcc.ClassifierChain([2, 0, 3, 1], penalty=1.0),
    "svm": jmlcc.ClassifierChain([2, 0, 3, 1], penalty=1.0, conditional="svm"),
    "tree": jmlcc.ClassifierTree(penalty=1.0),
    "ensemble": jmlcc.ChainEnsemble(3, inference="vote", penalty=1.0),
    "mixture": jmlcc.ChainMixture(n_experts=2, penalty=1.0),
    "graph": jmlcc.CollectiveClassifier.paper(conditional="linear"),
}
GRAPH = noisy_graph()[2]
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)
pytestmark = pytest.mark.filterwarnings("ignore:This looks like the training graph")


def context(name):
    return {"graph": GRAPH} if name == "graph" else {}


def fit(name, y):
    return clone(ESTIMATORS[name]).fit(X, y, **context(name))


@functools.cache
def plain(name):
    return fit(name, Y)


def as_tags(Y, names=NAMES):
    return [[name for name, on in zip(names, row, strict=True) if on] for row in Y]


def partly(Y, seed=0):
    return np.where(np.random.default_rng(seed).random(Y.shape) < 0.6, np.nan, Y)


@every_estimator
def test_signs_come_back_as_signs(name, tmp_path):
    expected = 2 * plain(name).predict(X, **context(name)) - 1
    assert_array_equal(fit(name, 2 * Y - 1).predict(X, **context(name)), expected)
    fit(name, pd.DataFrame(2 * Y - 1, columns=NAMES)).save(tmp_path / "model")
    found = jmlcc.load(tmp_path / "model").predict(X, **context(name))
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, columns=NAMES))


def test_scikit_learn_scores_signs_as_it_scores_zeros_and_ones():
    scorer = get_scorer("accuracy")
    assert scorer(fit("chain", 2 * Y - 1), X, 2 * Y - 1) == scorer(plain("chain"), X, Y) > 0.2


@every_estimator
def test_lists_of_digits_as_text_are_a_matrix(name):
    text = Y.astype(str).tolist()
    expected = plain(name).predict(X, **context(name))
    assert_array_equal(fit(name, text).predict(X, **context(name)), expected)
    assert plain(name).score(X, text, **context(name)) == (expected == Y).all(1).mean()


@every_estimator
def test_a_tag_that_training_lacked_is_a_miss(name):
    model, tags = fit(name, as_tags(Y)), as_tags(Y)
    has_new = np.random.default_rng(0).random(len(Y)) < 0.3
    truth = [[*row, "new"] if new else row for row, new in zip(tags, has_new, strict=True)]
    right = (plain(name).predict(X, **context(name)) == Y).all(1)
    assert model.score(X, truth, **context(name)) == pytest.approx((right & ~has_new).mean())


@every_estimator
def test_any_frame_of_labels_is_matched_by_its_column_names(name):
    polars = pytest.importorskip("polars")
    model, known = fit(name, polars.DataFrame(Y, schema=NAMES)), partly(Y)
    reordered = polars.DataFrame(known, schema=NAMES, nan_to_null=True).select(NAMES[::-1])
    expected = plain(name).predict(X, known=known, **context(name))
    assert_array_equal(model.predict(X, known=reordered, **context(name)), expected)
    assert model.label_names_ == NAMES


@every_estimator
def test_answers_come_by_row_and_label_name_on_request(name):
    model, frame = fit(name, as_tags(Y)), pd.DataFrame(X, [f"r{row}" for row in range(len(X))])
    for method in "predict", "decision_function" if name == "svm" else "predict_proba":
        found = getattr(model, method)(frame, as_frame=True, **context(name))
        expected = getattr(plain(name), method)(X, **context(name))
        pd.testing.assert_frame_equal(found, pd.DataFrame(expected, frame.index, NAMES))


@every_estimator
def test_top_k_gives_the_highest_scores_and_keeps_known_labels(name):
    model, known = plain(name), partly(Y)
    scorer = model.decision_function if name == "svm" else model.predict_proba
    scores = scorer(X, known, **context(name))
    for k in 1, 3:
        found = model.predict(X, known=known, top_k=k, **context(name))
        for labels, given, score in zip(found, known, scores, strict=True):
            on = np.flatnonzero(given == 1).tolist()
            free = sorted(np.flatnonzero(np.isnan(given)), key=(-score).__getitem__)
            assert set(np.flatnonzero(labels)) == {*on, *free[: max(0, k - len(on))]}


@pytest.mark.parametrize(
    "options", [{"top_k": 0}, {"top_k": 5}, {"top_k": 1.5}, {"top_k": 1, "loss": "f1"}]
)
def test_a_senseless_top_k_is_refused(options):
    with pytest.raises(ValueError, match="top_k is"):
        plain("br").predict(X, **options)


@every_estimator
def test_a_row_that_overflows_is_named_by_every_method(name):
    # Small units make the scaled values infinite, whatever the weights are.
    model, huge = clone(ESTIMATORS[name]).fit(X / 100, Y, **context(name)), X / 100
    huge[7] = 3e38, -3e38, 3e38
    calls = [("predict", {}), ("predict", {"loss": "f1"}), ("predict", {"top_k": 1})]
    calls += [("score", {"y": Y}), ("log_prob", {"Y": Y}), ("decision_function", {})]
    if name == "chain":
        calls += [(method, {}) for method in ("mode", "marginals", "top_label_sets", "sample")]
    for method, options in [*calls, ("predict_proba", {})]:
        if hasattr(model, method) and (name == "chain" or "loss" not in options):
            with pytest.raises(ValueError, match="no answer for row 7"):
                getattr(model, method)(huge, **options, **context(name))


class Broken(eqx.Module):
    """Its first logit is −∞ where the first feature is large, and NaN where it is very small."""

    weights: jnp.ndarray

    def encode(self, X):
        code = X @ self.weights
        return code.at[:, 0].add(jnp.select([X[:, 0] > 50, X[:, 0] < -50], [-jnp.inf, jnp.nan]))

    def logit(self, code, label, y, parents):
        return code[label]


def test_an_infinite_logit_never_passes_as_an_answer():
    model = jmlcc.ClassifierChain([2, 0, 3, 1], conditional=Broken(jnp.zeros((3, 4)))).fit(X, Y)
    rows = X.copy()
    rows[5, 0] = -1000
    for inference in "exact", "greedy":
        with pytest.raises(ValueError, match="no answer for row 5"):
            model.set_params(inference=inference).predict(rows)
    rows[5, 0] = 1000
    chances = model.predict_proba(rows)[5]
    assert chances[0] < 1e-30 < chances[1:].max()


def test_tags_that_are_numbers_stay_tags_in_rows_of_one_length():
    numbers = [3, 5, 8, 13]
    model, pairs = fit("br", as_tags(Y, numbers)), Y.sum(1) == 2
    expected = (plain("br").predict(X) == Y).all(1)[pairs].mean()
    assert model.score(X[pairs], as_tags(Y[pairs], numbers)) == pytest.approx(expected)


def test_model_selection_works_on_tag_lists_given_a_splitter():
    X, Y = planted(n=512)
    tags, model, folds = as_tags(Y), ESTIMATORS["br"], KFold(2)
    expected = cross_val_predict(model, X, Y, cv=folds)
    assert cross_val_predict(model, X, tags, cv=folds).tolist() == as_tags(expected)
    right = (expected == Y).all(1)
    # The first fold's training rows lack this tag, and the second's never learn to give it.
    first = right.argmax()
    tags[first], right[first] = [*tags[first], "rare"], False
    assert cross_val_score(model, X, tags, cv=folds)[0] == pytest.approx(right[:256].mean())


@pytest.mark.parametrize("form", [as_tags, partly])
def test_a_search_works_on_tags_and_unknown_labels_given_a_splitter(form):
    X, Y = planted(n=512)
    search = GridSearchCV(ESTIMATORS["br"], {"penalty": [1e6, 1.0]}, cv=KFold(2))
    assert search.fit(X, form(Y)).best_params_ == {"penalty": 1.0}


def test_log_prob_on_a_table_can_be_given_known_labels():
    model, known = plain("chain"), partly(Y)
    expected = model.log_prob(X, Y) - model.marginals(X, known).log_evidence
    assert_allclose(model.log_prob(X, Y, known), expected, atol=1e-5)
