"""The label sets that occur in training, for a model that picks its answers among them."""

import equinox as eqx
from jaxtyping import Bool, Float

from .._backend import Array, Matrix, last_columns, runs_in_numpy, xp


@runs_in_numpy
class Powerset(eqx.Module):
    """A least-squares estimate of each listed label set's probability, on kernel features."""

    weights: Float[Array, "L S"]
    bias: Float[Array, " S"]

    def inputs(self, X: Matrix) -> Float[Array, "n L"]:
        """The kernel's part of `X`, which has been through a model's feature maps."""
        return last_columns(X, len(self.weights))

    def probabilities(self, inputs: Float[Array, "n L"]) -> Float[Array, "n S"]:
        """The estimates. They need not sum to one."""
        return xp.maximum(inputs @ self.weights + self.bias[None], 0)


@runs_in_numpy
class SeenSets(eqx.Module):
    """Label sets to pick the mode from, perhaps with a label powerset's estimate for each."""

    label_sets: Bool[Array, "S d"]
    powerset: Powerset | None = None


@runs_in_numpy
class Reranker(eqx.Module):
    """A distribution over the commonest label sets, which takes a share of the probability.

    A set's score is what the stacked ensemble gives it, plus `on_experts` times its
    log-probability under the experts. A row's candidates are its `length` best sets, and a softmax
    of their scores divides the share among them. The log-odds of that share are linear in the
    softmax's log-normaliser, with the slope and the intercept in `gate`, so a row that no candidate
    suits is left to the experts.
    """

    label_sets: Bool[Array, "S d"]
    on_experts: Float[Array, ""]
    gate: Float[Array, " 2"]
    length: int = eqx.field(static=True)
