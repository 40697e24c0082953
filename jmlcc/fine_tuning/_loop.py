"""Training an encoder together with the model on top of it."""

import os
import time
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, NoReturn

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree, Real

from ..inference import log_prob
from ..models import Encoder, Model
from ._checkpoint import Checkpoint
from ._examples import LabelledInputs, labelled_inputs, placed
from ._gradients import Batch, loss_and_gradient, require_finite
from ._plan import (
    Network,
    Pretrained,
    TrainingPlan,
    batches_of_epoch,
    lengths_of,
    plan_for,
    trainable,
)
from ._rates import optimizer_for

CHECKPOINT_SECONDS = 60.0


class FineTuningInfo(NamedTuple):
    """How training went.

    Attributes:
        losses: The held-out rows' mean of `−ln P(y | x)`, at the start and after each epoch.
        best_epoch: The place of the least of them, whose weights were kept. 0 is the start.
        converged: False if an encoder that is not pretrained was still gaining at the end.
    """

    losses: Float[np.ndarray, " epochs+1"]
    best_epoch: int
    converged: bool


class _State(NamedTuple):
    """All that changes in training, and so all that a checkpoint holds.

    `weights` and `best` are the trainable arrays of a `Network`. `losses` is infinite for the
    epochs that are still to come.
    """

    step: np.integer
    weights: Network
    optimizer_state: optax.OptState
    best: Network
    losses: Float[np.ndarray, " epochs+1"]


def fine_tune(
    encoder: Encoder,
    head: Model,
    X: PyTree,
    Y: Real[np.ndarray, "n d"],
    *,
    held_out: Bool[np.ndarray, " n"],
    key: PRNGKeyArray,
    sample_weight: Float[np.ndarray, " n"] | None = None,
    columns: Float[np.ndarray, "n c"] | None = None,
    n_windows: Int[np.ndarray, " n"] | None = None,
    optimizer: optax.GradientTransformation | None = None,
    epochs: int | None = None,
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> tuple[Network, FineTuningInfo]:
    """Maximise `Σ weight · ln P(y | encoder(x), columns)` by gradient steps on both parts.

    They come back as they were after the epoch at which the held-out rows were likeliest. There
    is no penalty: early stopping and dropout take its place.

    A `Pretrained` encoder gets a few epochs of Adam, with warm-up and cosine decay. Any other
    gets Adam at a constant rate, until the held-out rows stop gaining.

    Args:
        encoder: An Equinox module that is called as `encoder(X, key=key)`.
        head: The expert or mixture to start from. Its structures and feature maps stay as they are.
        X: The encoder's input: a pytree of arrays with a leading axis of rows.
        Y: The labels. Those that are NaN are summed out.
        held_out: True for the rows that choose the epoch. No step is taken on them.
        key: Decides the batches and the dropout.
        sample_weight: Rows are drawn in proportion to it.
        columns: Further features of about unit scale, which follow the encoder's output.
        n_windows: For a `Windowed` encoder, how many rows of `X` in turn make up each row of `Y`.
        optimizer: Replaces the default, with its rates and schedule. It is given a `Network`,
            and the batch's loss as `value`.
        epochs: Replaces the default number of epochs, or the limit on them.
        mesh: Devices to split each batch over.
        checkpoint: A folder to save the state in, once a minute and at the end. The same call
            resumes from there, and gives the same result as if it had not been interrupted.
        progress: Called with the steps done and their total, at the start and after each step.
            With early stopping, the total grows whenever the held-out rows gain.
    """
    data = labelled_inputs(X, n_windows, columns, Y, sample_weight, held_out)
    training_weight = data.weight * ~data.held_out
    lengths = lengths_of(encoder, data.X)
    row_lengths = np.add.reduceat(lengths, np.cumsum(data.n_windows) - data.n_windows)
    network = Network(encoder, head)
    plan = plan_for(encoder, int(np.count_nonzero(training_weight)), epochs)
    if optimizer is None:
        optimizer = optimizer_for(network, plan, lambda: _some_features(network, data, mesh))

    @lru_cache(maxsize=1)
    def batches(epoch: int) -> Int[np.ndarray, "steps batch_size"]:
        random = np.random.default_rng([epoch, *np.asarray(jax.random.key_data(key))])
        return batches_of_epoch(plan, training_weight, row_lengths, random)

    def at_step(weights: Network, fixed: Network, step: np.integer) -> tuple[float, Network]:
        epoch, place = divmod(int(step), plan.steps_per_epoch)
        batch = Batch(data, lengths, batches(epoch)[place], key, step, mesh)
        return loss_and_gradient(weights, fixed, batch)

    objective = TrainingObjective(
        data, at_step, lambda network: _held_out_loss(network, data, key, mesh)
    )
    return train(
        network,
        trainable(network),
        objective,
        plan,
        key=key,
        optimizer=optimizer,
        mesh=mesh,
        checkpoint=checkpoint,
        progress=progress,
    )


class TrainingObjective(NamedTuple):
    """What a network is trained for.

    Attributes:
        data: All that the two functions read, by which a checkpoint knows its fit.
        loss_and_gradient: From the trained arrays, the others, and the number of the step.
    """

    data: PyTree
    loss_and_gradient: Callable[[Network, Network, np.integer], tuple[float, Network]]
    held_out_loss: Callable[[Network], float]


def train(
    network: Network,
    is_trained: PyTree[bool],
    objective: TrainingObjective,
    plan: TrainingPlan,
    *,
    key: PRNGKeyArray,
    optimizer: optax.GradientTransformation,
    mesh: Mesh | None,
    checkpoint: str | os.PathLike[str] | None,
    progress: Callable[[int, int], None] | None,
) -> tuple[Network, FineTuningInfo]:
    """The network after its best epoch. `fine_tune` describes the keyword arguments."""
    start, fixed = eqx.partition(network, is_trained)
    state = _first_state(start, optimizer, plan)
    saved = None
    if checkpoint is not None:
        identity = _identity(network, objective.data, optimizer, state, plan, key)
        saved = Checkpoint(checkpoint, identity)
        state = saved.restore(state)
    # Each step overwrites the last one's arrays, which must not be the caller's.
    state = state._replace(
        weights=placed(jax.tree.map(jnp.copy, state.weights), mesh),
        optimizer_state=placed(jax.tree.map(jnp.copy, state.optimizer_state), mesh),
    )
    placed_fixed = placed(fixed, mesh)

    def after_epoch(state: _State, epoch: int) -> _State:
        current = eqx.combine(state.weights, placed_fixed)
        state.losses[epoch] = objective.held_out_loss(current)
        is_best = epoch > 0 and state.losses.argmin() == epoch
        return state._replace(best=jax.tree.map(np.array, state.weights)) if is_best else state

    report = progress or (lambda done, total: None)
    report(int(state.step), plan.total_steps(state.losses))
    if state.step == 0:
        state = after_epoch(state, 0)
    last_saved = -np.inf
    while state.step < plan.total_steps(state.losses):
        epoch, place = divmod(int(state.step), plan.steps_per_epoch)
        state = _step(state, placed_fixed, optimizer, objective)
        if place + 1 == plan.steps_per_epoch:
            state = after_epoch(state, epoch + 1)
        total = plan.total_steps(state.losses)
        if saved and (state.step == total or time.monotonic() - last_saved >= CHECKPOINT_SECONDS):
            saved.save(state)
            last_saved = time.monotonic()
        report(int(state.step), total)

    losses = state.losses[np.isfinite(state.losses)]
    best_epoch = int(losses.argmin())
    converged = isinstance(network.encoder, Pretrained) or len(losses) > best_epoch + plan.patience
    best = eqx.combine(jax.tree.map(jnp.asarray, state.best), fixed)
    return best, FineTuningInfo(losses, best_epoch, converged)


def _step(
    state: _State,
    fixed: Network,
    optimizer: optax.GradientTransformation,
    objective: TrainingObjective,
) -> _State:
    loss, gradient = objective.loss_and_gradient(state.weights, fixed, state.step)
    weights, optimizer_state = _update(
        (np.array(loss), gradient), state.weights, state.optimizer_state, optimizer
    )
    return state._replace(step=state.step + 1, weights=weights, optimizer_state=optimizer_state)


@eqx.filter_jit(donate="all-except-first")
def _update(
    at_batch: tuple[Float[Array | np.ndarray, ""], PyTree],
    weights: PyTree,
    state: optax.OptState,
    optimizer: optax.GradientTransformation,
) -> tuple[Network, optax.OptState]:
    loss, gradient = at_batch
    updates, state = optax.with_extra_args_support(optimizer).update(
        gradient, state, weights, value=loss, grad=gradient, value_fn=_refuse_line_search
    )
    return eqx.apply_updates(weights, updates), state


def _refuse_line_search(weights: Network, **options: PyTree) -> NoReturn:
    raise ValueError(
        "This optimizer searches along a line, and an encoder gets one loss and one gradient from "
        "each batch. Choose another, or leave out its line search."
    )


def _some_features(
    network: Network, data: LabelledInputs, mesh: Mesh | None
) -> Float[np.ndarray, "r m"]:
    """What the head's conditionals read at the start, at rows from all over the training set."""
    rows = np.flatnonzero(data.weight * ~data.held_out)
    features = data.features(network.encoder, rows[:: max(len(rows) // 128, 1)], mesh)
    for feature_map in network.head.features:
        features = feature_map(jnp.asarray(features))
    return np.asarray(features)


def _held_out_loss(
    network: Network, data: LabelledInputs, key: PRNGKeyArray, mesh: Mesh | None
) -> float:
    rows = np.flatnonzero(data.weight * data.held_out)
    features = data.features(network.encoder, rows, mesh)
    log_probs = np.asarray(log_prob(network.head, features, data.Y[rows], key=key, mesh=mesh))
    require_finite(log_probs, rows)
    return -float(np.average(log_probs, weights=data.weight[rows]))


def _first_state(
    start: PyTree, optimizer: optax.GradientTransformation, plan: TrainingPlan
) -> _State:
    start = jax.tree.map(jnp.asarray, start)
    losses = np.full(plan.epochs + 1, np.inf)
    optimizer_state = jax.tree.map(jnp.asarray, optimizer.init(start))
    return _State(np.int64(0), start, optimizer_state, start, losses)


def _identity(
    network: Network,
    data: PyTree,
    optimizer: optax.GradientTransformation,
    first: _State,
    plan: TrainingPlan,
    key: PRNGKeyArray,
) -> dict[str, PyTree]:
    """All that decides the result of a fit, beyond rounding and the draws of dropout."""
    # An optimiser's settings are hidden in its functions, but show in the program that they make.
    at_batch = np.zeros(()), first.weights
    update = jax.jit(_update, static_argnums=3).lower(
        at_batch, first.weights, first.optimizer_state, optimizer
    )
    return {
        "data": data,
        "encoder": network.encoder,
        "starting head": network.head,
        "optimizer": (update.as_text(), first.optimizer_state),
        "number of steps": plan,
        "random seed": key,
    }
