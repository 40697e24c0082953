"""Linear and kernel members of a committee, each with its opinion of rows that it did not see."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
from jaxtyping import Float, Int

from ..models import MANY, Affine, Ridge, map_arrays, no_parents, obeying, repeat
from ..solvers import Matrix, in_threads, real, take_rows
from ._condensing import mean_of_folds
from ._folds import inner_folds
from ._penalties import cross_validate, first_guess, sample_of_labels, search_penalties
from ._regressions import LOGISTIC, regress
from ._rows import Penalty, Rows

TOLERANCE = 1e-4
RIDGE_PENALTIES = tuple(3.0**power for power in range(3, -4, -1))
"""For rows of weight one. They are tried in turn, while the loss falls."""

Folds = Float[np.ndarray, "F n"]


class Judges(NamedTuple):
    """Which of the `n_sets` listed label sets each row has, and the rows that judge the shares."""

    classes: Int[np.ndarray, " n"]
    n_sets: int
    rows: Int[np.ndarray, " J"]


class Heard(NamedTuple):
    """A member fitted to all the rows, and its opinions out of fold."""

    name: str
    member: Any
    logits: Float[np.ndarray, "n d"]
    shares: Float[np.ndarray, "J S"] | None = None


def for_search(rows: Rows) -> Rows:
    """The rows with as many of their labels as a search needs."""
    is_few = rows.Y.shape[1] <= MANY // 2
    return rows if is_few else rows.some_labels(sample_of_labels(rows.weight @ rows.Y))


def best_penalty(rows: Rows, held_out: Folds) -> Penalty:
    """The penalty that suits a regression for each label."""
    some: Any = for_search(rows)
    alone, folds = no_parents(some.Y.shape[1], 0), inner_folds(held_out, some.Y.shape[1])  # pyright: ignore
    return search_penalties(LOGISTIC, alone, some, folds, first_guess(some), ["features"]).penalty


def in_folds(rows: Rows, held_out: Any, penalty: Penalty) -> tuple[Any, Float[np.ndarray, "n d"]]:
    """Each fold's regressions, and their log-odds at the rows that it holds out, or else 0."""
    alone = obeying(no_parents(rows.Y.shape[1], 0), rows.rules)
    models = cross_validate(LOGISTIC, alone, rows, held_out, penalty, None, TOLERANCE).conditionals
    logits = np.zeros(rows.Y.shape, real())
    for weights, intercept, fold in zip(models.weights, models.intercept, held_out, strict=True):
        if len(at := np.flatnonzero(fold)):
            logits[at] = Affine(weights, intercept, rows.rules)(take_rows(rows.X, at))
    return models, logits


def on_all_rows(rows: Rows, penalty: Penalty, start: Any = None) -> Affine:
    alone = repeat(obeying(no_parents(rows.Y.shape[1], 0), rows.rules), 1)
    everyone: Any = np.ones((1, len(rows.weight)), real())
    found = regress(LOGISTIC, alone, rows, everyone, penalty, start=start, tolerance=TOLERANCE)[0]
    return Affine(found.weights[0], found.intercept[0], rows.rules)


def fit_logistic(
    name: str, rows: Rows, held_out: Any, penalty: Penalty | None = None
) -> tuple[Heard, Any]:
    """A regression for each label, and those of the folds."""
    penalty = best_penalty(rows, held_out) if penalty is None else penalty
    models, logits = in_folds(rows, held_out, penalty)
    start = map_arrays(lambda leaf: leaf[None], mean_of_folds(models, held_out))
    return Heard(name, on_all_rows(rows, penalty, start), logits), models


class LeastSquares:
    """Ridge regressions of the labels and the listed label sets on dense features, by folds."""

    def __init__(self, X: Matrix, rows: Rows, judges: Judges):
        self.weight, self.Y, self.judges = np.asarray(rows.weight), np.asarray(rows.Y), judges
        self.X = np.hstack([np.asarray(X), np.ones((len(self.Y), 1), real())])
        self.rate = (self.weight @ self.Y + 0.5) / (self.weight.sum() + 1)
        self.whole = self._sums(np.flatnonzero(self.weight))

    def _sums(self, at: Int[np.ndarray, " some"]) -> tuple[np.ndarray, np.ndarray]:
        root, classes = self.weight[at] ** 0.5, self.judges.classes[at]
        X, n_sets = self.X[at] * root[:, None], self.judges.n_sets
        entries = root, (np.minimum(classes, n_sets), np.arange(len(at)))
        of_sets = scipy.sparse.csr_array(entries, (n_sets + 1, len(at)))[:n_sets] @ X
        return X.T @ X, np.hstack([X.T @ (self.Y[at] * root[:, None]), of_sets.T])

    def _without(self, fold: Float[np.ndarray, " n"]) -> tuple[np.ndarray, np.ndarray]:
        gram, moments = self._sums(np.flatnonzero(fold))
        return self.whole[0] - gram, self.whole[1] - moments

    def _solved(self, gram: np.ndarray, moments: np.ndarray, penalty: float) -> Ridge:
        # Rounding can leave the matrix a little short of positive, in proportion to its size.
        ridge = np.full(len(gram), penalty * self.weight[self.weight > 0].mean(), real())
        ridge[-1] = 1e-3 * ridge[-1]
        matrix = gram + np.diag(ridge + 1e-6 * np.trace(self.whole[0]))
        factor = scipy.linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
        weights = scipy.linalg.cho_solve(factor, moments, check_finite=False)
        return Ridge(weights[:-1], weights[-1], self.rate.astype(real()))  # pyright: ignore

    def best_penalty(self, held_out: Folds) -> float:
        """The penalty whose estimates of the labels have the least squared error out of fold."""
        folds = [(np.flatnonzero(fold), *self._without(fold)) for fold in held_out]

        def error(fold: tuple, penalty: float) -> float:
            at, gram, moments = fold
            ridge = self._solved(gram, moments[:, : len(self.rate)], penalty)
            chances = (self.X[at, :-1] @ ridge.weights + ridge.intercept[None]).clip(0, 1)
            return float(self.weight[at] @ ((chances - self.Y[at]) ** 2).sum(1))

        best, least = RIDGE_PENALTIES[0], np.inf
        for penalty in RIDGE_PENALTIES:
            if (loss := sum(in_threads(lambda x, p=penalty: error(x, p), folds))) >= least:
                break
            best, least = penalty, loss
        return best

    def on_all_rows(self, penalty: float) -> Ridge:
        return self._solved(*self.whole, penalty)

    def in_folds(self, held_out: Folds, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds of the rows that are held out, and the judges' shares, or else 0."""
        judges, n_sets = self.judges.rows, self.judges.n_sets
        logits, shares = np.zeros(self.Y.shape, real()), np.zeros((len(judges), n_sets), real())

        def judge(fold: Float[np.ndarray, " n"]) -> None:
            ridge: Any = self._solved(*self._without(fold), penalty)
            logits[fold > 0] = ridge.opinion(self.X[fold > 0, :-1], 0)[0]
            own = fold[judges] > 0
            shares[own] = ridge.opinion(self.X[judges[own], :-1], n_sets)[1]

        in_threads(judge, held_out)
        return logits, shares
