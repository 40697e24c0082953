"""A column of vectors works wherever its elements would."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jmlcc

RANDOM = np.random.default_rng(0)
V = RANDOM.normal(3, 1, size=(60, 2))
OTHERS = pd.DataFrame({"x": RANDOM.normal(5, 1, 60), "key": RANDOM.choice(["C", "G"], 60)})
Y = np.column_stack([V[:, 0] > 3, V[:, 1] > OTHERS["x"] - 2]).astype(int)


def both(others):
    """The same features with a vector, and with two plain columns."""
    plain = pd.DataFrame(V, columns=["v0", "v1"]).join(OTHERS[others])
    return pd.DataFrame({"v": list(V)}).join(OTHERS[others]), plain


@pytest.mark.parametrize("others", [["x"], ["x", "key"]])
def test_coefficients_and_explanations_name_each_element(others):
    found = []
    for X in both(others):
        model = jmlcc.BinaryRelevance(penalty=1.0).fit(X, Y)
        terms = model.explain(X[:2], labels=[0, 1])
        terms = terms.replace({"v[0]": "v0", "v[1]": "v1"}).sort_values(["row", "label", "term"])
        terms = terms[terms["kind"].isin(["column", "category", "baseline"])]
        table = model.coefficients().rename({"v[0]": "v0", "v[1]": "v1"}).sort_index()
        found.append((terms, table))
    (terms, table), (expected_terms, expected_table) = found
    assert terms["term"].tolist() == expected_terms["term"].tolist()
    assert_allclose(terms["contribution"], expected_terms["contribution"], atol=1e-2)
    pd.testing.assert_frame_equal(table, expected_table, atol=1e-2)


@pytest.mark.parametrize("others", [["x"], ["x", "key"]])
def test_occlusion_finds_the_element_that_matters(others):
    X = both(others)[0]
    model = jmlcc.BinaryRelevance(conditional="kernel", penalty=1.0).fit(X, Y)
    terms = model.explain(X, rows=[int(V[:, 0].argmax())], labels=[0])
    assert terms.loc[:, ["term", "value"]].iloc[0].tolist() == ["v[0]", V[:, 0].max()]


def test_a_saved_and_calibrated_model_reads_vectors(tmp_path):
    X, plain = both(["x", "key"])
    model = jmlcc.BinaryRelevance(penalty=1.0).fit(X[:40], Y[:40])
    model.calibrate(X[40:], Y[40:]).save(tmp_path / "model")
    expected = jmlcc.BinaryRelevance(penalty=1.0).fit(plain[:40], Y[:40]).predict_proba(plain)
    assert_allclose(jmlcc.load(tmp_path / "model").predict_proba(X), expected, atol=1e-3)


def test_evaluate_reads_vectors():
    methods = {"br": jmlcc.BinaryRelevance(penalty=1.0)}
    first, second = (jmlcc.evaluate(methods, (X, Y), folds=2) for X in both(["x"]))
    assert_allclose(first.results["br"]["exact_match"], second.results["br"]["exact_match"])
