"""Training an encoder together with the model on top of it."""

import os
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Bool, Float, Int, PRNGKeyArray, PyTree, Real

from .._backend import Array
from ..inference import log_prob
from ..models import Encoder, Model
from ._checkpoint import Checkpoint
from ._plan import (
    MicroBatch,
    Network,
    Plan,
    Pretrained,
    batches_of_epoch,
    lengths_of,
    micro_batches,
    optimizer_for,
    plan_for,
    trainable,
)

CHECKPOINT_SECONDS = 60.0
ROWS_TO_ENCODE_AT_ONCE = 256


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


class _Rows(NamedTuple):
    """All the data, on the host."""

    X: PyTree
    columns: Float[np.ndarray, "n c"]
    Y: Real[np.ndarray, "n d"]
    weight: Float[np.ndarray, " n"]
    held_out: Bool[np.ndarray, " n"]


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
    optimizer: optax.GradientTransformation | None = None,
    epochs: int | None = None,
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], object] | None = None,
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
        optimizer: Replaces the default, with its rates and schedule. It is given a `Network`.
        epochs: Replaces the default number of epochs, or the limit on them.
        mesh: Devices to split each batch over.
        checkpoint: A folder to save the state in, once a minute and at the end. The same call
            resumes from there, and gives the same result as if it had not been interrupted.
        progress: Called with the steps done and their total, at the start and after each step.
            With early stopping, the total grows whenever the held-out rows gain.
    """
    data = _checked(X, columns, Y, sample_weight, held_out)
    training_weight, lengths = data.weight * ~data.held_out, lengths_of(encoder, data.X)
    network = Network(encoder, head)
    plan = plan_for(encoder, int(np.count_nonzero(training_weight)), epochs)
    if optimizer is None:
        optimizer = optimizer_for(encoder, plan, lambda: _some_features(network, data, mesh))
    start, fixed = eqx.partition(network, trainable(network))
    state = _first_state(start, optimizer, plan)
    saved = None
    if checkpoint is not None:
        saved = Checkpoint(checkpoint, _identity(network, data, optimizer, state, plan, key))
        state = saved.restore(state)
    # Each step overwrites the last one's arrays, which must not be the caller's.
    own = _placed(jax.tree.map(jnp.copy, (state.weights, state.optimizer_state)), mesh)
    state, placed = state._replace(weights=own[0], optimizer_state=own[1]), _placed(fixed, mesh)

    def after_epoch(state: _State, epoch: int) -> _State:
        state.losses[epoch] = _held_out_loss(eqx.combine(state.weights, placed), data, key, mesh)
        is_best = epoch > 0 and state.losses.argmin() == epoch
        return state._replace(best=jax.tree.map(np.array, state.weights)) if is_best else state

    @lru_cache(maxsize=1)
    def batches(epoch: int) -> Int[np.ndarray, "steps batch_size"]:
        random = np.random.default_rng([epoch, *np.asarray(jax.random.key_data(key))])
        return batches_of_epoch(plan, training_weight, lengths, random)

    report, last_saved = progress or (lambda done, total: None), -np.inf
    report(int(state.step), plan.total_steps(state.losses))
    state = after_epoch(state, 0) if state.step == 0 else state
    while state.step < plan.total_steps(state.losses):
        epoch, place = divmod(int(state.step), plan.steps_per_epoch)
        rows = batches(epoch)[place]
        parts = micro_batches(encoder, data.X, rows, lengths, len(rows), mesh)
        state = _step(state, placed, optimizer, data, list(parts), key, mesh)
        state = after_epoch(state, epoch + 1) if place + 1 == plan.steps_per_epoch else state
        done, total = int(state.step), plan.total_steps(state.losses)
        if saved and (done == total or time.monotonic() - last_saved >= CHECKPOINT_SECONDS):
            saved.save(state)
            last_saved = time.monotonic()
        report(done, total)

    losses = state.losses[np.isfinite(state.losses)]
    best_epoch = int(losses.argmin())
    converged = isinstance(encoder, Pretrained) or len(losses) > best_epoch + plan.patience
    best = eqx.combine(jax.tree.map(jnp.asarray, state.best), fixed)
    return best, FineTuningInfo(losses, best_epoch, converged)


def encode(encoder: Encoder, X: PyTree, *, mesh: Mesh | None = None) -> Float[np.ndarray, "n m"]:
    """An encoder's output for any number of rows, without dropout, in batches of like length."""
    X, encoder = jax.tree.map(np.asarray, X), _placed(eqx.nn.inference_mode(encoder), mesh)
    lengths = lengths_of(encoder, X)
    n = len(lengths)
    most_rows = min(ROWS_TO_ENCODE_AT_ONCE, 1 << (n - 1).bit_length())
    parts = [
        (part.rows[part.counted], _encode(encoder, _placed(part.X, mesh, by_rows=True)))
        for part in micro_batches(encoder, X, np.arange(n), lengths, most_rows, mesh)
    ]
    order = np.concatenate([rows for rows, _ in parts]).argsort()
    return np.concatenate([np.asarray(features)[: len(rows)] for rows, features in parts])[order]


@eqx.filter_jit
def _encode(encoder: Encoder, X: PyTree) -> Float[Array, "n m"]:
    features = encoder(X, key=None)
    if features.ndim != 2 or len(features) != len(jax.tree.leaves(X)[0]):
        raise ValueError(f"An encoder gives a row of features for each row, not {features.shape}.")
    return features.astype(float)


def _step(
    state: _State,
    fixed: Network,
    optimizer: optax.GradientTransformation,
    data: _Rows,
    parts: list[MicroBatch],
    key: PRNGKeyArray,
    mesh: Mesh | None,
) -> _State:
    """One step on the mean loss of a batch, whose gradient is summed over its micro-batches."""
    total, batch_size = None, sum(part.counted.sum() for part in parts)
    for number, part in enumerate(parts):
        batch = part.X, data.columns[part.rows], data.Y[part.rows], part.counted / batch_size
        batch = batch if mesh is None else _placed(batch, mesh, by_rows=True)
        counters = np.array([state.step, number])
        gradient, log_probs = _gradient(state.weights, fixed, *batch, key, counters)
        total = gradient if total is None else _add(gradient, total)
        _require_finite(np.asarray(log_probs), part.rows)
    weights, optimizer_state = _update(total, state.weights, state.optimizer_state, optimizer)
    return state._replace(step=state.step + 1, weights=weights, optimizer_state=optimizer_state)


@eqx.filter_jit
@partial(jax.grad, has_aux=True)
def _gradient(
    weights: Network,
    fixed: Network,
    X: PyTree,
    columns: Float[Array, "n c"],
    Y: Real[Array, "n d"],
    row_weight: Float[Array, " n"],
    key: PRNGKeyArray,
    counters: Int[Array, " 2"],
) -> tuple[Float[Array, ""], Float[Array, " n"]]:
    """The gradient of the weighted loss, and each row's log-probability."""
    key = jax.random.fold_in(jax.random.fold_in(key, counters[0]), counters[1])
    (encoder, head), (for_encoder, for_head) = eqx.combine(weights, fixed), jax.random.split(key)
    log_probs = log_prob(head, jnp.hstack([encoder(X, key=for_encoder), columns]), Y, key=for_head)
    return -(row_weight * log_probs).sum(), log_probs


@eqx.filter_jit(donate="all-except-first")
def _add(gradient: Network, total: Network) -> Network:
    return jax.tree.map(jnp.add, gradient, total)


@eqx.filter_jit(donate="all-except-first")
def _update(
    gradient: PyTree,
    weights: PyTree,
    state: optax.OptState,
    optimizer: optax.GradientTransformation,
) -> tuple[Network, optax.OptState]:
    updates, state = optimizer.update(gradient, state, weights)
    return eqx.apply_updates(weights, updates), state


def _features(
    encoder: Encoder, data: _Rows, rows: Int[np.ndarray, " r"], mesh: Mesh | None
) -> Float[np.ndarray, "r m"]:
    encoded = encode(encoder, jax.tree.map(lambda leaf: leaf[rows], data.X), mesh=mesh)
    return np.hstack([encoded, data.columns[rows].astype(encoded.dtype)])


def _some_features(network: Network, data: _Rows, mesh: Mesh | None) -> Float[np.ndarray, "r m"]:
    """What the head's conditionals read at the start, at rows from all over the training set."""
    rows = np.flatnonzero(data.weight * ~data.held_out)
    features = _features(network.encoder, data, rows[:: max(len(rows) // 128, 1)], mesh)
    for feature_map in network.head.features:
        features = feature_map(jnp.asarray(features))
    return np.asarray(features)


def _held_out_loss(network: Network, data: _Rows, key: PRNGKeyArray, mesh: Mesh | None) -> float:
    rows = np.flatnonzero(data.weight * data.held_out)
    features = _features(network.encoder, data, rows, mesh)
    log_probs = np.asarray(log_prob(network.head, features, data.Y[rows], key=key, mesh=mesh))
    _require_finite(log_probs, rows)
    return -float(np.average(log_probs, weights=data.weight[rows]))


def _require_finite(log_probs: Float[np.ndarray, " r"], rows: Int[np.ndarray, " r"]) -> None:
    if np.isneginf(log_probs).any():
        raise ValueError(
            f"The labels of row {rows[np.isneginf(log_probs)][0]} have probability 0. Correct "
            "them if they break a rule, and otherwise give optimizer= a lower rate."
        )
    if np.isnan(log_probs).any():
        raise ValueError(
            f"Training the encoder gave NaN at row {rows[np.isnan(log_probs)][0]}. Look for NaN "
            "or infinity in that row of X, and if it has none give optimizer= a lower rate."
        )


def _first_state(start: PyTree, optimizer: optax.GradientTransformation, plan: Plan) -> _State:
    start = jax.tree.map(jnp.asarray, start)
    losses = np.full(plan.epochs + 1, np.inf)
    return _State(np.int64(0), start, optimizer.init(start), start, losses)


def _identity(
    network: Network,
    data: _Rows,
    optimizer: optax.GradientTransformation,
    first: _State,
    plan: Plan,
    key: PRNGKeyArray,
) -> dict[str, PyTree]:
    """All that decides the result of a fit, beyond rounding and the draws of dropout."""
    # An optimiser's settings are hidden in its functions, but show in the program that they make.
    update = jax.jit(optimizer.update).lower(first.weights, first.optimizer_state, first.weights)
    return {
        "data": data,
        "encoder": network.encoder,
        "starting head": network.head,
        "optimizer": (update.as_text(), first.optimizer_state),
        "number of steps": plan,
        "random seed": key,
    }


def _placed(tree: PyTree, mesh: Mesh | None, *, by_rows: bool = False) -> PyTree:
    """The arrays on each of a mesh's devices: all of them, or that device's share of the rows."""
    sharding = None
    if mesh is not None:
        flat = Mesh(mesh.devices.ravel(), ("rows",), (AxisType.Auto,))
        sharding = NamedSharding(flat, PartitionSpec("rows") if by_rows else PartitionSpec())
    arrays, rest = eqx.partition(tree, eqx.is_array)
    return eqx.combine(jax.device_put(arrays, sharding), rest)


def _checked(
    X: PyTree,
    columns: Float[np.ndarray, "n c"] | None,
    Y: Real[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"] | None,
    held_out: Bool[np.ndarray, " n"],
) -> _Rows:
    X, Y, held_out = jax.tree.map(np.asarray, X), np.asarray(Y, np.float32), np.asarray(held_out)
    n = len(Y)
    columns = np.zeros((n, 0)) if columns is None else np.asarray(columns, float)
    weight = np.ones(n) if weight is None else np.asarray(weight, float)
    if {leaf.shape[:1] for leaf in jax.tree.leaves(X)} != {(n,)}:
        raise ValueError(f"X is an array, or a tuple or dict of them, with the {n} rows of Y.")
    if Y.ndim != 2 or not (np.isin(Y, (0, 1)) | np.isnan(Y)).all():
        raise ValueError("Y is a matrix of 0, 1 and NaN.")
    if columns.ndim != 2 or len(columns) != n or not np.isfinite(columns).all():
        raise ValueError(f"columns is a matrix of {n} rows, with no NaN or infinity.")
    if weight.shape != (n,) or not (np.isfinite(weight) & (weight >= 0)).all():
        raise ValueError(f"sample_weight is a finite number from 0 up for each of the {n} rows.")
    if held_out.shape != (n,) or held_out.dtype != bool:
        raise ValueError(f"held_out is True or False for each of the {n} rows.")
    # With no known label a row's likelihood is 1, whatever the weights.
    weight = weight * ~np.isnan(Y).all(1)
    if not (weight[held_out].any() and weight[~held_out].any()):
        raise ValueError(
            "Training an encoder needs rows to train on and rows to hold out, each with a known "
            "label and a weight above 0."
        )
    # Sums over unknown labels are costly, and are not compiled for labels that are whole numbers.
    labels = Y if np.isnan(Y[weight > 0]).any() else np.nan_to_num(Y).astype(np.int8)
    return _Rows(X, columns, labels, weight, held_out)
