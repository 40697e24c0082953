"""How the files in this folder were made, by commit 9758d58. They are never written again.

PYTHONPATH=RELEASE:. python tests/files/format-2/write.py [NAME...]
"""

import json
import sys
import zipfile
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import optax
import pandas as pd
from scipy import sparse
from scipy.special import expit

import jmlcc
from jmlcc import (
    AutoClassifier,
    BinaryRelevance,
    ChainEnsemble,
    ChainMixture,
    ClassifierChain,
    ClassifierTree,
    CollectiveClassifier,
    Constraints,
)
from jmlcc.cli._commands import app
from jmlcc.collective import _aggregates as aggregates
from tests.files.recorded import answers, graph_from, own_parts, to_json

HERE = Path(__file__).parent
KEY, OWN, N_ASKED = jax.random.key(0), own_parts(), 8
MOODS = ["calm", "happy", "sad"]
RULES = Constraints(implies=[("cat", "animal"), ("dog", "animal")], at_most_one=[["cat", "dog"]])


def numbers(n=200):
    """Labels that need a line, a product, a step and one another. One column has a long tail."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 4))
    calm = random.random(n) < expit(-4 * X[:, 0] * np.sign(X[:, 1]) - X[:, 1])
    happy = random.random(n) < expit(3 * calm - 1.5 + 2 * X[:, 3])
    sad = random.random(n) < expit(5 * (X[:, 2] > 0.3) - 3 * happy - 1)
    X[:, 3] = np.exp(X[:, 3])
    return X.round(3), np.c_[calm, happy, sad].astype(int)


def songs():
    """Numbers with gaps, a category and a text."""
    X, Y = numbers()
    X = pd.DataFrame({"tempo": (110 + 20 * X[:, 0]).round(), "volume": X[:, 1], "pitch": X[:, 2]})
    X["key"] = np.where(X.pitch > 0.3, "minor", "major")
    X["lyrics"] = np.where(Y[:, 1] & (X.tempo > 100), "Sun and l'été", "rain and tears, rain")
    X.loc[3::17, "volume"], X.attrs["text"] = np.nan, ["lyrics"]
    return X, pd.DataFrame(Y, columns=MOODS)


def tagged():
    X, Y = songs()
    return X, [list(Y.columns[row == 1]) for row in Y.to_numpy()]


def texts():
    X, tags = tagged()
    return (X.lyrics + " in " + X.key).tolist(), tags


def one_target():
    X, Y = numbers()
    return X, np.where(Y[:, 2], "sad", "fine")


def signs():
    X, Y = numbers()
    return X, 2 * Y - 1


def counts(n=1024, m=100):
    """Enough rare words to stay sparse. Only the first six bear on the labels."""
    random = np.random.default_rng(0)
    X = (random.random((n, m)) < 0.1).astype(int)
    Y = random.random((n, 3)) < expit(7 * (X[:, :3] + X[:, 3:6]) - 3.5)
    return sparse.csr_array(X), Y.astype(int)


def few_counts(n=125, m=900):
    """As few rows as stay sparse, so that forests and kernels on them are small."""
    random = np.random.default_rng(0)
    X = (random.random((n, m)) < 0.03).astype(int)
    X[:, :60] = (random.random((n, 6)) < 0.4).repeat(10, 1) & (random.random((n, 60)) < 0.8)
    topics = X[:, :60].reshape(n, 6, 10).any(2)
    Y = random.random((n, 3)) < expit(5 * (topics[:, :3] ^ topics[:, 3:]) + 2 * topics[:, :3] - 3)
    Y[:, 0] = random.random(n) < expit(X[:, :10].sum(1) - X[:, 10:20].sum(1))
    return sparse.csr_array(X * random.integers(1, 4, X.shape)), Y.astype(int)


def animals(n=120):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 4)).round(3)
    kinds = np.array(["cat", "dog", "car", "bird"])[
        (3 * np.sin(2 * X) + random.gumbel(size=X.shape)).argmax(1)
    ]
    Y = {"cat": kinds == "cat", "dog": kinds == "dog", "animal": kinds != "car"}
    return X, pd.DataFrame(Y).astype(int)


def classes():
    X, Y = animals()
    kind = np.select([Y.cat == 1, Y.dog == 1], ["cat", "dog"], "other")
    return X, pd.DataFrame({"kind": pd.Categorical(kind), "large": X[:, 2] > 0})


def many_measured(n=36, d=257):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 3)).round(3)
    directions = X / np.linalg.norm(X, axis=1, keepdims=True)
    return X, (np.sin(2 * directions @ random.normal(size=(3, d))) > 0.5).astype(int)


def many_words(n=1500, m=70, d=257):
    """Rows of few or many words, whose labels follow the words' shares."""
    random = np.random.default_rng(0)
    X = (random.random((n, m)) < random.choice([0.02, 0.04, 0.25], (n, 1))).astype(int)
    scores = 4 * X @ random.normal(size=(m, d)) / np.maximum(X.sum(1, keepdims=True), 1) ** 0.5
    return sparse.csr_array(X), sparse.csr_array(scores + random.logistic(size=(n, d)) > 4)


def tokens(n=200):
    random = np.random.default_rng(0)
    X = {"ids": random.integers(8, size=(n, 4)), "mask": random.random((n, 4)) < 0.8}
    return X, ((X["ids"][..., None] == np.arange(3)) & X["mask"][..., None]).any(1).astype(int)


ON_TABLES = {
    "auto-dense": (AutoClassifier("low"), lambda: numbers(120)),
    "auto-sparse": (AutoClassifier(), few_counts),
    "auto-constraints": (AutoClassifier("low", constraints=RULES), lambda: animals(80)),
    "auto-classes": (AutoClassifier("low"), lambda: tuple(x[:50] for x in classes())),
    "auto-many-labels": (AutoClassifier(), many_measured),
    "relevance": (BinaryRelevance(), counts),
    "many-sparse-labels": (BinaryRelevance(), many_words),
    "tags": (BinaryRelevance(missing_indicators=True), tagged),
    "texts": (BinaryRelevance(), texts),
    "signs": (BinaryRelevance(class_weight={-1: 1, 1: 2}), signs),
    "single-target": (BinaryRelevance(), one_target),
    "chain": (ClassifierChain(), songs),
    "lasso-on-ranks": (ClassifierChain(standardize="ranks", l1_ratio=1.0), numbers),
    "forest": (ClassifierChain(conditional="forest"), lambda: numbers(24)),
    "kernel": (ClassifierChain(conditional="kernel", n_landmarks=16), numbers),
    "sparse-kernel": (BinaryRelevance(conditional="kernel", n_landmarks=4), counts),
    "powerset": (
        ClassifierChain(conditional="kernel", n_landmarks=16, inference="powerset"),
        numbers,
    ),
    "mlp": (ClassifierChain(conditional="mlp"), numbers),
    "recurrent": (ClassifierChain(conditional="recurrent"), numbers),
    "dag": (ClassifierChain(structure=jmlcc.learn_dag, inference="greedy"), numbers),
    "trellis": (ClassifierChain(structure=jmlcc.learn_trellis), numbers),
    "per-parent-tree": (ClassifierTree(per_parent=True), numbers),
    "seen": (ChainEnsemble(2, inference="seen"), numbers),
    "svm-ensemble": (ChainEnsemble(3, conditional="svm", penalty=1.0), numbers),
    "mixture": (ChainMixture(jmlcc.learn_chain, n_experts=2, n_restarts=2), numbers),
    "tree-mixture": (ChainMixture(jmlcc.learn_tree, max_experts=3, n_restarts=1), numbers),
    "gradient-mixture": (
        ChainMixture(n_experts=2, fitting="gradient", optimizer=optax.adam(0.01), penalty=1.0),
        numbers,
    ),
    "classes": (ClassifierChain(), classes),
    "classes-mixture": (ChainMixture(n_experts=2), classes),
    "constraints": (ClassifierChain(constraints=RULES), animals),
    "constraints-tree": (ClassifierTree(constraints=RULES), animals),
    "constraints-svm": (BinaryRelevance(conditional="svm", constraints=RULES), animals),
    "thresholds": (ClassifierChain(tune_thresholds=True), numbers),
    "calibrated": (ClassifierChain(), numbers),
    "own-conditional": (ClassifierChain(conditional=OWN["conditional"], penalty=1.0), numbers),
    "own-stateful": (ClassifierChain(conditional=OWN["stateful"], penalty=1.0), numbers),
    "own-gate": (ChainMixture(OWN["learner"], n_experts=2, gate=OWN["gate"]), numbers),
    "own-encoder": (ClassifierChain(encoder=OWN["encoder"]), tokens),
}
paper = CollectiveClassifier.paper
ON_GRAPHS = {
    "graph": (CollectiveClassifier(max_rounds=3), numbers),
    "graph-none-known": (CollectiveClassifier(max_rounds=3), numbers),
    "graph-alone": (CollectiveClassifier(max_rounds=2), numbers),
    "graph-calibrated": (CollectiveClassifier(max_rounds=1, tune_thresholds=True), numbers),
    "graph-condensed": (CollectiveClassifier(max_rounds=1), counts),
    "graph-constraints": (CollectiveClassifier(max_rounds=1, constraints=RULES), animals),
    "graph-classes": (CollectiveClassifier(max_rounds=1), classes),
    "graph-kernel": (
        CollectiveClassifier(max_rounds=1, conditional="kernel", n_landmarks=8),
        numbers,
    ),
    "graph-mlp": (CollectiveClassifier(conditional="mlp", max_rounds=1, penalty=1.0), numbers),
    "graph-local": (
        CollectiveClassifier(
            local=ChainMixture(n_experts=2), update="soft", aggregate=aggregates.count
        ),
        numbers,
    ),
    "graph-own-aggregate": (
        CollectiveClassifier(aggregate=OWN["aggregate"], update="cautious"),
        numbers,
    ),
    "graph-two-types": (paper("ml-ica", aggregate=aggregates.mode, directed=True), numbers),
    "icml": (paper("icml"), numbers),
    "icml-attributes": (
        paper("icml", bootstrap="attributes", conditional="linear", aggregate=aggregates.fraction),
        numbers,
    ),
    "sl-ica": (paper("sl-ica"), numbers),
}
PURE = {
    "pure-expert": lambda X, Y: jmlcc.fit(jmlcc.structures.chain([2, 0, 1]), X, Y)[0],
    "pure-ensemble": lambda X, Y: jmlcc.fit_ensemble(X, Y, 2, key=KEY)[0],
    "pure-mixture": lambda X, Y: jmlcc.recipes.fit_mixture(X, Y, key=KEY, n_experts=2)[0],
    "pure-head": lambda X, Y: jmlcc.fit_gradient(
        jmlcc.heads.mixture(4, 3, 2, key=KEY), X, Y, key=KEY
    )[0],
    "pure-graph": lambda X, Y: jmlcc.collective.fit(X, Y, graph_from(links(Y), len(Y)))[0],
}
COMMANDS = {
    "command-line": ("--labels calm,happy,sad --ignore moods --method pcc", ""),
    "command-line-tags": (
        "--tags moods --ignore calm,happy,sad --method br --calibrate 0.3",
        "--coverage 0.8",
    ),
    "command-line-graph": (
        "--tags moods --ignore calm,happy,sad --method collective --edges edges.csv",
        "--edges later-edges.csv",
    ),
}


def links(Y, two_types=False):
    """Weighted edges, mostly between rows with the same labels."""
    random, Y = np.random.default_rng(1), np.asarray(Y)
    is_alike = (Y[:, None] == Y).all(2)
    edge_types = []
    for degree in (3, 2)[: 1 + two_types]:
        rate = np.where(is_alike, 5, 0.3) * degree / (len(Y) + 10)
        A = np.triu(random.random(is_alike.shape) < rate, 1) * random.integers(1, 4, rate.shape)
        A = sparse.coo_array(A if two_types else A + A.T)
        edge_types.append(np.c_[A.row, A.col, A.data].tolist())
    return edge_types


def first(X, n):
    return {name: each[:n] for name, each in X.items()} if isinstance(X, dict) else X[:n]


def on_table(name):
    (model, data), inputs = ON_TABLES[name], {}
    X, Y = data()
    if name == "calibrated":
        model.fit(X[:150], Y[:150]).calibrate(X[150:], Y[150:])
        inputs = {"coverage": 0.8, "trained_on": [X[:150].tolist(), Y[:150].tolist()]}
    else:
        model.fit(X, Y)
    return model, inputs | {"X": to_json(first(X, 3 if "many" in name else N_ASKED))}


def on_graph(name):
    (model, data), n = ON_GRAPHS[name], 24
    (X, Y), two_types = data(), name == "graph-two-types"
    graph = graph_from(links(Y, two_types), len(Y))
    if two_types:
        multigraph = nx.MultiDiGraph()
        multigraph.add_nodes_from(range(len(Y)))
        for kind, edges in zip(("cites", "wrote"), links(Y, True), strict=True):
            multigraph.add_weighted_edges_from(edges, type=kind)
        graph = multigraph
    X, is_hidden = None if name == "graph-alone" else X, np.arange(len(Y)) % 3 == 0
    known = pd.DataFrame(Y).mask(pd.Series(is_hidden), axis=0)
    model.fit(X, known if isinstance(Y, pd.DataFrame) else known.to_numpy(float), graph=graph)
    inputs = {"X": None if X is None else to_json(X[:n]), "edges": links(Y[:n], two_types)}
    if name == "graph-calibrated":
        held_out = np.where(is_hidden[:, None], Y, np.nan)
        model.calibrate(X, held_out, known.to_numpy(float), graph=graph)
        inputs["coverage"] = 0.8
    if name == "graph-classes":
        Y = np.c_[pd.get_dummies(Y.kind), Y.large]
    shown = (np.arange(n) % 2 == 0) & (name != "graph-none-known")
    return model, inputs | {
        "known": np.where(shown[:, None], np.asarray(Y[:n], int), None).tolist()
    }


def pure(name):
    X, Y = numbers()
    if name != "pure-graph":
        return PURE[name](X, Y), {"X": to_json(X[:N_ASKED])}
    known = np.where(np.arange(24)[:, None] % 2 == 0, Y[:24], None).tolist()
    return PURE[name](X, Y), {"X": to_json(X[:24]), "edges": links(Y[:24]), "known": known}


def on_command_line(name):
    (X, Y), (fitting, predicting) = songs(), COMMANDS[name]
    table = X.join(Y).assign(moods=list(map("|".join, tagged()[1])))
    table = table.rename("s{}".format).rename_axis("song")
    later = table[:24].assign(moods=table.moods.where(np.arange(len(Y)) % 2 == 0, "?"))
    for stem, rows in ("", table), ("later-", later):
        rows.to_csv(HERE / f"{stem}songs.csv")
        edges = pd.DataFrame(links(Y[: len(rows)])[0])[[0, 1]].map("s{}".format)
        edges.to_csv(HERE / f"{stem}edges.csv", header=["source", "target"], index=False)
    for command in (
        f"fit songs.csv --id song --text lyrics {fitting} --out {name}.jmlcc",
        f"predict {name}.jmlcc later-songs.csv {predicting} --out {name}.csv",
    ):
        words = [str(HERE / x) if x.endswith((".csv", ".jmlcc")) else x for x in command.split()]
        app(words, standalone_mode=False)
    (HERE / "songs.csv").unlink()
    (HERE / "edges.csv").unlink()


def deflate(path):
    """The same members, byte for byte, in a smaller archive."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write(name):
    if name in COMMANDS:
        return on_command_line(name)
    model, inputs = (pure if name in PURE else on_graph if name in ON_GRAPHS else on_table)(name)
    jmlcc.save(model, HERE / f"{name}.jmlcc")
    if (HERE / f"{name}.jmlcc").stat().st_size > 300_000:
        deflate(HERE / f"{name}.jmlcc")
    same, close = answers(model, inputs)
    close = {key: np.asarray(values, float).round(6).tolist() for key, values in close.items()}
    text = json.dumps({"inputs": inputs, "same": same, "close": close}, separators=(",", ":"))
    (HERE / f"{name}.json").write_text(text + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or [*ON_TABLES, *ON_GRAPHS, *PURE, *COMMANDS]:
        write(name)
