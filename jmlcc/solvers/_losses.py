"""The losses that the solver minimises, as functions of the scores `[B, n]`.

`derivatives` gives the first and the second in the scores, both times the row weights. `bend`
gives the second derivative of the whole loss along a change of the scores.
"""

from jaxtyping import Array, Bool, Float

from ._arrays import QuickModule, namespace

Scores = Float[Array, "B n"]


class _Binary(QuickModule):
    def total(self, terms: Float[Array, " B"]) -> Float[Array, " B"]:
        """Each member of the batch is a problem of its own."""
        return terms

    def bend(self, curvature: Scores, change: Scores) -> Float[Array, " B"]:
        return namespace(change).vecdot(curvature * change, change)


class Logistic(_Binary):
    """`−ln P(y)` with `P(y = 1) = σ(z)`."""

    def value(self, scores: Scores, targets: Scores) -> Scores:
        return namespace(scores).softplus(scores) - targets * scores

    def derivatives(
        self, scores: Scores, targets: Scores, weights: Scores
    ) -> tuple[Scores, Scores]:
        probability = namespace(scores).sigmoid(scores)
        residuals, curvature = probability - targets, 1 - probability
        residuals *= weights
        curvature *= probability
        curvature *= weights
        return residuals, curvature

    def intercept(self, rate: Array) -> Array:
        """The best constant score where this share of the targets is 1."""
        xp = namespace(rate)
        return xp.log(rate) - xp.log1p(-rate)


class SquaredHinge(_Binary):
    """`max(0, 1 − s·z)²` with `s = ±1`: the loss of a linear support vector machine."""

    def value(self, scores: Scores, targets: Scores) -> Scores:
        return namespace(scores).maximum(0, 1 - (2 * targets - 1) * scores) ** 2

    def derivatives(
        self, scores: Scores, targets: Scores, weights: Scores
    ) -> tuple[Scores, Scores]:
        sign = 2 * targets - 1
        curvature = weights * (sign * scores < 1)
        curvature *= 2
        residuals = scores - sign
        residuals *= curvature
        return residuals, curvature

    def intercept(self, rate: Array) -> Array:
        """The best constant score where this share of the targets is 1."""
        return 2 * rate - 1


class Softmax(QuickModule):
    """Cross-entropy over the active members of the batch, which makes them a single problem."""

    active: Bool[Array, " B"]

    def total(self, terms: Float[Array, " B"]) -> Float[Array, " B"]:
        return terms.sum() + 0 * terms

    def derivatives(
        self, scores: Scores, targets: Scores, weights: Scores
    ) -> tuple[Scores, Scores]:
        xp = namespace(scores)
        probability = xp.softmax(xp.where(self.active[:, None], scores, -xp.inf), axis=0)
        return weights * (probability - targets), weights * probability

    def bend(self, curvature: Scores, change: Scores) -> Float[Array, " B"]:
        mean = (curvature * change).sum(0) / (curvature.sum(0) + 1e-30)
        return (curvature * (change - mean[None]) ** 2).sum(1)


BinaryLoss = Logistic | SquaredHinge
Loss = BinaryLoss | Softmax
