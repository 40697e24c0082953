"""Tall, narrow problems, at a size where jax 0.10.2 miscompiles some sums of products on a CPU."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, log_softmax, logsumexp

import jmlcc

N, D = 36_864, 3
random = np.random.default_rng(0)
X = random.normal(size=(N, 3)).astype(np.float32)
Y = (X + X[:, :1] + random.logistic(size=(N, D)) > 0).astype(np.float32)
EVERY_SET = np.array(list(itertools.product([0.0, 1.0], repeat=D)))

both_ways = pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["plain", "jit"])


def newton(inputs, y, penalty):
    """A logistic regression in float64, with an unpenalised intercept last."""
    inputs = np.column_stack([inputs, np.ones(len(y))])
    ridge, weights = np.diag([penalty] * (inputs.shape[1] - 1) + [0]), np.zeros(inputs.shape[1])
    for _ in range(12):
        p = expit(inputs @ weights)
        hessian = (inputs.T * (p * (1 - p))) @ inputs + ridge
        weights -= np.linalg.solve(hessian, inputs.T @ (p - y) + ridge @ weights)
    return weights


@both_ways
def test_the_solver_finds_newtons_weights(run):
    structure = jmlcc.structures.chain([0, 1, 2])
    model, _ = run(lambda X, Y: jmlcc.fit(structure, X, Y, penalty=10.0, tolerance=1e-7))(X, Y)
    linear = jax.device_get(model.conditional)
    for label in range(D):
        found = [
            linear.weights[label],
            linear.label_weights[label, :label],
            linear.intercept[label],
        ]
        expected = newton(np.hstack([X, Y[:, :label]]), Y[:, label], 10.0)
        assert_allclose(np.hstack(found), expected, atol=0.01)


@both_ways
def test_inference_in_a_mixture_matches_enumeration(run):
    draws = np.random.default_rng(1).normal(size=(3, 2, D, D)).astype(np.float32)
    weights, couplings, (intercepts, gate, _) = draws[0], draws[1], draws[2].swapaxes(0, 1)
    orders = np.array([[0, 1, 2], [2, 0, 1]])
    structures = jax.vmap(jmlcc.structures.chain)(orders)
    experts = jmlcc.Expert(
        structures, jmlcc.Linear(*map(jax.numpy.asarray, (weights, couplings, intercepts)))
    )
    model = jmlcc.Mixture(experts, jmlcc.SoftmaxGate(jax.numpy.asarray(gate), jax.numpy.zeros(2)))

    rank = orders.argsort(1)
    from_labels = np.einsum("kij,sj->ski", couplings * (rank[..., None] > rank[:, None]), EVERY_SET)
    logits = np.einsum("kij,nj->nki", weights, X.astype(float))[:, None] + from_labels + intercepts
    by_expert = log_expit((2 * EVERY_SET[:, None] - 1) * logits).sum(3)
    joint = logsumexp(by_expert + log_softmax(X @ gate.T, axis=1)[:, None], axis=2)

    def answers(X, Y):
        return jmlcc.log_prob(model, X, Y), jmlcc.marginals(model, X), jmlcc.mode(model, X)

    log_probs, marginals, mode = run(answers)(X, Y)
    assert_allclose(log_probs, joint[np.arange(N), (Y @ [4, 2, 1]).astype(int)], atol=1e-4)
    assert_allclose(marginals.probabilities, np.exp(joint) @ EVERY_SET, atol=1e-4)
    assert_allclose(mode.log_prob, joint.max(1), atol=1e-4)
    assert_allclose(joint[np.arange(N), np.dot(mode.labels, [4, 2, 1])], joint.max(1), atol=1e-4)
