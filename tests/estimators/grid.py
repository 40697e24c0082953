"""Every kind of estimator for tables, quick to fit, and seeded data to try each property on."""

import numpy as np
from scipy.special import expit

import jmlcc

ESTIMATORS = {
    "auto": jmlcc.AutoClassifier("low"),
    "br": jmlcc.BinaryRelevance(),
    "pcc": jmlcc.ClassifierChain(),
    "ctbn": jmlcc.ClassifierTree(),
    "ecc": jmlcc.ChainEnsemble(3, inference="vote"),
    "m-cc": jmlcc.ChainMixture(max_experts=2, n_restarts=1),
    "m-ctbn": jmlcc.ChainMixture("tree", max_experts=2, n_restarts=1),
    "kernel": jmlcc.ChainEnsemble(2, conditional="kernel", n_landmarks=64, inference="powerset"),
}


def measurements(seed, n=150, m=40, d=4):
    """So many weak features that a model which has seen a row's copy wants too little penalty."""
    random = np.random.default_rng(seed)
    X, weights = random.normal(size=(n, m)), np.random.default_rng(0).normal(size=(m, d))
    logits = X @ weights / m**0.5 + random.normal(size=(n, 1))
    return X, (random.random((n, d)) < expit(logits)).astype(int)


def words(seed, n=400, m=300, d=4):
    """Indicators of words, of which the first few decide the labels."""
    random = np.random.default_rng(seed)
    X = (random.random((n, m)) < np.where(np.arange(m) < 2 * d, 0.2, 0.03)).astype(float)
    return X, ((X[:, :d] + X[:, d : 2 * d] > 0) ^ (random.random((n, d)) < 0.03)).astype(int)
