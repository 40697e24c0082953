"""The head that an encoder is trained under, and the rows that are held out of its training."""

import dataclasses
import os
from collections.abc import Callable
from typing import TypedDict, Unpack

import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int, PRNGKeyArray, PyTree

from .._backend import device_put, real
from ..models import Encoder, Expert, Linear, Model, Rules, chain_of, with_constraints
from ._loop import FineTuningInfo, fine_tune


class RunSettings(TypedDict):
    """The arguments of `fine_tune` that say where and how it runs."""

    key: PRNGKeyArray
    optimizer: optax.GradientTransformation | None
    mesh: Mesh | None
    checkpoint: str | os.PathLike[str] | None
    progress: Callable[[int, int], None] | None


def chain_at_rates(
    m: int, Y: Float[np.ndarray, "n d"], weight: Float[np.ndarray, " n"], rules: Rules | None
) -> Expert:
    """A linear chain on `m` features that knows only the labels' rates. The commonest is first."""
    d = Y.shape[1]
    cell_weight = weight[:, None] * ~np.isnan(Y)
    rate = ((cell_weight * np.nan_to_num(Y)).sum(0) + 0.5) / (cell_weight.sum(0) + 1)
    linear = Linear(
        weights=np.zeros((d, m), real()),
        label_weights=np.zeros((d, d), real()),
        intercept=np.log(rate / (1 - rate)).astype(real()),
    )
    return Expert(with_constraints(chain_of(np.argsort(-rate, stable=True)), rules), linear)


def fine_tune_under_chain(
    encoder: Encoder,
    width: int,
    X: PyTree,
    n_windows: Int[np.ndarray, " n"],
    columns: Float[np.ndarray, "n c"],
    Y: Float[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"],
    held_out: Bool[np.ndarray, " n"],
    rules: Rules | None,
    **run: Unpack[RunSettings],
) -> Encoder:
    """An encoder of `width` outputs, trained under a `chain_at_rates`.

    Any model may then be fitted to the encoder's output.
    """
    chain = chain_at_rates(width + columns.shape[1], Y, weight, rules)
    trained, _ = fine_tune(
        encoder,
        device_put(chain),
        X,
        Y,
        held_out=held_out,
        sample_weight=weight,
        columns=columns,
        n_windows=n_windows,
        **run,
    )
    return trained.encoder


def fit_with_encoder(
    encoder: Encoder,
    head: Model,
    X: PyTree,
    Y: Float[np.ndarray, "n d"],
    weight: Float[np.ndarray, " n"],
    held_out: Bool[np.ndarray, " n"],
    **run: Unpack[RunSettings],
) -> tuple[Encoder, Model, FineTuningInfo]:
    """An encoder and a fitted head, trained together. The head keeps its seen label sets."""
    start = device_put(dataclasses.replace(head, seen=None))
    trained, info = fine_tune(encoder, start, X, Y, held_out=held_out, sample_weight=weight, **run)
    return trained.encoder, dataclasses.replace(trained.head, seen=head.seen), info
