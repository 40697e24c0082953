import itertools

import numpy as np
import pytest
from sklearn import metrics as theirs

from jmlcc.evaluation import metrics


@pytest.fixture(params=range(3))
def case(request):
    """Labels and scores with ties, and with empty rows on both sides."""
    random = np.random.default_rng(request.param)
    Y = (random.random((40, 6)) < 0.3).astype(float)
    scores = (0.3 * Y + 0.7 * random.random(Y.shape)).round(1)
    return Y, (scores > 0.6).astype(int), scores


def test_metrics_agree_with_scikit_learn(case):
    Y, predictions, scores = case
    expected = {
        "exact_match": theirs.accuracy_score(Y, predictions),
        "cll_loss": None,
        "hamming_loss": theirs.hamming_loss(Y, predictions),
        "micro_f1": theirs.f1_score(Y, predictions, average="micro"),
        "macro_f1": theirs.f1_score(Y, predictions, average="macro"),
        "instance_f1": theirs.f1_score(Y, predictions, average="samples", zero_division=1),
        "macro_ap": theirs.average_precision_score(Y, scores),
        "macro_auc": theirs.roc_auc_score(Y, scores),
        "ndcg_at_5": theirs.ndcg_score(Y, scores, k=5),
        "micro_ap": theirs.average_precision_score(Y, scores, average="micro"),
        "lrap": theirs.label_ranking_average_precision_score(Y, scores),
        "ranking_loss": theirs.label_ranking_loss(Y, scores),
        "coverage": theirs.coverage_error(Y, scores),
    }
    found = metrics(*case)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_precision_at_k_is_the_mean_over_every_way_to_break_ties(case):
    Y, _, scores = case
    orders = np.array(list(itertools.permutations(range(6))))
    ranked = np.take_along_axis(Y[:, orders], np.argsort(-scores[:, orders], kind="stable"), 2)
    for k in 1, 3, 5:
        assert metrics(*case)[f"precision_at_{k}"] == pytest.approx(ranked[..., :k].mean())
    assert metrics(*(each[:, :4] for each in case))["precision_at_5"] is None


def test_unknown_rows_and_labels_change_nothing(case):
    Y, predictions, scores = case
    padded = np.pad(Y, 1, constant_values=np.nan)
    others = (np.pad(each, 1, constant_values=1) for each in (predictions, scores))
    assert metrics(padded, *others) == pytest.approx(metrics(*case))


def test_a_partly_known_row_is_judged_on_its_known_labels():
    Y = [[1, np.nan], [np.nan, 0], [0, 1], [np.nan, np.nan]]
    values = metrics(Y, [[1, 1], [1, 0], [1, 1], [0, 0]], log_probs=[-1, -2, -4, -8])
    assert values["exact_match"] == pytest.approx(2 / 3)
    assert (values["hamming_loss"], values["micro_f1"], values["cll_loss"]) == (1 / 4, 4 / 5, 7)


def test_zero_over_zero_is_one_for_a_row_and_zero_for_a_label():
    Y = [[1, 0], [0, 0]]
    values = metrics(Y, Y, scores=[[0.9, 0.1], [0.2, 0.3]])
    assert (values["instance_f1"], values["macro_f1"]) == (1, 0.5)
    assert (values["macro_ap"], values["macro_auc"]) == (1, 1)


def test_predictions_of_another_shape_are_refused():
    with pytest.raises(ValueError, match=r"shape \(2, 2\)"):
        metrics([[1, 0], [0, 0]], [[1, 0]])
