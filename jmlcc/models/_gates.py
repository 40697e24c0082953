"""How much each expert counts at each row."""

from typing import Protocol, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..solvers._sparse import Matrix, scores


@runtime_checkable
class Gate(Protocol):
    """Any Equinox module with this method can weigh a mixture's experts."""

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        """The log-weight of each expert at each row, up to a constant per row."""
        ...


class SoftmaxGate(eqx.Module):
    """`g(x) = softmax(weights · x + intercept)`."""

    weights: Float[Array, "K m"]
    intercept: Float[Array, " K"]

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        return jax.nn.log_softmax(scores(X, self.weights).T + self.intercept[None])


class UniformGate(eqx.Module):
    """Every expert counts the same everywhere, which makes a mixture an ensemble."""

    n_experts: int = eqx.field(static=True)

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        return jnp.full((X.shape[0], self.n_experts), -jnp.log(self.n_experts))


class PooledGate(eqx.Module):
    """The gates of `R` mixtures side by side, each sharing out `1/R` among its own experts."""

    gates: tuple[Gate, ...]
    active: Bool[Array, "R K"]

    def log_weights(self, X: Matrix) -> Float[Array, "n R*K"]:
        logits = jnp.stack([gate.log_weights(X) for gate in self.gates], axis=1)
        shares = jax.nn.log_softmax(jnp.where(self.active[None], logits, -jnp.inf))
        return shares.reshape(len(shares), -1) - jnp.log(len(self.gates))
