"""The tuned model of a graph."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, PRNGKeyArray, PyTree
from numpy.typing import ArrayLike

from .. import _backend as backend
from .. import collective, fitting
from .._backend import Array, Features, Matrix, Scalar, Seed, SparseMatrix, Table, xp
from .._constraints import Constraints
from ..auto import Recipe
from ..collective import Aggregate, Bootstrap, CollectiveModel, Condensed, Labelled, Nodes, Update
from ..features import LANDMARKS, fit_ranks, ranked_columns, select_kernel
from ..fitting import ClassWeight, Convex, FitInfo, Gradient, Penalties, Penalty, Roles, Rows
from ..models import (
    Expert,
    FeatureMap,
    Mixture,
    Model,
    Standardize,
    Structure,
    apply_features,
    chain_of,
    has_state,
    is_conditional,
    no_parents,
    refuse_impossible,
    rules_of,
    stack,
    with_constraints,
)
from ..solvers import moments
from ._options import ConditionalChoice, Options
from ._report import RecipeInfo, recipe_info
from ._tuning import fit_scorer, linear_penalties, module_fitter, module_penalties

MANY_FEATURES = 64
"""A stack condenses its features if they are more than this, and over four for each label."""
GRAPH_TOLERANCE = 3e-5
DRAWS = 3


class _Plan(NamedTuple):
    """What to fit. `given` has the penalties that the user fixed."""

    options: Options
    given: Penalties
    dependencies: frozenset[int]
    aggregate: Aggregate
    stacked: bool
    max_rounds: int
    local: Recipe | None
    structure: Structure
    joint: bool
    seed: Seed


@backend.entry
def fit_collective(
    X: Features,
    Y: Table,
    graph: collective.Edges,
    *,
    key: PRNGKeyArray,
    dependencies: Collection[int] = (1, 2, 3),
    aggregate: str | Aggregate = "evidence",
    update: Update | Literal["stacked"] = "stacked",
    bootstrap: Bootstrap = "auto",
    max_rounds: int = 10,
    local: Literal["auto", "chain", "separate"] | Recipe = "auto",
    directed: bool | Literal["auto"] = "auto",
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    penalty: Penalty | Mapping[str, Penalty] = "auto",
    label_penalty: Penalty | None = None,
    neighbour_penalty: Penalty | None = None,
    conditional: ConditionalChoice = "linear",
    l1_ratio: Scalar = 0.0,
    class_weight: ClassWeight = None,
    constraints: Constraints | None = None,
    ranks: bool = False,
    n_landmarks: int = LANDMARKS,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> tuple[CollectiveModel, RecipeInfo]:
    """A model for `collective.infer`, as `CollectiveClassifier` fits it, whose arguments these are.

    `Y` is NaN where a label is unknown. `graph` is as for `collective.fit`. `local` may be another
    recipe, such as `fit_mixture`, which gets the features and the relational inputs side by side.
    """
    dependencies = collective.checked_dependencies(dependencies)
    stacked = update == "stacked"
    joint = stacked or local not in ("auto", "separate")
    options = Options(
        penalty=penalty,
        label_penalty=label_penalty,
        conditional=conditional,
        l1_ratio=l1_ratio,
        class_weight=class_weight,
        constraints=constraints,
        n_landmarks=n_landmarks,
        mesh=mesh,
    )
    _check(options, dependencies, update, local, joint)
    bootstrap_from = collective.chosen_bootstrap(
        bootstrap, collective.OWN in dependencies and not joint
    )
    if (rules := rules_of(constraints, backend.shape_of(Y)[-1])) is not None:
        if not backend.is_traced(Y):
            refuse_impossible(rules, backend.as_array(Y), "Y")
        Y = backend.host_step(rules.completed)(backend.as_array(Y))
    nodes = collective.nodes_of(X, Y, graph, sample_weight, directed=directed, mesh=mesh)
    nodes = nodes._replace(columns=columns)
    first = ()
    seed = backend.seed_of(key)
    if ranks:
        first = (fit_ranks(nodes.X, nodes.weight),)
        nodes = nodes._replace(
            X=apply_features(first, nodes.X),
            columns=ranked_columns(
                first[0], {k: np.asarray(x) for k, x in (columns or {}).items()}
            ),
        )
    structure = (
        _rarest_first(nodes.Y)
        if joint and collective.OWN in dependencies
        else collective.separate(nodes.Y.shape[1], dependencies)
    )
    plan = _Plan(
        options,
        fitting.given_penalties(penalty, labels=label_penalty, neighbours=neighbour_penalty),
        dependencies,
        collective.aggregate_named(aggregate, nodes.Y),
        stacked,
        max_rounds,
        local if callable(local) else None,
        with_constraints(structure, rules),
        joint,
        seed,
    )
    is_searched = not {"features", "labels", "neighbours"} <= plan.given.keys()
    if stacked or is_searched or callable(local) or not options.is_one_of("linear", "svm"):
        nodes = nodes.with_folds(backend.fold_in(seed, 1), groups, mesh)
    features, nodes, of_condensing = _map_features(plan, nodes)
    labelled = nodes.labelled()
    sample = labelled if nodes.place is None or nodes.is_small else nodes.sample()

    found = _fit(plan, nodes, nodes.Y, labelled, sample)
    starts = _convex(plan, nodes), found.rows, found.linear, fitting.FINAL_TOLERANCE
    attributes, ml_ica = collective.bootstrap_models(
        "zeros" if stacked else bootstrap_from, *starts
    )
    blind = _fit(plan, nodes, None, sample, sample) if stacked and nodes.X.shape[1] > 0 else None
    model = CollectiveModel(
        found.local,
        plan.aggregate,
        joint,
        nodes.graph.directed,
        len(nodes.graph.edge_types),
        attributes,
        found.stack,
        (*first, *features),
        None if blind is None or blind.stack is None else (blind.local, blind.stack),
        _known_share(nodes.Y, nodes.graph.n_nodes),
        ml_ica=ml_ica,
    )
    # The penalties on condensed features are those under which they were condensed.
    roles = dict.fromkeys(of_condensing, "features") | {
        name: role
        for name, role in found.roles.items()
        if not (of_condensing and role == "features")
    }
    fitting.refuse_unused(roles, penalty, label_penalty)
    return model, recipe_info(
        found.converged, found.penalties | of_condensing, roles, found.details
    )


def _check(
    options: Options, dependencies: frozenset[int], update: str, local: object, joint: bool
) -> None:
    conditional = options.conditional
    if options.is_one_of("recurrent", "crf") or (
        is_conditional(conditional) and has_state(conditional)
    ):
        raise ValueError(
            "On a graph, give a conditional with a state to the local model, as in "
            'local=ClassifierChain(conditional="recurrent").'
        )
    if update not in (updates := ("stacked", *get_args(Update))):
        raise ValueError(f"update is one of {updates}, not {update!r}.")
    if not callable(local) and local not in ("auto", "chain", "separate"):
        raise ValueError(f'local is "auto", "chain", "separate" or a recipe, not {local!r}.')
    if callable(local) and (
        dependencies != {collective.OWN, collective.SAME, collective.CROSS}
        or not options.is_one_of("linear")
    ):
        raise ValueError(
            "A model given as local sees every input, through its own conditional. "
            "Leave dependencies and conditional at their defaults."
        )
    if callable(local) and (options.l1_ratio or options.class_weight is not None):
        raise ValueError("Give l1_ratio and class_weight to the model that is given as local.")
    if update == "stacked" and local == "separate" and collective.OWN in dependencies:
        raise ValueError('A stack models dependency 1 jointly: use local="chain", or drop 1.')
    if options.constraints and not joint:
        raise ValueError("Constraints need a joint local model with probabilities.")


@backend.step
def _rarest_first(Y: Array) -> Structure:
    return chain_of(xp.argsort((Y == 1).sum(0), stable=True))


@backend.step
def _known_share(Y: Array, n: int) -> Array:
    return xp.floats((Y[:n] >= 0).mean())


def _map_features(plan: _Plan, nodes: Nodes) -> tuple[tuple[FeatureMap, ...], Nodes, Penalties]:
    """The model's feature maps, the nodes under them, and the penalties of any condensing.

    That replaces many features by one score for each label, so that a rare label can use the
    others'. A training node's scores come from the inner fold that held it out.
    """
    features = ()
    options = plan.options
    _, d = nodes.Y.shape
    m = nodes.X.shape[1]
    alone = no_parents(d, 0)
    if options.is_one_of("kernel") and m:
        rows = nodes.sample().rows
        given = rows.search_folds(plan.seed), plan.given, options.n_landmarks, plan.seed
        features = (select_kernel(options.convex, alone, rows, *given)[0],)
        nodes = nodes._replace(X=apply_features(features, nodes.X), columns=None)
    if options.is_scorer and m:
        labelled = nodes.labelled()
        scorer, held_out = fit_scorer(options.conditional, labelled.rows, plan.seed)
        scores = np.array(apply_features((scorer,), nodes.X))
        at = slice(None) if labelled.nodes is None else labelled.nodes
        scores[at] = np.where(np.asarray(labelled.rows.weight)[:, None] > 0, held_out, scores[at])
        return (
            (scorer,),
            nodes._replace(X=backend.place(None, scores), columns=None, are_logits=True),
            {},
        )
    if options.is_module and isinstance(nodes.X, SparseMatrix):
        features = module_fitter(options, nodes.sample().rows, plan.seed)[0]
        return features, nodes._replace(X=apply_features(features, nodes.X)), {}
    is_linear = plan.local is None and options.is_one_of("linear", "kernel")
    is_wide = nodes.X.shape[1] > max(MANY_FEATURES, 4 * d)
    if not (is_linear and is_wide and plan.stacked and "features" not in plan.given):
        return features, nodes, {}
    sample = nodes.sample()
    rows = sample.rows
    folds = sample.folds
    penalties = fitting.tune_linear(
        options.convex.logistic, alone, rows, folds[: rows.n_folds], plan.given
    ).penalties
    models = fitting.fit_without_parents(options.convex, rows, folds, penalties, GRAPH_TOLERANCE)
    nodes = nodes._replace(
        X=fitting.out_of_fold(models, nodes.X, nodes.folds), columns=None, are_logits=True
    )
    condensed = Condensed(fitting.mean_of_folds(models, folds))
    return (*features, condensed), nodes, {kind: penalties[kind] for kind in rows.columns}


class _Fitted(NamedTuple):
    """A local model and any stack, with the rows and the linear penalties that it started from."""

    local: Model
    converged: Bool[Array, ""]
    details: PyTree
    penalties: Penalties
    roles: Roles
    rows: Rows
    linear: Penalties
    stack: collective.Stack | None = None


def _fit(
    plan: _Plan, nodes: Nodes, known: Array | None, labelled: Labelled, sample: Labelled
) -> _Fitted:
    """Fit to some labelled nodes, whose neighbours show the `known` labels, or none."""
    d = nodes.Y.shape[1]
    n_sizes = collective.SIZES * len(nodes.graph.relations) * plan.stacked
    layout = d, plan.dependencies, "neighbours" not in plan.given, n_sizes

    def folds() -> Array:
        return sample.folds[: sample.rows.n_folds]

    fitter = _convex(plan, nodes)

    def rows_with(some: Labelled, values: Array) -> Rows:
        return some.rows._replace(
            relational=collective.as_inputs(values, some.rows.weight, *layout)
        )

    def for_stack(rows: Rows) -> Penalties:
        return linear_penalties(
            fitter.logistic, no_parents(d, 0), rows, plan.given, folds, GRAPH_TOLERANCE
        )

    def for_local(some: Labelled) -> Rows:
        rows = rows_with(some, inputs_of(some))
        weights = plan.options.class_weight
        return rows._replace(rules=plan.structure.rules).with_class_weight(
            fitting.checked_class_weight(weights)
        )

    stack = None
    given = plan.given
    if plan.stacked:
        stack, inputs_of, found = collective.fit_stack(
            fitter.logistic,
            plan.aggregate,
            nodes,
            known,
            sample,
            rows_with,
            for_stack,
            plan.max_rounds,
        )
        is_left = plan.structure.max_parents != 0 and plan.local is None
        given = {name: x for name, x in found.items() if name != "labels" or not is_left} | given
    else:
        inputs_of = partial(
            _taken, collective.known_inputs(plan.aggregate, nodes.graph, nodes.Y, nodes.whole)
        )
    rows = for_local(labelled)
    sampled = rows if sample is labelled else for_local(sample)
    linear = linear_penalties(fitter, plan.structure, sampled, given, folds, GRAPH_TOLERANCE)
    if plan.local is not None:
        return _fit_recipe(plan, plan.local, rows, linear)._replace(stack=stack)
    return _fit_conditional(plan, fitter, rows, sampled, folds, linear)._replace(stack=stack)


def _convex(plan: _Plan, nodes: Nodes) -> Convex:
    return plan.options.convex._replace(reads_logits=nodes.are_logits)


def _taken(inputs: Array, some: Labelled) -> Array:
    return some.take(inputs)


def _fit_recipe(plan: _Plan, recipe: Recipe, rows: Rows, linear: Penalties) -> _Fitted:
    """Another recipe, on the features and beside them the relational inputs at unit variance."""
    scaling, X, Y = _as_table(rows)
    m = rows.X.shape[1]
    width = X.shape[1]
    options = {"constraints": plan.options.constraints} if plan.options.constraints else {}
    if len(rows.columns) > 1:
        options |= {"columns": {**rows.columns, "aggregates": np.arange(m, width)}}
    # As groups of one, nodes that are alike are not taken for copies.
    model, info = recipe(
        X, Y, key=backend.key_of(plan.seed), sample_weight=rows.weight, groups=rows.group, **options
    )
    model = dataclasses.replace(model, features=(scaling, *model.features))
    converged = getattr(info, "converged", np.ones((), bool))
    details = getattr(info, "details", info)
    return _Fitted(model, converged, details, linear, fitting.linear_roles(rows), rows, linear)


@backend.step
def _as_table(rows: Rows) -> tuple[Standardize, Matrix, Float[Array, "n d"]]:
    assert rows.relational is not None
    spread = moments(rows.relational.values, rows.weight)[1] ** 0.5
    scaling = Standardize(
        None, xp.concatenate([xp.ones(rows.X.shape[1]), xp.where(spread > 1e-6, spread, 1)])
    )
    return scaling, scaling(rows.inputs), xp.where(rows.observed, rows.Y, xp.nan)


def _fit_conditional(
    plan: _Plan,
    convex: Convex,
    rows: Rows,
    sampled: Rows,
    folds: Callable[[], Array],
    linear: Penalties,
) -> _Fitted:
    structure = plan.structure
    options = plan.options
    seed = plan.seed
    is_chain = plan.joint and structure.max_parents != 0
    has_distribution = is_chain and not options.is_one_of("svm")
    fitter = convex._replace(bonus=is_chain)
    penalties = linear
    if has_distribution or rows.rules is not None:
        rows = fitting.impute(fitter, structure, rows, linear, backend.fold_in(seed, 2), DRAWS)
    # A module reads the features alone, and the relational inputs get a linear term beside it.
    own = None
    if options.is_module:
        _, _, own = module_fitter(options, rows._replace(relational=None), seed)
    if isinstance(own, Gradient):
        fitter = collective.beside_neighbours(own, rows, linear["neighbours"])
        kept = linear if hasattr(own.module, "start_from") else {"neighbours": linear["neighbours"]}
        penalties = module_penalties(
            fitter, structure, sampled, plan.given, linear, kept, lambda: folds()[:2], seed
        )
    local, info = collective.fit_local(
        fitter, structure, rows, penalties, seed, fitting.FINAL_TOLERANCE, plan.joint
    )
    if has_distribution and fitter.is_convex:
        # A chain's errors fall on its last labels, so it is averaged with its reverse.
        reverse = with_constraints(chain_of(backend.device_get(structure.order)[::-1]), rows.rules)
        local, info = _averaged(
            (local, info),
            collective.fit_local(
                fitter, reverse, rows, penalties, seed, fitting.FINAL_TOLERANCE, True
            ),
        )
    return _Fitted(local, info.converged, info, penalties, fitter.roles(rows), rows, linear)


@backend.host_step
def _averaged(*fits: tuple[Expert, FitInfo]) -> tuple[Mixture, FitInfo]:
    experts, infos = zip(*fits, strict=True)
    return Mixture(stack(experts)), fitting.combined(infos)
