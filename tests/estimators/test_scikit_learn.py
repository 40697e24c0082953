import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import jmlcc
from tests.oracles import planted

ESTIMATORS = [
    jmlcc.AutoClassifier("low"),
    jmlcc.BinaryRelevance(),
    jmlcc.ClassifierChain(),
    jmlcc.ClassifierTree(),
    jmlcc.ChainEnsemble(),
    jmlcc.ChainMixture(),
]


# The checks use many shapes, and each compiles anew. So by default one estimator stands for all,
# whose handling of input is shared.
@parametrize_with_checks([jmlcc.ClassifierChain(penalty=1.0)])
def test_a_chain_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(ESTIMATORS)
def test_every_estimator_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_every_parameter_is_kept_as_given(estimator):
    given = {name: object() for name in estimator.get_params()}
    assert type(estimator)(**given).get_params() == given


def test_a_search_over_a_pipeline_prefers_the_sensible_penalty():
    pipeline = make_pipeline(StandardScaler(), jmlcc.ClassifierChain([0, 1, 2, 3]))
    search = GridSearchCV(pipeline, {"classifierchain__penalty": [1e6, 1.0]}, cv=2)
    assert search.fit(*planted(n=512)).best_params_ == {"classifierchain__penalty": 1.0}


@pytest.mark.parametrize("d", [2, 4])
def test_scorers_get_a_probability_for_each_label(d):
    X, Y = planted(n=512)
    model, Y = jmlcc.BinaryRelevance(penalty=1.0), Y[:, :d].astype(int)
    assert cross_val_score(model, X, Y, cv=2, scoring="roc_auc", error_score="raise").min() > 0.7
    assert np.shape(cross_val_predict(model, X, Y, cv=2, method="predict_proba")) == (512, d)
