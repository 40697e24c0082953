"""The tuned model of a graph."""

import dataclasses
from collections.abc import Collection
from typing import Literal, get_args

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from .. import _backend as backend
from .. import collective, features, fitting, models
from .._backend import Array, ArrayOrSparse, Features, SparseMatrix, xp
from ..auto import Recipe
from ..collective import Aggregate, Bootstrap, CollectiveModel, Condensed, Nodes, Update
from ..fitting import Penalties, Penalty
from ..models import Structure
from ._local_models import GRAPH_TOLERANCE, GraphPlan, fit_iterated
from ._options import Option, Options, options_of
from ._report import RecipeInfo, recipe_info
from ._stacks import fit_stacks
from ._tuning import Maps, module_fitter, tune

MANY_FEATURES = 64
"""A stack condenses its features if they are more than this, and over four for each label."""
FOR_TABLES = ("per_parent", "relevance", "inference", "for_updates")


@backend.entry
def fit_collective(
    X: Features,
    Y: ArrayOrSparse,
    graph: collective.AdjacencyLike,
    *,
    key: PRNGKeyArray,
    dependencies: Collection[int] = (1, 2, 3),
    aggregate: str | Aggregate = "evidence",
    update: Update | Literal["stacked"] = "stacked",
    bootstrap: Bootstrap = "auto",
    max_rounds: int = 10,
    local: Literal["auto", "chain", "separate"] | Recipe = "auto",
    directed: bool | Literal["auto"] = "auto",
    neighbour_penalty: Penalty | None = None,
    **keywords: Option,
) -> tuple[CollectiveModel, RecipeInfo]:
    """A model for `collective.infer`, as `CollectiveClassifier` fits it, whose arguments these are.

    `Y` is NaN where a label is unknown. `graph` is as for `collective.fit`. `local` may be another
    recipe, such as `fit_mixture`, which gets the features and the relational inputs side by side.

    The other keywords are the `Options`. `validation` is for features that were trained on the
    other nodes' labels: only these nodes then teach the model how far to trust them.
    """
    options = graph_options(keywords)
    dependencies = collective.checked_dependencies(dependencies)
    stacked = update == "stacked"
    joint = stacked or local not in ("auto", "separate")
    _check(options, dependencies, update, local, joint)
    _refuse_a_state(options, backend.shape_of(X)[-1], backend.shape_of(Y)[-1])
    bootstrap_from = collective.chosen_bootstrap(
        bootstrap, collective.OWN in dependencies and not joint
    )
    seed = backend.seed_of(key)
    nodes, rules = checked_nodes(options, X, Y, graph, directed)
    ranks, nodes = _with_ranks(nodes) if options.ranks else ((), nodes)
    if joint and collective.OWN in dependencies:
        structure = _rarest_first(nodes.Y)
    else:
        structure = collective.separate(nodes.Y.shape[1], dependencies)
    is_evidence = isinstance(aggregate, str) and aggregate == "evidence"
    plan = GraphPlan(
        options=options,
        given=fitting.given_penalties(
            options.penalty, labels=options.label_penalty, neighbours=neighbour_penalty
        ),
        dependencies=dependencies,
        aggregate=collective.aggregate_named(aggregate, nodes.Y),
        stacked=stacked,
        diffuses=is_evidence and {collective.SAME, collective.CROSS} <= dependencies,
        max_rounds=max_rounds,
        local=local if callable(local) else None,
        structure=models.with_constraints(structure, rules),
        joint=joint,
        seed=seed,
    )
    is_searched = not {"features", "labels", "neighbours"} <= plan.given.keys()
    if stacked or is_searched or callable(local) or not options.is_one_of("linear", "svm"):
        nodes = nodes.with_folds(backend.fold_in(seed, 1), options.groups, options.mesh)

    maps, mapped, of_condensing = _map_features(plan, nodes)
    if stacked:
        model, fit = fit_stacks(plan, nodes, _validating(options, mapped), len(maps))
    else:
        model, fit = fit_iterated(plan, _validating(options, mapped), bootstrap_from)
    model = dataclasses.replace(model, features=(*ranks, *maps))

    # The penalties on condensed features are those under which they were condensed.
    roles = dict.fromkeys(of_condensing, "features") | {
        name: role for name, role in fit.roles.items() if not (of_condensing and role == "features")
    }
    fitting.refuse_unused(roles, options.penalty, options.label_penalty)
    return model, recipe_info(fit.converged, fit.penalties | of_condensing, roles, fit.details)


def graph_options(keywords: dict[str, Option]) -> Options:
    """The keyword arguments of a recipe for graphs, checked."""
    if unused := keywords.keys() & FOR_TABLES:
        raise TypeError(f"{min(unused)} is for tables. On a graph, give it to the local model.")
    return options_of(keywords | {"relevance": False})


def checked_nodes(
    options: Options,
    X: Features,
    Y: ArrayOrSparse,
    graph: collective.AdjacencyLike,
    directed: bool | str,
) -> tuple[Nodes, models.Rules | None]:
    """The graph to learn from, with the labels that any rules imply, and those rules."""
    rules = models.rules_of(options.constraints, backend.shape_of(Y)[-1])
    if rules is not None:
        if not backend.is_traced(Y):
            models.refuse_impossible(rules, backend.as_array(Y), "Y")
        Y = backend.host_step(rules.completed)(backend.as_array(Y))
    nodes = collective.nodes_of(
        X, Y, graph, options.sample_weight, directed=directed, mesh=options.mesh
    )
    return nodes._replace(columns=options.columns), rules


def _check(
    options: Options, dependencies: frozenset[int], update: str, local: str | Recipe, joint: bool
) -> None:
    if options.optimizer is not None and not options.is_module:
        raise ValueError("An optimizer is for a conditional that is a module. Leave it out.")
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


def _refuse_a_state(options: Options, m: int, d: int) -> None:
    """The neighbours add a term to each label's log-odds given its parents, which needs those."""
    if options.module is None:
        return
    if models.has_state(fitting.make_module(options.module, m, d, backend.fold_in(0))):
        raise ValueError(
            "On a graph, a conditional that has a state, picks the next label or scores whole "
            "label sets goes to the local model, as in local=ClassifierChain(conditional=...)."
        )


@backend.step
def _rarest_first(Y: Float[Array, "n d"]) -> Structure:
    return models.chain_of(xp.argsort((Y == 1).sum(0), stable=True))


def _with_ranks(nodes: Nodes) -> tuple[Maps, Nodes]:
    ranks = features.fit_ranks(nodes.X, nodes.weight)
    kinds = {kind: np.asarray(places) for kind, places in (nodes.columns or {}).items()}
    X = models.apply_features((ranks,), nodes.X)
    return (ranks,), nodes._replace(X=X, columns=features.ranked_columns(ranks, kinds))


def _validating(options: Options, nodes: Nodes) -> Nodes:
    """The nodes with weight on those of any `validation` alone. The others still show labels."""
    if options.validation is None:
        return nodes
    is_kept = backend.place_column(options.mesh, backend.as_array(options.validation))
    return nodes._replace(weight=nodes.weight * is_kept)


def _map_features(plan: GraphPlan, nodes: Nodes) -> tuple[Maps, Nodes, Penalties]:
    """The model's feature maps, the nodes under them, and the penalties of any condensing."""
    options = plan.options
    d = nodes.Y.shape[1]
    independent = models.no_parents(d, 0)
    maps = ()
    if nodes.X.shape[1] == 0:
        return maps, nodes, {}
    if options.is_scorer:
        return *_scored(plan, nodes), {}
    if options.is_module and isinstance(nodes.X, SparseMatrix):
        maps = module_fitter(options, nodes.sample().rows, plan.seed)[0]
        return maps, nodes._replace(X=models.apply_features(maps, nodes.X)), {}
    if options.is_one_of("kernel"):
        maps = tune(options, independent, nodes.sample().rows, plan.seed).maps
        nodes = nodes._replace(X=models.apply_features(maps, nodes.X), columns=None)

    is_linear = plan.local is None and options.is_one_of("linear", "kernel")
    is_wide = nodes.X.shape[1] > max(MANY_FEATURES, 4 * d)
    if not (is_linear and is_wide and plan.stacked and "features" not in plan.given):
        return maps, nodes, {}
    condensed, nodes, penalties = _condensed(plan, nodes)
    return (*maps, condensed), nodes, penalties


def _scored(plan: GraphPlan, nodes: Nodes) -> tuple[Maps, Nodes]:
    """The features as a forest's or a classifier's log-odds, out of fold at the training nodes."""
    labelled = nodes.labelled()
    tuned = tune(plan.options, models.no_parents(nodes.Y.shape[1], 0), labelled.rows, plan.seed)
    scores = np.array(models.apply_features(tuned.maps, nodes.X))
    at = slice(None) if labelled.nodes is None else labelled.nodes
    is_trained_on = np.asarray(labelled.rows.weight)[:, None] > 0
    scores[at] = np.where(is_trained_on, backend.densify(tuned.rows.X), scores[at])
    return tuned.maps, nodes._replace(X=backend.place(None, scores), columns=None, are_logits=True)


def _condensed(plan: GraphPlan, nodes: Nodes) -> tuple[Condensed, Nodes, Penalties]:
    """Many features as one score for each label, so that a rare label can use the others'.

    A training node's scores come from the inner fold that held it out.
    """
    options = plan.options
    sample = nodes.sample()
    rows = sample.rows
    held_out = sample.search_folds()
    if options.validation is not None:
        held_out = xp.floats(sample.take(_validating(options, nodes).weight) > 0)[None]
    independent = models.no_parents(rows.Y.shape[1], 0)
    tuned = fitting.tune_linear(options.convex.logistic, independent, rows, held_out, plan.given)
    by_fold = fitting.fit_without_parents(
        options.convex, rows, sample.folds, tuned.penalties, GRAPH_TOLERANCE
    )
    scores = fitting.out_of_fold(by_fold, nodes.X, nodes.folds)
    return (
        Condensed(fitting.mean_of_folds(by_fold, sample.folds)),
        nodes._replace(X=scores, columns=None, are_logits=True),
        {kind: tuned.penalties[kind] for kind in rows.columns},
    )
