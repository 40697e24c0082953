"""The mean loss of a batch and its gradient, in parts that fit in memory."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int, PRNGKeyArray, PyTree, Real

from .._backend import Array
from ..inference import log_prob
from ._examples import LabelledInputs, placed
from ._plan import MicroBatch, Network, Windowed, micro_batches


class Batch(NamedTuple):
    """The rows of one step, and what it takes to encode them.

    Attributes:
        lengths: The length of each window of all the data.
        step: The number of the step, which decides the dropout together with the `key`.
    """

    data: LabelledInputs
    lengths: Int[np.ndarray, " windows"]
    rows: Int[np.ndarray, " r"]
    key: PRNGKeyArray
    step: np.integer
    mesh: Mesh | None

    def parts(self, network: Network, windows: Int[np.ndarray, " w"]) -> Iterator[MicroBatch]:
        size = len(self.rows)
        return micro_batches(network.encoder, self.data.X, windows, self.lengths, size, self.mesh)

    def sharded(self, arrays: PyTree) -> PyTree:
        return arrays if self.mesh is None else placed(arrays, self.mesh, by_rows=True)


def loss_and_gradient(weights: Network, fixed: Network, batch: Batch) -> tuple[float, Network]:
    """Of the mean of `−ln P(y | x)` over a batch, by the trainable `weights`."""
    is_long = batch.data.n_windows[batch.rows] > 1
    terms = [_of_short_rows(weights, fixed, batch, batch.rows[~is_long])]
    if is_long.any():
        terms.append(_of_long_rows(weights, fixed, batch, batch.rows[is_long]))
    total_loss = 0.0
    total_gradient = None
    for each in terms:
        for loss, gradient in each:
            total_loss += loss
            total_gradient = gradient if total_gradient is None else _add(gradient, total_gradient)
    assert total_gradient is not None
    return total_loss, total_gradient


def _of_short_rows(
    weights: Network, fixed: Network, batch: Batch, rows: Int[np.ndarray, " r"]
) -> Iterator[tuple[float, Network]]:
    """The terms of rows that are one window each, which go through the whole network at once."""
    data = batch.data
    row_ends = np.cumsum(data.n_windows)
    for number, part in enumerate(batch.parts(fixed, data.windows_of(rows))):
        part_rows = np.searchsorted(row_ends, part.rows, side="right")
        row_weight = part.counted / len(batch.rows)
        by_row = batch.sharded((data.columns[part_rows], data.Y[part_rows], row_weight))
        counters = np.array([batch.step, number])
        X = batch.sharded(part.X)
        gradient, log_probs = _gradient(weights, fixed, X, by_row, batch.key, counters)
        require_finite(np.asarray(log_probs), part_rows)
        yield -float(row_weight @ np.asarray(log_probs)), gradient


def _of_long_rows(
    weights: Network, fixed: Network, batch: Batch, rows: Int[np.ndarray, " r"]
) -> Iterator[tuple[float, Network]]:
    """The terms of rows of several windows, by gradient caching.

    The windows are encoded once for the loss, and again, with the same dropout, to carry its
    gradient back. So the memory is that of one micro-batch, however long a row is.
    """
    data = batch.data
    size = len(batch.rows)
    windows = data.windows_of(rows)
    # Micro-batches take the longest windows first, and so keep this order.
    order = np.argsort(-batch.lengths[windows], kind="stable")
    parts = list(batch.parts(fixed, windows[order]))
    # The numbers below `size` belong to the parts of short rows.
    counters = [np.array([batch.step, size + 1 + number]) for number in range(len(parts))]
    outputs = []
    for part, counter in zip(parts, counters, strict=True):
        output = _forward(weights, fixed, batch.sharded(part.X), batch.key, counter)
        outputs.append(np.asarray(output)[part.counted])

    # Padding gives every batch one shape. Its windows belong to no row, and its rows weigh nothing.
    padding = size * data.n_windows.max() - len(windows)
    embeddings = np.pad(np.concatenate(outputs), [(0, padding), (0, 0)])
    owners = np.repeat(np.arange(len(rows)), data.n_windows[rows])[order]
    owners = np.pad(owners, (0, padding), constant_values=size)
    padded_rows = np.resize(rows, size)
    row_weight = (np.arange(size) < len(rows)) / size
    by_row = data.columns[padded_rows], data.Y[padded_rows], row_weight
    (gradient, by_embedding), log_probs = _gradient_above_windows(
        weights, embeddings, owners, fixed, by_row, batch.key, np.array([batch.step, size])
    )
    log_probs = np.asarray(log_probs)[: len(rows)]
    require_finite(log_probs, rows)
    yield -float(log_probs.sum()) / size, gradient

    left = np.asarray(by_embedding)
    for part, counter in zip(parts, counters, strict=True):
        count = part.counted.sum()
        by_output = np.pad(left[:count], [(0, len(part.rows) - count), (0, 0)])
        X, by_output = batch.sharded((part.X, by_output))
        yield 0.0, _backward(weights, fixed, X, by_output, batch.key, counter)
        left = left[count:]


_ByRow = tuple[Float[Array, "n c"], Real[Array, "n d"], Float[Array, " n"]]
"""The further columns, the labels and the weight of each row."""


def _keys(key: PRNGKeyArray, counters: Int[Array, " 2"]) -> PRNGKeyArray:
    """One for the encoder and one for the head, in one part of one step."""
    return jax.random.split(jax.random.fold_in(jax.random.fold_in(key, counters[0]), counters[1]))


def _loss(
    network: Network, features: Float[Array, "n m"], by_row: _ByRow, key: PRNGKeyArray
) -> tuple[Float[Array, ""], Float[Array, " n"]]:
    """The weighted loss, and each row's log-probability."""
    columns, Y, row_weight = by_row
    log_probs = log_prob(network.head, jnp.hstack([features, columns]), Y, key=key)
    return -(row_weight * log_probs).sum(), log_probs


@eqx.filter_jit
@partial(jax.grad, has_aux=True)
def _gradient(
    weights: Network,
    fixed: Network,
    X: PyTree,
    by_row: _ByRow,
    key: PRNGKeyArray,
    counters: Int[Array, " 2"],
) -> tuple[Float[Array, ""], Float[Array, " n"]]:
    network = eqx.combine(weights, fixed)
    for_encoder, for_head = _keys(key, counters)
    return _loss(network, network.encoder(X, key=for_encoder), by_row, for_head)


@eqx.filter_jit
def _forward(
    weights: Network, fixed: Network, X: PyTree, key: PRNGKeyArray, counters: Int[Array, " 2"]
) -> Float[Array, "w m"]:
    return eqx.combine(weights, fixed).encoder(X, key=_keys(key, counters)[0])


@eqx.filter_jit
@partial(jax.grad, argnums=(0, 1), has_aux=True)
def _gradient_above_windows(
    weights: Network,
    embeddings: Float[Array, "w m"],
    owners: Int[Array, " w"],
    fixed: Network,
    by_row: _ByRow,
    key: PRNGKeyArray,
    counters: Int[Array, " 2"],
) -> tuple[Float[Array, ""], Float[Array, " n"]]:
    network = eqx.combine(weights, fixed)
    assert isinstance(network.encoder, Windowed)
    features = network.encoder.pool_windows(embeddings, owners, len(by_row[0]))
    return _loss(network, features, by_row, _keys(key, counters)[1])


@eqx.filter_jit
@jax.grad
def _backward(
    weights: Network,
    fixed: Network,
    X: PyTree,
    by_output: Float[Array, "w m"],
    key: PRNGKeyArray,
    counters: Int[Array, " 2"],
) -> Float[Array, ""]:
    """The chain rule, from the loss's gradient by the encoder's output to that by its weights."""
    return (by_output * _forward(weights, fixed, X, key, counters)).sum()


@eqx.filter_jit(donate="all-except-first")
def _add(gradient: Network, total: Network) -> Network:
    return jax.tree.map(jnp.add, gradient, total)


def require_finite(log_probs: Float[np.ndarray, " r"], rows: Int[np.ndarray, " r"]) -> None:
    """Refuse to train on, if one of these rows has no probability."""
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
