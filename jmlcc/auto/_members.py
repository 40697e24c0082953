"""The linear and kernel members of the ensemble, each with its predictions out of fold."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from .. import _backend as backend
from .. import fitting
from .._backend import Array, Scalar, xp
from ..fitting import Convex, Penalties, Rows, Task
from ..models import (
    MANY,
    Affine,
    FeatureMap,
    Linear,
    Ridge,
    SetPredictor,
    no_parents,
    with_constraints,
)

MEMBER_TOLERANCE = 1e-4
RIDGE_PENALTIES = tuple(3.0**power for power in range(3, -4, -1))
"""For rows of weight one. They are tried in turn, while the loss falls."""

Folds = Float[Array, "F n"]


class ValidationRows(NamedTuple):
    """The rows on which predictions of whole label sets are scored.

    Attributes:
        classes: Every row's label set, numbered from the commonest.
        n_sets: How many of the commonest sets are predicted.
    """

    rows: Int[np.ndarray, " J"]
    classes: Int[np.ndarray, " n"]
    n_sets: int


class Member(NamedTuple):
    """A model that was fitted to all the rows, and its predictions out of fold.

    Attributes:
        of_sets: For a `SetPredictor`, the probability of each label set at the validation rows.
    """

    name: str
    model: FeatureMap | SetPredictor
    logits: Float[Array, "n d"]
    of_sets: Float[Array, "J S"] | None = None


def for_search(rows: Rows) -> Rows:
    """The rows with as many of their labels as a search needs."""
    return rows if rows.Y.shape[1] <= MANY // 2 else rows.sampled_labels()


def best_penalties(rows: Rows, held_out: Folds, fitter: Convex = fitting.LOGISTIC) -> Penalties:
    """The penalties that suit a regression for each label."""
    some = for_search(rows)
    alone = with_constraints(no_parents(some.Y.shape[1], 0), some.rules)
    return fitting.tune_linear(fitter, alone, some, held_out[: some.n_folds], {}).penalties


def in_folds(
    rows: Rows, held_out: Folds, penalties: Penalties, fitter: Convex = fitting.LOGISTIC
) -> tuple[Linear, Float[Array, "n d"]]:
    """Each fold's regressions, and their log-odds at the rows that it holds out, or else 0."""
    models = fitting.fit_without_parents(fitter, rows, held_out, penalties, MEMBER_TOLERANCE)
    return models, backend.device_get(_held_out_logits(models, rows, held_out))


@backend.step
def _held_out_logits(models: Linear, rows: Rows, held_out: Folds) -> Float[Array, "n d"]:
    def overwrite(logits: Array, fold: tuple[Linear, Array]) -> tuple[Array, None]:
        model = Affine(fold[0].weights, fold[0].intercept, rows.rules)
        return backend.update_rows(logits, fold[1] > 0, model, rows.X), None

    return xp.scan(overwrite, xp.zeros(rows.Y.shape), (models, held_out))[0]


@backend.step
def on_all_rows(
    rows: Rows, penalties: Penalties, start: Linear | None = None, fitter: Convex = fitting.LOGISTIC
) -> Affine:
    alone = with_constraints(no_parents(rows.Y.shape[1], 0), rows.rules)
    task = Task(
        backend.item(alone, None), xp.ones((1, len(rows.Y))), penalties, backend.item(start, None)
    )
    found = fitting.as_linear(
        fitting.fit_stacked(fitter, rows, task, MEMBER_TOLERANCE)[0].conditional
    )
    return Affine(found.weights[0], found.intercept[0], rows.rules)


def fit_logistic(
    name: str, rows: Rows, held_out: Folds, penalties: Penalties, fitter: Convex = fitting.LOGISTIC
) -> tuple[Member, Linear]:
    """A regression for each label, and those of the folds."""
    models, logits = in_folds(rows, held_out, penalties, fitter)
    return Member(
        name, on_all_rows(rows, penalties, fitting.mean_of_folds(models, held_out), fitter), logits
    ), models


class _Moments(NamedTuple):
    """`XᵀX` and `XᵀT` over some weighted rows, where `X` ends in a 1 and `T` is the targets."""

    gram: Float[Array, "L+1 L+1"]
    products: Float[Array, "L+1 d+S"]


class LeastSquares(NamedTuple):
    """Ridge regressions of the labels and the commonest label sets on a kernel's features."""

    X: Float[Array, "n L"]
    Y: Float[Array, "n d"]
    weight: Float[Array, " n"]
    validation: ValidationRows
    whole: _Moments | None = None

    def _moments(self, share: Array | int) -> _Moments:
        n_sets = self.validation.n_sets
        every = (self.X, self.Y, self.validation.classes)
        weight, (X, Y, classes) = backend.without_zeros(self.weight * share, every)
        root = weight[:, None] ** 0.5
        X = xp.hstack([X * root, root])
        of_sets = xp.segment_sum(X * root, xp.minimum(classes, n_sets), n_sets + 1)[:n_sets]
        return _Moments(X.T @ X, xp.hstack([X.T @ (Y * root), of_sets.T]))

    def _without(self, fold: Float[Array, " n"]) -> _Moments:
        return backend.map_arrays(
            lambda whole, part: whole - part, self.whole or self._moments(1), self._moments(fold)
        )

    def _solved(self, moments: _Moments, penalty: Scalar) -> Ridge:
        size = len(moments.gram)
        total = self.weight.sum()
        ridge = (
            penalty * total / xp.floats((self.weight > 0).sum()) * xp.write(xp.ones(size), -1, 1e-3)
        )
        # Rounding can leave the matrix a little short of positive, in proportion to its size.
        ridge = ridge + 1e-6 * xp.trace((self.whole or moments).gram)
        weights = xp.solve_positive(moments.gram + xp.diag(ridge), moments.products)
        return Ridge(weights[:-1], weights[-1], (self.weight @ self.Y + 0.5) / (total + 1))

    @backend.step
    def best_penalty(self, held_out: Folds) -> Float[Array, ""]:
        """The penalty whose estimates of the labels have the least squared error out of fold."""
        d = self.Y.shape[1]
        penalties = xp.floats(RIDGE_PENALTIES)
        folds = held_out, backend.map_items(self._without, held_out)

        def error(fold: tuple[Array, _Moments], penalty: Array) -> Float[Array, ""]:
            ridge = self._solved(fold[1]._replace(products=fold[1].products[:, :d]), penalty)
            weight, (X, Y) = backend.without_zeros(self.weight * fold[0], (self.X, self.Y))
            return weight @ (((X @ ridge.weights + ridge.intercept[None]).clip(0, 1) - Y) ** 2).sum(
                1
            )

        def try_next(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            place, least, _ = state
            loss = backend.map_items(error, folds, penalties[place], at_once=1).sum()
            return place + (loss < least), loss, (loss < least) & (place + 1 < len(penalties))

        start = xp.zeros((), int), xp.filled((), xp.inf), xp.ones((), bool)
        return penalties[
            xp.maximum(backend.while_loop(lambda state: state[2], try_next, start)[0] - 1, 0)
        ]

    @backend.step
    def on_all_rows(self, penalty: Scalar) -> Ridge:
        return self._solved(self.whole or self._moments(1), penalty)

    @backend.step
    def in_folds(
        self, held_out: Folds, penalty: Scalar
    ) -> tuple[Float[Array, "n d"], Float[Array, "J S"]]:
        """The log-odds of the rows that are held out, and their sets' probabilities, or else 0."""
        at, _, n_sets = self.validation
        ridges = backend.map_items(
            lambda fold: self._solved(self._without(fold), penalty), held_out, at_once=1
        )

        def predict(found: tuple[Array, Array], fold: tuple[Ridge, Array]) -> tuple[tuple, None]:
            ridge = fold[0]
            is_out = fold[1] > 0
            logits = backend.update_rows(
                found[0], is_out, lambda X: ridge.with_sets(X, 0)[0], self.X
            )
            of_sets = backend.update_rows(
                found[1], is_out[at], lambda X: ridge.with_sets(X, n_sets)[1], self.X[at]
            )
            return (logits, of_sets), None

        blank = xp.zeros(self.Y.shape), xp.zeros((len(at), n_sets))
        return xp.scan(predict, blank, (ridges, held_out))[0]


@backend.step
def least_squares(rows: Rows, n_landmarks: int, validation: ValidationRows) -> LeastSquares:
    """For the last `n_landmarks` features, with the sums over all the rows at hand."""
    squares = LeastSquares(
        backend.last_columns(rows.X, n_landmarks), rows.Y, rows.weight, validation
    )
    return squares._replace(whole=squares._moments(1))
