"""Summaries of the labels among each node's neighbours."""

from typing import Any, Protocol

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..solvers._compile import compiled
from ._graph import Adjacency, Graph

Labels = Float[Array, "n d"]
Known = Float[Array, "n #d"]
SMOOTHING = 1.0


class Aggregate(Protocol):
    """Any function or Equinox module of this form can summarise neighbours.

    `jmlcc.testing.check_aggregate` tests one.
    """

    def __call__(self, A: Any, labels: Labels, known: Known, /) -> Float[Array, "n *c d"]:
        """One summary of each label around each node, or `c` of them.

        Args:
            A: One relation's weights. It has `A @ values`, `A.T` and `A**power`, and no diagonal.
            labels: From 0 to 1, and 0 where not known.
            known: 1 where a label is known, else 0. One column may stand for all the labels.
        """
        ...


def count(A: Adjacency, labels: Labels, known: Known) -> Labels:
    """How many neighbours have each label, by weight."""
    return A @ labels


def fraction(A: Adjacency, labels: Labels, known: Known) -> Labels:
    """The share with each label, among the neighbours for which it is known. None gives 0."""
    ones, total = _sums(A, labels, known)
    return ones / jnp.where(total > 0, total, 1)


def mode(A: Adjacency, labels: Labels, known: Known) -> Labels:
    """1 where more neighbours have the label than lack it."""
    ones, total = _sums(A, labels, known)
    return (2 * ones > total).astype(float)


def _sums(A: Adjacency, labels: Labels, known: Known) -> list[Array]:
    return jnp.split(A @ jnp.hstack([labels, known]), [labels.shape[1]], axis=1)


class Evidence(eqx.Module):
    """The log-odds and the log-count of each label, one hop away and two.

    A node speaks with weight `1/√degree`, and a path through a node is divided by its degree, so
    hubs count for less. On a directed graph the second hop runs against the first, to the nodes
    that share a neighbour. Paths back to the start are left out, since they would show its label.
    """

    rate: Float[Array, " d"]

    def __call__(self, A: Adjacency, labels: Labels, known: Known) -> Float[Array, "n 4 d"]:
        values, unit = jnp.hstack([labels, known]), A.mean_weight
        inverse = 1 / degree(A.T)
        near = A @ (values * inverse**0.5) / unit
        spoken = values / degree(A) ** 0.5
        gathered = near if A.T is A else A.T @ spoken / unit
        paths = A @ (inverse * gathered) / unit
        far = paths - (A**2 @ inverse) / unit**2 * spoken
        # What rounding leaves of the node's own label must not pass for evidence.
        far = jnp.where(far > 1e-5 * paths, far, 0)
        channels = []
        for sums in (near, far):
            ones, total = jnp.split(sums, [len(self.rate)], axis=1)
            channels += [log_odds(ones, total, self.rate), jnp.log1p(ones)]
        return jnp.stack(channels, axis=1)


def degree(A: Adjacency) -> Float[Array, "n 1"]:
    """Each node's total weight, in mean edges, and at least 1."""
    nodes = len(A.forward.row) * A.forward.n_rows
    return jnp.maximum(A @ jnp.ones((nodes, 1)) / A.mean_weight, 1)


def log_odds(ones: Labels, total: Known, rate: Float[Array, " d"]) -> Labels:
    """The odds of each label, smoothed towards its rate, over the odds of that rate, as a log."""
    zeros = jnp.maximum(total - ones, 0)
    return jnp.log((SMOOTHING + ones / rate[None]) / (SMOOTHING + zeros / (1 - rate[None])))


NAMED = {"fraction": fraction, "count": count, "mode": mode}


def aggregate_named(aggregate: str | Aggregate, Y: Any) -> Aggregate:
    """Look up a name. `"evidence"` takes the labels' rates from `Y`."""
    if callable(aggregate):
        return aggregate
    if aggregate == "evidence":
        return Evidence(label_rates(Y))
    if not isinstance(aggregate, str) or aggregate not in NAMED:
        names = ", ".join(map(repr, ["evidence", *NAMED]))
        raise ValueError(f"aggregate is one of {names}, or a function, not {aggregate!r}.")
    return NAMED[aggregate]


def label_rates(Y: Any) -> Float[Array, " d"]:
    """The share of 1s among each label's known values, kept off 0 and 1."""
    return jnp.asarray(((Y == 1).sum(0) + 0.5) / ((Y >= 0).sum(0) + 1), float)


def relational_inputs(
    aggregate: Aggregate, graph: Graph, labels: Labels, known: Known
) -> Float[Array, "n q"]:
    """The aggregate over every relation, side by side. Column `j` is about label `j mod d`."""
    (n, d), parts = labels.shape, []
    for A in graph.relations:
        part = aggregate(A, jnp.where(known > 0, labels, 0), known.astype(float))
        if (shape := jnp.shape(part))[:1] + shape[1:][-1:] != (n, d) or len(shape) > 3:
            raise ValueError(f"An aggregate gives shape ({n}, {d}) or ({n}, c, {d}), not {shape}.")
        parts.append(part.reshape(n, -1).astype(float))
    return jnp.hstack(parts)


@compiled
def known_inputs(
    aggregate: Aggregate, graph: Graph, Y: Labels, whole: bool = False
) -> Float[Array, "n q"]:
    """Relational inputs from the labels that are not NaN. `whole` says no node has only some."""
    return relational_inputs(aggregate, graph, Y, ~jnp.isnan(Y[:, :1] if whole else Y))
