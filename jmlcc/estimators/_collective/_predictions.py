"""Everything that a fitted `CollectiveClassifier` answers."""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from ...collective._inference import Inference, infer, settle, task_of
from ...collective._model import CollectiveModel
from ...inference import _decisions, _modes, _probabilities
from ...inference._decisions import LossName
from ...inference._modes import Mode
from ...inference._probabilities import Marginals
from ...solvers._blocks import bucket
from ...solvers._placement import pad_rows, place
from ...solvers._sparse import Matrix, append_columns
from .._predictions import Predictions
from ._graphs import read_graph


def _is_svm(estimator: Any) -> bool:
    return estimator._is_svm()


def _answers_jointly(estimator: Any) -> bool:
    return estimator._has_distribution() and estimator.update != "gibbs"


class _Beside(eqx.Module):
    """A feature map that appends the relational inputs."""

    relational: Float[Array, "n q"]

    def __call__(self, X: Matrix) -> Matrix:
        return append_columns(X, self.relational)


class CollectivePredictions(Predictions):
    """Every method takes the whole `graph`, and `known` labels with NaN where there are none.

    The estimator keeps no labels, so to label the rest of the training graph pass `known=Y`.
    """

    update: Any
    max_rounds: int
    n_sweeps: int
    _core: Any
    _blind: CollectiveModel | None
    _known_share: float

    def infer(self, X: Any, known: Any = None, *, graph: Any = None) -> Inference:
        """The labels and scores, each round's labels, and whether they converged or cycled."""
        return self._infer(X, known, graph, history=self.update != "gibbs")

    def predict(
        self,
        X: Any,
        loss: LossName = "subset",
        known: Any = None,
        *,
        graph: Any = None,
        costs: Any = None,
    ) -> Any:
        """Every node's label set, in the form of the training labels.

        A joint local model gives the best for `loss`, given the neighbours. Separate classifiers,
        SVMs and Gibbs sampling give their own answer whatever the loss.
        """
        _decisions.check_loss(loss, costs)
        if not _answers_jointly(self):
            if costs is not None:
                raise ValueError("Costs need a joint local model that gives probabilities.")
            labels = self._infer(X, known, graph).labels
        elif loss == "subset":
            labels = self.mode(X, known, graph=graph).labels
        else:
            options = {"loss": loss, "costs": self._checked_costs(costs), "key": self._key()}
            ask, known = self._settled(X, known, graph)
            labels = ask(_decisions.decide, (known, True), **options).labels
        return self._targets.decode(labels, X.index if isinstance(X, pd.DataFrame) else None)

    @available_if(lambda estimator: not estimator._is_svm())
    def predict_proba(
        self, X: Any, known: Any = None, *, graph: Any = None
    ) -> Float[np.ndarray, "n d"]:
        """Each label's probability, given what the last round knew of the neighbours."""
        if _answers_jointly(self):
            chances = self.marginals(X, known, graph=graph).probabilities
        else:
            chances = self._infer(X, known, graph).scores
        # Rounding to float32 must not turn a probability into a certainty.
        chances = np.clip(chances.astype(float), 1e-38, 1 - 1e-9)
        if known is not None:
            known = self._targets.encode(known)
            chances = np.where(np.isnan(known), chances, known)
        return chances if self._targets.classes is None else np.hstack([1 - chances, chances])

    @available_if(_is_svm)
    def decision_function(
        self, X: Any, known: Any = None, *, graph: Any = None
    ) -> Float[np.ndarray, "n d"]:
        """Each label's margin in the last round."""
        margins = self._infer(X, known, graph).scores.astype(float)
        return margins if self._targets.classes is None else margins[:, 0]

    @available_if(_answers_jointly)
    def mode(self, X: Any, known: Any = None, *, graph: Any = None) -> Mode:
        """Each node's most probable label set given its neighbours, and which are certified."""
        ask, known = self._settled(X, known, graph)
        return ask(_modes.mode, (known, 0, True))

    @available_if(_answers_jointly)
    def marginals(self, X: Any, known: Any = None, *, graph: Any = None) -> Marginals:
        """The probability of each label, with its standard error where it is sampled."""
        ask, known = self._settled(X, known, graph)
        return ask(_probabilities.marginals, (known, 0, True, 0), key=self._key())

    @available_if(_answers_jointly)
    def top_label_sets(self, X: Any, k: int = 5, known: Any = None, *, graph: Any = None) -> Mode:
        """Each node's `k` most probable label sets `[n, k, d]`, with `ln P(y | x, known)`."""
        ask, known = self._settled(X, known, graph)
        certain = known[:, None], np.where(np.arange(k) == 0, 0, -np.inf), True
        top = ask(_modes.top_label_sets, certain, k=k)
        return top._replace(log_prob=top.log_prob - self._log_evidence(ask, known)[:, None])

    @available_if(_answers_jointly)
    def log_prob(
        self, X: Any, Y: Any, known: Any = None, *, graph: Any = None
    ) -> Float[np.ndarray, " n"]:
        """`ln P(y | x, known)` of each node's label set, summed over any labels that are NaN.

        `Y` is only scored: the neighbours are seen through `known` alone.
        """
        ask, known = self._settled(X, known, graph)
        Y = self._labels(Y, len(known))
        both = np.where(np.isnan(known), Y, known)
        log_probs = self._log_evidence(ask, both) - self._log_evidence(ask, known)
        return np.where((known == 1 - Y).any(1), -np.inf, log_probs)

    @available_if(_answers_jointly)
    def sample(
        self,
        X: Any,
        n_samples: int | None = None,
        *,
        known: Any = None,
        graph: Any = None,
        random_state: Any = None,
    ) -> Int[np.ndarray, "... n d"]:
        """Draw each node's label set on its own, as 0/1: `[n, d]`, or `[n_samples, n, d]`."""
        key = jax.random.key(check_random_state(random_state).randint(2**31 - 1))

        def draw(model: Any, X: Any, **options: Any) -> Any:
            drawn = _probabilities.sample(model, X, n_samples or 1, key=key, **options)
            return drawn.swapaxes(0, 1)

        ask, known = self._settled(X, known, graph)
        drawn = ask(draw, (known[:, None],)).swapaxes(0, 1)
        return drawn[0] if n_samples is None else drawn

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, graph: Any = None, known: Any = None
    ) -> float:
        """Exact match, over the nodes that have a label in `y` which is not in `known`."""
        predicted = self._targets.encode(self.predict(X, known=known, graph=graph))
        Y = self._labels(y, len(predicted))
        if known is not None:
            Y = np.where(np.isnan(self._labels(known, len(Y))), Y, np.nan)
        if np.isnan(Y).all():
            raise ValueError("There is nothing to score: every label in y is NaN or in known.")
        weight = np.ones(len(Y)) if sample_weight is None else np.asarray(sample_weight, float)
        right = ((predicted == Y) | np.isnan(Y)).all(1)
        return float(np.average(right, weights=weight * ~np.isnan(Y).all(1)))

    @property
    def model_(self) -> Any:
        """The pure model, for `collective.infer`. It scales the numeric features itself."""
        return super().model_

    def _arguments(self, X: Any, known: Any, graph: Any) -> tuple[CollectiveModel, Any, Any, Any]:
        """The model that suits so many known labels, and the rest as the pure layer takes it."""
        encoded = self._encode(X)
        n, d = encoded.shape[0], self._core.n_labels
        edges = read_graph(graph, X if isinstance(X, pd.DataFrame) else encoded)
        known = np.full((n, d), np.nan) if known is None else self._labels(known, n)
        nearly_blind = np.mean(~np.isnan(known)) < self._known_share / 10
        model = self._blind if nearly_blind and self._blind is not None else self._core
        return model, self._scaling.transform(encoded), edges, known

    def _update(self) -> Any:
        return "synchronous" if self.update == "stacked" else self.update

    def _infer(self, X: Any, known: Any, graph: Any, history: bool = False) -> Any:
        *arguments, known = self._arguments(X, known, graph)
        options = {"max_rounds": self.max_rounds, "n_sweeps": self.n_sweeps, "history": history}
        options |= {"update": self._update(), "key": self._key(), "mesh": self.mesh}
        return jax.device_get(infer(*arguments, known=known, **options))

    def _settled(self, X: Any, known: Any, graph: Any) -> tuple[Callable[..., Any], Any]:
        """Run the rounds. Give a way to query the local model at their end, and `known`."""
        model, X, edges, known = self._arguments(X, known, graph)
        task = task_of(model, X, edges, known, self._update(), self._key(), self.mesh)
        relational = np.asarray(settle(task, self.max_rounds, False, self._key())[1])
        free = np.flatnonzero(np.isnan(known).any(1))

        def ask(
            query: Callable[..., Any], certain: tuple, given: Any = known, **options: Any
        ) -> Any:
            """Answer for the nodes with an unknown label. `certain` has the others' fields."""
            size = bucket(len(free))
            beside = _Beside(place(self.mesh, pad_rows(relational[free], size))[0])
            features = (*model.features, beside, *model.local.features)
            answer = query(
                dataclasses.replace(model.local, features=features),
                pad_rows(X[free], size),
                known=None if np.isnan(given[free]).all() else pad_rows(given[free], size),
                mesh=self.mesh,
                memory_budget=self.memory_budget,
                **options,
            )

            def merge(found: Array, certain: Any) -> np.ndarray:
                merged = np.empty((len(known), *found.shape[1:]), found.dtype)
                merged[:] = np.nan_to_num(certain, neginf=-np.inf)
                merged[free] = np.asarray(found)[: len(free)]
                return merged

            fields, kind = jax.tree.flatten(answer)
            return kind.unflatten(map(merge, fields, certain))

        return ask, known

    def _log_evidence(self, ask: Callable[..., Any], Y: Any) -> Float[np.ndarray, " n"]:
        """`ln P` of the labels in `Y` that are not NaN, at the nodes that `ask` answers for."""

        def whole(model: Any, X: Any, known: Any, **options: Any) -> Any:
            return _probabilities.log_prob(model, X, known, **options)

        def partial(model: Any, X: Any, **options: Any) -> Any:
            return _probabilities.marginals(model, X, key=self._key(), **options).log_evidence

        unknown = np.isnan(Y)
        log_probs = np.where(unknown.any(1), 0.0, ask(whole, (0,), np.nan_to_num(Y)))
        if (some := unknown.any(1) & ~unknown.all(1)).any():
            log_probs[some] = ask(partial, (0,), Y)[some]
        return log_probs
