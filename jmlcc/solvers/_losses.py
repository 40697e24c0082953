"""The losses that the solver minimises, as functions of the scores `[B, n]`."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Scores = Float[Array, "B n"]


def softplus(logits: Array) -> Array:
    """`ln(1 + e^z)`, in a form that compiles to fewer operations than `jax.nn.softplus`."""
    return 0.5 * (logits + jnp.abs(logits)) + jnp.log1p(jnp.exp(-jnp.abs(logits)))


class Logistic(eqx.Module):
    """`−ln P(y)` with `P(y = 1) = σ(z)`."""

    def value(self, scores: Scores, targets: Scores) -> Scores:
        return softplus(scores) - targets * scores

    def derivatives(self, scores: Scores, targets: Scores) -> tuple[Scores, Scores]:
        probability = jax.nn.sigmoid(scores)
        return probability - targets, probability * (1 - probability)

    def intercept(self, rate: Array) -> Array:
        """The best constant score where this share of the targets is 1."""
        return jnp.log(rate) - jnp.log1p(-rate)


class SquaredHinge(eqx.Module):
    """`max(0, 1 − s·z)²` with `s = ±1`: the loss of a linear support vector machine."""

    def value(self, scores: Scores, targets: Scores) -> Scores:
        return jnp.maximum(0, 1 - (2 * targets - 1) * scores) ** 2

    def derivatives(self, scores: Scores, targets: Scores) -> tuple[Scores, Scores]:
        sign = 2 * targets - 1
        shortfall = jnp.maximum(0, 1 - sign * scores)
        return -2 * sign * shortfall, jnp.where(shortfall > 0, 2.0, 0.0)

    def intercept(self, rate: Array) -> Array:
        """The best constant score where this share of the targets is 1."""
        return 2 * rate - 1


class Softmax(eqx.Module):
    """Cross-entropy over the active members of the batch, which makes it a single problem."""

    active: Bool[Array, " B"]

    def probabilities(self, scores: Scores) -> Scores:
        return jax.nn.softmax(jnp.where(self.active[:, None], scores, -jnp.inf), axis=0)

    def derivatives(self, scores: Scores, targets: Scores) -> tuple[Scores, Scores]:
        probability = self.probabilities(scores)
        return probability - targets, probability * (1 - probability)


BinaryLoss = Logistic | SquaredHinge
Loss = BinaryLoss | Softmax
