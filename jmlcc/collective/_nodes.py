"""A training graph, and its labelled nodes as rows for the solver."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import fitting
from .._backend import Array, ArrayOrSparse, Features, Matrix, Seed, Tree, place, xp
from ..fitting import Rows
from ._graph import AdjacencyLike, Graph, as_graph

MAX_SAMPLE = 40_000
"""Penalties and a stack's stages are fitted to at most this many nodes."""


class Labelled(NamedTuple):
    """Some labelled nodes as rows, and which of them each inner fold holds out.

    In NumPy only those `nodes` are rows. In JAX's fixed shapes all are, the rest with weight 0.
    """

    rows: Rows
    nodes: Int[np.ndarray, " rows"] | None
    held_out: Float[Array, "F rows"] | None

    @property
    def folds(self) -> Float[Array, "F rows"]:
        assert self.held_out is not None
        return self.held_out

    def search_folds(self) -> Float[Array, "some rows"]:
        """As many of the folds as a search for penalties needs."""
        return self.folds[: self.rows.n_folds]

    def take(self, values: Tree) -> Tree:
        """These rows of arrays that have one for every node."""
        if self.nodes is None:
            return values
        return backend.item(values, self.nodes)


class Nodes(NamedTuple):
    """A graph to learn from.

    Attributes:
        weight: Zero for a node with no label.
        whole: Whether every node has all its labels or none.
        place: Each labelled node's place in a random order, if there are inner folds.
        held_out: Which nodes each of those holds out.
        columns: As for `Rows`.
        are_logits: Whether the features are one logit for each label.
    """

    X: Matrix
    Y: Float[Array, "n d"]
    weight: Float[Array, " n"]
    graph: Graph
    whole: bool
    place: Int[Array, " n"] | None = None
    held_out: Float[Array, "F n"] | None = None
    columns: Mapping[str, ArrayLike] | None = None
    are_logits: bool = False

    @property
    def folds(self) -> Float[Array, "F n"]:
        assert self.held_out is not None
        return self.held_out

    def with_folds(self, seed: Seed, groups: ArrayLike | None, mesh: Mesh | None) -> "Nodes":
        """Nodes are no copies of one another, however alike, so only `groups` share a fold."""
        group = _content_order(self.X, self.Y, self.weight, self.graph)
        n = self.graph.n_nodes
        if groups is not None:
            weight, alone = backend.item(backend.device_get((self.weight, group)), slice(n))
            group = backend.place_column(
                mesh, backend.host_step(fitting.number_groups)(groups, weight, lambda: alone)
            )
        held_out = fitting.deal_folds(group, self.weight, seed, fitting.FOLDS)
        return self._replace(place=_places(group, self.weight, seed), held_out=held_out)

    @property
    def is_small(self) -> bool:
        """Whether the sample is sure to have every labelled node."""
        weight = (
            self.weight
            if backend.is_traced(self.weight)
            else np.flatnonzero(np.asarray(self.weight))
        )
        return len(weight) <= MAX_SAMPLE

    def labelled(self) -> Labelled:
        return self._rows(self.weight)

    def sample(self) -> Labelled:
        assert self.place is not None
        return (
            self.labelled()
            if self.is_small
            else self._rows(self.weight * (self.place < MAX_SAMPLE))
        )

    def labelled_and_sample(self) -> tuple[Labelled, Labelled]:
        """Both, which are one object unless the labelled nodes are very many."""
        labelled = self.labelled()
        return labelled, labelled if self.place is None or self.is_small else self.sample()

    def _rows(self, weight: Float[Array, " n"]) -> Labelled:
        X = self.X
        Y = self.Y
        order = self.place
        held_out = self.held_out
        nodes = None
        if backend.in_numpy():
            nodes = np.flatnonzero(weight)
            nodes = nodes if order is None else nodes[np.argsort(order[nodes])]
            X = backend.take_rows(X, nodes)
            Y, weight, order = backend.item((Y, weight, order), nodes)
            held_out = backend.item(held_out, (slice(None), nodes))
        elif held_out is not None and weight is not self.weight:
            held_out = held_out * (weight > 0)[None]
        rows = fitting.rows_of(
            X,
            Y,
            weight,
            columns=self.columns,
            for_folds=False,
        )
        group = rows.group if order is None else order
        return Labelled(rows._replace(group=group), nodes, held_out)


def nodes_of(
    X: Features,
    Y: ArrayOrSparse,
    edges: AdjacencyLike,
    sample_weight: ArrayLike | None,
    *,
    directed: bool | str = "auto",
    mesh: Mesh | None,
) -> Nodes:
    """Check a graph's arrays, and put them where they are computed on."""
    Y, weight = fitting.checked_labels(X, Y, sample_weight, None)
    graph = as_graph(edges, len(Y), directed, mesh=mesh)
    X = place(mesh, X)
    Y = backend.place_column(mesh, Y)
    if mesh is not None:
        Y = _unknown_from(Y, graph.n_nodes)
    weight = backend.place_column(mesh, weight)
    weight, whole = _weigh_labelled(Y, weight)
    return Nodes(X, Y, weight, graph, not backend.is_traced(whole) and bool(whole))


@backend.step
def _unknown_from(Y: Float[Array, "n d"], first: int) -> Float[Array, "n d"]:
    """The rows that pad a mesh's shares must not count as nodes that have no label."""
    return xp.where(xp.arange(len(Y))[:, None] < first, Y, xp.nan)


@backend.step
def _weigh_labelled(Y: Float[Array, "n d"], weight: Float[Array, " n"]) -> tuple[Array, Array]:
    n_unknown = xp.floats(xp.isnan(Y)) @ xp.ones(Y.shape[1])
    has_label = n_unknown < Y.shape[1]
    return weight * has_label, ~xp.any(has_label & (n_unknown > 0))


@backend.step
def _content_order(X: Matrix, Y: Array, weight: Array, graph: Graph) -> Int[Array, " n"]:
    """The nodes ranked by a random sum of their content and of all within two hops.

    Folds are dealt in this order, so that a fit depends on neither numbering nor units.
    """
    on_labels = backend.uniform(1, xp.arange(Y.shape[1]))
    content = (
        X @ fitting.random_direction(X, weight, 0, False) + xp.where(Y >= 0, Y, 0.37) @ on_labels
    )
    for A in graph.relations:
        linked = A**0
        for _ in range(2):
            content = content + 0.61 * (linked @ xp.cos(7 * content))
    return xp.ranks(xp.where(weight > 0, content, xp.inf))


@backend.step
def _places(group: Int[Array, " n"], weight: Float[Array, " n"], seed: Seed) -> Int[Array, " n"]:
    return fitting.shuffled(group, weight > 0, seed)
