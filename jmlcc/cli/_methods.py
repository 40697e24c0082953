"""The methods that the command line knows by name."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import jmlcc

from ._options import TrainingFlags

if TYPE_CHECKING:
    from .._constraints import Constraints
    from ..data import Dataset
    from ..estimators import MultiLabelEstimator

_GRAPH_METHODS: dict[str, Callable[[], "MultiLabelEstimator"]] = {
    "sl-ica": lambda: jmlcc.CollectiveClassifier.paper("sl-ica"),
    "ml-ica": lambda: jmlcc.CollectiveClassifier.paper("ml-ica"),
    "icml": lambda: jmlcc.CollectiveClassifier.paper("icml"),
    "collective": lambda: jmlcc.CollectiveClassifier(),
}
METHODS: dict[str, Callable[[], "MultiLabelEstimator"]] = {
    "auto": lambda: jmlcc.AutoClassifier(),
    "br": lambda: jmlcc.BinaryRelevance(),
    "cc": lambda: jmlcc.ClassifierChain(inference="greedy"),
    "pcc": lambda: jmlcc.ClassifierChain(),
    "ecc": lambda: jmlcc.ChainEnsemble(inference="vote"),
    "epcc": lambda: jmlcc.ChainEnsemble(),
    "ctbn": lambda: jmlcc.ClassifierTree(),
    "m-ctbn": lambda: jmlcc.ChainMixture(structure="tree"),
    "m-cc": lambda: jmlcc.ChainMixture(),
    "ml-me": lambda: jmlcc.ChainMixture(structure=["chain", "tree"]),
    "bsvm": lambda: jmlcc.BinaryRelevance(conditional="svm", penalty=1.0),
    **_GRAPH_METHODS,
}
DEFAULTS_FOR_TABLES = ["br", "pcc", "ctbn", "m-cc"]
DEFAULTS_FOR_GRAPHS = ["br", "ml-ica", "icml", "collective"]


def make_estimator(
    name: str, training: TrainingFlags, *, has_graph: bool, directed: bool
) -> "MultiLabelEstimator":
    if name not in METHODS:
        raise ValueError(f'There is no method "{name}". Choose from {", ".join(METHODS)}.')
    estimator, changes = METHODS[name](), _model_settings(training)
    if name == "bsvm":
        changes.pop("conditional", None)
    if name == "auto":
        changes = dict[str, object]({"effort": training.effort.value} if training.effort else {})
        if training.members:
            plain = TrainingFlags(seed=training.seed)
            names = [x.strip().lower() for each in training.members for x in each.split(",")]
            changes["members"] = {
                x: make_estimator(x, plain, has_graph=False, directed=False) for x in names
            }
    if training.encoder:
        changes |= {"encoder": training.encoder, "fine_tune": training.fine_tune}
        changes["checkpoint"] = training.checkpoint
        changes["prefix"] = training.prefix
    if not training.learn_empty_set and "learn_empty_set" in estimator.get_params(deep=False):
        changes["learn_empty_set"] = False
    changes["random_state"] = training.seed
    if training.memory_budget is not None:
        changes["memory_budget"] = int(training.memory_budget * 2**30)
    if name in _GRAPH_METHODS:
        if not has_graph:
            raise ValueError(f"The method {name} needs a graph. Give one with --edges FILE.")
        changes["directed"] = directed
        changes["nodes"] = training.nodes.value if training.nodes else "auto"
    return estimator.set_params(**changes)


def _model_settings(training: TrainingFlags) -> dict[str, object]:
    """The given flags that are about how the labels are modelled, as estimators' parameters."""
    scalings = {"auto": "auto", "yes": True, "no": False, "ranks": "ranks"}
    settings = {
        "conditional": training.conditional and training.conditional.value,
        "penalty": _penalty(training.penalty) if training.penalty else None,
        "l1_ratio": training.l1_ratio,
        "class_weight": training.class_weight and _class_weight(training.class_weight),
        "standardize": training.standardize and scalings[training.standardize],
        "missing_indicators": training.missing_indicators or None,
        "tune_thresholds": training.tune_thresholds or None,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _penalty(given: list[str]) -> float | dict[str, float]:
    parts = [each.rpartition("=") for text in given for each in text.split(",")]
    try:
        by_group = {group.strip(): float(value) for group, _, value in parts}
    except ValueError:
        by_group = {}
    if (
        len(by_group) < len(parts)
        or ("" in by_group and len(parts) > 1)
        or not all(0 <= x < math.inf for x in by_group.values())
    ):
        raise ValueError(
            "--penalty is one number from 0 up, or some for groups such as words=2,labels=0.5, "
            f'not "{",".join(given)}".'
        )
    return by_group.get("", by_group)


def _class_weight(text: str) -> str | dict[int, float]:
    try:
        return "balanced" if text.lower() == "balanced" else {0: 1.0, 1: float(text)}
    except ValueError:
        raise ValueError(f'--class-weight is a number or balanced, not "{text}".') from None


def check_flags(methods: list[str], training: TrainingFlags) -> None:
    """Refuse a flag that none of the methods would use."""
    if training.effort and "auto" not in methods:
        raise ValueError("--effort is for the method auto.")
    if training.members and "auto" not in methods:
        raise ValueError("--members is for the method auto.")
    if not training.encoder and (training.prefix or training.checkpoint or not training.fine_tune):
        raise ValueError("--prefix, --checkpoint and --no-fine-tune are for an --encoder.")
    unused = _model_settings(training).keys() - {"tune_thresholds", "missing_indicators"}
    if methods == ["auto"] and unused:
        flag = min(unused).replace("_", "-")
        raise ValueError(f"The method auto chooses its own models. Leave out --{flag}.")


def read_constraints(path: Path | None) -> "Constraints":
    """The rules of a JSON file, whose keys are those of `jmlcc.Constraints`. No file has none."""
    try:
        return jmlcc.Constraints(**json.loads(path.read_bytes()) if path else {})
    except (json.JSONDecodeError, UnicodeError, TypeError) as error:
        raise ValueError(
            f"Cannot read constraints from {path}: {error}. It should be JSON such as "
            '{"implies": [["dog", "animal"]], "at_most_one": [["cat", "dog"]], "exactly_one": []}.'
        ) from None


def with_constraints(data: "Dataset", names: list[str], path: Path | None) -> "Dataset":
    """The data with the rules of a JSON file too, and with the tags that those imply.

    `names` stand in for labels that have none of their own.
    """
    if path is None:
        return data
    rules = read_constraints(path) | data.constraints
    data = data.with_ancestors(rules)
    names = data.label_names or names
    return replace(data, constraints=rules.by_position(len(names), names))
