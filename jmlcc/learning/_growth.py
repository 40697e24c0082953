"""Boosting-style growth of a mixture, one expert at a time."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..models._conditionals import Conditional
from ..models._gates import Gate, SoftmaxGate
from ..models._mixture import Expert, Mixture, map_arrays, require_probabilities
from ..solvers._blocks import MEMORY_BUDGET
from ..solvers._compile import compiled
from ._em import e_step, refine_by_em, with_learnable_gate
from ._experts import Recipe
from ._gradient import refine_by_gradient
from ._regressions import ConditionalName
from ._rows import Penalty, Rows, deal_folds, penalties, rows_of
from ._stopping import Best, choose, while_loop
from ._structure_search import Learner, learn_chain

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
    optimizer: optax.GradientTransformation | None = None,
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
    penalty_ = penalties(penalty, label_penalty, gate_penalty)
    recipe = Recipe(learner, conditional, penalty_, optimizer)
    return grow_from(recipe, rows, penalty_, min_experts, max_experts, gate, key=key)


class _Growth(NamedTuple):
    mixture: Mixture
    score: Float[Array, ""]
    info: GrowthInfo
    growing: Bool[Array, ""]


def grow_from(
    recipe: Recipe,
    rows: Rows,
    penalty: Penalty,
    min_experts: int,
    max_experts: int,
    gate: Gate | None,
    *,
    key: PRNGKeyArray,
    restart: int = 0,
) -> tuple[Mixture, GrowthInfo]:
    """`grow` on prepared rows. `penalty` is for the joint refits; `recipe` has its own.

    Restarts with one key hold out each quarter of the rows in turn.
    """
    if not 1 <= min_experts <= max_experts:
        raise ValueError(f"Cannot have from {min_experts} to {max_experts} experts.")
    split_key = jax.random.fold_in(key, restart // 4)
    refine_key, growth_key = jax.random.split(jax.random.fold_in(split_key, restart))
    judged = jnp.where(
        deal_folds(len(rows.weight), 4, key=split_key) == restart % 4, rows.weight, 0
    )
    train = rows.weighted(rows.weight - judged)

    def refine(mixture: Mixture, rows: Rows, judged: Array, rounds: Array, tilt: Array) -> Best:
        share = jnp.minimum(1, 2 / mixture.active.sum().astype(float))
        settings = (
            mixture,
            rows,
            judged,
            penalty._replace(features=share * penalty.features),
            rounds,
        )
        if recipe.optimizer is None:
            return refine_by_em(*settings, tilt)
        return refine_by_gradient(*settings, recipe.optimizer, refine_key)

    def add_expert(state: _Growth) -> _Growth:
        slot = state.info.n_experts
        slot_key = jax.random.fold_in(growth_key, slot)
        boosted = train.weighted(_boosting_weights(state.mixture, train))
        expert, _ = recipe.fit(recipe.learn(boosted, slot_key), boosted, slot_key)
        larger = _enlarge(state.mixture, expert, slot, train)
        tilt = _random_region(train, slot, max_experts, slot_key)
        best = refine(larger, train, judged, jnp.array(GROWTH_ROUNDS, int), tilt)
        return _keep_if_better(state, best, train, judged, min_experts)

    # The first structure is the one that a single expert would have, so growth can only add to it.
    structure = recipe.learn(rows, key)
    first, _ = recipe.fit(structure, train, key)
    require_probabilities(first)
    state = _begin(first, gate, max_experts, train, judged)
    mixture, _, info, _ = while_loop(lambda state: state.growing, add_expert, state)

    def refit_alone(state: tuple[Mixture, Array]) -> tuple[Mixture, Array]:
        mixture, slot = state
        expert, _ = recipe.fit(mixture.expert(slot).structure, rows, key)
        return _put(mixture, expert, slot), slot + 1

    alone = jnp.where(info.gated, 0, info.n_experts)
    mixture, _ = while_loop(lambda state: state[1] < alone, refit_alone, (mixture, 0 * alone))
    if max_experts > 1:
        mixture = refine(
            mixture,
            rows,
            rows.weight,
            FINAL_ROUNDS * info.gated.astype(int),
            jnp.zeros((max_experts, len(judged))),
        ).mixture
    return mixture, info


@compiled
def _begin(first: Expert, gate: Gate | None, slots: int, train: Rows, judged: Array) -> _Growth:
    experts = map_arrays(lambda leaf: jnp.stack([leaf] * slots), first)
    mixture = with_learnable_gate(Mixture(experts, gate, jnp.arange(slots) == 0), train.X.shape[1])
    if (width := jax.eval_shape(lambda: mixture.gate.log_weights(train.X)).shape[1]) != slots:
        raise ValueError(f"The gate weighs {width} experts, but there are {slots} slots for them.")
    score = judged @ train.log_likelihoods(first)
    held_out = jnp.full(slots, jnp.nan, float).at[0].set(score / judged.sum())
    info = GrowthInfo(jnp.ones((), int), held_out, jnp.array(False))
    return _Growth(mixture, score, info, jnp.array(slots > 1))


@compiled
def _boosting_weights(mixture: Mixture, rows: Rows) -> Float[Array, " n"]:
    """`ω ∝ w·(1 − P(y | x))`, with the same total as `w`, so that the penalty keeps its meaning."""
    missed = rows.weight * (1e-6 - jnp.expm1(jnp.minimum(e_step(mixture, rows)[1], 0)))
    return missed * rows.weight.sum() / jnp.maximum(missed.sum(), 1e-30)


@compiled
def _random_region(rows: Rows, slot: Array, slots: int, key: PRNGKeyArray) -> Float[Array, "K n"]:
    """A lead for the new expert on one side of a random hyperplane through the features.

    Experts that are nearly alike sit at a saddle. EM leaves it slowly, and often for a split by
    the labels alone, which no gate can follow. The second expert gets only a nudge, so that a
    clear split in the data prevails over the random one.
    """
    share = rows.weight / jnp.maximum(rows.weight.sum(), 1e-30)
    side = rows.X @ jax.random.normal(key, (rows.X.shape[1],))
    side -= share @ side
    lead = jnp.where(slot == 1, 0.3, 3.0) * side * jax.lax.rsqrt(share @ side**2 + 1e-30)
    return jnp.where((jnp.arange(slots) == slot)[:, None], lead.clip(-9, 9)[None], 0)


@compiled
def _put(mixture: Mixture, expert: Expert, slot: Array) -> Mixture:
    experts = map_arrays(lambda stack, leaf: stack.at[slot].set(leaf), mixture.experts, expert)
    return dataclasses.replace(mixture, experts=experts, active=mixture.active.at[slot].set(True))


@compiled
def _enlarge(mixture: Mixture, expert: Expert, slot: Array, rows: Rows) -> Mixture:
    """Add an expert, with about an equal share of the gate."""
    gate = mixture.gate
    if isinstance(gate, SoftmaxGate):
        logits = rows.X @ gate.weights.T + gate.intercept[None]
        others = jax.nn.logsumexp(logits, axis=1, where=mixture.active[None])
        level = rows.weight @ others / jnp.maximum(rows.weight.sum(), 1e-30)
        level -= jnp.log(slot.astype(float))
        gate = SoftmaxGate(gate.weights.at[slot].set(0), gate.intercept.at[slot].set(level))
    return dataclasses.replace(_put(mixture, expert, slot), gate=gate)


@compiled
def _keep_if_better(
    state: _Growth, best: Best, rows: Rows, judged: Array, min_experts: int
) -> _Growth:
    """An expert must gain half a standard error, or noise alone would add one half the time."""
    size = state.info.n_experts
    held_out = state.info.held_out.at[size].set(best.score / judged.sum())
    info = GrowthInfo(size + 1, held_out, state.info.gated | (best.round > 0))
    grown = _Growth(best.mixture, best.score, info, size + 1 < len(held_out))
    stopped = state._replace(info=state.info._replace(held_out=held_out), growing=jnp.array(False))
    gains = e_step(best.mixture, rows)[1] - e_step(state.mixture, rows)[1]
    error = jnp.sqrt(judged**2 @ (gains - judged @ gains / judged.sum()) ** 2)
    return choose((best.score - state.score > error / 2) | (size < min_experts), grown, stopped)
