"""The contract of a neighbour aggregate."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Float

from .._backend import Array
from ..collective import Aggregate, Graph, graph, relational_inputs, untrained_parameters
from ._contracts import _require, _traced

NODES = 24


def check_aggregate(aggregate: Aggregate, *, d: int = 3) -> None:
    """An aggregate of `d` labels is finite, ignores numbering, and hides a node's own labels.

    It is tried under `jit` and `vmap`, on an undirected and a directed graph with isolated nodes.
    It has no parameters to train: a network goes to `CollectiveClassifier(encoder=)`.
    """
    _require(callable(aggregate), "An aggregate is a function of (A, labels, known).")
    advice = untrained_parameters(aggregate)
    _require(advice is None, advice or "")
    random = np.random.default_rng(0)
    weights = random.uniform(0.5, 2, (NODES, NODES)) * (random.random((NODES, NODES)) < 0.15)
    weights[:2] = weights[:, :2] = 0
    labels = random.integers(2, size=(NODES, d)).astype(float)
    known = (random.random((NODES, d)) < 0.7).astype(float)
    for matrix in (np.maximum(weights, weights.T), weights):
        _check_on(aggregate, matrix, labels, known, random.permutation(NODES))


def _check_on(
    aggregate: Aggregate,
    matrix: Float[np.ndarray, "n n"],
    labels: Float[np.ndarray, "n d"],
    known: Float[np.ndarray, "n d"],
    order: np.ndarray,
) -> None:
    n, d = labels.shape

    def inputs(matrix: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
        edges = graph(scipy.sparse.csr_array(matrix))
        values = jnp.asarray(labels, float)
        mask = jnp.asarray(known, float)
        try:
            found = _traced(lambda: _batched(aggregate, edges, values, mask))
        except ValueError as error:
            raise AssertionError(str(error)) from error
        _require(np.isfinite(found).all(), "Some values are NaN or infinite. A sum may be empty.")
        return np.asarray(found).reshape(len(labels), n, -1, d)

    # The labels as they are, then with each node's flipped, then with each label flipped.
    flips = [np.zeros((1, n, 1)), np.eye(n)[:, :, None], np.eye(d)[:, None]]
    variants = np.concatenate([np.abs(labels - flip) for flip in flips])
    found = inputs(matrix, variants, known)
    (usual,), by_node, by_label = np.split(found, [1, 1 + n])

    def same(values: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return np.isclose(values, expected, rtol=1e-3, atol=1e-3)

    _require(
        same(by_node[np.arange(n), np.arange(n)], usual).all(),
        "A node's summary changes with its own labels, which would leak them in training. "
        "Leave out any path that leads back to the node.",
    )
    _require(
        (same(by_label, usual) | np.eye(d, dtype=bool)[:, None, None]).all(),
        "Column k changes with another label than k, so dependencies 2 and 3 would be mixed.",
    )
    renumbered = inputs(matrix[order][:, order], variants[:, order], known[order])
    _require(same(renumbered, found[:, order]).all(), "The result depends on the nodes' numbers.")
    narrow, wide = (inputs(matrix, variants, known[:, columns]) for columns in ([0], [0] * d))
    _require(same(narrow, wide).all(), "One column of known must stand for all the labels.")
    inputs(matrix, variants, np.zeros_like(known))


@eqx.filter_jit
def _batched(aggregate: Aggregate, edges: Graph, labels: Array, known: Array) -> Array:
    return jax.vmap(lambda labels: relational_inputs(aggregate, edges, labels, known))(labels)
