import json
from dataclasses import replace
from types import SimpleNamespace

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import jmlcc
from jmlcc.data import Dataset
from jmlcc.evaluation import IterativeStratification, evaluate
from tests.graphs import masked, planted_graph

random = np.random.default_rng(0)
X = random.normal(size=(60, 3))
Y = (X + random.normal(size=(60, 3)) > 0).astype(float)
RING = sparse.csr_array(np.roll(np.eye(60), 1, axis=0))
NUMBERED = Dataset(np.arange(60.0)[:, None], Y, graph=RING)
TREE = DecisionTreeClassifier(max_depth=2, random_state=0)


@pytest.fixture
def calls():
    return []


@pytest.fixture
def table_spy(calls):
    """Gives every label a probability of 0.75, proves no mode, and records what it is asked."""

    class TableSpy(BaseEstimator):
        def fit(self, X, Y, sample_weight=None):
            calls.append(("fit", X, Y, sample_weight))

        def predict(self, X, loss):
            calls.append(("predict", loss))
            return np.ones((len(X), 3))

        def mode(self, X):
            calls.append(("mode",))
            return SimpleNamespace(labels=np.ones((len(X), 3)), certified=np.zeros(len(X), bool))

        def marginals(self, X):
            calls.append(("marginals",))
            return SimpleNamespace(probabilities=np.full((len(X), 3), 0.75), exact=False)

        def log_prob(self, X, Y):
            return np.nansum(np.log(0.25 + Y / 2), axis=1)

    return TableSpy()


@pytest.fixture
def graph_spy(calls):
    class GraphSpy(BaseEstimator):
        def fit(self, X, Y, graph):
            calls.append(("fit", Y, graph))

        def predict(self, X, loss, graph, known):
            calls.append(("predict", known, graph))
            return np.nan_to_num(known)

    return GraphSpy()


@pytest.mark.parametrize("estimator", [TREE, OneVsRestClassifier(LinearSVC())], ids=["tree", "svm"])
def test_results_agree_with_cross_validate(estimator):
    scoring = {"exact_match": "accuracy", "micro_f1": "f1_micro", "macro_auc": "roc_auc"}
    folds = IterativeStratification(3, random_state=4)
    expected = cross_validate(estimator, X, Y, cv=folds, scoring=scoring)
    results = evaluate({"theirs": estimator}, (X, Y), folds=3, seed=4).results["theirs"]
    for metric in scoring:
        assert results[metric] == pytest.approx(expected[f"test_{metric}"])
    assert results["cll_loss"] == [None] * 3


def test_a_foreign_estimator_is_given_numbers_and_known_labels():
    frame = pd.DataFrame({"key": np.where(Y[:, 0], "C", "G"), "gap": np.nan})
    tags = [None, *({"major"} if row else {"minor"} for row in Y[1:, 0])]
    found = evaluate({"linear": OneVsRestClassifier(LogisticRegression())}, (frame, tags), folds=2)
    assert found.results["linear"]["exact_match"] == [1, 1]


@pytest.mark.parametrize("labels", [Y[:, :1], np.column_stack([Y[:, 0], np.ones(60)])])
def test_a_single_label_or_a_constant_one_gets_the_right_probabilities(labels):
    results = evaluate({"tree": TREE}, (Y, labels), folds=2).results["tree"]
    assert results["macro_auc"] == results["macro_ap"] == [1, 1]


@pytest.mark.parametrize(
    ("loss", "decisions"), [("subset", [("mode",)]), ("hamming", []), ("f1", [("predict", "f1")])]
)
def test_nothing_is_computed_twice(table_spy, calls, loss, decisions):
    found = evaluate({"spy": table_spy}, (X, Y), test=(X[:7], Y[:7]), loss=loss)
    assert calls[1:] == [("marginals",), *decisions]
    assert found.results["spy"]["hamming_loss"] == pytest.approx([1 - Y[:7].mean()])


def test_approximations_and_the_log_loss_are_reported(table_spy):
    found = evaluate({"spy": table_spy}, (X, Y), folds=KFold(2))
    assert (found.uncertified, found.sampled) == ({"spy": [30, 30]}, {"spy": [True, True]})
    expected = [-np.log(np.where(half, 0.75, 0.25)).sum() for half in (Y[:30], Y[30:])]
    assert json.loads(json.dumps(found.to_dict()))["results"]["spy"]["cll_loss"] == pytest.approx(
        expected
    )
    summary = found.summary().loc["spy", "cll_loss"]
    assert list(summary) == pytest.approx([np.mean(expected), np.std(expected, ddof=1)])


def test_the_given_split_trains_on_the_leading_rows_with_their_weights(table_spy, calls):
    data = Dataset(X, Y, sample_weight=np.arange(60.0), n_train=45)
    assert evaluate({"spy": table_spy}, data, folds="given").test_sizes == [15]
    assert_array_equal(calls[0][1], X[:45])
    assert_array_equal(calls[0][3], np.arange(45))


def test_test_columns_are_matched_by_name():
    train = Dataset(X, Y, list("abc"), list("xyz"))
    backwards = Dataset(X[:, ::-1], Y[:, ::-1], list("cba"), list("zyx"))
    same, matched = (evaluate({"tree": TREE}, train, test=test) for test in (train, backwards))
    assert matched.results == same.results


def test_hidden_labels_neither_reach_an_estimator_nor_move_the_folds(graph_spy, calls):
    evaluate({"spy": graph_spy}, NUMBERED, folds=3)
    first = [call[1] for call in calls]
    hidden = np.isnan(first[0])
    assert hidden.all(axis=1).sum() == 20
    assert all(call[2] is RING for call in calls)

    calls.clear()
    evaluate({"spy": graph_spy}, replace(NUMBERED, Y=np.where(hidden, 1 - Y, Y)), folds=3)
    assert_array_equal([call[1] for call in calls[:2]], first[:2])
    assert_array_equal(np.isnan([call[1] for call in calls]), np.isnan(first))


def test_a_labelled_share_is_the_same_nodes_for_every_method(table_spy, graph_spy, calls):
    found = evaluate({"table": table_spy, "graph": graph_spy}, NUMBERED, labelled=0.1)
    fits = [call[1] for call in calls if call[0] == "fit"]
    rows = [features.ravel() for features in fits[::2]]
    assert_array_equal(rows, [np.flatnonzero(~np.isnan(labels[:, 0])) for labels in fits[1::2]])
    assert sorted(np.concatenate(rows)) == list(range(60))
    assert found.test_sizes == [54] * 10


def test_a_graph_without_features_gives_a_foreign_estimator_the_base_rates():
    data = Dataset(np.empty((60, 0)), Y, graph=RING)
    assert evaluate({"tree": TREE}, data, folds=2).results["tree"]["macro_auc"] == [0.5, 0.5]


def test_progress_is_reported_after_each_fit():
    seen = []
    evaluate({"a": TREE, "b": TREE}, (X, Y), folds=2, progress=lambda *step: seen.append(step))
    assert seen == [("a", 0), ("b", 0), ("a", 1), ("b", 1)]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X[1:], Y), {}, "X has 59 rows, but Y has 60"),
        ((X, Y), {"folds": 1}, "into 1 folds"),
        ((X, Y), {"folds": "given"}, "two files"),
        ((X, Y), {"labelled": 10}, "between 0 and 1"),
        ((X, Y), {"loss": "zero-one"}, "zero-one"),
    ],
)
def test_bad_arguments_are_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate({"tree": TREE}, data, **options)


def test_a_graph_is_taken_in_the_forms_that_fit_takes():
    features, labels, A = planted_graph(2)
    known, _ = masked(labels, 0.2)
    methods = {"ica": jmlcc.CollectiveClassifier.paper("ml-ica"), "tree": TREE}
    expected = evaluate(methods, Dataset(features, known, graph=A), folds=2).results
    assert min(expected["ica"]["exact_match"]) > 0.8
    ids = np.array([f"n{row}" for row in range(len(labels))])
    edges = pd.DataFrame(ids[np.argwhere(A.toarray())], columns=["target", "source"])
    by_name = pd.DataFrame(known, ids).dropna().sort_index()
    for data, graph in [
        ((features, known), A),
        ((pd.DataFrame(features, ids), by_name), edges),
        (Dataset(features, known, ids=ids.tolist()), edges),
    ]:
        assert evaluate(methods, data, graph=graph, folds=2).results == expected

    network = nx.from_scipy_sparse_array(A)
    nx.set_edge_attributes(network, "cites", "kind")
    nx.set_node_attributes(network, pd.DataFrame(known).dropna().to_dict("index"), "topics")
    alone = evaluate(methods, Dataset(features[:, :0], known, graph=A), folds=2).results
    methods["ica"].set_params(edge_type="kind")
    assert evaluate(methods, (None, "topics"), graph=network, folds=2).results == alone


@pytest.mark.parametrize("form", [lambda a, b: {"a": a, "b": b}, lambda a, b: (a, b)])
def test_each_array_of_a_pytree_is_split_by_rows(form):
    class FirstColumns(BaseEstimator):
        encoder = len

        def fit(self, X, Y):
            assert_array_equal(jax.tree.leaves(X)[0], Y)

        def predict(self, X, loss):
            first, second = jax.tree.leaves(X)
            assert_array_equal(second[:, 0, 0], first[:, 0])
            return first

    tree = form(Y, np.tile(Y[:, :1, None], (1, 2, 2)))
    for options in {"folds": 3}, {"folds": KFold(2)}, {"test": (tree, Y)}:
        found = evaluate({"it": FirstColumns()}, (tree, Y), **options)
        assert set(found.results["it"]["exact_match"]) == {1}


def test_a_chain_may_name_its_order():
    labels = pd.DataFrame(Y, columns=list("abc"))
    named, placed = (
        evaluate({"it": jmlcc.ClassifierChain(order, penalty=1.0)}, (X, labels), folds=2).results
        for order in (list("cab"), [2, 0, 1])
    )
    assert named == placed


def test_a_collective_method_needs_a_graph(graph_spy):
    with pytest.raises(ValueError, match="spy needs a graph"):
        evaluate({"spy": graph_spy}, (X, Y))


@pytest.mark.parametrize("loss", ["f1", "micro_f1"])
@pytest.mark.parametrize("wrapping", ["pipeline", "search", "both"])
def test_a_wrapped_chain_gets_the_loss_the_rules_and_the_weights(wrapping, loss):
    labels = np.column_stack([Y[:, 0] * Y[:, 1], Y[:, 1], Y[:, 2] * Y[:, 0]])
    rules = jmlcc.Constraints(implies=[(0, 1)])
    data = Dataset(X, labels, sample_weight=1.0 + Y[:, 2], constraints=rules)
    chain = jmlcc.ClassifierChain(penalty=5.0, tune_thresholds=loss == "micro_f1")
    select = FunctionTransformer(lambda X: X[:, :3])
    pipeline = Pipeline([("select", select), ("chain", chain)])
    wrapped = {
        "pipeline": pipeline,
        "search": GridSearchCV(chain, {"penalty": [5.0]}, cv=2),
        "both": GridSearchCV(pipeline, {"chain__penalty": [5.0]}, cv=2),
    }[wrapping]
    wider = data if wrapping == "search" else replace(data, X=np.hstack([X, labels]))
    found = evaluate({"bare": chain}, data, folds=2, loss=loss).results
    found |= evaluate({"wrapped": wrapped}, wider, folds=2, loss=loss).results
    for metric in "instance_f1", "cll_loss":
        assert found["wrapped"][metric] == pytest.approx(found["bare"][metric], rel=1e-3)
    modes = evaluate({"bare": chain}, data, folds=2).results
    assert modes["bare"]["instance_f1"] != found["bare"]["instance_f1"]


def test_a_foreign_estimator_without_a_loss_has_its_log_prob_scored():
    class Coins(BaseEstimator):
        def fit(self, X, Y):
            return self

        def predict(self, X):
            return np.ones((len(X), 3))

        def log_prob(self, X, Y):
            return np.log(np.array([0.25, 0.75])[Y]).sum(axis=1)

    found = evaluate({"coins": Coins()}, (X, Y), test=(X[:7], Y[:7])).results["coins"]
    assert found["cll_loss"] == [pytest.approx(-np.log(0.25 + Y[:7] / 2).sum())]
    partly_known = np.where(np.eye(7, 3), np.nan, Y[:7])
    found = evaluate({"coins": Coins()}, (X, Y), test=(X[:7], partly_known)).results["coins"]
    assert found["cll_loss"] == [None]


@pytest.mark.parametrize("asks_for_known", [True, False])
def test_a_foreign_estimator_without_a_loss_gets_the_graph(asks_for_known):
    class Remembers(BaseEstimator):
        def fit(self, X, Y, graph):
            self.known = Y

        def predict(self, X, graph):
            return (graph @ np.nan_to_num(self.known) > 0).astype(int)

    class Asks(Remembers):
        def predict(self, X, graph, known):
            return (graph @ np.nan_to_num(known) > 0).astype(int)

    twins = sparse.csr_array(np.roll(np.eye(60), 30, axis=0))
    data = Dataset(X, np.vstack([Y[:30], Y[:30]]), graph=twins)
    method = Asks() if asks_for_known else Remembers()
    assert evaluate({"it": method}, data, folds=KFold(2)).results["it"]["exact_match"] == [1, 1]


def test_a_row_that_breaks_a_rule_is_refused_by_its_own_number():
    labels = np.column_stack([Y[:, 0] * Y[:, 1], Y[:, 1]])
    labels[41] = 1, 0
    data = Dataset(X, labels, constraints=jmlcc.Constraints(implies=[(0, 1)]))
    with pytest.raises(ValueError, match="row 41 breaks the rule"):
        evaluate({"chain": jmlcc.ClassifierChain()}, data)


TEXTS = [" ".join(np.array(["red", "green", "blue", "grey"])[np.r_[x > 0, True]]) for x in X]
MIXED = pd.DataFrame({"size": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", "down"), "text": TEXTS})
REGRESSIONS = OneVsRestClassifier(LogisticRegression())


@pytest.mark.parametrize("last", [REGRESSIONS, jmlcc.BinaryRelevance(penalty=1.0)])
@pytest.mark.parametrize(
    ("first", "features"),
    [
        (TfidfVectorizer(), TEXTS),
        (make_union(CountVectorizer(), TfidfVectorizer(analyzer="char")), pd.Series(TEXTS)),
        (make_column_transformer((OneHotEncoder(), ["kind"]), (CountVectorizer(), "text")), MIXED),
        (OneHotEncoder(), MIXED[["kind"]]),
        (SimpleImputer(strategy="constant", fill_value=9), np.where(X > 1, np.nan, X)),
    ],
    ids=["vectorizer", "union", "columns", "one-hot", "imputer"],
)
def test_a_pipeline_that_encodes_the_features_itself_gets_them_as_they_are(first, features, last):
    pipeline = make_pipeline(first, last)
    expected = cross_validate(pipeline, features, Y, cv=KFold(2), scoring="average_precision")
    methods = {"plain": pipeline, "search": GridSearchCV(pipeline, {}, cv=2)}
    for values in evaluate(methods, (features, Y), folds=KFold(2)).results.values():
        assert values["macro_ap"] == pytest.approx(expected["test_score"])


def test_any_other_pipeline_is_given_numbers_and_a_vectorizer_needs_its_column():
    scaled = make_pipeline(SimpleImputer(), StandardScaler(with_mean=False), REGRESSIONS)
    assert evaluate({"it": scaled}, (MIXED, Y), folds=2).by_fold("macro_auc")["it"].min() > 0.6
    with pytest.raises(ValueError, match="reads one column of text"):
        evaluate({"it": make_pipeline(TfidfVectorizer(), REGRESSIONS)}, (MIXED, Y), folds=2)
