"""Expectation-maximisation for a gated mixture.

The public functions take a user's data, with the rows first. `e_step` and `improve` do the same on
prepared rows, with the experts first.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import fitting, models
from .._backend import Array, ArrayOrSparse, Features, Scalar, xp
from ..fitting import Rows, Task
from ..models import Expert, Mixture
from ._empty_set import log_factors_of_empty_set, refitted_like
from ._gate import fit_gate
from ._objective import Objective, rows_for, start_of_a_refit
from ._rounds import Iterate, run_rounds

SOLVER_STEPS = 3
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


@backend.part_step
def e_step(mixture: Mixture, rows: Rows) -> tuple[Float[Array, "K n"], Float[Array, " n"]]:
    """The responsibilities `h_kn ∝ g_k(x_n) P(y_n | x_n, expert k)`, and `ln P(y_n | x_n)`."""
    # A loop whose length depends on the data has no gradient, so a traced one takes every expert.
    wanted = None if backend.is_traced(mixture.active) else mixture.active
    log_joint = fitting.log_likelihoods(mixture.experts, rows, wanted)
    if mixture.experts.empty_set_weight is not None:
        log_joint = log_joint + log_factors_of_empty_set(mixture.experts, rows)
    if len(log_joint) > 1:
        log_joint = log_joint + mixture.log_weights(rows.X).T
        log_joint = xp.where(mixture.active[:, None], log_joint, -xp.inf)
    log_probs = xp.logsumexp(log_joint, axis=0)
    log_posterior = log_joint - log_probs[None]
    # Tiny values would turn into subnormal numbers, on which a CPU is very slow.
    return xp.exp(xp.where(log_posterior > -25, log_posterior, -xp.inf)), log_probs


@backend.step
def improve(
    objective: Objective,
    mixture: Mixture,
    rows: Rows,
    responsibilities: Float[Array, "K n"],
    solver_steps: int = SOLVER_STEPS,
) -> Mixture:
    """The M-step: each expert with its responsibilities as row weights, and the gate onto them."""
    structures = mixture.experts.structure
    before = mixture.experts.conditional
    task = Task(structures, responsibilities, objective.penalties, before, mixture.active)
    fitted = objective.fitter.fit(rows, task, 1e-5, solver_steps).conditionals
    experts = Expert(structures, backend.where_first_axis(mixture.active, fitted, before))
    gate = fit_gate(objective, mixture, rows, responsibilities, solver_steps)
    return Mixture(experts, gate, mixture.active)


def em_round(
    objective: Objective, rows: Rows, score: Callable[[Mixture, Array], Array], last: Iterate
) -> Iterate:
    """An M-step and then an E-step. `score(mixture, log_probs)` judges the result."""
    mixture = improve(objective, last.mixture, rows, last.carry)
    responsibilities, log_probs = e_step(mixture, rows)
    return Iterate(mixture, score(mixture, log_probs), responsibilities)


@backend.entry
def responsibilities(
    mixture: Mixture, X: Features, Y: ArrayOrSparse, *, memory_budget: int = backend.MEMORY_BUDGET
) -> Float[Array, "n K"]:
    """The E-step: `h_nk ∝ g_k(x_n) P(y_n | x_n, expert k)`, the posterior over experts at each row.

    An unknown label drops its own factor, and as a parent stands at its rate.
    """
    rows = rows_for(mixture, X, Y)
    posterior, _ = e_step(models.as_mixture(mixture), rows)
    return backend.host_step(lambda by_expert: by_expert.T)(posterior)


@backend.entry
def m_step(
    mixture: Mixture,
    X: Features,
    Y: ArrayOrSparse,
    responsibilities: ArrayOrSparse,
    *,
    sample_weight: ArrayLike | None = None,
    penalty: Scalar = 1.0,
    label_penalty: Scalar | None = None,
    gate_penalty: Scalar | None = None,
    solver_steps: int = SOLVER_STEPS,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Mixture:
    """The M-step: refit expert `k` with row weights `h_·k`, and the gate onto the soft targets `h`.

    Each takes `solver_steps` from where it is, which is enough for EM. With some hundreds, they
    converge. The other arguments are as for `fit_em`.
    """
    rows = rows_for(mixture, X, Y, sample_weight, for_solver=True)
    start, objective = start_of_a_refit(mixture, rows, penalty, label_penalty, gate_penalty)
    by_expert = _checked_responsibilities(responsibilities, len(rows.Y), len(start.active))
    return _with_weights_of(improve(objective, start, rows, by_expert, solver_steps), mixture, rows)


@backend.entry
def em_step(
    mixture: Mixture,
    X: Features,
    Y: ArrayOrSparse,
    *,
    sample_weight: ArrayLike | None = None,
    penalty: Scalar = 1.0,
    label_penalty: Scalar | None = None,
    gate_penalty: Scalar | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> tuple[Mixture, EMInfo]:
    """`responsibilities` and then `m_step`: one step of `fit_em`, for a loop of your own."""
    rows = rows_for(mixture, X, Y, sample_weight, mesh=mesh, for_solver=True)
    start, objective = start_of_a_refit(mixture, rows, penalty, label_penalty, gate_penalty)
    fitted, info = _run_em(objective, start, rows, 1, backend.as_array(1e-6))
    return _with_weights_of(fitted, mixture, rows), info


@backend.entry
def fit_em(
    mixture: Mixture,
    X: Features,
    Y: ArrayOrSparse,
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
    Any weight for the empty label set is left out of the objective, and refitted at the end.
    """
    rows = rows_for(mixture, X, Y, sample_weight, mesh=mesh, for_solver=True)
    start, objective = start_of_a_refit(mixture, rows, penalty, label_penalty, gate_penalty)
    fitted, info = _run_em(objective, start, rows, max_steps, backend.as_array(tolerance))
    return _with_weights_of(fitted, mixture, rows), info


@backend.step
def _run_em(
    objective: Objective, start: Mixture, rows: Rows, max_steps: int, tolerance: Array
) -> tuple[Mixture, EMInfo]:
    def score(mixture: Mixture, log_probs: Float[Array, " n"]) -> Float[Array, ""]:
        return objective.value(mixture, rows, log_probs)

    responsibilities, log_probs = e_step(start, rows)
    run = run_rounds(
        partial(em_round, objective, rows, score),
        Iterate(start, score(start, log_probs), responsibilities),
        max_steps,
        patience=1,
        tolerance=tolerance,
        recorded=max_steps,
    )
    return run.mixture, EMInfo(
        run.scores, (run.stalls > 0) & xp.isfinite(run.scores[-1]), run.rounds
    )


def _with_weights_of(fitted: Mixture, given: Mixture, rows: Rows) -> Mixture:
    """The user's mixture, with its feature maps, and with the fitted experts and gate."""
    fitted = refitted_like(given, fitted, rows)
    return dataclasses.replace(models.as_mixture(given), experts=fitted.experts, gate=fitted.gate)


@backend.host_step
def _checked_responsibilities(given: ArrayOrSparse, n: int, K: int) -> Float[Array, "K n"]:
    values = backend.as_array(given)
    if values.shape != (n, K):
        raise ValueError(
            f"responsibilities needs a row for each of {n} rows and a column for each of {K} "
            f"experts, not the shape {values.shape}."
        )
    if not backend.is_traced(values) and not (
        values.min() >= 0 and np.allclose(values.sum(1), 1, atol=1e-3)
    ):
        raise ValueError("Each row's responsibilities must sum to 1, and none may be negative.")
    return xp.ascontiguousarray(values.T)
