"""Fitting the gate: a softmax regression onto the responsibilities."""

from __future__ import annotations

import dataclasses

from jaxtyping import Float

from .. import _backend as backend
from .. import fitting, models
from .._backend import Array, xp
from ..fitting import Losses, Penalties, Rows, WeightGroups
from ..models import Gate, Mixture, SoftmaxGate
from ..solvers import Inputs, Problems, Softmax, solve
from ._objective import Objective


def fit_gate(
    objective: Objective,
    mixture: Mixture,
    rows: Rows,
    responsibilities: Float[Array, "K n"],
    steps: int,
) -> Gate:
    """Raise `Σ_n w_n Σ_k h_kn ln g_k(x_n)`, less the gate's penalty, over the active experts."""
    linear = models.linear_gate(mixture.gate)
    if linear is None:
        return _fit_any_gate(
            mixture,
            rows._replace(design=None),
            responsibilities,
            objective.of_gate,
            objective.penalties,
            steps,
        )
    design = rows.design
    assert design is not None
    penalties = [objective.penalties[name] for name in objective.of_gate.roles]
    if len(penalties) == 1:
        penalties = penalties * len(rows.columns)
    # The last coefficient is the intercept, which has no penalty.
    on_coefficients = xp.append(fitting.by_column(rows.columns, penalties), xp.zeros(1))
    start = xp.concatenate([linear.weights, linear.intercept[:, None]], axis=1)
    problems = Problems(
        targets=responsibilities,
        weights=mixture.active[:, None] * rows.weight[None],
        free=xp.broadcast_to(mixture.active[:, None], start.shape),
        penalty=xp.broadcast_to(on_coefficients, start.shape),
    )
    ones = xp.ones((len(rows.weight), 1))
    inputs = Inputs((design.matrix, ones), (design.squares, ones), design.axes)
    solution = solve(Softmax(len(start)), inputs, problems, design.enter(start), 1e-7, steps)
    fitted = design.leave(solution.coefficients)
    return models.from_linear(mixture.gate, SoftmaxGate(fitted[:, :-1], fitted[:, -1]))


@backend.jax_step
def _fit_any_gate(
    mixture: Mixture,
    rows: Rows,
    responsibilities: Float[Array, "K n"],
    groups: WeightGroups,
    penalties: Penalties,
    steps: int,
) -> Gate:
    def losses(gate: Gate) -> Losses:
        log_weights = dataclasses.replace(mixture, gate=gate).log_weights(rows.X).T
        by_row = (responsibilities * xp.where(responsibilities > 0, log_weights, 0)).sum(0)
        cost = groups.cost(gate, penalties, rows.columns)
        loss = cost - fitting.weighted_sum(rows.weight, by_row)
        return Losses(loss / (rows.weight.sum() + 1e-30), held_out=xp.zeros(()))

    curvatures = groups.curvatures(penalties, rows)
    steps = fitting.LBFGS_STEPS * steps
    return fitting.quasi_newton(
        losses, mixture.gate, curvatures, fitting.TOLERANCE_FOR_MODULES, steps
    ).module
