"""Random models, and their distributions by brute force in NumPy."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit, softmax

import jmlcc
from jmlcc import structures
from jmlcc.models._linear import PerParent

M = 3


def stack(parts):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *parts)


def random_expert(kind, d, seed, strength=1.5):
    random = np.random.default_rng(seed)
    order = random.permutation(d)
    rank = np.argsort(order)
    if kind == "independent":
        structure = structures.independent(d)
    elif kind == "chain":
        structure = structures.chain(order)
    elif kind == "dag":
        structure = structures.from_parents((rank[:, None] > rank) & (random.random((d, d)) < 0.5))
    else:
        above = [random.integers(-1, place) for place in rank]
        structure = structures.tree([order[place] if place >= 0 else -1 for place in above])

    def draw(*shape):
        return jnp.asarray(strength * random.normal(size=shape), float)

    if kind == "per-parent":
        return jmlcc.Expert(structure, PerParent(draw(d, 2, M), draw(d, 2)))
    # Weights outside the mask are left in, to show that nothing reads them.
    return jmlcc.Expert(structure, jmlcc.Linear(draw(d, M), draw(d, d), draw(d)))


def random_model(name, d, strength=1.5):
    """One expert of a kind, or for "m-" and a kind, three of them and an idle slot."""
    if not name.startswith("m-"):
        return random_expert(name, d, 0, strength)
    experts = stack([random_expert(name[2:], d, seed, strength) for seed in range(4)])
    weights = jnp.asarray(np.random.default_rng(9).normal(size=(4, M)), float)
    gate = jmlcc.SoftmaxGate(weights, jnp.zeros(4))
    return jmlcc.Mixture(experts, gate, jnp.array([True, False, True, True]))


def features(n, seed=0):
    return np.random.default_rng(seed).normal(size=(n, M))


def label_sets(d):
    return np.array(list(itertools.product([0, 1], repeat=d)), float)


def joint(model, X, known=None):
    """`P(y | x)` for every row and every one of `label_sets`, and 0 where `known` disagrees."""
    if isinstance(model, jmlcc.Mixture):
        slots = np.flatnonzero(model.active)
        logits = np.zeros((len(X), len(model.active)))
        if isinstance(model.gate, jmlcc.SoftmaxGate):
            logits = X @ np.asarray(model.gate.weights).T + np.asarray(model.gate.intercept)
        tables = [joint(model.expert(slot), X, known) for slot in slots]
        return np.einsum("nk,kns->ns", softmax(logits[:, slots], axis=1), tables)
    parents = np.asarray(model.structure.parents)
    conditional = jax.tree.map(lambda leaf: np.asarray(leaf, float), model.conditional)
    sets = label_sets(len(parents))
    table = np.ones((len(X), len(sets)))
    for label, mask in enumerate(parents):
        logits = X @ conditional.weights[label].T + conditional.intercept[label]
        if isinstance(conditional, PerParent):
            logits = logits[:, (sets @ mask).astype(int)]
        else:
            logits = logits[:, None] + sets @ (mask * conditional.label_weights[label])
        table *= expit(logits * (2 * sets[:, label] - 1))
    table = reweighted(table, model.empty_set_weight)
    for label in range(len(parents)) if known is not None else ():
        table *= known[:, label, None] != 1 - sets[:, label]
    return table


def reweighted(table, empty_set_weight):
    """A joint table whose first label set, the empty one, has this weight."""
    if empty_set_weight is None:
        return table
    table = np.c_[table[:, 0] * np.exp(float(empty_set_weight)), table[:, 1:]]
    return table / table.sum(1, keepdims=True)


def numbers(Y):
    """The position of each label set in `label_sets`."""
    Y = np.asarray(Y).astype(int)
    return Y @ (1 << np.arange(Y.shape[-1])[::-1])


def draw_labels(model, X, seed=0):
    table = joint(model, X)
    picked = (table.cumsum(1) < np.random.default_rng(seed).random((len(X), 1))).sum(1)
    return label_sets(table.shape[1].bit_length() - 1)[picked]


def planted(n=256, d=4, seed=0):
    """Features, and labels from a random chain."""
    X = features(n, seed)
    return X, draw_labels(random_expert("chain", d, 3, strength=1.0), X, seed)


def two_regimes(n, seed=0):
    """Four labels whose dependence on the features, and on each other, flips with `x_0`."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, M))
    regime = np.where(X[:, 0] > 0, 1, -1)
    Y = np.zeros((n, 4))
    Y[:, 0] = random.random(n) < expit(3 * regime * X[:, 1])
    for label in (1, 2, 3):
        logits = regime * (3 * Y[:, label - 1] - 1.5 + X[:, 2])
        Y[:, label] = random.random(n) < expit(logits)
    return X, Y


def hide(Y, share, seed=0):
    return np.where(np.random.default_rng(seed).random(np.shape(Y)) < share, np.nan, Y)


def obeys(constraints, sets):
    """Which label sets keep the rules. A group under a parent has one only where that is on."""
    sets = np.asarray(sets).astype(int)
    fine = np.ones(sets.shape[:-1], bool)
    for child, parent in constraints.implies:
        fine &= sets[..., child] <= sets[..., parent]
    for group in constraints.at_most_one:
        fine &= sets[..., list(group)].sum(-1) <= 1
    for group in constraints.exactly_one:
        above = [parent for child, parent in constraints.implies if child == group[0]]
        fine &= sets[..., list(group)].sum(-1) == (sets[..., above[0]] if above else 1)
    return fine


def expected_f1(table, answers):
    """At each row of a joint table, the expected F1 of each of `answers`. Empty sets score 1."""
    sets = label_sets(np.shape(answers)[1])
    sizes = sets.sum(1)[:, None] + np.sum(answers, 1)[None]
    return table @ np.where(sizes > 0, 2 * sets @ np.transpose(answers) / np.maximum(sizes, 1), 1)


def check_every_query(model, X, table, known=None, allowed=None):
    """Each pure query against a joint table, among the `allowed` label sets."""
    d, key = table.shape[1].bit_length() - 1, jax.random.key(0)
    sets, rows, is_small = label_sets(d), np.arange(len(X)), d <= 16
    allowed = np.ones(len(sets), bool) if allowed is None else allowed
    agrees = np.tile(allowed, (len(X), 1))
    for label in range(d) if known is not None else ():
        agrees &= known[:, label, None] != 1 - sets[:, label]
    table = table * agrees
    posterior = table / table.sum(1, keepdims=True)
    chances, options = posterior @ sets, {"known": known, "key": key}

    def at(labels):
        assert agrees[rows, numbers(labels)].all()
        return rows, numbers(labels)

    if known is not None:
        found = np.exp(jmlcc.log_prob(model, X, known))
        np.testing.assert_allclose(found, table.sum(1), rtol=1e-3 if is_small else 0.35)
    mode = jmlcc.mode(model, X, known=known)
    np.testing.assert_allclose(table[at(mode.labels)], table.max(1), rtol=1e-4)
    np.testing.assert_allclose(np.exp(mode.log_prob), table.max(1), rtol=1e-3)
    top = jmlcc.top_label_sets(model, X, 3, known=known)
    np.testing.assert_allclose(np.exp(top.log_prob), -np.sort(-table)[:, :3], rtol=1e-3)
    more = options | ({} if is_small else {"n_samples": 8000})
    found = jmlcc.marginals(model, X, **more).probabilities
    np.testing.assert_allclose(found, chances, atol=1e-4 if is_small else 0.06)

    slack = 1e-4 if is_small else 0.1
    for costs in (1, 1), (1, 4):
        losses = costs[0] * (1 - chances) @ sets.T + costs[1] * chances @ (1 - sets.T)
        labels = jmlcc.decide(model, X, "hamming", costs=costs, **more).labels
        least = np.where(agrees, losses, np.inf).min(1)
        assert (losses[at(labels)] <= least + slack * sum(costs)).all()
    labels = jmlcc.decide(model, X, "f1", **options).labels
    at(labels)
    if is_small:
        gains = expected_f1(posterior, sets)
        assert (gains[at(labels)] >= np.where(agrees, gains, 0).max(1) - slack).all()

    drawn = np.asarray(jmlcc.sample(model, X, 600, **options))
    at(drawn)
    np.testing.assert_allclose(drawn.mean(0), chances, atol=0.1 if is_small else 0.15)
    at(jmlcc.greedy(model, X, known=known))
    at(jmlcc.anneal(model, X, steps=20, **options).labels)
