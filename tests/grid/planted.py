"""One planted truth, in every form of labels and of inputs, and each estimator to learn it.

A row is a cat, a dog or neither, and is big or not. The inputs always tell which. A few training
rows have the labels of another row.
"""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.linear_model import LogisticRegression

import jmlcc
from tests.grid.cases import MODULES

N = 448
TRAIN, HELD_OUT, TEST = np.split(np.arange(N), [256, 352])
NAMES = np.array([f"r{row}" for row in range(N)])
KINDS = np.array(["cat", "dog", "other"])
RULES = {"implies": [["cat", "animal"], ["dog", "animal"]], "at_most_one": [["cat", "dog"]]}

_random = np.random.default_rng(0)
KIND = _random.integers(3, size=N)
BIG = _random.integers(2, size=N)
CLUES = np.c_[BIG, np.eye(3, dtype=int)[KIND]]
WRONG = TRAIN[5::32]
_HIDDEN = _random.random((N, 4)) < 0.15
_HIDDEN[WRONG] = False


def columns(form, mistakes=False):
    """The labels as 0 and 1, under the names that a model gives them."""
    kind = KIND.copy()
    big = BIG.copy()
    if mistakes:
        kind[WRONG[::2]] = (kind[WRONG[::2]] + 1) % 3
        big[WRONG[1::2]] ^= 1
    if form == "classes":
        labels = {"big": big} | {f"kind={name}": KINDS[kind] == name for name in KINDS}
    else:
        labels = {"animal": kind < 2, "big": big, "cat": kind == 0, "dog": kind == 1}
    return pd.DataFrame(labels).astype(int)


def labels(form, rows, index=None):
    """The labels of some rows, mistakes and all, as a user would give them."""
    table = columns(form, mistakes=True)
    if form == "classes":
        kinds = pd.Categorical(KINDS[table.iloc[:, 1:].to_numpy().argmax(1)])
        table = table[["big"]].assign(kind=kinds)
    elif form == "unknowns":
        table = table.mask(_HIDDEN & np.isin(np.arange(N), TRAIN)[:, None])
    table = table.iloc[rows].set_axis(range(len(rows)) if index is None else index)
    if form == "tags":
        return [list(table.columns[row == 1]) for row in table.to_numpy()]
    return table.to_numpy() if form == "binary" else table


@functools.cache
def _all_inputs(form):
    random = np.random.default_rng(1)
    if form == "dense":
        return np.c_[CLUES + 0.15 * random.normal(size=(N, 4)), random.normal(size=(N, 2))]
    if form == "sparse":
        # Enough columns that the estimators keep them sparse.
        return scipy.sparse.csr_array(np.c_[CLUES, random.random((N, 500)) < 0.004] * 1.0)
    if form == "frame":
        age = np.where(random.random(N) < 0.1, np.nan, random.normal(5, 2, N))
        table = {"grams": 3000 + 9000 * BIG + random.normal(0, 900, N), "age": age}
        return pd.DataFrame(table | {"sound": np.array(["mew", "woof", "beep"])[KIND]}, NAMES)
    if form == "text":
        filler = [" ".join(f"w{x}" for x in row) for row in random.integers(40, size=(N, 2))]
        size = np.array(["wee", "big"])[BIG]
        sound = np.array(["mew", "arf", "hum"])[KIND]
        return np.array([" ".join(each) for each in zip(size, sound, filler, strict=True)], object)
    if form == "frozen":
        # No number comes twice, so only the encoder can read one.
        numbers = 6 * random.choice(10**6, N, replace=False) + 2 * KIND + BIG
        return np.array([f"item {number}" for number in numbers], object)
    return random.normal(size=(N, 2))


def inputs(form, rows):
    X = _all_inputs(form)
    if form in ("text", "frozen"):
        return X[rows].tolist()
    return X.iloc[rows] if form == "frame" else X[rows]


def embed(texts):
    states = [[int(word) % 6 for word in text.split() if word.isdigit()] for text in texts]
    one_hot = np.array([[state in found for state in range(6)] for found in states], float)
    # As in a real embedding, many columns tell it. A forest would lose six among the 800 words.
    return np.tile(one_hot, 6)


@functools.cache
def graph(form):
    """Only the inputs called `graph` need their edges. Beside the others they are random."""
    state = 2 * KIND + BIG
    chance = (state[:, None] == state) / 6 if form == "graph" else 1 / 100
    upper = np.triu(np.random.default_rng(2).random((N, N)) < chance, 1)
    return scipy.sparse.csr_array((upper | upper.T) * 1.0)


class Own(eqx.Module):
    """A user's conditional."""

    layer: eqx.nn.Linear
    coupling: jax.Array

    def __init__(self, m, d, *, key):
        self.layer = eqx.nn.Linear(m, d, key=key)
        self.coupling = jnp.zeros((d, d))

    def encode(self, X):
        return X @ self.layer.weight.T + self.layer.bias[None]

    def logit(self, code, label, y, parents):
        return code[label] + 3 * jnp.tanh(y @ self.coupling[label])


class Dynamic(eqx.Module):
    """A user's chain that takes its surest label next."""

    weights: jax.Array
    bias: jax.Array
    coupling: jax.Array

    def encode(self, X):
        return X @ self.weights + self.bias[None]

    def start(self, code):
        return code

    def next_label(self, code, state, remaining):
        return abs(state)

    def next_logit(self, code, state, label):
        return state[label]

    def advance(self, code, state, label, value):
        return state + (2 * value - 1) * self.coupling[label]


def own(m, d, *, key):
    return Own(m, d, key=key)


def dynamic(m, d, *, key):
    return Dynamic(jnp.zeros((m, d)), jnp.zeros(d), jnp.zeros((d, d)))


def estimator_for(case):
    """Default settings, but for those that save time."""
    parts = {"own": own, "dynamic": dynamic, "sklearn": LogisticRegression(C=10)}
    model = {"conditional": parts.get(case.conditional, case.conditional), "n_landmarks": 64}
    if case.conditional in MODULES and case.estimator != "chain":
        # A module's search takes most of its time, and the chain tries it.
        model["penalty"] = 0.3 if case.inputs == "text" else 1.0
    whole = {"encoder": embed} if case.inputs == "frozen" else {}
    if case.labels == "rules":
        whole["constraints"] = jmlcc.Constraints(**RULES)
    if case.estimator == "auto":
        members = None if case.conditional == "linear" else [jmlcc.ClassifierChain(**model)]
        return jmlcc.AutoClassifier("low", members=members, verbose=False, **whole)
    if case.estimator == "collective" and case.conditional in ("recurrent", "crf", "dynamic"):
        return jmlcc.CollectiveClassifier(local=jmlcc.ClassifierChain(**model), **whole)
    mixture = functools.partial(jmlcc.ChainMixture, max_experts=2, n_restarts=1)
    make = {
        "br": jmlcc.BinaryRelevance,
        "chain": jmlcc.ClassifierChain,
        "tree": jmlcc.ClassifierTree,
        "ensemble": functools.partial(jmlcc.ChainEnsemble, 2),
        "mixture": mixture,
        "mixed": functools.partial(mixture, ["chain", "tree"]),
        "collective": jmlcc.CollectiveClassifier,
    }
    return make[case.estimator](**model, **whole)
