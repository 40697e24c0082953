import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

import jmlcc
from jmlcc.evaluation._corrections import find_corrections
from jmlcc.evaluation._noise import fit_flips
from jmlcc.models import rules_of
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


@pytest.mark.parametrize("groups", [None, np.arange(240) // 2], ids=["alone", "with groups"])
def test_a_copy_of_a_row_does_not_vouch_for_its_wrong_label(groups):
    random = np.random.default_rng(0)
    X = np.c_[random.choice([-3, 3], 80), random.normal(size=(80, 150))]
    Y = (X[:, :1] > 0) ^ (np.arange(80) < 3)[:, None]
    found = jmlcc.audit(
        jmlcc.BinaryRelevance(l1_ratio=1), np.tile(X, (3, 1)), np.tile(Y, (3, 1)), groups=groups
    )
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


def one_of(n_kinds, n=400, seed=0):
    """Rows of several kinds that the features tell apart, with 16 given another kind."""
    random = np.random.default_rng(seed)
    truth = random.integers(n_kinds, size=n)
    X = 4 * np.eye(n_kinds)[truth] + random.normal(size=(n, n_kinds))
    given = truth.copy()
    given[:16] = (truth[:16] + random.integers(1, n_kinds, 16)) % n_kinds
    return X, truth, given


@pytest.mark.parametrize("form", ["tags", "unknowns", "classes", "margins"])
def test_a_tag_in_place_of_the_right_one_is_found(form):
    X, truth, given = one_of(5)
    Y = np.eye(5)[given]
    wrong = np.eye(5)[truth] != Y
    rules = jmlcc.Constraints(exactly_one=[range(5)]) if form == "classes" else None
    estimator = jmlcc.ClassifierChain(constraints=rules)
    if form == "margins":
        estimator = jmlcc.BinaryRelevance(conditional="svm")
    if form == "unknowns":
        Y = np.where(wrong, Y, hide(Y, 0.15))
    found = jmlcc.audit(estimator, X, Y, folds=3)
    assert precision(found, wrong) > 0.85
    assert found["probability"].sum() == pytest.approx(32, rel=0.4)


@pytest.mark.parametrize("mistake", ["swapped", "added"])
@pytest.mark.parametrize("parents_each", [1, 2])
def test_a_leaf_that_is_wrong_with_its_parents_is_found(mistake, parents_each):
    X, truth, given = one_of(4)
    paths = np.tile(np.eye(4), 1 + parents_each)
    rules = [(leaf, leaf + 4 * (1 + k)) for leaf in range(4) for k in range(parents_each)]
    Y = paths[given] if mistake == "swapped" else np.maximum(paths[given], paths[truth])
    chain = jmlcc.ClassifierChain(constraints=jmlcc.Constraints(implies=rules))
    found = jmlcc.audit(chain, X, Y, folds=3)
    assert precision(found, paths[truth] != Y) > 0.8


def test_the_corrections_are_distinct_allowed_and_few():
    random = np.random.default_rng(0)
    constraints = jmlcc.Constraints(
        implies=[(k, k // 3) for k in range(3, 40)] + [(39, 2)], at_most_one=[(3, 4, 5)]
    )
    rules = rules_of(constraints, 40)
    Y = 1.0 * ((random.random((200, 40)) < 0.08) @ rules.ancestors > 0)
    Y = Y[Y[:, 3:6].sum(1) < 2]
    weights = random.normal(size=40)
    found = find_corrections(Y, random.normal(size=Y.shape), rules, lambda sets: sets @ weights)
    assert len(found.changes) == 26
    sets = np.stack([abs(Y - each.toarray()) for each in found.changes], axis=1)
    for y, own, log_odds in zip(Y, sets, found.log_odds, strict=True):
        usable = own[np.isfinite(log_odds)]
        assert len(np.unique([y, *usable], axis=0)) == 1 + len(usable) > 4
        assert all((usable[:, child] <= usable[:, x]).all() for child, x in constraints.implies)
        assert (usable[:, 3:6].sum(1) < 2).all()
        np.testing.assert_allclose(log_odds[np.isfinite(log_odds)], (usable - y) @ weights)


def test_the_labels_of_a_broken_rule_come_first_with_the_wrong_one_leading():
    X, truth, given = one_of(3)
    kinds = np.eye(3)[given]
    Y = pd.DataFrame(np.c_[kinds, kinds[:, :2].sum(1)], columns=["cat", "dog", "rock", "animal"])
    cat, rock = (int(np.flatnonzero(truth == kind)[-1]) for kind in (0, 2))
    Y.loc[cat, "animal"] = 0
    Y.loc[rock, "dog"] = 1
    rules = jmlcc.Constraints(implies=[("cat", "animal"), ("dog", "animal")])
    found = jmlcc.audit(jmlcc.ClassifierChain(constraints=rules), X, Y, folds=3)
    cells = list(zip(found["row"], found["label"], strict=True))
    assert set(cells[:2]) == {(cat, "animal"), (rock, "dog")}
    assert set(cells[2:4]) == {(cat, "cat"), (rock, "animal")}
    assert found["breaks_rule"].tolist() == [True] * 4 + [False] * (Y.size - 4)


@pytest.mark.parametrize("kind", ["band", "exception", "rare"])
def test_right_labels_that_the_model_cannot_fit_are_not_called_wrong(kind):
    random = np.random.default_rng(1)
    X = random.normal(size=(1000, 6))
    Y = {
        "band": (X[:, :3] > 0) & (X[:, :3] < 1.8),
        "exception": (X[:, :3] > 0) ^ (X[:, 3:] > 1.8),
        "rare": random.random((1000, 3)) < 0.02,
    }[kind]
    found = jmlcc.audit(jmlcc.BinaryRelevance(), X, Y)
    assert found["probability"].max() < 0.9
    assert found["probability"].sum() < 12
    if kind != "rare":
        flips = random.random(Y.shape) < 0.02
        assert precision(jmlcc.audit(jmlcc.BinaryRelevance(), X, Y ^ flips), flips) > 0.7


def test_many_missed_labels_are_not_taken_for_misfit():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 3))
    missed = (X > 0.5) & (random.random(X.shape) < 0.15)
    found = jmlcc.audit(jmlcc.BinaryRelevance(), X, (X > 0.5) & ~missed)
    assert found["probability"].sum() == pytest.approx(missed.sum(), rel=0.3)
