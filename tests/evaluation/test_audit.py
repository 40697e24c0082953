import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import jmlcc
from jmlcc.evaluation._noise import fit_flips
from tests.graphs import masked, noisy_graph
from tests.oracles import hide


def noisy(n=800):
    """The features foretell two labels well, and the third only through the fourth, its twin."""
    random = np.random.default_rng(0)
    X, twin = random.normal(size=(n, 3)), random.random(n) < 0.5
    truth = np.c_[6 * X[:, :2] + random.logistic(size=(n, 2)) > 0, twin, twin]
    flips = random.random(truth.shape) < 0.03
    return X, (truth ^ flips).astype(float), flips


def precision(found, flips):
    return average_precision_score(flips[found["row"], found["label"]], found["probability"])


@pytest.mark.parametrize(
    "estimator",
    [
        jmlcc.ClassifierChain(),
        jmlcc.ClassifierTree(),
        jmlcc.ChainMixture(n_experts=2),
        jmlcc.AutoClassifier("low"),
    ],
    ids=repr,
)
def test_a_joint_model_finds_flips_that_only_the_other_labels_show(estimator):
    X, Y, flips = noisy()
    found, alone = (jmlcc.audit(x, X, Y, folds=3) for x in (estimator, jmlcc.BinaryRelevance()))
    assert precision(found, flips) > precision(alone, flips) + 0.1
    assert flips.sum() / 2 < found["probability"].sum() < 2 * flips.sum()
    assert found["probability"].is_monotonic_decreasing
    assert not hasattr(estimator, "model_")


@pytest.mark.parametrize(("added", "missed"), [(0, 0), (0.03, 0.03), (0.005, 0.2)])
def test_the_probabilities_add_up_to_the_wrong_labels_of_each_value(added, missed):
    random = np.random.default_rng(0)
    log_odds = 5 * random.normal(size=40_000) - 2
    truth = random.random(40_000) < expit(log_odds)
    given = truth ^ (random.random(40_000) < np.where(truth, missed, added))
    against = np.where(given, -log_odds, log_odds) / 2
    flips = fit_flips(given[:, None].astype(float), against[:, None])
    probability = expit(flips.slope * against + flips.log_prior(given))
    for value in True, False:
        wrong = (given != truth)[given == value].sum()
        assert probability[given == value].sum() == pytest.approx(wrong, rel=1 / 3, abs=25)


def test_rows_and_labels_go_by_name_and_unknown_cells_are_left_out():
    X, Y, _ = noisy(200)
    index = [f"r{row}" for row in range(200)]
    X, Y = pd.DataFrame(X, index), pd.DataFrame(hide(Y, 0.1), index, list("abcd"))
    found = jmlcc.audit(jmlcc.ClassifierChain(), X, Y[::-1])
    assert list(found) == ["row", "label", "given", "probability"]
    table = found.pivot(index="row", columns="label", values="given").loc[index]
    np.testing.assert_array_equal(table, Y)
    assert found["probability"].between(0, 1).all()


def test_a_copy_of_a_row_does_not_vouch_for_its_wrong_label():
    random = np.random.default_rng(0)
    X = np.c_[random.choice([-3, 3], 80), random.normal(size=(80, 150))]
    Y = (X[:, :1] > 0) ^ (np.arange(80) < 3)[:, None]
    found = jmlcc.audit(jmlcc.BinaryRelevance(l1_ratio=1), np.tile(X, (3, 1)), np.tile(Y, (3, 1)))
    assert set(found["row"][:9] % 80) == {0, 1, 2}


@pytest.mark.parametrize("method", ["collective", "icml", "svm"])
def test_graphs_and_margins_are_audited_too(method):
    X, truth, A = noisy_graph()
    flips = np.random.default_rng(0).random(truth.shape) < 0.05
    Y = np.where(np.isnan(masked(truth)[0]), np.nan, abs(truth - flips))
    estimator, graph = {
        "collective": (jmlcc.CollectiveClassifier(), A),
        "icml": (jmlcc.CollectiveClassifier.paper("icml"), A),
        "svm": (jmlcc.BinaryRelevance(conditional="svm"), None),
    }[method]
    found = jmlcc.audit(estimator, X, Y, graph=graph)
    assert len(found) == (~np.isnan(Y)).sum()
    assert precision(found, flips) > 2 * flips.mean()


def test_what_cannot_be_audited_is_refused():
    X, Y, _ = noisy(50)
    with pytest.raises(ValueError, match=r"BinaryRelevance\(conditional=it\)"):
        jmlcc.audit(LogisticRegression(), X, Y)
    with pytest.raises(ValueError, match="needs a graph"):
        jmlcc.audit(jmlcc.CollectiveClassifier(), X, Y)
