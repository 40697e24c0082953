"""No estimator's answer breaks a rule, and columns of classes come back as columns."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import jmlcc
from jmlcc import Constraints
from tests.estimators.grid import ESTIMATORS
from tests.oracles import hide, label_sets, obeys

RULES = Constraints([(3, 4), (5, 4), (4, 1)], at_most_one=[[3, 5]], exactly_one=[[0, 1, 2]])
MORE = {
    "svm": jmlcc.BinaryRelevance(conditional="svm"),
    "greedy": jmlcc.ClassifierChain(inference="greedy"),
    "anneal": jmlcc.ClassifierChain(inference="anneal"),
    "forest": jmlcc.ClassifierChain(conditional="forest"),
    "mlp": jmlcc.ClassifierChain("random", conditional="mlp"),
}


def rows(n=200, seed=0):
    """Weak features, so that a label on its own would often break a rule."""
    random, sets = np.random.default_rng(seed), label_sets(6)
    sets, X = sets[obeys(RULES, sets)], random.normal(size=(n, 4))
    scores = X @ np.random.default_rng(1).normal(size=(4, len(sets))) / 2
    return X, sets[(scores + random.gumbel(size=scores.shape)).argmax(1)]


def check_answers(model, X, known, **context):
    asked = {"known": known, **context}
    answers = [model.predict(X, loss, **asked) for loss in ("subset", "hamming", "f1")]
    if hasattr(model, "thresholds_"):
        answers += [model.predict(X, loss, **asked) for loss in ("micro_f1", "macro_f1")]
    if hasattr(model, "mode"):
        answers.append(model.predict(X, "hamming", costs=(1, 9), **asked))
    if hasattr(model, "sample"):
        answers += [
            *model.sample(X, 5, **asked),
            *model.top_label_sets(X, 9, **asked).labels.swapaxes(0, 1),
        ]
    assert obeys(RULES, answers).all()
    assert known is None or not (np.array(answers) == 1 - known).any()


@pytest.mark.parametrize("name", ESTIMATORS | MORE)
def test_no_answer_breaks_a_rule(name, tmp_path):
    (X, Y), (fresh, truth) = rows(), rows(40, seed=2)
    model = clone((ESTIMATORS | MORE)[name]).set_params(constraints=RULES)
    if name in ("br", "pcc"):
        model.tune_thresholds = True
    model.fit(X, hide(Y, 0.1)).save(tmp_path / "model")
    model = jmlcc.load(tmp_path / "model")
    for known in None, hide(truth, 0.8):
        check_answers(model, fresh, known)
    if name != "svm":
        chances = np.exp(model.log_prob(np.tile(fresh[:1], (64, 1)), label_sets(6)))
        assert ((chances > 0) == obeys(RULES, label_sets(6))).all()
        assert chances.sum() == pytest.approx(1, abs=1e-4)


GRAPH_MODELS = {
    "default": jmlcc.CollectiveClassifier(tune_thresholds=True),
    "icml": jmlcc.CollectiveClassifier.paper("icml"),
    "gibbs": jmlcc.CollectiveClassifier(update="gibbs", n_sweeps=20),
    "joint rounds": jmlcc.CollectiveClassifier(update="synchronous", local="chain"),
    "auto": jmlcc.CollectiveClassifier(local=jmlcc.AutoClassifier("low")),
}


@pytest.mark.parametrize("name", GRAPH_MODELS)
def test_no_answer_on_a_graph_breaks_a_rule(name):
    X, Y = rows()
    graph = scipy.sparse.random_array((200, 200), density=0.02, random_state=0)
    known = np.where(np.arange(200)[:, None] < 120, Y, hide(Y, 0.9))
    model = clone(GRAPH_MODELS[name]).set_params(constraints=RULES).fit(X, known, graph=graph)
    check_answers(model, X, known, graph=graph)
    assert obeys(RULES, model.infer(X, known, graph=graph).labels).all()


def test_a_hierarchy_fits_each_label_on_the_rows_with_its_parent():
    X, Y = rows()
    rules = Constraints([(3, 4)])
    found = jmlcc.fit(jmlcc.structures.independent(6), X, Y, constraints=rules)[0].conditional
    oracle = LogisticRegression(tol=1e-8).fit(X[Y[:, 4] == 1], Y[Y[:, 4] == 1, 3])
    np.testing.assert_allclose(found.weights[3], oracle.coef_[0], atol=5e-3)


def test_rows_that_break_a_rule_are_refused_by_name():
    X, Y = rows()
    Y, rules = pd.DataFrame(Y, columns=list("abcdef")), Constraints([("d", "e")])
    model = jmlcc.BinaryRelevance(constraints=rules).fit(X, Y)
    Y.loc[7, ["d", "e"]] = 1, 0
    for call in (lambda: clone(model).fit(X, Y), lambda: model.predict(X, known=Y)):
        with pytest.raises(ValueError, match='row 7 breaks the rule that "d" implies "e"'):
            call()


def with_classes(n=300):
    X = np.random.default_rng(0).normal(size=(n, 3))
    colour = pd.Categorical.from_codes(X.argmax(1), ["red", "green", "blue"])
    size = pd.Categorical.from_codes(np.digitize(X[:, 0], [-0.5, 0.5]), [0, 1, 2])
    return X, pd.DataFrame({"colour": colour, "big": (X[:, 1] > 0).astype(int), "size": size})


@pytest.mark.parametrize("name", ["pcc", "auto"])
def test_a_column_of_classes_comes_back_as_one(name, tmp_path):
    X, y = with_classes()
    gaps = y.copy()
    gaps.loc[:20, "colour"] = np.nan
    clone(ESTIMATORS[name]).fit(X[:200], gaps[:200]).save(tmp_path / "model")
    model, truth = jmlcc.load(tmp_path / "model"), y[200:].reset_index(drop=True)
    found = model.predict(X[200:])
    assert found.dtypes["colour"] == y.dtypes["colour"]
    assert list(found) == list(y)
    assert (found == truth).all(axis="columns").mean() == model.score(X[200:], truth) > 0.8
    chances = model.predict_proba(X[200:], as_frame=True)
    np.testing.assert_allclose(chances.filter(like="colour").sum(axis="columns"), 1, atol=1e-5)
    assert (model.predict(X[200:], known=truth[["size"]])["size"] == truth["size"]).all()


def test_classes_that_are_not_declared_are_refused():
    X, y = with_classes()
    with pytest.raises(ValueError, match="size"):
        jmlcc.ClassifierChain().fit(X, y.astype({"size": int}))
