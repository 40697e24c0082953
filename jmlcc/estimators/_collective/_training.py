"""Fitting a `CollectiveClassifier`'s pure model to a graph whose data are already encoded."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jaxtyping import Array, Float, PRNGKeyArray
from sklearn.base import clone

from ...collective._aggregates import Aggregate, known_inputs, label_rates
from ...collective._model import CollectiveModel, Relational, Stack
from ...collective._regressions import (
    Wiring,
    about_same_label,
    parent_columns,
    regress,
    regress_with_openings,
)
from ...collective._stacking import SIZES, first_inputs, rehearse, with_echo
from ...learning._experts import FINAL_TOLERANCE, Recipe
from ...learning._fitting import FitInfo
from ...learning._missing import redraw_unknown
from ...learning._rows import Rows, penalties
from ...models._conditionals import MLP, Linear
from ...models._mixture import Expert, Mixture, Model, as_mixture, map_arrays
from ...models._structure import Structure
from ...solvers._compile import compiled
from ...solvers._design import design_of
from ...solvers._losses import Logistic, SquaredHinge
from ...solvers._placement import place
from ...solvers._sparse import append_columns
from ._features import prepare_features
from ._nodes import FOLDS, Labelled, Nodes
from ._tuning import CrossValidation, Layout, Penalties

WORTH_A_ROUND = 0.002
"""A stack grows while a round takes this share off the held-out loss."""
REDRAWS = 3


class Training:
    """The steps of one fit. `settings` is the estimator, of which only parameters are read."""

    def __init__(
        self,
        settings: Any,
        nodes: Nodes,
        aggregate: Aggregate,
        structure: Structure,
        key: PRNGKeyArray,
    ):
        self.settings, self.aggregate = settings, aggregate
        self.structure, self.key = structure, key
        self.loss = SquaredHinge() if settings._is_svm() else Logistic()
        self.is_chain = settings._is_joint() and structure.max_parents != 0
        unknown = np.isnan(nodes.Y)
        self.whole = bool((unknown == unknown[:, :1]).all())
        self.features, self.nodes, self.condensing_penalty = prepare_features(settings, nodes, key)
        self.labelled = self.nodes.labelled()
        self.sample = self.labelled if self.nodes.is_small else self.nodes.sample()

    def run(
        self, labelled: Labelled, known: Float[np.ndarray, "n d"]
    ) -> tuple[CollectiveModel, FitInfo, Penalties]:
        """Fit to some labelled nodes, whose neighbours show the labels in `known`."""
        settings, graph = self.settings, self.nodes.graph
        stacked, d = settings.update == "stacked", known.shape[1]
        seen = place(settings.mesh, known)[0]
        read = first_inputs if stacked else known_inputs
        inputs = read(self.aggregate, graph, seen, self.whole)
        same = about_same_label(d, inputs.shape[1])
        if stacked:
            same[:, -SIZES * len(graph.relations) :] = True
        chosen, automatic = self._first_penalties()
        scored = self.condensing_penalty is not None
        layout = Layout(same, set(settings.dependencies), "neighbours" in automatic, scored)

        stack = None
        if stacked:
            stack, inputs, chosen = self._stack(seen, inputs, layout, chosen, automatic)
            automatic = [name for name in automatic if name == "labels"]
        if automatic:
            validation = CrossValidation(self.loss, self.sample, layout)
            sampled = self.sample.take(inputs)
            chosen = validation.search(sampled, self.structure.parents, chosen, automatic)

        rows, relational = labelled.rows, labelled.take(inputs)
        del inputs
        wiring = layout.wiring(rows, relational, parent_columns(self.structure), chosen)
        local, info = self._local(labelled, relational, wiring)
        attributes = None
        if settings.bootstrap == "attributes" and not stacked:
            attributes, _ = self._regress(rows, relational, wiring.features_only())
        described = settings._is_joint(), graph.directed, len(graph.edge_types)
        model = CollectiveModel(local, self.aggregate, *described, attributes, stack, self.features)
        return model, info, chosen._replace(features=self.condensing_penalty or chosen.features)

    def _first_penalties(self) -> tuple[Penalties, list[str]]:
        """The given penalties with guesses for the rest, and which of those are worth a search."""
        settings, rows = self.settings, self.sample.rows
        given = [settings.penalty, settings.label_penalty, settings.neighbour_penalty]
        given = [settings.penalty if value is None else value for value in given]
        if "auto" not in given:
            return Penalties(*map(float, given)), []
        guesses = Penalties.guess(rows)
        matters = rows.X.shape[1] > 0, self.structure.max_parents != 0, True
        values = (guess if x == "auto" else x for x, guess in zip(given, guesses, strict=True))
        each = zip(Penalties._fields, given, matters, strict=True)
        return Penalties(*values), [name for name, x, counts in each if x == "auto" and counts]

    def _stack(
        self, seen: Array, inputs: Array, layout: Layout, chosen: Penalties, automatic: list[str]
    ) -> tuple[Stack, Array, Penalties]:
        """Add rounds while they help: the stack, the inputs that it leads to, and its penalties."""
        nodes, (n, d) = self.nodes, seen.shape
        validation = CrossValidation(Logistic(), self.sample, layout)
        no_parents, sampled = jnp.zeros((d, d), bool), self.sample.take(inputs)
        names = [name for name in automatic if name != "labels"]
        chosen = validation.search(sampled, no_parents, chosen, names)
        models, least = validation.fit(sampled, no_parents, chosen)

        X, rate, fold = nodes.mapped(), label_rates(nodes.Y), nodes.padded_fold(n)
        echoes, stages = jnp.zeros((FOLDS, n, d * len(nodes.graph.relations))), []
        echo = echoes[0]
        while len(stages) < self.settings.max_rounds:
            echoes, heard = rehearse(
                self.aggregate, X, nodes.graph, seen, fold, models, echoes, rate, self.whole
            )
            sampled = with_echo(sampled, self.sample.take(heard))
            following, loss = validation.fit(sampled, no_parents, chosen)
            if not loss < least * (1 - WORTH_A_ROUND):
                break
            stages.append(models)
            models, least, echo = following, loss, heard

        # Idle slots give every depth one compiled shape. A stage is the mean of its folds' models.
        slots = stages + [models] * (self.settings.max_rounds + 1 - len(stages))
        stacked = jax.tree.map(lambda *leaves: jnp.asarray(np.mean(leaves, axis=1)), *slots)
        return Stack(stacked, jnp.asarray(len(stages), int), rate), with_echo(inputs, echo), chosen

    def _local(
        self, labelled: Labelled, relational: Array, wiring: Wiring
    ) -> tuple[Model, FitInfo]:
        settings, structure = self.settings, self.structure
        if not isinstance(settings.local, str):
            return self._borrowed(labelled, relational)
        expert, rows, info = self._expert(structure, labelled.rows, relational, wiring)
        if settings.conditional not in ("linear", "svm", "kernel"):
            return self._module(expert.conditional, rows, relational, wiring), info
        if not (self.is_chain and settings._has_distribution()):
            return expert, info
        # A chain's errors fall on its last labels, so it is averaged with its reverse.
        reverse = Structure(structure.parents.T, structure.order[::-1])
        mirror, _, more = self._expert(reverse, rows, relational, wiring)
        info = FitInfo(info.converged & more.converged, max(info.steps, more.steps), info.valid)
        return Mixture(map_arrays(lambda *leaves: np.stack(leaves), expert, mirror)), info

    def _expert(
        self, structure: Structure, rows: Rows, relational: Array, wiring: Wiring
    ) -> tuple[Expert, Rows, FitInfo]:
        """A linear local model, and the rows with any unknown parents drawn from it."""
        wiring = wiring._replace(parents=parent_columns(structure))
        linear, info = self._regress(rows, relational, wiring)
        has_draws = self.is_chain and not self.whole and self.settings._has_distribution()
        for draw in range(REDRAWS if has_draws else 0):
            key = jax.random.fold_in(self.key, draw)
            rows = _redrawn(Expert(structure, linear), rows, relational, key)
            linear, info = self._regress(rows, relational, wiring)
        return Expert(structure, linear), rows, info

    def _regress(self, rows: Rows, relational: Array, wiring: Wiring) -> tuple[Linear, FitInfo]:
        problem, tolerance = (self.loss, rows, relational, wiring), jnp.asarray(FINAL_TOLERANCE)
        if self.is_chain:
            linear, solution = regress_with_openings(*problem, tolerance)
        else:
            linear, solution = regress(*problem, None, None, tolerance)
        converged, steps = np.asarray(solution.converged), np.asarray(solution.steps)
        return linear, FitInfo(*map(jnp.asarray, (converged.all(), steps.max(), True)))

    def _borrowed(self, labelled: Labelled, relational: Array) -> tuple[Model, FitInfo]:
        """Another estimator's model, fitted to the features and relational inputs side by side."""
        is_real = np.asarray(labelled.rows.weight) > 0
        X, Y, weight = (values[labelled.node[is_real]] for values in self.nodes[:3])
        columns = [X, np.asarray(relational)[is_real]]
        inputs = scipy.sparse.hstack(columns) if scipy.sparse.issparse(X) else np.hstack(columns)
        local: Any = clone(self.settings.local)
        local.set_params(mesh=self.settings.mesh).fit(inputs, Y, weight)
        return local.model_, local.info_

    def _module(self, linear: Any, rows: Rows, relational: Array, wiring: Wiring) -> Expert:
        """A module by gradient steps, beside relational weights that start from the linear fit."""
        (d, q), m = wiring.visible.shape, rows.X.shape[1]
        inner, penalty = self.settings.conditional, self.settings.penalty
        inner = MLP(m, d, key=self.key) if inner == "mlp" else inner
        penalty = penalties(1.0 if penalty == "auto" else penalty, wiring.label_penalty)
        reach = ((penalty.features + 1e-6) / (wiring.relational_penalty + 1e-6)) ** 0.5
        conditional = Relational(
            inner,
            linear.weights[:, m : m + q] / reach,
            linear.intercept,
            jnp.where(wiring.visible, reach, 0).ravel(),
            jax.eval_shape(lambda: inner.encode(rows.X)).shape[1:],
        )
        X = append_columns(rows.X, relational)
        rows = dataclasses.replace(rows, X=X, design=design_of(X, rows.weight))
        return Recipe(self.structure, conditional, penalty).fit(self.structure, rows, self.key)[0]


@compiled
def _redrawn(local: Expert, rows: Rows, relational: Array, key: PRNGKeyArray) -> Rows:
    """The rows with their unknown labels drawn from the local model, given the known."""
    widened = dataclasses.replace(rows, X=append_columns(rows.X, relational))
    return dataclasses.replace(rows, Y=redraw_unknown(as_mixture(local), widened, key=key).Y)
