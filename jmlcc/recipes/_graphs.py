"""The tuned model of a graph."""

from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from .._constraints import Constraints
from ..collective import Aggregate, infer
from ..collective._internal import (
    CROSS,
    OWN,
    SAME,
    SIZES,
    CollectiveModel,
    Condensed,
    Labelled,
    Nodes,
    Update,
    aggregate_named,
    as_inputs,
    checked_dependencies,
    features_only,
    fit_local,
    fit_module,
    fit_stack,
    known_inputs,
    nodes_of,
    separate,
)
from ..learning import (
    LANDMARKS,
    LOGISTIC,
    Convex,
    FitInfo,
    Penalty,
    Rows,
    Thresholds,
    condense,
    convex_named,
    deal_folds,
    first_guess,
    fit_ranks,
    impute,
    inner_folds,
    mean_of_folds,
    out_of_fold,
    search_penalties,
    select_kernel,
)
from ..models import (
    FeatureMap,
    Mixture,
    Model,
    StatefulConditional,
    Structure,
    apply_features,
    chain_of,
    no_parents,
    obeying,
    refuse_impossible,
    rules_of,
    stack,
)
from ..solvers import (
    MEMORY_BUDGET,
    Seed,
    as_array,
    is_traced,
    key_of,
    namespace,
    on_host,
    place,
    public,
    scramble,
    seed_of,
    staged,
)
from ._outer import THRESHOLD_FOLDS, thresholds_by_folds
from ._tuning import (
    RecipeInfo,
    check_conditional,
    check_l1_ratio,
    fit_scorer,
    given_penalties,
    is_module,
    is_one_of,
    is_scorer,
    module_of,
)

MANY_FEATURES = 64
"""A stack condenses its features if they are more than this, and over four for each label."""
SEARCH_TOLERANCE, FINAL_TOLERANCE = 3e-5, 1e-6
DRAWS = 3


class _Settings(NamedTuple):
    dependencies: frozenset[int]
    aggregate: Aggregate
    stacked: bool
    max_rounds: int
    local: Any
    conditional: Any
    fitter: Convex
    structure: Structure
    joint: bool
    penalties: dict[str, Any]
    seed: Seed
    class_weight: Any
    constraints: Constraints | None


@public
def fit_collective(
    X: Any,
    Y: Any,
    graph: Any,
    *,
    key: PRNGKeyArray,
    dependencies: Collection[int] = (1, 2, 3),
    aggregate: str | Aggregate = "evidence",
    update: Update | Literal["stacked"] = "stacked",
    bootstrap: Literal["zeros", "attributes"] = "zeros",
    max_rounds: int = 10,
    local: Literal["auto", "chain", "separate"] | Callable[..., tuple[Model, Any]] = "auto",
    directed: bool | Literal["auto"] = "auto",
    sample_weight: Any = None,
    groups: Any = None,
    penalty: ArrayLike | Literal["auto"] = "auto",
    label_penalty: ArrayLike | Literal["auto"] | None = None,
    neighbour_penalty: ArrayLike | Literal["auto"] | None = None,
    conditional: Any = "linear",
    l1_ratio: ArrayLike = 0.0,
    class_weight: Any = None,
    constraints: Constraints | None = None,
    ranks: bool = False,
    n_landmarks: int = LANDMARKS,
    mesh: Mesh | None = None,
    memory_budget: int = MEMORY_BUDGET,
) -> tuple[CollectiveModel, RecipeInfo]:
    """A model for `collective.infer`, as `CollectiveClassifier` fits it, whose arguments these are.

    `Y` is NaN where a label is unknown. `graph` is as for `collective.fit`. `local` may be another
    recipe, such as `fit_mixture`, which gets the features and the relational inputs side by side.
    """
    dependencies = checked_dependencies(dependencies)
    _check(dependencies, update, bootstrap, local, conditional)
    where: Any = {"directed": directed, "mesh": mesh, "memory_budget": memory_budget}
    check_l1_ratio(l1_ratio, is_module(conditional))
    if callable(local) and (l1_ratio or class_weight is not None):
        raise ValueError("Give l1_ratio and class_weight to the model that is given as local.")
    if is_scorer(conditional) and mesh is not None:
        raise ValueError("A forest or another library's classifier cannot be split over a mesh.")
    if (rules := rules_of(constraints, np.shape(Y)[-1])) is not None:
        Y = rules.completed(as_array(Y))
        if not is_traced(Y):
            refuse_impossible(rules, np.asarray(Y), "Y")
    nodes, seed = nodes_of(X, Y, graph, sample_weight, **where), seed_of(key)
    first = (fit_ranks(nodes.X, nodes.weight),) if ranks else ()
    nodes = nodes._replace(
        X=apply_features(first, nodes.X) if first else nodes.X, l1_ratio=l1_ratio
    )
    stacked, d = update == "stacked", nodes.Y.shape[1]
    joint = stacked or local not in ("auto", "separate")
    if rules is not None and (not joint or is_one_of(conditional, "svm")):
        raise ValueError("Constraints need a joint local model with probabilities.")
    structure = (
        _rarest_first(nodes.Y) if joint and OWN in dependencies else separate(d, dependencies)
    )
    settings = _Settings(
        dependencies,
        aggregate_named(aggregate, nodes.Y),
        stacked,
        max_rounds,
        local,
        conditional,
        convex_named("svm" if is_one_of(conditional, "svm") else "linear"),
        obeying(structure, rules),
        joint,
        {"features": penalty, "labels": label_penalty, "neighbours": neighbour_penalty},
        seed,
        class_weight,
        constraints,
    )
    is_searched = any(isinstance(value, str) for value in settings.penalties.values())
    if stacked or is_searched or callable(local) or not is_one_of(conditional, "linear", "svm"):
        nodes = nodes.with_folds(scramble(seed, 1), groups, mesh)
    features, nodes, condensing_penalty = _map_features(settings, nodes, n_landmarks)
    labelled = nodes.labelled()
    sample = labelled if nodes.place is None or nodes.is_small else nodes.sample()

    found = _fit(settings, nodes, nodes.Y, labelled, sample)
    attributes, without_known = None, None
    if bootstrap == "attributes" and not stacked:
        attributes = features_only(settings.fitter, found.rows, found.penalty, FINAL_TOLERANCE)
    if stacked and nodes.X.shape[1] > 0:
        without_known = _fit(settings, nodes, None, sample, sample)[:2]
    described = joint, nodes.graph.directed, len(nodes.graph.edge_types), attributes, found.stack
    share = _known_share(nodes.Y, nodes.graph.n_nodes)
    model = CollectiveModel(
        found.local, settings.aggregate, *described, (*first, *features), without_known, share
    )
    on_features, on_labels, _, on_neighbours = found.penalty
    on_features = on_features if condensing_penalty is None else condensing_penalty
    details = found.info.details if isinstance(found.info, RecipeInfo) else found.info
    return model, RecipeInfo(found.info.converged, on_features, on_labels, on_neighbours, details)


def thresholds_on_graph(
    recipe: Any, X: Any, Y: Any, graph: Any, rounds: dict[str, Any], **options: Any
) -> Thresholds:
    """Thresholds from the whole recipe, run again with each fold's labels hidden."""
    weight, groups, key = options["sample_weight"], options["groups"], options["key"]
    rounds = rounds | ({"update": "synchronous"} if rounds["update"] == "stacked" else {})

    def chances_in(fold: Any) -> Any:
        known = np.where(fold[:, None], np.nan, Y)
        model, _ = recipe(X, known, graph, **options)
        return np.asarray(infer(model, X, graph, known=known, key=key, **rounds).scores)[fold]

    unit: Any = np.arange(len(Y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    with on_host():
        held_out: Any = deal_folds(unit, weight, THRESHOLD_FOLDS, seed_of(key))
    return thresholds_by_folds(chances_in, held_out, Y, weight)


def _check(
    dependencies: frozenset[int], update: str, bootstrap: str, local: Any, conditional: Any
) -> None:
    check_conditional(conditional)
    if is_one_of(conditional, "recurrent") or isinstance(conditional, StatefulConditional):
        raise ValueError(
            "On a graph, give a conditional with a state to the local model, as in "
            'local=ClassifierChain(conditional="recurrent").'
        )
    if update not in (updates := ("stacked", *get_args(Update))):
        raise ValueError(f"update is one of {updates}, not {update!r}.")
    if bootstrap not in ("zeros", "attributes"):
        raise ValueError(f'bootstrap is "zeros" or "attributes", not {bootstrap!r}.')
    if not callable(local) and local not in ("auto", "chain", "separate"):
        raise ValueError(f'local is "auto", "chain", "separate" or a recipe, not {local!r}.')
    if callable(local) and (
        dependencies != {OWN, SAME, CROSS} or not is_one_of(conditional, "linear")
    ):
        raise ValueError(
            "A model given as local sees every input, through its own conditional. "
            "Leave dependencies and conditional at their defaults."
        )
    if update == "stacked" and local == "separate" and OWN in dependencies:
        raise ValueError('A stack models dependency 1 jointly: use local="chain", or drop 1.')


@staged
def _rarest_first(Y: Array) -> Structure:
    return chain_of(namespace(Y).argsort((Y == 1).sum(0), stable=True))


@staged
def _known_share(Y: Array, n: int) -> Array:
    return namespace(Y).floats((Y[:n] >= 0).mean())


def _map_features(
    settings: _Settings, nodes: Nodes, n_landmarks: int
) -> tuple[tuple[FeatureMap, ...], Nodes, Any]:
    """The model's feature maps, the nodes under them, and the penalty of any condensing.

    In condensing, a training node's scores come from the inner fold that held it out.
    """
    features, d, given = (), nodes.Y.shape[1], settings.penalties["features"]
    if is_one_of(settings.conditional, "kernel") and nodes.X.shape[1]:
        rows = nodes.sample().rows
        start = given_penalties(lambda: first_guess(rows), features=given)
        features = (select_kernel(no_parents(d, 0), rows, *start, n_landmarks, settings.seed)[0],)
        nodes = nodes._replace(X=apply_features(features, nodes.X))
    if is_scorer(settings.conditional) and nodes.X.shape[1]:
        labelled = nodes.labelled()
        scorer, held_out = fit_scorer(settings.conditional, labelled.rows, settings.seed)
        scores = np.array(apply_features((scorer,), nodes.X))
        at = slice(None) if labelled.nodes is None else labelled.nodes
        scores[at] = np.where(np.asarray(labelled.rows.weight)[:, None] > 0, held_out, scores[at])
        return (scorer,), nodes._replace(X=place(None, scores)[0], own_scores=True), None
    is_linear = not callable(settings.local) and is_one_of(settings.conditional, "linear", "kernel")
    is_wide = nodes.X.shape[1] > max(MANY_FEATURES, 4 * d)
    if not (is_linear and is_wide and settings.stacked and isinstance(given, str)):
        return features, nodes, None
    sample = nodes.sample()
    models, penalty = condense(sample.rows, sample.held_out)
    nodes = nodes._replace(X=out_of_fold(models, nodes.X, nodes.held_out), own_scores=True)
    return (*features, Condensed(mean_of_folds(models, sample.held_out))), nodes, penalty


class _Fitted(NamedTuple):
    local: Model
    stack: Any
    info: Any
    rows: Rows
    penalty: Penalty


def _fit(
    settings: _Settings, nodes: Nodes, known: Any, labelled: Labelled, sample: Labelled
) -> _Fitted:
    """Fit to some labelled nodes, whose neighbours show the `known` labels, or none."""
    d, n_sizes = nodes.Y.shape[1], SIZES * len(nodes.graph.relations) * settings.stacked
    penalty, chosen = given_penalties(lambda: first_guess(sample.rows), **settings.penalties)
    layout = d, settings.dependencies, "neighbours" in chosen, n_sizes

    def rows_with(some: Labelled, values: Array) -> Rows:
        return some.rows._replace(relational=as_inputs(values, some.rows.weight, *layout))

    def search(
        fitter: Convex, structure: Structure, rows: Rows, start: Penalty, names: Any
    ) -> Penalty:
        if not names:
            return start
        folds = inner_folds(sample.held_out, d)
        return search_penalties(fitter, structure, rows, folds, start, names, SEARCH_TOLERANCE)[0]

    stack = None
    if settings.stacked:
        names, guess = [name for name in chosen if name != "labels"], penalty
        stack, inputs_of, penalty = fit_stack(
            settings.aggregate,
            nodes,
            known,
            sample,
            rows_with,
            lambda rows: search(LOGISTIC, no_parents(d, 0), rows, guess, names),
            settings.max_rounds,
        )
        has_parents = settings.structure.max_parents != 0 and not callable(settings.local)
        chosen = [name for name in chosen if name == "labels" and has_parents]
    else:
        inputs = known_inputs(settings.aggregate, nodes.graph, known, nodes.whole)
        inputs_of = lambda some: some.take(inputs)  # noqa: E731
    rows = rows_with(labelled, inputs_of(labelled))
    sampled = rows if sample is labelled or not chosen else rows_with(sample, inputs_of(sample))
    rows, sampled = (
        each._replace(rules=settings.structure.rules).with_class_weight(settings.class_weight)
        for each in (rows, sampled)
    )
    penalty = search(settings.fitter, settings.structure, sampled, penalty, chosen)
    local, info = _fit_local(settings, rows, penalty)
    return _Fitted(local, stack, info, rows, penalty)


def _fit_local(settings: _Settings, rows: Rows, penalty: Penalty) -> tuple[Model, Any]:
    structure, conditional, seed = settings.structure, settings.conditional, settings.seed
    if callable(settings.local):
        Y = namespace(rows.Y).where(rows.observed, rows.Y, float("nan"))
        # As groups of one, nodes that are alike are not taken for copies.
        weights: Any = {"sample_weight": rows.weight, "groups": rows.unit}
        weights |= {"constraints": settings.constraints} if settings.constraints else {}
        recipe: Any = settings.local
        return recipe(rows.inputs, Y, key=key_of(seed), **weights)
    is_chain = settings.joint and structure.max_parents != 0
    has_distribution = is_chain and not is_one_of(conditional, "svm")
    fitter = settings.fitter._replace(bonus=is_chain)
    if has_distribution or rows.rules is not None:
        rows = impute(fitter, structure, rows, penalty, scramble(seed, 2), DRAWS)
    expert, info = fit_local(fitter, structure, rows, penalty, FINAL_TOLERANCE, settings.joint)
    if is_module(conditional):
        given, (m, d) = settings.penalties["features"], (rows.X.shape[1], rows.Y.shape[1])
        module = module_of(conditional, m, d, seed)
        return fit_module(
            module, expert, rows, penalty, 1.0 if isinstance(given, str) else given, seed
        )
    if not has_distribution:
        return expert, info
    # A chain's errors fall on its last labels, so it is averaged with its reverse.
    reverse, more = fit_local(
        fitter,
        obeying(chain_of(structure.order[::-1]), rows.rules),
        rows,
        penalty,
        FINAL_TOLERANCE,
        True,
    )
    steps = namespace(info).maximum(info.steps, more.steps)
    return Mixture(stack([expert, reverse])), FitInfo(
        info.converged & more.converged, steps, info.valid
    )
