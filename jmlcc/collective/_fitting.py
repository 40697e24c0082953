"""Fitting the local model on the labelled part of a graph."""

from collections.abc import Collection
from typing import Literal

from jax.sharding import Mesh
from numpy.typing import ArrayLike

from .._backend import MEMORY_BUDGET, ArrayOrSparse, Features, Scalar, entry, fold_in
from ..fitting import FitInfo, convex_named, given_penalties
from ..models import Structure
from ..solvers import TOLERANCE
from ._aggregates import Aggregate, aggregate_named, known_inputs
from ._dependencies import OWN, InputLayout, checked_dependencies, separate
from ._graph import AdjacencyLike
from ._local import Bootstrap, bootstrap_models, chosen_bootstrap, fit_local
from ._model import CollectiveModel
from ._nodes import nodes_of


@entry
def fit(
    X: Features,
    Y: ArrayOrSparse,
    graph: AdjacencyLike,
    *,
    dependencies: Collection[int] = (1, 2, 3),
    aggregate: str | Aggregate = "fraction",
    bootstrap: Bootstrap = "auto",
    structure: Structure | None = None,
    conditional: Literal["svm", "linear"] = "svm",
    sample_weight: ArrayLike | None = None,
    penalty: Scalar = 1.0,
    label_penalty: Scalar | None = None,
    neighbour_penalty: Scalar | None = None,
    tolerance: Scalar = TOLERANCE,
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
        bootstrap: Where inference starts: at the answer of `"ml-ica"`, from the local model with
            `"zeros"` for every input but `x`, or from a model of the `"attributes"` alone.
            `"auto"` is the first under dependency 1, and else the second.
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
    if conditional not in ("svm", "linear"):
        raise ValueError(f'conditional is "svm" or "linear", not {conditional!r}.')
    dependencies = checked_dependencies(dependencies)
    nodes = nodes_of(X, Y, graph, sample_weight, mesh=mesh)
    aggregate = aggregate_named(aggregate, nodes.Y)
    graph = nodes.graph
    labelled = nodes.labelled()
    d = nodes.Y.shape[1]
    values = labelled.take(known_inputs(aggregate, graph, nodes.Y, nodes.whole))
    rows = InputLayout(dependencies).beside(labelled.rows, values)

    fitter = convex_named(conditional)
    joint = structure is not None
    bootstrap_from = chosen_bootstrap(bootstrap, OWN in dependencies and not joint)
    penalties = given_penalties(penalty, labels=label_penalty, neighbours=neighbour_penalty)
    structure = separate(d, dependencies) if structure is None else structure
    local, info = fit_local(fitter, structure, rows, penalties, fold_in(0), tolerance, joint)
    attributes, ml_ica = bootstrap_models(bootstrap_from, fitter, rows, penalties, tolerance)
    model = CollectiveModel(
        local=local,
        aggregate=aggregate,
        joint=joint,
        directed=graph.directed,
        n_edge_types=len(graph.edge_types),
        attributes=attributes,
        ml_ica=ml_ica,
    )
    return model, info
