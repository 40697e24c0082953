"""Undirected models, as chains with a state.

Any distribution over label sets is a chain. A label's log-odds, given those before it, compare the
total probability of the label sets that go on with a 1 to that of the sets that go on with a 0.
"""

from __future__ import annotations

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from .._backend import Array, Matrix, PlainModule, real, runs_in_numpy, xp
from ._conditionals import Undirected
from ._structure import Structure

MAX_UNDIRECTED = 16
"""The most labels of an undirected model, all of whose label sets are scored at every row."""

FLOATS_PER_NODE = 32
"""How many numbers a module is taken to need for scoring one label set."""

FORBIDDEN = -1e4
"""The score of a label set that breaks a rule. An infinite one would have no gradient."""


@runs_in_numpy
class AsChain(PlainModule):
    """An undirected model as a stateful conditional, whose state is the prefix so far.

    The prefixes form a binary tree, in which node 1 is the empty prefix, and node `j` has the
    children `2j` and `2j + 1`.
    """

    model: Undirected
    structure: Structure

    def __check_init__(self) -> None:
        refuse_too_many_labels(len(self.structure.order))

    def encode(self, X: Matrix) -> Float[Array, "n ..."]:
        return self.model.encode(X)

    def tabulate(self, code: Array) -> Float[Array, " 2**d"]:
        """One row's log-odds at every node. The chain's methods take this table for their code."""
        return _log_odds_at_nodes(self._scores(code, xp.arange(2 ** len(self.structure.order))))

    def logits(self, code: Array, y: Float[Array, " d"]) -> Float[Array, " d"]:
        """The log-odds on the path to one label set, several times as fast as by `tabulate`.

        The first half of the labels needs only the total under each prefix of that length. The
        second half needs only the label sets under the prefix that `y` has.
        """
        d = len(y)
        half = d // 2
        under_a_prefix = 2 ** (d - half)
        is_on = (y[self.structure.order] > 0.5).astype(int)
        leaf = is_on @ (2 ** xp.arange(d)[::-1])
        prefix, suffix = xp.divmod(leaf, under_a_prefix)

        scores = self._scores(code, xp.arange(2**d)).reshape(-1, under_a_prefix)
        upper = _log_odds_at_nodes(xp.logsumexp(scores, axis=1))
        own_leaves = prefix * under_a_prefix + xp.arange(under_a_prefix)
        lower = _log_odds_at_nodes(self._scores(code, own_leaves))
        in_order = [upper[_path_to(prefix, half)], lower[_path_to(suffix, d - half)]]
        return xp.concatenate(in_order)[xp.argsort(self.structure.order)]

    def _scores(self, code: Array, leaves: Int[Array, " S"]) -> Float[Array, " S"]:
        """Of the label sets with these numbers. The order's first label is the highest bit."""
        bit = len(self.structure.order) - 1 - xp.argsort(self.structure.order)
        label_sets = xp.floats((leaves[:, None] >> bit[None]) & 1)
        scores = xp.vmap(lambda y: self.model.score(code, y))(label_sets)
        rules = self.structure.rules
        return scores if rules is None else xp.where(rules.allows(label_sets), scores, FORBIDDEN)

    def start(self, code: Array) -> Int[Array, ""]:
        return xp.ones((), int)

    def next_logit(self, code: Array, state: Array, label: Array) -> Float[Array, ""]:
        return code[state]

    def advance(self, code: Array, state: Array, label: Array, value: Array) -> Int[Array, ""]:
        return 2 * state + (value > 0.5)


def _log_odds_at_nodes(totals: Float[Array, " leaves"]) -> Float[Array, " leaves"]:
    """From the log-total under each leaf of a binary tree, the log-odds of each node's children."""
    levels = []
    while len(totals) > 1:
        if_off, if_on = totals.reshape(-1, 2).T
        levels.append(if_on - if_off)
        totals = xp.logaddexp(if_off, if_on)
    return xp.concatenate([xp.zeros(1), *reversed(levels)])


def _path_to(leaf: Int[Array, ""], depth: int) -> Int[Array, " depth"]:
    """The nodes above a leaf, from the root down."""
    return (2**depth + leaf) >> (depth - xp.arange(depth))


def refuse_too_many_labels(d: int) -> None:
    """Refuse an undirected model that could not be normalised."""
    if d > MAX_UNDIRECTED:
        raise ValueError(
            f"A model with score() is normalised over all label sets, so it takes up to "
            f"{MAX_UNDIRECTED} labels, and these are {d}. Use a chain, or fewer labels."
        )


class CRF(eqx.Module):
    """The pairwise conditional random field.

    `score(y) = Σ_i y_i (weights_i · x + intercept_i) + Σ_{j<i} label_weights_ij · y_i y_j`.
    """

    weights: Float[Array, "d m"]
    label_weights: Float[Array, "d d"]
    intercept: Float[Array, " d"]

    def __init__(self, m: int, d: int, *, key: PRNGKeyArray | None = None):
        refuse_too_many_labels(d)
        self.weights = jax.device_put(np.zeros((d, m), real()))
        self.label_weights = jax.device_put(np.zeros((d, d), real()))
        self.intercept = jax.device_put(np.zeros(d, real()))

    def encode(self, X: Matrix) -> Float[Array, "n d"]:
        return X @ self.weights.T + self.intercept[None]

    def score(self, code: Float[Array, " d"], y: Float[Array, " d"]) -> Float[Array, ""]:
        return code @ y + y @ jnp.tril(self.label_weights, -1) @ y

    def penalty_groups(self) -> dict[str, Array]:
        return {"features": self.weights, "labels": self.label_weights}
