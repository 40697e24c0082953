"""Fitting one estimator on one fold, and asking it for all that it can give."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from inspect import signature
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from sklearn.base import BaseEstimator, clone
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._constraints import Constraints
from ._adapter import Adapter
from ._by_label import label_figures
from ._by_level import level_figures
from ._examples import Examples
from ._folds import Fold
from ._metrics import metrics


@dataclass(frozen=True)
class Predicted:
    """An estimator's predictions for some rows, and how far they are approximate."""

    labels: Float[np.ndarray, "n d"]
    scores: Float[np.ndarray, "n d"] | None
    uncertified: int
    sampled: bool


@dataclass(frozen=True)
class Trial:
    metrics: dict[str, float | None]
    fit_seconds: float
    predict_seconds: float
    uncertified: int
    sampled: bool
    label_figures: Float[np.ndarray, "5 d"]
    level_figures: Float[np.ndarray, "2 levels"]


class Outcome(NamedTuple):
    """What a trial leaves that is too large to keep: the fitted estimator and its test scores."""

    estimator: Any
    fold: Fold
    scores: Float[np.ndarray, "rows d"] | None


def uses_graph(estimator: object) -> bool:
    return has_fit_parameter(estimator, "graph")


def takes_groups(estimator: object) -> bool:
    """Whether `fit` has the parameter, or passes it on to a splitter that needs it."""
    if isinstance(estimator, Adapter):
        splitter = get_routing_for_object(getattr(estimator.estimator, "cv", None))
        is_search = hasattr(estimator.estimator, "refit") and splitter.consumes("split", ["groups"])
        return bool(is_search) or takes_groups(estimator.estimator)
    return has_fit_parameter(estimator, "groups")


def by_position(estimator: object, labels: Sequence[Hashable]) -> object:
    """A fold's labels and edge types have no names, so any in the parameters become positions."""
    if not isinstance(estimator, BaseEstimator):
        return estimator
    given, changes = vars(estimator), {}
    places = {name: place for place, name in enumerate(labels)}
    if isinstance(rules := given.get("constraints"), Constraints):
        changes["constraints"] = rules.by_position(len(labels), labels)
    weights = given.get("class_weight")
    if isinstance(weights, dict) and any(isinstance(each, dict) for each in weights.values()):
        changes["class_weight"] = {places.get(name, name): each for name, each in weights.items()}
    if hasattr(estimator, "structure") and np.ndim(order := given.get("order", 0)) == 1:
        changes["order"] = [places.get(x, x) if isinstance(x, str) else x for x in order]
    if isinstance(local := given.get("local"), BaseEstimator):
        changes["local"] = by_position(local, labels)
    if isinstance(members := given.get("members"), Mapping):
        changes["members"] = {name: by_position(each, labels) for name, each in members.items()}
    elif isinstance(members, list | tuple):
        changes["members"] = [by_position(each, labels) for each in members]
    if uses_graph(estimator) and "edge_type" in given:
        changes["edge_type"] = "auto"
    return copy(estimator).set_params(**changes) if changes else estimator


def run_trial(
    estimator: Any, fold: Fold, loss: str, levels: Int[np.ndarray, " d"]
) -> tuple[Trial, Outcome]:
    estimator = clone(estimator, safe=False)
    on_graph = uses_graph(estimator)
    if not on_graph:
        is_native = "loss" in signature(estimator.predict).parameters
        fold = fold.without_graph(partly_known=is_native)
        estimator = estimator if is_native else Adapter(estimator)

    start = perf_counter()
    fit_on(estimator, fold.train)
    fitted = perf_counter()
    context = {"graph": fold.query.graph, "known": fold.query.Y.copy()} if on_graph else {}
    predicted = predict_with_scores(estimator, fold.query.X, loss, **context)
    log_probs = _log_probs(estimator, fold, context)
    finished = perf_counter()

    scores = None if predicted.scores is None else predicted.scores[fold.scored]
    labels, seconds = predicted.labels[fold.scored], (fitted - start, finished - fitted)
    values = metrics(fold.truth, labels, scores, log_probs)
    figures = label_figures(fold.truth, labels, scores)
    by_level = level_figures(fold.truth, labels, scores, levels)
    trial = Trial(values, *seconds, predicted.uncertified, predicted.sampled, figures, by_level)
    return trial, Outcome(estimator, fold, scores)


def fit_on(estimator: Any, data: Examples, Y: object = None) -> None:
    """Fit with the weights, graph, constraints and groups that apply. `Y` replaces the labels."""
    options: dict[str, object] = {"graph": data.graph} if uses_graph(estimator) else {}
    if data.sample_weight is not None:
        options["sample_weight"] = data.sample_weight
    if data.groups is not None and takes_groups(estimator):
        options["groups"] = data.groups
    if data.constraints and hasattr(estimator, "constraints"):
        estimator.constraints = data.constraints | estimator.constraints
    estimator.fit(data.X, data.Y.copy() if Y is None else Y, **options)


def predict_with_scores(
    estimator: Any,
    X: object,
    loss: str,
    decision: Mapping[str, object] | None = None,
    **context: object,
) -> Predicted:
    """Predict, with the richest methods that an estimator has, and running each at most once.

    `decision` has more keywords for `predict`, such as `costs`.
    """
    scores, sampled, uncertified = None, False, 0
    if hasattr(estimator, "marginals"):
        marginals = estimator.marginals(X, **context)
        scores, sampled = np.asarray(marginals.probabilities), not np.all(marginals.exact)
    elif hasattr(estimator, "predict_proba"):
        scores = np.asarray(estimator.predict_proba(X, **context))
    elif hasattr(estimator, "decision_function"):
        scores = np.asarray(estimator.decision_function(X, **context))

    has_mode = hasattr(estimator, "mode") and not decision
    if has_mode and loss == "subset":
        mode = estimator.mode(X, **context)
        labels, uncertified = mode.labels, int(np.sum(~np.asarray(mode.certified)))
    elif has_mode and loss == "hamming" and scores is not None:
        labels = scores > 0.5
    else:
        labels = estimator.predict(X, loss=loss, **decision or {}, **context)
        # Ours answer in the form of their training labels, which may be tags or ±1.
        labels = estimator._targets.encode(labels) if hasattr(estimator, "_targets") else labels
    if scores is not None:
        # A single target has a column for each class, or none.
        scores = scores.reshape(len(scores), -1)[:, -np.shape(labels)[1] :]
    return Predicted(np.asarray(labels, float), scores, uncertified, sampled)


def _log_probs(estimator: Any, fold: Fold, context: Mapping[str, object]) -> np.ndarray | None:
    """The only call that is shown the test labels, so it comes after every prediction."""
    if not hasattr(estimator, "log_prob"):
        return None
    Y = fold.query.Y.copy()
    Y[fold.scored] = fold.truth
    log_probs = np.asarray(estimator.log_prob(fold.query.X, Y, **context))[fold.scored]
    return None if np.isnan(log_probs).any() else log_probs
