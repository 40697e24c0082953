"""A batch of penalised regressions on one matrix."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ._design import Axes
from ._losses import Loss, Scores, Softmax
from ._sparse import Matrix

Coefficients = Float[Array, "B p"]
PerProblem = Float[Array, "B 1"]
TINY = 1e-30


class Objective(eqx.Module):
    """`Σ_n weights · loss(θ · x_n, targets) + ½ Σ_j penalty_j · θ_j²`, over the `free` θ_j.

    The last column of `matrix` is the constant 1.
    """

    matrix: Matrix
    loss: Loss
    targets: Scores
    weights: Scores
    penalty: Coefficients
    free: Bool[Array, "B p"]
    axes: Axes | None

    def total(self, terms: Float[Array, "B _"]) -> PerProblem:
        """Sum over rows or coefficients, and over the batch too where that is one problem."""
        sums = terms.sum(1, keepdims=True)
        return jnp.full_like(sums, sums.sum()) if isinstance(self.loss, Softmax) else sums

    def gradient(self, coefficients: Coefficients, current: Scores) -> Coefficients:
        residuals, _ = self.loss.derivatives(current, self.targets)
        return (self.weights * residuals) @ self.matrix + self.penalty * coefficients

    def along(self, current: Scores, change: Scores) -> tuple[PerProblem, PerProblem]:
        """The loss's slope and curvature as the scores move by `change`."""
        if isinstance(self.loss, Softmax):
            probability = self.loss.probabilities(current)
            change = change - (probability * change).sum(0, keepdims=True)
            residuals, curvature = probability - self.targets, probability
        else:
            residuals, curvature = self.loss.derivatives(current, self.targets)
        weighted = self.weights * change
        return self.total(residuals * weighted), self.total(curvature * weighted * change)
