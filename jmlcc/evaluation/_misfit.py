"""Telling wrong labels from right ones that the model cannot fit.

A model is as sure against the one as against the other. But mistakes fall at random, whereas the
labels that a model cannot fit lie together. So small trees try to foretell, from the features,
which rows are suspected. Where they can, the suspicion is the model's own fault.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from ..preprocessing import HostMatrix, LabelMatrix

N_HALVINGS = 3
MOST_LABELS = 32
"""The labels with the most suspects are examined."""
MOST_ROWS = 300
"""A tree is grown on so many suspects at most, and on as many of the other rows."""
FORETOLD = 0.4
"""A suspect is foretold if rows like it are suspected this often. Mistakes are rarer anywhere."""
LEAST_COUNT = 3
LEAST_SHARE = 0.15
"""A label is misfitted if so many of its suspects, and such a share of them, are foretold."""


def discount_misfit(
    probability: LabelMatrix,
    Y: LabelMatrix,
    X: HostMatrix,
    groups: Int[np.ndarray, " n"],
    seed: int,
) -> LabelMatrix:
    """The probabilities of being wrong, lowered for the labels that the model fits badly."""
    discounted = probability.copy()
    n_suspects = (probability > 0.5).sum(axis=0)
    for label in np.argsort(-n_suspects, stable=True)[:MOST_LABELS]:
        if n_suspects[label] < 2 * LEAST_COUNT:
            break
        rows = np.flatnonzero(~np.isnan(Y[:, label]))
        suspicion = probability[rows, label]
        nearby = _suspicion_nearby(X[rows], suspicion, groups[rows], np.random.default_rng(seed))
        foretold = suspicion[nearby > FORETOLD].sum()
        if foretold >= max(LEAST_COUNT, LEAST_SHARE * suspicion.sum()):
            # A suspect is a mistake by the share that mistakes have among the suspects near it.
            # The trees miss some misfits, so no row counts as having fewer than the average.
            mistakes = (suspicion.sum() - foretold) / len(rows)
            discounted[rows, label] *= mistakes / (suspicion.mean() + nearby)
    return discounted


def _suspicion_nearby(
    X: HostMatrix,
    suspicion: Float[np.ndarray, " n"],
    groups: Int[np.ndarray, " n"],
    random: np.random.Generator,
) -> Float[np.ndarray, " n"]:
    """Each row's suspicion, as foretold by trees that were grown without its group."""
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float32)
        X.indices = X.indices.astype(np.int32)
        X.indptr = X.indptr.astype(np.int32)
    total = np.zeros(len(suspicion))
    for _ in range(N_HALVINGS):
        in_first = (random.random(groups.max() + 1) < 0.5)[groups]
        if in_first.all() or not in_first.any():
            continue
        for half in in_first, ~in_first:
            weight = _sampled(half & (suspicion > 0.5), random)
            weight += _sampled(half & (suspicion <= 0.5), random)
            rows = np.flatnonzero(weight)
            tree = DecisionTreeRegressor(max_leaf_nodes=8, min_samples_leaf=2, random_state=0)
            tree.fit(X[rows], suspicion[rows], sample_weight=weight[rows])
            total[~half] += tree.predict(X[np.flatnonzero(~half)])
    return total / N_HALVINGS


def _sampled(among: np.ndarray, random: np.random.Generator) -> Float[np.ndarray, " n"]:
    """Weights on a sample of some rows, which then stand for all of them."""
    rows = random.permutation(np.flatnonzero(among))[:MOST_ROWS]
    weight = np.zeros(len(among))
    weight[rows] = among.sum() / max(len(rows), 1)
    return weight
