"""Iterating the rounds: until the labels settle, or as a Gibbs sampler."""

from typing import Any, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ..inference._joint import clamp
from ..solvers._compile import compiled
from ..solvers._placement import place
from ..solvers._sparse import append_columns
from ._aggregates import Labels
from ._graph import as_graph
from ._model import CollectiveModel
from ._rounds import (
    IN_TURN,
    Round,
    Task,
    Update,
    advance,
    bootstrap,
    joint_labels,
    joint_scores,
    most_confident,
)
from ._stacking import run_stack

SETTLED = 1e-3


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


def step(
    model: CollectiveModel,
    X: Any,
    graph: Any,
    labels: Any,
    *,
    known: Any = None,
    update: Update = "synchronous",
    key: PRNGKeyArray | None = None,
    mesh: Mesh | None = None,
) -> Labels:
    """The labels one round after `labels`. `infer` describes the other arguments."""
    if model.stack is not None or update == "cautious":
        raise ValueError("A stacked or cautious round needs more than the labels. Use infer.")
    task = task_of(model, X, graph, known, update, key, mesh)
    if np.shape(labels) != (shape := (task.graph.n_nodes, model.n_labels)):
        raise ValueError(f"Expected labels of shape {shape}, not {np.shape(labels)}.")
    return _step(task, place(mesh, labels)[0], key)


def infer(
    model: CollectiveModel,
    X: Any,
    graph: Any,
    *,
    known: Any = None,
    update: Update = "synchronous",
    max_rounds: int = 10,
    n_sweeps: int = 200,
    history: bool = False,
    key: PRNGKeyArray | None = None,
    mesh: Mesh | None = None,
) -> Inference:
    """Bootstrap the unknown labels, then update them until nothing changes.

    Args:
        model: From `collective.fit`, or a `CollectiveClassifier`'s `model_`. A stacked model runs
            its own rounds, whatever `update` and `max_rounds` are.
        X: Features, `[n, m]`, dense or sparse.
        graph: A SciPy sparse matrix, a tuple of them, or the result of `collective.graph`.
        known: Labels to hold fixed, `[n, d]`, with NaN elsewhere.
        update: `"synchronous"`: each round reads only the round before. `"sequential"`: node by
            node in order of colour, and label by label. `"gibbs"`: the same, by sampling.
            `"soft"`: synchronous, passing probabilities. `"cautious"`: synchronous, and round `r`
            reads only the most confident `r / max_rounds` of the unlabelled nodes.
        max_rounds: Stop after this many rounds. With 0 the answer is the bootstrap.
        n_sweeps: The number of rounds for Gibbs sampling. The first fifth are not averaged.
        history: Also return each round's labels.
        key: For Gibbs sampling, and for a joint model's marginals past 16 labels.
        mesh: Devices to split the nodes over.
    """
    task = task_of(model, X, graph, known, update, key, mesh)
    return _infer(task, n_sweeps if update == "gibbs" else max_rounds, history, key)


def task_of(
    model: CollectiveModel,
    X: Any,
    graph: Any,
    known: Any,
    update: Update,
    key: PRNGKeyArray | None,
    mesh: Mesh | None,
) -> Task:
    """Check the arguments against the model, and put them on devices."""
    if update not in get_args(Update):
        raise ValueError(f"update is one of {get_args(Update)}, not {update!r}.")
    if update in ("gibbs", "soft") and model.is_svm:
        raise ValueError(f'update="{update}" needs probabilities, which an SVM does not give.')
    if update == "gibbs" and key is None:
        raise ValueError("Gibbs sampling needs key=jax.random.key(seed).")
    shape = np.shape(X)[0], model.n_labels
    known = np.full(shape, np.nan) if known is None else known
    if np.shape(known) != shape:
        raise ValueError(f"Expected known labels of shape {shape}, not {np.shape(known)}.")
    options = {"directed": model.directed, "coloured": update in IN_TURN, "mesh": mesh}
    graph = as_graph(graph, shape[0], **options)
    if (len(graph.edge_types), graph.directed) != (model.n_edge_types, model.directed):
        raise ValueError(
            f"The model was fitted on {model.n_edge_types} edge type(s) with directed="
            f"{model.directed}, but the graph has {len(graph.edge_types)} with {graph.directed}."
        )
    X, known = place(mesh, X, known)
    return Task(model, X, graph, known, update)


@compiled
def _step(task: Task, labels: Labels, key: PRNGKeyArray | None) -> Labels:
    task = task._replace(X=task.model.transform(task.X))
    return advance(task, clamp(labels, task.known), None, key).labels[: task.graph.n_nodes]


@compiled
def _infer(task: Task, max_rounds: int, history: bool, key: PRNGKeyArray | None) -> Inference:
    result, relational = settle(task, max_rounds, history, key)
    model, n = task.model, task.graph.n_nodes
    labels, scores, past = result.labels, result.scores, result.history
    if model.joint and task.update != "gibbs" and (max_rounds or model.attributes is None):
        inputs = append_columns(model.transform(task.X), relational)
        scores = joint_scores(task, inputs, key, None)
        if model.stack is not None or task.update == "soft":
            labels = joint_labels(task, inputs).astype(int)
        if past is not None:
            is_last = (jnp.arange(len(past)) >= result.rounds)[:, None, None]
            past = jnp.where(is_last, labels[None].astype(past.dtype), past)
    scores = scores if model.is_svm else clamp(scores, task.known)
    past = None if past is None else past[:, :n]
    return result._replace(labels=labels[:n], scores=scores[:n], history=past)


class _Progress(NamedTuple):
    state: Round
    total: Labels
    rounds: Int[Array, ""]
    converged: Bool[Array, ""]
    fingerprints: Array
    history: Int[Array, "rounds n d"] | None


@compiled
def settle(
    task: Task, max_rounds: int, history: bool, key: PRNGKeyArray | None
) -> tuple[Inference, Float[Array, "n q"]]:
    """Run the rounds, and give the last relational inputs too, for a joint model to decide from."""
    task = task._replace(X=task.model.transform(task.X))
    if (stack := task.model.stack) is not None:
        relational, beliefs, past = run_stack(task, stack, history)
        done = jnp.array(True)
        labels = (beliefs > 0.5).astype(int)
        return Inference(labels, beliefs, stack.depth, done, ~done, past), relational
    sampling, burn_in = task.update == "gibbs", max_rounds // 5

    def record(progress: _Progress) -> _Progress:
        labels, past = progress.state.labels, progress.history
        fingerprints = progress.fingerprints.at[progress.rounds].set(_fingerprint(labels))
        if past is not None:
            past = past.at[progress.rounds].set((labels > 0.5).astype(past.dtype))
        return progress._replace(fingerprints=fingerprints, history=past)

    def next_round(progress: _Progress) -> _Progress:
        old, number, trusted = progress.state, progress.rounds + 1, None
        if task.update == "cautious":
            trusted = most_confident(task, old.scores, number / max_rounds)
        round_key = jax.random.fold_in(key, number) if sampling and key is not None else key
        new = advance(task, old.labels, trusted, round_key)
        converged = (jnp.abs(new.labels - old.labels) < SETTLED).all() & (not sampling)
        if trusted is not None:
            converged &= trusted.all()
        total = progress.total + (number > burn_in) * new.scores if sampling else progress.total
        return record(progress._replace(state=new, total=total, rounds=number, converged=converged))

    start = _Progress(
        bootstrap(task, key),
        jnp.zeros_like(task.known),
        jnp.array(0),
        jnp.array(False),
        jnp.zeros(max_rounds + 1, jnp.uint32),
        jnp.zeros((max_rounds + 1, *task.known.shape), jnp.int8) if history else None,
    )
    state, total, rounds, converged, fingerprints, past = jax.lax.while_loop(
        lambda progress: ~progress.converged & (progress.rounds < max_rounds),
        next_round,
        record(start),
    )
    labels, scores = state.labels, state.scores
    if sampling and max_rounds:
        labels = scores = clamp(total / (max_rounds - burn_in), task.known)
    if past is not None:
        past = past[jnp.minimum(jnp.arange(max_rounds + 1), rounds)]
    repeats = (fingerprints == fingerprints[rounds]) & (jnp.arange(max_rounds + 1) < rounds)
    cycled = repeats.any() & ~converged & (task.update not in ("gibbs", "cautious"))
    result = Inference((labels > 0.5).astype(int), scores, rounds, converged, cycled, past)
    return result, state.relational


def _fingerprint(labels: Labels) -> Array:
    """A 32-bit hash, so that finding a cycle of any length keeps no earlier labels."""
    salt = jnp.arange(1, labels.size + 1, dtype=jnp.uint32).reshape(labels.shape)
    for _ in range(3):
        salt = (salt ^ (salt >> 16)) * np.uint32(0x45D9F3B)
    return (salt * (labels * 1023).astype(jnp.uint32)).sum(dtype=jnp.uint32)
