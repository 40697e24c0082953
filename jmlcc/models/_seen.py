"""The label sets that occur in training, for a model that picks its answers among them."""

import equinox as eqx
from jaxtyping import Array, Bool, Float

from ..solvers import Matrix, last_columns, namespace


class Powerset(eqx.Module):
    """A least-squares estimate of each listed label set's probability, on kernel features."""

    weights: Float[Array, "L S"]
    bias: Float[Array, " S"]

    def inputs(self, X: Matrix) -> Float[Array, "n L"]:
        """The kernel's part of `X`, which has been through a model's feature maps."""
        return last_columns(X, len(self.weights))

    def probabilities(self, inputs: Float[Array, "n L"]) -> Float[Array, "n S"]:
        """The estimates. They need not sum to one."""
        return namespace(inputs).maximum(inputs @ self.weights + self.bias[None], 0)


class SeenSets(eqx.Module):
    """Label sets to pick the mode from, perhaps with a powerset's second opinion on each."""

    label_sets: Bool[Array, "S d"]
    powerset: Powerset | None = None


class Shortlist(eqx.Module):
    """A distribution over the commonest label sets, which takes a share of the probability.

    A set's score is the last feature map's opinion of it, plus `on_experts` times its
    log-probability under the experts. At each row the best `length` sets share out by softmax.
    The log-odds of their share are linear in the softmax's log-normaliser, with the slope and the
    intercept in `gate`, so a row that no listed set suits is left to the experts.
    """

    label_sets: Bool[Array, "S d"]
    on_experts: Float[Array, ""]
    gate: Float[Array, " 2"]
    length: int = eqx.field(static=True)
