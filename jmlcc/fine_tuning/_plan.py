"""What an encoder may declare, and the batches and epochs that follow from it.

An encoder is an Equinox module that is called as `encoder(X, key=key)`. It may also be any of
`Pretrained`, `PartlyFrozen`, `Padded` and `Windowed`, just by having their attributes.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol, runtime_checkable

import equinox as eqx
import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

from .._backend import is_cpu
from ..models import Encoder, Mixture, Model

TOKENS_AT_ONCE_ON_CPU = 1024
TOKENS_AT_ONCE = 8192
"""For each device. This bounds the memory that a gradient takes, however long the rows are."""


@runtime_checkable
class Pretrained(Protocol):
    """An encoder whose weights are good already, and need only a few gentle epochs."""

    @property
    def fine_tuning_rate(self) -> float:
        """The peak learning rate that suits it."""
        ...


@runtime_checkable
class PartlyFrozen(Protocol):
    """An encoder with arrays that are not to be trained."""

    def frozen(self) -> PyTree:
        """Those arrays, or the modules that hold them."""
        ...


@runtime_checkable
class Padded(Protocol):
    """An encoder of sequences that are padded at the end, which is quicker with less padding."""

    def lengths(self, X: PyTree) -> Int[np.ndarray, " n"]:
        """The length that each row may be trimmed to. Every distinct length is compiled."""
        ...

    def trim(self, X: PyTree, length: int) -> PyTree:
        """The same rows at this length, which none of them exceeds."""
        ...


@runtime_checkable
class Windowed(Protocol):
    """An encoder that reads a long row in several windows."""

    def pool_windows(
        self, embeddings: Float[ArrayLike, "w m"], texts: Int[ArrayLike, " w"], n: int
    ) -> Float[Array, "n m"]:
        """The features of `n` rows. `texts` has each window's row, or `n` if it is padding."""
        ...


class Network(NamedTuple):
    """An encoder, of rows or of a graph, and the model of the labels that reads its output."""

    encoder: PyTree
    head: Model


class TrainingPlan(NamedTuple):
    """How long to train. It ends early after `patience` epochs with no gain on held-out rows."""

    batch_size: int
    steps_per_epoch: int
    epochs: int
    patience: int

    def total_steps(self, losses: Float[np.ndarray, " epochs+1"]) -> int:
        """The steps that training takes, unless a later epoch betters these held-out losses."""
        return self.steps_per_epoch * min(self.epochs, int(losses.argmin()) + self.patience)


def plan_for(encoder: Encoder, n: int, epochs: int | None) -> TrainingPlan:
    """The plan for `n` training rows."""
    if epochs is not None and not (isinstance(epochs, int | np.integer) and epochs >= 1):
        raise ValueError(f"epochs is a whole number from 1 up, not {epochs!r}.")
    if not isinstance(encoder, Pretrained):
        # Few rows are passed over several times in an epoch, and very many only in part.
        steps = min(max(n // 64, 50), 1000)
        return TrainingPlan(batch_size=64, steps_per_epoch=steps, epochs=epochs or 200, patience=6)
    epochs = epochs or min(max(round(4 * math.pow(4000 / n, 0.3)), 2), 10)
    return TrainingPlan(
        batch_size=32, steps_per_epoch=math.ceil(n / 32), epochs=epochs, patience=epochs
    )


def trainable(network: Network) -> PyTree[bool]:
    """True at the floats of the encoder, the conditionals and the gate, unless they are frozen."""
    encoder, head = network
    parts = (head.experts.conditional, head.gate) if isinstance(head, Mixture) else head.conditional
    frozen = encoder.frozen() if isinstance(encoder, PartlyFrozen) else ()
    chosen = set(map(id, jax.tree.leaves((encoder, parts)))) - set(map(id, jax.tree.leaves(frozen)))
    return jax.tree.map(lambda leaf: eqx.is_inexact_array(leaf) and id(leaf) in chosen, network)


def lengths_of(encoder: Encoder, X: PyTree) -> Int[np.ndarray, " n"]:
    """Each row's length, which is 1 for an encoder that is not `Padded`."""
    if isinstance(encoder, Padded):
        return np.asarray(encoder.lengths(X))
    return np.ones(len(jax.tree.leaves(X)[0]), int)


def batches_of_epoch(
    plan: TrainingPlan,
    weight: Float[np.ndarray, " n"],
    lengths: Int[np.ndarray, " n"],
    random: np.random.Generator,
) -> Int[np.ndarray, "steps batch_size"]:
    """The rows of each step: batches of like length, in a random order.

    Rows are drawn by systematic sampling, so each comes as often as its share of the weight says,
    rounded up or down. With equal weights, that is one pass over them.
    """
    count = plan.steps_per_epoch * plan.batch_size
    shuffled = random.permutation(np.flatnonzero(weight))
    below = np.cumsum(weight[shuffled])
    lots = (random.random() + np.arange(count)) / count * below[-1]
    drawn = random.permutation(shuffled[np.searchsorted(below[:-1], lots, side="right")])
    by_length = drawn[np.argsort(lengths[drawn], kind="stable")]
    return random.permutation(by_length.reshape(plan.steps_per_epoch, plan.batch_size))


class MicroBatch(NamedTuple):
    """Rows that go through an encoder at once. Those not `counted` only fill up its shape."""

    rows: Int[np.ndarray, " size"]
    counted: Bool[np.ndarray, " size"]
    X: PyTree


def micro_batches(
    encoder: Encoder,
    X: PyTree,
    rows: Int[np.ndarray, " r"],
    lengths: Int[np.ndarray, " n"],
    most_rows: int,
    mesh: Mesh | None,
) -> Iterator[MicroBatch]:
    """`rows` in parts that fit in memory, the longest first. Each length has one shape."""
    at_once = TOKENS_AT_ONCE_ON_CPU if is_cpu() else TOKENS_AT_ONCE
    n_devices = 1 if mesh is None else mesh.size
    left = rows[np.argsort(-lengths[rows], kind="stable")]
    while len(left):
        length = int(lengths[left[0]])
        # Halving makes parts that divide a batch evenly.
        size = math.ceil(most_rows / n_devices)
        while size > 1 and size * length > at_once:
            size = math.ceil(size / 2)
        size *= n_devices
        part = np.resize(left[:size], size)
        inputs = jax.tree.map(lambda leaf, part=part: leaf[part], X)
        inputs = encoder.trim(inputs, length) if isinstance(encoder, Padded) else inputs
        yield MicroBatch(part, np.arange(size) < len(left), inputs)
        left = left[size:]
