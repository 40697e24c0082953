"""The steps of growth, each of which is one program on an accelerator.

Several restarts grow side by side, so every array of a `Growth` has a leading axis of restarts.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
from jaxtyping import Bool, Float, Int, UInt32

from .. import _backend as backend
from .. import fitting, models
from .._backend import Array, Seed, Tree, xp
from ..fitting import Fitter, Optimizer, Penalties, Rows, Task, Trial
from ..models import AnyConditional, Expert, Gate, Mixture, SoftmaxGate, Structure
from ..search import Learner, learn_structure
from ..solvers import MAX_STEPS
from ._direct import refine_by_gradient
from ._em import fit_gate, refine_by_em
from ._objective import Objective, e_step
from ._stopping import Best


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


class Growth(NamedTuple):
    """`validation` is the weights of the rows that are held out."""

    mixture: Mixture
    validation: Float[Array, "R n"]
    info: GrowthInfo
    growing: Bool[Array, " R"]
    converged: Bool[Array, " R"]
    seed: UInt32[Array, " R"]


@backend.step
def begin(
    plan: Plan,
    rows: Rows,
    structure: Structure,
    module: AnyConditional | None,
    seed: Seed,
    count: int,
) -> tuple[Growth, Structure, Float[Array, "R n"]]:
    """Untrained mixtures, their first experts' structures, and their training rows' weights."""
    slots = plan.max_experts
    fitter = plan.objective.fitter
    quarters = [rows.folds(backend.fold_in(seed, deal), 4) for deal in range(-(-count // 4))]
    validation = xp.concatenate(quarters)[:count] * rows.weight[None]
    task = Task(backend.item(structure, None), xp.ones((1, len(rows.Y))), plan.alone)
    untrained = Expert(
        structure, backend.item(fitter.start(rows, task) if module is None else module, 0)
    )
    mixture = Mixture(models.repeat(untrained, slots), plan.gate, xp.arange(slots) == 0)
    info = GrowthInfo(xp.ones((), int), xp.filled(slots, xp.nan), xp.zeros((), bool))
    mixtures, infos, structures, yes = models.repeat(
        (mixture, info, structure, xp.ones((), bool)), count
    )
    state = Growth(
        mixtures, validation, infos, yes, yes, backend.fold_in(seed, xp.arange(count), 1)
    )
    return state, structures, rows.weight[None] - validation


def _for_each(
    function: Callable[..., Tree], wanted: Array, otherwise: Tree, *per_restart: object
) -> Tree:
    """`function(*values)` for each restart that is wanted. All go through the solver together."""
    found = backend.map_items(lambda values: function(*values), per_restart, where=wanted)
    return backend.where_first_axis(wanted, found, otherwise)


def _mean_log_prob(mixture: Mixture, rows: Rows, validation: Array) -> Float[Array, ""]:
    return fitting.weighted_sum(validation, e_step(mixture, rows)[1]) / (validation.sum() + 1e-30)


@backend.step
def scored(plan: Plan, rows: Rows, state: Growth) -> Growth:
    scores = backend.map_items(
        lambda each: _mean_log_prob(each.mixture, rows, each.validation), state
    )
    info = state.info._replace(held_out=xp.write(state.info.held_out, (slice(None), 0), scores))
    return state._replace(info=info, growing=state.growing & (plan.max_experts > 1))


@backend.step
def slot_inputs(state: Growth, rows: Rows, slot: Array) -> tuple[Structure, Float[Array, "R n"]]:
    return backend.item(state.mixture.experts.structure, (slice(None), slot)), models.repeat(
        rows.weight, len(state.seed)
    )


@backend.step
def fit_in_slot(
    fitter: Fitter,
    penalties: Penalties,
    rows: Rows,
    state: Growth,
    slot: Array,
    structures: Structure,
    weights: Float[Array, "R n"],
    modules: AnyConditional | None,
    tolerance: Array,
    wanted: Bool[Array, " R"],
) -> Growth:
    """Fit an expert alone for each restart, and put it in this slot."""
    task = Task(structures, weights / (rows.weight[None] + 1e-30), penalties, modules, wanted)
    fitted = fitter.fit(rows, task._replace(start=fitter.start(rows, task)), tolerance)
    new = Expert(structures, fitted.conditionals)
    place = (slice(None), slot)
    experts = backend.map_arrays(
        lambda all, one: xp.write(all.copy(), place, one), state.mixture.experts, new
    )
    converged = state.converged & fitted.converged.reshape(len(wanted), -1).all(1)
    mixture = eqx.tree_at(lambda mixture: mixture.experts, state.mixture, experts)
    return backend.where_first_axis(
        wanted, state._replace(mixture=mixture, converged=converged), state
    )


@backend.step
def boosting_weights(state: Growth, rows: Rows) -> Float[Array, "R n"]:
    """`ω ∝ w·(1 − P(y | x))`, with the same total as `w`, so that the penalty keeps its meaning."""

    def of_restart(mixture: Mixture, weight: Array) -> Array:
        missed = weight * (1e-6 - xp.expm1(xp.minimum(e_step(mixture, rows)[1], 0)))
        return missed * (weight.sum() / (missed.sum() + 1e-30))

    weights = rows.weight[None] - state.validation
    return _for_each(of_restart, state.growing, weights, state.mixture, weights)


def learn_each(
    learner: Learner | Structure,
    fitter: Fitter,
    rows: Rows,
    penalties: Penalties,
    state: Growth,
    weights: Float[Array, "R n"],
    slot: Array,
) -> Structure:
    """A structure for each restart. A learner that need not trace takes them one by one."""
    if hasattr(learner, "on_rows"):
        return _learn_together(learner, fitter, rows, penalties, state, weights, slot)
    seeds = backend.fold_in(backend.device_get(state.seed), slot)
    pairs = zip(backend.device_get(weights), seeds, strict=True)
    return backend.host_step(models.stack)(
        [learn_structure(learner, fitter, rows.weighted(w), penalties, seed) for w, seed in pairs]
    )


@backend.step
def _learn_together(
    learner: Learner | Structure,
    fitter: Fitter,
    rows: Rows,
    penalties: Penalties,
    state: Growth,
    weights: Array,
    slot: Array,
) -> Structure:
    def learn(weight: Array, seed: Seed) -> Structure:
        return learn_structure(learner, fitter, rows.weighted(weight), penalties, seed)

    first = backend.item(state.mixture.experts.structure, (slice(None), 0))
    return _for_each(learn, state.growing, first, weights, backend.fold_in(state.seed, slot))


@backend.step
def with_room(state: Growth, rows: Rows, slot: Array) -> tuple[Growth, Float[Array, "R K n"]]:
    """Make a slot active, with about an equal share of the gate, and a lead in a random region.

    Experts that are nearly alike sit at a saddle. EM leaves it slowly, and often for a split by
    the labels alone, which no gate can follow. So the new one's first responsibilities are biased
    to one side of a random hyperplane. The second expert gets only a nudge, so that a clear split
    in the data prevails over the random one.
    """

    def of_restart(each: Growth) -> tuple[Mixture, Array]:
        mixture = each.mixture
        gate = each.mixture.gate
        weight = rows.weight - each.validation
        share = weight / (weight.sum() + 1e-30)
        is_new = xp.arange(len(mixture.active)) == slot
        if (linear := models.linear_gate(gate)) is not None:
            logits = rows.X @ linear.weights.T + linear.intercept[None]
            others = xp.logsumexp(xp.where(mixture.active[None], logits, -xp.inf))
            intercept = xp.where(is_new, share @ others - xp.log(xp.floats(slot)), linear.intercept)
            gate = models.from_linear(
                gate, SoftmaxGate(~is_new[:, None] * linear.weights, intercept)
            )
        side = rows.X @ fitting.random_direction(
            rows.X, weight, backend.fold_in(each.seed, slot), False
        )
        side = side - share @ side
        lead = xp.floats(xp.where(slot == 1, 0.3, 3.0)) * side / xp.sqrt(share @ side**2 + 1e-30)
        return Mixture(mixture.experts, gate, mixture.active | is_new), is_new[:, None] * lead.clip(
            -9, 9
        )[None]

    mixture, bias = backend.map_items(of_restart, state)
    return state._replace(mixture=mixture), bias


def _for_active(objective: Objective, active: Bool[Array, " K"]) -> Objective:
    """Each of `K > 2` experts has a smaller share of the rows, and so of the features' penalty."""
    share = 2 / xp.floats(xp.maximum(active.sum(), 2))
    roles = objective.roles
    scaled = {
        name: share * x for name, x in objective.penalties.items() if roles.get(name) == "features"
    }
    return objective._replace(penalties=objective.penalties | scaled)


@backend.step
def refine(
    plan: Plan,
    rows: Rows,
    state: Growth,
    held_out: Float[Array, "R n"],
    bias: Float[Array, "R K n"],
    rounds: Array,
    wanted: Bool[Array, " R"],
) -> Best:
    """Refit whole mixtures without the rows `held_out`. If there are none, all rows score it."""

    def of_restart(mixture: Mixture, held_out: Array, bias: Array, seed: Seed) -> Best:
        objective = _for_active(plan.objective, mixture.active)
        train = rows.weighted(rows.weight - held_out)
        validation = xp.where(held_out.any(), held_out, rows.weight)
        if plan.optimizer is None:
            return refine_by_em(objective, mixture, train, validation, rounds, bias)
        train = train._replace(design=None)
        return refine_by_gradient(
            objective, mixture, train, validation, rounds, plan.optimizer, seed
        )

    unchanged = Best(state.mixture, xp.zeros(len(wanted)), xp.zeros(len(wanted), int))
    return _for_each(of_restart, wanted, unchanged, state.mixture, held_out, bias, state.seed)


@backend.step
def keep_if_better(
    plan: Plan, rows: Rows, state: Growth, larger: Growth, best: Best, slot: Array
) -> Growth:
    """An expert must gain half a standard error, or noise alone would add one half the time."""

    def of_restart(old: Growth, best: Best, converged: Array) -> Growth:
        weight = old.validation
        total = old.validation.sum() + 1e-30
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
        mixture = backend.choose(is_kept, best.mixture, old.mixture)
        growing = is_kept & (slot + 1 < plan.max_experts)
        return Growth(mixture, weight, info, growing, converged, old.seed)

    return _for_each(of_restart, state.growing, state, state, best, larger.converged)


@backend.step
def tune_gate(plan: Plan, rows: Rows, state: Growth) -> Objective:
    """The penalties under which a refitted gate serves the first restart's experts best."""
    mixture, validation = backend.item((state.mixture, state.validation), 0)
    train = rows.weighted(rows.weight - validation)
    responsibilities = e_step(mixture, rows)[0]

    def try_one(candidates: Penalties, _: Trial) -> Trial:
        objective = plan.objective._replace(penalties=backend.item(candidates, 0))
        gate = fit_gate(objective, mixture, train, responsibilities, MAX_STEPS)
        loss = -_mean_log_prob(dataclasses.replace(mixture, gate=gate), rows, validation)[None]
        return Trial(candidates, loss, loss[None], None)

    start = Trial(plan.objective.penalties, xp.filled((), xp.inf), xp.zeros(1), None)
    return plan.objective._replace(
        penalties=fitting.coordinate_descent(try_one, start, plan.tuned, 4).penalties
    )
