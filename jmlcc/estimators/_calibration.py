"""How sure a fitted estimator is: lists of label sets that hold the true one at a stated rate."""

import functools
import warnings
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from sklearn.utils.metaestimators import available_if

from .._wording import counted
from ..inference import Mode, _conformal
from ..models import rows_at
from ..preprocessing import as_csr, as_features
from ._questions import spread
from ._seen_rows import SeenRows
from ._targets import Targets

_needs_joint = available_if(lambda estimator: hasattr(estimator, "top_label_sets"))


class PredictionSets(Sequence):
    """For each row, its label sets in the form of the training labels, most probable first.

    Attributes:
        labels: For each row, the same label sets as 0/1, `[size, d]`.
        probabilities: For each row, the probability of each of them.
        sizes: How many label sets each row has.
        cut_short: The rows whose lists may lack label sets that the coverage calls for.
        coverage: The rate that was asked for.
    """

    def __init__(self, lists: _conformal.Lists, coverage: float, targets: Targets):
        self.labels, self.cut_short, self.coverage = lists.labels, lists.cut_short, coverage
        self.probabilities = [np.exp(each) for each in lists.log_prob]
        self.sizes = np.array([len(each) for each in lists.labels])
        self._targets = targets

    def covers(self, Y: Any) -> Bool[np.ndarray, " n"]:
        """Whether each row's list has a label set that agrees with its known labels in `Y`."""
        Y, has_unseen_tag = self._targets.encode_truth(Y)
        pairs = zip(self.labels, spread(Y, None, len(self)), strict=True)
        agrees = [((each == y) | np.isnan(y)).all(1).any() for each, y in pairs]
        return np.array(agrees) & ~has_unseen_tag

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        return self._targets.decode(self.labels[row], None)

    def __repr__(self) -> str:
        cut = f", {self.cut_short.sum():,} cut short" if self.cut_short.any() else ""
        return (
            f"<{100 * self.coverage:g}% prediction sets of {counted(len(self), 'row')}, with "
            f"{self.sizes.mean():.1f} label sets on average{cut}>"
        )


class Calibration:
    """Split conformal prediction, for estimators that have a distribution over label sets."""

    _calibration: Float[np.ndarray, " held_out"] | None = None
    """`ln P(true label set | x)` of each held-out row."""
    _seen_rows: SeenRows | None = None

    @_needs_joint
    def calibrate(
        self: Any, X: Any = None, Y: Any = None, known: Any = None, *, graph: Any = None
    ) -> Any:
        """Learn how far to trust the model, for `prediction_sets`, and give back the estimator.

        It needs rows that `fit` did not see, which are like the rows to come. A row's labels are
        all given, or else all NaN to leave it out. On a graph, `Y` has the labels of the held-out
        nodes, and `known` those that prediction will have too.

        Predictions do not change. `save` keeps the calibration, and another `fit` ends it.
        """
        question = _question(self, X, known, graph)
        (Y, rows), n = question.align(Y, "Y"), len(question.known)
        if Y is None:
            raise TypeError("Y is missing: give the true labels of the held-out rows.")
        Y, has_unseen_tag = (spread(part, rows, n) for part in self._targets.encode_truth(Y))
        held_out = ~np.isnan(Y).all(1) & np.isnan(question.known).any(1)
        if not held_out.any():
            raise ValueError("There is nothing to calibrate on: each row of Y is NaN or in known.")
        for row in np.flatnonzero(held_out & np.isnan(Y).any(1)):
            raise ValueError(
                f"Row {row} has an unknown label, and calibration needs whole label sets. Leave "
                "such rows out."
            )
        _refuse_training_rows(self, question, Y, held_out)
        log_probs = self.log_prob(X, Y, known, graph=graph)
        # No list can hold a tag that the model lacks.
        self._calibration = np.sort(np.where(has_unseen_tag == 1, -np.inf, log_probs)[held_out])
        return self

    @_needs_joint
    def prediction_sets(
        self: Any,
        X: Any = None,
        coverage: float = 0.9,
        known: Any = None,
        *,
        graph: Any = None,
        max_sets: int = 1000,
    ) -> PredictionSets:
        """For each row, a list of label sets that holds the true one at the rate `coverage`.

        The rate is over rows like those given to `calibrate`, and not for each row. A list always
        has the most probable label set. One that is cut short at `max_sets` gets a warning.
        """
        least = _threshold(self._fitted()._calibration, coverage)
        if not (isinstance(max_sets, Integral) and max_sets >= 1):
            raise ValueError(f"max_sets is a whole number from 1 up, not {max_sets!r}.")
        question = _question(self, X, known, graph)
        on_graph = functools.lru_cache(1)(lambda k: self.top_label_sets(X, k, known, graph=graph))
        table = X if graph is not None or self._network is not None else as_features(X)

        def top(rows: Int[np.ndarray, " rows"], k: int) -> Mode:
            if graph is not None:
                return Mode(*(field[rows] for field in on_graph(k)))
            return self.top_label_sets(_take(table, rows), k)

        n, d = question.known.shape
        lists = _conformal.lists_above(top, n, d, least, int(max_sets))
        if n_cut := int(lists.cut_short.sum()):
            warnings.warn(
                f"{n_cut:,} of {counted(len(lists.labels), 'list')} had to be cut short, at "
                f"{max_sets:,} label sets or where the search ended, so the coverage may be below "
                f"{100 * coverage:g}%. Raise max_sets (--max-sets), or ask for a lower coverage.",
                stacklevel=2,
            )
        return PredictionSets(lists, coverage, self._targets)

    def _note_training_rows(
        self, X: Any, Y: Float[np.ndarray, "n d"], weight: Float[np.ndarray, " n"]
    ) -> None:
        """For `fit` to call with encoded rows. A graph's nodes are known by their places alone."""
        self._calibration = None
        self._seen_rows = SeenRows.of(_places(Y) if X is None else X, Y, weight)


def _question(estimator: Any, X: Any, known: Any, graph: Any) -> Any:
    if known is not None and graph is None:
        raise ValueError("Here known= is for the labelled nodes of a graph, and not for a table.")
    return estimator._question(X, known, graph)


def _refuse_training_rows(
    estimator: Any, question: Any, Y: Float[np.ndarray, "n d"], held_out: Bool[np.ndarray, " n"]
) -> None:
    from ._collective._graphs import fingerprint  # That package builds on this module.

    seen, X, rows = estimator._seen_rows, question.X, np.flatnonzero(held_out)
    if network := getattr(question, "network", None):
        X, seen = _places(Y), fingerprint(network.edges) == estimator._training_graph and seen
    if seen and (share := seen.share_among(X[rows], Y[rows])):
        raise ValueError(
            f"About {share:.0%} of these rows were in training, where the model is too sure of "
            "itself. Calibrate on rows that were held out of fit."
        )


def _threshold(log_probs: Float[np.ndarray, " held_out"] | None, coverage: Any) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage is a share between 0 and 1, such as 0.9, not {coverage!r}.")
    if log_probs is None:
        raise ValueError(
            "Prediction sets need a calibrated model. Call calibrate(X, Y) on rows that fit did "
            "not see, or fit with --calibrate SHARE."
        )
    n, rate = len(log_probs), f"A coverage of {100 * float(coverage):g}%"
    if n < (needed := _conformal.fewest_rows(float(coverage))):
        raise ValueError(f"{rate} needs {needed:,} calibration rows or more, and there were {n:,}.")
    if (least := _conformal.threshold(log_probs, float(coverage))) == -np.inf:
        raise ValueError(
            f"{rate} is out of reach: {np.isinf(log_probs).sum():,} of the {n:,} calibration rows "
            "have a label set that the model cannot give, as with a tag that training lacked."
        )
    return least


def _places(Y: Float[np.ndarray, "n d"]) -> Float[np.ndarray, "n 1"]:
    return np.arange(len(Y), dtype=float)[:, None]


def _take(X: Any, rows: Int[np.ndarray, " rows"]) -> Any:
    if isinstance(X, pd.DataFrame):
        return X.iloc[rows]
    return as_csr(X)[rows] if hasattr(X, "tocsr") else rows_at(X, rows)
