"""Expectation-maximisation for a gated mixture."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import fitting, models
from .._backend import Array, Features, Scalar, Table, xp
from ..fitting import Penalties, Rows, Task, WeightGroups
from ..models import Expert, Gate, Mixture, SoftmaxGate
from ..solvers import Inputs, Problems, Softmax, solve
from ._objective import Objective, e_step, objective_of, with_learnable_gate
from ._stopping import Best, best_round

M_STEPS = 3
"""An M-step need only improve, and three steps of the solver gain nearly all that there is."""


class EMInfo(NamedTuple):
    """How EM went.

    Attributes:
        objective: The penalised log-likelihood before each step and after the last. After
            convergence the last value repeats.
        converged: Whether a step gained less than the tolerance.
        steps: How many steps were taken.
    """

    objective: Float[Array, " steps+1"]
    converged: Bool[Array, ""]
    steps: Int[Array, ""]


def em_step(
    mixture: Mixture,
    X: Features,
    Y: Table,
    *,
    sample_weight: ArrayLike | None = None,
    penalty: Scalar = 1.0,
    label_penalty: Scalar | None = None,
    gate_penalty: Scalar | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> tuple[Mixture, EMInfo]:
    """One step of `fit_em`, for a loop of your own."""
    return fit_em(
        mixture,
        X,
        Y,
        sample_weight=sample_weight,
        penalty=penalty,
        label_penalty=label_penalty,
        gate_penalty=gate_penalty,
        max_steps=1,
        mesh=mesh,
        memory_budget=memory_budget,
    )


@backend.entry
def fit_em(
    mixture: Mixture,
    X: Features,
    Y: Table,
    *,
    sample_weight: ArrayLike | None = None,
    penalty: Scalar = 1.0,
    label_penalty: Scalar | None = None,
    gate_penalty: Scalar | None = None,
    max_steps: int = 20,
    tolerance: Scalar = 1e-6,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> tuple[Mixture, EMInfo]:
    """Raise `Σ_n w_n ln P(y_n | x_n) − penalties` from a start, keeping its structures.

    No step lowers it. An ensemble's uniform gate becomes a softmax gate. The other penalties
    default to `penalty`. An unknown label drops its own factor, and as a parent stands at its rate.
    """
    models.require_refittable(mixture)
    rows = fitting.rows_of(
        X,
        Y,
        sample_weight,
        features=mixture.features,
        mesh=mesh,
        memory_budget=memory_budget,
        for_folds=False,
        rules=mixture.experts.structure.rules,
    )
    start = with_learnable_gate(
        Mixture(mixture.experts, mixture.gate, mixture.active), rows.X.shape[1]
    )
    objective = objective_of(start, rows, penalty, label_penalty, gate_penalty)
    fitted, info = _fit_em(objective, start, rows, max_steps, backend.as_array(tolerance))
    return dataclasses.replace(mixture, experts=fitted.experts, gate=fitted.gate), info


class _Iteration(NamedTuple):
    mixture: Mixture
    responsibilities: Float[Array, "K n"]
    info: EMInfo


@backend.step
def _fit_em(
    objective: Objective, start: Mixture, rows: Rows, max_steps: int, tolerance: Array
) -> tuple[Mixture, EMInfo]:
    def assess(mixture: Mixture) -> tuple[Array, Float[Array, ""]]:
        responsibilities, log_probs = e_step(mixture, rows)
        return responsibilities, fitting.weighted_sum(rows.weight, log_probs) - objective.cost(
            mixture, rows
        )

    def iterate(state: _Iteration) -> _Iteration:
        mixture = m_step(objective, state.mixture, rows, state.responsibilities)
        info = state.info
        responsibilities, value = assess(mixture)
        values = xp.where(xp.arange(max_steps + 1) > info.steps, value, info.objective)
        converged = abs(value - info.objective[-1]) < tolerance * abs(value)
        return _Iteration(mixture, responsibilities, EMInfo(values, converged, info.steps + 1))

    responsibilities, value = assess(start)
    info = EMInfo(xp.filled(max_steps + 1, value), xp.zeros((), bool), xp.zeros((), int))
    end = _Iteration(start, responsibilities, info)
    end = backend.while_loop(
        lambda state: ~state.info.converged & (state.info.steps < max_steps), iterate, end
    )
    return end.mixture, end.info


def refine_by_em(
    objective: Objective,
    mixture: Mixture,
    rows: Rows,
    validation: Float[Array, " n"],
    steps: int | Array,
    bias: Float[Array, "K n"],
) -> Best:
    """EM on `rows`, kept at the step with the best log-likelihood under the weights `validation`.

    `bias` is added to the log-responsibilities of the first step.
    """

    def advance(mixture: Mixture, responsibilities: Array) -> tuple[Mixture, Array, Array]:
        mixture = m_step(objective, mixture, rows, responsibilities)
        responsibilities, log_probs = e_step(mixture, rows)
        return mixture, responsibilities, fitting.weighted_sum(validation, log_probs)

    responsibilities, log_probs = e_step(mixture, rows)
    first = xp.softmax(xp.log(responsibilities) + bias, axis=0)
    return best_round(
        advance, mixture, first, fitting.weighted_sum(validation, log_probs), steps, patience=5
    )


def m_step(
    objective: Objective, mixture: Mixture, rows: Rows, responsibilities: Float[Array, "K n"]
) -> Mixture:
    """Improve each expert on its share of the rows, and the gate as a predictor of those shares."""
    structures = mixture.experts.structure
    conditionals = mixture.experts.conditional
    task = Task(structures, responsibilities, objective.penalties, conditionals, mixture.active)
    fitted = objective.fitter.fit(rows, task, 1e-5, M_STEPS).conditionals
    experts = Expert(structures, backend.where_first_axis(mixture.active, fitted, conditionals))
    return Mixture(
        experts, fit_gate(objective, mixture, rows, responsibilities, M_STEPS), mixture.active
    )


def fit_gate(
    objective: Objective,
    mixture: Mixture,
    rows: Rows,
    responsibilities: Float[Array, "K n"],
    steps: int,
) -> Gate:
    """The gate's regression on the responsibilities, over the active slots."""
    gate = mixture.gate
    active = mixture.active
    groups = objective.of_gate
    design = rows.design
    if (linear := models.linear_gate(gate)) is None:
        targets = rows._replace(Y=responsibilities.T, observed=responsibilities.T > 0, design=None)
        return _fit_any_gate(gate, active, targets, groups, objective.penalties, steps)
    assert design is not None
    start = xp.concatenate([linear.weights, linear.intercept[:, None]], axis=1)
    values = [objective.penalties[name] for name in groups.roles]
    on_columns = fitting.by_column(
        rows.columns, values * len(rows.columns) if len(values) == 1 else values
    )
    problems = Problems(
        responsibilities,
        active[:, None] * rows.weight[None],
        xp.broadcast_to(active[:, None], start.shape),
        xp.broadcast_to(xp.append(on_columns, xp.zeros(1)), start.shape),
    )
    ones = xp.ones((len(rows.weight), 1))
    inputs = Inputs((design.matrix, ones), (design.squares, ones), design.axes)
    solution = solve(Softmax(len(active)), inputs, problems, design.enter(start), 1e-7, steps)
    fitted = design.leave(solution.coefficients)
    return models.from_linear(gate, SoftmaxGate(fitted[:, :-1], fitted[:, -1]))


@backend.jax_step
def _fit_any_gate(
    gate: Gate, active: Array, targets: Rows, groups: WeightGroups, penalties: Penalties, steps: int
) -> Gate:
    def log_probs(gate: Gate, targets: Rows) -> Float[Array, " n"]:
        log_weights = xp.log_softmax(xp.where(active[None], gate.log_weights(targets.X), -xp.inf))
        return (targets.Y * xp.where(targets.observed, log_weights, 0)).sum(1)

    return fitting.minimise(
        log_probs, gate, targets, groups, penalties, None, fitting.LBFGS_STEPS * steps
    )[0]
