"""What is recorded beside a model file: the parts that it needs, its inputs, and its answers."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import sparse

import jmlcc
from tests.parts import Quadratic, RadialGate, frequent_first


class TokenSum(eqx.Module):
    """An encoder of a dictionary of arrays."""

    table: jax.Array

    def __call__(self, X, *, key):
        return (self.table[X["ids"]] * X["mask"][..., None]).sum(1)


class RunningSum(eqx.Module):
    """A conditional whose state is a weighted sum of the labels so far."""

    weights: jax.Array
    steps: jax.Array

    def encode(self, X):
        return X @ self.weights

    def start(self, code):
        return jnp.zeros(len(self.steps))

    def next_logit(self, code, state, label):
        return code[label] + state[label]

    def advance(self, code, state, label, value):
        return state + value * self.steps[label]


def any_neighbour(A, labels, known):
    return jnp.minimum(A @ labels, 1)


def own_parts():
    random = np.random.default_rng(0)
    return {
        "conditional": Quadratic(4, 3),
        "stateful": RunningSum(jnp.zeros((4, 3)), jnp.zeros((3, 3))),
        "gate": RadialGate(jnp.asarray(random.normal(size=(2, 4)), float)),
        "encoder": TokenSum(jnp.asarray(0.1 * random.normal(size=(8, 4)), float)),
        "learner": frequent_first,
        "aggregate": any_neighbour,
    }


def to_json(X):
    if isinstance(X, pd.DataFrame):
        return {"frame": X.astype(object).where(X.notna(), None).to_dict("list")}
    if isinstance(X, dict):
        return {"arrays": {name: each.tolist() for name, each in X.items()}}
    if isinstance(X, list):
        return {"list": X}
    return {"sparse": X.toarray().tolist()} if sparse.issparse(X) else {"array": X.tolist()}


def from_json(recorded):
    [(form, values)] = recorded.items()
    if form == "arrays":
        return {name: np.array(each) for name, each in values.items()}
    forms = {"frame": pd.DataFrame, "sparse": sparse.csr_array, "array": np.array, "list": list}
    return forms[form](values)


def graph_from(edge_types, n):
    """A symmetric or directed matrix for each list of `[source, target, weight]`."""
    edges = [np.array(each) for each in edge_types]
    return tuple(sparse.csr_array((x[:, 2], x[:, :2].T.astype(int)), shape=(n, n)) for x in edges)


def answers(model, inputs):
    """What must come out the same, and what must within rounding. Nothing here is sampled."""
    X, context = None if inputs["X"] is None else from_json(inputs["X"]), {}
    if "edges" in inputs:
        known = np.array(inputs["known"], float)
        context = {"graph": graph_from(inputs["edges"], len(known)), "known": known}
        if types := getattr(model, "edge_types_", None):
            context["graph"] = dict(zip(types, context["graph"], strict=True))
    if not hasattr(model, "predict"):
        return _of_a_pure_model(model, X, context)

    same = {"predict": to_json(model.predict(X, **context))}
    scores = getattr(model, "predict_proba", None) or model.decision_function
    close = {"scores": scores(X, **context)}
    if hasattr(model, "top_label_sets") and close["scores"].shape[1] <= 16:
        top = model.top_label_sets(X, 2, **context)
        same["top_label_sets"], close["log_prob"] = top.labels.tolist(), top.log_prob
    if hasattr(model, "thresholds_"):
        for loss in "micro_f1", "macro_f1":
            same[loss] = to_json(model.predict(X, loss, **context))
    if "coverage" in inputs:
        sets = model.prediction_sets(X, inputs["coverage"], **context)
        same["prediction_sets"] = [each.tolist() for each in sets.labels]
    return same, close


def _of_a_pure_model(model, X, context):
    if context:
        run = jmlcc.collective.infer(model, X, context["graph"], known=context["known"])
        return {"labels": np.asarray(run.labels).tolist()}, {"scores": run.scores}
    best = jmlcc.mode(model, X)
    close = {"log_prob": best.log_prob, "scores": jmlcc.marginals(model, X).probabilities}
    return {"labels": np.asarray(best.labels).tolist()}, close
