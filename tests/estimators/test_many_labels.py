"""Hundreds and thousands of labels: lean models, sparse labels, and a quick refusal."""

import jax
import numpy as np
import pytest
import scipy.sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import jmlcc


def planted(n=600, m=30, d=300, seed=0):
    random = np.random.default_rng(seed)
    X = (random.random((n, m)) < 0.1).astype(float)
    return X, (X[:, np.arange(d) % m] * (random.random((n, d)) < 0.8)).astype(int)


@pytest.mark.parametrize("kind", [jmlcc.BinaryRelevance, jmlcc.ClassifierTree])
def test_the_model_has_no_square_of_labels(kind, tmp_path):
    (X, Y), (fresh, truth) = planted(), planted(100, seed=1)
    kind().fit(X, Y).save(tmp_path / "model")
    model = jmlcc.load(tmp_path / "model")
    assert max(leaf.size for leaf in jax.tree.leaves(model.model_)) == 300 * 30
    assert model.mode(fresh).certified.all()
    assert (model.predict(fresh) == truth).mean() > 0.97
    assert model.coefficients().shape[1] == 300


def test_sparse_labels_give_scikit_learns_regressions():
    X, Y = planted()
    model = jmlcc.BinaryRelevance(penalty=1.0).fit(X, scipy.sparse.csr_array(Y))
    chances = model.predict_proba(X)
    for label in 0, 150, 299:
        oracle = LogisticRegression(tol=1e-8).fit(X, Y[:, label]).predict_proba(X)[:, 1]
        np.testing.assert_allclose(chances[:, label], oracle, atol=0.02)


def test_labels_stay_sparse_from_the_file_to_the_prediction(tmp_path):
    X, Y = planted()
    lines = [
        ",".join(map(str, np.flatnonzero(y))) + "".join(f" {j}:1" for j in np.flatnonzero(x))
        for x, y in zip(X, Y, strict=True)
        if y.any()
    ]
    (tmp_path / "rows.txt").write_text("\n".join([f"{len(lines)} 30 300", *lines]))
    data = jmlcc.data.read(tmp_path / "rows.txt", sparse_labels=True)
    np.testing.assert_array_equal(data.Y.toarray(), Y[Y.any(1)])
    found = jmlcc.BinaryRelevance().fit(data.X, data.Y).predict(data.X, top_k=5)
    assert scipy.sparse.issparse(found)
    assert (found.sum(1) == 5).all()
    assert (found * data.Y).sum() > 0.75 * found.sum()


@pytest.mark.parametrize("kind", [jmlcc.ClassifierChain, jmlcc.ChainMixture, jmlcc.AutoClassifier])
def test_a_job_too_large_for_any_machine_is_refused_with_what_would_fit(kind):
    Y = scipy.sparse.eye_array(100, 1_000_000, format="csr")
    with pytest.raises(ValueError, match=r"would take about .* GiB .* BinaryRelevance\(\)"):
        kind().fit(np.eye(100), Y)


def texts(by_shares, n=700, m=200, d=260, seed=0):
    """Rows of 2 to 40 words, whose labels follow the words' shares, or else their sum."""
    random = np.random.default_rng(seed)
    X = (random.random((n, m)) < random.choice([0.01, 0.03, 0.2], (n, 1))).astype(float)
    scores = X @ np.random.default_rng(0).normal(size=(m, d))
    scores = 4 * scores / np.maximum(X.sum(1, keepdims=True), 1) ** 0.5 if by_shares else scores
    scores = scores if by_shares else scores + 0.3 * X.sum(1, keepdims=True)
    return scipy.sparse.csr_array(X), (scores + random.logistic(size=(n, d)) > 2).astype(int)


@pytest.mark.parametrize("stored", [np.asarray, scipy.sparse.csr_array])
def test_rows_get_one_length_where_their_shares_decide(stored, tmp_path):
    (X, Y), (fresh, _) = texts(by_shares=True), texts(by_shares=True, n=50, seed=1)
    jmlcc.BinaryRelevance().fit(X, stored(Y)).save(tmp_path / "model")
    model = jmlcc.load(tmp_path / "model")
    length = model.coefficients().attrs["row_length"]
    assert length == pytest.approx(X.sum(1).mean() ** 0.5, 1e-4)
    oracle = LogisticRegression(C=1 / model.penalty_, tol=1e-8).fit(length * normalize(X), Y[:, 7])
    expected = oracle.decision_function(length * normalize(fresh))
    assert (fresh.sum(1) == 0).any()
    np.testing.assert_allclose(model.predict_proba(fresh)[:, 7], expit(expected), atol=0.02)
    for factor in 1e-25, 1e25:
        np.testing.assert_allclose(
            model.predict_proba(factor * fresh), model.predict_proba(fresh), atol=1e-5
        )
    why = model.explain(fresh, labels=7)
    assert why.attrs["method"] == "exact"
    np.testing.assert_allclose(why.groupby("row")["contribution"].sum(), expected, atol=0.1)


def test_a_row_is_explained_at_its_length_in_scaled_units():
    X, Y = texts(by_shares=True)
    measured = np.random.default_rng(0).normal(1e6, 300, (len(Y), 1))
    X = np.hstack([X.toarray(), measured])
    model = jmlcc.BinaryRelevance().fit(X, Y)
    assert "row_length" in model.coefficients().attrs
    sums = model.explain(X[:30], labels=7).groupby("row")["contribution"].sum()
    np.testing.assert_allclose(expit(sums), model.predict_proba(X[:30])[:, 7], atol=1e-4)


@pytest.mark.parametrize(
    ("by_shares", "settings"), [(False, {}), (True, {"standardize": False}), (True, {"penalty": 1})]
)
def test_rows_keep_their_lengths_where_those_matter_or_the_user_says_so(by_shares, settings):
    model = jmlcc.BinaryRelevance(**settings).fit(*texts(by_shares))
    assert "row_length" not in model.coefficients().attrs


@pytest.mark.slow
@pytest.mark.parametrize("by_shares", [True, False])
def test_lengths_are_chosen_under_jit_as_in_a_plain_call(by_shares):
    X, Y = texts(by_shares)

    def chances(X):
        alone = jmlcc.structures.independent(Y.shape[1])
        return jmlcc.marginals(jmlcc.recipes.fit_chain(X, Y, alone, key=jax.random.key(0))[0], X)

    np.testing.assert_allclose(jax.jit(chances)(jmlcc.sparse(X)), chances(X), atol=0.03)
