"""Peers on graphs. Each picks its setting and its thresholds on a fifth of the labelled nodes."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import StandardScaler, normalize

import jmlcc

Labels = Float[np.ndarray, "n d"]
Scorer = Callable[[Labels], Labels]
"""From the labels, with NaN where they are not known, to a score for each."""


def propagation(X: Any, graphs: tuple, Y: Labels, judge: Any) -> Iterator[Scorer]:
    """Zhou and others (2004), as each label's share of the mass that reaches a node."""
    A = sum(graphs[1:], graphs[0])
    root = scipy.sparse.diags_array(np.maximum(A.sum(1), 1e-9) ** -0.5)
    A = (root @ A @ root).astype(np.float32)

    def spread(known: Labels, reach: float) -> Labels:
        mass = start = with_mask(known)
        for _ in range(20):
            mass = reach * (A @ mass) + start
        return (mass[:, :-1] + 1e-6 * np.nanmean(known, 0)) / (mass[:, -1:] + 1e-6)

    return (lambda known, x=reach: spread(known, x) for reach in (0.1, 0.5, 0.8, 0.95))


def iterated(X: Any, graphs: tuple, Y: Labels, judge: Any) -> Iterator[Scorer]:
    """ML-ICA with logistic regressions and searched penalties, passing on labels or chances."""
    options: Any = {"dependencies": (2, 3), "aggregate": "fraction", "bootstrap": "attributes"}

    def scores(known: Labels, update: str) -> Labels:
        model = jmlcc.CollectiveClassifier(update=update, **options).fit(X, known, graph=graphs)
        return model.predict_proba(X, known, graph=graphs)

    return (lambda known, x=update: scores(known, x) for update in ("synchronous", "soft"))


def with_mask(known: Labels) -> Float[np.ndarray, "n d+1"]:
    return np.hstack([np.nan_to_num(known), ~np.isnan(known[:, :1])], dtype=np.float32)


class Network:
    """Two GraphSAGE layers with mean aggregation, on the features and the known labels.

    Each step hides some nodes' labels and learns to predict them, as in Shi and others (2021).
    """

    WIDTH, RATE, HIDDEN, STEPS, CHECK, PATIENCE = 64, 0.02, 0.3, 400, 10, 4

    def __init__(self, X: Any, graphs: tuple):
        self.means = [normalize(A.astype(np.float32), "l1") for A in graphs]
        is_sparse = scipy.sparse.issparse(X)
        X = StandardScaler().fit_transform(X) if X.shape[1] and not is_sparse else X
        parts = self.around(X.astype(np.float32))
        self.features = scipy.sparse.hstack(parts, "csr") if is_sparse else np.hstack(parts)

    def around(self, values: Any) -> list[Any]:
        return [values, *(A @ values for A in self.means)]

    def forward(self, weights: list, known: Labels, kept: Any = 1) -> tuple[Labels, Any, Any]:
        on_features, on_labels, offset, outputs, intercept = weights
        labels = np.hstack(self.around(with_mask(known)))
        hidden = np.maximum(self.features @ on_features + labels @ on_labels + offset, 0) * kept
        own, *sent = hidden @ outputs
        heard = sum(A @ each for A, each in zip(self.means, sent, strict=True))
        return own + heard + intercept, labels, hidden

    def gradient(self, weights: list, Y: Labels, asked: Bool[np.ndarray, " n"], kept: Any) -> list:
        logits, labels, hidden = self.forward(weights, np.where(asked[:, None], np.nan, Y), kept)
        error = np.where(asked[:, None], expit(logits) - Y, 0) / np.float32(asked.sum())
        errors = np.stack([error, *(A.T @ error for A in self.means)])
        back = (errors @ weights[3].mT).sum(0) * (hidden > 0) * kept
        return [
            self.features.T @ back,
            labels.T @ back,
            back.sum(0),
            hidden.T @ errors,
            error.sum(0),
        ]

    def trained(self, Y: Labels, decay: float, judge: Callable[[Labels], float]) -> Scorer:
        """By Adam with dropout, up to the step that the judge likes best."""
        random, (n, d), h, k = np.random.default_rng(0), Y.shape, self.WIDTH, len(self.means) + 1
        shapes = (self.features.shape[1], h), (k * (d + 1), h), (h,), (k, h, d)
        weights = [0.05 * random.standard_normal(shape, np.float32) for shape in shapes]
        weights.append(logit(np.nanmean(Y, 0).clip(1e-3, 0.999)))
        moments = [np.zeros((2, *each.shape), np.float32) for each in weights]
        best, most, idle = weights, -np.inf, 0
        for step in range(1, self.STEPS + 1):
            asked = ~np.isnan(Y[:, 0]) & (random.random(n) < self.HIDDEN)
            kept = (random.random((n, h), np.float32) < 0.5) * np.float32(2)
            gradient, weights = self.gradient(weights, Y, asked, kept), [x.copy() for x in weights]
            for weight, slope, (mean, square) in zip(weights, gradient, moments, strict=True):
                slope = slope + decay * weight * (weight.ndim > 1)
                mean += (slope - mean) / min(step, 10)
                square += (slope**2 - square) / min(step, 1000)
                weight -= self.RATE * mean / (square**0.5 + 1e-8)
            if step % self.CHECK == 0:
                found = judge(self.forward(weights, Y)[0])
                best, most, idle = (weights, found, 0) if found > most else (best, most, idle + 1)
                if idle == self.PATIENCE:
                    break
        return lambda known: expit(self.forward(best, known)[0])


def network(X: Any, graphs: tuple, Y: Labels, judge: Any) -> Iterator[Scorer]:
    return (Network(X, graphs).trained(Y, decay, judge) for decay in (1e-5, 1e-3, 1e-2))


def decided(scores: Labels, threshold: float, at_least_one: bool) -> Bool[np.ndarray, "n d"]:
    return (scores > threshold) | (at_least_one & (scores == scores.max(1, keepdims=True)))


class Tuned:
    """A peer as an estimator for `jmlcc.study`."""

    def __init__(self, peer: Callable[..., Iterator[Scorer]]):
        self.peer = peer

    def fit(self, X: Any, Y: Labels, graph: Any) -> None:
        graphs = graph if isinstance(graph, tuple) else (graph,)
        self.scores, self.rules = self._search(X, graphs, Y.astype(np.float32))

    def _search(self, X: Any, graphs: tuple, Y: Labels) -> tuple[Labels, dict[str, Any]]:
        judged = ~np.isnan(Y[:, 0]) & (np.random.default_rng(0).random(len(Y)) < 0.2)
        truth, rest = Y[judged] == 1, np.where(judged[:, None], np.nan, Y)

        def judge(scores: Labels) -> float:
            return float(average_precision_score(truth.ravel(), scores[judged].ravel()))

        tried = [(scorer, scorer(rest)) for scorer in self.peer(X, graphs, rest, judge)]
        scorer, scores = max(tried, key=lambda each: judge(each[1]))
        choices = product(np.linspace(0.025, 0.9, 36), (False, True))
        answers = {rule: decided(scores[judged], *rule) for rule in choices}
        merits = {
            "subset": lambda x: (answers[x] == truth).all(1).mean(),
            "f1": lambda x: (answers[x] & truth).sum() / (answers[x].sum() + truth.sum()),
        }
        return scorer(Y), {loss: max(answers, key=merit) for loss, merit in merits.items()}

    def predict_proba(self, X: Any, graph: Any, known: Labels) -> Labels:
        return self.scores

    def predict(self, X: Any, loss: str, graph: Any, known: Labels) -> Bool[np.ndarray, "n d"]:
        return decided(self.scores, *self.rules[loss])


PEERS = {
    "tuned ML-ICA": Tuned(iterated),
    "label propagation": Tuned(propagation),
    "graph network": Tuned(network),
}
