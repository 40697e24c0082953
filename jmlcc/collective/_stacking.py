"""Stacked rounds: each has its own model, which was trained on the kind of guesses that it reads.

A round's relational inputs come in three parts: the neighbours' guessed probabilities from the
round before, the aggregate of the *known* labels, and the size of the neighbourhood.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int

from ..inference import clamp
from ..learning import LOGISTIC, Penalty, Rows, Trial, cross_validate, mean_of_folds, out_of_fold
from ..models import Linear, map_arrays, no_parents, repeat
from ..solvers import (
    Matrix,
    append_columns,
    by_blocks_of_rows,
    choose,
    namespace,
    staged,
    while_loop,
)
from ._aggregates import Aggregate, Labels, known_inputs, label_rates, log_odds
from ._graph import Adjacency, Graph
from ._model import Stack
from ._nodes import Labelled, Nodes
from ._rounds import Task

Guesses = Float[Array, "n e"]
SIZES = 2
"""How many inputs of each relation are about no label. They come last."""
WORTH_A_ROUND = 0.002
"""A stack grows while a round takes this share off the held-out loss."""
TOLERANCE = 3e-5


def guesses_around(
    graph: Graph, rows: tuple[Adjacency, ...], beliefs: Labels, rate: Float[Array, " d"]
) -> Guesses:
    """The log-odds of each label among all neighbours, from their probabilities.

    `rows` are the graph's relations, or some nodes' rows of them.
    """
    xp, parts = namespace(beliefs), []
    for A, picked in zip(graph.relations, rows, strict=True):
        voice = 1 / (A.unit * A.T.degrees() ** 0.5)
        sums = picked @ (beliefs * voice), picked @ voice
        parts.append(by_blocks_of_rows(_log_odds, sums, rate, size=4096))
    return parts[0] if len(parts) == 1 else xp.hstack(parts)


def _log_odds(sums: tuple[Labels, Array], rate: Float[Array, " d"]) -> Labels:
    return log_odds(*sums, rate)


class Fixed(NamedTuple):
    """The inputs that are the same in every round."""

    aggregates: Float[Array, "n q"]
    sizes: Float[Array, "n s"]

    def after(self, guesses: Guesses) -> Float[Array, "n e+q+s"]:
        return namespace(guesses).hstack([guesses, *self])

    def logits(self, stage: Linear, X: Matrix, guesses: Guesses) -> Labels:
        """`stage.encode` of all the inputs side by side, without the copy."""
        logits, first = stage.intercept[None], 0
        for part in X, guesses, *self:
            logits = logits + part @ stage.weights[:, first : first + part.shape[1]].T
            first += part.shape[1]
        return logits


@staged
def fixed_inputs(aggregate: Aggregate, graph: Graph, known: Labels, whole: bool) -> Fixed:
    """The aggregate of the known labels, and the weight of all neighbours and of the known."""
    xp = namespace(known)
    share = xp.floats(~xp.isnan(known[:, :1] if whole else known)).mean(1, keepdims=True)
    counted = xp.hstack([xp.ones_like(share), share])
    sizes = xp.hstack([xp.log(1 + A @ counted / A.unit) for A in graph.relations])
    return Fixed(known_inputs(aggregate, graph, known, whole), sizes)


def run_stack(
    task: Task, stack: Stack, history: bool
) -> tuple[Float[Array, "f q"], Labels, Int[Array, "rounds f d"] | None]:
    """The inputs after the last round, its probabilities, and each round's labels."""
    xp, known = task.xp, task.all_known
    whole = xp.is_host and bool((xp.isnan(known) == xp.isnan(known[:, :1])).all())
    fixed = Fixed(*map(task.pick, fixed_inputs(task.model.aggregate, task.graph, known, whole)))

    def next_round(state: tuple) -> tuple:
        number, guesses, _, past = state
        stage = map_arrays(lambda leaf: leaf[number], stack.stages)
        beliefs = clamp(xp.sigmoid(fixed.logits(stage, task.X, guesses)), task.known)
        past = None if past is None else xp.write(past, number, (beliefs > 0.5).astype(past.dtype))
        guesses = guesses_around(task.graph, task.rows, task.spread(beliefs), stack.rate)
        return number + 1, guesses, beliefs, past

    (f, d), slots = task.known.shape, len(stack.stages.intercept)
    past = xp.zeros((slots, f, d), "int8") if history else None
    start = xp.zeros((), int), xp.zeros((f, d * len(task.rows))), xp.nan_to_num(task.known), past
    _, guesses, beliefs, past = xp.while_loop(
        lambda state: state[0] < stack.depth, next_round, start
    )
    return fixed.after(guesses), beliefs, past


class _Growth(NamedTuple):
    """`by_fold` has the guesses with each fold hidden, and `heard` each node's from its own."""

    stack: Stack
    trial: Trial
    by_fold: Float[Array, "F n e"]
    heard: Guesses
    growing: Bool[Array, ""]


def fit_stack(
    aggregate: Aggregate,
    nodes: Nodes,
    known: Labels | None,
    sample: Labelled,
    rows_with: Callable[[Labelled, Array], Rows],
    search: Callable[[Rows], Penalty],
    max_rounds: int,
) -> tuple[Stack, Callable[[Labelled], Array], Penalty]:
    """Add rounds while they help, where neighbours show the `known` labels, or none.

    It gives the stack, the relational inputs of any labelled nodes after it, and its penalties.
    `rows_with` puts such inputs beside some nodes' rows, and `search` tunes penalties on those.
    """
    graph, d = nodes.graph, nodes.Y.shape[1]
    seen = nodes.Y * float("nan") if known is None else known
    fixed, rate = fixed_inputs(aggregate, graph, seen, nodes.whole), label_rates(nodes.Y)
    by_fold, heard = _no_guesses(nodes.held_out, d * len(graph.relations))

    def inputs_of(labelled: Labelled, heard: Guesses) -> Array:
        return _joined(*labelled.take((fixed, heard)))

    def validate(heard: Guesses, start: Any) -> Trial:
        rows = rows_with(sample, inputs_of(sample, heard))
        return cross_validate(
            LOGISTIC, no_parents(d, 0), rows, sample.held_out, penalty, start, TOLERANCE
        )

    def add_round(state: _Growth) -> _Growth:
        models, by_fold = state.trial.conditionals, state.by_fold
        if known is None:
            heard = _round_without_known(
                nodes.X, graph, fixed, nodes.held_out, models, state.heard, rate
            )
        else:
            given = aggregate, nodes.X, graph, known, nodes.held_out, nodes.whole
            by_fold, heard = _cross_validate_round(*given, models, by_fold, rate)
        trial = validate(heard, models)
        stack = _deepened(state.stack, mean_of_folds(models, sample.held_out))
        deeper = _Growth(stack, trial, by_fold, heard, stack.depth < max_rounds)
        helps = trial.loss < state.trial.loss * (1 - WORTH_A_ROUND)
        return choose(helps, deeper, state._replace(growing=state.growing & False))

    penalty = search(rows_with(sample, inputs_of(sample, heard)))
    trial, xp = validate(heard, None), namespace()
    # Idle slots give every depth one shape.
    stages = repeat(mean_of_folds(trial.conditionals, sample.held_out), max_rounds + 1)
    start = _Growth(
        Stack(stages, xp.zeros((), int), rate), trial, by_fold, heard, xp.asarray(max_rounds > 0)
    )
    stack, _, _, heard, _ = while_loop(lambda state: state.growing, add_round, start)
    return stack, lambda labelled: inputs_of(labelled, heard), penalty


@staged
def _no_guesses(held_out: Any, width: int) -> tuple[Float[Array, "F n e"], Guesses]:
    xp = namespace(held_out)
    return xp.zeros((*held_out.shape, width)), xp.zeros((held_out.shape[1], width))


@staged
def _joined(fixed: Fixed, guesses: Guesses) -> Array:
    return fixed.after(guesses)


@staged
def _deepened(stack: Stack, stage: Linear) -> Stack:
    xp = namespace(stage)
    stages = map_arrays(
        lambda all, one: xp.write(all.copy(), stack.depth, one), stack.stages, stage
    )
    return Stack(stages, stack.depth + 1, stack.rate)


@staged
def _round_without_known(
    X: Matrix,
    graph: Graph,
    fixed: Fixed,
    held_out: Any,
    stages: Linear,
    guesses: Guesses,
    rate: Float[Array, " d"],
) -> Guesses:
    """With no label in sight all folds see the same graph, so one pass serves them all."""
    logits = out_of_fold(stages, append_columns(X, guesses, *fixed), held_out)
    return guesses_around(graph, graph.relations, namespace(logits).sigmoid(logits), rate)


@staged
def _cross_validate_round(
    aggregate: Aggregate,
    X: Matrix,
    graph: Graph,
    known: Labels,
    held_out: Any,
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
    xp, fold = namespace(known), held_out.argmax(0)

    def believe(_: None, each: tuple) -> tuple[None, Labels]:
        hidden, stage, guesses = each
        seen = xp.where(hidden[:, None] > 0, xp.nan, known)
        fixed = fixed_inputs(aggregate, graph, seen, whole)
        return None, clamp(xp.sigmoid(fixed.logits(stage, X, guesses)), seen)

    beliefs = xp.scan(believe, None, (held_out, stages, guesses))[1]
    # A training node whose labels are withheld is guessed by the model that did not learn them.
    withheld = (held_out.max(0) > 0)[:, None] & xp.isnan(known)
    own = beliefs[fold, xp.arange(len(fold))]

    def listen(_: None, beliefs: Labels) -> tuple[None, Guesses]:
        return None, guesses_around(graph, graph.relations, xp.where(withheld, own, beliefs), rate)

    guesses = xp.scan(listen, None, beliefs)[1]
    return guesses, guesses[fold, xp.arange(len(fold))]
