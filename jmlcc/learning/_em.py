"""Expectation-maximisation for a gated mixture."""

import dataclasses
from typing import Any, NamedTuple

from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from ..models import Gate, Mixture, SoftmaxGate, UniformGate, require_refittable
from ..solvers import (
    MEMORY_BUDGET,
    Inputs,
    Problems,
    Softmax,
    as_array,
    fetched,
    namespace,
    public,
    solve,
    staged,
    while_loop,
)
from ._costs import mixture_cost
from ._fitters import fitter_of
from ._regressions import M_STEPS
from ._rows import Penalty, Rows, log_likelihoods, penalties, rows_of
from ._stopping import Best, best_round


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


@public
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
    require_refittable(mixture)
    options: Any = {"mesh": mesh, "memory_budget": memory_budget, "for_folds": False}
    options |= {"rules": mixture.experts.structure.rules}
    rows = rows_of(X, Y, sample_weight, features=mixture.features, **options)
    strengths = penalties(penalty, label_penalty, gate_penalty)

    def step(state: tuple) -> tuple:
        mixture, shares, info = state
        mixture = m_step(mixture, rows, shares, strengths)
        shares, value = _assess(mixture, rows, strengths)
        xp = namespace(value := fetched(value), info)
        objective = xp.where(xp.arange(max_steps + 1) > info.steps, value, info.objective)
        converged = abs(value - info.objective[-1]) < fetched(as_array(tolerance)) * abs(value)
        return mixture, shares, EMInfo(objective, converged, info.steps + 1)

    def running(state: tuple) -> Array:
        return ~state[2].converged & (state[2].steps < max_steps)

    start = with_learnable_gate(Mixture(mixture.experts, mixture.gate, mixture.active), rows)
    shares, value = _assess(start, rows, strengths)
    xp = namespace(value := fetched(value))
    info = EMInfo(xp.full(max_steps + 1, value), xp.zeros((), bool), xp.zeros((), int))
    fitted, _, info = while_loop(running, step, (start, shares, info))
    return dataclasses.replace(mixture, experts=fitted.experts, gate=fitted.gate), info


@staged
def _assess(mixture: Mixture, rows: Rows, penalty: Penalty) -> tuple[Array, Float[Array, ""]]:
    shares, log_probs = e_step(mixture, rows)
    return shares, weighted_sum(rows.weight, log_probs) - mixture_cost(mixture, penalty)


def weighted_sum(weight: Float[Array, " n"], log_probs: Float[Array, " n"]) -> Float[Array, ""]:
    """A row of weight zero adds nothing, even if it is impossible."""
    return weight @ namespace(log_probs).where(weight > 0, log_probs, 0)


def refine_by_em(
    mixture: Mixture,
    rows: Rows,
    judged: Float[Array, " n"],
    penalty: Penalty,
    steps: Any,
    tilt: Float[Array, "K n"] | None,
) -> Best:
    """EM on `rows`, kept at the step with the best log-likelihood under the weights `judged`.

    `tilt` is added to the log-responsibilities of the first step.
    """

    def advance(mixture: Mixture, shares: Array) -> tuple[Mixture, Array, Array]:
        mixture = m_step(mixture, rows, shares, penalty)
        return mixture, *_shares_and_score(mixture, rows, judged, None)

    shares, score = _shares_and_score(mixture, rows, judged, tilt)
    return best_round(advance, mixture, shares, score, steps, patience=5)


@staged
def _shares_and_score(mixture: Mixture, rows: Rows, judged: Array, tilt: Array | None) -> tuple:
    xp, (shares, log_probs) = namespace(judged), e_step(mixture, rows)
    shares = shares if tilt is None else xp.softmax(xp.log(shares) + tilt, axis=0)
    return shares, weighted_sum(judged, log_probs)


def with_learnable_gate(mixture: Mixture, rows: Rows) -> Mixture:
    """The same distribution, with a softmax gate in place of a uniform one."""
    if not isinstance(mixture.gate, UniformGate):
        return mixture
    zeros, slots = namespace().zeros, len(mixture.active)
    gate = SoftmaxGate(zeros((slots, rows.X.shape[1])), zeros(slots))
    return dataclasses.replace(mixture, gate=gate)


@staged
def e_step(mixture: Mixture, rows: Rows) -> tuple[Float[Array, "K n"], Float[Array, " n"]]:
    """The responsibilities `h_kn ∝ g_k(x_n) P(y_n | x_n, expert k)`, and `ln P(y_n | x_n)`."""
    xp = namespace(rows.Y)
    joint = log_likelihoods(mixture, rows)
    if len(joint) > 1:
        joint = joint + mixture.log_weights(rows.X).T
    log_probs = xp.logsumexp(joint, axis=0)
    # Tiny shares would turn into subnormal numbers, on which a processor is very slow.
    log_shares = joint - log_probs[None]
    return xp.exp(xp.where(log_shares > -25, log_shares, -xp.inf)), log_probs


def m_step(mixture: Mixture, rows: Rows, shares: Float[Array, "K n"], penalty: Penalty) -> Mixture:
    """Improve each expert on its share of the rows, and the gate as a predictor of the shares."""
    conditionals = fitter_of(mixture.experts.conditional).improve(mixture, rows, shares, penalty)
    experts = dataclasses.replace(mixture.experts, conditional=conditionals)
    if type(mixture.gate) is SoftmaxGate:
        gate = fit_gate(mixture.gate, mixture.active, rows, shares, penalty.gate, M_STEPS)
    else:
        from ._gradient import improve_gate

        gate = improve_gate(mixture, rows._replace(design=None), shares, penalty)
    return Mixture(experts, gate, mixture.active)


@staged
def fit_gate(
    start: Any, active: Bool[Array, " K"], rows: Rows, shares: Array, penalty: Array, steps: int
) -> Gate:
    """Softmax regression of the shares on the features, over the active slots."""
    xp, design = namespace(shares), rows.design
    coefficients = xp.concatenate([start.weights, start.intercept[:, None]], axis=1)
    ones = xp.ones((len(rows.weight), 1))
    problems = Problems(
        shares,
        xp.broadcast_to(rows.weight, shares.shape),
        xp.broadcast_to(active[:, None], coefficients.shape),
        xp.write(xp.full(coefficients.shape, penalty), (slice(None), -1), 0),
    )
    inputs = Inputs((design.matrix, ones), (design.squares, ones), design.axes)
    stopping = xp.floats(1e-7), xp.asarray(steps)
    solution = solve(Softmax(active), inputs, problems, design.enter(coefficients), *stopping)
    fitted = design.leave(solution.coefficients)
    return SoftmaxGate(fitted[:, :-1], fitted[:, -1])
