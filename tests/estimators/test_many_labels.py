"""Hundreds and thousands of labels: lean models, sparse labels, and a quick refusal."""

import jax
import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression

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
