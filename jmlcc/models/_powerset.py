"""Label powerset: a second opinion on the label sets that occur in training."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..solvers._sparse import Matrix, last_columns


class Powerset(eqx.Module):
    """A least-squares estimate of each listed label set's probability, on kernel features."""

    weights: Float[Array, "L S"]
    bias: Float[Array, " S"]

    def inputs(self, X: Matrix) -> Float[Array, "n L"]:
        """The kernel's part of `X`, which has been through a model's feature maps."""
        return last_columns(X, len(self.weights))

    def probabilities(self, inputs: Float[Array, " L"]) -> Float[Array, " S"]:
        """The estimates at one row. They need not sum to one."""
        return jnp.maximum(inputs @ self.weights + self.bias, 0)
