"""A training graph, and its labelled nodes as rows for the solver."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from ..learning import (
    FOLDS,
    Rows,
    deal_folds,
    find_units,
    numbered_groups,
    random_direction,
    rows_of,
    shuffled,
)
from ..solvers import (
    Matrix,
    Seed,
    is_traced,
    namespace,
    place,
    runs_on_host,
    staged,
    take_rows,
    to_host,
    uniform,
    with_budget,
)
from ._graph import Graph, as_graph

MAX_SAMPLE = 40_000
"""Penalties and a stack's stages are fitted to at most this many nodes."""


class Labelled(NamedTuple):
    """Some labelled nodes as rows, and which of them each inner fold holds out.

    On the host only those `nodes` are rows. In JAX's fixed shapes all are, the rest with weight 0.
    """

    rows: Rows
    nodes: Int[np.ndarray, " rows"] | None
    held_out: Any

    def take(self, values: Any) -> Any:
        """These rows of arrays that have one for every node."""
        if self.nodes is None:
            return values
        return jax.tree.map(lambda leaf: np.asarray(leaf)[self.nodes], values)


class Nodes(NamedTuple):
    """A graph to learn from.

    Attributes:
        weight: Zero for a node with no label.
        whole: Whether every node has all its labels or none.
        place: Each labelled node's place in a random order, if there are inner folds.
        held_out: Which nodes each of those holds out.
        own_scores, l1_ratio: As for `Rows`.
    """

    X: Matrix
    Y: Float[Array, "n d"]
    weight: Float[Array, " n"]
    graph: Graph
    whole: bool
    memory_budget: int
    place: Any = None
    held_out: Any = None
    own_scores: bool = False
    l1_ratio: Any = 0

    def with_folds(self, seed: Seed, groups: Any, mesh: Mesh | None) -> "Nodes":
        """Nodes are no copies of one another, however alike, so only `groups` share a fold."""
        if groups is None:
            unit = _content_order(self.X, self.Y, self.weight, self.graph)
        else:
            numbers = numbered_groups(groups, self.graph.n_nodes)
            unit = find_units(
                self.X, self.Y, self.weight, place(mesh, numbers[:, None], numbers)[1]
            )
        held_out = deal_folds(unit, self.weight, FOLDS, seed)
        return self._replace(place=shuffled(unit, self.weight > 0, seed), held_out=held_out)

    @property
    def is_small(self) -> bool:
        """Whether the sample is sure to have every labelled node."""
        weight = self.weight if is_traced(self.weight) else np.flatnonzero(np.asarray(self.weight))
        return len(weight) <= MAX_SAMPLE

    def labelled(self) -> Labelled:
        return self._rows(self.weight)

    def sample(self) -> Labelled:
        return self._rows(self.weight * (self.place < MAX_SAMPLE))

    def _rows(self, weight: Float[Array, " n"]) -> Labelled:
        X, Y, order, held_out, nodes = self.X, self.Y, self.place, self.held_out, None
        if runs_on_host(X, Y, weight, order):
            X, Y, weight, order, held_out = to_host((X, Y, weight, order, held_out))
            nodes = np.flatnonzero(weight)
            nodes = nodes if order is None else nodes[np.argsort(order[nodes])]
            X, Y, weight = take_rows(X, nodes), Y[nodes], weight[nodes]
            order, held_out = (None, None) if order is None else (order[nodes], held_out[:, nodes])
        elif held_out is not None:
            held_out = held_out * (weight > 0)[None]
        options: Any = {"memory_budget": self.memory_budget, "l1_ratio": self.l1_ratio}
        rows = rows_of(X, Y, weight, for_folds=False, **options)
        unit = rows.unit if order is None else order
        return Labelled(rows._replace(unit=unit, own_scores=self.own_scores), nodes, held_out)


def nodes_of(
    X: Any,
    Y: Any,
    edges: Any,
    sample_weight: Any,
    *,
    directed: bool | str = "auto",
    mesh: Mesh | None,
    memory_budget: int,
) -> Nodes:
    """Check a graph's arrays, and put them where they are computed on."""
    n = np.shape(X)[0]
    weight = np.ones(n) if sample_weight is None else sample_weight
    if len(np.shape(Y)) != 2 or np.shape(Y)[0] != n or np.shape(weight) != (n,):
        raise ValueError(
            f"X has {n} rows, so Y must have shape ({n}, labels) and sample_weight ({n},), "
            f"not {np.shape(Y)} and {np.shape(weight)}."
        )
    graph = as_graph(edges, n, directed, mesh=mesh)
    X, Y, weight = place(mesh, X, Y, weight)
    weight, whole = _weigh_labelled(Y, weight)
    X, graph = with_budget((X, graph), memory_budget)
    return Nodes(X, Y, weight, graph, not is_traced(whole) and bool(whole), memory_budget)


@staged
def _weigh_labelled(Y: Float[Array, "n d"], weight: Float[Array, " n"]) -> tuple[Array, Array]:
    xp = namespace(Y)
    n_unknown = xp.floats(xp.isnan(Y)) @ xp.ones(Y.shape[1])
    has_label = n_unknown < Y.shape[1]
    return weight * has_label, ~(has_label & (n_unknown > 0)).any()


@staged
def _content_order(X: Matrix, Y: Array, weight: Array, graph: Graph) -> Int[Array, " n"]:
    """The nodes ranked by a random sum of their content and of all within two hops.

    Folds are dealt in this order, so that a fit depends on neither numbering nor units.
    """
    xp = namespace(Y)
    on_labels = uniform(xp.uint32(1), xp.arange(Y.shape[1]))
    content = X @ random_direction(X, weight, xp.uint32(0)) + xp.where(Y >= 0, Y, 0.37) @ on_labels
    for A in graph.relations:
        linked = A**0
        for _ in range(2):
            content = content + 0.61 * (linked @ xp.cos(7 * content))
    return xp.ranks(xp.where(weight > 0, content, xp.inf))
