import jax
import numpy as np
import pandas as pd
import pytest

import jmlcc
from jmlcc.inference import _flips, flip_odds
from tests.oracles import draw_labels, features, joint, numbers, random_model

X = features(20)


def odds(model, known):
    return flip_odds(model, X, known=known, key=jax.random.key(0), mesh=None, memory_budget=2**28)


@pytest.mark.parametrize("name", ["chain", "tree", "m-chain", "m-tree"])
def test_the_odds_of_each_flip_match_enumeration(name):
    model = random_model(name, 5)
    Y, table = draw_labels(model, X), np.log(joint(model, X))
    flipped = np.take_along_axis(table, numbers(abs(Y[:, None] - np.eye(5)[None])), 1)
    expected = flipped - np.take_along_axis(table, numbers(Y)[:, None], 1)
    np.testing.assert_allclose(odds(model, Y), expected, atol=1e-3)


def test_unknown_labels_are_summed_out(monkeypatch):
    monkeypatch.setattr(_flips, "DRAWS", 400)
    model = random_model("chain", 4, strength=0.7)
    known = draw_labels(model, X)
    known[:, 1] = np.nan
    other = known.copy()
    other[:, 0] = 1 - other[:, 0]
    expected = np.log(joint(model, X, other).sum(1) / joint(model, X, known).sum(1))
    np.testing.assert_allclose(odds(model, known)[:, 0], expected, atol=0.15)


def test_a_class_is_weighed_against_the_other_classes():
    kinds = pd.DataFrame({"kind": pd.Categorical(X.argmax(1))})
    estimator = jmlcc.ClassifierChain(penalty=5.0).fit(X, kinds)
    Y, probabilities = np.eye(3)[X.argmax(1)], estimator.predict_proba(X)
    own = (Y * probabilities).sum(1, keepdims=True)
    expected = np.log(np.where(Y == 1, 1 - own, probabilities) / own)
    np.testing.assert_allclose(odds(estimator.model_, Y), expected, atol=1e-3)
