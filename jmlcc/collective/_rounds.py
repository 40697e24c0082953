"""The bootstrap, and one round of each kind of update."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ..inference._joint import clamp
from ..inference._modes import greedy, greedy_margins, mode
from ..inference._probabilities import marginals, sample
from ..models._mixture import Expert
from ..solvers._blocks import MEMORY_BUDGET
from ..solvers._sparse import Matrix, append_columns
from ._aggregates import Known, Labels, relational_inputs
from ._graph import Graph
from ._model import CollectiveModel

Update = Literal["synchronous", "sequential", "gibbs", "soft", "cautious"]
IN_TURN = ("sequential", "gibbs")
SAMPLES_IN_A_ROUND = 64


class Round(NamedTuple):
    """The labels that neighbours read next, their scores, and the inputs that gave them.

    A score is a probability, or an SVM's margin. A joint model's marginals are costly, so its
    labels stand in for them unless the update needs them.
    """

    labels: Labels
    scores: Labels
    relational: Float[Array, "n q"]


class Task(NamedTuple):
    """What stays the same from round to round. `known` is NaN where a label is to be inferred."""

    model: CollectiveModel
    X: Matrix
    graph: Graph
    known: Labels
    update: Update

    def read(self, labels: Labels, trusted: Known | None = None) -> Float[Array, "n q"]:
        """The relational inputs under these labels."""
        trusted = jnp.ones((len(labels), 1)) if trusted is None else trusted
        return relational_inputs(self.model.aggregate, self.graph, labels, trusted)

    def squash(self, logits: Array) -> Array:
        return logits if self.model.is_svm else jax.nn.sigmoid(logits)

    def decide(self, logits: Labels) -> tuple[Labels, Labels]:
        labels = jax.nn.sigmoid(logits) if self.update == "soft" else (logits > 0).astype(float)
        return clamp(labels, self.known), self.squash(logits)


def bootstrap(task: Task, key: PRNGKeyArray | None) -> Round:
    """Predict every node from its features alone."""
    nothing = jnp.zeros_like(task.known)
    relational = jnp.zeros(jax.eval_shape(task.read, nothing).shape)
    if task.model.attributes is not None:
        logits = task.model.attributes.encode(append_columns(task.X, relational))
        return Round(*task.decide(logits), relational)
    if task.update in IN_TURN:
        task = task._replace(update="synchronous")
    return _answer(task, relational, nothing, key)


def advance(task: Task, labels: Labels, trusted: Known | None, key: PRNGKeyArray | None) -> Round:
    """One round. Nodes of one colour are not neighbours, so they take their turns together."""
    if task.update not in IN_TURN:
        return _answer(task, task.read(labels, trusted), labels, key)
    if (colours := task.graph.colours) is None:
        raise ValueError("This update needs collective.graph(..., coloured=True).")

    def take_turn(colour: Array, state: Round) -> Round:
        turn_key = None if key is None else jax.random.fold_in(key, colour)
        new = _answer(task, task.read(state.labels), state.labels, turn_key)
        moves = (colours == colour)[:, None]
        return jax.tree.map(lambda new, old: jnp.where(moves, new, old), new, state)

    start = Round(labels, labels, jnp.zeros(jax.eval_shape(task.read, labels).shape))
    return jax.lax.fori_loop(0, colours.max() + 1, take_turn, start)


def most_confident(task: Task, scores: Labels, share: Float[Array, ""]) -> Known:
    """The known labels, and all those of this share of the other nodes, by their closest call."""
    free = jnp.isnan(task.known)
    margins = jnp.abs(scores if task.model.is_svm else scores - 0.5)
    confidence = jnp.where(free.any(1), jnp.where(free, margins, jnp.inf).min(1), jnp.nan)
    bar = jnp.nanquantile(confidence, 1 - share, method="lower")
    return ~free | (confidence >= bar)[:, None]


def joint_scores(
    task: Task, inputs: Matrix, key: PRNGKeyArray | None, n_samples: int | None
) -> Labels:
    """A joint local model's marginals, or its margins if it is an SVM."""
    local, known = task.model.local, task.known
    if task.model.is_svm:
        return greedy_margins(local, inputs, known=known, mesh=None, memory_budget=MEMORY_BUDGET)
    return marginals(local, inputs, known=known, key=key, n_samples=n_samples).probabilities


def joint_labels(task: Task, inputs: Matrix) -> Labels:
    """A joint local model's best label sets."""
    if task.model.is_svm:
        return greedy(task.model.local, inputs, known=task.known).astype(float)
    return mode(task.model.local, inputs, known=task.known).labels.astype(float)


def _answer(task: Task, relational: Array, own: Labels, key: PRNGKeyArray | None) -> Round:
    """What the local model says of every node, whose labels were `own`."""
    inputs, local = append_columns(task.X, relational), task.model.local
    if task.model.joint:
        return Round(*_answer_jointly(task, inputs, key), relational)
    assert isinstance(local, Expert)
    codes = local.conditional.encode(inputs)
    if task.update not in IN_TURN:
        return Round(*task.decide(jax.vmap(local.logits)(codes, own)), relational)

    def take_turn(own: Labels, label: Array) -> tuple[Labels, Array]:
        logits = jax.vmap(local.logit, (0, 0, None))(codes, own, label)
        bar = 0
        if task.update == "gibbs" and key is not None:
            bar = jax.random.logistic(jax.random.fold_in(key, label), logits.shape)
        value = clamp((logits > bar).astype(float), task.known[:, label])
        return own.at[:, label].set(value), logits

    labels, logits = jax.lax.scan(take_turn, own, jnp.arange(own.shape[1]))
    return Round(labels, task.squash(logits.T), relational)


def _answer_jointly(task: Task, inputs: Matrix, key: PRNGKeyArray | None) -> tuple[Labels, Labels]:
    if task.update == "gibbs" and key is not None:
        drawn = sample(task.model.local, inputs, key=key, known=task.known).astype(float)
        return drawn, drawn
    if task.update in ("soft", "cautious"):
        scores = joint_scores(task, inputs, key, SAMPLES_IN_A_ROUND)
        return scores if task.update == "soft" else joint_labels(task, inputs), scores
    labels = joint_labels(task, inputs)
    return labels, labels
