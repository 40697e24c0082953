"""Stacked rounds: each has its own model, which was trained on the kind of guesses that it reads.

A round's relational inputs come in three parts: the neighbours' guessed probabilities from the
round before, the aggregate of the *known* labels, and the size of the neighbourhood.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .._backend import Array, Matrix, xp
from ..fitting import Convex, Penalties, Rows, Trial, cross_validate, mean_of_folds, out_of_fold
from ..inference import clamp
from ..models import Linear, no_parents, repeat
from ._aggregates import Aggregate, Labels, known_inputs, label_rates, log_odds
from ._graph import Adjacency, Graph
from ._model import Stack
from ._nodes import Labelled, Nodes
from ._rounds import Context

Guesses = Float[Array, "n e"]
SIZES = 2
"""How many inputs of each relation are about no label. They come last."""
WORTH_A_ROUND = 0.002
"""A stack grows while a round takes this share off the held-out loss."""
STACK_TOLERANCE = 3e-5


def guesses_around(
    graph: Graph, rows: tuple[Adjacency, ...], probabilities: Labels, rate: Float[Array, " d"]
) -> Guesses:
    """The log-odds of each label among all neighbours, from their probabilities.

    `rows` are the graph's relations, or some nodes' rows of them.
    """
    parts = []
    for A, picked in zip(graph.relations, rows, strict=True):
        weight = 1 / (A.unit * A.T.degrees() ** 0.5)
        sums = picked @ (probabilities * weight), picked @ weight
        parts.append(backend.by_blocks_of_rows(_log_odds, sums, rate, size=4096))
    return parts[0] if len(parts) == 1 else xp.hstack(parts)


def _log_odds(sums: tuple[Labels, Array], rate: Float[Array, " d"]) -> Labels:
    return log_odds(*sums, rate)


class Fixed(NamedTuple):
    """The inputs that are the same in every round."""

    aggregates: Float[Array, "n q"]
    sizes: Float[Array, "n s"]

    def after(self, guesses: Guesses) -> Float[Array, "n e+q+s"]:
        return xp.hstack([guesses, *self])

    def logits(self, stage: Linear, X: Matrix, guesses: Guesses) -> Labels:
        """`stage.encode` of all the inputs side by side, without the copy."""
        logits = stage.intercept[None]
        first = 0
        for part in X, guesses, *self:
            logits = logits + part @ stage.weights[:, first : first + part.shape[1]].T
            first += part.shape[1]
        return logits


@backend.part_step
def fixed_inputs(aggregate: Aggregate, graph: Graph, known: Labels, whole: bool) -> Fixed:
    """The aggregate of the known labels, and the weight of all neighbours and of the known."""
    share = xp.floats(~xp.isnan(known[:, :1] if whole else known)).mean(1, keepdims=True)
    counted = xp.hstack([xp.ones_like(share), share])
    sizes = xp.hstack([xp.log(1 + A @ counted / A.unit) for A in graph.relations])
    return Fixed(known_inputs(aggregate, graph, known, whole), sizes)


def run_stack(
    context: Context, stack: Stack, history: bool
) -> tuple[Float[Array, "f q"], Labels, Int[Array, "rounds f d"] | None]:
    """The inputs after the last round, its probabilities, and each round's labels."""
    known = context.all_known
    whole = not backend.is_traced(known) and bool((xp.isnan(known) == xp.isnan(known[:, :1])).all())
    fixed = Fixed(
        *map(context.pick, fixed_inputs(context.model.aggregate, context.graph, known, whole))
    )

    def next_round(state: tuple) -> tuple:
        number, guesses, _, past = state
        stage = backend.item(stack.stages, number)
        probabilities = clamp(xp.sigmoid(fixed.logits(stage, context.X, guesses)), context.known)
        past = (
            None
            if past is None
            else xp.write(past, number, (probabilities > 0.5).astype(past.dtype))
        )
        guesses = guesses_around(
            context.graph, context.rows, context.spread(probabilities), stack.rate
        )
        return number + 1, guesses, probabilities, past

    f, d = context.known.shape
    slots = len(stack.stages.intercept)
    past = xp.zeros((slots, f, d), "int8") if history else None
    start = (
        xp.zeros((), int),
        xp.zeros((f, d * len(context.rows))),
        xp.nan_to_num(context.known),
        past,
    )
    _, guesses, probabilities, past = backend.while_loop(
        lambda state: state[0] < stack.depth, next_round, start
    )
    return fixed.after(guesses), probabilities, past


class _Growth(NamedTuple):
    """`by_fold` has the guesses with each fold hidden, and `own` each node's from its own."""

    stack: Stack
    trial: Trial
    by_fold: Float[Array, "F n e"]
    own: Guesses
    growing: Bool[Array, ""]


def fit_stack(
    fitter: Convex,
    aggregate: Aggregate,
    nodes: Nodes,
    known: Labels | None,
    sample: Labelled,
    rows_with: Callable[[Labelled, Array], Rows],
    search: Callable[[Rows], Penalties],
    max_rounds: int,
) -> tuple[Stack, Callable[[Labelled], Array], Penalties]:
    """Add rounds while they help, where neighbours show the `known` labels, or none.

    It gives the stack, the relational inputs of any labelled nodes after it, and its penalties.
    `rows_with` puts such inputs beside some nodes' rows, and `search` tunes penalties on those.
    """
    graph = nodes.graph
    d = nodes.Y.shape[1]
    seen = _all_unknown(nodes.Y) if known is None else known
    fixed = fixed_inputs(aggregate, graph, seen, nodes.whole)
    rate = label_rates(nodes.Y)
    by_fold, own = _no_guesses(nodes.folds, d * len(graph.relations))

    def inputs_of(labelled: Labelled, own: Guesses) -> Array:
        return _joined(*labelled.take((fixed, own)))

    def validate(own: Guesses, start: Linear | None) -> Trial:
        rows = rows_with(sample, inputs_of(sample, own))
        return cross_validate(
            fitter, no_parents(d, 0), rows, sample.folds, penalties, start, STACK_TOLERANCE
        )

    def add_round(state: _Growth) -> _Growth:
        models = state.trial.conditionals
        by_fold = state.by_fold
        if known is None:
            own = _round_without_known(nodes.X, graph, fixed, nodes.folds, models, state.own, rate)
        else:
            given = aggregate, nodes.X, graph, known, nodes.folds, nodes.whole
            by_fold, own = _cross_validate_round(*given, models, by_fold, rate)
        trial = validate(own, models)
        stack = _deepened(state.stack, mean_of_folds(models, sample.folds))
        depth, loss, before = backend.device_get((stack.depth, trial.loss, state.trial.loss))
        deeper = _Growth(stack, trial, by_fold, own, depth < max_rounds)
        return backend.choose(
            loss < before * (1 - WORTH_A_ROUND), deeper, state._replace(growing=depth < 0)
        )

    penalties = search(rows_with(sample, inputs_of(sample, own)))
    trial = validate(own, None)
    # Idle slots give every depth one shape.
    stages = backend.host_step(repeat)(
        mean_of_folds(trial.conditionals, sample.folds), max_rounds + 1
    )
    start = _Growth(
        Stack(stages, np.zeros((), int), rate), trial, by_fold, own, np.asarray(max_rounds > 0)
    )
    stack, _, _, own, _ = backend.while_loop(lambda state: state.growing, add_round, start)
    return stack, lambda labelled: inputs_of(labelled, own), penalties


@backend.step
def _no_guesses(held_out: Float[Array, "F n"], width: int) -> tuple[Float[Array, "F n e"], Guesses]:
    return xp.zeros((*held_out.shape, width)), xp.zeros((held_out.shape[1], width))


@backend.step
def _joined(fixed: Fixed, guesses: Guesses) -> Array:
    return fixed.after(guesses)


@backend.step
def _deepened(stack: Stack, stage: Linear) -> Stack:
    stages = backend.map_arrays(
        lambda all, one: xp.write(all.copy(), stack.depth, one), stack.stages, stage
    )
    return Stack(stages, stack.depth + 1, stack.rate)


@backend.step
def _round_without_known(
    X: Matrix,
    graph: Graph,
    fixed: Fixed,
    held_out: Float[Array, "F n"],
    stages: Linear,
    guesses: Guesses,
    rate: Float[Array, " d"],
) -> Guesses:
    """With no label in sight all folds see the same graph, so one pass serves them all."""
    logits = out_of_fold(stages, backend.append_columns(X, guesses, *fixed), held_out)
    return guesses_around(graph, graph.relations, xp.sigmoid(logits), rate)


@backend.part_step
def _cross_validate_round(
    aggregate: Aggregate,
    X: Matrix,
    graph: Graph,
    known: Labels,
    held_out: Float[Array, "F n"],
    whole: bool,
    stages: Linear,
    guesses: Float[Array, "F n e"],
    rate: Float[Array, " d"],
) -> tuple[Float[Array, "F n e"], Guesses]:
    """Run one round for each fold, with that fold's labels hidden from the graph and the model.

    It gives each fold's guesses at every node, and each node's from the fold that hides it. A
    labelled node's label would otherwise come back to it through its neighbours' guesses, which
    cannot happen to a test node.
    """
    fold = held_out.argmax(0)

    def predict(_: None, each: tuple) -> tuple[None, Labels]:
        hidden, stage, guesses = each
        seen = xp.where(hidden[:, None] > 0, xp.nan, known)
        fixed = fixed_inputs(aggregate, graph, seen, whole)
        return None, clamp(xp.sigmoid(fixed.logits(stage, X, guesses)), seen)

    probabilities = xp.scan(predict, None, (held_out, stages, guesses))[1]
    # A training node whose labels are withheld is guessed by the model that did not learn them.
    withheld = (held_out.max(0) > 0)[:, None] & xp.isnan(known)
    own_fold = probabilities[fold, xp.arange(len(fold))]

    def aggregate_guesses(_: None, probabilities: Labels) -> tuple[None, Guesses]:
        return None, guesses_around(
            graph, graph.relations, xp.where(withheld, own_fold, probabilities), rate
        )

    guesses = xp.scan(aggregate_guesses, None, probabilities)[1]
    return guesses, guesses[fold, xp.arange(len(fold))]


@backend.step
def _all_unknown(Y: Labels) -> Labels:
    return Y * xp.nan
