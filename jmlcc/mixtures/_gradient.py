"""Fitting any model directly, in mini-batches, with any optax optimiser."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, PRNGKeyArray, PyTree
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import fitting, models
from .._backend import Array, ArrayOrSparse, Features, Scalar, Seed, SparseMatrix
from ..fitting import Optimizer, Rows
from ..models import Mixture, Model
from ._em import e_step
from ._empty_set import refitted_like
from ._objective import Objective, rows_for, start_of_a_refit
from ._rounds import Iterate

MiniBatch = tuple[Features, ArrayOrSparse] | tuple[Features, ArrayOrSparse, ArrayLike]


class GradientInfo(NamedTuple):
    """`objective` is the penalised log-likelihood before each step, estimated from its batch."""

    objective: Float[Array, " steps"]


def fit_gradient(
    model: Model,
    X: Features | Iterable[MiniBatch],
    Y: ArrayOrSparse | None = None,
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
    if Y is None and n_rows is None:
        raise ValueError("With an iterable of batches, say how many rows there are: n_rows=.")
    batches = _batches(X if Y is None else [(X, Y, sample_weight)])
    if (first := next(batches, None)) is None:
        raise ValueError("The iterable gave no batches. Has it been used up already?")
    is_streamed = Y is None

    # An iterator is no pytree, so the later batches have no say in the choice of backend.
    @backend.entry
    def fit(
        X: Features, Y: ArrayOrSparse, sample_weight: ArrayLike | None, others: PyTree
    ) -> tuple[Model, GradientInfo]:
        rows = rows_for(model, X, Y, sample_weight, mesh=mesh)
        mixture, objective = start_of_a_refit(model, rows, penalty, label_penalty, gate_penalty)
        if not is_streamed:
            seed = backend.fold_in(0) if key is None else backend.seed_of(key)
            size = _batch_size(rows, batch_size, key)
            mixture, _, values = take_steps(
                objective, mixture, None, rows, optimizer, seed, steps, size
            )
            mixture = refitted_like(model, mixture, rows)
        else:
            prepared = (rows_for(model, *batch, mesh=mesh) for batch in batches)
            every = itertools.chain([rows], prepared)
            mixture, values = _stream(objective, mixture, every, np.float32(n_rows), optimizer)
            # One batch is too few rows to refit the empty set's weight, so that stays.
            kept = models.as_mixture(model).experts.empty_set_weight
            mixture = models.with_empty_set_weight(mixture, kept)
        fitted = mixture if isinstance(model, Mixture) else backend.device_get(mixture).expert(0)
        fitted = dataclasses.replace(fitted, features=model.features, seen=model.seen)
        return fitted, GradientInfo(values)

    return fit(*first, others=(model, penalty, label_penalty, gate_penalty, key, mesh))


def _batches(given: PyTree) -> Iterator[tuple[Features, ArrayOrSparse, ArrayLike | None]]:
    """Each of a user's batches, with its weights or None."""
    if not isinstance(given, Iterable):
        raise ValueError("Without Y, X is an iterable of batches (X, Y).")
    for X, Y, *weights in given:
        yield X, Y, next(iter(weights), None)


def _batch_size(rows: Rows, asked: int | None, key: PRNGKeyArray | None) -> int | None:
    if key is None and isinstance(rows.X, SparseMatrix):
        return None
    if key is None and asked is not None and asked < len(rows.Y):
        raise ValueError("Mini-batches are drawn at random: pass a key, or batch_size=None.")
    return asked


def _stream(
    objective: Objective,
    mixture: Mixture,
    batches: Iterable[Rows],
    n_rows: Scalar,
    optimizer: Optimizer | None,
) -> tuple[Mixture, Float[Array, " steps"]]:
    """One step on each batch, whose weights are scaled so that it stands for `n_rows`."""
    state = None
    values = []
    seed = backend.fold_in(0)
    for batch in batches:
        batch = _scaled_to(batch, n_rows)
        mixture, state, value = take_steps(
            objective, mixture, state, batch, optimizer, seed, 1, None
        )
        # Waiting for the step keeps batches from piling up in memory ahead of the device.
        values.append(np.asarray(value))
    return mixture, np.concatenate(values)


@backend.step
def _scaled_to(batch: Rows, n_rows: Scalar) -> Rows:
    return batch.weighted(batch.weight * n_rows / (batch.weight.sum() + 1e-30))


@backend.jax_step
def take_steps(
    objective: Objective,
    mixture: Mixture,
    state: PyTree,
    rows: Rows,
    optimizer: Optimizer | None,
    seed: Seed,
    steps: int,
    batch_size: int | None = fitting.BATCH_SIZE,
) -> tuple[Mixture, PyTree, Float[Array, " steps"]]:
    """The mixture after so many steps, the optimiser's state, and the objective before each."""

    def loss(mixture: Mixture, batch: Rows) -> Float[Array, ""]:
        return -objective.value(mixture, batch, e_step(mixture, batch)[1])

    mixture, state, losses = fitting.gradient_steps(
        loss, mixture, state, rows, optimizer, seed, steps, batch_size
    )
    return mixture, state, -losses


def gradient_round(
    objective: Objective,
    rows: Rows,
    optimizer: Optimizer,
    score: Callable[[Mixture, Array], Array],
    last: Iterate,
) -> Iterate:
    """As `em_round`, by gradient steps. It carries the optimiser's state and a seed."""
    state, seed = last.carry
    steps = fitting.steps_per_round(rows)
    mixture, state, _ = take_steps(objective, last.mixture, state, rows, optimizer, seed, steps)
    log_probs = e_step(mixture, rows)[1]
    return Iterate(mixture, score(mixture, log_probs), (state, backend.fold_in(seed)))
