"""A few exact far values are codes for a missing cell, and a far range is data."""

import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

import jmlcc
from jmlcc.preprocessing._codes import find_codes
from tests.graphs import masked, noisy_graph

storages = pytest.mark.parametrize("storage", [np.asarray, scipy.sparse.csr_array])
random = np.random.default_rng(0)
NORMAL = random.normal(size=1000)


def rows(n, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 4))
    logits = X @ np.random.default_rng(99).normal(size=(4, 3))
    return X, (logits + 0.6 * random.logistic(size=(n, 3)) > 0).astype(int)


@storages
@pytest.mark.parametrize(
    ("data", "others", "codes", "marked"),
    [
        (NORMAL, [999], [999], []),
        (NORMAL, [9999] * 300, [9999], [9999]),
        (NORMAL, [-99] * 9 + [997, 998, 999], [-99, 997, 998, 999], [-99]),
        (NORMAL, [np.nan] * 50 + [9999] * 50, [9999], [9999]),
        (1990 + 5 * NORMAL, [0] * 40, [0], [0]),
        (NORMAL > 1, [9] * 20, [9], [9]),
        (np.exp(2 * NORMAL), [1e9], [1e9], []),
        (NORMAL, [200, 500, 900, 1500], [], []),
        (NORMAL, [*range(200, 280), 99999], [99999], []),
        (np.zeros(1000), [999] * 5, [], []),
        (np.zeros(1000), [0.001, 5, 7, 9], [], []),
        (np.arange(997) < 0, [1] * 3 + [0.003] * 100, [], []),
        (1 / np.linspace(0.001, 1, 1000), [6000], [], []),
        (1.7e9 + NORMAL, [1.7e9 + 50], [], []),
    ],
    ids=[
        *("alone", "repeated", "at both ends", "beside gaps", "zero", "in an indicator"),
        *("far past a tail", "a range", "past a range", "an indicator", "mostly zero"),
        *("gaps filled with the mean", "a heavy tail", "too fine for float32"),
    ],
)
def test_which_values_are_codes(storage, data, others, codes, marked):
    column = np.r_[data, others].astype(float)[:, None]
    found = find_codes(storage(column), np.ones(len(column)), np.ones(1, bool))
    assert (found is None) == (not codes)
    if codes:
        assert_array_equal(found.values[:, 0], codes)
        assert_array_equal(found.marked_values, marked)
        kept = column[~np.isin(column, codes) & ~np.isnan(column)]
        assert_allclose(found.fill, kept.mean() if np.median(kept) else 0, atol=1e-9)


def test_a_far_range_is_data():
    def amounts(n, seed):
        random = np.random.default_rng(seed)
        x = np.where(
            random.random(n) < 0.08, random.uniform(200, 2000, n), random.uniform(1, 20, n)
        )
        return np.c_[x, random.normal(size=n)], x > 1000

    X, y = amounts(5000, 1)
    far = X[:, 0] > 100
    assert jmlcc.ClassifierChain().fit(*amounts(2000, 0)).score(X[far], y[far]) > 0.97


def test_one_999_in_training_does_not_cap_later_rows():
    X, _ = rows(500, 0)
    y = X[:, 0] > X[:, 1]
    X[0, :2] = 999
    later = rows(1000, 1)[0] + [15, 15, 0, 0]
    assert jmlcc.ClassifierChain().fit(X, y).score(later, later[:, 0] > later[:, 1]) > 0.97


def test_codes_beside_gaps_are_as_good_as_gaps():
    def spoiled(X, code):
        draws = np.random.default_rng(len(X)).random(X.shape)
        return np.where(draws < 0.04, code, np.where(draws < 0.1, np.nan, X))

    (X, Y), (new, truth) = rows(800, 0), rows(2000, 1)
    coded, blank = (
        jmlcc.ClassifierChain().fit(spoiled(X, code), Y).score(spoiled(new, code), truth)
        for code in (9999, np.nan)
    )
    assert coded > blank - 0.01


def test_sparse_counts_with_heavy_tails_have_no_codes_and_are_never_made_dense():
    random = np.random.default_rng(0)
    cells = random.integers(10_000, size=(2, 300_000))
    counts = np.floor(random.pareto(1.2, 300_000) + 1)
    X = scipy.sparse.csr_array((counts, tuple(cells)), (10_000, 10_000))
    tracemalloc.start()
    found = find_codes(X, np.ones(10_000), np.ones(10_000, bool))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found is None
    assert peak < 40 * X.data.nbytes


def test_a_later_gap_gets_the_mean_without_the_codes():
    X, Y = rows(300, 0)
    X[:3, 0] = 9999
    model = jmlcc.ClassifierChain().fit(X, Y)
    gap, mean = ([[value, 1, 1, 1]] for value in (np.nan, X[3:, 0].mean()))
    assert_allclose(model.predict_proba(gap), model.predict_proba(mean), atol=1e-5)


def coded_table(kind):
    """Words, or measurements and a timestamp, beside a year whose code decides the last label."""
    X, Y = rows(600, 0)
    X[:, 1] = 1990 + 5 * X[:, 1]
    Y[:, 2] = np.arange(600) % 10 == 0
    X[::10, 1], X[1, 0], X[2::50, 2] = 0, 999.9, -99
    if kind == "timestamp":
        return np.c_[X, 1.7e9 + 100 * NORMAL[:600]], Y
    words = np.random.default_rng(0).random((600, 300)) < 0.03
    if kind == "words alone":
        words = np.c_[NORMAL[:600] > 0.5, words] * 1.0
        words[1, 0] = 999.9
        return words, np.c_[Y[:, :2], words[:, 0] == 1]
    return np.c_[X, words], Y


@pytest.mark.parametrize("kind", ["timestamp", "words", "words alone"])
def test_every_way_to_an_answer_reads_the_codes_alike(kind, tmp_path):
    X, Y = coded_table(kind)
    model = jmlcc.BinaryRelevance(penalty=0.3).fit(X, Y)
    assert model._scaling.codes.values[0, 0] == 999.9
    expected = model.predict_proba(X)
    assert ((expected[:, 2] > 0.5) == Y[:, 2]).mean() > 0.99

    pure, stored = model.model_, scipy.sparse.csr_array(X)
    compiled = jax.jit(lambda model, X: jmlcc.marginals(model, X).probabilities)
    model.save(tmp_path / "model")
    answers = [
        model.predict_proba(stored),
        jmlcc.load(tmp_path / "model").predict_proba(X),
        jmlcc.marginals(pure, X).probabilities,
        compiled(pure, model.model_inputs(X)),
        *([] if kind == "timestamp" else [compiled(pure, jmlcc.sparse(stored))]),
    ]
    for answer in answers:
        assert_allclose(answer, expected, atol=1e-3)


def test_a_mesh_finds_and_reads_the_same_codes():
    X, Y = coded_table("timestamp")
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("rows",))
    split, plain = (jmlcc.BinaryRelevance(penalty=1.0, mesh=x).fit(X, Y) for x in (mesh, None))
    assert_allclose(split.predict_proba(X), plain.predict_proba(X), atol=0.01)


@storages
@pytest.mark.parametrize("kind", ["timestamp", "words"])
def test_the_terms_of_codes_add_up(storage, kind):
    X, Y = coded_table(kind)
    model = jmlcc.BinaryRelevance(penalty=3.0).fit(X, Y)
    why = model.explain(storage(X[:4]))
    totals = why.groupby(["row", "label"])["contribution"].sum()
    assert_allclose(totals, logit(model.predict_proba(X[:4]).astype(float)).ravel(), atol=0.01)
    assert not (why["kind"] == "rest").any()


def test_a_marked_code_has_a_coefficient_and_leads_its_explanation():
    X, Y = coded_table("timestamp")
    frame = pd.DataFrame(X[:, :3], columns=["a", "year", "b"]).assign(kind=["x", "y"] * 300)
    model = jmlcc.BinaryRelevance(penalty=1.0).fit(frame, Y)
    weight = model.coefficients().loc["year = 0", 2]
    first = model.explain(frame[:1], labels=2).iloc[0]
    assert (first["term"], first["value"]) == ("year", 0)
    assert first["contribution"] == pytest.approx(weight, abs=1e-4)
    assert weight > 4


def test_codes_on_a_graph():
    X, Y, A = noisy_graph()
    known, hidden = masked(Y)
    coded = X.copy()
    coded[::20, 0] = 9999
    plain = jmlcc.CollectiveClassifier().fit(X, known, graph=A).predict(X, known=known, graph=A)
    model = jmlcc.CollectiveClassifier().fit(coded, known, graph=A)
    found = model.predict(coded, known=known, graph=A)
    assert (found == Y)[hidden].mean() > (plain == Y)[hidden].mean() - 0.02
    assert "column 0 = 9999" in model.coefficients().index
