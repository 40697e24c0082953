"""Fitting one estimator on one fold, and asking it for all that it can give."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from time import perf_counter
from typing import NamedTuple, Unpack

import numpy as np
from jaxtyping import Float

from .._inputs import CostLike, FeaturesLike, LabelsLike
from ..estimators import MultiLabelEstimator
from . import _estimators
from ._adapter import Adapter, FitOptions, GraphKeywords
from ._estimators import Estimator, accepts, uses_graph
from ._examples import Examples
from ._folds import Fold
from ._outputs import checked


@dataclass(frozen=True)
class Predicted:
    """An estimator's predictions for some rows, and how far they are approximate."""

    labels: Float[np.ndarray, "n d"]
    scores: Float[np.ndarray, "n d"] | None
    are_probabilities: bool
    uncertified: int
    sampled: bool


@dataclass(frozen=True)
class Trial:
    """All that a fit said about the test rows of its fold. Every metric follows from it.

    Attributes:
        predicted: The labels and scores of the test rows.
        log_probs: The log-probability of each row's true labels, if the estimator gives one.
        fit_seconds: The time taken to fit.
        predict_seconds: The time taken to answer.
        estimator: The fitted estimator, if it was asked for.
    """

    predicted: Predicted
    log_probs: Float[np.ndarray, " n"] | None
    fit_seconds: float
    predict_seconds: float
    estimator: Estimator | None = None


class _Asked(NamedTuple):
    """Who answers for the test rows, and their features in the form that it takes."""

    estimator: Estimator
    X: FeaturesLike


def run_trial(estimator: Estimator, fold: Fold, loss: str, keeps_estimator: bool = False) -> Trial:
    """Fit the estimator, which is changed, on the fold's training rows, and predict the others."""
    is_native = accepts(estimator.predict, "loss")
    context = GraphKeywords()
    if uses_graph(estimator):
        context = GraphKeywords(graph=fold.query.graph, known=fold.query.Y.copy())
    else:
        fold = fold.without_graph(partly_known=is_native)
    fitted = estimator if is_native else Adapter(estimator)

    start = perf_counter()
    fit_on(fitted, fold.train)
    fit_end = perf_counter()
    asked = _who_answers(fitted, fold.query.X)
    predicted = predict_with_scores(asked.estimator, asked.X, loss, **context)
    log_probs = _log_probs(asked, fold, context)
    predict_end = perf_counter()

    # What cannot be scored fails here, as part of the trial, and is never kept.
    labels = checked(predicted.labels[fold.scored], "predictions", fold.truth.shape)
    if not np.isin(labels, (0, 1)).all():
        raise ValueError("predict must give 0 or 1 for each label.")
    scores = None
    if predicted.scores is not None:
        scores = checked(predicted.scores[fold.scored], "scores", fold.truth.shape)
    return Trial(
        replace(predicted, labels=labels, scores=scores),
        log_probs,
        fit_seconds=fit_end - start,
        predict_seconds=predict_end - fit_end,
        estimator=estimator if keeps_estimator else None,
    )


def fit_on(estimator: Estimator, data: Examples, Y: LabelsLike | None = None) -> None:
    """Fit with the weights, graph, constraints and groups that apply. `Y` replaces the labels."""
    adapted = _unwrapped(estimator)
    options = FitOptions()
    if uses_graph(adapted):
        options["graph"] = data.graph
    if data.sample_weight is not None:
        options["sample_weight"] = data.sample_weight
    if data.groups is not None and _estimators.takes_groups(adapted):
        options["groups"] = data.groups
    own_rules = _estimators.rules_of_estimator(adapted)
    if data.constraints and own_rules is not None:
        vars(_estimators.final_estimator(adapted))["constraints"] = data.constraints | own_rules
    estimator.fit(data.X, data.Y.copy() if Y is None else Y, **options)


def _unwrapped(estimator: Estimator) -> Estimator:
    return estimator.estimator if isinstance(estimator, Adapter) else estimator


def predict_with_scores(
    estimator: Estimator,
    X: FeaturesLike | None,
    loss: str,
    decision: Mapping[str, tuple[CostLike, CostLike] | int | None] | None = None,
    **context: Unpack[GraphKeywords],
) -> Predicted:
    """Predict, with the richest methods that an estimator has, and running each at most once.

    `decision` has more keywords for `predict`, such as `costs`.
    """
    scores = None
    are_probabilities = True
    sampled = False
    if marginals := getattr(estimator, "marginals", None):
        found = marginals(X, **context)
        scores = np.asarray(found.probabilities)
        sampled = not np.all(found.exact)
    elif predict_proba := getattr(estimator, "predict_proba", None):
        scores = np.asarray(predict_proba(X, **context))
    else:
        are_probabilities = False
        if decision_function := getattr(estimator, "decision_function", None):
            scores = np.asarray(decision_function(X, **context))

    uncertified = 0
    mode = None if decision else getattr(estimator, "mode", None)
    if mode and loss == "subset":
        best = mode(X, **context)
        labels = best.labels
        uncertified = int(np.sum(~np.asarray(best.certified)))
    elif mode and loss == "hamming" and scores is not None:
        labels = scores > 0.5
    else:
        labels = estimator.predict(X, loss=loss, **decision or {}, **context)
        if isinstance(estimator, MultiLabelEstimator):
            # Ours answer in the form of their training labels, which may be tags or ±1.
            labels = estimator._targets.encode(labels)
    labels = np.asarray(labels, float)
    if scores is not None:
        # A single target has a column for each class, or none.
        scores = scores.reshape(len(scores), -1)[:, -labels.shape[1] :]
    return Predicted(labels, scores, are_probabilities, uncertified, sampled)


def _who_answers(fitted: Estimator, X: FeaturesLike) -> _Asked:
    """A pipeline or a search passes on neither `loss` nor `log_prob`, so its last step is asked."""
    if not isinstance(fitted, Adapter):
        return _Asked(fitted, X)
    if not accepts(_estimators.final_estimator(fitted.estimator).predict, "loss"):
        return _Asked(fitted, X)
    innermost, rows = fitted.innermost(X)
    return _Asked(innermost, rows)


def _log_probs(
    asked: _Asked, fold: Fold, context: GraphKeywords
) -> Float[np.ndarray, " rows"] | None:
    """The only call that is shown the test labels, so it comes after every prediction."""
    log_prob = getattr(asked.estimator, "log_prob", None)
    if log_prob is None:
        return None
    Y = fold.query.Y.copy()
    Y[fold.scored] = fold.truth
    log_probs = np.asarray(log_prob(asked.X, Y, **context))[fold.scored]
    return None if np.isnan(log_probs).any() else log_probs
