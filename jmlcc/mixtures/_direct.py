"""Fitting any model directly, in mini-batches, with any optax optimiser."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, PRNGKeyArray
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import fitting
from .._backend import Array, Features, Scalar, Seed, SparseMatrix, Table
from ..fitting import Optimizer, Rows
from ..models import Mixture, Model, as_mixture, require_refittable
from ._objective import Objective, e_step, objective_of, with_learnable_gate
from ._stopping import Best, best_round


class GradientInfo(NamedTuple):
    """`objective` is the penalised log-likelihood before each step, estimated from its batch."""

    objective: Float[Array, " steps"]


def fit_gradient(
    model: Model,
    X: Features | Iterable[tuple],
    Y: Table | None = None,
    *,
    optimizer: Optimizer | None = None,
    key: PRNGKeyArray | None = None,
    steps: int = 500,
    batch_size: int | None = fitting.BATCH_SIZE,
    n_rows: float | None = None,
    sample_weight: ArrayLike | None = None,
    penalty: Scalar = 1.0,
    label_penalty: Scalar | None = None,
    gate_penalty: Scalar | None = None,
    mesh: Mesh | None = None,
) -> tuple[Model, GradientInfo]:
    """Raise the objective of `fit_em` by gradient steps on every float array of the model.

    Given arrays, it takes `steps` steps on random batches, for which it needs a `key`. It uses all
    rows at once where `batch_size` is None, or `X` is sparse and there is no key. The `optimizer`
    is optax's, by default Adam.

    For data that does not fit in memory, leave out `Y` and let `X` be an iterable of `(X, Y)` or
    `(X, Y, sample_weight)`. Each batch is one step, and `n_rows`, the size of the whole data, sets
    how much a batch counts against the penalty.
    """
    require_refittable(model)
    if Y is None and n_rows is None:
        raise ValueError("With an iterable of batches, say how many rows there are: n_rows=.")
    batches = iter(_as_batches(X, Y, sample_weight))
    if (first := next(batches, None)) is None:
        raise ValueError("The iterable gave no batches. Has it been used up already?")

    # An iterator is no pytree, so the later batches have no say in the choice of backend.
    @backend.entry
    def fit(
        model: Model, first: tuple, penalties: tuple, key: PRNGKeyArray | None, mesh: Mesh | None
    ) -> tuple[Model, GradientInfo]:
        mixture = as_mixture(dataclasses.replace(model, features=(), seen=None))
        prepare = partial(
            fitting.rows_of, features=model.features, rules=mixture.experts.structure.rules
        )
        prepare = partial(prepare, mesh=mesh, for_folds=False, for_solver=False)
        rows = prepare(*first)
        mixture = with_learnable_gate(mixture, rows.X.shape[1])
        objective = objective_of(mixture, rows, *penalties)
        if Y is None:
            state = None
            values = []
            total = np.float32(n_rows)
            for batch in itertools.chain([rows], itertools.starmap(prepare, batches)):
                mixture, state, value = _step(objective, mixture, state, batch, total, optimizer)
                # Waiting for the step keeps batches from piling up in memory ahead of the device.
                values.append(np.asarray(value))
            values = np.stack(values)
        else:
            seed = backend.fold_in(0) if key is None else backend.seed_of(key)
            size = _batch_size(rows, batch_size, key)
            mixture, values = _run(objective, mixture, rows, optimizer, seed, steps, size)
        fitted = mixture if isinstance(model, Mixture) else backend.device_get(mixture).expert(0)
        fitted = dataclasses.replace(fitted, features=model.features, seen=model.seen)
        return fitted, GradientInfo(values)

    return fit(model, first, (penalty, label_penalty, gate_penalty), key, mesh)


def _batch_size(rows: Rows, asked: int | None, key: PRNGKeyArray | None) -> int | None:
    if key is None and isinstance(rows.X, SparseMatrix):
        return None
    if key is None and asked is not None and asked < len(rows.Y):
        raise ValueError("Mini-batches are drawn at random: pass a key, or batch_size=None.")
    return asked


def _as_batches(X: object, Y: object, sample_weight: object) -> Iterable[tuple]:
    if Y is not None:
        return [(X, Y, sample_weight)]
    if not isinstance(X, Iterable):
        raise ValueError("Without Y, X is an iterable of batches (X, Y).")
    return X


@backend.jax_step
def _step(
    objective: Objective,
    mixture: Mixture,
    state: object,
    batch: Rows,
    n_rows: Scalar,
    optimizer: Optimizer | None,
) -> tuple[Mixture, object, Float[Array, ""]]:
    batch = batch.weighted(batch.weight * n_rows / (batch.weight.sum() + 1e-30))
    mixture, state, loss = fitting.gradient_step(objective.loss, mixture, state, batch, optimizer)
    return mixture, state, -loss


@backend.jax_step
def _run(
    objective: Objective,
    mixture: Mixture,
    rows: Rows,
    optimizer: Optimizer | None,
    seed: Seed,
    steps: int,
    batch_size: int | None,
) -> tuple[Mixture, Float[Array, " steps"]]:
    given = objective.loss, mixture, None, rows, optimizer, seed, steps, batch_size
    mixture, _, losses = fitting.gradient_steps(*given)
    return mixture, -losses


@backend.jax_step
def refine_by_gradient(
    objective: Objective,
    mixture: Mixture,
    rows: Rows,
    validation: Float[Array, " n"],
    rounds: int | Array,
    optimizer: Optimizer,
    seed: Seed,
) -> Best:
    """Gradient steps on `rows`, kept where the log-likelihood under `validation` was best."""

    def score(mixture: Mixture) -> Float[Array, ""]:
        return fitting.weighted_sum(validation, e_step(mixture, rows)[1])

    def advance(mixture: Mixture, carry: tuple) -> tuple[Mixture, tuple, Array]:
        state, seed = carry
        given = objective.loss, mixture, state, rows, optimizer, seed, fitting.steps_per_round(rows)
        mixture, state, _ = fitting.gradient_steps(*given)
        return mixture, (state, backend.fold_in(seed)), score(mixture)

    carry = fitting.first_state(optimizer, mixture), seed
    return best_round(advance, mixture, carry, score(mixture), rounds, patience=3)
