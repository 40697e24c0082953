"""A training graph, and its labelled nodes as rows for the solver."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from ...collective._graph import Graph
from ...learning._rows import Rows, rows_of
from ...models._mixture import FeatureMap
from ...solvers._blocks import bucket
from ...solvers._placement import pad_rows, place
from ...solvers._sparse import Matrix

FOLDS = 5
MAX_SAMPLE = 40_000
"""Penalties and a stack's stages are fitted to at most this many nodes."""


class Labelled(NamedTuple):
    """Some labelled nodes as padded rows, with the node and the inner fold of each."""

    rows: Rows
    node: Int[np.ndarray, " rows"]
    fold: Int[np.ndarray, " rows"]

    def take(self, values: Float[Array, "n q"]) -> Float[Array, "rows q"]:
        return _take(values, self.node)


@jax.jit
def _take(values: Array, picked: Any) -> Array:
    return values[picked]


class Nodes(NamedTuple):
    """A graph to learn from. Its features are `X` after the `maps`.

    `kept` lists the nodes that have a label and a weight. The others' inner `fold` is −1.
    """

    X: Any
    Y: Float[np.ndarray, "n d"]
    weight: Float[np.ndarray, " n"]
    kept: Int[np.ndarray, " labelled"]
    fold: Int[np.ndarray, " n"]
    graph: Graph
    mesh: Mesh | None
    memory_budget: int
    maps: tuple[FeatureMap, ...] = ()

    @property
    def is_small(self) -> bool:
        return len(self.kept) <= MAX_SAMPLE

    def labelled(self) -> Labelled:
        return self._rows(self.kept)

    def sample(self) -> Labelled:
        return self._rows(self.kept[:: -(-len(self.kept) // MAX_SAMPLE)])

    def mapped(self) -> Matrix:
        """Every node's features, on the devices."""
        X = place(self.mesh, self.X)[0]
        for feature_map in self.maps:
            X = feature_map(X)
        return X

    def padded_fold(self, n: int) -> Int[Array, " n"]:
        """`fold` for `n` rows, since a mesh adds nodes until they divide evenly."""
        return jnp.asarray(np.pad(self.fold, (0, n - len(self.fold)), constant_values=-1))

    def _rows(self, picked: np.ndarray) -> Labelled:
        # Rows of weight zero bring similar sizes, such as those of folds, to one compiled shape.
        size = bucket(len(picked))
        padded = (pad_rows(values[picked], size) for values in (self.X, self.Y, self.weight))
        rows = rows_of(
            *padded, features=self.maps, mesh=self.mesh, memory_budget=self.memory_budget
        )
        node = pad_rows(picked, len(rows.weight))
        return Labelled(rows, node, self.fold[node])


def deal_folds(kept: Int[np.ndarray, " labelled"], n: int, seed: int) -> Int[np.ndarray, " n"]:
    """Random inner folds of equal size for the kept nodes, and −1 for the rest."""
    fold = np.full(n, -1)
    fold[kept] = np.random.default_rng(seed).permutation(len(kept)) % FOLDS
    return fold
