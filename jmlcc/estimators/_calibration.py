"""How sure a fitted estimator is: lists of label sets that hold the true one at a stated rate."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float

from .._inputs import FeaturesLike, GraphLike, LabelsLike
from .._wording import counted
from ..inference import Lists, fewest_rows, lists_above, threshold
from ..preprocessing import LabelMatrix
from ._fitted import FittedMixin
from ._located import Locate, true_labels
from ._parameters import check_count
from ._predictions import needs_joint
from ._queries import Query
from ._seen_rows import SeenRows
from ._targets import Targets

MAX_SETS = 1000


class PredictionSets(Sequence):
    """For each row, its label sets in the form of the training labels, most probable first.

    Attributes:
        labels: For each row, the same label sets as 0/1, `[size, d]`.
        probabilities: For each row, the probability of each of them.
        sizes: How many label sets each row has.
        cut_short: The rows whose lists may lack label sets that the coverage calls for.
        coverage: The rate that was asked for.
    """

    def __init__(self, lists: Lists, coverage: float, targets: Targets, locate: Locate):
        self.labels, self.cut_short, self.coverage = lists.labels, lists.cut_short, coverage
        self.probabilities = [np.exp(each) for each in lists.log_prob]
        self.sizes = np.array([len(each) for each in lists.labels])
        self._targets, self._locate = targets, locate

    def covers(self, Y: LabelsLike) -> Bool[np.ndarray, " n"]:
        """Whether each row's list has a label set that agrees with its known labels in `Y`."""
        Y, has_unseen_tag = true_labels(Y, "Y", self._locate, self._targets, len(self))
        pairs = zip(self.labels, Y, strict=True)
        agrees = [((each == y) | np.isnan(y)).all(1).any() for each, y in pairs]
        return np.array(agrees) & ~has_unseen_tag

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int | slice) -> Any:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        return self._targets.decode(self.labels[row], None)

    def __repr__(self) -> str:
        cut = f", {self.cut_short.sum():,} cut short" if self.cut_short.any() else ""
        return (
            f"<{100 * self.coverage:g}% prediction sets of {counted(len(self), 'row')}, with "
            f"{self.sizes.mean():.1f} label sets on average{cut}>"
        )


class Calibration(FittedMixin):
    """Split conformal prediction, for estimators that have a distribution over label sets."""

    _calibration: Float[np.ndarray, " held_out"] | None = None
    """`ln P(true label set | x)` of each held-out row."""
    _seen_rows: SeenRows | None = None

    @needs_joint
    def calibrate(
        self,
        X: FeaturesLike | None = None,
        Y: LabelsLike | None = None,
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
    ) -> Self:
        """Learn how far to trust the model, for `prediction_sets`, and give back the estimator.

        It needs rows that `fit` did not see, which are like the rows to come. A row's labels are
        all given, or else all NaN to leave it out. On a graph, `Y` has the labels of the held-out
        nodes, and `known` those that prediction will have too.

        Predictions do not change. `save` keeps the calibration, and another `fit` ends it.
        """
        query = self._query(X, self._known_on_graph(known), graph, Y)
        Y, has_unseen_tag = true_labels(Y, "Y", query.locate, self._targets, len(query.known))
        held_out = np.asarray(~np.isnan(Y).all(1) & np.isnan(query.known).any(1))
        if not held_out.any():
            raise ValueError("There is nothing to calibrate on: each row of Y is NaN or in known.")
        for row in np.flatnonzero(held_out & np.isnan(Y).any(1)):
            raise ValueError(
                f"Row {row} has an unknown label, and calibration needs whole label sets. Leave "
                "such rows out."
            )
        if share := self._share_seen(query, Y, held_out):
            raise ValueError(
                f"About {share:.0%} of these rows were in training, where the model is too sure of "
                "itself. Calibrate on rows that were held out of fit."
            )
        # No list can hold a tag that the model lacks.
        self._calibration = np.sort(np.where(has_unseen_tag, -np.inf, query.log_prob(Y))[held_out])
        return self

    @needs_joint
    def prediction_sets(
        self,
        X: FeaturesLike | None = None,
        coverage: float = 0.9,
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
        max_sets: int | None = None,
    ) -> PredictionSets:
        """For each row, a list of label sets that holds the true one at the rate `coverage`.

        The rate is over rows like those given to `calibrate`, and not for each row. A list always
        has the most probable label set.

        By default it is an error if a list needs over 1000 label sets, or cannot be proven whole.
        With `max_sets`, such lists are returned as they are, and marked in `cut_short`.
        """
        least = _threshold(self._fitted()._calibration, coverage)
        limit = MAX_SETS if max_sets is None else max_sets
        check_count("max_sets", limit)
        query = self._query(X, self._known_on_graph(known), graph)
        n, d = query.known.shape
        lists = lists_above(
            lambda rows, k: query.take(rows).top_label_sets(k), n, d, least, int(limit)
        )
        if n_cut := int(lists.cut_short.sum()):
            problem = (
                f"{n_cut:,} of {counted(n, 'list')} had to be cut short, at {limit:,} label sets "
                f"or where the search ended, so the coverage may be below {100 * coverage:g}%."
            )
            if max_sets is None:
                raise ValueError(
                    f"{problem} Ask for a lower coverage, or give max_sets (--max-sets), the most "
                    "label sets in a list, to accept lists that are cut short."
                )
            warnings.warn(problem, stacklevel=2)
        return PredictionSets(lists, coverage, self._targets, query.locate)

    def _known_on_graph(self, known: LabelsLike | None) -> LabelsLike | None:
        if known is not None:
            raise ValueError(
                "Here known= is for the labelled nodes of a graph, and not for a table."
            )

    def _share_seen(self, query: Query, Y: LabelMatrix, held_out: Bool[np.ndarray, " n"]) -> float:
        """The share of the held-out rows that `fit` saw, or 0 if chance would explain it."""
        seen, rows = self._seen_rows, np.flatnonzero(held_out)
        # An embedding's last digits depend on its batch, so the columns before it must serve.
        m = len(self._encoder.order)
        return 0 if seen is None else seen.share_among(query.X[rows][:, :m], Y[rows])


def _threshold(log_probs: Float[np.ndarray, " held_out"] | None, coverage: float) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage is a share between 0 and 1, such as 0.9, not {coverage!r}.")
    if log_probs is None:
        raise ValueError(
            "Prediction sets need a calibrated model. Call calibrate(X, Y) on rows that fit did "
            "not see, or fit with --calibrate SHARE."
        )
    n, rate = len(log_probs), f"A coverage of {100 * float(coverage):g}%"
    if n < (needed := fewest_rows(float(coverage))):
        raise ValueError(f"{rate} needs {needed:,} calibration rows or more, and there were {n:,}.")
    if (least := threshold(log_probs, float(coverage))) == -np.inf:
        raise ValueError(
            f"{rate} is out of reach: {np.isinf(log_probs).sum():,} of the {n:,} calibration rows "
            "have a label set that the model cannot give, as with a tag that training lacked."
        )
    return least
