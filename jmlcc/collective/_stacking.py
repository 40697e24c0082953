"""Stacked rounds: each has its own model, which was trained on the kind of guesses that it reads.

A round's relational inputs are the aggregate of the *known* labels, the neighbours' probabilities
from the round before (their "echo"), and the size of the neighbourhood.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..inference._joint import clamp
from ..models._conditionals import Linear
from ..solvers._compile import compiled
from ..solvers._sparse import Matrix, append_columns
from ._aggregates import Aggregate, Labels, degree, known_inputs, log_odds
from ._graph import Graph
from ._model import Stack
from ._rounds import Task

Echo = Float[Array, "n e"]
SIZES = 2
"""How many inputs of each relation are about no label. They come last."""


def echo_of(graph: Graph, beliefs: Labels, rate: Float[Array, " d"]) -> Echo:
    """The log-odds of each label among all neighbours, from their probabilities."""
    parts = []
    for A in graph.relations:
        values = jnp.hstack([beliefs, jnp.ones((len(beliefs), 1))]) / degree(A.T) ** 0.5
        sums = A @ values / A.mean_weight
        parts.append(log_odds(sums[:, :-1], sums[:, -1:], rate))
    return jnp.hstack(parts)


@compiled
def first_inputs(
    aggregate: Aggregate, graph: Graph, known: Labels, whole: bool = False
) -> Float[Array, "n q"]:
    """The first round's inputs, whose echo is zero."""
    share = (~jnp.isnan(known)).mean(1, keepdims=True, dtype=float)
    counted = jnp.hstack([jnp.ones_like(share), share])
    sizes = [jnp.log1p(A @ counted / A.mean_weight) for A in graph.relations]
    silence = jnp.zeros((len(known), len(sizes) * known.shape[1]))
    return jnp.hstack([silence, known_inputs(aggregate, graph, known, whole), *sizes])


@jax.jit
def with_echo(inputs: Float[Array, "n q"], echo: Echo) -> Float[Array, "n q"]:
    return inputs.at[:, : echo.shape[1]].set(echo)


def _beliefs(stage: Linear, X: Matrix, inputs: Float[Array, "n q"]) -> Labels:
    return jax.nn.sigmoid(stage.encode(append_columns(X, inputs)))


def run_stack(
    task: Task, stack: Stack, history: bool
) -> tuple[Float[Array, "n q"], Labels, Int[Array, "rounds n d"] | None]:
    """The inputs of the last round, the probabilities that they echo, and each round's labels."""

    def next_round(number: Array, state: tuple) -> tuple:
        inputs, _, past = state
        stage = jax.tree.map(lambda leaf: leaf[number], stack.stages)
        beliefs = clamp(_beliefs(stage, task.X, inputs), task.known)
        past = None if past is None else past.at[number].set((beliefs > 0.5).astype(past.dtype))
        return with_echo(inputs, echo_of(task.graph, beliefs, stack.rate)), beliefs, past

    slots = len(stack.stages.intercept)
    past = jnp.zeros((slots, *task.known.shape), jnp.int8) if history else None
    inputs = first_inputs(task.model.aggregate, task.graph, task.known)
    return jax.lax.fori_loop(0, stack.depth, next_round, (inputs, jnp.nan_to_num(task.known), past))


@compiled
def rehearse(
    aggregate: Aggregate,
    X: Matrix,
    graph: Graph,
    known: Labels,
    fold: Int[Array, " n"],
    stages: Linear,
    echoes: Float[Array, "F n e"],
    rate: Float[Array, " d"],
    whole: bool,
) -> tuple[Float[Array, "F n e"], Echo]:
    """Run one round for each fold with its labels hidden: the echoes, and each node's in its own.

    A labelled node's label would come back to it through its neighbours' guesses, which cannot
    happen to a test node. With its fold hidden, from the model too, it hears what a test node does.
    """
    folds = jnp.arange(len(echoes))

    def guess(each: tuple) -> Labels:
        number, stage, echo = each
        seen = jnp.where((fold == number)[:, None], jnp.nan, known)
        inputs = with_echo(first_inputs(aggregate, graph, seen, whole), echo)
        return clamp(_beliefs(stage, X, inputs), seen)

    def in_own_fold(values: Float[Array, "F n _"]) -> Float[Array, "n _"]:
        return jnp.take_along_axis(values, jnp.maximum(fold, 0)[None, :, None], axis=0)[0]

    beliefs = jax.lax.map(guess, (folds, stages, echoes))
    # A training node whose labels are withheld is guessed by the model that did not learn them.
    withheld = (fold >= 0)[:, None] & jnp.isnan(known)
    beliefs = jnp.where(withheld[None], in_own_fold(beliefs)[None], beliefs)
    echoes = jax.lax.map(lambda beliefs: echo_of(graph, beliefs, rate), beliefs)
    return echoes, in_own_fold(echoes)
