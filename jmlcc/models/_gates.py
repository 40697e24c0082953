"""How much each expert counts at each row."""

import math
from typing import Protocol, runtime_checkable

import equinox as eqx
from jaxtyping import Bool, Float, PyTree

from .._backend import Array, Matrix, declares, runs_in_numpy, xp


@runtime_checkable
class Gate(Protocol):
    """Any Equinox module with this method can weigh a mixture's experts.

    It may declare `runs_in_numpy` and `penalty_groups` as a `Conditional` does, and `to_linear()`
    and `from_linear(gate)` if it is a `SoftmaxGate` in another form.
    """

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        """The log-weight of each expert at each row, up to a constant per row."""
        ...


@runs_in_numpy
class SoftmaxGate(eqx.Module):
    """`g(x) = softmax(weights · x + intercept)`."""

    weights: Float[Array, "K m"]
    intercept: Float[Array, " K"]

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        return xp.log_softmax(X @ self.weights.T + self.intercept[None])

    def to_linear(self) -> "SoftmaxGate":
        return self

    def from_linear(self, gate: "SoftmaxGate") -> "SoftmaxGate":
        return gate

    def penalty_groups(self) -> dict[str, PyTree[Array]]:
        return {"features": self.weights}


def linear_gate(gate: PyTree) -> SoftmaxGate | None:
    """A gate as a `SoftmaxGate`, if it declares that it is one."""
    to_linear = getattr(gate, "to_linear", None)
    return to_linear() if to_linear and declares(gate, "to_linear") else None


@runs_in_numpy
class UniformGate(eqx.Module):
    """Every expert counts the same everywhere, which makes a mixture an ensemble."""

    n_experts: int = eqx.field(static=True)

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        return xp.filled((X.shape[0], self.n_experts), -math.log(self.n_experts))


@runs_in_numpy
class PooledGate(eqx.Module):
    """The gates of `R` mixtures side by side, each sharing out `1/R` among its own experts."""

    gates: tuple[Gate, ...]
    active: tuple[Bool[Array, " _"], ...]

    def log_weights(self, X: Matrix) -> Float[Array, "n K"]:
        log_weights = [
            xp.log_softmax(xp.where(active[None], gate.log_weights(X), -xp.inf))
            for gate, active in zip(self.gates, self.active, strict=True)
        ]
        return xp.concatenate(log_weights, axis=1) - math.log(len(self.gates))
