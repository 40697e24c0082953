"""Training an encoder together with the model on top of it."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Array, Float, PyTree

from ..inference import log_prob
from ..models import Encoded, Encoder, Model, rows_at
from ..solvers import Seed, compiled, key_of, scramble, to_device

ADAM = optax.adam(3e-3)
BATCH_SIZE = 64
STEPS_PER_ROUND = 50
MAX_ROUNDS, PATIENCE = 200, 6


def train_end_to_end(
    encoder: Encoder,
    head: Model,
    X: PyTree,
    Y: Float[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"],
    held_out: Float[np.ndarray, " n"],
    optimizer: Any,
    seed: Seed,
) -> tuple[Encoder, Model, bool]:
    """Both as they were when the `held_out` rows were likeliest, and whether those stopped gaining.

    A round is a pass over the other rows, in batches that are drawn by weight. There is no
    penalty: early stopping, dropout and an optimiser's weight decay take its place.
    """
    optimizer, random = optimizer or ADAM, np.random.default_rng(seed)
    judged, chances = np.flatnonzero(held_out), weight * (1 - held_out)
    steps = min(max(STEPS_PER_ROUND, len(Y) // BATCH_SIZE), 20 * STEPS_PER_ROUND)
    # Sums over unknown labels are costly, so they are compiled only if there are any.
    labels: Any = Y if np.isnan(Y).any() else Y.astype(np.int8)
    truth: Any = Y[judged]

    def score(encoder: Encoder, head: Model) -> float:
        log_probs = log_prob(head, Encoded(encoder)(rows_at(X, judged)), truth)
        return float(weight[judged] @ np.asarray(log_probs))

    parts: Any = encoder, to_device(dataclasses.replace(head, seen=None))
    state = optimizer.init(eqx.filter(parts, eqx.is_inexact_array))
    best, most, idle = parts, score(*parts), 0
    for number in range(MAX_ROUNDS):
        batches = random.choice(len(Y), (steps, BATCH_SIZE), p=chances / chances.sum())
        for step, rows in enumerate(batches):
            batch = rows_at(X, rows), labels[rows], scramble(seed, number, step)
            parts, state = _step(parts, state, *batch, optimizer)
        if np.isnan(found := score(*parts)):
            raise ValueError("Training the encoder gave NaN. Give optimizer= a lower rate.")
        best, most, idle = (parts, found, 0) if found > most else (best, most, idle + 1)
        if idle == PATIENCE:
            break
    return best[0], dataclasses.replace(best[1], seen=head.seen), idle == PATIENCE


@compiled
def _step(parts: tuple, state: Any, X: PyTree, Y: Array, seed: Seed, optimizer: Any) -> tuple:
    for_encoder, for_head = jax.random.split(key_of(seed))

    def loss(parts: tuple) -> Array:
        return -log_prob(parts[1], parts[0](X, key=for_encoder), Y, key=for_head).mean()

    arrays = eqx.filter(parts, eqx.is_inexact_array)
    updates, state = optimizer.update(eqx.filter_grad(loss)(parts), state, arrays)
    return eqx.apply_updates(parts, updates), state
