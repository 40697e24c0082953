"""The penalised log-likelihood of a mixture."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import fitting, models
from .._backend import Array, ArrayOrSparse, Features, Scalar, xp
from ..fitting import Fitter, Penalties, Penalty, Roles, Rows, WeightGroups
from ..models import Gate, Mixture, Model, OneOf, SoftmaxGate, UniformGate


class Objective(NamedTuple):
    """`Σ_n w_n ln P(y_n | x_n)`, less the penalties on the experts' and the gate's groups."""

    fitter: Fitter
    of_experts: WeightGroups
    of_gate: WeightGroups
    penalties: Penalties

    @property
    def roles(self) -> Roles:
        return self.of_experts.roles | self.of_gate.roles

    def cost(self, mixture: Mixture, rows: Rows) -> Float[Array, ""]:
        """The penalty on the active experts and on the gate."""
        gate = mixture.gate
        if (linear := models.linear_gate(gate)) is not None:
            gate = SoftmaxGate(mixture.active[:, None] * linear.weights, linear.intercept)
        on_gate = self.of_gate.cost(gate, self.penalties, rows.columns)
        on_experts = self.of_experts.cost(mixture.experts.conditional, self.penalties, rows.columns)
        return xp.where(mixture.active, on_experts, 0).sum() + on_gate

    def value(
        self, mixture: Mixture, rows: Rows, log_probs: Float[Array, " n"]
    ) -> Float[Array, ""]:
        """The objective, given the mixture's `ln P(y_n | x_n)` at these rows."""
        return fitting.weighted_sum(rows.weight, log_probs) - self.cost(mixture, rows)


def objective_of(
    fitter: Fitter,
    gate: Gate,
    rows: Rows,
    penalty: Penalty | Mapping[str, Penalty],
    label_penalty: Penalty | None,
    gate_penalty: Penalty | None = None,
) -> Objective:
    """The objective of such experts and such a gate, with the penalties that a user has fixed."""
    of_gate = fitting.weight_groups(gate, rows, prefix="gate")
    of_experts = fitter.weight_groups(rows)
    roles = fitter.roles(rows) | of_experts.roles | of_gate.roles
    fitting.refuse_unused(roles, penalty, label_penalty)
    given = fitting.given_penalties(penalty, labels=label_penalty, gate=gate_penalty)
    return Objective(fitter, of_experts, of_gate, fitting.fixed_penalties(given, roles))


def start_of_a_refit(
    model: Model,
    rows: Rows,
    penalty: Scalar,
    label_penalty: Scalar | None,
    gate_penalty: Scalar | None,
) -> tuple[Mixture, Objective]:
    """A model as a mixture of the mapped features, whose gate can learn, and its objective."""
    models.require_refittable(model)
    mixture = models.as_mixture(dataclasses.replace(model, features=(), seen=None))
    mixture = models.with_empty_set_weight(mixture, None)
    if isinstance(conditional := mixture.experts.conditional, OneOf) and any(conditional.maps):
        raise ValueError(
            "These experts have different feature maps, so they cannot be refitted together. "
            "Fit them to the same features, as jmlcc.fit does."
        )
    if isinstance(mixture.gate, UniformGate):
        mixture = dataclasses.replace(mixture, gate=even_gate(len(mixture.active), rows.X.shape[1]))
    fitter = fitting.fitter_to_go_on(mixture.experts.conditional, rows)
    return mixture, objective_of(fitter, mixture.gate, rows, penalty, label_penalty, gate_penalty)


def rows_for(
    model: Model,
    X: Features,
    Y: ArrayOrSparse,
    sample_weight: ArrayLike | None = None,
    *,
    mesh: Mesh | None = None,
    for_solver: bool = False,
) -> Rows:
    """A user's data under a model's feature maps and rules."""
    models.require_refittable(model)
    return fitting.rows_of(
        X,
        Y,
        sample_weight,
        features=model.features,
        mesh=mesh,
        for_folds=False,
        for_solver=for_solver,
        rules=model.rules,
    )


def even_gate(K: int, m: int) -> SoftmaxGate:
    """A softmax gate that weighs `K` experts alike at every row."""
    return SoftmaxGate(np.zeros((K, m), backend.real()), np.zeros(K, backend.real()))
