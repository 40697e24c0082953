"""Iterating the rounds: until the labels settle, or as a Gibbs sampler."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, get_args

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from .. import _backend as backend
from .. import inference
from .._backend import Array, ArrayOrSparse, Features, Tree, xp
from ..models import Expert, Model, apply_features, no_parents, refuse_non_binary, scale_first
from ._aggregates import Labels
from ._encoders import encode_nodes
from ._graph import AdjacencyLike, as_graph, in_mean_edges
from ._model import CollectiveModel, Stack
from ._rounds import (
    IN_TURN,
    Context,
    Request,
    Round,
    Update,
    advance,
    bootstrap,
    context_of,
    joint_labels,
    joint_scores,
    most_confident,
    separate_of,
)
from ._stacking import run_stack

SETTLED = 1e-3
ML_ICA_ROUNDS = 10


class Inference(NamedTuple):
    """Where collective inference ended.

    Attributes:
        labels: 0 or 1 for each node and label, with the known labels as given.
        scores: The last round's local probabilities, or an SVM's margins. After Gibbs sampling,
            the marginals.
        rounds: How many rounds ran after the bootstrap.
        converged: Whether the last round changed nothing. A stack always ends, and Gibbs never.
        cycled: Whether the labels came back to an earlier state without settling.
        history: On request, the labels after the bootstrap and after each round. The last
            repeats up to `max_rounds`.
    """

    labels: Int[Array, "n d"]
    scores: Float[Array, "n d"]
    rounds: Int[Array, ""]
    converged: Bool[Array, ""]
    cycled: Bool[Array, ""]
    history: Int[Array, "rounds n d"] | None


@inference.query
def step(
    model: CollectiveModel,
    X: Features,
    graph: AdjacencyLike,
    labels: ArrayOrSparse,
    *,
    known: ArrayOrSparse | None = None,
    update: Update = "auto",
    key: PRNGKeyArray | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Labels:
    """The labels one round after `labels`. `infer` describes the other arguments."""
    if not model.iterates or update == "cautious":
        raise ValueError("This model or update needs more than a round's labels. Use infer.")
    request = request_of(model, X, graph, known, update, key, mesh)
    if backend.shape_of(labels) != (shape := (request.graph.n_nodes, model.n_labels)):
        raise ValueError(f"Expected labels of shape {shape}, not {backend.shape_of(labels)}.")
    return _step(request, backend.place_column(mesh, backend.as_array(labels)))


@inference.query
def infer(
    model: CollectiveModel,
    X: Features,
    graph: AdjacencyLike,
    *,
    known: ArrayOrSparse | None = None,
    update: Update = "auto",
    max_rounds: int = 10,
    n_sweeps: int = 200,
    history: bool = False,
    key: PRNGKeyArray | None = None,
    mesh: Mesh | None = None,
    memory_budget: int = backend.MEMORY_BUDGET,
) -> Inference:
    """Bootstrap the unknown labels, then update them until nothing changes.

    Args:
        model: From `collective.fit`, or a `CollectiveClassifier`'s `model_`. A stacked model runs
            its own rounds, and one with an encoder none, whatever `update` and `max_rounds` are.
        X: Features, `[n, m]`, dense or sparse.
        graph: A SciPy sparse matrix, a tuple of them, or the result of `collective.graph`.
        known: Labels to hold fixed, `[n, d]`, with NaN elsewhere.
        update: `"synchronous"`: each round reads only the round before. `"greedy"`: so do nodes,
            but within one, labels flip one at a time, the surest first. `"auto"` is that for a
            model that starts from ML-ICA, and else the first. `"sequential"`: node by node in
            order of colour, and label by label. `"gibbs"`: the same, by sampling.
            `"soft"`: synchronous, passing probabilities. `"cautious"`: synchronous, and round `r`
            reads only the most confident `r / max_rounds` of the unlabelled nodes.
        max_rounds: Stop after this many rounds. With 0 the answer is the bootstrap.
        n_sweeps: The number of rounds for Gibbs sampling. The first fifth are not averaged.
        history: Also return each round's labels.
        key: For Gibbs sampling, and for a joint model's marginals past 16 labels.
        mesh: Devices to split the nodes over.
        memory_budget: Bytes of working memory for a block of products or predictions.
    """
    request = request_of(model, X, graph, known, update, key, mesh)
    # Gibbs sampling takes thousands of small steps, which repays compiling them.
    is_sampled = request.update == "gibbs"
    run = _compiled_infer if is_sampled else _infer_step
    rounds = n_sweeps if is_sampled else max_rounds
    return with_suited_model(lambda request: run(request, rounds, history), request)


def request_of(
    model: CollectiveModel,
    X: Features,
    graph: AdjacencyLike,
    known: ArrayOrSparse | None,
    update: Update,
    key: PRNGKeyArray | None,
    mesh: Mesh | None,
) -> Request:
    """Check the arguments against the model, and put them on devices."""
    if update not in get_args(Update):
        raise ValueError(f"update is one of {get_args(Update)}, not {update!r}.")
    if update in ("gibbs", "soft") and model.is_svm:
        raise ValueError(f'update="{update}" needs probabilities, which an SVM does not give.')
    if update == "gibbs" and key is None:
        raise ValueError("Gibbs sampling needs key=jax.random.key(seed).")
    if update == "auto" or not model.iterates:
        update = "synchronous" if model.ml_ica is None else "greedy"
    shape = backend.shape_of(X)[0], model.n_labels
    known = backend.as_array(np.full(shape, np.nan) if known is None else known)
    if known.shape != shape:
        raise ValueError(f"Expected known labels of shape {shape}, not {known.shape}.")
    if not backend.is_traced(known):
        refuse_non_binary(known, "known")
    graph = as_graph(graph, shape[0], model.directed, update in IN_TURN, mesh)
    if (len(graph.edge_types), graph.directed) != (model.n_edge_types, model.directed):
        raise ValueError(
            f"The model was fitted on {model.n_edge_types} edge type(s) with directed="
            f"{model.directed}, but the graph has {len(graph.edge_types)} with {graph.directed}."
        )
    features, X = scale_first(model.features, X)
    X = backend.place(mesh, X)
    known = backend.place_column(mesh, known)
    graph = in_mean_edges(graph) if model.mean_edges else graph
    model = dataclasses.replace(model, features=features)
    seed = key if key is None else backend.seed_of(key)
    return Request(model, X, graph, known, update, seed)


def with_suited_model(answer: Callable[[Request], Tree], request: Request) -> Tree:
    """`answer(request)`, from the model that suits so many known labels."""
    model = request.model
    if model.without_known is None or model.known_share is None:
        return answer(request)

    def answer_from(local: Model, stack: Stack | None) -> Tree:
        chosen = dataclasses.replace(model, local=local, stack=stack, without_known=None)
        return answer(request._replace(model=chosen))

    knows_few = backend.device_get(
        _knows_few(request.known, request.graph.n_nodes, model.known_share)
    )
    usual = (model.local, model.stack)
    other = model.without_known
    if not backend.is_traced(knows_few):
        return answer_from(*(other if knows_few else usual))
    return backend.cond(knows_few, lambda: answer_from(*other), answer_from(*usual))


@backend.host_step
def _knows_few(known: Labels, n: int, share: Array) -> Bool[Array, ""]:
    return (~xp.isnan(known[:n])).mean() < share / 10


@backend.part_step
def _step(request: Request, labels: Labels) -> Labels:
    context = context_of(request)
    new = advance(context, context.pick(inference.clamp(labels, request.known)), None, request.seed)
    return context.spread(new.labels)[: request.graph.n_nodes]


def _infer(request: Request, max_rounds: int, history: bool) -> Inference:
    # An SVM has a margin at the known nodes too.
    context = context_of(request, all_nodes=request.model.is_svm)
    result, relational = settle(context, max_rounds, history)
    model = context.model
    n = context.graph.n_nodes
    labels = result.labels
    scores = result.scores
    past = result.history
    if (
        model.joint
        and context.update != "gibbs"
        and (max_rounds or (model.attributes or model.ml_ica) is None)
    ):
        inputs = backend.append_columns(context.X, relational)
        scores = joint_scores(context, inputs, context.seed, None)
        if not model.iterates or context.update == "soft":
            labels = joint_labels(context, inputs)
        if past is not None:
            is_last = (xp.arange(len(past)) >= result.rounds)[:, None, None]
            past = xp.where(is_last, labels[None].astype(past.dtype), past)
    scores = scores if model.is_svm else context.spread(inference.clamp(scores, context.known))
    past = None if past is None else xp.stack([context.spread(each)[:n] for each in past])
    return result._replace(
        labels=context.spread(labels)[:n].astype(int), scores=scores[:n], history=past
    )


_infer_step = backend.part_step(_infer)
_compiled_infer = backend.jax_step(_infer)


@inference.query
def last_round(
    model: CollectiveModel,
    X: Features,
    graph: AdjacencyLike,
    known: ArrayOrSparse,
    update: Update,
    max_rounds: int,
    key: PRNGKeyArray,
    mesh: Mesh | None,
    memory_budget: int,
) -> tuple[Model, tuple[Int[Array, "n d"], Labels, Float[Array, "n q"]]]:
    """The local model that suits so many known labels, and what `_settled` gives."""
    return with_suited_model(
        lambda request: (request.model.local, _settled(request, max_rounds)),
        request_of(model, X, graph, known, update, key, mesh),
    )


@backend.part_step
def _settled(
    request: Request, max_rounds: int
) -> tuple[Int[Array, "n d"], Labels, Float[Array, "n q"]]:
    """The last round's labels, and its scores and relational inputs where a label is unknown."""
    context = context_of(request)
    result, relational = settle(context, max_rounds, False)
    scores, relational = map(context.spread_among_zeros, (result.scores, relational))
    return backend.item(
        (context.spread(result.labels).astype(int), scores, relational),
        slice(request.graph.n_nodes),
    )


class _Progress(NamedTuple):
    state: Round
    total: Labels
    rounds: Int[Array, ""]
    converged: Bool[Array, ""]
    fingerprints: Array
    history: Int[Array, "rounds n d"] | None


def settle(
    context: Context, max_rounds: int, history: bool
) -> tuple[Inference, Float[Array, "f q"]]:
    """Run the rounds on the context's nodes, and give the last inputs too, for a joint model."""
    model = context.model
    done = xp.ones((), bool)
    if model.encoder is not None:
        X = apply_features(model.features, context.given_X)
        encoded = context.pick(encode_nodes(model.encoder, X, context.graph, context.all_known))
        labels = xp.nan_to_num(context.known)
        past = labels[None].astype(np.int8) if history else None
        return Inference(labels, labels, xp.zeros((), int), done, ~done, past), encoded
    if model.stack is not None:
        relational, probabilities, past = run_stack(context, model.stack, history)
        labels = xp.floats(probabilities > 0.5)
        return Inference(labels, probabilities, model.stack.depth, done, ~done, past), relational
    return _iterate(context, max_rounds, history)


def _iterate(
    context: Context, max_rounds: int, history: bool
) -> tuple[Inference, Float[Array, "f q"]]:
    sampling = context.update == "gibbs"
    burn_in = max_rounds // 5

    def record(progress: _Progress) -> _Progress:
        labels = progress.state.labels
        past = progress.history
        fingerprints = xp.write(progress.fingerprints, progress.rounds, fingerprint(labels))
        if past is not None:
            past = xp.write(past, progress.rounds, (labels > 0.5).astype(past.dtype))
        return progress._replace(fingerprints=fingerprints, history=past)

    salt = backend.fold_in(xp.arange(context.known.size).reshape(context.known.shape))

    def fingerprint(labels: Labels) -> Array:
        """A 32-bit hash, so that finding a cycle of any length keeps no earlier labels."""
        return (salt * (labels * 1023).astype(np.int32).view(np.uint32)).sum(dtype=np.uint32)

    def next_round(progress: _Progress) -> _Progress:
        old = progress.state
        number = progress.rounds + 1
        trusted = None
        if context.update == "cautious":
            trusted = most_confident(context, old.scores, xp.floats(number) / max(max_rounds, 1))
        seed = (
            backend.fold_in(context.seed, number)
            if sampling and context.seed is not None
            else context.seed
        )
        new = advance(context, old.labels, trusted, seed)
        converged = (abs(new.labels - old.labels) < SETTLED).all() & (not sampling)
        if trusted is not None:
            converged &= trusted.all()
        total = progress.total + (number > burn_in) * new.scores if sampling else progress.total
        return record(progress._replace(state=new, total=total, rounds=number, converged=converged))

    start = _Progress(
        _bootstrap(context),
        xp.zeros_like(context.known),
        xp.zeros((), int),
        xp.zeros((), bool),
        xp.zeros(max_rounds + 1, np.uint32),
        xp.zeros((max_rounds + 1, *context.known.shape), np.int8) if history else None,
    )
    state, total, rounds, converged, fingerprints, past = backend.while_loop(
        lambda progress: ~progress.converged & (progress.rounds < max_rounds),
        next_round,
        record(start),
    )
    labels = state.labels
    scores = state.scores
    if sampling and max_rounds:
        labels = scores = inference.clamp(total / (max_rounds - burn_in), context.known)
    if past is not None:
        past = past[xp.minimum(xp.arange(max_rounds + 1), rounds)]
    repeats = (fingerprints == fingerprints[rounds]) & (xp.arange(max_rounds + 1) < rounds)
    cycled = repeats.any() & ~converged & (context.update not in ("gibbs", "cautious"))
    return Inference(
        xp.floats(labels > 0.5), scores, rounds, converged, cycled, past
    ), state.relational


def _bootstrap(context: Context) -> Round:
    """The first guess, which may be where ML-ICA's own rounds end."""
    if (ml_ica := context.model.ml_ica) is None:
        return bootstrap(context)
    local = Expert(no_parents(context.model.n_labels, 0), ml_ica)
    model = dataclasses.replace(context.model, local=local, joint=False, ml_ica=None)
    first = context._replace(
        model=model, update="synchronous", separate=separate_of(local, context.X)
    )
    result, relational = settle(first, ML_ICA_ROUNDS, False)
    return Round(result.labels, result.scores, relational)
