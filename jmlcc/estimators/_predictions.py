"""Everything that a fitted estimator answers, about a table or a graph."""

import dataclasses
from numbers import Integral
from typing import Any, Literal

import jax
import numpy as np
import pandas as pd
import scipy.sparse
from jaxtyping import Float, Int
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from ..data._labels import SparseLabels
from ..inference import (
    LossName,
    Marginals,
    Mode,
    anneal,
    best_allowed,
    check_loss,
    decide,
    marginals,
    mode,
    sample,
    top_label_sets,
)
from ..learning import Thresholds
from ..models import MANY, Encoded, Model, Rules, SeenSets, Standardize
from ..preprocessing import Encoder
from ..solvers import on_host
from ._calibration import Calibration
from ._explanations import Explanations
from ._questions import Question, row_weights, spread
from ._targets import Targets

AMONG_SEEN = ("seen", "powerset")

needs_joint = available_if(lambda estimator: estimator._answers_jointly())


def key_from(seed: int) -> jax.Array:
    """`jax.random.key(seed)`, which would itself compile a program."""
    words: Any = np.array([0, seed], np.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


class Predictions(Explanations, Calibration):
    """The prediction methods, which share these arguments.

    - `known` holds labels fixed. It has the form of the training labels, with NaN where not known.
    - `graph` is for a `CollectiveClassifier` alone. Its answers are about each node given what
      the last round knew of its neighbours, and it needs no `X` if it was fitted without.
    - `as_frame=True` gives a pandas frame, with the rows and the labels by name.

    A row whose log-odds are not finite raises a `ValueError` that names it.
    """

    conditional: Any
    _encoder: Encoder
    _scaling: Standardize
    _targets: Targets
    _core: Model
    _seed: int
    _rules: Rules | None = None
    _thresholds: Thresholds | None = None
    _network: Encoded | None = None

    def predict(
        self,
        X: Any = None,
        loss: LossName | Literal["micro_f1", "macro_f1"] = "subset",
        known: Any = None,
        *,
        graph: Any = None,
        costs: Any = None,
        top_k: int | None = None,
        as_frame: bool = False,
    ) -> Any:
        """The label sets with the least expected `loss`, in the form of the training labels.

        `costs=(false_positive, false_negative)`, each a number or one for each label, weigh the
        Hamming loss. Greedy and voting inference, SVMs, and a graph's separate classifiers and
        Gibbs sampling give their own answer whatever the loss.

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
        question = self._question(X, known, graph)
        d = question.known.shape[1]
        # With many labels, only the answers are ever held for all rows.
        parts = question.in_parts(2**22 // d) if d > MANY and graph is None else [question]
        labels = (self._decided(part, loss, costs, top_k) for part in parts)
        if self._targets.format.form == "sparse" and not as_frame:
            return SparseLabels(
                scipy.sparse.vstack([self._targets.decode(x, None) for x in labels])
            )
        labels = np.vstack(list(labels))
        if not as_frame:
            return self._targets.decode(labels, question.index)
        return self._targets.frame(labels, question.index)

    def _decided(self, question: Question, loss: str, costs: Any, top_k: int | None) -> Any:
        if top_k is not None:
            return self._top_labels(question, top_k)
        if loss in Thresholds._fields:
            return self._allowed(self._scores(question) - getattr(self._thresholds, loss), question)
        if costs is None and (loss == "subset" or not self._finds_modes()):
            return self._best_labels(question)
        options = {"loss": loss, "costs": self._checked_costs(costs), "key": self._key()}
        return question.checked(question.ask(decide, (question.known, True), **options).labels)

    @available_if(lambda estimator: not estimator._is_svm())
    def predict_proba(
        self, X: Any = None, known: Any = None, *, graph: Any = None, as_frame: bool = False
    ) -> Any:
        """`P(y_i = 1 | x, known)` for each label. A one-dimensional target gets both classes'."""
        question = self._question(X, known, graph)
        # Rounding to float32 must not turn a probability into a certainty.
        chances = np.clip(self._scores(question), 1e-38, 1 - 1e-9)
        chances = np.where(np.isnan(question.known), chances, question.known)
        columns: Any = self.label_names_
        if self._targets.classes is not None:
            chances, columns = np.hstack([1 - chances, chances]), self._targets.classes[[0, -1]]
        return pd.DataFrame(chances, question.index, columns) if as_frame else chances

    @available_if(lambda estimator: estimator._is_svm())
    def decision_function(
        self, X: Any = None, known: Any = None, *, graph: Any = None, as_frame: bool = False
    ) -> Any:
        """Each label's margin, given the decisions before it, averaged over any chains."""
        question = self._question(X, known, graph)
        margins = self._scores(question)
        if as_frame:
            return pd.DataFrame(margins, question.index, self.label_names_)
        return margins if self._targets.classes is None else margins[:, 0]

    @available_if(lambda estimator: estimator._has_modes())
    def mode(self, X: Any = None, known: Any = None, *, graph: Any = None) -> Mode:
        """The most probable label sets as 0/1, their log-probabilities, and which are certified."""
        return self._mode(self._question(X, known, graph))

    @needs_joint
    def marginals(self, X: Any = None, known: Any = None, *, graph: Any = None) -> Marginals:
        """The probability of each label, with its standard error where it is sampled."""
        return self._marginals(self._question(X, known, graph))

    @needs_joint
    def top_label_sets(
        self, X: Any = None, k: int = 5, known: Any = None, *, graph: Any = None
    ) -> Mode:
        """The `k` most probable label sets `[n, k, d]`, best first, with `ln P(y | x, known)`."""
        question = self._question(X, known, graph)
        only_known = question.known[:, None], np.where(np.arange(k) == 0, 0, -np.inf), True
        top = question.ask(top_label_sets, only_known, k=k)
        log_probs = top.log_prob - question.log_evidence(question.known)[:, None]
        return top._replace(log_prob=question.refuse_nan(log_probs))

    @needs_joint
    def log_prob(
        self, X: Any = None, Y: Any = None, known: Any = None, *, graph: Any = None
    ) -> Float[np.ndarray, " n"]:
        """`ln P(y | x, known)` of each row's label set, summed over any labels that are NaN.

        `Y` is only scored: a node's neighbours are seen through `known` alone.
        """
        question = self._question(X, known, graph)
        Y, known = question.labels(Y, "Y"), question.known
        both = np.where(np.isnan(known), Y, known)
        log_probs = question.refuse_nan(question.log_evidence(both) - question.log_evidence(known))
        return np.where((known == 1 - Y).any(1), -np.inf, log_probs)

    @needs_joint
    def sample(
        self,
        X: Any = None,
        n_samples: int | None = None,
        *,
        known: Any = None,
        graph: Any = None,
        random_state: Any = None,
    ) -> Int[np.ndarray, "... n d"]:
        """Draw each row's label set on its own, as 0/1: `[n, d]`, or `[n_samples, n, d]`."""
        question, random = self._question(X, known, graph), check_random_state(random_state)

        def draw(model: Model, X: Any, **options: Any) -> Any:
            key = key_from(random.randint(2**31 - 1))
            drawn = sample(model, X, n_samples or 1, key=key, **options)
            return np.asarray(drawn).swapaxes(0, 1)

        drawn = question.ask(draw, (question.known[:, None],)).swapaxes(0, 1)
        first = question.checked(drawn[0])
        return first if n_samples is None else drawn

    def score(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        graph: Any = None,
        known: Any = None,
    ) -> float:
        """Exact match: the share of rows whose labels in `y` are all predicted rightly.

        Labels that are NaN in `y`, or given in `known`, are not scored. A row with a tag that
        training lacked is a miss.
        """
        question = self._question(X, known, graph)
        (y, rows), n = question.align(y, "y"), len(question.known)
        Y, has_unseen_tag = (spread(part, rows, n) for part in self._targets.encode_truth(y))
        scored = ~np.isnan(Y) & np.isnan(question.known)
        if not scored.any():
            raise ValueError("There is nothing to score: every label in y is NaN or in known.")
        sample_weight, rows = question.align(sample_weight, "sample_weight")
        weight = row_weights(sample_weight, rows, scored)
        predicted = self._best_labels(question)
        right = ((predicted == Y) | ~scored).all(1) & (has_unseen_tag != 1)
        return float(np.average(right, weights=weight))

    @property
    def model_(self) -> Any:
        """The whole predictor. It takes numeric features as `fit` did, and scales them itself."""
        model = self._predictor()
        first = self._scaling if self._network is None else self._network
        return dataclasses.replace(model, features=(first, *model.features))

    def _predictor(self) -> Any:
        """The pure model of scaled features, with the label sets that `inference` picks among."""
        core, inference = self._fitted()._core, self._inference()
        seen = getattr(core, "seen", None)
        if seen is None or (inference == "powerset" and seen.powerset is not None):
            return core
        return dataclasses.replace(
            core, seen=SeenSets(seen.label_sets) if inference == "seen" else None
        )

    @property
    def thresholds_(self) -> Thresholds:
        if (thresholds := self._fitted()._thresholds) is None:
            raise AttributeError("Thresholds are tuned only with tune_thresholds=True.")
        return thresholds

    @property
    def label_names_(self) -> list[Any] | None:
        return self._fitted()._targets.format.names

    @property
    def classes_(self) -> Any:
        targets = self._fitted()._targets
        d = targets.format.n_labels
        if targets.classes is not None:
            return targets.classes
        # Scorers would take the numbers of one or two labels for the classes of a single target.
        return np.arange(d) if d > 2 else np.tile(targets.format.values, (d, 1))

    @property
    def n_features_in_(self) -> int:
        return self._fitted()._encoder.n_inputs

    @property
    def feature_names_in_(self) -> np.ndarray:
        if (names := self._fitted()._encoder.names) is None:
            raise AttributeError("The features had no names.")
        return np.array(names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_core")

    def _fitted(self) -> "Predictions":
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self

    def _is_svm(self) -> bool:
        return isinstance(self.conditional, str) and self.conditional == "svm"

    def _answers_jointly(self) -> bool:
        """Whether each row has a distribution over label sets."""
        return not self._is_svm()

    def _inference(self) -> str:
        return "greedy" if self._is_svm() else getattr(self, "inference", "exact")

    def _finds_modes(self) -> bool:
        return self._answers_jointly() and self._inference() in ("exact", "anneal", *AMONG_SEEN)

    def _has_modes(self) -> bool:
        """Whether `mode` and costs may be asked for."""
        return self._finds_modes()

    def _key(self) -> jax.Array:
        return key_from(self._fitted()._seed)

    def _encode(self, X: Any) -> Any:
        X = X if self._network is None else self._network(X)
        return self._fitted()._encoder.transform(X, owner=type(self).__name__)

    def _question(self, X: Any, known: Any, graph: Any) -> Question:
        if graph is not None:
            raise TypeError(f"{type(self).__name__} takes no graph. Use a CollectiveClassifier.")
        if X is None:
            raise TypeError(f"{type(self).__name__} needs X, the rows to answer for.")
        return Question(self._fitted(), X, known)

    def _best_labels(self, question: Question) -> Int[np.ndarray, "n d"]:
        if self._finds_modes():
            return np.asarray(self._mode(question).labels)
        labels = question.own_labels()
        if self._rules is None or self._answers_jointly():
            return labels
        # The least sure labels give way first.
        sureness = abs(self._scores(question) - (0 if self._is_svm() else 0.5)) + 1e-6
        return self._allowed(sureness * (2 * labels - 1), question)

    def _allowed(self, gains: Float[np.ndarray, "n d"], question: Question) -> Any:
        given: Any = gains, question.known
        with on_host():
            return best_allowed(self._rules, *given).astype(int)

    def _mode(self, question: Question) -> Mode:
        inference, only_known = self._inference(), (question.known, 0, True)
        if inference == "anneal":
            return question.ask(anneal, only_known, key=self._key())
        if inference in AMONG_SEEN and self._predictor().seen is None:
            raise ValueError(f'inference="{inference}" must be set before fit, which lists sets.')
        return question.ask(mode, only_known)

    def _marginals(self, question: Question) -> Marginals:
        return question.ask(marginals, (question.known, 0, True, 0), key=self._key())

    def _scores(self, question: Question) -> Float[np.ndarray, "n d"]:
        """Each label's probability, or an SVM's margin."""
        if self._answers_jointly():
            return np.asarray(self._marginals(question).probabilities, float)
        return question.own_scores().astype(float)

    def _top_labels(self, question: Question, k: Any) -> Int[np.ndarray, "n d"]:
        known, d = question.known, question.known.shape[1]
        if not isinstance(k, Integral) or not 1 <= int(k) <= d:
            raise ValueError(f"top_k is a whole number from 1 to the {d} labels, not {k!r}.")
        scores = np.select([known == 1, known == 0], [np.inf, -np.inf], self._scores(question))
        last = -np.partition(-scores, int(k) - 1, axis=1)[:, int(k) - 1, None]
        room = int(k) - (scores > last).sum(1, keepdims=True)
        chosen = (scores > last) | ((scores == last) & ((scores == last).cumsum(1) <= room))
        return np.where(np.isnan(known), chosen, known).astype(int)

    def _checked_costs(self, costs: Any) -> tuple[np.ndarray, np.ndarray] | None:
        if costs is None:
            return None
        d = self._fitted()._targets.format.n_labels
        parts = [np.asarray(cost, float) for cost in costs] if np.iterable(costs) else []
        if len(parts) != 2 or any(
            part.shape not in ((), (d,)) or not (np.isfinite(part) & (part > 0)).all()
            for part in parts
        ):
            raise ValueError(
                f"costs is (false_positive, false_negative), each one or {d} positive numbers."
            )
        return parts[0], parts[1]
