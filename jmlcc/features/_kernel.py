"""Kernel features in front of linear conditionals, which keeps the solver convex."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import fitting
from .._backend import Array, Features, Scalar, Seed, SparseMatrix, xp
from ..fitting import Convex, Penalties, Rows
from ..models import Nystrom, Structure, distances

LANDMARKS = 1000


@backend.entry
def nystrom(
    X: Features,
    *,
    key: PRNGKeyArray,
    n_landmarks: int = LANDMARKS,
    sharpness: Scalar = 1.0,
    linear: Scalar | None = None,
    sample_weight: ArrayLike | None = None,
) -> Nystrom:
    """A feature map for the kernel `exp(−2·sharpness·distance / mean distance)`.

    The distance is `‖x − x'‖₁` for dense features, and `‖x − x'‖₂²` for sparse ones, which is the
    same on indicators and keeps them sparse. Landmarks are random rows. With `linear`, the inputs
    stand beside the kernel features, scaled to that total variance; the kernel's own is about 1.
    """
    rows = fitting.rows_of(
        X, np.zeros((backend.shape_of(X)[0], 0)), sample_weight, for_solver=False
    )
    geometry = _landmarks(rows, n_landmarks, backend.seed_of(key))
    return _nystrom(
        rows,
        *geometry,
        backend.as_array(sharpness),
        linear if linear is None else backend.as_array(linear),
    )


@backend.step
def _landmarks(rows: Rows, count: int, seed: Seed) -> tuple[Array, Array, Array]:
    """The landmarks, their distances to each other, and every row's distances to them."""
    counts = rows.weight > 0
    place = fitting.shuffled(rows.group, counts, seed)
    picked = xp.lexsort((rows.X @ fitting.random_direction(rows.X, rows.weight, 0), place, ~counts))
    # Each group gives one landmark before any gives a second.
    later = xp.arange(len(picked)) - xp.searchsorted(
        xp.where(counts, place, len(place))[picked], place[picked]
    )
    picked = picked[xp.lexsort((later, ~counts[picked]))][:count]
    # Where rows run short the first landmark repeats, which adds nothing.
    picked = xp.where(counts[picked], picked, picked[0])
    landmarks = backend.densify(backend.take_rows(rows.X, picked))
    distance = distances(rows.X, landmarks, not isinstance(rows.X, SparseMatrix))
    return landmarks, distance[picked], distance


@backend.step
def _nystrom(
    rows: Rows,
    landmarks: Array,
    among: Array,
    distance: Array,
    sharpness: Array,
    linear: Array | None,
) -> Nystrom:
    mean = rows.weight @ distance.mean(1) / rows.weight.sum()
    gamma = 2 * sharpness / xp.where(mean > 0, mean, 1)
    scale = None if linear is None else (linear / fitting.total_variance(rows)) ** 0.5
    is_dense = not isinstance(rows.X, SparseMatrix)
    return Nystrom(landmarks, gamma, _whitening(among, gamma), scale, is_dense)


def _whitening(among: Float[Array, "L L"], gamma: Array) -> Float[Array, "L L"]:
    # Float32 needs this much on the diagonal where the kernel is nearly singular.
    return xp.inverse_cholesky(xp.exp(-gamma * among) + 3e-3 * xp.eye(len(among))).T


@backend.step
def with_kernel_like(kernel: Nystrom, rows: Rows, count: int, seed: Seed) -> tuple[Nystrom, Rows]:
    """The same kernel with `count` of these rows as landmarks, and the rows under it."""
    landmarks, among, distance = _landmarks(rows, count, seed)
    whitening = _whitening(among, kernel.gamma)
    larger = Nystrom(
        landmarks,
        kernel.gamma,
        whitening,
        kernel.linear,
        kernel.laplacian,
        xp.vecdot(landmarks, landmarks),
    )
    return larger, _mapped(rows, larger, distance)


def _mapped(rows: Rows, feature_map: Nystrom, distance: Array) -> Rows:
    return rows.with_features(feature_map.at(rows.X, distance))


class _Kernel(NamedTuple):
    """The bandwidth as `log₂ sharpness`, the linear inputs' weight, and what they lead to."""

    doublings: Float[Array, ""]
    linear: Float[Array, ""]
    loss: Float[Array, ""]
    penalties: Penalties
    feature_map: Nystrom


@backend.step
def select_kernel(
    fitter: Convex,
    structure: Structure,
    rows: Rows,
    held_out: Float[Array, "F n"],
    given: Penalties,
    count: int,
    seed: Seed,
) -> tuple[Nystrom, Rows, Penalties]:
    """The kernel with the least held-out loss, the rows under it, and the penalties for it.

    The bandwidth walks downhill by factors of two. Then the linear inputs are tried beside it, with
    ever more weight. Penalties that are not `given` are searched for.
    """
    geometry = _landmarks(rows, count, seed)

    def trial(doublings: Array, linear: Array, fixed: Penalties) -> _Kernel:
        # A compiled loop has one shape, so there the linear inputs stay, with weight zero.
        weight = linear if backend.is_traced(geometry, seed) or linear > 0 else None
        feature_map = _nystrom(rows, *geometry, 2**doublings, weight)
        mapped = _mapped(rows, feature_map, geometry[2])
        found = fitting.tune_linear(fitter, structure, mapped, held_out, fixed)
        return _Kernel(doublings, linear, found.loss, found.penalties, feature_map)

    def try_move(state: tuple[_Kernel, Int[Array, ""]]) -> tuple[_Kernel, Int[Array, ""]]:
        best, move = state
        change, linear, if_better, if_not = (xp.asarray(column)[move] for column in _MOVES)
        fixed = given | {"labels": best.penalties["labels"]}
        found = trial(best.doublings + xp.floats(change), xp.floats(linear), fixed)
        return backend.choose(found.loss < best.loss, (found, if_better), (best, if_not))

    state = trial(xp.zeros(()), xp.zeros(()), given), xp.zeros((), int)
    best, _ = backend.while_loop(lambda state: state[1] < len(_MOVES[0]), try_move, state)
    kernel = dataclasses.replace(best.feature_map, squares=xp.vecdot(geometry[0], geometry[0]))
    return kernel, _mapped(rows, kernel, geometry[2]), best.penalties


_MOVES = np.array(
    [
        # The change in `doublings`, the linear weight, and the next move if it is better, or not.
        (-1, 0, 1, 2),
        (-1, 0, 5, 5),
        (1, 0, 3, 5),
        (1, 0, 4, 5),
        (1, 0, 5, 5),
        (0, 1, 6, 7),
        (0, 16, 7, 7),
    ]
).T
