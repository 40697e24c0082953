"""A user's network that reads a whole graph, in place of the aggregates and the rounds."""

import dataclasses
from typing import Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Float, PRNGKeyArray

from .._backend import Array, Entries, Matrix, SparseMatrix, device_put, jax_step
from ._aggregates import Labels
from ._graph import Adjacency, Graph


class GraphEncoder(Protocol):
    """Any Equinox module of this form, such as a graph neural network."""

    def __call__(
        self, X: Matrix, graph: Graph, known: Labels, /, *, key: PRNGKeyArray | None
    ) -> Float[Array, "n h"]:
        """A row of features for each node, from which a chain predicts its labels.

        Args:
            X: Every node's features. If they are sparse and the module can do with `X @ weights`,
                they stay so.
            graph: Each of its `relations` has `A @ values`, `A.T` and `A.degrees()`.
            known: 0 or 1, and NaN where a label is unknown or hidden.
            key: There is one only in training.
        """
        ...


@jax_step
def encode_nodes(
    encoder: GraphEncoder, X: Matrix, graph: Graph, known: Labels
) -> Float[Array, "n h"]:
    """The encoder's output, without dropout."""
    features = eqx.nn.inference_mode(encoder)(X, graph, known, key=None)
    if len(shape := getattr(features, "shape", ())) != 2 or shape[0] != len(known):
        raise ValueError(
            f"A graph's encoder gives a row of features for each of the {len(known):,} nodes, and "
            f"this one gave {f'the shape {shape}' if shape else type(features).__name__}."
        )
    return features.astype(float)


def for_gradients(X: Matrix, graph: Graph) -> tuple[Matrix, Graph]:
    """The same on a device, with products whose gradients are products with their transposes.

    JAX would differentiate each gather into a scatter, which is several times slower on a CPU.
    """
    X, graph = device_put((X, graph))
    edge_types = tuple(
        _Relation(A.forward, A.backward, A.unit, A.mean_weight, A.totals) for A in graph.edge_types
    )
    X = _Features(X.rows, X.transposed, X.dense) if isinstance(X, SparseMatrix) else X
    return X, dataclasses.replace(graph, edge_types=edge_types)


class _Relation(Adjacency):
    def __matmul__(self, values: Float[Array, "n ..."]) -> Float[Array, "n ..."]:
        columns = jnp.asarray(values, float).reshape(len(values), -1)
        return _product(self.forward, self.T.forward, columns).reshape(values.shape)


class _Features(SparseMatrix):
    def __matmul__(self, weights: Float[Array, "m B"]) -> Float[Array, "n B"]:
        if weights.ndim != 2 or self.dense.shape[1] or len(weights) != self.shape[1]:
            return super().__matmul__(weights)
        return _product(self.rows, self.transposed, weights)


@jax.custom_vjp
def _product(matrix: Entries, transposed: Entries, values: Float[Array, "m B"]) -> Array:
    return matrix.times(values)[0]


_product.defvjp(
    lambda matrix, transposed, values: (matrix.times(values)[0], transposed),
    lambda transposed, cotangent: (None, None, transposed.times(cotangent)[0]),
)
