import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

from jmlcc.evaluation import IterativeStratification

Y = np.random.default_rng(0).random((503, 12)) < np.geomspace(0.02, 0.4, 12)


def folds_of(splitter):
    return [test.tolist() for _, test in splitter.split(Y, Y)]


@pytest.mark.parametrize("n_splits", [2, 7, 503])
def test_folds_partition_the_rows_evenly(n_splits):
    splits = list(IterativeStratification(n_splits).split(Y, Y))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(503))
    assert np.ptp([len(test) for _, test in splits]) <= 1
    assert all(sorted([*train, *test]) == list(range(503)) for train, test in splits)


def test_labels_are_spread_far_more_evenly_than_by_chance():
    ours, by_chance = (
        np.array([Y[test].sum(axis=0) for test in folds_of(splitter)])
        for splitter in (IterativeStratification(5), KFold(5, shuffle=True, random_state=0))
    )
    assert np.ptp(ours[:, :4], axis=0).max() <= 1
    assert ours.std(axis=0).mean() < by_chance.std(axis=0).mean() / 3


def test_the_seed_decides_the_folds():
    first, again, other = (IterativeStratification(random_state=seed) for seed in (1, 1, 2))
    assert folds_of(first) == folds_of(again) != folds_of(other)


def test_scikit_learn_accepts_it():
    scores = cross_val_score(DecisionTreeClassifier(), Y, Y, cv=IterativeStratification(3))
    assert len(scores) == 3
    assert scores.min() > 0.7


def test_more_folds_than_rows_are_refused():
    with pytest.raises(ValueError, match="503 rows into 504 folds"):
        folds_of(IterativeStratification(504))


@pytest.mark.parametrize("seed", range(3))
def test_groups_stay_whole_and_labels_are_still_spread(seed):
    groups = np.random.default_rng(seed).integers(120, size=len(Y)).astype(str)
    ours, by_size = (
        [test for _, test in splitter.split(Y, Y, groups)]
        for splitter in (IterativeStratification(5, random_state=seed), GroupKFold(5))
    )
    assert sorted(np.concatenate(ours)) == list(range(503))
    assert sum(len(set(groups[test])) for test in ours) == len(set(groups))
    assert np.ptp([len(test) for test in ours]) <= 12
    spread = [np.std([Y[test].mean(0) for test in each], axis=0).mean() for each in (ours, by_size)]
    assert spread[0] < 0.7 * spread[1]
