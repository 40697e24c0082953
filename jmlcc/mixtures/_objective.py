"""The penalised log-likelihood of a mixture."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from .. import fitting
from .._backend import Array, Scalar, is_traced, part_step, real, xp
from ..fitting import Fitter, Penalties, Roles, Rows, WeightGroups
from ..models import Mixture, SoftmaxGate, UniformGate, linear_gate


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
        conditional = mixture.experts.conditional
        gate = mixture.gate
        experts = self.of_experts.cost(conditional, self.penalties, rows.columns)
        if (linear := linear_gate(gate)) is not None:
            gate = SoftmaxGate(mixture.active[:, None] * linear.weights, linear.intercept)
        return xp.where(mixture.active, experts, 0).sum() + self.of_gate.cost(
            gate, self.penalties, rows.columns
        )

    def loss(self, mixture: Mixture, rows: Rows) -> Float[Array, ""]:
        """The objective's negative."""
        return self.cost(mixture, rows) - fitting.weighted_sum(
            rows.weight, e_step(mixture, rows)[1]
        )


def objective_of(
    mixture: Mixture,
    rows: Rows,
    penalty: Scalar,
    label_penalty: Scalar | None,
    gate_penalty: Scalar | None,
) -> Objective:
    """The objective of a given mixture under a user's penalties."""
    conditional = mixture.experts.conditional
    groups = (
        fitting.weight_groups(conditional, rows, stacked=True),
        fitting.weight_groups(mixture.gate, rows, prefix="gate"),
    )
    objective = Objective(fitting.fitter_of(conditional, rows, stacked=True), *groups, {})
    roles = objective.fitter.roles(rows) | objective.roles
    fitting.refuse_unused(roles, penalty, label_penalty)
    given = fitting.given_penalties(penalty, labels=label_penalty, gate=gate_penalty)
    return objective._replace(penalties=fitting.fixed_penalties(given, roles))


def with_learnable_gate(mixture: Mixture, m: int) -> Mixture:
    """The same distribution, with a softmax gate in place of a uniform one."""
    if not isinstance(mixture.gate, UniformGate):
        return mixture
    return dataclasses.replace(mixture, gate=even_gate(len(mixture.active), m))


def even_gate(slots: int, m: int) -> SoftmaxGate:
    return SoftmaxGate(np.zeros((slots, m), real()), np.zeros(slots, real()))


@part_step
def e_step(mixture: Mixture, rows: Rows) -> tuple[Float[Array, "K n"], Float[Array, " n"]]:
    """The responsibilities `h_kn ∝ g_k(x_n) P(y_n | x_n, expert k)`, and `ln P(y_n | x_n)`."""
    # A loop whose length depends on the data has no gradient, so a traced one takes every expert.
    joint = fitting.log_likelihoods(
        mixture.experts, rows, None if is_traced(mixture.active) else mixture.active
    )
    if len(joint) > 1:
        joint = xp.where(mixture.active[:, None], joint + mixture.log_weights(rows.X).T, -xp.inf)
    log_probs = xp.logsumexp(joint, axis=0)
    # Tiny values would turn into subnormal numbers, on which a CPU is very slow.
    log_responsibilities = joint - log_probs[None]
    return xp.exp(xp.where(log_responsibilities > -25, log_responsibilities, -xp.inf)), log_probs
