"""The losses that the solver minimises, as functions of the scores `[B, n]`.

`value` sums over the rows. `derivatives` gives the first and the second in each score. `curvature`
gives the second derivative of the whole loss along a change of the scores. `total` adds up terms
over the regressions that make one problem.
"""

import equinox as eqx
from jaxtyping import Float

from .._backend import Array, PlainModule, runs_in_numpy, xp

Scores = Float[Array, "B n"]
PerProblem = Float[Array, " B"]


class _Binary(PlainModule):
    def total(self, terms: PerProblem) -> PerProblem:
        return terms

    def curvature(self, second: Scores, change: Scores) -> PerProblem:
        return xp.vecdot(second * change, change)


@runs_in_numpy
class Logistic(_Binary):
    """`−ln P(y)` with `P(y = 1) = σ(z)`."""

    def value(self, scores: Scores, targets: Scores, weights: Scores) -> PerProblem:
        return xp.vecdot(weights, xp.softplus(scores) - targets * scores)

    def derivatives(
        self, scores: Scores, targets: Scores, weights: Scores
    ) -> tuple[Scores, Scores]:
        probability = xp.sigmoid(scores)
        first = probability - targets
        second = 1 - probability
        first *= weights
        second *= probability
        second *= weights
        return first, second

    def intercept(self, rate: Array) -> Array:
        """The best constant score where this share of the targets is 1."""
        return xp.log(rate) - xp.log1p(-rate)


@runs_in_numpy
class SquaredHinge(_Binary):
    """`max(0, 1 − s·z)²` with `s = ±1`: the loss of a linear support vector machine."""

    def value(self, scores: Scores, targets: Scores, weights: Scores) -> PerProblem:
        return xp.vecdot(weights, xp.maximum(0, 1 - (2 * targets - 1) * scores) ** 2)

    def derivatives(
        self, scores: Scores, targets: Scores, weights: Scores
    ) -> tuple[Scores, Scores]:
        sign = 2 * targets - 1
        second = weights * (sign * scores < 1)
        second *= 2
        first = scores - sign
        first *= second
        return first, second

    def intercept(self, rate: Array) -> Array:
        """The best constant score where this share of the targets is 1."""
        return 2 * rate - 1


class Softmax(PlainModule):
    """Cross-entropy, where each run of `size` regressions is the classes of one problem.

    A class whose weight at a row is zero is left out of that row's softmax.
    """

    size: int = eqx.field(static=True)

    def _runs(self, values: Array) -> Array:
        return values.reshape(-1, self.size, *values.shape[1:])

    def _logits(self, scores: Scores, weights: Scores) -> Float[Array, "runs size n"]:
        return self._runs(xp.where(weights > 0, scores, -1e30))

    def total(self, terms: Float[Array, "B ..."]) -> Float[Array, "B ..."]:
        return xp.repeat(self._runs(terms).sum(1), self.size, axis=0)

    def value(self, scores: Scores, targets: Scores, weights: Scores) -> PerProblem:
        log_probs = xp.log_softmax(self._logits(scores, weights), axis=1)
        return -xp.vecdot(weights * targets, log_probs.reshape(scores.shape))

    def derivatives(
        self, scores: Scores, targets: Scores, weights: Scores
    ) -> tuple[Scores, Scores]:
        probability = xp.softmax(self._logits(scores, weights), axis=1).reshape(scores.shape)
        return weights * (probability - targets), weights * probability

    def curvature(self, second: Scores, change: Scores) -> PerProblem:
        second = self._runs(second)
        change = self._runs(change)
        mean = (second * change).sum(1, keepdims=True) / (second.sum(1, keepdims=True) + 1e-30)
        return xp.vecdot(second, (change - mean) ** 2).ravel()


BinaryLoss = Logistic | SquaredHinge
Loss = BinaryLoss | Softmax
