"""How much each expert counts at each row."""

import math
from typing import Protocol, runtime_checkable

import equinox as eqx
from jaxtyping import Array, Bool, Float

from ..solvers import Matrix, namespace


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
        return namespace(self, X).log_softmax(X @ self.weights.T + self.intercept[None])


class UniformGate(eqx.Module):
    """Every expert counts the same everywhere, which makes a mixture an ensemble."""

    n_experts: int = eqx.field(static=True)

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        return namespace(X).full((X.shape[0], self.n_experts), -math.log(self.n_experts))


class PooledGate(eqx.Module):
    """The gates of `R` mixtures side by side, each sharing out `1/R` among its own experts."""

    gates: tuple[Gate, ...]
    active: tuple[Bool[Array, " _"], ...]

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        xp = namespace(self, X)
        shares = [
            xp.log_softmax(xp.where(active[None], gate.log_weights(X), -xp.inf))
            for gate, active in zip(self.gates, self.active, strict=True)
        ]
        return xp.concatenate(shares, axis=1) - math.log(len(self.gates))
