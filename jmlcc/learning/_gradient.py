"""Fitting any model directly, in mini-batches, with any optax optimiser."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray

from ..models._mixture import Mixture, Model, as_mixture, require_probabilities
from ..solvers._compile import compiled
from ..solvers._sparse import SparseMatrix
from ._em import e_step, with_learnable_gate
from ._modules import mixture_cost
from ._rows import Penalty, Rows, penalties, rows_of
from ._stopping import Best, best_round

ADAM = optax.adam(0.01)
BATCH_SIZE = 256
STEPS_PER_ROUND = 20


class GradientInfo(NamedTuple):
    """`objective` is the penalised log-likelihood before each step, estimated from its batch."""

    objective: Float[Array, " steps"]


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
    require_probabilities(model)
    penalty_ = penalties(penalty, label_penalty, gate_penalty)
    options = {"features": model.features, "mesh": mesh, "rotate": False}
    mixture = as_mixture(model)
    if Y is None:
        if n_rows is None:
            raise ValueError("With an iterable of batches, say how many rows there are: n_rows=.")
        batches = (rows_of(*batch, **options) for batch in X)
        mixture, objective = _stream(mixture, batches, n_rows, penalty_, optimizer)
    else:
        rows = rows_of(X, Y, sample_weight, **options)
        mixture, objective = _run(mixture, rows, penalty_, optimizer, key, steps, batch_size)
    return mixture if isinstance(model, Mixture) else mixture.expert(0), GradientInfo(objective)


def _learnable(mixture: Mixture) -> Any:
    """The arrays to fit: all floats but those of the feature maps."""
    return eqx.filter(dataclasses.replace(mixture, features=()), eqx.is_inexact_array)


@compiled
def _step(
    mixture: Mixture, state: Any, batch: Rows, total: Array, penalty: Penalty, optimizer: Any
) -> tuple[Mixture, Any, Float[Array, ""]]:
    """One update on the mean loss of a batch that stands for rows of weight `total`."""
    bare = dataclasses.replace(mixture, features=())

    def loss(arrays: Mixture) -> Array:
        model = eqx.combine(arrays, bare)
        mean = batch.weight @ e_step(model, batch)[1] / jnp.maximum(batch.weight.sum(), 1e-30)
        return mixture_cost(model, penalty) / total - mean

    arrays = _learnable(mixture)
    value, gradient = jax.value_and_grad(loss)(arrays)
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient, state, arrays, value=value, grad=gradient, value_fn=loss
    )
    fitted = eqx.apply_updates(bare, updates)
    return dataclasses.replace(fitted, features=mixture.features), state, -total * value


def _stream(
    mixture: Mixture, batches: Iterable[Rows], n_rows: float, penalty: Penalty, optimizer: Any
) -> tuple[Mixture, Float[Array, " steps"]]:
    state, objective, total = None, [], jnp.asarray(n_rows, float)
    for batch in batches:
        if state is None:
            mixture = with_learnable_gate(mixture, batch.X.shape[1])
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
            batch = rows.take(
                jax.random.randint(jax.random.fold_in(key, number), (batch_size,), 0, n)
            )
        mixture, state, value = _step(
            eqx.combine(carry[0], static), carry[1], batch, rows.weight.sum(), penalty, optimizer
        )
        return (eqx.filter(mixture, eqx.is_array), state), value

    (arrays, state), objective = jax.lax.scan(step, (arrays, state), jnp.arange(steps))
    return eqx.combine(arrays, static), state, objective


@compiled
def _run(mixture: Mixture, rows: Rows, penalty: Penalty, optimizer: Any, *schedule: Any) -> tuple:
    mixture = with_learnable_gate(mixture, rows.X.shape[1])
    state = optimizer.init(_learnable(mixture))
    mixture, _, objective = _steps(mixture, state, rows, penalty, optimizer, *schedule)
    return mixture, objective


@compiled
def refine_by_gradient(
    mixture: Mixture,
    rows: Rows,
    judged: Float[Array, " n"],
    penalty: Penalty,
    rounds: Array,
    optimizer: Any,
    key: PRNGKeyArray,
) -> Best:
    """Gradient steps on `rows`, kept where the log-likelihood under `judged` was best."""
    steps = max(STEPS_PER_ROUND, min(len(rows.weight) // BATCH_SIZE, 200))

    def advance(mixture: Mixture, carry: tuple) -> tuple[Mixture, tuple, Array]:
        state, (key, following) = carry[0], jax.random.split(carry[1])
        mixture, state, _ = _steps(mixture, state, rows, penalty, optimizer, key, steps, BATCH_SIZE)
        return mixture, (state, following), judged @ e_step(mixture, rows)[1]

    carry = optimizer.init(_learnable(mixture)), key
    score = judged @ e_step(mixture, rows)[1]
    return best_round(advance, mixture, carry, score, rounds, patience=3)
