import json

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

import jmlcc
from jmlcc.data import Dataset

random = np.random.default_rng(0)
X = random.normal(size=(90, 4))
a, b, c, d = (X + random.normal(size=X.shape) > -0.5).T
Y = np.column_stack([a & b & c, a, a & b, d]).astype(float)
# The first label has a parent on each of two levels.
RULES = jmlcc.Constraints(implies=[(0, 1), (0, 2), (2, 1)])
LEVELS = {1: [1, 3], 2: [2], 3: [0]}


def test_each_level_gets_scikit_learns_figures_on_its_labels():
    method = KNeighborsClassifier()
    found = jmlcc.evaluate({"near": method}, Dataset(X, Y, constraints=RULES), folds=KFold(2))
    expected = np.zeros((3, 2))
    for train, test in KFold(2).split(X):
        predicted = method.fit(X[train], Y[train]).predict(X[test])
        scores = np.column_stack([each[:, 1] for each in method.predict_proba(X[test])])
        for level, labels in LEVELS.items():
            truth = Y[test][:, labels].ravel()
            expected[level - 1, 0] += f1_score(truth, predicted[:, labels].ravel()) / 2
            expected[level - 1, 1] += average_precision_score(truth, scores[:, labels].ravel()) / 2
    table = found.by_level("near")
    assert table["labels"].to_dict() == {1: 2, 2: 1, 3: 1}
    np.testing.assert_allclose(table[["micro_f1", "micro_ap"]], expected)
    assert json.loads(json.dumps(found.to_dict()))["level_results"]["near"]["level"] == [1, 2, 3]


def test_one_estimators_hierarchy_serves_every_method():
    methods = {
        "ruled": jmlcc.BinaryRelevance(constraints=RULES, penalty=1.0),
        "near": KNeighborsClassifier(),
    }
    table = jmlcc.evaluate(methods, (X, Y), folds=2).by_level()
    assert list(table.index) == [(name, level) for name in methods for level in LEVELS]


def test_without_a_hierarchy_there_are_no_levels():
    with pytest.raises(ValueError, match="no hierarchy"):
        jmlcc.evaluate({"near": KNeighborsClassifier()}, (X, Y), folds=2).by_level()
