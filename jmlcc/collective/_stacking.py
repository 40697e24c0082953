"""Stacked rounds: each has its own model, which was trained on the kind of guesses that it reads.

A round's relational inputs come in three parts: the neighbours' guessed probabilities from the
round before, the aggregate of the *known* labels, and the size of the neighbourhood. The local
model, which comes after the last round, may also read diffused scores. Those come first.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .. import _backend as backend
from .._backend import Array, Matrix, xp
from ..fitting import (
    Candidate,
    Convex,
    Penalties,
    as_linear,
    cross_validate,
    mean_of_folds,
    out_of_fold,
)
from ..inference import clamp
from ..models import Linear, apply_features, no_parents, repeat
from ._aggregates import Aggregate, Labels, known_inputs, label_rates, log_odds
from ._dependencies import InputLayout
from ._diffusion import label_scores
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


class _Running(NamedTuple):
    """`history` has each round's labels, if they are wanted."""

    number: Int[Array, ""]
    guesses: Guesses
    probabilities: Labels
    history: Int[Array, "rounds f d"] | None


def run_stack(
    context: Context, stack: Stack, history: bool
) -> tuple[Float[Array, "f q"], Labels, Int[Array, "rounds f d"] | None]:
    """The inputs after the last round, its probabilities, and each round's labels."""
    assert context.model.aggregate is not None
    known = context.all_known
    whole = not backend.is_traced(known) and bool((xp.isnan(known) == xp.isnan(known[:, :1])).all())
    fixed = fixed_inputs(context.model.aggregate, context.graph, known, whole)
    fixed = Fixed(context.pick(fixed.aggregates), context.pick(fixed.sizes))

    def next_round(state: _Running) -> _Running:
        logits = fixed.logits(backend.item(stack.stages, state.number), context.X, state.guesses)
        probabilities = clamp(xp.sigmoid(logits), context.known)
        past = state.history
        if past is not None:
            past = xp.write(past, state.number, (probabilities > 0.5).astype(past.dtype))
        guesses = guesses_around(
            context.graph, context.rows, context.spread(probabilities), stack.rate
        )
        return _Running(state.number + 1, guesses, probabilities, past)

    f, d = context.known.shape
    start = _Running(
        number=xp.zeros((), int),
        guesses=xp.zeros((f, d * len(context.rows))),
        probabilities=xp.nan_to_num(context.known),
        history=xp.zeros((len(stack.stages.intercept), f, d), "int8") if history else None,
    )
    end = backend.while_loop(lambda state: state.number < stack.depth, next_round, start)
    diffused = _diffused_scores(context, stack, whole)
    return xp.hstack([*diffused, end.guesses, *fixed]), end.probabilities, end.history


def _diffused_scores(context: Context, stack: Stack, whole: bool) -> list[Float[Array, "f d"]]:
    if stack.diffusion_weights is None:
        return []
    scores = [label_scores(context.graph, context.all_known, stack.rate, whole)]
    if (diffusion := context.model.feature_diffusion) is not None:
        maps = context.model.features
        X = apply_features(maps[: len(maps) - diffusion.n_later_maps], context.given_X)
        scores.append(diffusion(X, context.graph))
    pairs = zip(stack.diffusion_weights, scores, strict=True)
    return [weight * context.pick(each) for weight, each in pairs]


class StackInputs(NamedTuple):
    """Every training node's relational inputs in one round. Its guesses are out of fold."""

    fixed: Fixed
    guesses: Guesses

    def at(self, some: Labelled) -> Float[Array, "rows q"]:
        return _side_by_side(some.take(self))


def first_inputs(aggregate: Aggregate, nodes: Nodes, known: Labels | None) -> StackInputs:
    """The inputs before any guess, where neighbours show the `known` labels, or none."""
    seen = _all_unknown(nodes.Y) if known is None else known
    fixed = fixed_inputs(aggregate, nodes.graph, seen, nodes.whole)
    return StackInputs(fixed, _no_guesses(nodes.Y, len(nodes.graph.relations)))


class _Growth(NamedTuple):
    """`by_fold` has the guesses with each fold hidden, and `own` each node's from its own."""

    stack: Stack
    trial: Candidate
    by_fold: Float[Array, "F n e"]
    own: Guesses
    growing: Bool[Array, ""]


def fit_stack(
    fitter: Convex,
    penalties: Penalties,
    aggregate: Aggregate,
    nodes: Nodes,
    known: Labels | None,
    sample: Labelled,
    first: StackInputs,
    layout: InputLayout,
    max_rounds: int,
) -> tuple[Stack, StackInputs, Linear]:
    """Add rounds to the `first_inputs`, while they lower the loss on a sample of the nodes.

    It gives the stack, the inputs after its last round, and each fold's regressions on those.
    """
    graph = nodes.graph
    fixed = first.fixed
    rate = label_rates(nodes.Y)
    independent = no_parents(nodes.Y.shape[1], 0)

    def validate(own: Guesses, start: Linear | None) -> Candidate:
        rows = layout.beside(sample.rows, StackInputs(fixed, own).at(sample))
        return cross_validate(
            fitter, independent, rows, sample.folds, penalties, start, STACK_TOLERANCE
        )

    def add_round(state: _Growth) -> _Growth:
        models = as_linear(state.trial.conditionals)
        by_fold = state.by_fold
        if known is None:
            own = _round_without_known(nodes.X, graph, fixed, nodes.folds, models, state.own, rate)
        else:
            by_fold, own = _cross_validate_round(
                aggregate, nodes.X, graph, known, nodes.folds, nodes.whole, models, by_fold, rate
            )
        trial = validate(own, models)
        stack = _deepened(state.stack, mean_of_folds(models, sample.folds))
        depth, loss, before = backend.device_get((stack.depth, trial.loss, state.trial.loss))
        deeper = _Growth(stack, trial, by_fold, own, depth < max_rounds)
        return backend.choose(
            loss < before * (1 - WORTH_A_ROUND), deeper, state._replace(growing=depth < 0)
        )

    trial = validate(first.guesses, None)
    # Idle slots give every depth one shape.
    stages = backend.host_step(repeat)(
        mean_of_folds(as_linear(trial.conditionals), sample.folds), max_rounds + 1
    )
    start = _Growth(
        stack=Stack(stages, np.zeros((), int), rate),
        trial=trial,
        by_fold=_for_each_fold(first.guesses, len(nodes.folds)),
        own=first.guesses,
        growing=np.asarray(max_rounds > 0),
    )
    end = backend.while_loop(lambda state: state.growing, add_round, start)
    return end.stack, StackInputs(fixed, end.own), as_linear(end.trial.conditionals)


@backend.step
def _no_guesses(Y: Labels, n_relations: int) -> Guesses:
    return xp.zeros((len(Y), Y.shape[1] * n_relations))


@backend.step
def _for_each_fold(guesses: Guesses, n_folds: int) -> Float[Array, "F n e"]:
    return xp.broadcast_to(guesses, (n_folds, *guesses.shape))


@backend.step
def _side_by_side(inputs: StackInputs) -> Float[Array, "n q"]:
    return xp.hstack([inputs.guesses, *inputs.fixed])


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

    def predict(_: None, each: tuple[Array, Linear, Guesses]) -> tuple[None, Labels]:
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
