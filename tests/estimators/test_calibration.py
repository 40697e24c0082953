"""Prediction sets hold the true label set as often as they say."""

import copy
import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import jmlcc
from jmlcc.estimators import _calibration

random = np.random.default_rng(0)
X = random.normal(size=(2256, 3))
# One hidden cause moves all four labels, which only a joint model can use.
Y = (X[:, [0, 1, 2, 0]] + 2 * random.normal(size=(2256, 1)) + random.normal(size=(2256, 4))) > 0
Y = Y.astype(float)
TRAIN, HELD_OUT, TEST = np.split(np.arange(2256), [256, 1256])


def chain():
    return jmlcc.ClassifierChain([2, 0, 3, 1], penalty=1.0)


@functools.cache
def fitted():
    return chain().fit(X[TRAIN], Y[TRAIN])


def calibrated(model=None):
    return copy.copy(model or fitted()).calibrate(X[HELD_OUT], Y[HELD_OUT])


@pytest.mark.parametrize("coverage", [0.7, 0.9])
def test_even_a_wrong_model_covers_and_a_joint_one_needs_shorter_lists(coverage):
    separate = jmlcc.BinaryRelevance(penalty=1.0).fit(X[TRAIN], Y[TRAIN])
    sets = [calibrated(model).prediction_sets(X[TEST], coverage) for model in (None, separate)]
    error = np.sqrt(2 * coverage * (1 - coverage) / 1000)
    for each in sets:
        holds = [y.tolist() in rows.tolist() for y, rows in zip(Y[TEST], each, strict=True)]
        assert_array_equal(each.covers(Y[TEST]), holds)
        assert np.mean(holds) == pytest.approx(coverage, abs=3 * error)
    assert sets[0].sizes.mean() < 0.9 * sets[1].sizes.mean()


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.coo_matrix, pd.DataFrame])
def test_a_list_starts_with_the_mode_and_has_the_models_probabilities(form):
    sets = calibrated().prediction_sets(form(X[TEST]))
    assert_array_equal([rows[0] for rows in sets], fitted().predict(X[TEST]))
    last = fitted().log_prob(X[TEST], np.array([rows[-1] for rows in sets]))
    assert_allclose([each[-1] for each in sets.probabilities], np.exp(last), rtol=1e-4)


def test_a_list_that_is_cut_short_is_marked_and_warned_of():
    whole = calibrated().prediction_sets(X[TEST])
    with pytest.warns(UserWarning, match=f"{(whole.sizes > 7).sum()} of 1,000 lists had to be cut"):
        cut = calibrated().prediction_sets(X[TEST], max_sets=7)
    assert_array_equal(cut.cut_short, whole.sizes > 7)
    assert_array_equal(cut.sizes, np.minimum(whole.sizes, 7))
    assert cut.cut_short.any()


def test_by_default_no_list_is_cut_short(monkeypatch):
    monkeypatch.setattr(_calibration, "MAX_SETS", 7)
    with pytest.raises(ValueError, match="Ask for a lower coverage, or give max_sets"):
        calibrated().prediction_sets(X[TEST])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_float32_copy_of_the_training_rows_is_refused_and_so_is_their_original(form):
    copies = form(X[TRAIN]), form(X[TRAIN].astype(np.float32))
    for trained, shown in copies, copies[::-1]:
        with pytest.raises(ValueError, match="100% of these rows were in training"):
            chain().fit(trained, Y[TRAIN]).calibrate(shown, Y[TRAIN])


@pytest.mark.parametrize("n_features", [3, 0])
def test_training_nodes_are_known_again_in_another_order(n_features):
    features, order = X[:512, :n_features], random.permutation(512)
    A = sparse.random_array((512, 512), density=0.01, format="csr", random_state=0)
    known = np.where(np.arange(512)[:, None] < 256, Y[:512], np.nan)
    model = jmlcc.CollectiveClassifier(max_rounds=0, penalty=1.0).fit(features, known, graph=A)
    reordered = {"X": features[order], "graph": A[order][:, order]}
    with pytest.raises(ValueError, match="100% of these rows were in training"):
        model.calibrate(Y=known[order], known={}, **reordered)
    assert model.calibrate(Y=Y[order], known=known[order], **reordered) is model


@pytest.mark.parametrize("n_features", [3, 0])
def test_blank_and_isolated_nodes_are_not_taken_for_training_nodes(n_features):
    features = (X * (random.random((len(X), 1)) < 0.7))[:, :n_features]
    known = np.where(np.arange(len(Y))[:, None] < 1000, Y, np.nan)
    graph = random.integers(len(Y), size=(400, 2))
    model = jmlcc.CollectiveClassifier(max_rounds=0, penalty=1.0).fit(features, known, graph=graph)
    assert model.calibrate(features, Y, known, graph=graph) is model


def test_a_common_row_does_not_make_a_large_new_sample_look_seen():
    rows = random.normal(size=(60_000, 2)) * (random.random((60_000, 1)) < 0.9)
    model = jmlcc.BinaryRelevance(penalty=1.0).fit(rows[:50_000], rows[:50_000] > 0)
    assert model.calibrate(rows[50_000:], rows[50_000:] > 0) is model


def test_a_file_keeps_the_calibration_and_another_fit_ends_it(tmp_path):
    calibrated().save(tmp_path / "model")
    model = jmlcc.load(tmp_path / "model")
    expected = calibrated().prediction_sets(X[TEST]).sizes
    assert_array_equal(model.prediction_sets(X[TEST]).sizes, expected)
    with pytest.raises(ValueError, match="100% of these rows were in training"):
        model.calibrate(X[TRAIN], Y[TRAIN])
    with pytest.raises(ValueError, match="need a calibrated model"):
        model.fit(X[TRAIN], Y[TRAIN]).prediction_sets(X[TEST])


def test_training_rows_are_refused_but_rows_that_repeat_by_chance_are_not():
    with pytest.raises(ValueError, match="20% of these rows were in training"):
        copy.copy(fitted()).calibrate(X[:1280], Y[:1280])
    for few_values in X > 0, X.round():
        model = chain().fit(few_values[TRAIN], Y[TRAIN])
        assert model.calibrate(few_values[HELD_OUT], Y[HELD_OUT]) is model


def test_tags_come_back_as_tags_and_an_unseen_one_is_a_miss():
    tags = [["abcd"[label] for label in np.flatnonzero(row)] for row in Y]
    model = chain().fit(X[TRAIN], tags[:256])
    later = [[*each, "new"] if row % 20 == 0 else each for row, each in enumerate(tags)]
    sets = model.calibrate(X[HELD_OUT], later[256:1256]).prediction_sets(X[TEST], 0.8)
    holds = [true in listed for true, listed in zip(later[1256:], sets, strict=True)]
    assert_array_equal(sets.covers(later[1256:]), holds)
    assert np.mean(holds) == pytest.approx(0.8, abs=0.04)
    with pytest.raises(ValueError, match="out of reach: 50 of the 1,000"):
        model.prediction_sets(X[TEST], 0.97)


def test_a_graph_is_calibrated_on_nodes_whose_labels_were_hidden():
    known, held_out = np.full((2, *Y.shape), np.nan)
    known[TRAIN], held_out[HELD_OUT] = Y[TRAIN], Y[HELD_OUT]
    graph = random.integers(len(Y), size=(4000, 2))
    model = jmlcc.CollectiveClassifier(max_rounds=0, penalty=1.0).fit(X, known, graph=graph)
    sets = model.calibrate(X, held_out, known, graph=graph).prediction_sets(
        X, known=known, graph=graph
    )
    assert sets.covers(Y)[TEST].mean() == pytest.approx(0.9, abs=0.04)
    assert (sets.sizes[TRAIN] == 1).all()
    with pytest.raises(ValueError, match="were in training"):
        model.calibrate(X, known, held_out, graph=graph)


def test_what_cannot_be_promised_is_refused():
    model = copy.copy(fitted()).calibrate(X[HELD_OUT[:18]], Y[HELD_OUT[:18]])
    for options, cause in [
        ({"coverage": 0.95}, "needs 19 calibration rows or more, and there were 18"),
        ({"coverage": 90}, "between 0 and 1"),
        ({"max_sets": 0}, "from 1 up"),
        ({"known": Y[TEST]}, "not for a table"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.prediction_sets(X[TEST], **options)
    with pytest.raises(ValueError, match="Row 0 has an unknown label"):
        model.calibrate(X[TEST], Y[TEST] * [1, 1, 1, np.nan])
    assert not hasattr(jmlcc.BinaryRelevance(conditional="svm"), "calibrate")
