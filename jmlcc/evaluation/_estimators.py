"""What evaluation asks of an estimator, and how it reaches one inside a pipeline or a search."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._constraints import Constraints
from .._inputs import MatrixLike
from ..estimators import MultiLabelEstimator, is_trained


@runtime_checkable
class Estimator(Protocol):
    """A classifier from any library. Its other methods are looked up where they are needed."""

    @property
    def fit(self) -> Callable[..., "Estimator | None"]: ...

    @property
    def predict(self) -> Callable[..., MatrixLike]: ...


def check_estimator(name: str, estimator: Estimator) -> None:
    if isinstance(estimator, type):
        raise ValueError(f"{name} is a class. Give an instance, as in {estimator.__name__}().")
    if not isinstance(estimator, Estimator):
        raise ValueError(
            f"{name}: An estimator has the methods fit and predict, unlike {estimator!r:.80}."
        )


def fresh_copy(estimator: Estimator) -> Estimator:
    """An unfitted copy of a scikit-learn estimator, and a deep copy of any other."""
    copy = clone(estimator, safe=False)
    assert isinstance(copy, Estimator)
    return copy


def accepts(method: Callable[..., MatrixLike], name: str) -> bool:
    """Whether a method has a parameter of this name."""
    return name in signature(method).parameters


def uses_graph(estimator: Estimator) -> bool:
    return has_fit_parameter(estimator, "graph")


def searched(estimator: Estimator) -> Estimator | None:
    """The estimator whose parameters a search tunes, or None if this is no search."""
    return getattr(estimator, "estimator", None) if hasattr(estimator, "refit") else None


def final_estimator(estimator: Estimator) -> Estimator:
    """The last step of a pipeline or the subject of a search, however they are nested."""
    inner = estimator.steps[-1][1] if isinstance(estimator, Pipeline) else searched(estimator)
    return estimator if inner is None else final_estimator(inner)


def takes_groups(estimator: Estimator) -> bool:
    """Whether `fit` has the parameter, or passes it on to a step or a splitter that needs it."""
    if isinstance(estimator, Pipeline):
        return takes_groups(estimator.steps[-1][1])
    splitter = get_routing_for_object(getattr(estimator, "cv", None))
    if searched(estimator) is not None and splitter.consumes("split", ["groups"]):
        return True
    return has_fit_parameter(estimator, "groups")


def rules_of_estimator(estimator: Estimator) -> Constraints | None:
    """The rules that it was given, which may be none. It is None if the estimator takes none."""
    rules = getattr(final_estimator(estimator), "constraints", False)
    if rules is None:
        return Constraints()
    return rules if isinstance(rules, Constraints) else None


def encoder_trainer(estimator: Estimator) -> MultiLabelEstimator | None:
    """The estimator itself or its last step, if that trains an encoder and so can resume."""
    if isinstance(estimator, Pipeline):
        return encoder_trainer(estimator.steps[-1][1])
    if not isinstance(estimator, MultiLabelEstimator):
        return None
    return estimator if estimator.checkpoint is not None or is_trained(estimator) else None


def own_checkpoint(estimator: Estimator) -> Path | None:
    """The folder that the estimator was given for the training of its encoder."""
    trainer = encoder_trainer(estimator)
    return Path(trainer.checkpoint) if trainer is not None and trainer.checkpoint else None


def with_checkpoint(estimator: Estimator, folder: Path | None) -> Estimator:
    """A copy in which the training of an encoder resumes from this folder."""
    estimator = fresh_copy(estimator)
    if (trainer := encoder_trainer(estimator)) is not None:
        trainer.checkpoint = folder
    return estimator


def by_position(estimator: Estimator, labels: Sequence[Hashable]) -> Estimator:
    """A fold's labels and edge types have no names, so in this copy any become positions."""
    estimator = fresh_copy(estimator)
    final = final_estimator(estimator)
    if not isinstance(final, BaseEstimator):
        return estimator
    settings = vars(final)
    places = {name: place for place, name in enumerate(labels)}
    if isinstance(rules := settings.get("constraints"), Constraints):
        settings["constraints"] = rules.by_position(len(labels), labels)
    weights = settings.get("class_weight")
    if isinstance(weights, dict) and any(isinstance(each, dict) for each in weights.values()):
        settings["class_weight"] = {places.get(name, name): each for name, each in weights.items()}
    if hasattr(final, "structure") and np.ndim(order := settings.get("order", 0)) == 1:
        settings["order"] = [places.get(x, x) if isinstance(x, str) else x for x in order]
    if isinstance(local := settings.get("local"), MultiLabelEstimator):
        settings["local"] = by_position(local, labels)
    if isinstance(members := settings.get("members"), Mapping):
        settings["members"] = {name: by_position(each, labels) for name, each in members.items()}
    elif isinstance(members, list | tuple):
        settings["members"] = [by_position(each, labels) for each in members]
    if uses_graph(final) and "edge_type" in settings:
        settings["edge_type"] = "auto"
    return estimator
