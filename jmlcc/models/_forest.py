"""Decision trees as arrays, which NumPy and JAX walk alike."""

import equinox as eqx
from jaxtyping import Array, Bool, Float, Int

from ..solvers import Matrix, by_blocks_of_rows, densify, namespace, take_rows

PRIOR_VOTES = 1.0
"""Each label gets this many further votes at its rate, so that its log-odds stay finite."""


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
        xp, (n, m) = namespace(self, X), X.shape
        if not xp.is_host:
            return self._walk(densify(X))
        size = max(1, min(2**16 // len(self.roots), 2**22 // m))
        return by_blocks_of_rows(
            lambda rows: self._walk(densify(take_rows(X, rows))), xp.arange(n), size=size
        )

    def _walk(self, X: Float[Array, "n m"]) -> Int[Array, "n T"]:
        xp, (n, m) = namespace(self, X), X.shape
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


class Forest(eqx.Module):
    """A feature map to each label's log-odds, from trees whose leaves vote for a label set."""

    trees: Trees
    label_sets: Bool[Array, "S d"]
    rate: Float[Array, " d"]

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        return self.opinion(X, 0)[0]

    def opinion(self, X: Matrix, n_sets: int) -> tuple[Float[Array, "n d"], Float[Array, "n sets"]]:
        """The labels' log-odds, and the share of the votes for each of the first label sets."""
        leaves = self.trees.leaves(X)
        return self.counted(leaves, namespace(leaves).ones(leaves.shape), n_sets)

    def counted(
        self, leaves: Int[Array, "n T"], heard: Float[Array, "n T"], n_sets: int
    ) -> tuple[Float[Array, "n d"], Float[Array, "n sets"]]:
        """`opinion`, where only the trees that are `heard` at a row vote."""
        xp, count = namespace(self, leaves), len(self.label_sets)
        label_sets = xp.floats(self.label_sets)

        def on_block(block: tuple[Array, Array]) -> tuple[Array, Array]:
            leaves, heard = block
            places = (leaves + count * xp.arange(len(leaves))[:, None]).ravel()
            votes = xp.segment_sum(heard.ravel(), places, len(leaves) * count).reshape(-1, count)
            total, ones = heard.sum(1, keepdims=True), votes @ label_sets
            prior = PRIOR_VOTES * self.rate[None]
            on, off = ones + prior, total - ones + (PRIOR_VOTES - prior)
            return xp.log(on / off), votes[:, :n_sets] / xp.maximum(total, 1)

        return by_blocks_of_rows(on_block, (leaves, heard), size=1 + 2**20 // count)


class Boosted(eqx.Module):
    """A feature map to each label's log-odds, as a sum over trees that each serve one label."""

    trees: Trees
    values: Float[Array, " V"]
    label: Int[Array, " T"]
    intercept: Float[Array, " d"]

    def __call__(self, X: Matrix) -> Float[Array, "n d"]:
        xp = namespace(self, X)
        serves = xp.floats(self.label[:, None] == xp.arange(len(self.intercept))[None])
        return xp.asarray(self.values)[self.trees.leaves(X)] @ serves + self.intercept[None]
