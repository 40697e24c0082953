"""Fitting the local model on the labelled part of a graph."""

from collections.abc import Collection
from typing import Any, Literal

from jax.sharding import Mesh
from jax.typing import ArrayLike

from ..learning import FitInfo, convex_named, penalties
from ..models import Structure
from ..solvers import MEMORY_BUDGET, TOLERANCE, public
from ._aggregates import Aggregate, aggregate_named, known_inputs
from ._dependencies import as_inputs, checked_dependencies, separate
from ._local import features_only, fit_local
from ._model import CollectiveModel
from ._nodes import nodes_of


@public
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
    nodes = nodes_of(X, Y, graph, sample_weight, mesh=mesh, memory_budget=memory_budget)
    aggregate, graph = aggregate_named(aggregate, nodes.Y), nodes.graph
    labelled, d = nodes.labelled(), nodes.Y.shape[1]
    values = labelled.take(known_inputs(aggregate, graph, nodes.Y, nodes.whole))
    rows = labelled.rows._replace(
        relational=as_inputs(values, labelled.rows.weight, d, dependencies)
    )

    fitter, strengths = (
        convex_named(conditional),
        penalties(penalty, label_penalty, None, neighbour_penalty),
    )
    joint = structure is not None
    structure = separate(d, dependencies) if structure is None else structure
    local, info = fit_local(fitter, structure, rows, strengths, tolerance, joint)
    attributes = (
        features_only(fitter, rows, strengths, tolerance) if bootstrap == "attributes" else None
    )
    return CollectiveModel(
        local, aggregate, joint, graph.directed, len(graph.edge_types), attributes
    ), info
