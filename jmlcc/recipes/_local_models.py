"""The local model of a graph: a node's labels, given its features and its relational inputs."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from jaxtyping import Bool, Float

from .. import _backend as backend
from .. import collective, fitting, models
from .._backend import Array, Matrix, Seed, xp
from ..auto import Recipe
from ..collective import Aggregate, CollectiveModel, InputLayout, Labelled, Nodes
from ..fitting import Convex, FitInfo, Gradient, Penalties, Roles, Rows
from ..models import Expert, Mixture, Model, Standardize, Structure
from ..solvers import moments
from ._options import Options
from ._report import Details
from ._tuning import linear_penalties, module_fitter, module_penalties

GRAPH_TOLERANCE = 3e-5
DRAWS = 3


class GraphPlan(NamedTuple):
    """What to fit.

    Attributes:
        given: The penalties that the user fixed.
        diffuses: Whether a stack is to try diffused features and labels.
        local: Another recipe for the local model, in place of one with this `structure`.
    """

    options: Options
    given: Penalties
    dependencies: frozenset[int]
    aggregate: Aggregate
    stacked: bool
    diffuses: bool
    max_rounds: int
    local: Recipe | None
    structure: Structure
    joint: bool
    seed: Seed

    def convex(self, nodes: Nodes) -> Convex:
        return self.options.convex._replace(reads_logits=nodes.are_logits)

    def layout(self, nodes: Nodes) -> InputLayout:
        return InputLayout(
            self.dependencies,
            standardized="neighbours" not in self.given,
            n_unlabelled=collective.SIZES * len(nodes.graph.relations) if self.stacked else 0,
        )

    def for_local(self, rows: Rows) -> Rows:
        """The rows with the rules and class weights, which only the local model heeds."""
        class_weight = fitting.checked_class_weight(self.options.class_weight)
        return rows._replace(rules=self.structure.rules).with_class_weight(class_weight)

    def model(self, local: Model, nodes: Nodes) -> CollectiveModel:
        return CollectiveModel(
            local=local,
            aggregate=self.aggregate,
            joint=self.joint,
            directed=nodes.graph.directed,
            n_edge_types=len(nodes.graph.edge_types),
            known_share=_known_share(nodes.Y, nodes.graph.n_nodes),
        )


class LocalFit(NamedTuple):
    """A local model, and how its fit went. `linear` are the penalties that it started from."""

    local: Model
    converged: Bool[Array, ""]
    details: Details
    penalties: Penalties
    roles: Roles
    linear: Penalties


@backend.step
def _known_share(Y: Float[Array, "n d"], n: int) -> Float[Array, ""]:
    return xp.floats((Y[:n] >= 0).mean())


def fit_iterated(plan: GraphPlan, nodes: Nodes, bootstrap: str) -> tuple[CollectiveModel, LocalFit]:
    """One local model for all the rounds, trained on the neighbours' true labels."""
    inputs = collective.known_inputs(plan.aggregate, nodes.graph, nodes.Y, nodes.whole)
    labelled, sample = nodes.labelled_and_sample()

    def rows_of(some: Labelled) -> Rows:
        return plan.for_local(plan.layout(nodes).beside(some.rows, some.take(inputs)))

    rows, sampled = rows_and_sample(rows_of, labelled, sample)
    fit = fit_local_model(plan, plan.convex(nodes), rows, sampled, plan.given)
    attributes, ml_ica = collective.bootstrap_models(
        bootstrap, plan.convex(nodes), rows, fit.linear, fitting.FINAL_TOLERANCE
    )
    model = plan.model(fit.local, nodes)
    return dataclasses.replace(model, attributes=attributes, ml_ica=ml_ica), fit


def rows_and_sample(
    rows_of: Callable[[Labelled], Rows], labelled: Labelled, sample: Labelled
) -> tuple[Rows, Labelled]:
    """The local model's rows at the labelled nodes, and the sample with its own such rows."""
    rows = rows_of(labelled)
    return rows, sample._replace(rows=rows if sample is labelled else rows_of(sample))


def fit_local_model(
    plan: GraphPlan, convex: Convex, rows: Rows, sample: Labelled, given: Penalties
) -> LocalFit:
    """Tune the penalties that are not `given` on a sample of the rows, and fit to them all."""
    linear = linear_penalties(
        convex, plan.structure, sample.rows, given, sample.search_folds, GRAPH_TOLERANCE
    )
    if plan.local is not None:
        return _fit_recipe(plan, plan.local, rows, linear)
    return _fit_conditional(plan, convex, rows, sample, linear)


def _fit_recipe(plan: GraphPlan, recipe: Recipe, rows: Rows, linear: Penalties) -> LocalFit:
    """Another recipe, on the features and beside them the relational inputs at unit variance."""
    scaling, X, Y = _as_table(rows)
    options = {"constraints": plan.options.constraints} if plan.options.constraints else {}
    if len(rows.columns) > 1:
        aggregates = np.arange(rows.X.shape[1], X.shape[1])
        options |= {"columns": {**rows.columns, "aggregates": aggregates}}
    # As groups of one, nodes that are alike are not taken for copies.
    model, info = recipe(
        X, Y, key=backend.key_of(plan.seed), sample_weight=rows.weight, groups=rows.group, **options
    )
    return LocalFit(
        local=dataclasses.replace(model, features=(scaling, *model.features)),
        converged=getattr(info, "converged", np.ones((), bool)),
        details=cast(Details, getattr(info, "details", info)),
        penalties=linear,
        roles=fitting.linear_roles(rows),
        linear=linear,
    )


@backend.step
def _as_table(rows: Rows) -> tuple[Standardize, Matrix, Float[Array, "n d"]]:
    assert rows.relational is not None
    spread = moments(rows.relational.values, rows.weight)[1] ** 0.5
    scaling = Standardize(
        None, xp.concatenate([xp.ones(rows.X.shape[1]), xp.where(spread > 1e-6, spread, 1)])
    )
    return scaling, scaling(rows.inputs), xp.where(rows.observed, rows.Y, xp.nan)


def _fit_conditional(
    plan: GraphPlan, convex: Convex, rows: Rows, sample: Labelled, linear: Penalties
) -> LocalFit:
    structure = plan.structure
    options = plan.options
    seed = plan.seed
    is_chain = plan.joint and structure.max_parents != 0
    has_distribution = is_chain and not options.is_one_of("svm")
    fitter = convex._replace(bonus=is_chain and options.learn_empty_set)
    penalties = linear
    if has_distribution or rows.rules is not None:
        rows = fitting.impute(fitter, structure, rows, linear, backend.fold_in(seed, 2), DRAWS)

    # A module reads the features alone, and the relational inputs get a linear term beside it.
    own = None
    if options.is_module:
        own = module_fitter(options, rows._replace(relational=None), seed)[2]
    if isinstance(own, Gradient):
        fitter = collective.beside_neighbours(own, rows, linear["neighbours"])
        kept = linear if hasattr(own.module, "start_from") else {"neighbours": linear["neighbours"]}
        penalties = module_penalties(
            fitter,
            structure,
            sample.rows,
            plan.given,
            linear,
            kept,
            held_out=lambda: sample.search_folds()[:2],
            seed=seed,
        )

    def fit(structure: Structure) -> tuple[Expert, FitInfo]:
        return collective.fit_local(
            fitter, structure, rows, penalties, seed, fitting.FINAL_TOLERANCE, plan.joint
        )

    local, info = fit(structure)
    if has_distribution and fitter.is_convex:
        # A chain's errors fall on its last labels, so it is averaged with its reverse.
        reverse = models.chain_of(backend.device_get(structure.order)[::-1])
        local, info = _averaged((local, info), fit(models.with_constraints(reverse, rows.rules)))
    return LocalFit(local, info.converged, info, penalties, fitter.roles(rows), linear)


@backend.host_step
def _averaged(*fits: tuple[Expert, FitInfo]) -> tuple[Mixture, FitInfo]:
    experts, infos = zip(*fits, strict=True)
    return Mixture(models.stack(experts)), fitting.combined(infos)
