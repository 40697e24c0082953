"""The label sets of the training rows, and a ridge regression on the label set as one class."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .._backend import Array, Matrix, xp
from ..fitting import Rows
from ..models import Powerset, SeenSets

PENALTIES = tuple(2.0**power for power in range(5, -6, -1))
"""For rows of weight one. The strongest comes first, and so wins a tie."""
LEFT_OUT = 5000
"""How many rows are left out in turn, to score a penalty."""


def seen_sets(rows: Rows, n_landmarks: int | None) -> SeenSets:
    """The label sets that are wholly known, and a powerset on the last `n_landmarks` features."""
    label_sets, classes = _whole_sets(rows.Y, rows.observed, rows.weight)
    if n_landmarks is None:
        return SeenSets(label_sets)
    powerset = fit_powerset(rows.X, n_landmarks, classes, rows.weight, len(label_sets))
    return SeenSets(label_sets, powerset)


@backend.host_step
def _whole_sets(
    Y: Array, observed: Array, weight: Array
) -> tuple[Bool[Array, "S d"], Int[Array, " n"]]:
    """Under `jit` there is room for as many sets as rows, and the first fills what is left."""
    whole = observed.all(1) & (weight > 0)
    Y = xp.where(whole[:, None], Y, Y[whole.argmax()][None]) == 1
    if backend.is_traced(Y):
        label_sets, classes = jnp.unique(Y, axis=0, return_inverse=True, size=len(Y))
    elif whole.any():
        label_sets, classes = np.unique(Y, axis=0, return_inverse=True)
    else:
        raise ValueError("Picking among seen label sets needs rows whose labels are all known.")
    return label_sets, xp.where(whole, classes.ravel(), -1)


@backend.step
def fit_powerset(
    features: Matrix,
    n_landmarks: int,
    classes: Int[Array, " n"],
    weight: Float[Array, " n"],
    n_classes: int,
) -> Powerset:
    """The fit whose penalty gets most rows right when each is left out. Class −1 is ignored."""
    X = backend.last_columns(features, n_landmarks)
    weight = weight * (classes >= 0)
    classes = xp.maximum(classes, 0)
    total = weight.sum()
    centre = weight @ X / total
    X = X - centre[None]
    weighted = weight[:, None] * X
    variances, axes = xp.eigh(X.T @ weighted)
    variances = xp.maximum(variances, 0)
    rates = xp.segment_sum(weight, classes, n_classes) / total
    moments = axes.T @ xp.segment_sum(weighted, classes, n_classes).T
    penalties = xp.floats(PENALTIES) * total / xp.floats((weight > 0).sum())

    def hits(block: tuple[Array, Array, Array]) -> Bool[Array, "b penalties"]:
        turned = block[0] @ axes
        truth = block[1]
        sample_weight = block[2]
        is_own = truth[:, None] == xp.arange(n_classes)[None]

        def under(_: None, penalty: Float[Array, ""]) -> tuple[None, Bool[Array, " b"]]:
            shrunk = turned / (variances + penalty)[None]
            leverage = sample_weight * (xp.vecdot(shrunk, turned) + 1 / total)
            # Without its own row a fit is (fit − leverage · target) / (1 − leverage).
            fits = shrunk @ moments + rates[None] - leverage[:, None] * is_own
            return None, fits.argmax(1) == truth

        return xp.scan(under, None, penalties)[1].T

    left_out = [each[:: 1 + (len(X) - 1) // LEFT_OUT] for each in (X, classes, weight)]
    size = backend.block_size(4 * n_classes + 2 * len(axes), on_cpu=512)
    right = backend.map_blocks(hits, tuple(left_out), size=size)
    penalty = penalties[(left_out[2] @ xp.floats(right)).argmax()]
    weights = axes @ (moments / (variances + penalty)[:, None])
    return Powerset(weights, rates - centre @ weights)
