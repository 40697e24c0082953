"""A module learns labels that rules force, whose opposite values are impossible."""

import numpy as np
import pytest

import jmlcc
from tests.parts import Quadratic

X = np.random.default_rng(0).normal(size=(900, 3))
CLASSES = X.argmax(1)


@pytest.mark.parametrize(
    "conditional",
    [Quadratic(3, 3), pytest.param("mlp", marks=pytest.mark.slow)],
    ids=["own", "mlp"],
)
@pytest.mark.parametrize("rule", ["at_most_one", "exactly_one"])
def test_a_module_learns_classes(conditional, rule):
    Y = np.eye(3)[CLASSES]
    rules = jmlcc.Constraints(**{rule: [[0, 1, 2]]})
    model = jmlcc.ClassifierChain(conditional=conditional, constraints=rules, penalty=0.1)
    assert model.fit(X[:600], Y[:600]).score(X[600:], Y[600:]) > 0.95
