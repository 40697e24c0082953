"""Kernel features in front of linear conditionals, which keeps the solver convex."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray

from ..models._features import Nystrom, gaussian_kernel
from ..models._structure import Structure
from ..solvers._compile import compiled
from ..solvers._design import design_of
from ..solvers._sparse import take_rows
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
    """A feature map for the Gaussian kernel with `γ = sharpness / (total variance of X)`.

    Landmarks are random rows. With `linear`, the inputs stand beside the kernel features, scaled
    to that total variance; the kernel features' own is about 1.
    """
    no_labels = jnp.zeros((np.shape(X)[0], 0))
    rows = rows_of(X, no_labels, sample_weight, rotate=False)
    linear = None if linear is None else jnp.asarray(linear, float)
    return _nystrom(rows, n_landmarks, jnp.asarray(sharpness, float), linear, key)


@compiled
def _nystrom(
    rows: Rows, count: int, sharpness: Array, linear: Array | None, key: PRNGKeyArray
) -> Nystrom:
    n = len(rows.weight)
    lots = jnp.where(rows.weight > 0, jax.random.uniform(key, (n,)), 2)
    picked = jnp.argsort(lots)[: min(count, n)]
    # Where rows run short the first landmark repeats, which adds nothing.
    landmarks = take_rows(rows.X, jnp.where(lots[picked] < 2, picked, picked[0]))
    variance = total_variance(rows)
    gamma = sharpness / variance
    jitter = 1e-3 * jnp.eye(len(landmarks))
    factor = jnp.linalg.cholesky(gaussian_kernel(landmarks, landmarks, gamma) + jitter)
    whitening = jax.scipy.linalg.solve_triangular(factor, jnp.eye(len(factor)), lower=True).T
    return Nystrom(
        landmarks, gamma, whitening, None if linear is None else (linear / variance) ** 0.5
    )


@compiled
def _mapped(rows: Rows, feature_map: Nystrom) -> Rows:
    X = feature_map(rows.X)
    return dataclasses.replace(rows, X=X, design=design_of(X, rows.weight))


def select_kernel(
    structure: Structure, rows: Rows, count: int, given: Float[Array, " 2"], key: PRNGKeyArray
) -> tuple[Nystrom, Rows, Selection]:
    """The kernel with the least held-out loss, the rows under it, and its penalties.

    The bandwidth walks downhill by factors of two, and then the linear inputs are tried beside it.
    """

    def trial(sharpness: float, linear: float | None, given: Array) -> tuple:
        weight = None if linear is None else jnp.asarray(linear, float)
        feature_map = _nystrom(rows, count, jnp.asarray(sharpness, float), weight, key)
        mapped = _mapped(rows, feature_map)
        return feature_map, mapped, search_penalties(LOGISTIC, structure, mapped, given, key)

    def gains(candidate: tuple, best: tuple) -> bool:
        return bool(candidate[2].held_out_loss < best[2].held_out_loss)

    sharpness, best = 1.0, trial(1.0, None, given)
    given = given.at[1].set(best[2].label_penalty)
    for factor in (2, 1 / 2):
        while 1 / 8 <= sharpness * factor <= 8:
            if not gains(candidate := trial(sharpness * factor, None, given), best):
                break
            sharpness, best = sharpness * factor, candidate
        if sharpness != 1:
            break
    candidate = trial(sharpness, 0.5, given)
    return candidate if gains(candidate, best) else best
