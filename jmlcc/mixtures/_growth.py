"""Boosting-style growth of a mixture, one expert at a time.

Several restarts grow side by side, so every array of a `_Growth` has a leading axis of restarts.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int, PRNGKeyArray, UInt32
from numpy.typing import ArrayLike

from .._backend import (
    MEMORY_BUDGET,
    Array,
    Features,
    Scalar,
    Seed,
    Table,
    Tree,
    as_array,
    choose,
    cond,
    device_get,
    entry,
    fold_in,
    host_step,
    in_jax,
    item,
    map_arrays,
    map_items,
    real,
    seed_of,
    step,
    where_first_axis,
    while_loop,
    xp,
)
from ..fitting import (
    FINAL_TOLERANCE,
    ConditionalName,
    Fitter,
    Maker,
    Optimizer,
    Penalties,
    Rows,
    Task,
    Trial,
    convex_named,
    coordinate_descent,
    fitter_for,
    fixed_penalties,
    given_penalties,
    linear_roles,
    random_direction,
    refuse_unused,
    rows_of,
    weight_groups,
    weighted_sum,
)
from ..models import (
    AnyConditional,
    Expert,
    Gate,
    Mixture,
    SoftmaxGate,
    Structure,
    from_linear,
    linear_gate,
    no_parents,
    repeat,
    require_probabilities,
    stack,
)
from ..search import Learner, learn_chain, learn_structure
from ..solvers import MAX_STEPS
from ._direct import refine_by_gradient
from ._em import fit_gate, refine_by_em
from ._objective import Objective, e_step, even_gate
from ._stopping import Best

START_TOLERANCE = 1e-4
"""For an expert that is about to be refitted with the others."""
GROWTH_ROUNDS, FINAL_ROUNDS = 20, 8


class GrowthInfo(NamedTuple):
    """How growth went.

    Attributes:
        n_experts: How many experts were kept.
        held_out: The mean held-out log-likelihood with 1, 2, ... experts, and NaN where not tried.
        gated: False if plain averaging validated better than any fitting of the gate.
    """

    n_experts: Int[Array, ""]
    held_out: Float[Array, " K"]
    gated: Bool[Array, ""]


class Plan(NamedTuple):
    """What to grow.

    Attributes:
        objective: That of the whole mixture, with the penalties that suit up to two experts.
        alone: The penalties for fitting one expert, and `linear` those for learning a structure.
        gate: The untrained gate, with an output for each possible expert.
        tuned: The gate's groups whose penalties are to be searched for.
    """

    learner: Learner | Structure
    objective: Objective
    alone: Penalties
    linear: Penalties
    gate: Gate
    min_experts: int
    max_experts: int
    optimizer: Optimizer | None = None
    tuned: tuple[str, ...] = ()


class _Growth(NamedTuple):
    """`validation` is the weights of the rows that are held out."""

    mixture: Mixture
    validation: Float[Array, "R n"]
    info: GrowthInfo
    growing: Bool[Array, " R"]
    converged: Bool[Array, " R"]
    seed: UInt32[Array, " R"]


class Grown(NamedTuple):
    """A mixture for each restart, how the first grew, and whether every expert's fit converged."""

    mixtures: list[Mixture]
    info: GrowthInfo
    converged: Bool[Array, ""]
    penalties: Penalties


@entry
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
    memory_budget: int = MEMORY_BUDGET,
) -> tuple[Mixture, GrowthInfo]:
    """Add experts while the likelihood of a held-out quarter of the rows rises, then refit on all.

    Each new expert's structure and start are learned with row weights `ω ∝ 1 − P(y | x)`, and then
    the whole mixture is refitted: by EM, or by gradient steps if there is an `optimizer`.

    `penalty` is what suits a single expert. Each of `K > 2` experts has only a share of the rows,
    and gets `2/K` of it. A `gate` of your own must have `max_experts` outputs.
    """
    rows, seed = rows_of(X, Y, sample_weight, mesh=mesh, memory_budget=memory_budget), seed_of(key)
    fitter = (
        convex_named(conditional)
        if isinstance(conditional, str)
        else fitter_for(conditional, rows, seed, optimizer)
    )
    gate, objective = untuned_objective(fitter, gate, rows, max_experts)
    refuse_unused(roles := fitter.roles(rows) | objective.roles, penalty, label_penalty)
    given = given_penalties(penalty, labels=label_penalty, gate=gate_penalty)
    objective = objective._replace(penalties=fixed_penalties(given, roles))
    penalties = objective.penalties, fixed_penalties(given, linear_roles(rows))
    plan = Plan(learner, objective, *penalties, gate, min_experts, max_experts, optimizer)
    grown = grow_from(plan, rows, seed)
    return grown.mixtures[0], grown.info


def untuned_objective(
    fitter: Fitter, gate: Gate | None, rows: Rows, slots: int
) -> tuple[Gate, Objective]:
    """The gate to start from, and an objective that has yet to get its penalties."""
    gate = even_gate(slots, rows.X.shape[1]) if gate is None else gate
    with in_jax():
        width = jax.eval_shape(gate.log_weights, np.zeros((2, rows.X.shape[1]), real())).shape[1]
    if width != slots:
        raise ValueError(f"The gate weighs {width} experts, but there are {slots} slots for them.")
    return gate, Objective(
        fitter, fitter.weight_groups(rows), weight_groups(gate, rows, prefix="gate"), {}
    )


def grow_from(plan: Plan, rows: Rows, seed: Seed, n_restarts: int = 1) -> Grown:
    """`grow` on prepared rows. Restarts hold out each quarter of the rows in turn.

    The first expert's structure is the one that a single expert would have, so growth can only add
    to it.
    """
    if not 1 <= plan.min_experts <= plan.max_experts:
        raise ValueError(f"Cannot have from {plan.min_experts} to {plan.max_experts} experts.")
    learner, fitter, plan = (
        plan.learner,
        plan.objective.fitter,
        plan._replace(learner=no_parents(1, 0)),
    )

    def fit_slot(
        state: _Growth,
        slot: Array,
        structures: Structure | None,
        weights: Array | None,
        wanted: Array,
    ) -> _Growth:
        modules = fitter.modules([fold_in(seed, restart, slot) for restart in range(n_restarts)])
        tolerance = as_array(FINAL_TOLERANCE if weights is None else START_TOLERANCE)
        inputs = (
            _slot_inputs(state, rows, slot)
            if structures is None or weights is None
            else (structures, weights)
        )
        return _fit_slot(fitter, plan.alone, rows, state, slot, *inputs, modules, tolerance, wanted)

    def add_expert(turn: tuple[Array, _Growth]) -> tuple[Array, _Growth]:
        slot, state = turn
        weights = _boosting_weights(state, rows)
        structures = _learn_each(learner, fitter, rows, plan.linear, state, weights, slot)
        larger, bias = _with_room(
            fit_slot(state, slot, structures, weights, state.growing), rows, slot
        )
        best = _refine(
            plan, rows, larger, larger.validation, bias, np.asarray(GROWTH_ROUNDS), state.growing
        )
        return slot + 1, _keep_if_better(plan, rows, state, larger, best, slot)

    def refit_alone(turn: tuple[Array, _Growth]) -> tuple[Array, _Growth]:
        slot, state = turn
        return slot + 1, fit_slot(state, slot, None, None, is_alone(turn))

    def is_alone(turn: tuple[Array, _Growth]) -> Bool[Array, " R"]:
        info = device_get(turn[1].info)
        return ~info.gated & (turn[0] < info.n_experts)

    first = learn_structure(learner, fitter, rows, plan.linear, seed)
    state, structures, weights = _begin(plan, rows, first, fitter.modules([seed]), seed, n_restarts)
    require_probabilities(state.mixture)
    state = _scored(plan, rows, fit_slot(state, np.asarray(0), structures, weights, state.growing))
    state = while_loop(
        lambda turn: device_get(turn[1].growing).any(), add_expert, (np.asarray(1), state)
    )[1]
    if plan.tuned:
        plan = plan._replace(objective=_tune_gate(plan, rows, state))
    state = while_loop(lambda turn: is_alone(turn).any(), refit_alone, (np.asarray(0), state))[1]
    if plan.max_experts > 1:
        grown, nothing = state, np.zeros((n_restarts, plan.max_experts, len(rows.Y)), real())

        def refit_together() -> _Growth:
            given = nothing[:, 0], nothing, np.asarray(FINAL_ROUNDS), grown.info.gated
            return grown._replace(mixture=_refine(plan, rows, grown, *given).mixture)

        state = cond(device_get(state.info.gated).any(), refit_together, state)
    mixtures, info, converged = device_get((state.mixture, state.info, state.converged))
    each = [item(mixtures, restart) for restart in range(n_restarts)]
    return Grown(each, item(info, 0), host_step(_all)(converged), plan.objective.penalties)


def _all(flags: Bool[Array, " R"]) -> Bool[Array, ""]:
    return xp.all(flags)


@step
def _begin(
    plan: Plan,
    rows: Rows,
    structure: Structure,
    module: AnyConditional | None,
    seed: Seed,
    count: int,
) -> tuple[_Growth, Structure, Float[Array, "R n"]]:
    """Untrained mixtures, their first experts' structures, and their training rows' weights."""
    slots, fitter = plan.max_experts, plan.objective.fitter
    quarters = [rows.folds(fold_in(seed, deal), 4) for deal in range(-(-count // 4))]
    validation = xp.concatenate(quarters)[:count] * rows.weight[None]
    task = Task(item(structure, None), xp.ones((1, len(rows.Y))), plan.alone)
    untrained = Expert(structure, item(fitter.start(rows, task) if module is None else module, 0))
    mixture = Mixture(repeat(untrained, slots), plan.gate, xp.arange(slots) == 0)
    info = GrowthInfo(xp.ones((), int), xp.filled(slots, xp.nan), xp.zeros((), bool))
    mixtures, infos, structures, yes = repeat((mixture, info, structure, xp.ones((), bool)), count)
    state = _Growth(mixtures, validation, infos, yes, yes, fold_in(seed, xp.arange(count), 1))
    return state, structures, rows.weight[None] - validation


def _for_each(
    function: Callable[..., Tree], wanted: Array, otherwise: Tree, *per_restart: object
) -> Tree:
    """`function(*values)` for each restart that is wanted. All go through the solver together."""
    found = map_items(lambda values: function(*values), per_restart, where=wanted)
    return where_first_axis(wanted, found, otherwise)


def _mean_log_prob(mixture: Mixture, rows: Rows, validation: Array) -> Float[Array, ""]:
    return weighted_sum(validation, e_step(mixture, rows)[1]) / (validation.sum() + 1e-30)


@step
def _scored(plan: Plan, rows: Rows, state: _Growth) -> _Growth:
    scores = map_items(lambda each: _mean_log_prob(each.mixture, rows, each.validation), state)
    info = state.info._replace(held_out=xp.write(state.info.held_out, (slice(None), 0), scores))
    return state._replace(info=info, growing=state.growing & (plan.max_experts > 1))


@step
def _slot_inputs(state: _Growth, rows: Rows, slot: Array) -> tuple[Structure, Float[Array, "R n"]]:
    return item(state.mixture.experts.structure, (slice(None), slot)), repeat(
        rows.weight, len(state.seed)
    )


@step
def _fit_slot(
    fitter: Fitter,
    penalties: Penalties,
    rows: Rows,
    state: _Growth,
    slot: Array,
    structures: Structure,
    weights: Float[Array, "R n"],
    modules: AnyConditional | None,
    tolerance: Array,
    wanted: Bool[Array, " R"],
) -> _Growth:
    """Fit an expert alone for each restart, and put it in this slot."""
    task = Task(structures, weights / (rows.weight[None] + 1e-30), penalties, modules, wanted)
    fitted = fitter.fit(rows, task._replace(start=fitter.start(rows, task)), tolerance)
    new, place = Expert(structures, fitted.conditionals), (slice(None), slot)
    experts = map_arrays(
        lambda all, one: xp.write(all.copy(), place, one), state.mixture.experts, new
    )
    converged = state.converged & fitted.converged.reshape(len(wanted), -1).all(1)
    mixture = eqx.tree_at(lambda mixture: mixture.experts, state.mixture, experts)
    return where_first_axis(wanted, state._replace(mixture=mixture, converged=converged), state)


@step
def _boosting_weights(state: _Growth, rows: Rows) -> Float[Array, "R n"]:
    """`ω ∝ w·(1 − P(y | x))`, with the same total as `w`, so that the penalty keeps its meaning."""

    def of_restart(mixture: Mixture, weight: Array) -> Array:
        missed = weight * (1e-6 - xp.expm1(xp.minimum(e_step(mixture, rows)[1], 0)))
        return missed * (weight.sum() / (missed.sum() + 1e-30))

    weights = rows.weight[None] - state.validation
    return _for_each(of_restart, state.growing, weights, state.mixture, weights)


def _learn_each(
    learner: Learner | Structure,
    fitter: Fitter,
    rows: Rows,
    penalties: Penalties,
    state: _Growth,
    weights: Float[Array, "R n"],
    slot: Array,
) -> Structure:
    """A structure for each restart. A learner that need not trace takes them one by one."""
    if hasattr(learner, "on_rows"):
        return _learn_together(learner, fitter, rows, penalties, state, weights, slot)
    seeds = fold_in(device_get(state.seed), slot)
    pairs = zip(device_get(weights), seeds, strict=True)
    return host_step(stack)(
        [learn_structure(learner, fitter, rows.weighted(w), penalties, seed) for w, seed in pairs]
    )


@step
def _learn_together(
    learner: Learner | Structure,
    fitter: Fitter,
    rows: Rows,
    penalties: Penalties,
    state: _Growth,
    weights: Array,
    slot: Array,
) -> Structure:
    def learn(weight: Array, seed: Seed) -> Structure:
        return learn_structure(learner, fitter, rows.weighted(weight), penalties, seed)

    first = item(state.mixture.experts.structure, (slice(None), 0))
    return _for_each(learn, state.growing, first, weights, fold_in(state.seed, slot))


@step
def _with_room(state: _Growth, rows: Rows, slot: Array) -> tuple[_Growth, Float[Array, "R K n"]]:
    """Make a slot active, with about an equal share of the gate, and a lead in a random region.

    Experts that are nearly alike sit at a saddle. EM leaves it slowly, and often for a split by
    the labels alone, which no gate can follow. So the new one's first responsibilities are biased
    to one side of a random hyperplane. The second expert gets only a nudge, so that a clear split
    in the data prevails over the random one.
    """

    def of_restart(each: _Growth) -> tuple[Mixture, Array]:
        mixture, gate, weight = each.mixture, each.mixture.gate, rows.weight - each.validation
        share, is_new = weight / (weight.sum() + 1e-30), xp.arange(len(mixture.active)) == slot
        if (linear := linear_gate(gate)) is not None:
            logits = rows.X @ linear.weights.T + linear.intercept[None]
            others = xp.logsumexp(xp.where(mixture.active[None], logits, -xp.inf))
            intercept = xp.where(is_new, share @ others - xp.log(xp.floats(slot)), linear.intercept)
            gate = from_linear(gate, SoftmaxGate(~is_new[:, None] * linear.weights, intercept))
        side = rows.X @ random_direction(rows.X, weight, fold_in(each.seed, slot), False)
        side = side - share @ side
        lead = xp.floats(xp.where(slot == 1, 0.3, 3.0)) * side / xp.sqrt(share @ side**2 + 1e-30)
        return Mixture(mixture.experts, gate, mixture.active | is_new), is_new[:, None] * lead.clip(
            -9, 9
        )[None]

    mixture, bias = map_items(of_restart, state)
    return state._replace(mixture=mixture), bias


def _for_active(objective: Objective, active: Bool[Array, " K"]) -> Objective:
    """Each of `K > 2` experts has a smaller share of the rows, and so of the features' penalty."""
    share, roles = 2 / xp.floats(xp.maximum(active.sum(), 2)), objective.roles
    scaled = {
        name: share * x for name, x in objective.penalties.items() if roles.get(name) == "features"
    }
    return objective._replace(penalties=objective.penalties | scaled)


@step
def _refine(
    plan: Plan,
    rows: Rows,
    state: _Growth,
    held_out: Float[Array, "R n"],
    bias: Float[Array, "R K n"],
    rounds: Array,
    wanted: Bool[Array, " R"],
) -> Best:
    """Refit whole mixtures without the rows `held_out`. If there are none, all rows score it."""

    def of_restart(mixture: Mixture, held_out: Array, bias: Array, seed: Seed) -> Best:
        objective, train = (
            _for_active(plan.objective, mixture.active),
            rows.weighted(rows.weight - held_out),
        )
        validation = xp.where(held_out.any(), held_out, rows.weight)
        if plan.optimizer is None:
            return refine_by_em(objective, mixture, train, validation, rounds, bias)
        train = train._replace(design=None)
        return refine_by_gradient(
            objective, mixture, train, validation, rounds, plan.optimizer, seed
        )

    unchanged = Best(state.mixture, xp.zeros(len(wanted)), xp.zeros(len(wanted), int))
    return _for_each(of_restart, wanted, unchanged, state.mixture, held_out, bias, state.seed)


@step
def _keep_if_better(
    plan: Plan, rows: Rows, state: _Growth, larger: _Growth, best: Best, slot: Array
) -> _Growth:
    """An expert must gain half a standard error, or noise alone would add one half the time."""

    def of_restart(old: _Growth, best: Best, converged: Array) -> _Growth:
        weight, total = old.validation, old.validation.sum() + 1e-30
        gains = xp.where(
            weight > 0, e_step(best.mixture, rows)[1] - e_step(old.mixture, rows)[1], 0
        )
        by_group = xp.segment_sum(
            weight * (gains - weight @ gains / total), rows.group, len(weight)
        )
        is_kept = (weight @ gains > xp.sqrt(by_group @ by_group) / 2) | (slot < plan.min_experts)
        held_out = xp.where(
            xp.arange(plan.max_experts) == slot, best.score / total, old.info.held_out
        )
        info = GrowthInfo(
            old.info.n_experts + is_kept, held_out, old.info.gated | (is_kept & (best.round > 0))
        )
        mixture, growing = (
            choose(is_kept, best.mixture, old.mixture),
            is_kept & (slot + 1 < plan.max_experts),
        )
        return _Growth(mixture, weight, info, growing, converged, old.seed)

    return _for_each(of_restart, state.growing, state, state, best, larger.converged)


@step
def _tune_gate(plan: Plan, rows: Rows, state: _Growth) -> Objective:
    """The penalties under which a refitted gate serves the first restart's experts best."""
    mixture, validation = item((state.mixture, state.validation), 0)
    train, responsibilities = rows.weighted(rows.weight - validation), e_step(mixture, rows)[0]

    def try_one(candidates: Penalties, _: Trial) -> Trial:
        objective = plan.objective._replace(penalties=item(candidates, 0))
        gate = fit_gate(objective, mixture, train, responsibilities, MAX_STEPS)
        loss = -_mean_log_prob(dataclasses.replace(mixture, gate=gate), rows, validation)[None]
        return Trial(candidates, loss, loss[None], None)

    start = Trial(plan.objective.penalties, xp.filled((), xp.inf), xp.zeros(1), None)
    return plan.objective._replace(
        penalties=coordinate_descent(try_one, start, plan.tuned, 4).penalties
    )
