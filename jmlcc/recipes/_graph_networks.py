"""A user's graph network, trained end to end under a chain."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, cast

import equinox as eqx
import numpy as np
from jaxtyping import PRNGKeyArray

from .. import _backend as backend
from .. import collective, fitting, mixtures, models
from .._backend import Array, ArrayOrSparse, Features, Matrix
from ..collective import CollectiveModel, GraphEncoder, Nodes
from ..fitting import FitInfo, Rows
from ..models import Expert, Rules
from ._graphs import checked_nodes, graph_options
from ._options import Option, Options
from ._preparing import rules_for
from ._report import RecipeInfo, recipe_info
from ._tuning import dense_if_needed

if TYPE_CHECKING:
    import optax

UNUSED = ("penalty", "label_penalty", "l1_ratio", "class_weight", "ranks", "validation", "mesh")
"""The `Options` that training a network cannot heed."""


def fit_graph_network(
    X: Features,
    Y: ArrayOrSparse,
    graph: collective.AdjacencyLike,
    encoder: GraphEncoder,
    *,
    key: PRNGKeyArray,
    directed: bool | Literal["auto"] = "auto",
    fine_tune: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
    **keywords: Option,
) -> tuple[CollectiveModel, RecipeInfo]:
    """A model for `collective.infer`, as `CollectiveClassifier(encoder=)` fits it. Not for `jit`.

    A fifth of the labelled nodes say when to stop. Without `fine_tune`, only the chain is trained.
    The other keywords are the `Options`.
    """
    from .. import fine_tuning

    options = graph_options(keywords)
    _check(options, encoder)
    seed = backend.seed_of(key)
    with backend.on_host(), backend.within_budget(options.memory_budget):
        X, Y, graph = backend.device_get((X, Y, graph))
        nodes, rules = checked_nodes(options, X, Y, graph, directed)
        nodes = nodes.with_folds(backend.fold_in(seed, 1), options.groups, None)
        held_out = np.asarray(nodes.folds[0] > 0)
        if not nodes.weight[~held_out].any():
            raise ValueError("Training an encoder needs two labelled nodes, or two groups of them.")
        maps = _dense_if_needed(encoder, nodes)
        X = models.apply_features(maps, nodes.X)

        def held_out_rows(encoder: GraphEncoder) -> Rows:
            known = np.where(held_out[:, None], np.nan, nodes.Y)
            features = collective.encode_nodes(encoder, X, nodes.graph, known)
            _refuse_nan(features)
            weight = nodes.weight[held_out]
            return fitting.rows_of(
                features[held_out], nodes.Y[held_out], weight, for_folds=False, rules=rules
            )

        try:
            rows = held_out_rows(encoder)
        except (TypeError, ValueError) as error:
            error.add_note(_what_a_network_gets(nodes))
            raise
        labels = np.asarray(nodes.Y)
        weight = np.asarray(nodes.weight)
        head = fine_tuning.chain_at_rates(rows.X.shape[1], labels, weight * ~held_out, rules)
        head = _with_conditional(options, head, rows, rules, seed)

    (encoder, head), report = fine_tuning.fine_tune_on_graph(
        encoder,
        head,
        *collective.for_gradients(X, nodes.graph),
        labels,
        weight,
        held_out,
        trains_encoder=fine_tune,
        key=key,
        optimizer=cast("optax.GradientTransformation | None", options.optimizer),
        mesh=None,
        checkpoint=checkpoint,
        progress=progress,
    )
    if options.learn_empty_set:
        with backend.on_host():
            head = backend.device_get(head)
            assert isinstance(head, Expert)
            rows = functools.reduce(Rows.mapped, head.features, held_out_rows(encoder))
            head = mixtures.fit_empty_set_weight(head, rows)
    model = CollectiveModel(
        local=head,
        aggregate=None,
        joint=True,
        directed=nodes.graph.directed,
        n_edge_types=len(nodes.graph.edge_types),
        features=maps,
        encoder=encoder,
    )
    converged = np.asarray(report.converged)
    n_steps = np.asarray(report.best_epoch * fine_tuning.GRAPH_EPOCH)
    details = FitInfo(converged, n_steps, np.asarray(True), backend.Backend.JAX)
    return backend.device_put((model, recipe_info(converged, {}, {}, details)))


def _check(options: Options, encoder: GraphEncoder) -> None:
    try:
        inspect.signature(encoder.__call__).bind("X", "graph", "known", key=None)
    except TypeError:
        raise ValueError(
            "On a graph, a network is called as encoder(X, graph, known, key=key), which "
            f"{type(encoder).__name__} does not take."
        ) from None
    if not (options.is_one_of("linear") or options.is_module):
        raise ValueError('Beside a graph\'s network, conditional is "linear" or a module.')
    for name in UNUSED:
        value = getattr(options, name)
        default = getattr(Options, name)
        if value is not default and not (np.isscalar(value) and value == default):
            raise ValueError(f"{name} has no effect on a graph's network. Leave it out.")


def _dense_if_needed(encoder: GraphEncoder, nodes: Nodes) -> tuple[models.FeatureMap, ...]:
    graph, known = backend.device_put((nodes.graph, nodes.Y))

    def encode(X: Matrix) -> Array:
        return collective.encode_nodes(encoder, X, graph, known)

    return dense_if_needed(encode, fitting.rows_of(nodes.X, nodes.Y, for_folds=False))[0]


def _what_a_network_gets(nodes: Nodes) -> str:
    sizes = (
        f"The network gets {nodes.X.shape[1]} columns, {nodes.Y.shape[1]} labels and "
        f"{len(nodes.graph.relations)} relations."
    )
    if nodes.graph.directed:
        return f"{sizes} The graph is directed, so each edge type has two. See directed=False."
    return sizes


def _refuse_nan(features: Array) -> None:
    for node in np.flatnonzero(~np.isfinite(features).all(1)):
        raise ValueError(
            f"The encoder gave NaN or infinity for node {node}. Its known labels are NaN where "
            "they are unknown, so read them by jnp.nan_to_num(known), and a node may have no edges."
        )


def _with_conditional(
    options: Options, chain: Expert, rows: Rows, rules: Rules | None, seed: backend.Seed
) -> Expert:
    """The chain with the user's conditional, or else with a random direction for each label."""
    if options.module is None:
        d = rows.Y.shape[1]
        directions = np.random.default_rng(int(seed)).normal(size=(d, rows.X.shape[1]))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        weights = directions.astype(backend.real())
        return eqx.tree_at(lambda chain: chain.conditional.weights, chain, weights)
    module = fitting.make_module(options.module, rows.X.shape[1], rows.Y.shape[1], seed)
    rules = rules_for(module, rules, rows.Y.shape[1])
    structure = models.with_constraints(models.chain_of(chain.structure.order), rules)
    return dataclasses.replace(chain, structure=structure, conditional=module)
