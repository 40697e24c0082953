"""A question about a graph: run the rounds, then ask the local model about the unlabelled nodes."""

import dataclasses
import warnings
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int

from ...collective import infer
from ...collective._internal import Inference, request_of, settled, with_suited_model
from ...models import Model
from ...solvers import Matrix, append_columns, pad_rows, place, to_host
from .._questions import Question
from ._graphs import Network, fingerprint


class _AppendColumns(eqx.Module):
    """A feature map that appends the relational inputs."""

    relational: Float[Array, "n q"]

    def __call__(self, X: Matrix) -> Matrix:
        return append_columns(X, self.relational)


class GraphQuestion(Question):
    """A whole graph, put to a fitted `CollectiveClassifier`."""

    def __init__(self, estimator: Any, network: Network, known: Any):
        self.network = network
        super().__init__(estimator, network.X, known)
        self.index, self.asked = network.index, np.isnan(self.known).any(1)
        self.update: Any = "synchronous" if estimator.update == "stacked" else estimator.update
        if known is None and estimator._training_graph == fingerprint(network.edges):
            warnings.warn(
                "This looks like the training graph, but without known= the model sees none of "
                "its labels. Pass known=y to label the other nodes, or known={} if none is meant.",
                stacklevel=4,
            )

    def align(self, values: Any, name: str) -> tuple[Any, Int[np.ndarray, " given"] | None]:
        return self.network.align(values, name)

    def batch(self, rows: Int[np.ndarray, " some"], size: int) -> tuple[Model, Any]:
        local, (_, _, relational) = self.last_round
        beside = _AppendColumns(place(self.estimator.mesh, pad_rows(relational[rows], size))[0])
        features = (*self.estimator._core.features, beside, *local.features)
        return dataclasses.replace(local, features=features), pad_rows(
            self.scaled(self.X[rows]), size
        )

    def own_labels(self) -> Int[np.ndarray, "n d"]:
        if self.estimator._answers_jointly():
            return super().own_labels()
        if self.estimator._core.joint or self.update == "gibbs":
            return self.rounds().labels
        labels, scores, _ = self.last_round[1]
        self.refuse_nan(scores)
        return labels

    def own_scores(self) -> Float[np.ndarray, "n d"]:
        return self.rounds().scores

    @cached_property
    def last_round(self) -> tuple[Model, tuple[np.ndarray, ...]]:
        """The local model that suits so many known labels, and what `settled` gives for it."""
        estimator = self.estimator
        graph = estimator._core, self.scaled(self.X), self.network.edges, self.known
        where = estimator.mesh, estimator.memory_budget
        return with_suited_model(
            lambda request: (request.model.local, to_host(settled(request, estimator.max_rounds))),
            request_of(*graph, self.update, estimator._key(), *where),
        )

    def rounds(self, history: bool = False) -> Any:
        """Where collective inference ends."""
        estimator = self.estimator
        options = {"max_rounds": estimator.max_rounds, "n_sweeps": estimator.n_sweeps}
        options |= {"update": self.update, "key": estimator._key(), "mesh": estimator.mesh}
        options |= {"memory_budget": estimator.memory_budget}
        graph = estimator._core, self.scaled(self.X), self.network.edges
        run: Inference = jax.device_get(infer(*graph, known=self.known, history=history, **options))
        self.refuse_nan(np.asarray(run.scores))
        return run
