"""The bootstrap, and one round of each kind of update."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from .. import _backend as backend
from .. import models
from .._backend import Array, Matrix, Seed, Tree, xp
from ..inference import clamp, greedy, greedy_margins, marginals, mode, sample
from ..models import AbstractLinear, Codes, Expert, Logits, Model
from ._aggregates import Known, Labels, relational_inputs
from ._graph import Adjacency, Graph
from ._model import CollectiveModel

Update = Literal["auto", "synchronous", "greedy", "sequential", "gibbs", "soft", "cautious"]
IN_TURN = ("sequential", "gibbs")
SAMPLES_IN_A_ROUND = 64
MARGIN_TO_DROP = 0.25
"""A guess lacks many of a node's true labels, which speaks unfairly against those that it has."""


class Request(NamedTuple):
    """A whole graph to label. `known` is NaN where a label is to be inferred."""

    model: CollectiveModel
    X: Matrix
    graph: Graph
    known: Labels
    update: Update
    seed: Seed | None


class Round(NamedTuple):
    """The labels that neighbours read next, their scores, and the inputs that gave them.

    A score is a probability, or an SVM's margin. A joint model's marginals are costly, so its
    labels stand in for them unless the update needs them.
    """

    labels: Labels
    scores: Labels
    relational: Float[Array, "f q"]


class _Separate(NamedTuple):
    """A classifier for each label. If they are `linear`, the features' part is computed once."""

    experts: Expert
    logits: Logits
    linear: AbstractLinear | None
    on_features: Float[Array, "f d"] | None

    def codes(self, X: Matrix, relational: Float[Array, "f q"]) -> Codes:
        if self.linear is None or self.on_features is None:
            return models.encode(self.experts, backend.append_columns(X, relational))
        return (self.on_features + relational @ self.linear.weights[:, X.shape[1] :].T)[None]


def separate_of(local: Model, X: Matrix) -> _Separate:
    experts = models.as_mixture(local).experts
    linear = models.linear_form(backend.item(experts.conditional, 0))
    base = (
        None if linear is None else X @ linear.weights[:, : X.shape[1]].T + linear.intercept[None]
    )
    return _Separate(experts, Logits(experts), linear, base)


class Context(NamedTuple):
    """What stays the same from round to round, for the `f` nodes that rounds update.

    In NumPy those are the `nodes` with an unknown label. In JAX's fixed shapes they are all,
    and `nodes` is None. `X`, `known` and `rows`, the relations' rows, are those nodes' alone.
    """

    model: CollectiveModel
    X: Matrix
    graph: Graph
    known: Float[Array, "f d"]
    update: Update
    seed: Seed | None
    nodes: Int[np.ndarray, " f"] | None
    rows: tuple[Adjacency, ...]
    all_known: Labels
    separate: _Separate | None

    def pick(self, values: Array) -> Array:
        return values if self.nodes is None else values[self.nodes]

    def spread(self, labels: Float[Array, "f d"]) -> Labels:
        """These labels among the known ones of the other nodes."""
        if self.nodes is None:
            return labels
        return xp.write(self.all_known.astype(labels.dtype), self.nodes, labels)

    def spread_among_zeros(self, values: Float[Array, "f q"]) -> Float[Array, "n q"]:
        if self.nodes is None:
            return values
        return xp.write(xp.zeros((len(self.all_known), values.shape[1])), self.nodes, values)

    def read(
        self, labels: Float[Array, "f d"], trusted: Known | None = None
    ) -> Float[Array, "f q"]:
        """The relational inputs under these labels."""
        labels = self.spread(labels)
        known = xp.ones((len(labels), 1))
        if trusted is not None:
            known = 1 - self.spread_among_zeros(xp.floats(~trusted))
        return relational_inputs(
            self.model.aggregate, self.graph, labels, known, self.nodes, self.rows
        )

    def query(self, function: Callable[..., Tree], inputs: Matrix, **options: object) -> Tree:
        """A joint local model's answer to one of the public queries."""
        known = (
            self.known if backend.is_traced(self.known) or not np.isnan(self.known).all() else None
        )
        return function(self.model.local, inputs, known=known, **options)

    def squash(self, logits: Array) -> Array:
        return logits if self.model.is_svm else xp.sigmoid(logits)

    def decide(self, logits: Labels) -> tuple[Labels, Labels]:
        labels = xp.sigmoid(logits) if self.update == "soft" else xp.floats(logits > 0)
        return clamp(labels, self.known), self.squash(logits)


def context_of(request: Request, all_nodes: bool = False) -> Context:
    """The part of a request that the rounds work on."""
    model, X, graph, known, update, seed = request
    nodes = None
    if backend.in_numpy() and not all_nodes:
        free = np.isnan(known).any(1)
        nodes = np.flatnonzero(free) if 0 < free.sum() < free.size else None
    X = models.apply_features(model.features, X if nodes is None else backend.take_rows(X, nodes))
    separate = None if model.joint else separate_of(model.local, X)
    rows = tuple(A.into(nodes) for A in graph.relations)
    own_known = known if nodes is None else known[nodes]
    return Context(model, X, graph, own_known, update, seed, nodes, rows, known, separate)


def bootstrap(context: Context) -> Round:
    """Predict every node from its features alone."""
    nothing = xp.zeros_like(context.known)
    relational = _no_inputs(context)
    if context.model.attributes is not None:
        logits = context.model.attributes.encode(backend.append_columns(context.X, relational))
        return Round(*context.decide(logits), relational)
    if context.update in (*IN_TURN, "greedy"):
        context = context._replace(update="synchronous")
    return _answer(context, relational, nothing, context.seed)


def _no_inputs(context: Context) -> Float[Array, "f q"]:
    return 0 * context.read(xp.zeros_like(context.known))


def advance(context: Context, labels: Labels, trusted: Known | None, seed: Seed | None) -> Round:
    """One round. Nodes of one colour are not neighbours, so they take their turns together."""
    if context.update not in IN_TURN:
        return _answer(context, context.read(labels, trusted), labels, seed)
    if context.graph.colours is None:
        raise ValueError("This update needs collective.graph(..., coloured=True).")
    colours = context.pick(context.graph.colours)

    def take_turn(turn: tuple[Array, Round]) -> tuple[Array, Round]:
        colour, state = turn
        own_seed = None if seed is None else backend.fold_in(seed, colour)
        new = _answer(context, context.read(state.labels), state.labels, own_seed)
        moves = (colours == colour)[:, None]
        return colour + 1, jax.tree.map(lambda new, old: xp.where(moves, new, old), new, state)

    start = xp.zeros((), int), Round(labels, labels, _no_inputs(context))
    return backend.while_loop(lambda turn: turn[0] <= colours.max(), take_turn, start)[1]


def most_confident(context: Context, scores: Labels, share: Float[Array, ""]) -> Known:
    """The known labels, and all those of this share of the other nodes, by their closest call."""
    free = xp.isnan(context.known)
    margins = abs(scores if context.model.is_svm else scores - 0.5)
    confidence = xp.where(free, margins, xp.inf).min(1)
    bar = xp.sort(confidence)[((1 - share) * xp.maximum(free.any(1).sum() - 1, 0)).astype(int)]
    return ~free | (confidence >= bar)[:, None]


def joint_scores(
    context: Context, inputs: Matrix, seed: Seed | None, n_samples: int | None
) -> Labels:
    """A joint local model's marginals, or its margins if it is an SVM."""
    if context.model.is_svm:
        return context.query(greedy_margins, inputs)
    key = None if seed is None else backend.key_of(seed)
    return context.query(marginals, inputs, key=key, n_samples=n_samples).probabilities


def joint_labels(context: Context, inputs: Matrix) -> Labels:
    """A joint local model's best label sets."""
    labels = (
        context.query(greedy, inputs)
        if context.model.is_svm
        else context.query(mode, inputs).labels
    )
    return xp.floats(labels)


def _answer(context: Context, relational: Array, own: Labels, seed: Seed | None) -> Round:
    """What the local model says of every node, whose labels were `own`."""
    if context.separate is None:
        return Round(
            *_answer_jointly(context, backend.append_columns(context.X, relational), seed),
            relational,
        )
    logits = context.separate.logits
    codes = context.separate.codes(context.X, relational)

    def logits_given(own: Labels) -> Labels:
        return logits.every(codes, own[None, :, None])[0, :, 0]

    if context.update == "greedy":
        own = _flip_greedily(logits_given, own, context.known)
        return Round(own, context.squash(logits_given(own)), relational)
    if context.update not in IN_TURN:
        return Round(*context.decide(logits_given(own)), relational)
    node = context.pick(xp.arange(len(context.all_known)))

    def take_turn(own: Labels, label: Array) -> tuple[Labels, Array]:
        found = logits.some(codes, own[None, :, None], label.reshape(1, 1, 1, 1))[0, :, 0, 0]
        bar = (
            backend.logistic(seed, label, node)
            if context.update == "gibbs" and seed is not None
            else 0
        )
        value = clamp(xp.floats(found > bar), context.known[:, label])
        return xp.write(own, (slice(None), label), value), found

    labels, found = xp.scan(take_turn, own.copy(), xp.arange(own.shape[1]))
    return Round(labels, context.squash(found.T), relational)


def _flip_greedily(logits_given: Callable[[Labels], Labels], own: Labels, known: Labels) -> Labels:
    """In each node, flip the label that the classifiers are surest is wrong, while there is one.

    Labels that exclude each other would swing between all on and all off if they moved together.
    One that is on stays so until its score is below `−MARGIN_TO_DROP`.
    """
    d = own.shape[1]

    def flip(state: tuple[Labels, Array, Array]) -> tuple[Labels, Array, Array]:
        own, count, _ = state
        against = xp.where(
            xp.isnan(known), (1 - 2 * own) * logits_given(own) - MARGIN_TO_DROP * own, 0
        )
        flips = (against.argmax(1)[:, None] == xp.arange(d)[None]) & (against > 0)
        return xp.where(flips, 1 - own, own), count + 1, flips.any()

    start = own, xp.zeros((), int), xp.ones((), bool)
    return backend.while_loop(lambda state: state[2] & (state[1] < d), flip, start)[0]


def _answer_jointly(context: Context, inputs: Matrix, seed: Seed | None) -> tuple[Labels, Labels]:
    if context.update == "gibbs" and seed is not None:
        drawn = xp.floats(context.query(sample, inputs, key=backend.key_of(seed)))
        return drawn, drawn
    if context.update in ("soft", "cautious"):
        scores = joint_scores(context, inputs, seed, SAMPLES_IN_A_ROUND)
        return scores if context.update == "soft" else joint_labels(context, inputs), scores
    labels = joint_labels(context, inputs)
    return labels, labels
