"""The label sets of the training rows, and a ridge regression on the label set as one class."""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .. import fitting
from .._backend import Array, Matrix, Scalar, xp
from ..fitting import Rows
from ..models import Powerset, Ridge, SeenSets

PENALTIES = tuple(3.0**power for power in range(3, -4, -1))
"""For rows of weight one. They are tried in turn, while the loss falls."""


def seen_sets(rows: Rows, n_landmarks: int | None) -> SeenSets:
    """The label sets that are wholly known, and a powerset on the last `n_landmarks` features."""
    label_sets, classes = _whole_sets(rows.Y, rows.observed, rows.weight)
    if n_landmarks is None:
        return SeenSets(label_sets)
    return SeenSets(label_sets, _fit_to_whole_sets(rows, n_landmarks, classes, len(label_sets)))


@backend.host_step
def _whole_sets(
    Y: Array, observed: Array, weight: Array
) -> tuple[Bool[Array, "S d"], Int[Array, " n"]]:
    """The sets, and each row's, or −1 where it is partly unknown.

    Under `jit` there is room for as many sets as rows, and the first fills what is left.
    """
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
def _fit_to_whole_sets(
    rows: Rows, n_landmarks: int, classes: Int[Array, " n"], n_sets: int
) -> Powerset:
    rows = rows.weighted(rows.weight * (classes >= 0))
    powerset = ridge_powerset(rows, n_landmarks, xp.maximum(classes, 0), n_sets)
    ridge = powerset.fit(powerset.best_penalty(rows.folds(backend.fold_in(0))))
    d = rows.Y.shape[1]
    return Powerset(ridge.weights[:, d:], ridge.intercept[d:])


class _Moments(NamedTuple):
    """`XᵀX` and `XᵀT` over some weighted rows, where `X` ends in a 1 and `T` is the targets."""

    gram: Float[Array, "L+1 L+1"]
    products: Float[Array, "L+1 d+S"]


class _Data(NamedTuple):
    """A kernel's features, the labels, and the number of each row's label set."""

    X: Float[Array, "n L"]
    Y: Float[Array, "n d"]
    classes: Int[Array, " n"]


class _Search(NamedTuple):
    """The place of the next penalty to try, and the loss of the last."""

    place: Int[Array, ""]
    loss: Float[Array, ""]
    goes_on: Bool[Array, ""]


@backend.step
def ridge_powerset(
    rows: Rows, n_landmarks: int, classes: Int[Array, " n"], n_sets: int
) -> RidgePowerset:
    """For the last `n_landmarks` features, and the label sets that are numbered below `n_sets`."""
    data = _Data(backend.last_columns(rows.X, n_landmarks), rows.Y, classes)
    return RidgePowerset(data, rows.weight, n_sets, _moments(data, rows.weight, n_sets))


def _moments(data: _Data, weight: Float[Array, " n"], n_sets: int) -> _Moments:
    weight, data = backend.without_zeros(weight, data)
    root = weight[:, None] ** 0.5
    X = xp.hstack([data.X * root, root])
    of_sets = xp.segment_sum(X * root, xp.minimum(data.classes, n_sets), n_sets + 1)[:n_sets]
    return _Moments(X.T @ X, xp.hstack([X.T @ (data.Y * root), of_sets.T]))


class RidgePowerset(NamedTuple):
    """Ridge regressions of each label, and of each listed label set, on a kernel's features.

    Attributes:
        moments: Those of all the rows. A fit without a fold takes off the fold's own.
    """

    data: _Data
    weight: Float[Array, " n"]
    n_sets: int
    moments: _Moments

    @backend.step
    def fit(self, penalty: Scalar) -> Ridge:
        """The regressions on all the rows."""
        return self._solve(self.moments, penalty)

    @backend.step
    def best_penalty(self, held_out: Float[Array, "F n"]) -> Float[Array, ""]:
        """The penalty whose estimates of the labels have the least squared error out of fold."""
        d = self.data.Y.shape[1]
        penalties = xp.floats(PENALTIES)

        def for_labels(fold: Float[Array, " n"]) -> _Moments:
            moments = self._without(fold)
            return _Moments(moments.gram, moments.products[:, :d])

        def squared_error(fold_and_moments: tuple[Array, _Moments], penalty: Array) -> Array:
            fold, moments = fold_and_moments
            ridge = self._solve(moments, penalty)
            weight, data = backend.without_zeros(self.weight * fold, self.data)
            estimates = (data.X @ ridge.weights + ridge.intercept[None]).clip(0, 1)
            return weight @ ((estimates - data.Y) ** 2).sum(1)

        folds = held_out, backend.map_items(for_labels, held_out)

        def try_next(search: _Search) -> _Search:
            loss = backend.map_items(squared_error, folds, penalties[search.place], at_once=1).sum()
            is_better = loss < search.loss
            place = search.place + is_better
            return _Search(place, loss, goes_on=is_better & (place < len(penalties)))

        start = _Search(xp.zeros((), int), xp.filled((), xp.inf), xp.ones((), bool))
        end = backend.while_loop(lambda search: search.goes_on, try_next, start)
        return penalties[xp.maximum(end.place - 1, 0)]

    @backend.step
    def out_of_fold(
        self, held_out: Float[Array, "F n"], penalty: Scalar, validation_rows: Int[Array, " J"]
    ) -> tuple[Float[Array, "n d"], Float[Array, "J S"]]:
        """Log-odds at all rows, and sets' probabilities at validation rows. 0 outside the folds."""

        def fit_without(fold: Float[Array, " n"]) -> Ridge:
            return self._solve(self._without(fold), penalty)

        def of_labels(ridge: Ridge, X: Matrix) -> Float[Array, "some d"]:
            return ridge.with_sets(X, 0)[0]

        def of_sets(ridge: Ridge, X: Matrix) -> Float[Array, "some S"]:
            return ridge.with_sets(X, self.n_sets)[1]

        ridges = backend.map_items(fit_without, held_out, at_once=1)
        X, Y, _ = self.data
        logits = fitting.predict_held_out(of_labels, ridges, X, held_out, xp.zeros(Y.shape))
        probabilities = fitting.predict_held_out(
            of_sets,
            ridges,
            X[validation_rows],
            held_out[:, validation_rows],
            elsewhere=xp.zeros((len(validation_rows), self.n_sets)),
        )
        return logits, probabilities

    def _without(self, fold: Float[Array, " n"]) -> _Moments:
        part = _moments(self.data, self.weight * fold, self.n_sets)
        return _Moments(self.moments.gram - part.gram, self.moments.products - part.products)

    def _solve(self, moments: _Moments, penalty: Scalar) -> Ridge:
        total = self.weight.sum()
        mean_weight = total / xp.floats((self.weight > 0).sum())
        # The intercept comes last, and is all but free.
        diagonal = penalty * mean_weight * xp.write(xp.ones(len(moments.gram)), -1, 1e-3)
        # Rounding can leave the matrix a little short of positive, in proportion to its size.
        diagonal = diagonal + 1e-6 * xp.trace(self.moments.gram)
        weights = xp.solve_positive(moments.gram + xp.diag(diagonal), moments.products)
        rate = (self.weight @ self.data.Y + 0.5) / (total + 1)
        return Ridge(weights[:-1], weights[-1], rate)
