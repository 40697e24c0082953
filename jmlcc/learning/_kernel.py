"""Kernel features in front of linear conditionals, which keeps the solver convex."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray

from ..models._features import Nystrom, distances
from ..models._structure import Structure
from ..solvers._compile import compiled
from ..solvers._design import design_of
from ..solvers._sparse import SparseMatrix, take_rows
from ._penalties import Selection, search_penalties, total_variance
from ._regressions import LOGISTIC
from ._rows import Rows, rows_of

LANDMARKS = 1000


def nystrom(
    X: Any,
    *,
    key: PRNGKeyArray,
    n_landmarks: int = LANDMARKS,
    sharpness: ArrayLike = 1.0,
    linear: ArrayLike | None = None,
    sample_weight: Any = None,
) -> Nystrom:
    """A feature map for the kernel `exp(−2·sharpness·distance / mean distance)`.

    The distance is `‖x − x'‖₁` for dense features, and `‖x − x'‖₂²` for sparse ones, which is the
    same on indicators and keeps them sparse. Landmarks are random rows. With `linear`, the inputs
    stand beside the kernel features, scaled to that total variance; the kernel's own is about 1.
    """
    rows = rows_of(X, np.zeros((np.shape(X)[0], 0)), sample_weight, rotate=False)
    linear = None if linear is None else jnp.asarray(linear, float)
    return _nystrom(
        rows, *_landmarks(rows, n_landmarks, key), jnp.asarray(sharpness, float), linear
    )


@compiled
def _landmarks(rows: Rows, count: int, key: PRNGKeyArray) -> tuple[Array, Array, Array]:
    """The landmarks, their distances to each other, and every row's distances to them."""
    lots = jnp.where(rows.weight > 0, jax.random.uniform(key, rows.weight.shape), 2)
    picked = jnp.argsort(lots)[:count]
    # Where rows run short the first landmark repeats, which adds nothing.
    picked = jnp.where(lots[picked] < 2, picked, picked[0])
    landmarks = take_rows(rows.X, picked)
    distance = distances(rows.X, landmarks, not isinstance(rows.X, SparseMatrix))
    return landmarks, distance[picked], distance


@compiled
def _nystrom(
    rows: Rows,
    landmarks: Array,
    among: Array,
    distance: Array,
    sharpness: Array,
    linear: Array | None,
) -> Nystrom:
    mean = rows.weight @ distance.mean(1) / rows.weight.sum()
    gamma = 2 * sharpness / jnp.where(mean > 0, mean, 1)
    unit = jnp.eye(len(landmarks))
    # Float32 needs this much on the diagonal where the kernel is nearly singular.
    factor = jnp.linalg.cholesky(jnp.exp(-gamma * among) + 3e-3 * unit)
    whitening = jax.scipy.linalg.solve_triangular(factor, unit, lower=True).T
    scale = None if linear is None else (linear / total_variance(rows)) ** 0.5
    return Nystrom(landmarks, gamma, whitening, scale, not isinstance(rows.X, SparseMatrix))


@compiled
def _mapped(rows: Rows, feature_map: Nystrom, distance: Array) -> Rows:
    X = feature_map.at(rows.X, distance)
    return dataclasses.replace(rows, X=X, design=design_of(X, rows.weight))


class Kernel(NamedTuple):
    """A feature map, the rows under it, and the penalties that suit them."""

    feature_map: Nystrom
    rows: Rows
    selection: Selection


def select_kernel(
    structure: Structure, rows: Rows, count: int, given: Float[Array, " 2"], key: PRNGKeyArray
) -> Kernel:
    """The kernel with the least held-out loss. NaN in `given` marks a penalty to choose.

    The bandwidth walks downhill by factors of two. Then the linear inputs are tried beside it, with
    ever more weight.
    """
    geometry = _landmarks(rows, count, key)

    def trial(sharpness: float, linear: float | None) -> Kernel:
        weight = None if linear is None else jnp.asarray(linear, float)
        feature_map = _nystrom(rows, *geometry, jnp.asarray(sharpness, float), weight)
        mapped = _mapped(rows, feature_map, geometry[2])
        return Kernel(
            feature_map, mapped, search_penalties(LOGISTIC, structure, mapped, given, key)
        )

    def walk(best: Kernel, settings: list[tuple[float, float | None]]) -> tuple[Kernel, int]:
        for taken, setting in enumerate(settings):
            candidate = trial(*setting)
            if not candidate.selection.held_out_loss < best.selection.held_out_loss:
                return best, taken
            best = candidate
        return best, len(settings)

    best = trial(1, None)
    given = given.at[1].set(best.selection.label_penalty)
    best, halvings = walk(best, [(1 / 2, None), (1 / 4, None)])
    sharpness = 2.0**-halvings
    if halvings == 0:
        best, doublings = walk(best, [(2, None), (4, None), (8, None)])
        sharpness = 2.0**doublings
    return walk(best, [(sharpness, 1), (sharpness, 16)])[0]
