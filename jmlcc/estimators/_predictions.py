"""Everything that a fitted estimator answers."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.sharding import Mesh
from jaxtyping import Float, Int
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from ..data._encoding import Encoder
from ..inference import _annealing, _decisions, _modes, _probabilities
from ..inference._decisions import LossName
from ..inference._modes import Mode
from ..inference._probabilities import Marginals
from ..models._mixture import Model
from ..models._powerset import Powerset
from ..solvers._blocks import bucket
from ..solvers._placement import pad_rows
from ._label_sets import AMONG_SEEN
from ._scaling import Scaling
from ._targets import Targets

BATCH_ROWS = 16_384


def _is_probabilistic(estimator: Any) -> bool:
    return not estimator._is_svm()


def _finds_modes(estimator: Any) -> bool:
    return estimator._inference() in ("exact", "anneal", *AMONG_SEEN)


class Predictions:
    """Wherever a method takes `known`, it has the form of the labels, with NaN where not known."""

    conditional: Any
    mesh: Mesh | None
    memory_budget: int
    _encoder: Encoder
    _scaling: Scaling
    _targets: Targets
    _core: Model
    _seed: int
    _label_sets: np.ndarray | None
    _powerset: Powerset | None = None

    def predict(
        self, X: Any, loss: LossName = "subset", known: Any = None, *, costs: Any = None
    ) -> Any:
        """The label sets with the least expected `loss`, in the form of the training labels.

        `costs=(false_positive, false_negative)`, each a number or one for each label, weigh the
        Hamming loss. Greedy and voting inference give their own answer whatever the loss.
        """
        _decisions.check_loss(loss, costs)
        if not _finds_modes(self):
            if costs is not None:
                raise ValueError("Costs need probabilities: use exact inference, and no SVM.")
            labels = self._ask(_modes.greedy, X, known)
        elif loss == "subset":
            labels = self.mode(X, known).labels
        else:
            options = {"loss": loss, "costs": self._checked_costs(costs), "key": self._key()}
            labels = self._ask(_decisions.decide, X, known, **options).labels
        return self._targets.decode(labels, X.index if isinstance(X, pd.DataFrame) else None)

    @available_if(_finds_modes)
    def mode(self, X: Any, known: Any = None) -> Mode:
        """The most probable label sets as 0/1, their log-probabilities, and which are certified."""
        inference = self._fitted()._inference()
        if inference == "anneal":
            return self._ask(_annealing.anneal, X, known, key=self._key())
        if inference not in AMONG_SEEN:
            return self._ask(_modes.mode, X, known)
        if (self._label_sets if inference == "seen" else self._powerset) is None:
            raise ValueError(f'inference="{inference}" must be set before fit, which lists sets.')
        if inference == "seen":
            return self._ask(_modes.best_among, X, known, label_sets=self._label_sets)
        options = {"label_sets": self._label_sets, "powerset": self._powerset}
        return self._ask(_modes.best_with_powerset, X, known, **options)

    @available_if(_is_probabilistic)
    def top_label_sets(self, X: Any, k: int = 5, known: Any = None) -> Mode:
        """The `k` most probable label sets `[n, k, d]`, best first, with `ln P(y | x, known)`."""
        top = self._ask(_modes.top_label_sets, X, known, k=k)
        if known is None:
            return top
        return top._replace(log_prob=top.log_prob - self.marginals(X, known).log_evidence[:, None])

    @available_if(_is_probabilistic)
    def marginals(self, X: Any, known: Any = None) -> Marginals:
        """The probability of each label, with its standard error where it is sampled."""
        return self._ask(_probabilities.marginals, X, known, key=self._key())

    @available_if(_is_probabilistic)
    def predict_proba(self, X: Any, known: Any = None) -> Float[np.ndarray, "n d"]:
        """`P(y_i = 1 | x, known)` for each label. A one-dimensional target gets both classes'."""
        # Rounding to float32 must not turn a probability into a certainty.
        chances = np.clip(self.marginals(X, known).probabilities.astype(float), 1e-38, 1 - 1e-9)
        if known is not None:
            known = self._targets.encode(known)
            chances = np.where(np.isnan(known), chances, known)
        return chances if self._targets.classes is None else np.hstack([1 - chances, chances])

    @available_if(_is_probabilistic)
    def log_prob(self, X: Any, Y: Any) -> Float[np.ndarray, " n"]:
        """`ln P(y | x)` of each row's label set, summed over any labels that are NaN."""
        X = self._encode(X)
        Y = self._labels(Y, X.shape[0])
        log_probs = self._in_batches(
            lambda model, X, known, **options: _probabilities.log_prob(model, X, known, **options),
            X,
            np.nan_to_num(Y),
        ).astype(float)
        if len(partial := np.flatnonzero(np.isnan(Y).any(1))):
            found = self._in_batches(
                _probabilities.marginals, X[partial], Y[partial], key=self._key()
            )
            log_probs[partial] = found.log_evidence
        return log_probs

    @available_if(_is_probabilistic)
    def sample(
        self, X: Any, n_samples: int | None = None, *, known: Any = None, random_state: Any = None
    ) -> Int[np.ndarray, "... n d"]:
        """Draw label sets as 0/1: `[n, d]`, or `[n_samples, n, d]`."""
        random = check_random_state(random_state)

        def draw(model: Model, X: Any, **options: Any) -> Any:
            key = jax.random.key(random.randint(2**31 - 1))
            drawn = _probabilities.sample(model, X, n_samples, key=key, **options)
            return jnp.moveaxis(drawn, -2, 0)

        return np.moveaxis(self._ask(draw, X, known), 0, -2)

    @available_if(lambda estimator: estimator._is_svm())
    def decision_function(self, X: Any, known: Any = None) -> Float[np.ndarray, "n d"]:
        """Each label's margin, given the greedy decisions before it, averaged over any chains."""
        margins = self._ask(_modes.greedy_margins, X, known).astype(float)
        return margins if self._targets.classes is None else margins[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Exact match: the share of rows whose known labels are all predicted rightly."""
        predicted = self._targets.encode(self.predict(X))
        Y = self._labels(y, len(predicted))
        weight = np.ones(len(Y)) if sample_weight is None else np.asarray(sample_weight, float)
        right = ((predicted == Y) | np.isnan(Y)).all(1)
        return float(np.average(right, weights=weight * ~np.isnan(Y).all(1)))

    @property
    def model_(self) -> Model:
        """The pure model. It takes numeric features as `fit` did, and scales them itself."""
        features = (self._fitted()._scaling.as_feature_map(), *self._core.features)
        return dataclasses.replace(self._core, features=features)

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
        return np.arange(d) if d > 2 else np.tile([0, 1], (d, 1))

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

    def _inference(self) -> str:
        return "greedy" if self._is_svm() else getattr(self, "inference", "exact")

    def _key(self) -> jax.Array:
        return jax.random.key(self._fitted()._seed)

    def _encode(self, X: Any) -> Any:
        return self._fitted()._encoder.transform(X, owner=type(self).__name__)

    def _labels(self, Y: Any, n: int) -> Float[np.ndarray, "n d"]:
        Y = self._targets.encode(Y)
        if len(Y) != n:
            raise ValueError(f"X has {n} rows, but the labels have {len(Y)}.")
        return Y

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

    def _ask(self, query: Callable[..., Any], X: Any, known: Any, **options: Any) -> Any:
        X = self._encode(X)
        known = None if known is None else self._labels(known, X.shape[0])
        return self._in_batches(query, X, known, **options)

    def _in_batches(self, query: Callable[..., Any], X: Any, known: Any, **options: Any) -> Any:
        """Run a pure query on batches of a few fixed sizes, which share their compiled code."""
        options |= {"mesh": self.mesh, "memory_budget": self.memory_budget}
        n, answers = X.shape[0], []
        size = min(bucket(n), BATCH_ROWS)
        for first in range(0, n, size):
            batch = pad_rows(self._scaling.transform(X[first : first + size]), size)
            given = None if known is None else pad_rows(known[first : first + size], size)
            answers.append(jax.device_get(query(self._core, batch, known=given, **options)))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:n], *answers)
