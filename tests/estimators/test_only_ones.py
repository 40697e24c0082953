"""Labels that are all 1 or unknown cannot be fitted, but may well be asked about."""

import numpy as np
import pandas as pd
import pytest

import jmlcc

X = np.random.default_rng(0).normal(size=(120, 2))
Y = (X > 0).astype(float)
ONES = np.where(Y == 1, 1, np.nan)
REFUSAL = "Every label is 1 or unknown"


def model(**settings):
    return jmlcc.BinaryRelevance(penalty=0.1, **settings)


@pytest.mark.parametrize(
    "labels", [ONES, pd.DataFrame(ONES, columns=["a", "b"]), [["a"], None] * 60]
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_only_ones_and_unknowns_are_refused(labels, method):
    with pytest.raises(ValueError, match=f"{REFUSAL}.*Write 0"):
        getattr(model(), method)(X, labels)


def test_they_are_refused_on_a_graph_and_in_an_evaluation():
    with pytest.raises(ValueError, match=REFUSAL):
        jmlcc.CollectiveClassifier().fit(X, ONES, graph=[(0, 1), (1, 2)])
    with pytest.raises(ValueError, match=REFUSAL):
        jmlcc.evaluate({"br": model()}, (X, ONES), folds=2)


def test_they_may_be_known_scored_or_a_later_batch():
    fitted = model().fit(X, Y)
    assert (fitted.predict(X, known=ONES) >= Y).all()
    assert np.exp(fitted.log_prob(X, ONES)).mean() > 0.8
    assert fitted.partial_fit(X[:3], np.where(Y[:3] == 1, 1, np.nan)).score(X, Y) > 0.9


def test_labels_that_are_known_to_be_on_every_row_are_fitted():
    assert model().fit(X, np.ones((len(X), 2))).predict(X).all()


def test_a_group_supplies_the_zeros():
    truth = np.column_stack([Y[:, 0], 1 - Y[:, 0]])
    fitted = model(constraints=jmlcc.Constraints(exactly_one=[[0, 1]]))
    assert fitted.fit(X, np.where(truth == 1, 1, np.nan)).score(X, truth) > 0.9
