"""Expectation-maximisation for a gated mixture."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from ..models._conditionals import Linear, PerParent
from ..models._gates import Gate, SoftmaxGate, UniformGate
from ..models._mixture import Expert, Mixture, require_probabilities
from ..solvers._batch import solve_softmax
from ..solvers._blocks import MEMORY_BUDGET
from ..solvers._compile import compiled
from ._modules import improve, mixture_cost, weight_cost
from ._regressions import family_of, regress
from ._rows import Penalty, Rows, penalties, rows_of
from ._stopping import Best, best_round, while_loop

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
    X: Any,
    Y: Any,
    *,
    sample_weight: Any = None,
    penalty: ArrayLike = 1.0,
    label_penalty: ArrayLike | None = None,
    gate_penalty: ArrayLike | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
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


def fit_em(
    mixture: Mixture,
    X: Any,
    Y: Any,
    *,
    sample_weight: Any = None,
    penalty: ArrayLike = 1.0,
    label_penalty: ArrayLike | None = None,
    gate_penalty: ArrayLike | None = None,
    max_steps: int = 20,
    tolerance: ArrayLike = 1e-6,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> tuple[Mixture, EMInfo]:
    """Raise `Σ_n w_n ln P(y_n | x_n) − penalties` from a start, keeping its structures.

    No step lowers it. An ensemble's uniform gate becomes a softmax gate. The other penalties
    default to `penalty`. An unknown label drops its own factor, and as a parent stands at its rate.
    """
    require_probabilities(mixture)
    rows = rows_of(
        X, Y, sample_weight, features=mixture.features, mesh=mesh, memory_budget=memory_budget
    )
    settings = penalties(penalty, label_penalty, gate_penalty), jnp.asarray(tolerance, float)
    return run_em(mixture, rows, *settings, max_steps)


@compiled
def run_em(
    mixture: Mixture, rows: Rows, penalty: Penalty, tolerance: Array, max_steps: int
) -> tuple[Mixture, EMInfo]:
    """`fit_em` on prepared rows."""

    def assess(mixture: Mixture) -> tuple[Array, Array]:
        shares, log_probs = e_step(mixture, rows)
        return shares, rows.weight @ log_probs - mixture_cost(mixture, penalty)

    def step(state: tuple) -> tuple:
        mixture, shares, info = state
        mixture = m_step(mixture, rows, shares, penalty)
        shares, value = assess(mixture)
        objective = jnp.where(jnp.arange(max_steps + 1) > info.steps, value, info.objective)
        converged = jnp.abs(value - info.objective[-1]) < tolerance * jnp.abs(value)
        return mixture, shares, EMInfo(objective, converged, info.steps + 1)

    mixture = with_learnable_gate(mixture, rows.X.shape[1])
    shares, value = assess(mixture)
    info = EMInfo(jnp.full(max_steps + 1, value), jnp.array(False), jnp.zeros((), int))
    mixture, _, info = while_loop(
        lambda state: ~state[2].converged & (state[2].steps < max_steps),
        step,
        (mixture, shares, info),
    )
    return mixture, info


@compiled
def refine_by_em(
    mixture: Mixture,
    rows: Rows,
    judged: Float[Array, " n"],
    penalty: Penalty,
    steps: Array,
    tilt: Float[Array, "K n"],
) -> Best:
    """EM on `rows`, kept at the step with the best log-likelihood under the weights `judged`.

    `tilt` is added to the log-responsibilities of the first step.
    """

    def advance(mixture: Mixture, shares: Array) -> tuple[Mixture, Array, Array]:
        mixture = m_step(mixture, rows, shares, penalty)
        shares, log_probs = e_step(mixture, rows)
        return mixture, shares, judged @ log_probs

    shares, log_probs = e_step(mixture, rows)
    shares = jax.nn.softmax(jnp.log(shares) + tilt, axis=0)
    return best_round(advance, mixture, shares, judged @ log_probs, steps, patience=5)


def with_learnable_gate(mixture: Mixture, m: int) -> Mixture:
    """The same distribution, with a softmax gate in place of a uniform one."""
    if not isinstance(mixture.gate, UniformGate):
        return mixture
    slots = len(mixture.active)
    return dataclasses.replace(mixture, gate=SoftmaxGate(jnp.zeros((slots, m)), jnp.zeros(slots)))


def e_step(mixture: Mixture, rows: Rows) -> tuple[Float[Array, "K n"], Float[Array, " n"]]:
    """The responsibilities `h_kn ∝ g_k(x_n) P(y_n | x_n, expert k)`, and `ln P(y_n | x_n)`."""
    joint = mixture.log_weights(rows.X).T + mixture.map_experts(rows.log_likelihoods)
    log_probs = jax.nn.logsumexp(joint, axis=0)
    return jnp.exp(joint - log_probs[None]), log_probs


def m_step(mixture: Mixture, rows: Rows, shares: Float[Array, "K n"], penalty: Penalty) -> Mixture:
    """Improve each expert on its share of the rows, and the gate as a predictor of the shares."""
    return dataclasses.replace(
        mixture,
        experts=_improve_experts(mixture, rows, shares, penalty),
        gate=_improve_gate(mixture, rows, shares, penalty),
    )


def _improve_experts(
    mixture: Mixture, rows: Rows, shares: Float[Array, "K n"], penalty: Penalty
) -> Expert:
    """Lower each active expert's penalised loss under its shares of the rows."""
    structures, start = mixture.experts.structure, mixture.experts.conditional
    if isinstance(start, Linear | PerParent):
        fitted, _ = regress(
            family_of(start),
            structures,
            rows,
            shares,
            penalty,
            start=start,
            active=mixture.active,
            tolerance=1e-5,
            max_steps=M_STEPS,
        )
        return Expert(structures, fitted)

    def improve_one(expert: Expert, share: Float[Array, " n"]) -> Any:
        def cost(conditional: Any) -> Array:
            log_likelihoods = rows.log_likelihoods(Expert(expert.structure, conditional))
            return weight_cost(conditional, penalty) - (share * rows.weight) @ log_likelihoods

        return eqx.filter(improve(cost, expert.conditional, 4 * M_STEPS), eqx.is_array)

    fitted = eqx.combine(mixture.map_experts(improve_one, shares), start)
    return Expert(structures, fitted)


def _improve_gate(
    mixture: Mixture, rows: Rows, shares: Float[Array, "K n"], penalty: Penalty
) -> Gate:
    gate = mixture.gate
    if isinstance(gate, SoftmaxGate):
        start = jnp.concatenate([gate.weights, gate.intercept[:, None]], axis=1)
        fitted = solve_softmax(
            rows.design, shares, rows.weight, mixture.active, penalty.gate, start, max_steps=M_STEPS
        )
        return SoftmaxGate(fitted[:, :-1], fitted[:, -1])

    def cost(gate: Gate) -> Array:
        log_weights = dataclasses.replace(mixture, gate=gate).log_weights(rows.X).T
        matched = (shares * jnp.where(mixture.active[:, None], log_weights, 0)).sum(0)
        return weight_cost(gate, penalty._replace(features=penalty.gate)) - rows.weight @ matched

    return improve(cost, gate, 4 * M_STEPS)
