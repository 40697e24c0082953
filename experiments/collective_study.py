"""The study of Kong, Shi and Yu on the public graphs, and our default beside their methods.

python experiments/collective_study.py [peers | paper]
"""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from _graph_peers import PEERS
from _report import evaluated, mean, publish, remembered, share, turn_to
from sklearn.base import clone
from sklearn.model_selection import KFold

import jmlcc
from jmlcc import CollectiveClassifier
from jmlcc.evaluation import Evaluation, metrics, rank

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
METHODS = PAPER | BESIDE | PEERS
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


def run(data: str, method: str, loss: str = "subset", labelled: float | None = None) -> Evaluation:
    study = f"collective/{loss}-{labelled or 'folds'}"
    options = {"folds": 3 if labelled else 5, "loss": loss, "labelled": labelled}
    return evaluated(study, data, method, METHODS[method], **options)


def headline(labelled: float | None) -> Iterator[list[str]]:
    """Subset loss, micro-F1 and macro-AP. A peer is bold where it beats the default."""

    def figures(data: str, method: str) -> np.ndarray:
        found, for_f1 = (run(data, method, loss, labelled) for loss in ("subset", "f1"))
        subset_loss = 1 - mean(found, "exact_match")
        return np.round([subset_loss, mean(for_f1, "micro_f1"), mean(found, "macro_ap")], 3)

    def cell(own: np.ndarray, default: np.ndarray) -> str:
        pairs = zip(map(share, own), (own - default) * [-1, 1, 1] > 0, strict=True)
        return " / ".join(f"**{text}**" if leads else text for text, leads in pairs)

    for data in SETS:
        each = [figures(data, method) for method in ("default", *PEERS)]
        yield [data, *(cell(own, each[0]) for own in each)]


def six_methods(data: str) -> Evaluation:
    each = [run(data, method) for method in PAPER]
    results = {method: found.results[method] for method, found in zip(PAPER, each, strict=True)}
    return Evaluation(**each[0].to_dict() | {"results": results})


def comparison(metric: str) -> Iterator[list[str]]:
    """Mean ± deviation and rank among the six, then the average and the published figures."""

    def cell(data: str, method: str) -> str:
        values = run(data, method).by_fold(metric)[method]
        values = 1 - values if metric == "exact_match" else values
        return f"{share(values.mean())} ± {share(values.std())}"

    ranking = rank({data: six_methods(data) for data in SETS}, metric)
    for data in SETS:
        ranked = [f"{cell(data, method)} ({ranking.ranks.loc[data, method]:g})" for method in PAPER]
        yield [data, *ranked, *(cell(data, method) for method in BESIDE)]
    yield ["average rank", *(f"{ranking.average_rank[method]:.1f}" for method in PAPER), "", ""]
    column = list(METRICS).index(metric)
    for place, name in enumerate(["DBLP-A", "DBLP-B", "IMDB"]):
        yield [f"published, {name}", *(share(PUBLISHED[x][place][column]) for x in PAPER), "", ""]


def over_rounds(name: str, method: str) -> dict[str, Any]:
    """Micro-F1 from the bootstrap on, averaged over the folds, and how each fold ended."""
    data, curves, endings = turn_to(name), [], []
    for _, test in KFold(5, shuffle=True, random_state=0).split(data.Y):
        known = data.Y.copy()
        known[test] = np.nan
        model = clone(METHODS[method]).fit(data.X, known, graph=data.graph)
        found: Any = model.infer(data.X, known, graph=data.graph)
        curves.append([metrics(data.Y[test], labels[test])["micro_f1"] for labels in found.history])
        endings.append("settled" if found.converged else "cycled" if found.cycled else "stopped")
    return {"curve": np.mean(curves, axis=0).tolist(), "endings": endings}


def curves() -> Iterator[list[str]]:
    for data in SETS:
        for method in ("ML-ICA", "ICML", LITERAL):
            name = f"collective/rounds/{data}/{method}"
            found = remembered(name, partial(over_rounds, data, method))
            kinds, counts = np.unique(found["endings"], return_counts=True)
            endings = ", ".join(f"{n} {kind}" for kind, n in zip(kinds, counts, strict=True))
            yield [data, method, *map(share, found["curve"]), endings]


def beside_peers() -> None:
    header = ["", "default", *PEERS]
    publish(PAGE, "folds", header, headline(None))
    publish(PAGE, "a tenth labelled", header, headline(0.1))


def the_papers_study() -> None:
    for metric, title in METRICS.items():
        publish(PAGE, title, [title, *PAPER, *BESIDE], comparison(metric))
    publish(PAGE, "rounds", ["", "", "bootstrap", *range(1, 11), "folds"], curves())


if __name__ == "__main__":
    parts = {"peers": beside_peers, "paper": the_papers_study}
    for part in sys.argv[1:] or parts:
        parts[part]()
