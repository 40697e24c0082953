"""Ridge regression on the label set as one class, with its penalty by leave-one-out."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..models._powerset import Powerset
from ..solvers._compile import compiled

PENALTIES = tuple(2.0**power for power in range(5, -6, -1))
"""For rows of weight one. The strongest comes first, and so wins a tie."""
LEFT_OUT = 5000
"""How many rows judge a penalty. Rows come in the order of their hashes, so the first will do."""


@compiled
def fit_powerset(
    X: Float[Array, "n L"], classes: Int[Array, " n"], weight: Float[Array, " n"], n_classes: int
) -> Powerset:
    """The fit whose penalty gets most rows right when each is left out. Class −1 is ignored."""
    weight = jnp.where(classes < 0, 0, weight)
    total = weight.sum()
    centre = weight @ X / total
    X = X - centre[None]
    weighted = weight[:, None] * X
    variances, axes = jnp.linalg.eigh(X.T @ weighted)
    variances = jnp.maximum(variances, 0)
    rates = jax.ops.segment_sum(weight, classes, n_classes) / total
    moments = axes.T @ jax.ops.segment_sum(weighted, classes, n_classes).T
    turned, truth, stake = X[:LEFT_OUT] @ axes, classes[:LEFT_OUT], weight[:LEFT_OUT]

    def left_out_hits(penalty: Float[Array, ""]) -> Float[Array, ""]:
        shrunk = turned / (variances + penalty)[None]
        leverage = stake * ((shrunk * turned).sum(1) + 1 / total)
        # Without its own row a fit is (fit − leverage · target) / (1 − leverage).
        own = leverage[:, None] * jax.nn.one_hot(truth, n_classes)
        return stake @ ((shrunk @ moments + rates[None] - own).argmax(1) == truth)

    penalties = jnp.array(PENALTIES) * total / (weight > 0).sum()
    penalty = penalties[jax.lax.map(left_out_hits, penalties).argmax()]
    weights = axes @ (moments / (variances + penalty)[:, None])
    return Powerset(weights, rates - centre @ weights)
