import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import jmlcc
from tests.oracles import planted


def table(n, d=4):
    X, Y = planted(n=n)
    frame = pd.DataFrame(
        {"time": 1.7e9 + 30 * X[:, 0], "size": X[:, 1], "kind": np.where(X[:, 2] > 0, "a", "b")}
    )
    noise = np.random.default_rng(0).random((n, d - 4)) < 0.1
    return frame, np.c_[Y, noise]


def exported(model, X):
    def answers(inputs, Y):
        marginals = jmlcc.marginals(model.model_, inputs, key=jax.random.key(0)).probabilities
        return (
            jmlcc.mode(model.model_, inputs).labels,
            marginals,
            jmlcc.log_prob(model.model_, inputs, Y),
        )

    (n,), width = jax.export.symbolic_shape("n"), model.model_inputs(X[:1]).shape[1]
    shapes = (n, width), (n, len(model.classes_))
    specs = map(jax.ShapeDtypeStruct, shapes, (np.float32, np.int32))
    return jax.export.export(jax.jit(answers))(*specs)


@pytest.mark.parametrize(
    ("estimator", "d"),
    [
        (jmlcc.BinaryRelevance(), 4),
        (jmlcc.ClassifierChain(), 18),
        (jmlcc.ClassifierTree(constraints=jmlcc.Constraints(implies=[(4, 0)])), 5),
        (jmlcc.ChainMixture(n_experts=2), 4),
        (jmlcc.AutoClassifier("low"), 4),
    ],
    ids=repr,
)
def test_an_exported_model_gives_the_estimators_answers_for_any_number_of_rows(estimator, d):
    X, Y = table(1000, d)
    Y[:, 4:5] *= Y[:, :1]
    model = estimator.fit(X[:300], Y[:300])
    serve = exported(model, X)
    for n in 1, 37, 1000:
        labels, marginals, log_probs = serve.call(model.model_inputs(X[:n]), Y[:n].astype(np.int32))
        assert (labels == model.predict(X[:n])).all(1).mean() > 0.995
        assert np.quantile(abs(marginals - model.predict_proba(X[:n])), 0.99) < 1e-3
        assert np.quantile(abs(log_probs - model.log_prob(X[:n], Y[:n])), 0.99) < 1e-3


def test_it_runs_in_a_process_without_jmlcc(tmp_path):
    X, Y = table(300)
    model = jmlcc.ClassifierChain().fit(X, Y)
    (tmp_path / "model").write_bytes(exported(model, X).serialize())
    np.savez(tmp_path / "rows.npz", X=model.model_inputs(X), Y=model.predict(X).astype(np.int32))
    code = """
import sys, jax, numpy as np
sys.modules["jmlcc"] = None
rows, serve = np.load("rows.npz"), jax.export.deserialize(bytearray(open("model", "rb").read()))
assert (serve.call(rows["X"], rows["Y"])[0] == rows["Y"]).all()
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_timestamps_survive_jit_or_are_refused():
    X, Y = table(300)
    X = X[["time", "size"]].to_numpy()
    model = jmlcc.ClassifierChain().fit(X, Y)
    compiled = jax.jit(jmlcc.log_prob)
    for log_prob in jmlcc.log_prob, compiled:
        found = log_prob(model.model_, model.model_inputs(X), Y.astype(int))
        np.testing.assert_allclose(found, model.log_prob(X, Y), atol=1e-4)
    np.testing.assert_allclose(jmlcc.log_prob(model.model_, X, Y), model.log_prob(X, Y), atol=1e-5)
    with pytest.raises(ValueError, match=r"column 0 of X would lose.*model_inputs"):
        compiled(model.model_, X, Y)


def test_a_model_of_sparse_words_and_measurements_takes_dense_inputs():
    X, Y = planted(n=400)
    texts = [f"{'cat' if y[0] else 'dog'} w{k} v{k % 50}" for k, y in enumerate(Y)]
    frame = pd.DataFrame({"size": X[:, 0], "text": texts})
    frame.attrs["text"] = ["text"]
    model = jmlcc.ClassifierChain(standardize="ranks").fit(frame, Y)
    found = jax.jit(jmlcc.log_prob)(model.model_, model.model_inputs(frame), Y.astype(int))
    np.testing.assert_allclose(found, model.log_prob(frame, Y), atol=1e-3)
