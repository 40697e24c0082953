"""Fitting any model directly, in mini-batches, with any optax optimiser."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray

from ..models import Expert, Gate, Mixture, Model, as_mixture, require_refittable
from ..solvers import Seed, SparseMatrix, compiled, key_of, public
from ._costs import mixture_cost, weight_cost
from ._em import e_step, weighted_sum, with_learnable_gate
from ._regressions import M_STEPS
from ._rows import Penalty, Rows, log_likelihoods, penalties, rows_of
from ._stopping import Best, best_round

ADAM = optax.adam(0.01)
BATCH_SIZE = 256
STEPS_PER_ROUND = 20


class GradientInfo(NamedTuple):
    """`objective` is the penalised log-likelihood before each step, estimated from its batch."""

    objective: Float[Array, " steps"]


@public
def fit_gradient(
    model: Model,
    X: Any,
    Y: Any = None,
    *,
    optimizer: optax.GradientTransformation = ADAM,
    key: PRNGKeyArray | None = None,
    steps: int = 500,
    batch_size: int | None = BATCH_SIZE,
    n_rows: float | None = None,
    sample_weight: Any = None,
    penalty: ArrayLike = 1.0,
    label_penalty: ArrayLike | None = None,
    gate_penalty: ArrayLike | None = None,
    mesh: Mesh | None = None,
) -> tuple[Any, GradientInfo]:
    """Raise the objective of `fit_em` by gradient steps on every float array of the model.

    Given arrays, it takes `steps` steps on random batches, for which it needs a `key`. It uses all
    rows at once where `batch_size` is None or `X` is sparse.

    For data that does not fit in memory, leave out `Y` and let `X` be an iterable of `(X, Y)` or
    `(X, Y, sample_weight)`. Each batch is one step, and `n_rows`, the size of the whole data, sets
    how much a batch counts against the penalty.
    """
    require_refittable(model)
    penalty_ = penalties(penalty, label_penalty, gate_penalty)
    options: Any = {
        "features": model.features,
        "mesh": mesh,
        "for_folds": False,
        "for_solver": False,
    }
    mixture = as_mixture(dataclasses.replace(model, features=(), seen=None))
    options |= {"rules": mixture.experts.structure.rules}
    if Y is None:
        if n_rows is None:
            raise ValueError("With an iterable of batches, say how many rows there are: n_rows=.")
        batches = (rows_of(*batch, **options) for batch in X)
        mixture, objective = _stream(mixture, batches, n_rows, penalty_, optimizer)
    else:
        rows = rows_of(X, Y, sample_weight, **options)
        mixture, objective = _run(mixture, rows, penalty_, optimizer, key, steps, batch_size)
    fitted = mixture if isinstance(model, Mixture) else mixture.expert(0)
    fitted = dataclasses.replace(fitted, features=model.features, seen=model.seen)
    return fitted, GradientInfo(objective)


def _learnable(mixture: Mixture) -> Any:
    return eqx.filter(mixture, eqx.is_inexact_array)


@compiled
def _step(
    mixture: Mixture, state: Any, batch: Rows, total: Array, penalty: Penalty, optimizer: Any
) -> tuple[Mixture, Any, Float[Array, ""]]:
    """One update on the mean loss of a batch that stands for rows of weight `total`."""

    def loss(arrays: Mixture) -> Array:
        model = eqx.combine(arrays, mixture)
        mean = _log_likelihood(model, batch, batch.weight) / (batch.weight.sum() + 1e-30)
        return mixture_cost(model, penalty) / total - mean

    arrays = _learnable(mixture)
    value, gradient = jax.value_and_grad(loss)(arrays)
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient, state, arrays, value=value, grad=gradient, value_fn=loss
    )
    return eqx.apply_updates(mixture, updates), state, -total * value


def _stream(
    mixture: Mixture, batches: Iterable[Rows], n_rows: float, penalty: Penalty, optimizer: Any
) -> tuple[Mixture, Float[Array, " steps"]]:
    state, objective, total = None, [], jnp.asarray(n_rows, float)
    for batch in batches:
        if state is None:
            mixture = with_learnable_gate(mixture, batch)
            state = optimizer.init(_learnable(mixture))
        mixture, state, value = _step(mixture, state, batch, total, penalty, optimizer)
        # Waiting for the step keeps batches from piling up in memory ahead of the device.
        objective.append(float(value))
    if not objective:
        raise ValueError("The iterable gave no batches. Has it been used up already?")
    return mixture, jnp.array(objective)


def _steps(
    mixture: Mixture,
    state: Any,
    rows: Rows,
    penalty: Penalty,
    optimizer: Any,
    key: PRNGKeyArray | None,
    steps: int,
    batch_size: int | None,
) -> tuple[Mixture, Any, Float[Array, " steps"]]:
    n = len(rows.weight)
    whole = batch_size is None or batch_size >= n or isinstance(rows.X, SparseMatrix)
    if key is None and not whole:
        raise ValueError("Mini-batches are drawn at random: pass a key, or batch_size=None.")
    arrays, static = eqx.partition(mixture, eqx.is_array)

    def step(carry: tuple, number: Array) -> tuple[tuple, Array]:
        batch = rows
        if key is not None and batch_size is not None and not whole:
            picked = jax.random.randint(jax.random.fold_in(key, number), (batch_size,), 0, n)
            by_row = "X", "Y", "observed", "weight"
            batch = rows._replace(**{name: getattr(rows, name)[picked] for name in by_row})
        mixture, state, value = _step(
            eqx.combine(carry[0], static), carry[1], batch, rows.weight.sum(), penalty, optimizer
        )
        return (eqx.filter(mixture, eqx.is_array), state), value

    (arrays, state), objective = jax.lax.scan(step, (arrays, state), jnp.arange(steps))
    return eqx.combine(arrays, static), state, objective


@compiled
def _run(mixture: Mixture, rows: Rows, penalty: Penalty, optimizer: Any, *schedule: Any) -> tuple:
    mixture = with_learnable_gate(mixture, rows)
    state = optimizer.init(_learnable(mixture))
    mixture, _, objective = _steps(mixture, state, rows, penalty, optimizer, *schedule)
    return mixture, objective


def _log_likelihood(mixture: Mixture, rows: Rows, weight: Float[Array, " n"]) -> Float[Array, ""]:
    return weighted_sum(weight, e_step(mixture, rows)[1])


def refine_by_gradient(
    mixture: Mixture,
    rows: Rows,
    judged: Float[Array, " n"],
    penalty: Penalty,
    rounds: Any,
    optimizer: Any,
    seed: Seed,
) -> Best:
    """Gradient steps on `rows`, kept where the log-likelihood under `judged` was best."""
    rows = rows._replace(X=rows.inputs, design=None, relational=None)
    settings = penalty, jnp.asarray(rounds, int), optimizer or ADAM, seed
    return _refine(mixture, rows, judged, *settings)


@compiled
def _refine(
    mixture: Mixture,
    rows: Rows,
    judged: Float[Array, " n"],
    penalty: Penalty,
    rounds: Array,
    optimizer: Any,
    seed: Seed,
) -> Best:
    steps = max(STEPS_PER_ROUND, min(len(rows.weight) // BATCH_SIZE, 200))

    def advance(mixture: Mixture, carry: tuple) -> tuple[Mixture, tuple, Array]:
        state, (key, following) = carry[0], jax.random.split(carry[1])
        mixture, state, _ = _steps(mixture, state, rows, penalty, optimizer, key, steps, BATCH_SIZE)
        return mixture, (state, following), _log_likelihood(mixture, rows, judged)

    carry = optimizer.init(_learnable(mixture)), key_of(seed)
    score = _log_likelihood(mixture, rows, judged)
    return best_round(advance, mixture, carry, score, rounds, patience=3)


@compiled
def improve_experts(
    mixture: Mixture, rows: Rows, shares: Float[Array, "K n"], penalty: Penalty
) -> Any:
    """The M-step for experts that are any module."""

    def improve_one(expert: Expert, share: Float[Array, " n"]) -> Any:
        def cost(conditional: Any) -> Array:
            log_probs = log_likelihoods(as_mixture(Expert(expert.structure, conditional)), rows)[0]
            return weight_cost(conditional, penalty) - weighted_sum(share * rows.weight, log_probs)

        return eqx.filter(_improve(cost, expert.conditional), eqx.is_array)

    return eqx.combine(mixture.map_experts(improve_one, shares), mixture.experts.conditional)


@compiled
def improve_gate(
    mixture: Mixture, rows: Rows, shares: Float[Array, "K n"], penalty: Penalty
) -> Gate:
    """The M-step for a gate that is any module."""

    def cost(gate: Gate) -> Array:
        log_weights = dataclasses.replace(mixture, gate=gate).log_weights(rows.X).T
        matched = (shares * jnp.where(shares > 0, log_weights, 0)).sum(0)
        return weight_cost(gate, penalty._replace(features=penalty.gate)) - rows.weight @ matched

    return _improve(cost, mixture.gate)


def _improve(cost: Callable[[Any], Array], module: Any) -> Any:
    """Take steps of Adam and keep the best point seen, so that the cost cannot rise."""
    start, static = eqx.partition(module, eqx.is_inexact_array)
    value_and_grad = jax.value_and_grad(lambda arrays: cost(eqx.combine(arrays, static)))

    def step(_: Array, state: tuple) -> tuple:
        arrays, moments, best, least = state
        value, gradient = value_and_grad(arrays)
        best = jax.tree.map(lambda new, old: jnp.where(value < least, new, old), arrays, best)
        updates, moments = ADAM.update(gradient, moments)
        return optax.apply_updates(arrays, updates), moments, best, jnp.fmin(value, least)

    state = start, ADAM.init(start), start, jnp.array(jnp.inf)
    return eqx.combine(jax.lax.fori_loop(0, 4 * M_STEPS + 1, step, state)[2], static)
