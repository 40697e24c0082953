"""The bootstrap, and one round of each kind of update."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .. import models
from .._backend import Array, Matrix, Scalar, Seed, xp
from ..inference import clamp, greedy, greedy_margins, marginals, mode, sample
from ..models import AbstractLinear, Codes, Expert, Logits, Model
from ._aggregates import Known, Labels, relational_inputs
from ._graph import Adjacency, Graph
from ._model import CollectiveModel

Update = Literal["auto", "synchronous", "greedy", "sequential", "gibbs", "soft", "cautious"]
IN_TURN = ("sequential", "gibbs")
SAMPLES_IN_A_ROUND = 64
MARGIN_TO_DROP = 0.25
"""The classifiers were trained beside a node's true labels, and a guess has fewer. That lowers the
scores of the labels that are on, so one is dropped only when its score is clearly negative."""

Relations = Float[Array, "f q"]
"""The relational inputs of the nodes that are being updated."""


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
    relational: Relations


class _Separate(NamedTuple):
    """A classifier for each label. If they are `linear`, the features' part is computed once."""

    experts: Expert
    logits: Logits
    linear: AbstractLinear | None
    on_features: Float[Array, "f d"] | None

    def codes(self, X: Matrix, relational: Relations) -> Codes:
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
    `given_X` has every node's features, before the model's maps.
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
    given_X: Matrix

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

    def read(self, labels: Float[Array, "f d"], trusted: Known | None = None) -> Relations:
        """The relational inputs under these labels."""
        assert self.model.aggregate is not None
        labels = self.spread(labels)
        known = xp.ones((len(labels), 1))
        if trusted is not None:
            known = 1 - self.spread_among_zeros(xp.floats(~trusted))
        return relational_inputs(
            self.model.aggregate, self.graph, labels, known, self.nodes, self.rows
        )

    @property
    def evidence(self) -> Float[Array, "f d"] | None:
        """The known labels for a joint model's queries, which are quicker without any."""
        has_none = not backend.is_traced(self.known) and np.isnan(self.known).all()
        return None if has_none else self.known

    def squash(self, logits: Array) -> Array:
        return logits if self.model.is_svm else xp.sigmoid(logits)

    def decide(self, logits: Labels) -> tuple[Labels, Labels]:
        """The labels whose log-odds or margins are positive, and their scores."""
        return clamp(xp.floats(logits > 0), self.known), self.squash(logits)


def context_of(request: Request, all_nodes: bool = False) -> Context:
    """The part of a request that the rounds work on."""
    model = request.model
    known = request.known
    nodes = None
    if backend.in_numpy() and not all_nodes:
        free = np.isnan(known).any(1)
        nodes = np.flatnonzero(free) if 0 < free.sum() < free.size else None
    X = request.X if nodes is None else backend.take_rows(request.X, nodes)
    if model.encoder is None:
        X = models.apply_features(model.features, X)
    else:
        X = xp.zeros((X.shape[0], 0))
    return Context(
        model=model,
        X=X,
        graph=request.graph,
        known=known if nodes is None else known[nodes],
        update=request.update,
        seed=request.seed,
        nodes=nodes,
        rows=tuple(A.into(nodes) for A in request.graph.relations),
        all_known=known,
        separate=None if model.joint else separate_of(model.local, X),
        given_X=request.X,
    )


def bootstrap(context: Context) -> Round:
    """Predict every node from its features alone."""
    nothing = xp.zeros_like(context.known)
    relational = _no_inputs(context)
    if context.model.attributes is not None:
        logits = context.model.attributes.encode(backend.append_columns(context.X, relational))
        labels, scores = context.decide(logits)
        if context.update == "soft":
            labels = clamp(scores, context.known)
        return Round(labels, scores, relational)
    if context.update in (*IN_TURN, "greedy"):
        context = context._replace(update="synchronous")
    return _answer(context, relational, nothing, context.seed)


def _no_inputs(context: Context) -> Relations:
    return 0 * context.read(xp.zeros_like(context.known))


def advance(context: Context, labels: Labels, trusted: Known | None, seed: Seed | None) -> Round:
    """One round. Nodes of one colour are not neighbours, so they take their turns together."""
    if context.update not in IN_TURN:
        return _answer(context, context.read(labels, trusted), labels, seed)
    if context.graph.colours is None:
        raise ValueError("This update needs collective.graph(..., coloured=True).")
    colours = context.pick(context.graph.colours)

    def take_turn(turn: _Turn) -> _Turn:
        old = turn.round
        own_seed = None if seed is None else backend.fold_in(seed, turn.colour)
        new = _answer(context, context.read(old.labels), old.labels, own_seed)
        moves = (colours == turn.colour)[:, None]
        merged = jax.tree.map(lambda new, old: xp.where(moves, new, old), new, old)
        return _Turn(turn.colour + 1, merged)

    start = _Turn(xp.zeros((), int), Round(labels, labels, _no_inputs(context)))
    return backend.while_loop(lambda turn: turn.colour <= colours.max(), take_turn, start).round


class _Turn(NamedTuple):
    colour: Int[Array, ""]
    round: Round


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
    local = context.model.local
    if context.model.is_svm:
        return greedy_margins(local, inputs, known=context.evidence)
    key = None if seed is None else backend.key_of(seed)
    found = marginals(local, inputs, known=context.evidence, key=key, n_samples=n_samples)
    return found.probabilities


def joint_labels(context: Context, inputs: Matrix) -> Labels:
    """A joint local model's best label sets."""
    local = context.model.local
    if context.model.is_svm:
        return xp.floats(greedy(local, inputs, known=context.evidence))
    return xp.floats(mode(local, inputs, known=context.evidence).labels)


def _answer(context: Context, relational: Relations, own: Labels, seed: Seed | None) -> Round:
    """What the local model says of every node, whose labels were `own`."""
    if context.separate is None:
        inputs = backend.append_columns(context.X, relational)
        labels, scores = _JOINT_UPDATES.get(context.update, mode_update)(context, inputs, seed)
    else:
        codes = context.separate.codes(context.X, relational)
        local = LocalLogits(context.separate.logits, codes)
        labels, scores = _SEPARATE_UPDATES[context.update](context, local, own, seed)
    return Round(labels, scores, relational)


class LocalLogits(NamedTuple):
    """Each label's log-odds or margin given a node's other labels, with all else held fixed."""

    logits: Logits
    codes: Codes

    def of_all(self, own: Labels) -> Labels:
        return self.logits.every(self.codes, own[None, :, None])[0, :, 0]

    def of_one(self, own: Labels, label: Int[Array, ""]) -> Float[Array, " f"]:
        return self.logits.some(self.codes, own[None, :, None], label.reshape(1, 1, 1, 1)).ravel()


def synchronous_update(
    context: Context, local: LocalLogits, own: Labels, seed: Seed | None
) -> tuple[Labels, Labels]:
    """The paper's update: every label is decided at once, from the round before."""
    return context.decide(local.of_all(own))


def soft_update(
    context: Context, local: LocalLogits, own: Labels, seed: Seed | None
) -> tuple[Labels, Labels]:
    """The same, but each label is passed on as its probability."""
    probabilities = xp.sigmoid(local.of_all(own))
    return clamp(probabilities, context.known), probabilities


def greedy_update(
    context: Context, local: LocalLogits, own: Labels, seed: Seed | None
) -> tuple[Labels, Labels]:
    """In each node, flip the label that the classifiers are surest is wrong, while there is one.

    Labels that exclude each other would swing between all on and all off if they moved together.
    One that is on stays so until its score is below `−MARGIN_TO_DROP`.
    """
    d = own.shape[1]

    def flip(state: _Flipping) -> _Flipping:
        own = state.labels
        against = (1 - 2 * own) * local.of_all(own) - MARGIN_TO_DROP * own
        against = xp.where(xp.isnan(context.known), against, 0)
        flips = (against.argmax(1)[:, None] == xp.arange(d)[None]) & (against > 0)
        return _Flipping(xp.where(flips, 1 - own, own), state.n_flips + 1, flips.any())

    start = _Flipping(own, xp.zeros((), int), xp.ones((), bool))
    labels = backend.while_loop(lambda state: state.moved & (state.n_flips < d), flip, start).labels
    return labels, context.squash(local.of_all(labels))


class _Flipping(NamedTuple):
    labels: Labels
    n_flips: Int[Array, ""]
    moved: Bool[Array, ""]


def sequential_update(
    context: Context, local: LocalLogits, own: Labels, seed: Seed | None
) -> tuple[Labels, Labels]:
    """Decide one label after another, each given the newest values of the others."""
    return _label_by_label(context, local, own, lambda label: 0)


def gibbs_update(
    context: Context, local: LocalLogits, own: Labels, seed: Seed | None
) -> tuple[Labels, Labels]:
    """Draw one label after another. Log-odds beat logistic noise with the label's probability."""
    assert seed is not None
    nodes = context.pick(xp.arange(len(context.all_known)))
    return _label_by_label(context, local, own, lambda label: backend.logistic(seed, label, nodes))


def _label_by_label(
    context: Context, local: LocalLogits, own: Labels, threshold: Callable[[Array], Scalar]
) -> tuple[Labels, Labels]:
    def take_turn(own: Labels, label: Int[Array, ""]) -> tuple[Labels, Float[Array, " f"]]:
        logits = local.of_one(own, label)
        value = clamp(xp.floats(logits > threshold(label)), context.known[:, label])
        return xp.write(own, (slice(None), label), value), logits

    labels, logits = xp.scan(take_turn, own.copy(), xp.arange(own.shape[1]))
    return labels, context.squash(logits.T)


def mode_update(context: Context, inputs: Matrix, seed: Seed | None) -> tuple[Labels, Labels]:
    """Under a joint local model, each node takes its most probable label set."""
    labels = joint_labels(context, inputs)
    return labels, labels


def scored_mode_update(
    context: Context, inputs: Matrix, seed: Seed | None
) -> tuple[Labels, Labels]:
    """The same, with the marginals by which a cautious round ranks the nodes."""
    return joint_labels(context, inputs), joint_scores(context, inputs, seed, SAMPLES_IN_A_ROUND)


def marginal_update(context: Context, inputs: Matrix, seed: Seed | None) -> tuple[Labels, Labels]:
    """Each node passes on its marginals."""
    scores = joint_scores(context, inputs, seed, SAMPLES_IN_A_ROUND)
    return scores, scores


def block_gibbs_update(
    context: Context, inputs: Matrix, seed: Seed | None
) -> tuple[Labels, Labels]:
    """Each node draws a whole label set."""
    assert seed is not None
    drawn = sample(context.model.local, inputs, known=context.evidence, key=backend.key_of(seed))
    return xp.floats(drawn), xp.floats(drawn)


_SEPARATE_UPDATES = {
    "synchronous": synchronous_update,
    "cautious": synchronous_update,
    "soft": soft_update,
    "greedy": greedy_update,
    "sequential": sequential_update,
    "gibbs": gibbs_update,
}
_JOINT_UPDATES = {
    "cautious": scored_mode_update,
    "soft": marginal_update,
    "gibbs": block_gibbs_update,
}
