"""Everything that a fitted estimator predicts, about a table or a graph."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Literal

import numpy as np
import pandas as pd
import scipy.sparse
from jax.sharding import Mesh
from jaxtyping import Float, Int
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._alignment import by_label
from .._inputs import ColumnLike, CostLike, FeaturesLike, GraphLike, LabelsLike, RandomStateLike
from ..data import DecodedLabels, SparseLabels
from ..fitting import Thresholds
from ..inference import LossName, Marginals, Mode, check_loss, decide, sample
from ..models import MANY, Model
from ..preprocessing import HostMatrix
from ._fitted import FittedMixin
from ._located import row_weights, true_labels
from ._queries import Query, key_from

Costs = tuple[CostLike, CostLike]
ThresholdedLoss = Literal["micro_f1", "macro_f1"]
needs_joint = available_if(lambda estimator: estimator._answers_jointly())


class Predictions(FittedMixin):
    """The prediction methods, which share these arguments.

    - `known` holds labels fixed. It has the form of the training labels, with NaN where not known.
      A graph needs it: `known={}` says that no label is known.
    - `graph` is for a `CollectiveClassifier` alone. Its answers are about each node given what
      the last round knew of its neighbours, and it needs no `X` if it was fitted without.
    - `as_frame=True` gives a pandas frame, with the rows and the labels by name.

    A row whose log-odds are not finite raises a `ValueError` that names it.
    """

    def predict(
        self,
        X: FeaturesLike | None = None,
        loss: LossName | ThresholdedLoss = "subset",
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
        costs: Costs | None = None,
        top_k: int | None = None,
        as_frame: bool = False,
    ) -> DecodedLabels:
        """The label sets with the least expected `loss`, in the form of the training labels.

        `costs=(false_positive, false_negative)`, each a number or one for each label, weigh the
        Hamming loss. A series or a dictionary of them goes by label. Greedy and voting inference,
        SVMs, and a graph's separate classifiers and Gibbs sampling give their own answer whatever
        the loss.

        `"micro_f1"` and `"macro_f1"` are about all rows together, and compare each probability with
        a threshold from training. They need `AutoClassifier`, or `tune_thresholds=True`.

        `top_k` gives instead the `k` labels of highest probability, or of highest margin for an
        SVM. Known labels stay as they are, and those that are present count towards `k`. It is
        a ranking, and so the one answer that may break a constraint.
        """
        check_loss(loss, costs, Thresholds._fields)
        if top_k is not None and loss != "subset":
            raise ValueError(f"top_k is a decision of its own. Give it or loss={loss!r}, not both.")
        if costs is not None and not self._has_modes():
            raise ValueError("Costs need a joint model with exact inference, and no SVM.")
        if loss in Thresholds._fields and self._fitted()._thresholds is None:
            raise ValueError(
                f"loss={loss!r} needs thresholds from training. Fit with tune_thresholds=True "
                "(--tune-thresholds), or use AutoClassifier."
            )
        query = self._query(X, known, graph)
        d = query.known.shape[1]
        parts = [query]
        if graph is None and (d > MANY or loss == "f1"):
            # With many labels, only the answers are ever held for all rows.
            parts = query.in_parts(query.search_rows if loss == "f1" else max(1, 2**22 // d))
        labels = (self._decide(part, loss, costs, top_k) for part in parts)
        if self._targets.format.form == "sparse" and not as_frame:
            return SparseLabels(
                scipy.sparse.vstack([self._targets.decode(x, None) for x in labels])
            )
        labels = np.vstack(list(labels))
        if not as_frame:
            return self._targets.decode(labels, query.index)
        return self._targets.frame(labels, query.index)

    def _decide(
        self, query: Query, loss: LossName | ThresholdedLoss, costs: Costs | None, top_k: int | None
    ) -> Int[np.ndarray, "n d"]:
        if top_k is not None:
            return _top_labels(query, top_k)
        if loss == "micro_f1" or loss == "macro_f1":
            return query.best_allowed(query.scores() - getattr(self._thresholds, loss))
        if costs is None and (loss == "subset" or not self._predicts_modes()):
            return query.best_labels()
        checked = None if costs is None else self._checked_costs(costs)
        least_loss = partial(decide, loss=loss, costs=checked, key=self._key())
        found = query.run(least_loss, otherwise=(query.known, True))
        return query.checked(np.asarray(found.labels))

    @available_if(lambda estimator: not estimator._is_svm())
    def predict_proba(
        self,
        X: FeaturesLike | None = None,
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
        as_frame: bool = False,
    ) -> Float[np.ndarray, "n columns"] | pd.DataFrame:
        """`P(y_i = 1 | x, known)` for each label. A one-dimensional target gets both classes'."""
        query = self._query(X, known, graph)
        columns = self.label_names_
        # Rounding to float32 must not turn a probability into a certainty.
        probabilities = np.clip(query.scores(), 1e-38, 1 - 1e-9)
        probabilities = np.where(np.isnan(query.known), probabilities, query.known)
        if self._targets.classes is not None:
            probabilities = np.hstack([1 - probabilities, probabilities])
            columns = self._targets.classes[[0, -1]]
        return pd.DataFrame(probabilities, query.index, columns) if as_frame else probabilities

    @available_if(lambda estimator: estimator._is_svm())
    def decision_function(
        self,
        X: FeaturesLike | None = None,
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
        as_frame: bool = False,
    ) -> Float[np.ndarray, "n ..."] | pd.DataFrame:
        """Each label's margin, given the decisions before it, averaged over any chains."""
        query = self._query(X, known, graph)
        margins = query.scores()
        if as_frame:
            return pd.DataFrame(margins, query.index, self.label_names_)
        return margins if self._targets.classes is None else margins[:, 0]

    @available_if(lambda estimator: estimator._has_modes())
    def mode(
        self,
        X: FeaturesLike | None = None,
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
    ) -> Mode:
        """The most probable label sets as 0/1, their log-probabilities, and which are certified."""
        return self._query(X, known, graph).mode()

    @needs_joint
    def marginals(
        self,
        X: FeaturesLike | None = None,
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
    ) -> Marginals:
        """The probability of each label, with its standard error where it is sampled."""
        return self._query(X, known, graph).marginals()

    @needs_joint
    def top_label_sets(
        self,
        X: FeaturesLike | None = None,
        k: int = 5,
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
    ) -> Mode:
        """The `k` most probable label sets `[n, k, d]`, best first, with `ln P(y | x, known)`."""
        return self._query(X, known, graph).top_label_sets(k)

    @needs_joint
    def log_prob(
        self,
        X: FeaturesLike | None = None,
        Y: LabelsLike | None = None,
        known: LabelsLike | None = None,
        *,
        graph: GraphLike | None = None,
    ) -> Float[np.ndarray, " n"]:
        """`ln P(y | x, known)` of each row's label set, summed over any labels that are NaN.

        `Y` is only scored: a node's neighbours are seen through `known` alone.
        """
        query = self._query(X, known, graph, Y)
        return query.log_prob(query.labels(Y, "Y"))

    @needs_joint
    def sample(
        self,
        X: FeaturesLike | None = None,
        n_samples: int | None = None,
        *,
        known: LabelsLike | None = None,
        graph: GraphLike | None = None,
        random_state: RandomStateLike = None,
    ) -> Int[np.ndarray, "... n d"]:
        """Draw each row's label set on its own, as 0/1: `[n, d]`, or `[n_samples, n, d]`."""
        query = self._query(X, known, graph)
        random = check_random_state(random_state)

        def draw(
            model: Model,
            X: HostMatrix,
            known: Float[np.ndarray, "n d"] | None,
            mesh: Mesh | None,
            memory_budget: int,
        ) -> Int[np.ndarray, "n n_samples d"]:
            key = key_from(random.randint(2**31 - 1))
            count = n_samples or 1
            drawn = sample(
                model, X, count, key=key, known=known, mesh=mesh, memory_budget=memory_budget
            )
            return np.asarray(drawn).swapaxes(0, 1)

        drawn = query.run(draw, (query.known[:, None],)).swapaxes(0, 1)
        first = query.checked(drawn[0])
        return first if n_samples is None else drawn

    def score(
        self,
        X: FeaturesLike | None = None,
        y: LabelsLike | None = None,
        sample_weight: ColumnLike | None = None,
        *,
        graph: GraphLike | None = None,
        known: LabelsLike | None = None,
    ) -> float:
        """Exact match: the share of rows whose labels in `y` are all predicted rightly.

        Labels that are NaN in `y`, or given in `known`, are not scored. A row with a tag that
        training lacked is a miss.
        """
        query = self._query(X, known, graph, y)
        Y, has_unseen_tag = true_labels(y, "y", query.locate, self._targets, len(query.known))
        scored = ~np.isnan(Y) & np.isnan(query.known)
        if not scored.any():
            raise ValueError("There is nothing to score: every label in y is NaN or in known.")
        given_weight, weighted_rows = query.locate(sample_weight, "sample_weight")
        weight = row_weights(given_weight, weighted_rows, scored)
        right = ((query.best_labels() == Y) | ~scored).all(1) & ~has_unseen_tag
        return float(np.average(right, weights=weight))

    def _checked_costs(self, costs: Costs) -> tuple[np.ndarray, np.ndarray]:
        d = self._targets.format.n_labels
        is_pair = np.iterable(costs) and not isinstance(costs, Mapping | pd.Series | pd.DataFrame)
        labels = self.label_names_ or range(d)
        parts = [np.asarray(by_label(x, labels, "costs"), float) for x in costs] if is_pair else []
        if len(parts) != 2 or any(
            part.shape not in ((), (d,)) or not (np.isfinite(part) & (part > 0)).all()
            for part in parts
        ):
            raise ValueError(
                f"costs is (false_positive, false_negative), each one or {d} positive numbers."
            )
        return parts[0], parts[1]


def _top_labels(query: Query, k: int) -> Int[np.ndarray, "n d"]:
    known = query.known
    d = known.shape[1]
    if not isinstance(k, Integral) or not 1 <= k <= d:
        raise ValueError(f"top_k is a whole number from 1 to the {d} labels, not {k!r}.")
    scores = np.select([known == 1, known == 0], [np.inf, -np.inf], query.scores())
    last = -np.partition(-scores, k - 1, axis=1)[:, k - 1, None]
    room = k - (scores > last).sum(1, keepdims=True)
    chosen = (scores > last) | ((scores == last) & ((scores == last).cumsum(1) <= room))
    return np.where(np.isnan(known), chosen, known).astype(int)
