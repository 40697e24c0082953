"""Any two features work together: each case finds the planted truth, or is refused as listed."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import average_precision_score

import jmlcc
from jmlcc.cli import main
from tests.grid import files, planted
from tests.grid.cases import EVERY_CASE, QUICK, REFUSALS, REFUSED, SLOW, VALUES
from tests.grid.planted import HELD_OUT, TEST, TRAIN

ALL = np.arange(planted.N)
NEAR = 0.9
"""The least exact match with the planted truth. Without the inputs it would be about 0.17."""


class Trial:
    """A case's estimator and data. On a graph each call has all nodes, and hides some labels."""

    def __init__(self, case):
        self.case = case
        self.estimator = planted.estimator_for(case)
        self.on_graph = case.estimator == "collective" or case.inputs == "graph"
        self.graph = {"graph": planted.graph(case.inputs)} if self.on_graph else {}
        self.truth = planted.columns(case.labels)
        self.names = list(range(4)) if case.labels == "binary" else list(self.truth)

    def data(self, rows):
        X = planted.inputs(self.case.inputs, ALL if self.on_graph else rows)
        index = X.index if isinstance(X, pd.DataFrame) else None
        if not self.on_graph:
            return X, planted.labels(self.case.labels, rows, index)
        y = planted.labels(self.case.labels, ALL, index)
        is_given = np.isin(ALL, rows)
        if isinstance(y, list):
            return X, [tags if given else None for tags, given in zip(y, is_given, strict=True)]
        if isinstance(y, pd.DataFrame):
            return X, y.where(np.broadcast_to(is_given[:, None], y.shape))
        return X, np.where(is_given[:, None], y, np.nan)

    def context(self):
        return {"known": self.data(TRAIN)[1], **self.graph} if self.on_graph else {}

    def fitted(self):
        return self.estimator.fit(*self.data(TRAIN), **self.graph)

    def ask(self, method, **options):
        """A method's answer for the test rows."""
        answer = np.asarray(method(self.data(TEST)[0], **self.context(), **options))
        return answer[TEST] if self.on_graph else answer

    def scores(self, model):
        if self.case.conditional == "svm":
            return expit(self.ask(model.decision_function))
        return self.ask(model.predict_proba)

    def check(self, model):
        """Both the predictions and the probabilities are near the truth."""
        assert (model.label_names_ or self.names) == self.names
        X, y = self.data(TEST)
        assert model.score(X, y, **self.context()) >= NEAR
        scores = self.scores(model)
        assert ((scores > 0.5) == self.truth.iloc[TEST]).mean(axis=None) >= NEAR
        if self.case.conditional != "svm":
            assert abs(scores - self.truth.iloc[TEST]).mean(axis=None) < 0.15
            if self.case.labels == "rules":
                assert (scores[:, 2] + scores[:, 3] <= scores[:, 0] + 1e-4).all()
            if self.case.labels == "classes":
                assert_allclose(scores[:, 1:].sum(1), 1, atol=1e-4)
        return scores


def load(trial):
    model = trial.fitted()
    model.save("model.jmlcc")
    loaded = jmlcc.load("model.jmlcc", like=planted.estimator_for(trial.case))
    assert_allclose(trial.check(loaded), trial.scores(model), atol=1e-5)


def partial_fit(trial):
    """The first rows have no dog, so the truth is out of reach without the later ones."""
    has_dog = planted.columns("rules", mistakes=True)["dog"].to_numpy()[TRAIN] == 1
    first = TRAIN[~has_dog][:128]
    declared = {"classes": trial.names} if trial.case.labels == "tags" else {}
    for rows in first, np.setdiff1d(TRAIN, first):
        trial.estimator.partial_fit(*trial.data(rows), **trial.graph, **declared)
    trial.check(trial.estimator)


def calibrate(trial):
    calibrate = trial.estimator.calibrate
    trial.check(trial.fitted())
    model = calibrate(*trial.data(HELD_OUT), **trial.context())
    X, y = trial.data(TEST)
    sets = model.prediction_sets(X, 0.9, **trial.context())
    rows = TEST if trial.on_graph else slice(None)
    assert sets.covers(y)[rows].mean() >= NEAR
    assert sets.sizes[rows].mean() < 1.5


def explain(trial):
    """The planted clue leads the explanations of `big`, whose terms add up."""
    model = trial.fitted()
    place = list(trial.truth).index("big")
    scores = trial.check(model)[:, place]
    picked = np.flatnonzero(planted.BIG[TEST])[:3]
    X = trial.data(TEST)[0]
    rows = TEST[picked] if trial.on_graph else picked
    names = list(X.index[rows]) if isinstance(X, pd.DataFrame) else rows.tolist()
    why = model.explain(X, **trial.context(), rows=names, labels=[trial.names[place]])

    totals = why.groupby("row")["contribution"].sum()[names]
    # Exact terms are given the other labels, which say nothing of this one.
    tolerance = 0.15 if why.attrs["method"] == "exact" else 2e-3
    assert_allclose(expit(totals), scores[picked], atol=tolerance)
    terms = why.query("kind not in ['baseline', 'interaction', 'empty set']")
    clue = {
        "dense": "column 0$",
        "sparse": "column 0$",
        "frame": "grams",
        "text": "text: big",
        "frozen": r"text: \d",
        "graph": "node|neighbours",
    }
    leading = terms.loc[terms.groupby("row")["contribution"].idxmax(), "term"]
    assert leading.str.match(clue[trial.case.inputs]).all()


def audit(trial):
    X, y = trial.data(TRAIN)
    # Two folds save time. The automatic model's trees would learn the mistakes of so few rows.
    folds = 5 if trial.case.estimator == "auto" else 2
    found = jmlcc.audit(trial.estimator, X, y, folds=folds, **trial.graph)
    rows = pd.Index(planted.NAMES if isinstance(X, pd.DataFrame) else ALL).get_indexer(found["row"])
    labels = pd.Index(trial.names).get_indexer(found["label"])
    is_wrong = found["given"] != trial.truth.to_numpy()[rows, labels]
    assert set(rows[is_wrong]) == set(planted.WRONG)
    assert average_precision_score(is_wrong, found["probability"]) > 0.7


def evaluate(trial):
    rows = ALL if trial.on_graph else TRAIN
    result = jmlcc.evaluate({"it": trial.estimator}, trial.data(rows), folds=2, **trial.graph)
    assert not result.failures
    share_wrong = len(planted.WRONG) / len(rows)
    assert result.by_fold("exact_match")["it"].mean() >= NEAR - share_wrong


def command(trial):
    for line in files.commands(trial.case):
        try:
            main(line.split())
        except SystemExit as stop:
            if stop.code:
                raise
    found = pd.read_csv("out.csv", index_col="name").loc[planted.NAMES[TEST]]
    truth = trial.truth.iloc[TEST]
    if trial.case.labels == "tags":
        predicted = found["tags"].fillna("").str.get_dummies("|")
    else:
        predicted = pd.get_dummies(found, columns=found.filter(["kind"]).columns, prefix_sep="=")
    assert (predicted[truth.columns].to_numpy() == truth).all(axis=1).mean() >= NEAR


USES = {
    use.__name__: use for use in (load, partial_fit, calibrate, explain, audit, evaluate, command)
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "case", [*QUICK, *(pytest.param(case, marks=pytest.mark.slow) for case in SLOW)], ids=str
)
def test_a_case_finds_the_planted_truth(case):
    USES[case.use](Trial(case))


@pytest.mark.parametrize("case", REFUSED, ids=str)
def test_a_case_is_refused_as_listed(case):
    errors = tuple(each.error for each in case.refusals)
    with pytest.raises(errors, match="|".join(each.message for each in case.refusals)):
        USES[case.use](Trial(case))


def test_every_pair_is_in_a_case_that_works_unless_none_can():
    def pairs_of(cases):
        return set().union(*(case.pairs() for case in cases))

    every_pair = {
        ((first, one), (second, other))
        for first, second in itertools.combinations(range(len(VALUES)), 2)
        for one in VALUES[first].split()
        for other in VALUES[second].split()
    }
    assert not any(case.refusals for case in QUICK + SLOW)
    assert pairs_of(QUICK + SLOW) == pairs_of(case for case in EVERY_CASE if not case.refusals)
    assert pairs_of(QUICK + SLOW + REFUSED) == every_pair
    assert {each for case in REFUSED for each in case.refusals} == set(REFUSALS)
