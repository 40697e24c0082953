"""The network member, which hundreds of labels share."""

import jax
import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit
from sklearn.metrics import average_precision_score

import jmlcc
from jmlcc._backend import fold_in, on_host, within_budget
from jmlcc.auto._network import affordable_epochs, fit_networks
from jmlcc.fitting import rows_of
from tests.oracles import hide


def tree_of_labels(n, seed):
    """Twenty parents that follow four curved factors, with twelve children each."""
    fixed = np.random.default_rng(0)
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 8))
    factors = abs(X @ np.linalg.qr(fixed.normal(size=(8, 4)))[0]) - 0.8
    parents = random.random((n, 20)) < expit(3 * factors @ fixed.normal(size=(4, 20)) - 2)
    children = random.random((n, 240)) < expit(2 * factors @ fixed.normal(size=(4, 240)) - 2)
    return X, np.c_[parents, children & np.repeat(parents, 12, axis=1)].astype(float)


RULES = jmlcc.Constraints(implies=[(20 + child, child // 12) for child in range(240)])


def network(X, Y, weight=None, epochs=30):
    with on_host():
        rows = rows_of(X, Y, weight)
        held_out = rows.folds(fold_in(0), 2)
        return fit_networks(rows, held_out, epochs, fold_in(1))


def test_no_network_scores_a_row_that_it_saw():
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 40)).astype(np.float32)
    Y = random.random((100, 8)) < 0.5
    member = network(X, Y, epochs=60)
    assert average_precision_score(Y.ravel(), member.logits.ravel()) < 0.58
    assert average_precision_score(Y.ravel(), member.model(X).ravel()) > 0.75


@pytest.mark.slow
@pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
def test_unknown_labels_teach_nothing_in_any_units(storage):
    random = np.random.default_rng(0)
    X = random.random((600, 30)) < 0.1
    Y = np.c_[X[:, 0], X[:, 0], X[:, 1] | X[:, 2]].astype(float)
    member = network(storage(1e4 * X), hide(Y, 0.5), epochs=60)
    probabilities = expit(member.logits)
    assert probabilities[Y == 1].mean() > 0.7
    assert probabilities[Y == 0].mean() < 0.1


@pytest.mark.slow
def test_neither_the_order_of_rows_nor_rows_without_weight_matter():
    X, Y = tree_of_labels(200, 1)
    expected = network(X, Y, epochs=5).logits
    padded = np.r_[X, 9 * X[:50]][::-1], np.r_[Y, 1 - Y[:50]][::-1]
    found = network(*padded, weight=np.arange(250) >= 50, epochs=5).logits
    np.testing.assert_allclose(found[::-1][:200], expected, atol=1e-3)


def test_it_is_left_out_where_time_or_memory_would_run_short():
    rows = rows_of(*tree_of_labels(200, 1))
    assert affordable_epochs(rows, 5, work=1) > 100
    assert affordable_epochs(rows, 5, work=1e-3) == 0
    with within_budget(2**24):
        assert affordable_epochs(rows, 5, work=1) == 0


@pytest.mark.slow
def test_it_leads_among_hundreds_of_labels_and_is_saved_compiled_and_explained(tmp_path):
    model = jmlcc.AutoClassifier(constraints=RULES, verbose=False).fit(*tree_of_labels(600, 1))
    assert model.report_["weight"].drop("stacked ensemble").idxmax() == "network"

    X, _ = tree_of_labels(40, 2)
    probabilities = model.predict_proba(X)
    children, parents = np.transpose(RULES.implies)
    for answer in probabilities, model.predict(X), model.predict(X, loss="micro_f1"):
        assert (answer[:, children] <= answer[:, parents]).all()

    jmlcc.save(model, tmp_path / "auto.jmlcc")
    assert np.array_equal(jmlcc.load(tmp_path / "auto.jmlcc").predict_proba(X), probabilities)
    compiled = jax.jit(lambda X: jmlcc.marginals(model.model_, X).probabilities)
    np.testing.assert_allclose(compiled(X), probabilities, atol=1e-3)
    terms = model.explain(X[:1], labels=0)["contribution"]
    assert expit(terms.sum()) == pytest.approx(probabilities[0, 0], abs=1e-4)
