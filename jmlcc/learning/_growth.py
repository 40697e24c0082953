"""Boosting-style growth of a mixture, one expert at a time."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..models import (
    Conditional,
    Expert,
    Gate,
    Mixture,
    SoftmaxGate,
    Structure,
    map_arrays,
    repeat,
    require_probabilities,
)
from ..solvers import (
    MEMORY_BUDGET,
    Seed,
    choose,
    cond,
    fetched,
    namespace,
    public,
    scramble,
    seed_of,
    staged,
    while_loop,
)
from ._em import e_step, refine_by_em, weighted_sum, with_learnable_gate
from ._fitters import FINAL_TOLERANCE, ConditionalName, Fitter, Gradient, convex_named, fit_expert
from ._folds import random_direction
from ._rows import Penalty, Rows, penalties, rows_of
from ._stopping import Best
from ._structure_search import Learner, learn_chain, learn_structure

if TYPE_CHECKING:
    import optax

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


@public
def grow(
    X: Any,
    Y: Any,
    *,
    key: PRNGKeyArray,
    learner: Learner = learn_chain,
    max_experts: int = 8,
    min_experts: int = 1,
    sample_weight: Any = None,
    penalty: ArrayLike = 1.0,
    label_penalty: ArrayLike | None = None,
    gate_penalty: ArrayLike | None = None,
    conditional: ConditionalName | Conditional = "linear",
    gate: Gate | None = None,
    optimizer: "optax.GradientTransformation | None" = None,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> tuple[Mixture, GrowthInfo]:
    """Add experts while the likelihood of a held-out quarter of the rows rises, then refit on all.

    Each new expert's structure and start are learned with row weights `ω ∝ 1 − P(y | x)`, and then
    the whole mixture is refitted: by EM, or by gradient steps if there is an `optimizer`.

    `penalty` is what suits a single expert. Each of `K > 2` experts has only a share of the rows,
    and gets `2/K` of it. A `gate` of your own must have `max_experts` outputs.
    """
    rows = rows_of(X, Y, sample_weight, mesh=mesh, memory_budget=memory_budget)
    strengths = penalties(penalty, label_penalty, gate_penalty)
    is_named = isinstance(conditional, str)
    fitter = convex_named(conditional) if is_named else Gradient(conditional, optimizer)
    plan = Plan(learner, fitter, strengths, strengths, min_experts, max_experts, gate, optimizer)
    return grow_from(plan, rows, seed_of(key))[:2]


class Plan(NamedTuple):
    """What to grow. `alone` is the penalty for fitting one expert, and `together` for all."""

    learner: Learner | Structure
    fitter: Fitter
    alone: Penalty
    together: Penalty
    min_experts: int
    max_experts: int
    gate: Gate | None
    optimizer: Any


class _Growth(NamedTuple):
    mixture: Mixture
    score: Float[Array, ""]
    info: GrowthInfo
    growing: Bool[Array, ""]
    converged: Bool[Array, ""]


def grow_from(
    plan: Plan, rows: Rows, seed: Seed, restart: int = 0, structure: Structure | None = None
) -> tuple[Mixture, GrowthInfo, Bool[Array, ""]]:
    """`grow` on prepared rows, and whether every expert's own fit converged.

    Restarts with one seed hold out each quarter of the rows in turn. The first expert's
    `structure` is the one that a single expert would have, so growth can only add to it.
    """
    if not 1 <= plan.min_experts <= plan.max_experts:
        raise ValueError(f"Cannot have from {plan.min_experts} to {plan.max_experts} experts.")
    own = scramble(seed, restart, 1)
    judged, rest = _split(rows.weight, rows.folds(scramble(seed, restart // 4), 4), restart % 4)
    train = rows.weighted(rest)

    def fit(structure: Structure, rows: Rows, seed: Seed, tolerance: float) -> tuple[Expert, Array]:
        expert, info = fit_expert(
            plan.fitter, structure, rows, plan.alone, seed, tolerance=tolerance
        )
        return expert, info.converged

    def refine(mixture: Mixture, rows: Rows, judged: Array, rounds: int, tilt: Any) -> Best:
        count = fetched(mixture.active).sum()
        share = 2 / namespace(count).floats(namespace(count).maximum(count, 2))
        penalty = plan.together._replace(features=share * plan.together.features)
        if plan.optimizer is None:
            return refine_by_em(mixture, rows, judged, penalty, rounds, tilt)
        from ._gradient import refine_by_gradient

        return refine_by_gradient(mixture, rows, judged, penalty, rounds, plan.optimizer, own)

    def add_expert(state: _Growth) -> _Growth:
        slot = state.info.n_experts
        slot_seed = scramble(own, slot)
        boosted = train.weighted(_boosting_weights(state.mixture, train))
        structure = learn_structure(plan.learner, plan.fitter, boosted, plan.alone, slot_seed)
        expert, converged = fit(structure, boosted, slot_seed, START_TOLERANCE)
        larger = _enlarge(state.mixture, expert, slot, train)
        tilt = _random_region(train, slot, plan.max_experts, slot_seed)
        best = refine(larger, train, judged, GROWTH_ROUNDS, tilt)
        is_clear = fetched(_gains_clearly(best.mixture, state.mixture, train, judged))
        state = state._replace(converged=state.converged & converged)
        return _keep_if(is_clear | (slot < plan.min_experts), state, best, total)

    if structure is None:
        structure = learn_structure(plan.learner, plan.fitter, rows, plan.alone, seed)
    first, converged = fit(structure, train, seed, START_TOLERANCE)
    require_probabilities(first)
    mixture, *scores = _begin(first, plan.gate, plan.max_experts, train, judged)
    score, total = fetched(scores)
    xp = namespace(score)
    held_out = xp.where(xp.arange(plan.max_experts) == 0, score / total, xp.nan)
    info = GrowthInfo(xp.ones((), int), held_out, xp.zeros((), bool))
    state = _Growth(mixture, score, info, xp.asarray(plan.max_experts > 1), converged)
    mixture, _, info, _, converged = while_loop(lambda state: state.growing, add_expert, state)

    def refit_alone(state: tuple) -> tuple:
        mixture, slot, so_far = state
        expert, converged = fit(_structure_in(mixture, slot), rows, seed, FINAL_TOLERANCE)
        return _put(mixture, expert, slot), slot + 1, so_far & converged

    alone = info.n_experts * ~info.gated
    state = mixture, 0 * alone, converged
    mixture, _, converged = while_loop(lambda state: state[1] < alone, refit_alone, state)
    if plan.max_experts > 1:
        grown = mixture
        mixture = cond(
            info.gated, lambda: refine(grown, rows, rows.weight, FINAL_ROUNDS, None).mixture, grown
        )
    return mixture, info, converged


@staged
def _split(weight: Array, held_out: Float[Array, "4 n"], fold: int) -> tuple[Array, Array]:
    return weight * held_out[fold], weight * (1 - held_out[fold])


@staged
def _begin(first: Expert, gate: Gate | None, slots: int, train: Rows, judged: Array) -> tuple:
    """A mixture of one expert, its held-out log-likelihood, and the held-out weight."""
    xp = namespace(judged)
    mixture = with_learnable_gate(Mixture(repeat(first, slots), gate, xp.arange(slots) == 0), train)
    if gate is not None:
        width = jax.eval_shape(lambda: gate.log_weights(train.X)).shape[1]
        if width != slots:
            raise ValueError(
                f"The gate weighs {width} experts, but there are {slots} slots for them."
            )
    return mixture, weighted_sum(judged, e_step(mixture, train)[1]), judged.sum() + 1e-30


@staged
def _boosting_weights(mixture: Mixture, rows: Rows) -> Float[Array, " n"]:
    """`ω ∝ w·(1 − P(y | x))`, with the same total as `w`, so that the penalty keeps its meaning."""
    xp = namespace(rows.Y)
    missed = rows.weight * (1e-6 - xp.expm1(xp.minimum(e_step(mixture, rows)[1], 0)))
    return missed * (rows.weight.sum() / (missed.sum() + 1e-30))


@staged
def _random_region(rows: Rows, slot: Array, slots: int, seed: Seed) -> Float[Array, "K n"]:
    """A lead for the new expert on one side of a random hyperplane through the features.

    Experts that are nearly alike sit at a saddle. EM leaves it slowly, and often for a split by
    the labels alone, which no gate can follow. The second expert gets only a nudge, so that a
    clear split in the data prevails over the random one.
    """
    xp, share = namespace(rows.Y), rows.weight / (rows.weight.sum() + 1e-30)
    side = rows.X @ random_direction(rows.X, rows.weight, seed)
    side = side - share @ side
    lead = xp.floats(xp.where(slot == 1, 0.3, 3.0)) * side / xp.sqrt(share @ side**2 + 1e-30)
    return (xp.arange(slots) == slot)[:, None] * lead.clip(-9, 9)[None]


@staged
def _structure_in(mixture: Mixture, slot: Array) -> Structure:
    return mixture.expert(slot).structure


@staged
def _put(mixture: Mixture, expert: Expert, slot: Array) -> Mixture:
    xp = namespace(slot)
    experts = map_arrays(lambda all, one: xp.write(all.copy(), slot, one), mixture.experts, expert)
    return Mixture(experts, mixture.gate, xp.write(mixture.active.copy(), slot, True))


@staged
def _enlarge(mixture: Mixture, expert: Expert, slot: Array, rows: Rows) -> Mixture:
    """Add an expert, with about an equal share of the gate."""
    xp, gate, larger = namespace(slot), mixture.gate, _put(mixture, expert, slot)
    if type(gate) is not SoftmaxGate:
        return larger
    logits = rows.X @ gate.weights.T + gate.intercept[None]
    others = xp.logsumexp(xp.where(mixture.active[None], logits, -xp.inf))
    level = rows.weight @ others / (rows.weight.sum() + 1e-30) - xp.log(xp.floats(slot))
    weights, intercept = xp.write(gate.weights.copy(), slot, 0), gate.intercept.copy()
    return Mixture(
        larger.experts, SoftmaxGate(weights, xp.write(intercept, slot, level)), larger.active
    )


@staged
def _gains_clearly(new: Mixture, old: Mixture, rows: Rows, judged: Array) -> Bool[Array, ""]:
    """An expert must gain half a standard error, or noise alone would add one half the time."""
    xp = namespace(judged)
    gains = xp.where(judged > 0, e_step(new, rows)[1] - e_step(old, rows)[1], 0)
    deviations = judged * (gains - judged @ gains / (judged.sum() + 1e-30))
    by_unit = xp.segment_sum(deviations, rows.unit, len(judged))
    return judged @ gains > xp.sqrt(by_unit @ by_unit) / 2


def _keep_if(is_kept: Bool[Array, ""], state: _Growth, best: Best, total: Array) -> _Growth:
    size, slots = state.info.n_experts, len(state.info.held_out)
    score, moved = fetched((best.score, best.round))
    xp = namespace(state.info, score)
    held_out = xp.where(xp.arange(slots) == size, score / total, state.info.held_out)
    info = GrowthInfo(size + 1, held_out, state.info.gated | (moved > 0))
    grown = _Growth(best.mixture, score, info, size + 1 < slots, state.converged)
    stopped = state._replace(info=state.info._replace(held_out=held_out), growing=size < 0)
    return choose(is_kept, grown, stopped)
