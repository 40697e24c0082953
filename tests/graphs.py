"""Generated graphs, all of one size, and the paper's algorithm written out node by node."""

import numpy as np
import scipy.sparse
from sklearn.svm import LinearSVC

N, M, D = 256, 3, 3


def link(allowed, random, degree=6):
    """An undirected random graph, with edges only between allowed pairs."""
    upper = np.triu(allowed & (random.random((N, N)) < degree / N / allowed.mean()), 1)
    return scipy.sparse.csr_array((upper | upper.T).astype(float))


def planted_graph(dependency, seed=0):
    """Features, labels and edges in which only this dependency adds to what the features say."""
    random = np.random.default_rng(seed)
    Y = random.integers(2, size=(N, D)).astype(float)
    X = 0.6 * Y + random.normal(size=(N, M))
    if dependency == 1:
        # The last label is not linear in the features, but is in the other labels.
        X[:, :2] = (2 * Y[:, :2] - 1) * random.choice([1, 5], (N, 2), p=[0.6, 0.4])
        X[:, 2], Y[:, 2] = random.normal(size=N), Y[:, 0] * Y[:, 1]
        return X, Y, link(np.ones((N, N), bool), random)
    if dependency == 2:
        return X, Y, link((Y[:, None] == Y[None]).all(2), random)
    # A node's first label is its neighbours' second, and its second is their first.
    return X, Y, link((Y[:, None, :2] == Y[None, :, 1::-1]).all(2), random)


def noisy_graph(seed=0, directed=False):
    """Weighted edges that mostly join alike nodes, with self-loops and isolated nodes."""
    random = np.random.default_rng(seed)
    X, Y, alike = planted_graph(2, seed)
    Y[:, 2] = np.where(random.random(N) < 0.8, Y[:, 0], Y[:, 2])
    A = (alike + link(np.ones((N, N), bool), random, degree=3)).toarray()
    A *= random.uniform(0.5, 2, (N, N)) * (random.random((N, N)) < 0.7 if directed else 1)
    A = A if directed else np.maximum(A, A.T)
    A[:2] = A[:, :2] = 0
    A[np.arange(N), np.arange(N)] = np.arange(N) % 2
    return X, Y, scipy.sparse.csr_array(A)


def masked(Y, share=0.4, seed=0):
    """The labels with NaN at a share of the nodes, and which nodes those are."""
    hidden = np.random.default_rng(seed).random(len(Y)) < share
    return np.where(hidden[:, None], np.nan, Y), hidden


def summary(relations, labels, node, aggregate="fraction"):
    """One node's relational inputs, counting the other nodes whose label is not NaN."""
    inputs = []
    for A in relations:
        for label in range(labels.shape[1]):
            others = [j for j in np.flatnonzero(A[node]) if j != node and labels[j, label] >= 0]
            total, ones = A[node, others].sum(), A[node, others] @ labels[others, label]
            values = {"count": ones, "fraction": ones / (total or 1), "mode": ones > total / 2}
            inputs.append(values[aggregate])
    return np.array(inputs, float)


def fit_by_hand(X, known, relations, dependencies):
    """A `LinearSVC` for each label, as weights on `[x, neighbours, own labels, 1]`."""
    nodes = np.flatnonzero(~np.isnan(known).any(1))
    inputs = np.array([np.r_[X[i], summary(relations, known, i), known[i]] for i in nodes])
    weights = np.zeros((D, inputs.shape[1] + 1))
    for label in range(D):
        same = np.arange(D) == label
        around = np.tile(np.where(same, 2 in dependencies, 3 in dependencies), len(relations))
        seen = np.r_[np.ones(M, bool), around, ~same & (1 in dependencies)]
        # A large scaling all but frees the intercept from liblinear's penalty.
        svm = LinearSVC(intercept_scaling=300, tol=1e-10, max_iter=10**5, dual=False)
        svm.fit(inputs[:, seen], known[nodes, label])
        weights[label, np.r_[seen, True]] = np.r_[svm.coef_[0], svm.intercept_]
    return weights


def rounds_by_hand(weights, X, known, relations, aggregate="fraction", turns=None):
    """The labels after the bootstrap and each round, until they settle or for ten rounds.

    With `turns`, an order of the nodes, every new label is seen at once.
    """
    history = [np.where(np.isnan(known), X @ weights[:, :M].T + weights[:, -1] > 0, known)]
    while len(history) <= 10 and (len(history) == 1 or (history[-1] != history[-2]).any()):
        new = history[-1].copy()
        read = history[-1] if turns is None else new
        for node in range(N) if turns is None else turns:
            for label in np.flatnonzero(np.isnan(known[node])):
                inputs = np.r_[X[node], summary(relations, read, node, aggregate), read[node], 1]
                new[node, label] = weights[label] @ inputs > 0
        history.append(new)
    return np.array(history)


def weights_of(model):
    linear = model.local.conditional
    on_labels = np.where(model.local.structure.parents, linear.label_weights, 0)
    return np.column_stack([linear.weights, on_labels, linear.intercept]).astype(float)


def few_labels_graph(seed=0, n=512, share=0.1):
    """Features, labels, the few that are known, and edges. One node's features say little."""
    random = np.random.default_rng(seed)
    Y = random.integers(2, size=(n, D)).astype(float)
    X = np.hstack([0.7 * Y, np.zeros((n, 5))]) + random.normal(size=(n, D + 5))
    chance = np.where((Y[:, None] == Y[None]).all(2), 40 / n, 1 / n)
    upper = np.triu(random.random((n, n)) < chance, 1)
    known = np.where(random.random((n, 1)) < share, Y, np.nan)
    return X, Y, known, scipy.sparse.csr_array((upper | upper.T).astype(float))
