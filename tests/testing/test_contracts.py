import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jmlcc
from jmlcc import structures, testing
from tests.parts import Quadratic, RadialGate, frequent_first


@pytest.mark.parametrize("learner", [frequent_first, jmlcc.learn_dag, jmlcc.learn_trellis])
def test_good_learners_pass(learner):
    assert testing.check_learner(learner) is None


def test_good_modules_pass():
    for conditional in (Quadratic(3, 4), jmlcc.MLP(3, 4, key=jax.random.key(0))):
        assert testing.check_conditional(conditional, m=3, d=4) is None
    assert testing.check_gate(RadialGate(jnp.eye(3)), m=3, n_experts=3) is None


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (lambda X, Y, w, key: jnp.eye(4), "not a Structure"),
        (lambda X, Y, w, key: jmlcc.Structure(jnp.ones((4, 4), bool), jnp.arange(4)), "cycle"),
        (lambda X, Y, w, key: structures.independent(3), "another number"),
        (
            lambda X, Y, w, key: structures.chain(
                jnp.roll(jnp.arange(4), Y[:, 0].sum().astype(int))
            ),
            "weight zero",
        ),
        (lambda X, Y, w, key: structures.chain(np.argsort(np.asarray(w @ Y))), "under jit"),
    ],
)
def test_a_bad_learner_is_told_why(learner, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_learner(learner)


class FunctionGate(eqx.Module):
    function: object
    scale: jax.Array

    def log_weights(self, X):
        return self.function(self.scale * X)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X: X[:, :2], "Expected shape"),
        (jnp.log, "values are NaN"),
        (lambda X: X - X.mean(0, keepdims=True), "depend on the other rows"),
        (lambda X: jnp.sqrt(0 * X), "gradients are NaN"),
    ],
)
def test_a_bad_gate_is_told_why(function, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_gate(FunctionGate(function, jnp.ones(())), m=3, n_experts=3)


def test_a_module_without_the_methods_is_told_which():
    with pytest.raises(AssertionError, match=r"encode\(X\) and logit"):
        testing.check_conditional(RadialGate(jnp.eye(3)), m=3, d=4)


def test_a_parameter_without_a_gradient_is_named():
    class Factored(eqx.Module):
        left: jax.Array
        right: jax.Array

        def encode(self, X):
            return X

        def logit(self, code, label, y, parents):
            return code[0] + y @ self.left @ self.right[label]

    zeros = jnp.zeros((4, 2))
    jmlcc.testing.check_conditional(Factored(zeros + 1, zeros), m=3, d=4)
    with pytest.raises(AssertionError, match="No gradient reaches left, right"):
        jmlcc.testing.check_conditional(Factored(zeros, zeros), m=3, d=4)
