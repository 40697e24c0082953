"""The bootstrap, and one round of each kind of update."""

from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from ..inference import clamp, greedy, greedy_margins, marginals, mode, sample
from ..models import Linear, Logits, apply_features, as_mixture, encode, logits_of
from ..solvers import (
    Matrix,
    Seed,
    append_columns,
    key_of,
    logistic,
    namespace,
    scramble,
    take_rows,
    to_host,
)
from ._aggregates import Known, Labels, relational_inputs
from ._graph import Adjacency, Graph
from ._model import CollectiveModel

Update = Literal["synchronous", "sequential", "gibbs", "soft", "cautious"]
IN_TURN = ("sequential", "gibbs")
SAMPLES_IN_A_ROUND = 64


class Request(NamedTuple):
    """A whole graph to label. `known` is NaN where a label is to be inferred."""

    model: CollectiveModel
    X: Matrix
    graph: Graph
    known: Labels
    update: Update
    seed: Seed | None
    memory_budget: int


class Round(NamedTuple):
    """The labels that neighbours read next, their scores, and the inputs that gave them.

    A score is a probability, or an SVM's margin. A joint model's marginals are costly, so its
    labels stand in for them unless the update needs them.
    """

    labels: Labels
    scores: Labels
    relational: Float[Array, "f q"]


class Task(NamedTuple):
    """What stays the same from round to round, for the `f` nodes that rounds update.

    On the host those are the `nodes` with an unknown label. In JAX's fixed shapes they are all,
    and `nodes` is None. `X`, `known` and `rows`, the relations' rows, are those nodes' alone.
    """

    model: CollectiveModel
    X: Matrix
    graph: Graph
    known: Float[Array, "f d"]
    update: Update
    seed: Any
    memory_budget: int
    nodes: Int[np.ndarray, " f"] | None
    rows: tuple[Adjacency, ...]
    all_known: Labels
    separate: tuple[Logits, Float[Array, "f d"] | None] | None
    """How separate classifiers read a node's labels and, if they are linear, the features' part."""

    @property
    def xp(self) -> Any:
        return namespace(self.known)

    def pick(self, values: Array) -> Array:
        return values if self.nodes is None else values[self.nodes]

    def spread(self, labels: Float[Array, "f d"]) -> Labels:
        """These labels among the known ones of the other nodes."""
        if self.nodes is None:
            return labels
        return self.xp.write(self.all_known.astype(labels.dtype), self.nodes, labels)

    def spread_among_zeros(self, values: Float[Array, "f q"]) -> Float[Array, "n q"]:
        if self.nodes is None:
            return values
        return self.xp.write(
            self.xp.zeros((len(self.all_known), values.shape[1])), self.nodes, values
        )

    def read(
        self, labels: Float[Array, "f d"], trusted: Known | None = None
    ) -> Float[Array, "f q"]:
        """The relational inputs under these labels."""
        labels = self.spread(labels)
        known = self.xp.ones((len(labels), 1))
        if trusted is not None:
            known = 1 - self.spread_among_zeros(self.xp.floats(~trusted))
        return relational_inputs(
            self.model.aggregate, self.graph, labels, known, self.nodes, self.rows
        )

    def ask(self, query: Any, inputs: Matrix, **options: Any) -> Any:
        """A joint local model's answer to one of the public queries."""
        options |= {"known": self.known, "memory_budget": self.memory_budget}
        if self.xp.is_host and np.isnan(self.known).all():
            options["known"] = None
        answer = query(self.model.local, inputs, **options)
        return to_host(answer) if self.xp.is_host else answer

    def squash(self, logits: Array) -> Array:
        return logits if self.model.is_svm else self.xp.sigmoid(logits)

    def decide(self, logits: Labels) -> tuple[Labels, Labels]:
        labels = self.xp.sigmoid(logits) if self.update == "soft" else self.xp.floats(logits > 0)
        return clamp(labels, self.known), self.squash(logits)


def task_of(request: Request, all_nodes: bool = False) -> Task:
    """The part of a request that the rounds work on."""
    model, X, graph, known, *settings = request
    nodes, separate = None, None
    if namespace(known).is_host and not all_nodes:
        free: Any = np.isnan(known).any(1)
        nodes = np.flatnonzero(free) if 0 < free.sum() < len(free) else None
    X = apply_features(model.features, X if nodes is None else take_rows(X, nodes))
    if not model.joint:
        local: Any = model.local
        own, base = local.conditional, None
        if type(own) is Linear:
            base = X @ own.weights[:, : X.shape[1]].T + own.intercept[None]
        separate = logits_of(as_mixture(local).experts), base
    rows = tuple(A.into(nodes) for A in graph.relations)
    own_known = known if nodes is None else known[nodes]
    return Task(model, X, graph, own_known, *settings, nodes, rows, known, separate)  # pyright: ignore


def bootstrap(task: Task) -> Round:
    """Predict every node from its features alone."""
    nothing = task.xp.zeros_like(task.known)
    relational = _no_inputs(task)
    if task.model.attributes is not None:
        logits = task.model.attributes.encode(append_columns(task.X, relational))
        return Round(*task.decide(logits), relational)
    if task.update in IN_TURN:
        task = task._replace(update="synchronous")
    return _answer(task, relational, nothing, task.seed)


def _no_inputs(task: Task) -> Float[Array, "f q"]:
    xp, nothing = task.xp, task.xp.zeros_like(task.known)
    return xp.zeros(
        (task.read(nothing) if xp.is_host else jax.eval_shape(task.read, nothing)).shape
    )


def advance(task: Task, labels: Labels, trusted: Known | None, seed: Seed | None) -> Round:
    """One round. Nodes of one colour are not neighbours, so they take their turns together."""
    if task.update not in IN_TURN:
        return _answer(task, task.read(labels, trusted), labels, seed)
    if task.graph.colours is None:
        raise ValueError("This update needs collective.graph(..., coloured=True).")
    xp, colours = task.xp, task.pick(task.graph.colours)

    def take_turn(turn: tuple[Array, Round]) -> tuple[Array, Round]:
        colour, state = turn
        own_seed = None if seed is None else scramble(seed, colour)
        new = _answer(task, task.read(state.labels), state.labels, own_seed)
        moves = (colours == colour)[:, None]
        return colour + 1, jax.tree.map(lambda new, old: xp.where(moves, new, old), new, state)

    start = xp.zeros((), int), Round(labels, labels, _no_inputs(task))
    return xp.while_loop(lambda turn: turn[0] <= colours.max(), take_turn, start)[1]


def most_confident(task: Task, scores: Labels, share: Float[Array, ""]) -> Known:
    """The known labels, and all those of this share of the other nodes, by their closest call."""
    xp = task.xp
    free = xp.isnan(task.known)
    margins = abs(scores if task.model.is_svm else scores - 0.5)
    confidence = xp.where(free, margins, xp.inf).min(1)
    bar = xp.sort(confidence)[((1 - share) * xp.maximum(free.any(1).sum() - 1, 0)).astype(int)]
    return ~free | (confidence >= bar)[:, None]


def joint_scores(task: Task, inputs: Matrix, seed: Seed | None, n_samples: int | None) -> Labels:
    """A joint local model's marginals, or its margins if it is an SVM."""
    if task.model.is_svm:
        return task.ask(greedy_margins, inputs)
    key = None if seed is None else key_of(seed)
    return task.ask(marginals, inputs, key=key, n_samples=n_samples).probabilities


def joint_labels(task: Task, inputs: Matrix) -> Labels:
    """A joint local model's best label sets."""
    labels = task.ask(greedy, inputs) if task.model.is_svm else task.ask(mode, inputs).labels
    return task.xp.floats(labels)


def _answer(task: Task, relational: Array, own: Labels, seed: Seed | None) -> Round:
    """What the local model says of every node, whose labels were `own`."""
    xp, local = task.xp, task.model.local
    if task.separate is None:
        return Round(*_answer_jointly(task, append_columns(task.X, relational), seed), relational)
    logits, base = task.separate
    if base is None:
        codes = encode(as_mixture(local).experts, append_columns(task.X, relational))
    else:
        codes = (base + relational @ local.conditional.weights[:, task.X.shape[1] :].T)[None]  # pyright: ignore
    if task.update not in IN_TURN:
        return Round(*task.decide(logits.every(codes, own[None, :, None])[0, :, 0]), relational)
    node = task.pick(xp.arange(len(task.all_known)))

    def take_turn(own: Labels, label: Array) -> tuple[Labels, Array]:
        found = logits.one(codes, own[None, :, None], label[None])[0, :, 0]
        bar = logistic(seed, label, node) if task.update == "gibbs" and seed is not None else 0
        value = clamp(xp.floats(found > bar), task.known[:, label])
        return xp.write(own, (slice(None), label), value), found

    labels, found = xp.scan(take_turn, own.copy(), xp.arange(own.shape[1]))
    return Round(labels, task.squash(found.T), relational)


def _answer_jointly(task: Task, inputs: Matrix, seed: Seed | None) -> tuple[Labels, Labels]:
    if task.update == "gibbs" and seed is not None:
        drawn = task.xp.floats(task.ask(sample, inputs, key=key_of(seed)))
        return drawn, drawn
    if task.update in ("soft", "cautious"):
        scores = joint_scores(task, inputs, seed, SAMPLES_IN_A_ROUND)
        return scores if task.update == "soft" else joint_labels(task, inputs), scores
    labels = joint_labels(task, inputs)
    return labels, labels
