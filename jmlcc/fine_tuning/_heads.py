"""The head that an encoder is trained under, and the rows that are held out of its training."""

import dataclasses
import os
from collections.abc import Callable
from typing import TypedDict, Unpack

import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Bool, Float, PRNGKeyArray, PyTree

from .._backend import device_put, map_arrays, real
from ..models import Encoder, Expert, Linear, Model, Rules, chain_of, with_constraints
from ._loop import FineTuningInfo, fine_tune


class Run(TypedDict):
    """The arguments of `fine_tune` that say where and how it runs."""

    key: PRNGKeyArray
    optimizer: optax.GradientTransformation | None
    mesh: Mesh | None
    checkpoint: str | os.PathLike[str] | None
    progress: Callable[[int, int], object] | None


def fine_tune_under_chain(
    encoder: Encoder,
    width: int,
    X: PyTree,
    columns: Float[np.ndarray, "n c"],
    Y: Float[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"],
    held_out: Bool[np.ndarray, " n"],
    rules: Rules | None,
    **run: Unpack[Run],
) -> Encoder:
    """An encoder of `width` outputs, trained under a linear chain that starts at the labels' rates.

    The commonest label comes first. Any model may then be fitted to the encoder's output.
    """
    d, counted = Y.shape[1], weight[:, None] * ~np.isnan(Y)
    rate = ((counted * np.nan_to_num(Y)).sum(0) + 0.5) / (counted.sum(0) + 1)
    structure = with_constraints(chain_of(np.argsort(-rate, stable=True)), rules)
    start = np.zeros((d, width + columns.shape[1])), np.zeros((d, d)), np.log(rate / (1 - rate))
    head = device_put(
        Expert(structure, Linear(*map_arrays(lambda each: each.astype(real()), start)))
    )
    trained, _ = fine_tune(
        encoder, head, X, Y, held_out=held_out, sample_weight=weight, columns=columns, **run
    )
    return trained.encoder


def fit_with_encoder(
    encoder: Encoder,
    head: Model,
    X: PyTree,
    Y: Float[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"],
    held_out: Bool[np.ndarray, " n"],
    **run: Unpack[Run],
) -> tuple[Encoder, Model, FineTuningInfo]:
    """An encoder and a fitted head, trained together. The head keeps its seen label sets."""
    start = device_put(dataclasses.replace(head, seen=None))
    trained, info = fine_tune(encoder, start, X, Y, held_out=held_out, sample_weight=weight, **run)
    return trained.encoder, dataclasses.replace(trained.head, seen=head.seen), info
