"""Fitting the local model on the labelled part of a graph."""

from collections.abc import Collection
from typing import Any, Literal

import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike

from ..learning._fitting import FitInfo
from ..learning._regressions import family_named
from ..learning._rows import penalties, rows_of
from ..models._mixture import Expert
from ..models._structure import Structure
from ..solvers._batch import TOLERANCE
from ..solvers._blocks import MEMORY_BUDGET
from ._aggregates import Aggregate, aggregate_named, known_inputs
from ._graph import as_graph
from ._model import CollectiveModel
from ._regressions import (
    Wiring,
    about_same_label,
    checked_dependencies,
    parent_columns,
    regress,
    separate,
    visible_inputs,
)


def fit(
    X: Any,
    Y: Any,
    graph: Any,
    *,
    dependencies: Collection[int] = (1, 2, 3),
    aggregate: str | Aggregate = "fraction",
    bootstrap: Literal["zeros", "attributes"] = "zeros",
    structure: Structure | None = None,
    conditional: Literal["svm", "linear"] = "svm",
    sample_weight: Any = None,
    penalty: ArrayLike = 1.0,
    label_penalty: ArrayLike | None = None,
    neighbour_penalty: ArrayLike | None = None,
    tolerance: ArrayLike = TOLERANCE,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> tuple[CollectiveModel, FitInfo]:
    """Fit each label on a node's features, its other labels and its labelled neighbours.

    The defaults are ICML (Kong, Shi and Yu). Dependencies `(2, 3)` are ML-ICA, and `(2,)` SL-ICA.

    Args:
        X: Features, `[n, m]`, dense or sparse. `m` may be 0.
        Y: Labels, `[n, d]`: 0, 1, or NaN for unknown.
        graph: A SciPy sparse matrix, a tuple of them, or the result of `collective.graph`.
        dependencies: Any of 1 (the node's other labels), 2 (the same label among its neighbours)
            and 3 (the other labels among them).
        aggregate: `"fraction"`, `"count"`, `"mode"`, `"evidence"`, or an `Aggregate`.
        bootstrap: Inference starts from the local model with every input but `x` at zero, or from
            a second model that is fitted to `x` alone.
        structure: A chain or any other structure, in place of dependency 1. Each node then has a
            joint distribution over label sets, given its neighbours.
        conditional: `"svm"` has the squared hinge, and `"linear"` is logistic.
        sample_weight: A weight for each node.
        penalty: scikit-learn's `1/C`.
        label_penalty: The same for the node's other labels. It defaults to `penalty`.
        neighbour_penalty: The same for the aggregates. It defaults to `penalty`.
        tolerance: Stop when the predicted gain is below this share of the objective.
        mesh: Devices to split the nodes over.
        memory_budget: Bytes of working memory for a block of regressions.
    """
    if bootstrap not in ("zeros", "attributes"):
        raise ValueError(f'bootstrap is "zeros" or "attributes", not {bootstrap!r}.')
    if conditional not in ("svm", "linear"):
        raise ValueError(f'conditional is "svm" or "linear", not {conditional!r}.')
    dependencies = checked_dependencies(dependencies)
    rows = rows_of(X, Y, sample_weight, mesh=mesh, memory_budget=memory_budget)
    graph = as_graph(graph, len(Y), mesh=mesh)
    seen = jnp.where(rows.observed, rows.Y, jnp.nan)
    aggregate = aggregate_named(aggregate, seen[: len(Y)])
    relational = known_inputs(aggregate, graph, seen)

    d, joint = rows.Y.shape[1], structure is not None
    valid = jnp.array(True) if structure is None else structure.valid
    structure = separate(d, dependencies) if structure is None else structure
    if len(structure.order) != d:
        raise ValueError(f"The structure has {len(structure.order)} labels, but Y has {d} columns.")
    visible = visible_inputs(about_same_label(d, relational.shape[1]), dependencies)
    on_features, on_labels, on_neighbours = penalties(penalty, label_penalty, neighbour_penalty)
    parents, on_neighbours = parent_columns(structure), jnp.full(visible.shape, on_neighbours)
    wiring = Wiring(parents, jnp.asarray(visible), on_features, on_labels, on_neighbours)
    problem = family_named(conditional).loss, rows, relational
    settings = None, None, jnp.asarray(tolerance, float)
    linear, solution = regress(*problem, wiring, *settings)
    attributes = None
    if bootstrap == "attributes":
        attributes, _ = regress(*problem, wiring.features_only(), *settings)
    local = Expert(structure, linear)
    model = CollectiveModel(
        local, aggregate, joint, graph.directed, len(graph.edge_types), attributes
    )
    return model, FitInfo(solution.converged.all() & valid, solution.steps.max(), valid)
