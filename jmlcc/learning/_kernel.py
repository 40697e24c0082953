"""Kernel features in front of linear conditionals, which keeps the solver convex."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..models import Nystrom, Structure, distances
from ..solvers import (
    Seed,
    SparseMatrix,
    as_array,
    choose,
    densify,
    is_traced,
    namespace,
    public,
    seed_of,
    staged,
    take_rows,
    while_loop,
)
from ._folds import shuffled
from ._penalties import first_guess, search_penalties, total_variance
from ._regressions import LOGISTIC
from ._rows import Penalty, Rows, rows_of

LANDMARKS = 1000


@public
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
    rows = rows_of(X, np.zeros((np.shape(X)[0], 0)), sample_weight, for_solver=False)
    geometry = _landmarks(rows, n_landmarks, seed_of(key))
    return _nystrom(
        rows, *geometry, as_array(sharpness), linear if linear is None else as_array(linear)
    )


@staged
def _landmarks(rows: Rows, count: int, seed: Seed) -> tuple[Array, Array, Array]:
    """The landmarks, their distances to each other, and every row's distances to them."""
    xp, counts = namespace(rows.Y), rows.weight > 0
    place = shuffled(rows.unit, counts, seed)
    picked = xp.lexsort((place, ~counts))
    # Each unit gives one landmark before any gives a second.
    later = xp.arange(len(picked)) - xp.searchsorted(
        xp.where(counts, place, len(place))[picked], place[picked]
    )
    picked = picked[xp.lexsort((later, ~counts[picked]))][:count]
    # Where rows run short the first landmark repeats, which adds nothing.
    picked = xp.where(counts[picked], picked, picked[0])
    landmarks = densify(take_rows(rows.X, picked))
    distance = distances(rows.X, landmarks, not isinstance(rows.X, SparseMatrix))
    return landmarks, distance[picked], distance


@staged
def _nystrom(
    rows: Rows,
    landmarks: Array,
    among: Array,
    distance: Array,
    sharpness: Array,
    linear: Array | None,
) -> Nystrom:
    xp, mean = namespace(among), rows.weight @ distance.mean(1) / rows.weight.sum()
    gamma = 2 * sharpness / xp.where(mean > 0, mean, 1)
    scale = None if linear is None else (linear / total_variance(rows)) ** 0.5
    is_dense = not isinstance(rows.X, SparseMatrix)
    return Nystrom(landmarks, gamma, _whitening(among, gamma), scale, is_dense)


def _whitening(among: Float[Array, "L L"], gamma: Array) -> Float[Array, "L L"]:
    xp = namespace(among)
    # Float32 needs this much on the diagonal where the kernel is nearly singular.
    return xp.inverse_cholesky(xp.exp(-gamma * among) + 3e-3 * xp.eye(len(among))).T


def with_kernel_like(kernel: Nystrom, rows: Rows, count: int, seed: Seed) -> tuple[Nystrom, Rows]:
    """The same kernel with `count` of these rows as landmarks, and the rows under it."""
    landmarks, among, distance = _landmarks(rows, count, seed)
    whitening = _whitening(among, kernel.gamma)
    larger = Nystrom(landmarks, kernel.gamma, whitening, kernel.linear, kernel.laplacian)
    return larger, _mapped(rows, larger, distance)


@staged
def _mapped(rows: Rows, feature_map: Nystrom, distance: Array) -> Rows:
    return rows.with_features(feature_map.at(rows.X, distance))


class _Kernel(NamedTuple):
    """The bandwidth as `log₂ sharpness`, the linear inputs' weight, and what they lead to."""

    doublings: Float[Array, ""]
    linear: Float[Array, ""]
    loss: Float[Array, ""]
    penalty: Penalty
    feature_map: Nystrom


def select_kernel(
    structure: Structure,
    rows: Rows,
    penalty: Penalty,
    names: Collection[str],
    count: int,
    seed: Seed,
    held_out: Any = None,
) -> tuple[Nystrom, Rows, Penalty]:
    """The kernel with the least held-out loss, the rows under it, and the named penalties for it.

    The bandwidth walks downhill by factors of two. Then the linear inputs are tried beside it, with
    ever more weight.
    """
    geometry = _landmarks(rows, count, seed)
    held_out = rows.search_folds(seed) if held_out is None else held_out
    # Under `jit` all trials have one shape, so the linear inputs are there with weight zero.
    always_linear = is_traced(rows, penalty, seed)

    def trial(doublings: Any, linear: Any, penalty: Penalty, names: Collection[str]) -> _Kernel:
        weight = linear if always_linear or linear > 0 else None
        feature_map = _nystrom(rows, *geometry, 2**doublings, weight)
        mapped = _mapped(rows, feature_map, geometry[2])
        if "features" in names:
            penalty = penalty._replace(features=first_guess(mapped).features)
        found = search_penalties(LOGISTIC, structure, mapped, held_out, penalty, names)
        return _Kernel(doublings, linear, found.loss, found.penalty, feature_map)

    def step(state: tuple[_Kernel, Int[Array, ""]]) -> tuple[_Kernel, Int[Array, ""]]:
        best, move = state
        xp = namespace(move, best.doublings)
        change, linear, if_better, if_not = (xp.asarray(column)[move] for column in _MOVES)
        setting = best.doublings + xp.floats(change), xp.floats(linear)
        found = trial(*setting, best.penalty, set(names) - {"labels"})
        return choose(found.loss < best.loss, (found, if_better), (best, if_not))

    zero = namespace().zeros(())
    state = trial(zero, zero, penalty, names), namespace().asarray(0)
    best, _ = while_loop(lambda state: state[1] < len(_MOVES[0]), step, state)
    return best.feature_map, _mapped(rows, best.feature_map, geometry[2]), best.penalty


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
