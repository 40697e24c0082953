"""The study of Kong, Shi and Yu on the public graphs, and our default beside their methods.

python experiments/collective_study.py [peers | cora | encoder | paper]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from _graph_peers import PEERS
from _report import DOCS, mean, publish, share, studied, turn_to
from sklearn.base import clone
from sklearn.model_selection import KFold

import jmlcc
from jmlcc import CollectiveClassifier
from jmlcc.evaluation import Evaluation, Study, metrics

PAGE = "results-graphs"
SETS = ["dblp", "imdb", "imdb-actors", "humloc", "pcg", "blogcatalog"]
SVM: dict[str, Any] = {"conditional": "svm", "penalty": 1.0}
PAPER = {
    "BSVM": jmlcc.BinaryRelevance(**SVM),
    "CC": jmlcc.ClassifierChain("random", inference="greedy", **SVM),
    "ECC": jmlcc.ChainEnsemble(inference="vote", **SVM),
    "SL-ICA": CollectiveClassifier.paper("sl-ica"),
    "ML-ICA": CollectiveClassifier.paper("ml-ica"),
    "ICML": CollectiveClassifier.paper("icml"),
}
LITERAL = "ICML, the paper's schedule"
BESIDE = {
    LITERAL: CollectiveClassifier.paper("icml", bootstrap="zeros", update="synchronous"),
    "default": CollectiveClassifier(),
}
METRICS = {
    "hamming_loss": "Hamming loss",
    "exact_match": "subset loss",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
}
# As the authors report them on DBLP-A, DBLP-B and IMDB: each method's four metrics.
PUBLISHED = {
    "BSVM": [
        (0.327, 0.931, 0.258, 0.190),
        (0.215, 0.949, 0.117, 0.067),
        (0.111, 0.894, 0.417, 0.325),
    ],
    "CC": [
        (0.374, 0.924, 0.310, 0.262),
        (0.248, 0.742, 0.342, 0.143),
        (0.120, 0.899, 0.388, 0.297),
    ],
    "ECC": [
        (0.379, 0.924, 0.351, 0.291),
        (0.257, 0.782, 0.382, 0.169),
        (0.109, 0.883, 0.455, 0.360),
    ],
    "SL-ICA": [
        (0.332, 0.916, 0.323, 0.246),
        (0.212, 0.917, 0.169, 0.084),
        (0.109, 0.892, 0.420, 0.334),
    ],
    "ML-ICA": [
        (0.174, 0.659, 0.633, 0.614),
        (0.071, 0.354, 0.802, 0.769),
        (0.094, 0.846, 0.483, 0.417),
    ],
    "ICML": [
        (0.162, 0.600, 0.657, 0.634),
        (0.060, 0.293, 0.835, 0.804),
        (0.104, 0.846, 0.487, 0.417),
    ],
}


def headline(labelled: float | None) -> Iterator[list[str]]:
    """Subset loss, micro-F1 and macro-AP. A peer is bold where it beats the default."""
    methods = {"default": BESIDE["default"]} | PEERS
    folds = 3 if labelled else 5
    for_subset = studied(methods, SETS, folds=folds, labelled=labelled)
    for_f1 = studied(methods, SETS, folds=folds, labelled=labelled, loss="f1")

    def figures(data: str, method: str) -> np.ndarray:
        subset_loss = 1 - mean(for_subset[data], method, "exact_match")
        micro_f1 = mean(for_f1[data], method, "micro_f1")
        return np.round([subset_loss, micro_f1, mean(for_subset[data], method, "macro_ap")], 3)

    def cell(own: np.ndarray, default: np.ndarray) -> str:
        pairs = zip(map(share, own), (own - default) * [-1, 1, 1] > 0, strict=True)
        return " / ".join(f"**{text}**" if leads else text for text, leads in pairs)

    for data in SETS:
        each = [figures(data, method) for method in methods]
        yield [data, *(cell(own, each[0]) for own in each)]


def comparison(six: Study, beside: Study, metric: str) -> Iterator[list[str]]:
    """Mean ± deviation and rank among the six, then the average and the published figures."""

    def cell(evaluation: Evaluation, method: str) -> str:
        values = evaluation.by_fold(metric)[method]
        values = 1 - values if metric == "exact_match" else values
        return f"{share(values.mean())} ± {share(values.std())}"

    ranking = six.rank(metric)
    for data in SETS:
        ranks = ranking.ranks.loc[data]
        ranked = [f"{cell(six[data], method)} ({ranks[method]:g})" for method in PAPER]
        yield [data, *ranked, *(cell(beside[data], method) for method in BESIDE)]
    yield ["average rank", *(f"{ranking.average_rank[method]:.1f}" for method in PAPER), "", ""]
    column = list(METRICS).index(metric)
    for place, name in enumerate(["DBLP-A", "DBLP-B", "IMDB"]):
        yield [f"published, {name}", *(share(PUBLISHED[x][place][column]) for x in PAPER), "", ""]


def over_rounds(name: str, method: str) -> dict[str, Any]:
    """Micro-F1 from the bootstrap on, averaged over the folds, and how each fold ended."""
    data = turn_to(name)
    curves = []
    endings = []
    for _, test in KFold(5, shuffle=True, random_state=0).split(data.Y):
        known = data.Y.copy()
        known[test] = np.nan
        model = clone((PAPER | BESIDE)[method]).fit(data.X, known, graph=data.graph)
        found: Any = model.infer(data.X, known, graph=data.graph)
        curves.append([metrics(data.Y[test], labels[test])["micro_f1"] for labels in found.history])
        endings.append("settled" if found.converged else "cycled" if found.cycled else "stopped")
    return {"curve": np.mean(curves, axis=0).tolist(), "endings": endings}


def curves() -> Iterator[list[str]]:
    for data in SETS:
        for method in ("ML-ICA", "ICML", LITERAL):
            found = over_rounds(data, method)
            kinds, counts = np.unique(found["endings"], return_counts=True)
            endings = ", ".join(f"{n} {kind}" for kind, n in zip(kinds, counts, strict=True))
            yield [data, method, *map(share, found["curve"]), endings]


def beside_peers() -> None:
    header = ["", "default", *PEERS]
    publish(PAGE, "folds", header, headline(None))
    publish(PAGE, "a tenth labelled", header, headline(0.1))


def on_cora() -> None:
    """`cora.npz` has `X`, `Y`, the `edges`, and the numbers of the `train` and `test` nodes."""
    cora = np.load(Path(os.environ["JMLCC_DATA"]) / "cora" / "cora.npz")
    known = np.full(cora["Y"].shape, np.nan)
    known[cora["train"]] = cora["Y"][cora["train"]]
    shares = []
    for seed in range(5):
        model = CollectiveClassifier(random_state=seed).fit(cora["X"], known, graph=cora["edges"])
        likeliest = model.predict_proba(cora["X"], known, graph=cora["edges"]).argmax(1)
        shares.append(np.mean((likeliest == cora["Y"].argmax(1))[cora["test"]]))
    cell = f"{share(np.mean(shares))} ± {share(np.std(shares))}"
    publish(PAGE, "cora", ["", "default", "GCN, published"], [["accuracy", cell, ".815"]])


def graph_sage(data: jmlcc.data.Dataset) -> CollectiveClassifier:
    """The manual's own GraphSAGE, for this graph's sizes."""
    names: dict[str, Any] = {}
    page = (DOCS / "graph-networks.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", page, re.S)[0], names)
    n_relations = len(data.graph) if isinstance(data.graph, tuple) else 1
    m = np.shape(data.X)[1]
    network = names["GraphSAGE"](m, data.Y.shape[1], n_relations, key=jax.random.key(0))
    return CollectiveClassifier(encoder=network)


def through_encoder() -> None:
    """Macro-AP on one draw of the labelled nodes, beside the peer that shares no code with it."""
    rows = []
    for name in SETS:
        methods = {"encoder=": graph_sage(turn_to(name)), "graph network": PEERS["graph network"]}
        rows.append([name])
        for labelled in 0.8, 0.1:
            found = studied(methods, [name], folds=1, labelled=labelled, n_jobs=1)[name]
            rows[-1] += [share(mean(found, method, "macro_ap")) for method in methods]
    header = ["", "80%: `encoder=`", "80%: the peer", "10%: `encoder=`", "10%: the peer"]
    publish(PAGE, "encoder", header, rows)


def the_papers_study() -> None:
    six = studied(PAPER, SETS, folds=5)
    beside = studied(BESIDE, SETS, folds=5)
    for metric, title in METRICS.items():
        publish(PAGE, title, [title, *PAPER, *BESIDE], comparison(six, beside, metric))
    publish(PAGE, "rounds", ["", "", "bootstrap", *range(1, 11), "folds"], curves())


if __name__ == "__main__":
    parts = {
        "peers": beside_peers,
        "cora": on_cora,
        "encoder": through_encoder,
        "paper": the_papers_study,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
