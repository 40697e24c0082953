"""The order of named rows, labels and columns changes no answer, and a fit no more than a seed."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone

import jmlcc
from jmlcc import CollectiveClassifier
from jmlcc.cli import main
from jmlcc.evaluation import metrics
from tests.estimators.grid import ESTIMATORS as ON_TABLES

ESTIMATORS = ON_TABLES | {
    "svm": jmlcc.ClassifierChain(conditional="svm"),
    "annealed": jmlcc.ClassifierChain(inference="anneal"),
    "18 labels": jmlcc.ClassifierChain(penalty=3.0),
    "collective": CollectiveClassifier(max_rounds=2),
    "ml-ica": CollectiveClassifier.paper("ml-ica"),
    "icml": CollectiveClassifier.paper("icml", conditional="linear"),
}
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)


def named_data(name, seed, n):
    """Features of every kind, labels, and for a graph model edges between rows that are alike."""
    random, d = np.random.default_rng(seed), 18 if name == "18 labels" else 4
    ids, numbers = [f"row {seed}.{row}" for row in range(n)], random.normal(size=(n, 3))
    logits = 2 * numbers @ np.random.default_rng(0).normal(size=(3, d)) + random.normal(size=(n, 1))
    Y = pd.DataFrame(random.random((n, d)) < expit(logits), ids, dtype=float).add_prefix("label ")
    X = pd.DataFrame(numbers, ids, ["tempo", "volume", "pitch"])
    X["key"] = np.where(X.pitch + random.normal(size=n) > 0, "major", "minor")
    X["volume"] = X.volume.mask(random.random(n) < 0.05)
    if not isinstance(ESTIMATORS[name], CollectiveClassifier):
        return {"X": X, "y": Y}
    is_alike = (Y.to_numpy()[:, None] == Y.to_numpy()).all(2)
    ends = np.argwhere(random.random((n, n)) < np.where(is_alike, 12, 1) / n)
    edges = pd.DataFrame(np.array(ids)[ends], columns=["source", "target"])
    return {"X": X, "y": Y, "graph": edges.assign(weight=random.uniform(1, 2, len(ends)))}


def shuffled(arguments, seed, axes=("index", "columns")):
    """Each frame or series in an order of its own."""
    random = np.random.default_rng(seed)

    def shuffle(values):
        for axis in axes[: values.ndim]:
            values = values.sample(frac=1, axis=axis, random_state=random)
        return values

    return {name: shuffle(values) for name, values in arguments.items()}


@functools.cache
def fitted(name):
    return clone(ESTIMATORS[name]).fit(**named_data(name, 0, 150))


def every_answer(model, X, y, known, held_out, weight, costs, **graph):
    """Each method's answer, with the rows in the order of their names."""
    given, order = {"known": known, **graph}, X.index.argsort()
    calls = {
        "predict": lambda: (
            [model.predict(X, loss, **given) for loss in ("subset", "hamming", "f1")]
            + [model.predict(X, top_k=2, **given)]
        ),
        "predict_proba": lambda: [model.predict_proba(X, **given)],
        "decision_function": lambda: [model.decision_function(X, **given)],
        "mode": lambda: [
            *model.mode(X, **given),
            model.predict(X, "hamming", costs=(1, costs), **given),
        ],
        "marginals": lambda: model.marginals(X, **given),
        "top_label_sets": lambda: [model.top_label_sets(X, 2, **given).log_prob],
        "log_prob": lambda: [model.log_prob(X, y, **given)],
        "infer": lambda: model.infer(X, **given)[:2],
        "thresholds_": lambda: [model.predict(X, x, **given) for x in ("micro_f1", "macro_f1")],
    }
    found = {
        method: [np.asarray(each)[order] for each in call()]
        for method, call in calls.items()
        if hasattr(model, method)
    }
    if hasattr(model, "calibrate"):
        given = given if graph else {}
        sets = model.calibrate(X, held_out, **given).prediction_sets(X, 0.3, max_sets=50, **given)
        found["prediction_sets"] = [sets.sizes[order], sets.covers(y)[order]]
    why = model.explain(X, known, rows=min(X.index), **graph)
    found["explain"] = [why.set_index(["label", "term"]).sort_index()["contribution"]]
    predicted = model.predict(X, known=known, **graph)
    found["score"] = [model.score(X, y, weight, known=known, **graph)]
    return found | {"metrics": [metrics(y, predicted)["macro_f1"]]}


@every_estimator
@pytest.mark.filterwarnings("ignore:.*had to be cut short")
def test_no_order_changes_an_answer_of_a_fitted_model(name):
    data, random = named_data(name, 1, 40), np.random.default_rng(0)
    Y, is_hidden = data["y"], np.arange(40)[:, None] < 20
    arguments = data | {
        "known": Y.mask(is_hidden | (random.random(Y.shape) < 0.3)),
        "held_out": Y.where(np.broadcast_to(is_hidden, Y.shape)),
        "weight": pd.Series(random.random(40), Y.index),
        "costs": pd.Series(random.uniform(0.2, 5, Y.shape[1]), Y.columns),
    }
    expected = every_answer(fitted(name), **arguments)
    for seed in range(2):
        for method, answers in every_answer(fitted(name), **shuffled(arguments, seed)).items():
            for found, wanted in zip(answers, expected[method], strict=True):
                assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, err_msg=method)


@every_estimator
def test_an_order_changes_a_fit_no_more_than_a_seed_does(name):
    data, later = named_data(name, 0, 150), named_data(name, 1, 200)
    later["known"] = later.pop("y").mask(lambda Y: np.arange(Y.size).reshape(Y.shape) < 400)

    def scores(model):
        method = getattr(model, "predict_proba", None) or model.decision_function
        return method(**later, as_frame=True)

    def distance(arguments, **changes):
        model = clone(ESTIMATORS[name]).set_params(**changes).fit(**arguments)
        return (scores(model) - expected).abs().mean(axis=None, skipna=False)

    expected = scores(fitted(name))
    by_rows = distance(shuffled(data, 0, ["index"]))
    by_all = np.median([distance(shuffled(data, seed), random_state=seed) for seed in (1, 2, 3)])
    # A seed moves a tuned penalty by a step or not at all, so one that does may take a few draws.
    by_seed = (distance(data, random_state=seed) for seed in range(1, 20))
    assert by_rows < 2e-3
    assert any(by_all <= each + 1e-3 for each in by_seed)


@pytest.mark.parametrize("name", ["m-cc", "18 labels"])
def test_the_pure_functions_answer_each_row_wherever_it_stands(name):
    random, key = np.random.default_rng(0), jax.random.key(0)
    model = fitted(name).model_
    X, order = random.normal(size=(30, 5)), random.permutation(30)
    Y = random.integers(2, size=(30, len(fitted(name).label_names_))).astype(float)
    known = np.where(random.random(Y.shape) < 0.2, Y, np.nan)
    for call in [
        lambda rows: jmlcc.log_prob(model, X[rows], Y[rows]),
        lambda rows: jmlcc.marginals(model, X[rows], known=known[rows], key=key).probabilities,
        lambda rows: jmlcc.mode(model, X[rows], known=known[rows]).labels,
        lambda rows: jmlcc.top_label_sets(model, X[rows], 3, known=known[rows]).log_prob,
        lambda rows: jmlcc.greedy(model, X[rows], known=known[rows]),
        lambda rows: jmlcc.anneal(model, X[rows], known=known[rows], key=key).labels,
        lambda rows: jmlcc.decide(model, X[rows], "f1", known=known[rows], key=key).labels,
    ]:
        assert_allclose(call(order), np.asarray(call(np.arange(30)))[order], atol=1e-4)


@pytest.mark.parametrize("name", ["br", "ml-ica"])
def test_evaluate_gives_the_same_figures_for_any_order_of_the_labels_rows(name):
    data = named_data(name, 0, 100)
    data["groups"] = pd.Series(np.arange(100) // 4, data["X"].index)

    def figures(X, y, **others):
        found = jmlcc.evaluate({"it": ESTIMATORS[name]}, (X, y), folds=2, **others)
        return found.by_label("it").sort_index()

    reordered = shuffled(data, 0, ["index"]) | {"X": data["X"]}
    pd.testing.assert_frame_equal(figures(**reordered), figures(**data), atol=1e-3)


@pytest.mark.parametrize("method", ["pcc", "collective"])
def test_the_command_line_predicts_the_same_from_a_reordered_file(method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edges = "--edges edges.csv" * (method == "collective")

    def run(command, data):
        data["X"].join(data["y"]).reset_index(names="id").to_csv("rows.csv", index=False)
        data["graph"][["source", "target"]].to_csv("edges.csv", index=False)
        with pytest.raises(SystemExit, match="0"):
            main(f"{command} {edges}".split())

    def predicted(data):
        run("predict model rows.csv --known --out out.csv", data)
        return pd.read_csv("out.csv", index_col="id").sort_index()

    run(
        f"fit rows.csv --id id --labels -4 --method {method} --out model", named_data("icml", 0, 99)
    )
    later = named_data("icml", 1, 40)
    later["y"].iloc[::2] = np.nan
    pd.testing.assert_frame_equal(predicted(shuffled(later, 0)), predicted(later), atol=1e-4)
