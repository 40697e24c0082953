"""Decision trees as arrays, which NumPy and JAX walk alike."""

import equinox as eqx
from jaxtyping import Bool, Float, Int

from .._backend import Array, Matrix, by_blocks_of_rows, by_dense_blocks, runs_in_numpy, xp

PRIOR_VOTES = 1.0
"""Each label gets this many further votes at its rate, so that its log-odds stay finite."""


@runs_in_numpy
class Trees(eqx.Module):
    """The nodes of `T` trees, in one list.

    A row goes on from a node to `right` if its `feature` exceeds the `threshold`, and otherwise to
    the node before that. At a leaf `feature` is −1, and `right` is the number of the leaf's value.
    """

    feature: Int[Array, " N"]
    threshold: Float[Array, " N"]
    right: Int[Array, " N"]
    roots: Int[Array, " T"]

    def leaves(self, X: Matrix) -> Int[Array, "n T"]:
        """The number of the value at each row's leaf in each tree."""
        m = X.shape[1]
        size = max(1, min(2**16 // len(self.roots), 2**22 // m))
        return by_dense_blocks(self._walk, X, size=size)

    def _walk(self, X: Float[Array, "n m"]) -> Int[Array, "n T"]:
        n, m = X.shape
        cells, feature, threshold, right = map(
            xp.asarray, (X.ravel(), self.feature, self.threshold, self.right)
        )

        def descend(state: tuple) -> tuple:
            row, node, column = state
            child = right[node] - (cells[row + column] <= threshold[node])
            node = xp.where(column < 0, node, child)
            return row, node, feature[node]

        node = xp.tile(self.roots, n)
        state = xp.repeat(m * xp.arange(n), len(self.roots)), node, feature[node]
        node = xp.until_done(descend, state, lambda state: state[2] < 0)[1]
        return right[node].reshape(n, len(self.roots))


@runs_in_numpy
class Forest(eqx.Module):
    """A feature map to each label's log-odds, from trees whose leaves vote for a label set."""

    trees: Trees
    label_sets: Bool[Array, "S d"]
    rate: Float[Array, " d"]

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        return self.with_sets(X, 0)[0]

    def with_sets(
        self, X: Matrix, n_sets: int
    ) -> tuple[Float[Array, "n d"], Float[Array, "n sets"]]:
        """The labels' log-odds, and the share of the votes for each of the first label sets."""
        leaves = self.trees.leaves(X)
        return self.count_votes(leaves, xp.ones(leaves.shape), n_sets)

    def count_votes(
        self, leaves: Int[Array, "n T"], voting: Float[Array, "n T"], n_sets: int
    ) -> tuple[Float[Array, "n d"], Float[Array, "n sets"]]:
        """`with_sets`, where a tree votes only at the rows at which `voting` is 1."""
        count = len(self.label_sets)
        label_sets = xp.floats(self.label_sets)

        def on_block(block: tuple[Array, Array]) -> tuple[Array, Array]:
            leaves, voting = block
            places = (leaves + count * xp.arange(leaves.shape[0])[:, None]).ravel()
            votes = xp.segment_sum(voting.ravel(), places, leaves.shape[0] * count).reshape(
                -1, count
            )
            total = voting.sum(1, keepdims=True)
            ones = votes @ label_sets
            prior = PRIOR_VOTES * self.rate[None]
            on = ones + prior
            off = total - ones + (PRIOR_VOTES - prior)
            return xp.log(on / off), votes[:, :n_sets] / xp.maximum(total, 1)

        return by_blocks_of_rows(on_block, (leaves, voting), size=1 + 2**20 // count)


@runs_in_numpy
class Boosted(eqx.Module):
    """A feature map to each label's log-odds, as a sum over trees that each serve one label."""

    trees: Trees
    values: Float[Array, " V"]
    label: Int[Array, " T"]
    intercept: Float[Array, " d"]

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        serves = xp.floats(self.label[:, None] == xp.arange(len(self.intercept))[None])
        return xp.asarray(self.values)[self.trees.leaves(X)] @ serves + self.intercept[None]
