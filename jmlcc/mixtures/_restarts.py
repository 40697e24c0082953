"""Growing mixtures from a user's data: one, or several that each hold out other rows."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import fitting, models, search
from .._backend import Array, ArrayOrSparse, Features, Scalar, Seed
from ..fitting import Maker, Optimizer, Penalties, Rows
from ..models import AnyConditional, Gate, Mixture, Model, Structure
from ..search import Learner
from ._growth import Growth, GrowthInfo, GrowthPlan, grow_one, weights_for_boosting
from ._objective import even_gate, objective_of, rows_for

Learners = Learner | Structure | Sequence[Learner | Structure]
"""A learner, or a fixed structure, or several of those for growth to choose among."""


@backend.entry
def boosting_weights(
    mixture: Model,
    X: Features,
    Y: ArrayOrSparse,
    *,
    sample_weight: ArrayLike | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Float[Array, " n"]:
    """The row weights `ω_n ∝ w_n·(1 − P(y_n | x_n))`, under which growth learns its next expert.

    They have the total of `sample_weight`, and so by default a mean of 1, where the source's sum to
    1. That way a penalty means what it did without them. `mixture` may be a single expert.
    """
    rows = rows_for(mixture, X, Y, sample_weight)
    return weights_for_boosting(models.as_mixture(mixture), rows)


@backend.entry
def grow(
    X: Features,
    Y: ArrayOrSparse,
    *,
    key: PRNGKeyArray,
    learner: Learners = search.learn_chain,
    max_experts: int = 8,
    min_experts: int = 1,
    sample_weight: ArrayLike | None = None,
    penalty: Scalar = 1.0,
    label_penalty: Scalar | None = None,
    gate_penalty: Scalar | None = None,
    conditional: fitting.ConditionalName | AnyConditional | Maker = "linear",
    gate: Gate | None = None,
    optimizer: Optimizer | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> tuple[Mixture, GrowthInfo]:
    """Add experts while the likelihood of a held-out quarter of the rows rises, then refit on all.

    Each new expert's structure and start are learned under `boosting_weights`, and then the whole
    mixture is refitted: by EM, or by gradient steps if there is an `optimizer`. Given a list of
    learners, it tries an expert from each, and keeps the one that the held-out rows prefer.

    `penalty` is what suits a single expert. Each of `K > 2` experts has only a share of the rows,
    and gets `2/K` of it. A `gate` of your own must have `max_experts` outputs.
    """
    rows = fitting.rows_of(X, Y, sample_weight, mesh=mesh)
    seed = backend.seed_of(key)
    if isinstance(conditional, str):
        fitter = fitting.convex_named(conditional)
    else:
        fitter = fitting.fitter_for(conditional, rows, seed, optimizer)
    gate = untrained_gate(gate, max_experts, rows.X.shape[1])
    objective = objective_of(fitter, gate, rows, penalty, label_penalty, gate_penalty)
    given = fitting.given_penalties(penalty, labels=label_penalty)
    plan = GrowthPlan(
        objective=objective,
        expert_penalties={name: objective.penalties[name] for name in fitter.roles(rows)},
        linear_penalties=fitting.fixed_penalties(given, fitting.linear_roles(rows)),
        gate=gate,
        min_experts=min_experts,
        max_experts=max_experts,
        optimizer=optimizer,
    )
    [(growth, _)] = grow_restarts(plan, learner, rows, seed, 1)
    return growth.mixture, growth.info


def untrained_gate(given: Gate | None, K: int, m: int) -> Gate:
    """A user's gate, if it weighs `K` experts, or else the softmax gate."""
    if given is None:
        return even_gate(K, m)
    with backend.in_jax():
        width = jax.eval_shape(given.log_weights, np.zeros((2, m), backend.real())).shape[1]
    if width != K:
        raise ValueError(f"The gate weighs {width} experts, but there is room for {K}.")
    return given


def grow_restarts(
    plan: GrowthPlan, learners: Learners, rows: Rows, seed: Seed, n_restarts: int
) -> list[tuple[Growth, Penalties]]:
    """`grow_one` for each restart. They hold out each quarter of the rows in turn.

    The first expert's structure is the one that a single expert would have, so growth can only add
    to it.
    """
    if not 1 <= plan.min_experts <= plan.max_experts:
        raise ValueError(f"Cannot have from {plan.min_experts} to {plan.max_experts} experts.")
    learners = list(learners) if isinstance(learners, Sequence) else [learners]
    if not learners:
        raise ValueError("The list of learners is empty. Give at least one.")
    fitter = plan.objective.fitter
    first_structures = models.in_one_shape(
        [
            search.learn_structure(each, fitter, rows, plan.linear_penalties, seed)
            for each in learners
        ]
    )

    def grow_restart(number: Array) -> tuple[Growth, Penalties]:
        validation = _held_out_quarter(rows.group, rows.weight, seed, number)
        own_seed = backend.fold_in(seed, number, 1)
        return grow_one(plan, learners, first_structures, rows, validation, own_seed)

    if not backend.is_traced(plan, rows, seed):
        return backend.device_get(
            backend.in_threads(grow_restart, map(np.asarray, range(n_restarts)))
        )
    # One compiled loop serves them all.
    stacked = backend.map_items(grow_restart, np.arange(n_restarts), at_once=1)
    return [backend.item(stacked, number) for number in range(n_restarts)]


@backend.step
def _held_out_quarter(
    group: Int[Array, " n"], weight: Float[Array, " n"], seed: Seed, restart: Array
) -> Float[Array, " n"]:
    """The weights of the rows that a restart holds out. Every fourth deals the rows anew."""
    quarters = fitting.deal_folds(group, weight, backend.fold_in(seed, restart // 4), 4)
    return quarters[restart % 4] * weight
