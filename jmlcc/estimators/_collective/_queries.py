"""A query about a graph: run the rounds, then the local model on the unlabelled nodes."""

import dataclasses
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self, TypedDict

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from ..._backend import (
    Array,
    Matrix,
    append_columns,
    pad_rows,
    place_column,
    runs_in_numpy,
)
from ..._inputs import FeaturesLike, LabelsLike
from ...collective import Inference, Update, infer, last_round
from ...models import Model
from .._located import Locate
from .._queries import Query
from ._graphs import AlignedGraph

if TYPE_CHECKING:
    from ._classifier import CollectiveClassifier


@runs_in_numpy
class _AppendColumns(eqx.Module):
    """A feature map that appends the relational inputs."""

    relational: Float[Array, "n q"]

    def __call__(self, X: Matrix) -> Matrix:
        return append_columns(X, self.relational)


@runs_in_numpy
class _Encoded(eqx.Module):
    """A feature map that gives what a graph's encoder made of the rows, in their place."""

    features: Float[Array, "n h"]

    def __call__(self, X: Matrix) -> Matrix:
        return self.features


class Schedule(TypedDict):
    """How `collective.infer` is to iterate."""

    update: Update
    max_rounds: int
    n_sweeps: int


class _LastRound(NamedTuple):
    """The local model that suits so many known labels, its answers, and its relational inputs."""

    local: Model
    labels: Int[np.ndarray, "n d"]
    scores: Float[np.ndarray, "n d"]
    relational: Float[np.ndarray, "n q"]


class GraphQuery(Query):
    """The nodes of a graph that a fitted `CollectiveClassifier` is to answer for."""

    estimator: "CollectiveClassifier"

    def __init__(
        self, estimator: "CollectiveClassifier", graph: AlignedGraph, known: LabelsLike | None
    ):
        self.edges = graph.edges
        self.nodes = graph.nodes
        super().__init__(estimator, graph.X, known)
        self.active = np.asarray(np.isnan(self.known).any(1))
        self.update: Update = estimator._schedule()["update"]

    def _naming(
        self, *, X: FeaturesLike, y: LabelsLike | None, known: LabelsLike | None
    ) -> tuple[pd.Index, Locate]:
        return self.nodes.names, self.nodes.locate

    def take(self, rows: Int[np.ndarray, " some"]) -> Self:
        """Some of the nodes, which keep what the last round told them of their neighbours."""
        part = super().take(rows)
        local, *by_node = self.last_round
        part.last_round = _LastRound(local, *(each[rows] for each in by_node))
        return part

    def _model_for(self, rows: Int[np.ndarray, " some"], size: int) -> Model:
        core = self.estimator._core
        local = self.last_round.local
        inputs = place_column(self.estimator.mesh, pad_rows(self.last_round.relational[rows], size))
        if core.encoder is None:
            features = (*core.features, _AppendColumns(inputs), *local.features)
        else:
            features = (_Encoded(inputs), *local.features)
        return dataclasses.replace(local, features=features)

    def _direct_labels(self) -> Int[np.ndarray, "n d"]:
        if self.estimator._answers_jointly():
            return super()._direct_labels()
        if self.estimator._core.joint or self.update == "gibbs":
            return np.asarray(self.rounds().labels)
        self.refuse_nan(self.last_round.scores)
        return self.last_round.labels

    def _direct_scores(self) -> Float[np.ndarray, "n d"]:
        return np.asarray(self.rounds().scores)

    @cached_property
    def last_round(self) -> _LastRound:
        estimator = self.estimator
        local, by_node = last_round(
            estimator._core,
            self.scaled(self.X),
            self.edges,
            self.known,
            update=self.update,
            max_rounds=estimator.max_rounds,
            key=estimator._key(),
            mesh=estimator.mesh,
            memory_budget=estimator.memory_budget,
        )
        return _LastRound(local, *map(np.asarray, by_node))

    def rounds(self, history: bool = False) -> Inference:
        """Where collective inference ends."""
        estimator = self.estimator
        run = infer(
            estimator._core,
            self.scaled(self.X),
            self.edges,
            known=self.known,
            **estimator._schedule(),
            history=history,
            key=estimator._key(),
            mesh=estimator.mesh,
            memory_budget=estimator.memory_budget,
        )
        run = jax.device_get(run)
        self.refuse_nan(run.scores)
        return run
