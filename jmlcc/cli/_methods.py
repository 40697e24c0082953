"""The methods that the command line knows by name."""

from collections.abc import Callable
from typing import Any

import jmlcc

from ._options import Training

_GRAPH_METHODS: dict[str, Callable[[], Any]] = {
    "sl-ica": lambda: jmlcc.CollectiveClassifier.paper("sl-ica"),
    "ml-ica": lambda: jmlcc.CollectiveClassifier.paper("ml-ica"),
    "icml": lambda: jmlcc.CollectiveClassifier.paper("icml"),
    "collective": lambda: jmlcc.CollectiveClassifier(),
}
METHODS: dict[str, Callable[[], Any]] = {
    "br": lambda: jmlcc.BinaryRelevance(),
    "cc": lambda: jmlcc.ClassifierChain(inference="greedy"),
    "pcc": lambda: jmlcc.ClassifierChain(),
    "ecc": lambda: jmlcc.ChainEnsemble(inference="vote"),
    "epcc": lambda: jmlcc.ChainEnsemble(),
    "ctbn": lambda: jmlcc.ClassifierTree(),
    "m-ctbn": lambda: jmlcc.ChainMixture(structure="tree"),
    "m-cc": lambda: jmlcc.ChainMixture(),
    "bsvm": lambda: jmlcc.BinaryRelevance(conditional="svm", penalty=1.0),
    **_GRAPH_METHODS,
}
DEFAULTS_FOR_TABLES = ["br", "pcc", "ctbn", "m-cc"]
DEFAULTS_FOR_GRAPHS = ["br", "ml-ica", "icml", "collective"]


def make_estimator(name: str, training: Training, *, has_graph: bool, directed: bool) -> Any:
    if name not in METHODS:
        raise ValueError(f'There is no method "{name}". Choose from {", ".join(METHODS)}.')
    changes: dict[str, Any] = {"random_state": training.seed}
    if training.conditional is not None and name != "bsvm":
        changes["conditional"] = training.conditional.value
    if training.penalty is not None:
        changes["penalty"] = training.penalty
    if training.memory_budget is not None:
        changes["memory_budget"] = int(training.memory_budget * 2**30)
    if name in _GRAPH_METHODS:
        if not has_graph:
            raise ValueError(f"The method {name} needs a graph. Give one with --edges FILE.")
        changes["directed"] = directed
        changes["nodes"] = training.nodes.value if training.nodes else "auto"
    return METHODS[name]().set_params(**changes)
