"""Folds by group, by time and from a list, and the figures of each label."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics as theirs
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from jmlcc.data import Dataset
from jmlcc.evaluation import Evaluation, evaluate

random = np.random.default_rng(0)
GROUP = random.permutation(np.repeat(np.arange(40), 5))
# A group's rows look alike and share their labels, but nothing carries over to another group.
X = random.normal(size=(40, 4))[GROUP] + 0.05 * random.normal(size=(200, 4))
Y = (random.random((40, 3)) < 0.5)[GROUP].astype(float)
ROW = np.arange(200.0)[:, None]
NEAREST = {"nearest": KNeighborsClassifier(1)}


def folds_seen(data, **options):
    """The rows that each fold trains on, the groups that `fit` gets, and the rows it tests on."""
    calls = []

    class Spy(BaseEstimator):
        def fit(self, X, Y, groups=None):
            assert X.shape[1] == 1
            calls.append([np.asarray(X, int)[:, 0], groups])

        def predict(self, X, loss):
            calls[-1].append(np.asarray(X, int)[:, 0])
            return np.zeros((len(X), 3))

    evaluate({"spy": Spy()}, data, **options)
    return calls


def test_a_planted_group_effect_inflates_plain_folds_and_not_folds_by_group():
    plain, grouped = (
        evaluate(NEAREST, (X, Y), folds=5, groups=groups).by_fold("exact_match").mean().item()
        for groups in (None, GROUP)
    )
    assert plain > 0.95
    assert grouped < 0.25  # Chance is 1/8.


@pytest.mark.parametrize("graph", [None, sparse.eye_array(200, k=1, format="csr")])
@pytest.mark.parametrize("options", [{"folds": 4}, {"labelled": 0.25}, {"folds": GroupKFold(3)}])
def test_groups_stay_apart_and_reach_fit(graph, options):
    names = [f"patient {group}" for group in GROUP]
    for train, groups, test in folds_seen(Dataset(ROW, Y, graph=graph), groups=names, **options):
        assert not set(GROUP[train]) & set(GROUP[test])
        assert len(train) + len(test) == 200
        assert_array_equal(groups[:, None] == groups, GROUP[train, None] == GROUP[train])


def test_a_search_of_scikit_learn_gets_the_groups_that_its_splitter_needs():
    search = GridSearchCV(NEAREST["nearest"], {"n_neighbors": [1, 3]}, cv=GroupKFold(2))
    found = evaluate({"search": search}, (X, Y), folds=2, groups=GROUP)
    assert max(found.results["search"]["exact_match"]) < 0.3


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, sparse.csr_array])
def test_a_named_column_gives_the_groups_and_is_no_feature(form):
    frame = pd.DataFrame({"patient": GROUP, "row": ROW[:, 0]})
    data = Dataset(form(frame), Y, ["patient", "row"])
    by_name = evaluate(NEAREST, data, folds=2, groups="patient")
    assert by_name.results == evaluate(NEAREST, (form(ROW), Y), folds=2, groups=GROUP).results


def test_folds_that_part_a_group_are_refused():
    with pytest.raises(ValueError, match="rows of the same group, for 2 groups"):
        evaluate(NEAREST, (X[:4], Y[:4]), folds=[([0, 1], [2, 3])], groups=list("abab"))


DAYS = pd.Timestamp("2024-03-01") + pd.to_timedelta(GROUP, "D")


@pytest.mark.parametrize("time", [GROUP, GROUP.astype(str), DAYS, DAYS.astype(str).tolist()])
def test_folds_by_time_predict_each_period_from_all_before_it(time):
    folds = folds_seen((pd.DataFrame({"row": ROW[:, 0], "day": time}), Y), folds=3, time="day")
    assert len(folds) == 3
    for start, (train, _, test) in zip((10, 20, 30), folds, strict=True):
        assert_array_equal(train, np.flatnonzero(start > GROUP))
        assert_array_equal(test, np.flatnonzero((start <= GROUP) & (start + 10 > GROUP)))


def test_one_busy_day_leaves_no_period_empty():
    folds = folds_seen((ROW, Y), folds=3, time=np.minimum(np.arange(200), 3))
    assert [len(test) for _, _, test in folds] == [1, 1, 197]


def test_a_list_of_splits_is_used_as_it_is():
    pairs = list(KFold(3).split(X))
    masks = [[np.isin(np.arange(200), rows) for rows in pair] for pair in pairs]
    expected = evaluate(NEAREST, (X, Y), folds=KFold(3)).results
    for folds in pairs, iter(pairs), masks:
        assert evaluate(NEAREST, (X, Y), folds=folds).results == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": [([0, 1], [1, 2])]}, "both trains and tests on row 1"),
        ({"folds": [([0], [200])]}, "from 0 to 199"),
        ({"folds": [([0], [])]}, "neither empty"),
        ({"folds": GROUP}, "must be a pair"),
        ({"folds": []}, "no splits"),
        ({"groups": GROUP[1:]}, "each of the 200 rows"),
        ({"groups": [None, *GROUP[1:]]}, "Row 0 has no group"),
        ({"groups": GROUP % 3}, "3 groups into 10 folds"),
        ({"groups": "patient"}, 'no column "patient"'),
        ({"time": ["3/4/2024"] * 200}, "neither a number nor a date"),
        ({"time": GROUP % 3}, "below the 3 distinct times"),
        ({"time": GROUP, "labelled": 0.5}, "neither test data nor"),
    ],
)
def test_bad_splits_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(NEAREST, (X, Y), **options)


def test_figures_by_label_agree_with_scikit_learn_and_name_what_is_never_predicted():
    labels = pd.DataFrame({"a": Y[:, 0], "b": X[:, 0] > 0, "rare": ROW[:, 0] % 50 == 0}).astype(int)
    model, folds = KNeighborsClassifier(9), KFold(2)
    found = evaluate({"knn": model}, (X, labels), folds=folds)
    predicted = cross_val_predict(model, X, labels, cv=folds)
    expected = theirs.precision_recall_fscore_support(labels, predicted, zero_division=0)
    table = found.by_label("knn")
    assert_allclose(table[["precision", "recall", "f1", "rows"]].T, expected)
    assert table["predicted"].tolist() == predicted.sum(0).tolist()
    for column in "ap", "auc":
        assert table[column].mean() == pytest.approx(found.by_fold(f"macro_{column}").mean().item())
    assert found.notes() == ['knn never predicts 1 label of 3: "rare".']
    again = Evaluation(**json.loads(json.dumps(found.to_dict(), allow_nan=False)))
    pd.testing.assert_frame_equal(again.by_label().loc["knn"], table)
