"""How the files in this folder were made, by release 0.1.0. They are never written again.

PYTHONPATH=RELEASE python tests/files/format-1/write.py NAME...
"""

import json
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
from scipy import sparse
from scipy.special import expit

import jmlcc
from jmlcc import ChainEnsemble, ChainMixture, ClassifierChain, CollectiveClassifier
from jmlcc.cli._commands import app
from tests.parts import Quadratic

HERE = Path(__file__).parent
MOODS = ["calm", "happy", "sad"]
ESTIMATORS = {
    "mixture": ChainMixture(n_experts=2, n_restarts=2, penalty=1.0),
    "kernel-chain": ClassifierChain(MOODS, conditional="kernel", n_landmarks=16),
    "powerset": ClassifierChain(MOODS, conditional="kernel", n_landmarks=16, inference="powerset"),
    "per-parent-tree": jmlcc.ClassifierTree(per_parent=True, penalty=1.0),
    "mlp": ClassifierChain(MOODS, conditional="mlp"),
    "svm-ensemble": ChainEnsemble(2, conditional="svm", penalty=1.0),
    "collective": CollectiveClassifier(max_rounds=2),
    "icml": CollectiveClassifier.paper(bootstrap="attributes"),
    "tags": jmlcc.BinaryRelevance(penalty=1.0),
    "signs": jmlcc.BinaryRelevance(penalty=1.0),
    "single-target": jmlcc.BinaryRelevance(penalty=1.0),
    "single-target-of-signs": jmlcc.BinaryRelevance(penalty=1.0),
    "text": jmlcc.BinaryRelevance(penalty=1.0),
    "relevance": jmlcc.BinaryRelevance(),
    "sparse-kernel": jmlcc.BinaryRelevance(conditional="kernel", n_landmarks=4, penalty=1.0),
    "seen": ChainEnsemble(2, inference="seen", penalty=1.0),
    "dag": ClassifierChain(structure=jmlcc.learn_dag, inference="greedy", penalty=1.0),
    "given-structure": ClassifierChain(structure=jmlcc.structures.tree([1, -1, 1]), penalty=1.0),
    "idle-experts": ChainMixture("tree", max_experts=4, n_restarts=2, penalty=1.0),
    "gradient-mixture": ChainMixture(
        n_experts=2, fitting="gradient", optimizer=optax.adam(0.01), penalty=1.0
    ),
    "own-conditional": ClassifierChain(MOODS, conditional=Quadratic(6, 3), penalty=1.0),
    "graph-mlp": CollectiveClassifier(
        conditional=jmlcc.MLP(6, 3, 4, key=jax.random.key(0)), max_rounds=1, penalty=1.0
    ),
    "graph-condensed": CollectiveClassifier(max_rounds=1),
    "graph-borrowed": CollectiveClassifier(
        local=ClassifierChain([0, 1, 2], penalty=1.0),
        update="soft",
        aggregate="count",
        penalty=1.0,
    ),
    "graph-two-types": CollectiveClassifier.paper("ml-ica", aggregate="mode", directed=True),
}
COMMANDS = {
    "command-line": "--labels -3 --id song --text lyrics --method pcc --penalty 1",
    "command-line-tags": "--tags moods --id song --ignore lyrics --method br --penalty 1",
}
VERSES = ["Don't STOP, the sun", "l'été à 2 — ÉTÉ", "rain_drops & e-mail", "雨の日 rain", None]


def songs(n=256):
    random = np.random.default_rng(0)
    tempo, loudness, minor = random.normal(size=n), random.normal(size=n), random.random(n) < 0.5
    calm = random.random(n) < expit(-2 * tempo * np.sign(loudness) - loudness)
    happy = random.random(n) < expit(3 * calm - 1.5 + tempo)
    sad = random.random(n) < expit(3 * minor - 3 * happy)
    features = {"tempo": 110 + 20 * tempo, "loudness": loudness}
    features["key"] = np.where(minor, "minor", "major")
    features["lyrics"] = np.where(sad & (tempo < 0), "rain and tears", "sun and rain")
    return pd.DataFrame(features), pd.DataFrame(np.c_[calm, happy, sad].astype(int), columns=MOODS)


def counts(n=1024, m=100):
    """Enough rare words to stay sparse. Only the first six bear on the labels."""
    random = np.random.default_rng(0)
    X = (random.random((n, m)) < 0.1).astype(float)
    Y = random.random((n, 3)) < expit(7 * (X[:, :3] + X[:, 3:6]) - 3.5)
    return sparse.csr_array(X), Y.astype(int)


def tags_of(Y):
    return [list(Y.columns[row == 1]) for row in Y.to_numpy()]


def case(name):
    """The training features and labels, and the rows to predict if they are not `rows.csv`."""
    X, Y = songs()
    if name in ("relevance", "sparse-kernel", "graph-condensed"):
        X, Y = counts()
        return X, Y, {"sparse": X[:5].toarray().astype(int).tolist()}
    if name == "text":
        verses = np.array(VERSES, object)[(2 * Y.calm + Y.sad + (X.tempo > 130)).to_numpy()]
        X = pd.DataFrame({"verse": verses, "key": pd.Categorical(X.key.where(X.loudness < 1))})
        X.attrs["text"] = ["verse"]
        later = [*VERSES, "SUN sun sun, don t", "ete 雨"]
        return X, Y, {"frame": {"verse": later, "key": ["major", "minor", None, *["major"] * 4]}}
    if name == "signs":
        numbers = X[["tempo", "loudness"]].to_numpy()
        return numbers, 2 * Y.to_numpy() - 1, {"array": numbers[:5].round(2).tolist()}
    forms = {
        "tags": tags_of(Y),
        "single-target": np.where(Y.sad, "sad", "fine"),
        "single-target-of-signs": 2 * Y.sad.to_numpy() - 1,
    }
    return X, forms.get(name, Y), None


def later_rows(given):
    if given is None:
        return pd.read_csv(HERE / "rows.csv")
    [(form, values)] = given.items()
    return {"sparse": sparse.csr_array, "frame": pd.DataFrame, "array": np.array}[form](values)


def edges(name, n):
    """Each row is linked to the next, and in a second type of edge to the one after."""
    steps = (1, 2) if name == "graph-two-types" else (1,)
    return [[(row, row + step) for row in range(n - step)] for step in steps]


def answers(model, rows, context):
    scores = getattr(model, "predict_proba", None) or model.decision_function
    if "edge_types" in context:
        context = {"graph": tuple(context["edge_types"])}
    labels = model.predict(rows, **context)
    if not isinstance(labels, list):
        labels = labels.to_dict("list") if isinstance(labels, pd.DataFrame) else labels.tolist()
    return {"labels": labels, "scores": scores(rows, **context).round(6).tolist()}


def write(name):
    path, (X, Y, given) = HERE / f"{name}.jmlcc", case(name)
    rows, context = later_rows(given), {}
    if name in COMMANDS:
        moods = pd.Series(map("|".join, tags_of(Y)), name="moods")
        table = X.join(moods if "--tags" in COMMANDS[name] else Y)
        table.to_csv(file := HERE / "training.csv", index_label="song")
        app(["fit", str(file), *COMMANDS[name].split(), "--out", str(path)], standalone_mode=False)
        file.unlink()
        model = jmlcc.load(path)
    elif isinstance(model := ESTIMATORS[name], CollectiveClassifier):
        model.fit(X, Y, graph=tuple(edges(name, len(Y)))).save(path)
        later = edges(name, rows.shape[0])
        context = {"edge_types": later} if len(later) > 1 else {"graph": later[0]}
    else:
        model.fit(X, Y).save(path)
    if name in ("collective", "graph-mlp", "graph-borrowed"):
        context["known"] = [[1, 0, 1]] + [[np.nan] * 3] * (rows.shape[0] - 1)
    expected = {"rows": given, "context": context, **answers(model, rows, context)}
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        write(name)
