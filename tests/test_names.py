"""Rows and labels that have names are matched by name, at every entry point.

The oracle is the same call on plain arrays that are in one order.
"""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier

import jmlcc
from jmlcc.data import Dataset
from jmlcc.evaluation import IterativeStratification, metrics

N, LABELS = 200, ["calm", "happy", "sad"]
random = np.random.default_rng(0)
X = random.normal(size=(N, 3))
Y = (X + 0.3 * random.normal(size=X.shape) > 0).astype(int)
ORDER = random.permutation(N)
NAMES = {
    "text": pd.Index([f"r{row}" for row in range(N)]),
    "ids": pd.Index(1 + np.arange(N)),
    "dates": pd.date_range("2024-01-01", periods=N),
    "pairs": pd.MultiIndex.from_product([range(N // 2), ["left", "right"]]),
}


def chain():
    return jmlcc.ClassifierChain([0, 1, 2], penalty=1.0)


@functools.cache
def fitted():
    model = chain().fit(X[:100], pd.DataFrame(Y[:100], columns=LABELS))
    return model.calibrate(X[100:], Y[100:])


def plotted(figure):
    return [axes.images[0].get_array().data for axes in figure.axes if axes.images] or [
        line.get_ydata() for line in figure.axes[0].lines[1:]
    ]


def like(values, frame):
    return pd.DataFrame(values, frame.index) if isinstance(frame, pd.DataFrame) else values


def evaluated(data, **options):
    return jmlcc.evaluate({"it": chain()}, data, **options).results["it"]["cll_loss"]


def calibrated(features, labels):
    model = chain().fit(-X, 1 - Y)
    return model.calibrate(features, labels).prediction_sets(features).sizes


CALLS = {
    "fit": lambda X, Y: chain().fit(X, Y).predict_proba(X),
    "score": lambda X, Y: fitted().score(X, Y),
    "log_prob": lambda X, Y: fitted().log_prob(X, Y),
    "known": lambda X, Y: fitted().predict(X, known=Y),
    "calibrate": calibrated,
    "covers": lambda X, Y: fitted().prediction_sets(X, 0.7).covers(Y),
    "evaluate": lambda X, Y: evaluated((X, Y), folds=2),
    "evaluate a Dataset": lambda X, Y: evaluated(Dataset(X, Y), folds=2),
    "evaluate on test": lambda X, Y: evaluated((X, like(np.asarray(X) > 0, X)), test=(X, Y)),
    "metrics": lambda X, Y: metrics(Y, like(np.asarray(X) > 0, X), np.asarray(X))["lrap"],
    "split": lambda X, Y: next(IterativeStratification(2).split(X, Y))[0],
    "calibration": lambda X, Y: plotted(jmlcc.plots.calibration(Y, like(1 / (1 + X**2), X))),
    "gate": lambda X, Y: plotted(jmlcc.plots.gate(mixture(), X, Y)),
}


@functools.cache
def mixture():
    return jmlcc.ChainMixture(n_experts=2, penalty=1.0).fit(X, Y)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_same_names_in_another_order_go_by_name(call):
    expected = call(X, Y)
    for names in NAMES.values():
        found = call(pd.DataFrame(X, names), pd.DataFrame(Y, names).iloc[ORDER])
        assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_row_numbers_in_another_order_are_refused(call):
    with pytest.raises(ValueError, match=r"\.loc\[\w+\.index\].* \w+\.to_numpy\(\)"):
        call(pd.DataFrame(X), pd.DataFrame(Y).iloc[ORDER])


@pytest.mark.parametrize(
    ("of_x", "of_y"),
    [
        (ORDER, ORDER),
        (ORDER // 2, ORDER // 2),
        (1000 + ORDER, None),
        (None, NAMES["text"][ORDER]),
        (NAMES["text"], NAMES["text"][ORDER] + "!"),
        (NAMES["dates"], NAMES["dates"].shift(1)),
        (NAMES["pairs"], NAMES["text"]),
    ],
)
def test_equal_indexes_and_different_names_go_by_position(of_x, of_y):
    folds, frames = KFold(2), (pd.DataFrame(X, of_x), pd.DataFrame(Y, of_y))
    expected = cross_val_score(chain(), X, Y, cv=folds)
    assert_array_equal(cross_val_score(chain(), *frames, cv=folds, error_score="raise"), expected)


def test_repeated_names_in_another_order_are_refused():
    with pytest.raises(ValueError, match="Give each row a name of its own"):
        chain().fit(pd.DataFrame(X, ORDER // 2), pd.DataFrame(Y, np.arange(N) // 2))


def test_a_split_by_position_of_reordered_names_is_refused():
    frames = pd.DataFrame(X, NAMES["text"]), pd.DataFrame(Y, NAMES["text"]).iloc[ORDER]
    with pytest.raises(ValueError, match="before any split"):
        cross_val_score(chain(), *frames, cv=KFold(2), error_score="raise")


@pytest.mark.parametrize("ids", [np.arange(N), 1 + np.arange(N), 1000 + 7 * np.arange(N)])
def test_a_split_by_position_of_reordered_whole_numbers_is_refused(ids):
    frames = pd.DataFrame(X, ids), pd.DataFrame(Y, ids).iloc[ORDER]
    features, _, labels, _ = train_test_split(*frames, random_state=0)
    with pytest.raises(ValueError, match="before any split"):
        chain().fit(features, labels)


@pytest.mark.parametrize(
    ("ids", "rows"),
    [
        (1 + ORDER, slice(None)),
        (1 + ORDER, slice(50, None)),
        (1 + np.arange(N), ORDER[:150]),
        (np.arange(N) * 3 // 2, ORDER[:150]),
        (5 * ORDER, ORDER[:150]),
    ],
    ids=["whole", "sliced", "counted from 1", "filtered", "sampled"],
)
def test_ids_beside_a_default_index_go_by_position(ids, rows):
    model = chain().fit(pd.DataFrame(X, ids).iloc[rows], pd.DataFrame(Y).iloc[rows])
    assert_array_equal(model.predict_proba(X), chain().fit(X[rows], Y[rows]).predict_proba(X))


def test_reordered_groups_keep_noise_from_scoring():
    group, names = np.arange(N) // 5, NAMES["text"]
    noise = pd.DataFrame(X[group] + 0.01 * random.normal(size=X.shape), names)
    labels = (random.random((N, 3)) < 0.5)[group]
    found, expected = (
        jmlcc.evaluate({"it": KNeighborsClassifier(1)}, (noise, labels), groups=groups).results
        for groups in (pd.Series(group, names).iloc[ORDER], group)
    )
    assert found == expected
    assert np.mean(found["it"]["exact_match"]) < 0.3


@pytest.mark.parametrize("named", ["X", "y"])
def test_weights_groups_and_times_follow_the_names_of_x_or_else_of_y(named):
    names, weight, group = NAMES["text"], 1 + np.arange(N) % 3, np.arange(N) // 5
    data = (pd.DataFrame(X, names), Y) if named == "X" else (X, pd.DataFrame(Y, names))
    weights, groups = (pd.Series(each, names).iloc[ORDER] for each in (weight, group))
    model = jmlcc.BinaryRelevance().fit(*data, weights, groups=groups)
    plain = jmlcc.BinaryRelevance().fit(X, Y, weight, groups=group)
    assert_array_equal(model.predict_proba(X), plain.predict_proba(X))
    assert model.score(*data, weights) == plain.score(X, Y, weight)
    assert evaluated(data, time=groups, folds=2) == evaluated((X, Y), time=group, folds=2)


def test_a_mask_of_rows_to_explain_goes_by_name():
    frame = pd.DataFrame(X, NAMES["text"])
    why = fitted().explain(frame, rows=(frame[0] > 2).iloc[ORDER])
    assert set(why["row"]) == set(frame.index[X[:, 0] > 2])


def test_costs_go_by_label():
    missed = pd.Series({"sad": 9.0, "calm": 0.1, "happy": 1.0})
    expected = fitted().predict_proba(X) > 1 / (1 + missed[LABELS].to_numpy())
    for costs in missed, missed.to_dict(), pd.Series(missed[LABELS].to_numpy()):
        assert_array_equal(fitted().predict(X, "hamming", costs=(1, costs)), expected)


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        ((1, pd.Series({"sad": 9, "calm": 1})), 'differs in "happy"'),
        ((1, {"sad": 9, "calm": 1, "happy": 1, "tense": 2}), 'differs in "tense"'),
        (pd.Series({"false_negative": 9, "false_positive": 1}), r"costs is \(false_positive"),
    ],
)
def test_costs_that_name_other_labels_are_refused(costs, cause):
    with pytest.raises(ValueError, match=cause):
        fitted().predict(X, "hamming", costs=costs)


def test_metrics_match_labels_by_name_and_unnamed_scores_follow_the_predictions():
    predictions, scores = fitted().predict(X), fitted().predict_proba(X, as_frame=True)
    expected, truth = metrics(Y, predictions.to_numpy(), scores.to_numpy()), predictions * 0 + Y
    tags = [set(truth.columns[row == 1]) for row in Y]
    backwards = LABELS[::-1]
    for arguments in [
        (truth[backwards], predictions, scores.to_numpy()),
        (truth, predictions, scores[backwards]),
        (truth[backwards], predictions.to_numpy(), scores),
        (tags, predictions[backwards], scores[backwards].to_numpy()),
    ]:
        assert metrics(*arguments) == pytest.approx(expected)
    with pytest.raises(ValueError, match='differ in the labels "calm", "tense"'):
        metrics(truth, predictions, scores.rename(columns={"calm": "tense"}))


def test_metrics_match_the_classes_of_a_target_by_name():
    kinds = pd.DataFrame({"kind": pd.Categorical.from_codes(X.argmax(1), LABELS)})
    backwards = kinds.apply(lambda column: column.cat.reorder_categories(LABELS[::-1]))
    found = metrics(backwards, kinds, X)
    assert found["exact_match"] == found["precision_at_1"] == 1


def test_a_test_frame_is_matched_to_the_names_of_a_data_set():
    data, labels = Dataset(X, Y, list("abc"), LABELS), pd.DataFrame(Y, columns=LABELS)
    frames = pd.DataFrame(X, columns=list("abc")).iloc[:, ::-1], labels.iloc[:, ::-1]
    expected = evaluated((X, Y), test=(X, Y))
    assert evaluated(data, test=frames) == expected
    backwards = jmlcc.ClassifierChain([2, 1, 0], penalty=1.0)
    found = jmlcc.evaluate({"it": backwards}, frames, test=data).results["it"]["cll_loss"]
    assert found == pytest.approx(expected, rel=1e-3)


def test_columns_that_are_named_by_numbers():
    features, labels, shuffled = pd.DataFrame(X), pd.DataFrame(Y), [2, 0, 1]
    model = chain().fit(features, labels)
    assert model.score(features[shuffled], labels[shuffled]) == model.score(X, Y)
    model.fit(features[shuffled], labels[shuffled])
    for pair in (features, labels[shuffled]), (features[shuffled], labels):
        with pytest.raises(ValueError, match="the same numbers as names"):
            model.score(*pair)
