"""Boosting-style growth of one mixture (Hong, Batal and Hauskrecht).

Each expert is added in four steps:

1. weight the rows by how badly the mixture so far fits them;
2. learn a structure, and fit an expert, under those weights;
3. refit all the experts and the gate together;
4. keep the result if held-out rows gain, or else stop.

On an accelerator, each function that is marked as a step is one program.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .. import fitting, models, search
from .._backend import Array, Backend, Seed, xp
from ..fitting import Candidate, FitInfo, Optimizer, Penalties, Rows
from ..models import Expert, Gate, Mixture, SoftmaxGate, Structure
from ..search import Learner
from ..solvers import MAX_STEPS
from ._em import e_step, em_round
from ._gate import fit_gate
from ._gradient import gradient_round
from ._objective import Objective
from ._rounds import Iterate, Run, run_rounds

START_TOLERANCE = 1e-4
"""The tolerance for an expert that is about to be refitted with the others."""

GROWTH_ROUNDS = 20
FINAL_ROUNDS = 8


class GrowthInfo(NamedTuple):
    """How growth went.

    Attributes:
        n_experts: How many experts were kept.
        held_out: The mean held-out log-likelihood with 1, 2, ... experts, and NaN where not tried.
        gated: False if plain averaging validated better than any fitting of the gate.
        backend: `"numpy"` or `"jax"`: the library that the fit ran in.
    """

    n_experts: Int[Array, ""]
    held_out: Float[Array, " K"]
    gated: Bool[Array, ""]
    backend: Backend | None = None


class GrowthPlan(NamedTuple):
    """What to grow.

    Attributes:
        objective: That of the whole mixture, with the penalties that suit up to two experts.
        expert_penalties: For fitting one expert by itself.
        linear_penalties: For the linear models by which a structure is learned.
        gate: The untrained gate, with an output for each possible expert.
        optimizer: If given, the mixture is refitted by gradient steps, and not by EM.
        tuned_groups: The gate's groups of weights whose penalties are to be searched for.
    """

    objective: Objective
    expert_penalties: Penalties
    linear_penalties: Penalties
    gate: Gate
    min_experts: int
    max_experts: int
    optimizer: Optimizer | None = None
    tuned_groups: tuple[str, ...] = ()


class Growth(NamedTuple):
    """A mixture so far. It has room for every possible expert, and the first few are active."""

    mixture: Mixture
    info: GrowthInfo
    converged: Bool[Array, ""]
    growing: Bool[Array, ""]


def grow_one(
    plan: GrowthPlan,
    learners: Sequence[Learner | Structure],
    first_structures: Sequence[Structure],
    rows: Rows,
    validation: Float[Array, " n"],
    seed: Seed,
) -> tuple[Growth, Penalties]:
    """Grow on the rows less the weights `validation`, and then refit on all.

    Each learner offers an expert at each turn, and the best is taken. Their offers for the first
    expert are the `first_structures`, which all have one shape. The penalties that come back
    include any that were tuned for the gate.
    """
    fitter = plan.objective.fitter
    training = _without(rows.weight, validation)

    def fit_expert(
        structure: Structure, weight: Array, seed: Seed, tolerance: float
    ) -> tuple[Expert, FitInfo]:
        weighted = rows.weighted(weight)
        return fitting.fit_expert(
            fitter, structure, weighted, plan.expert_penalties, seed, tolerance
        )

    def start_with(structure: Structure) -> Growth:
        expert, info = fit_expert(structure, training, backend.fold_in(seed, 0), START_TOLERANCE)
        models.require_probabilities(expert)
        return _with_first_expert(plan, expert, info.converged, rows, validation)

    def try_expert(growth: Growth, learner: Learner | Structure, weights: Array) -> Growth:
        own_seed = backend.fold_in(seed, backend.device_get(growth.info.n_experts))
        structure = search.learn_structure(
            learner, fitter, rows.weighted(weights), plan.linear_penalties, own_seed
        )
        structure = models.with_room_for(structure, first_structures[0].max_parents)
        expert, info = fit_expert(structure, weights, own_seed, START_TOLERANCE)
        larger, lead = _with_expert(growth.mixture, expert, rows.weighted(training), own_seed)
        run = _refit(plan, larger, rows, validation, lead, np.asarray(GROWTH_ROUNDS), seed)
        return _keep_if_better(plan, growth, run, info.converged, rows, validation)

    def add_expert(growth: Growth) -> Growth:
        weights = weights_for_boosting(growth.mixture, rows.weighted(training))
        return _best([try_expert(growth, learner, weights) for learner in learners])

    def refit_by_itself(turn: tuple[Array, Growth]) -> tuple[Array, Growth]:
        index, growth = turn
        structure = _structure_of(growth.mixture, index)
        own_seed = backend.fold_in(seed, index)
        expert, info = fit_expert(structure, rows.weight, own_seed, fitting.FINAL_TOLERANCE)
        return index + 1, _with_refitted(growth, index, expert, info.converged)

    def is_left_to_refit(turn: tuple[Array, Growth]) -> Bool[Array, ""]:
        index, growth = turn
        info = backend.device_get(growth.info)
        return ~info.gated & (index < info.n_experts)

    def refit_together() -> Growth:
        nothing = np.zeros((plan.max_experts, len(rows.Y)), backend.real())
        run = _refit(plan, grown.mixture, rows, nothing[0], nothing, np.asarray(FINAL_ROUNDS), seed)
        return grown._replace(mixture=run.mixture)

    grown = _best([start_with(structure) for structure in first_structures])
    if plan.max_experts > 1:
        grown = backend.while_loop(lambda growth: growth.growing, add_expert, grown)
    if plan.tuned_groups:
        penalties = _tune_gate(plan.objective, plan.tuned_groups, grown.mixture, rows, validation)
        plan = plan._replace(objective=plan.objective._replace(penalties=penalties))

    # Now the held-out rows join. Experts that are only averaged are each refitted by themselves.
    _, grown = backend.while_loop(is_left_to_refit, refit_by_itself, (np.asarray(0), grown))
    if plan.max_experts > 1:
        grown = backend.cond(grown.info.gated, refit_together, grown)
    return grown, plan.objective.penalties


@backend.step
def _without(weight: Float[Array, " n"], validation: Float[Array, " n"]) -> Float[Array, " n"]:
    return weight - validation


@backend.step
def _with_first_expert(
    plan: GrowthPlan, expert: Expert, converged: Array, rows: Rows, validation: Float[Array, " n"]
) -> Growth:
    """Copies of the expert hold the places of the later ones."""
    is_first = xp.arange(plan.max_experts) == 0
    mixture = Mixture(models.repeat(expert, plan.max_experts), plan.gate, is_first)
    total = fitting.weighted_sum(validation, e_step(mixture, rows)[1])
    held_out = xp.where(is_first, total / (validation.sum() + 1e-30), xp.nan)
    info = GrowthInfo(xp.ones((), int), held_out, xp.zeros((), bool), backend.current())
    return Growth(mixture, info, converged, growing=xp.ones((), bool))


@backend.step
def weights_for_boosting(mixture: Mixture, rows: Rows) -> Float[Array, " n"]:
    """Step 1: `ω ∝ w·(1 − P(y | x))`. Its total is that of `w`, so a penalty keeps its meaning."""
    log_probs = xp.minimum(e_step(mixture, rows)[1], 0)
    missed = rows.weight * (1e-6 - xp.expm1(log_probs))
    return missed * (rows.weight.sum() / (missed.sum() + 1e-30))


@backend.step
def _with_expert(
    mixture: Mixture, expert: Expert, rows: Rows, seed: Seed
) -> tuple[Mixture, Float[Array, "K n"]]:
    """The mixture with one more expert, and a lead for it in the first log-responsibilities.

    The gate gives the new expert about an equal share. Experts that are nearly alike sit at a
    saddle, which EM leaves slowly, and often for a split by the labels alone, which no gate can
    follow. So the new one gets a lead on one side of a random hyperplane. The second expert gets
    only a nudge, so that a clear split in the data prevails over the random one.
    """
    index = mixture.active.sum()
    is_new = xp.arange(len(mixture.active)) == index
    share = rows.weight / (rows.weight.sum() + 1e-30)
    gate = mixture.gate
    if (linear := models.linear_gate(gate)) is not None:
        logits = rows.X @ linear.weights.T + linear.intercept[None]
        of_others = xp.logsumexp(xp.where(mixture.active[None], logits, -xp.inf))
        level = share @ of_others - xp.log(xp.floats(index))
        weights = ~is_new[:, None] * linear.weights
        gate = models.from_linear(
            gate, SoftmaxGate(weights, xp.where(is_new, level, linear.intercept))
        )
    larger = Mixture(_replaced(mixture.experts, index, expert), gate, mixture.active | is_new)

    side = rows.X @ fitting.random_direction(rows.X, rows.weight, seed, standardized=False)
    side = side - share @ side
    side = side / xp.sqrt(share @ side**2 + 1e-30)
    lead = xp.floats(xp.where(index == 1, 0.3, 3.0)) * side
    return larger, is_new[:, None] * lead.clip(-9, 9)[None]


def _replaced(experts: Expert, index: Array, expert: Expert) -> Expert:
    return backend.map_arrays(
        lambda stacked, one: xp.write(stacked.copy(), index, one), experts, expert
    )


@backend.step
def _refit(
    plan: GrowthPlan,
    mixture: Mixture,
    rows: Rows,
    validation: Float[Array, " n"],
    lead: Float[Array, "K n"],
    max_rounds: Array,
    seed: Seed,
) -> Run:
    """Step 3. It keeps the round that validates best or, without validation, fits all rows best."""
    objective = _for_active_experts(plan.objective, mixture.active)
    training = rows.weighted(rows.weight - validation)
    judges = xp.where(validation.any(), validation, rows.weight)

    def score(_: Mixture, log_probs: Float[Array, " n"]) -> Float[Array, ""]:
        return fitting.weighted_sum(judges, log_probs)

    responsibilities, log_probs = e_step(mixture, rows)
    if plan.optimizer is None:
        advance = partial(em_round, objective, training, score)
        carry = xp.softmax(xp.log(responsibilities) + lead, axis=0)
    else:
        training = training._replace(design=None)
        advance = partial(gradient_round, objective, training, plan.optimizer, score)
        carry = backend.jax_step(fitting.first_state)(plan.optimizer, mixture), seed
    start = Iterate(mixture, score(mixture, log_probs), carry)
    return run_rounds(advance, start, max_rounds, patience=5 if plan.optimizer is None else 3)


def _for_active_experts(objective: Objective, active: Bool[Array, " K"]) -> Objective:
    """Each of `K > 2` experts has a smaller share of the rows, and so of the features' penalty."""
    share = 2 / xp.floats(xp.maximum(active.sum(), 2))
    on_features = [name for name, role in objective.roles.items() if role == "features"]
    scaled = {name: share * objective.penalties[name] for name in on_features}
    return objective._replace(penalties=objective.penalties | scaled)


@backend.step
def _keep_if_better(
    plan: GrowthPlan,
    growth: Growth,
    run: Run,
    converged: Array,
    rows: Rows,
    validation: Float[Array, " n"],
) -> Growth:
    """Step 4. An expert must gain half a standard error, or noise would add one half the time."""
    info = growth.info
    total = validation.sum() + 1e-30
    gains = e_step(run.mixture, rows)[1] - e_step(growth.mixture, rows)[1]
    gains = xp.where(validation > 0, gains, 0)
    gain = validation @ gains
    deviations = xp.segment_sum(validation * (gains - gain / total), rows.group, len(gains))
    is_kept = (gain > xp.sqrt(deviations @ deviations) / 2) | (info.n_experts < plan.min_experts)

    is_new = xp.arange(plan.max_experts) == info.n_experts
    info = info._replace(
        n_experts=info.n_experts + is_kept,
        held_out=xp.where(is_new, run.score / total, info.held_out),
        gated=info.gated | (is_kept & (run.best_round > 0)),
    )
    return Growth(
        mixture=backend.choose(is_kept, run.mixture, growth.mixture),
        info=info,
        converged=growth.converged & converged,
        growing=is_kept & (info.n_experts < plan.max_experts),
    )


def _best(candidates: list[Growth]) -> Growth:
    """Of the results of one turn, that which kept its expert and validates best."""
    return functools.reduce(_better, candidates)


@backend.step
def _better(first: Growth, second: Growth) -> Growth:
    turn = (~xp.isnan(first.info.held_out)).sum() - 1
    more_experts = second.info.n_experts - first.info.n_experts
    scores_higher = second.info.held_out[turn] > first.info.held_out[turn]
    return backend.choose((more_experts > 0) | ((more_experts == 0) & scores_higher), second, first)


@backend.step
def _structure_of(mixture: Mixture, index: Array) -> Structure:
    return backend.item(mixture.experts.structure, index)


@backend.step
def _with_refitted(growth: Growth, index: Array, expert: Expert, converged: Array) -> Growth:
    experts = _replaced(growth.mixture.experts, index, expert)
    mixture = dataclasses.replace(growth.mixture, experts=experts)
    return growth._replace(mixture=mixture, converged=growth.converged & converged)


@backend.step
def _tune_gate(
    objective: Objective,
    names: tuple[str, ...],
    mixture: Mixture,
    rows: Rows,
    validation: Float[Array, " n"],
) -> Penalties:
    """The objective's penalties, with the named ones where a refitted gate validates best."""
    training = rows.weighted(rows.weight - validation)
    responsibilities, _ = e_step(mixture, rows)

    def try_one(candidates: Penalties, _: Candidate) -> Candidate:
        tried = objective._replace(penalties=backend.item(candidates, 0))
        gate = fit_gate(tried, mixture, training, responsibilities, MAX_STEPS)
        log_probs = e_step(dataclasses.replace(mixture, gate=gate), rows)[1]
        loss = -fitting.weighted_sum(validation, log_probs)[None] / (validation.sum() + 1e-30)
        return Candidate(candidates, loss, loss[None], None)

    untried = Candidate(objective.penalties, xp.filled((), xp.inf), xp.zeros(1), None)
    return fitting.coordinate_descent(try_one, untried, names, factor=4).penalties
