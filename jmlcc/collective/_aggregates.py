"""Summaries of the labels among each node's neighbours."""

from typing import Protocol

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, Int

from .._backend import Array, Tree, by_blocks_of_rows, declares, part_step, runs_in_numpy, step, xp
from ._graph import Adjacency, Graph

Labels = Float[Array, "n d"]
Known = Float[Array, "n #d"]
SMOOTHING = 1.0


class Aggregate(Protocol):
    """Any function or Equinox module of this form can summarise neighbours.

    `jmlcc.testing.check_aggregate` tests one. It may declare `runs_in_numpy = True`, and
    `one_hop = True` if it uses `A` for one product alone, so that a round need pass only some rows.
    Its arrays are never trained: a module lists them in `frozen()` to say that it knows.
    """

    def __call__(self, A: Adjacency, labels: Labels, known: Known, /) -> Float[Array, "n *c d"]:
        """One summary of each label around each node, or `c` of them.

        Args:
            A: One relation's weights. It has `A @ values`, `A.T` and `A**power`, and no diagonal.
            labels: From 0 to 1, and 0 where not known.
            known: 1 where a label is known, else 0. One column may stand for all the labels.
        """
        ...


def _one_hop(aggregate: Tree) -> Tree:
    vars(aggregate)["one_hop"] = True
    return runs_in_numpy(aggregate)


@_one_hop
def count(A: Adjacency, labels: Labels, known: Known) -> Labels:
    """How many neighbours have each label, by weight."""
    return A @ labels


@_one_hop
def fraction(A: Adjacency, labels: Labels, known: Known) -> Labels:
    """The share with each label, among the neighbours for which it is known. None gives 0."""
    ones, total = _sums(A, labels, known)
    return ones / xp.where(total > 0, total, 1)


@_one_hop
def majority(A: Adjacency, labels: Labels, known: Known) -> Labels:
    """1 where more neighbours have the label than lack it."""
    ones, total = _sums(A, labels, known)
    return xp.floats(2 * ones > total)


def _sums(A: Adjacency, labels: Labels, known: Known) -> list[Array]:
    return list(xp.split(A @ xp.hstack([labels, known]), [labels.shape[1]], axis=1))


@runs_in_numpy
class Evidence(eqx.Module):
    """The log-odds and the log-count of each label, one hop away and two.

    A node's labels count with weight `1/√degree`, and a path through a node is divided by its
    degree, so hubs count for less. On a directed graph the second hop runs against the first, to
    the nodes that share a neighbour. Paths back to the start are left out, since they would show
    its label.
    """

    rate: Float[Array, " d"]

    def frozen(self) -> Float[Array, " d"]:
        return self.rate

    def __call__(self, A: Adjacency, labels: Labels, known: Known) -> Float[Array, "n 4 d"]:
        unit = A.unit
        values = xp.hstack([labels, known])
        inverse = 1 / A.T.degrees()
        sent = values / (unit * A.degrees() ** 0.5)
        near = A @ (sent if A.T is A else values * (inverse**0.5 / unit))
        paths = A @ ((near if A.T is A else A.T @ sent) * (inverse / unit))
        sums = near, paths, sent, (A**2 @ inverse) / unit
        return by_blocks_of_rows(_channels, sums, self.rate, size=4096)


def _channels(sums: tuple[Array, ...], rate: Float[Array, " d"]) -> Float[Array, "n 4 d"]:
    near, paths, sent, returning = sums
    far = paths - returning * sent
    # What rounding leaves of the node's own label must not pass for evidence.
    far = far * (far > 1e-5 * paths)
    channels = []
    for ones, total in (xp.split(each, [len(rate)], axis=1) for each in (near, far)):
        channels += [log_odds(ones, total, rate), xp.log(1 + ones)]
    return xp.stack(channels, axis=1)


def log_odds(ones: Labels, total: Known, rate: Float[Array, " d"]) -> Labels:
    """The odds of each label, smoothed towards its rate, over the odds of that rate, as a log."""
    zeros = xp.maximum(total - ones, 0)
    return xp.log((SMOOTHING + ones / rate[None]) / (SMOOTHING + zeros / (1 - rate[None])))


NAMED = {"fraction": fraction, "count": count, "mode": majority}


def aggregate_named(aggregate: str | Aggregate, Y: Labels) -> Aggregate:
    """Look up a name. `"evidence"` takes the labels' rates from `Y`."""
    if callable(aggregate):
        return aggregate
    if aggregate == "evidence":
        return Evidence(label_rates(Y))
    if not isinstance(aggregate, str) or aggregate not in NAMED:
        names = ", ".join(map(repr, ["evidence", *NAMED]))
        raise ValueError(f"aggregate is one of {names}, or a function, not {aggregate!r}.")
    return NAMED[aggregate]


def untrained_parameters(aggregate: str | Aggregate) -> str | None:
    """What to tell a user whose aggregate has arrays that look as if they were to be learned."""
    frozen = set(map(id, jax.tree.leaves(getattr(aggregate, "frozen", tuple)())))
    arrays = filter(eqx.is_inexact_array, jax.tree.leaves(aggregate))
    if frozen.issuperset(map(id, arrays)):
        return None
    return (
        f"{type(aggregate).__name__} has parameters, and an aggregate is never trained. To learn "
        "them, give CollectiveClassifier(encoder=) a module that is called as encoder(X, graph, "
        "known, key=key). If they are meant to be fixed, return them from a method frozen()."
    )


@step
def label_rates(Y: Labels) -> Float[Array, " d"]:
    """The share of 1s among each label's known values, kept off 0 and 1."""
    return xp.floats(((Y == 1).sum(0) + 0.5) / ((Y >= 0).sum(0) + 1))


def relational_inputs(
    aggregate: Aggregate,
    graph: Graph,
    labels: Labels,
    known: Known,
    nodes: Int[np.ndarray, " f"] | None = None,
    rows: tuple[Adjacency, ...] | None = None,
) -> Float[Array, "n q"]:
    """The aggregate over every relation, side by side. Column `j` is about label `j mod d`.

    It is given for `nodes`, or all. `rows` are those nodes' rows of the relations, if at hand.
    """
    n, d = labels.shape
    parts = []
    labels = xp.where(known > 0, labels, 0)
    known = xp.floats(known)
    if rows is not None and declares(aggregate, "one_hop"):
        return xp.hstack([aggregate(A, labels, known) for A in rows])
    for A in graph.relations:
        part = aggregate(A, labels, known)
        if (shape := np.shape(part))[:1] + shape[1:][-1:] != (n, d) or len(shape) > 3:
            raise ValueError(f"An aggregate gives shape ({n}, {d}) or ({n}, c, {d}), not {shape}.")
        part = xp.floats(part).reshape(n, -1)
        parts.append(part if nodes is None else part[nodes])
    return parts[0] if len(parts) == 1 else xp.hstack(parts)


@part_step
def known_inputs(
    aggregate: Aggregate, graph: Graph, Y: Labels, whole: bool = False
) -> Float[Array, "n q"]:
    """Relational inputs from the labels that are not NaN. `whole` says no node has only some."""
    return relational_inputs(aggregate, graph, Y, ~xp.isnan(Y[:, :1] if whole else Y))
