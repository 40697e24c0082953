"""A question about a graph: run the rounds, then ask the local model about the unlabelled nodes."""

import dataclasses
import warnings
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int

from ...collective._inference import Inference, infer, settle, task_of
from ...collective._model import CollectiveModel
from ...models._mixture import Model
from ...solvers._placement import pad_rows, place
from ...solvers._sparse import Matrix, append_columns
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
        relational = place(self.estimator.mesh, pad_rows(self.relational[rows], size))[0]
        features = (*self.model.features, _AppendColumns(relational), *self.model.local.features)
        local = dataclasses.replace(self.model.local, features=features)
        return local, pad_rows(self.scaled(self.X[rows]), size)

    def own_labels(self) -> Int[np.ndarray, "n d"]:
        return super().own_labels() if self.estimator._answers_jointly() else self.rounds().labels

    def own_scores(self) -> Float[np.ndarray, "n d"]:
        return self.rounds().scores

    @cached_property
    def model(self) -> CollectiveModel:
        """The model that suits so many known labels."""
        estimator = self.estimator
        knows_few = np.mean(~np.isnan(self.known)) < estimator._known_share / 10
        return estimator._blind if knows_few and estimator._blind is not None else estimator._core

    @cached_property
    def relational(self) -> Float[np.ndarray, "n q"]:
        """What each node knows of its neighbours after the last round."""
        estimator, key = self.estimator, self.estimator._key()
        graph = self.model, self.scaled(self.X), self.network.edges
        task = task_of(*graph, self.known, self.update, key, estimator.mesh)
        return np.asarray(settle(task, estimator.max_rounds, False, key)[1])

    def rounds(self, history: bool = False) -> Any:
        """Where collective inference ends."""
        estimator = self.estimator
        options = {"max_rounds": estimator.max_rounds, "n_sweeps": estimator.n_sweeps}
        options |= {"update": self.update, "key": estimator._key(), "mesh": estimator.mesh}
        graph = self.model, self.scaled(self.X), self.network.edges
        run: Inference = jax.device_get(infer(*graph, known=self.known, history=history, **options))
        self.refuse_nan(np.asarray(run.scores))
        return run
