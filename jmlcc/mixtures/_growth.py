"""Boosting-style growth of a mixture, one expert at a time."""

from __future__ import annotations

from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, PRNGKeyArray
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import fitting
from .._backend import Array, Features, Scalar, Seed, Table, xp
from ..fitting import ConditionalName, Fitter, Maker, Optimizer, Penalties, Rows
from ..models import AnyConditional, Gate, Mixture, Structure, no_parents, require_probabilities
from ..search import Learner, learn_chain, learn_structure
from ._growth_steps import (
    Growth,
    GrowthInfo,
    Plan,
    begin,
    boosting_weights,
    fit_in_slot,
    keep_if_better,
    learn_each,
    refine,
    scored,
    slot_inputs,
    tune_gate,
    with_room,
)
from ._objective import Objective, even_gate

START_TOLERANCE = 1e-4
"""For an expert that is about to be refitted with the others."""
GROWTH_ROUNDS = 20
FINAL_ROUNDS = 8


class Grown(NamedTuple):
    """A mixture for each restart, how the first grew, and whether every expert's fit converged."""

    mixtures: list[Mixture]
    info: GrowthInfo
    converged: Bool[Array, ""]
    penalties: Penalties


@backend.entry
def grow(
    X: Features,
    Y: Table,
    *,
    key: PRNGKeyArray,
    learner: Learner = learn_chain,
    max_experts: int = 8,
    min_experts: int = 1,
    sample_weight: ArrayLike | None = None,
    penalty: Scalar = 1.0,
    label_penalty: Scalar | None = None,
    gate_penalty: Scalar | None = None,
    conditional: ConditionalName | AnyConditional | Maker = "linear",
    gate: Gate | None = None,
    optimizer: Optimizer | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> tuple[Mixture, GrowthInfo]:
    """Add experts while the likelihood of a held-out quarter of the rows rises, then refit on all.

    Each new expert's structure and start are learned with row weights `ω ∝ 1 − P(y | x)`, and then
    the whole mixture is refitted: by EM, or by gradient steps if there is an `optimizer`.

    `penalty` is what suits a single expert. Each of `K > 2` experts has only a share of the rows,
    and gets `2/K` of it. A `gate` of your own must have `max_experts` outputs.
    """
    rows = fitting.rows_of(X, Y, sample_weight, mesh=mesh, memory_budget=memory_budget)
    seed = backend.seed_of(key)
    fitter = (
        fitting.convex_named(conditional)
        if isinstance(conditional, str)
        else fitting.fitter_for(conditional, rows, seed, optimizer)
    )
    gate, objective = untuned_objective(fitter, gate, rows, max_experts)
    fitting.refuse_unused(roles := fitter.roles(rows) | objective.roles, penalty, label_penalty)
    given = fitting.given_penalties(penalty, labels=label_penalty, gate=gate_penalty)
    objective = objective._replace(penalties=fitting.fixed_penalties(given, roles))
    penalties = objective.penalties, fitting.fixed_penalties(given, fitting.linear_roles(rows))
    plan = Plan(learner, objective, *penalties, gate, min_experts, max_experts, optimizer)
    grown = grow_from(plan, rows, seed)
    return grown.mixtures[0], grown.info


def untuned_objective(
    fitter: Fitter, gate: Gate | None, rows: Rows, slots: int
) -> tuple[Gate, Objective]:
    """The gate to start from, and an objective that has yet to get its penalties."""
    gate = even_gate(slots, rows.X.shape[1]) if gate is None else gate
    with backend.in_jax():
        width = jax.eval_shape(
            gate.log_weights, np.zeros((2, rows.X.shape[1]), backend.real())
        ).shape[1]
    if width != slots:
        raise ValueError(f"The gate weighs {width} experts, but there are {slots} slots for them.")
    return gate, Objective(
        fitter, fitter.weight_groups(rows), fitting.weight_groups(gate, rows, prefix="gate"), {}
    )


def grow_from(plan: Plan, rows: Rows, seed: Seed, n_restarts: int = 1) -> Grown:
    """`grow` on prepared rows. Restarts hold out each quarter of the rows in turn.

    The first expert's structure is the one that a single expert would have, so growth can only add
    to it.
    """
    if not 1 <= plan.min_experts <= plan.max_experts:
        raise ValueError(f"Cannot have from {plan.min_experts} to {plan.max_experts} experts.")
    learner = plan.learner
    fitter = plan.objective.fitter
    # The steps' programs do not depend on the learner, which need not even trace.
    plan = plan._replace(learner=no_parents(1, 0))

    def fit_slot(
        state: Growth,
        slot: Array,
        structures: Structure | None,
        weights: Array | None,
        wanted: Array,
    ) -> Growth:
        modules = fitter.modules(
            [backend.fold_in(seed, restart, slot) for restart in range(n_restarts)]
        )
        tolerance = backend.as_array(
            fitting.FINAL_TOLERANCE if weights is None else START_TOLERANCE
        )
        inputs = (
            slot_inputs(state, rows, slot)
            if structures is None or weights is None
            else (structures, weights)
        )
        return fit_in_slot(
            fitter, plan.alone, rows, state, slot, *inputs, modules, tolerance, wanted
        )

    def add_expert(turn: tuple[Array, Growth]) -> tuple[Array, Growth]:
        slot, state = turn
        weights = boosting_weights(state, rows)
        structures = learn_each(learner, fitter, rows, plan.linear, state, weights, slot)
        larger, bias = with_room(
            fit_slot(state, slot, structures, weights, state.growing), rows, slot
        )
        best = refine(
            plan, rows, larger, larger.validation, bias, np.asarray(GROWTH_ROUNDS), state.growing
        )
        return slot + 1, keep_if_better(plan, rows, state, larger, best, slot)

    def refit_alone(turn: tuple[Array, Growth]) -> tuple[Array, Growth]:
        slot, state = turn
        return slot + 1, fit_slot(state, slot, None, None, is_alone(turn))

    def is_alone(turn: tuple[Array, Growth]) -> Bool[Array, " R"]:
        info = backend.device_get(turn[1].info)
        return ~info.gated & (turn[0] < info.n_experts)

    first = learn_structure(learner, fitter, rows, plan.linear, seed)
    state, structures, weights = begin(plan, rows, first, fitter.modules([seed]), seed, n_restarts)
    require_probabilities(state.mixture)
    state = scored(plan, rows, fit_slot(state, np.asarray(0), structures, weights, state.growing))
    state = backend.while_loop(
        lambda turn: backend.device_get(turn[1].growing).any(), add_expert, (np.asarray(1), state)
    )[1]
    if plan.tuned:
        plan = plan._replace(objective=tune_gate(plan, rows, state))
    state = backend.while_loop(
        lambda turn: is_alone(turn).any(), refit_alone, (np.asarray(0), state)
    )[1]
    if plan.max_experts > 1:
        grown = state
        nothing = np.zeros((n_restarts, plan.max_experts, len(rows.Y)), backend.real())

        def refit_together() -> Growth:
            given = nothing[:, 0], nothing, np.asarray(FINAL_ROUNDS), grown.info.gated
            return grown._replace(mixture=refine(plan, rows, grown, *given).mixture)

        state = backend.cond(backend.device_get(state.info.gated).any(), refit_together, state)
    mixtures, info, converged = backend.device_get((state.mixture, state.info, state.converged))
    each = [backend.item(mixtures, restart) for restart in range(n_restarts)]
    return Grown(
        each, backend.item(info, 0), backend.host_step(_all)(converged), plan.objective.penalties
    )


def _all(flags: Bool[Array, " R"]) -> Bool[Array, ""]:
    return xp.all(flags)
