"""Linear conditionals as problems for the batched solver.

A conditional's coefficients are laid out as `[features, relational inputs, labels, bonus, 1]`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from .. import models
from .._backend import Array, Scalar, block_size, map_arrays, map_blocks, n_threads, xp
from ..models import AbstractLinear, Linear, LinearWithBonus, ListedLinear, PerParent
from ..solvers import BinaryLoss, Design, Inputs, Loss, Problems, Softmax, solve
from ._fitters import Fitted, Task
from ._penalties import by_column
from ._rows import Rows

BONUS_PENALTY = 0.3
NO_CLASS = -1
PADDING = -2
"""In a softmax, the class that stands for none of a group, and a place that is not in use."""

LEAST_FOR_THREADS = 2**24
"""With fewer multiplications in a product, threads spend more in taking turns than they gain."""


class _Regressions(NamedTuple):
    """One regression each: whose it is, its parents, and where it starts.

    Attributes:
        fit: Which of the task's `K` fits it is part of.
        kind: The label again, or `NO_CLASS` or `PADDING`.
        listed: The parents as a list, where a block takes only their columns.
        precision: If given, each coefficient has a Gaussian prior about its start, in place of a
            penalty. It is in the design's basis.
    """

    fit: Int[Array, " B"]
    label: Int[Array, " B"]
    kind: Int[Array, " B"]
    parent_value: Int[Array, " B"]
    parents: Bool[Array, "B d"]
    listed: Int[Array, "B P"] | None
    start: Float[Array, "B p"]
    precision: Float[Array, "B p"] | None


class StandIns(NamedTuple):
    """Made-up rows among the real ones. Their targets are the probabilities that the start gives.

    Attributes:
        counts: How much each label of each made-up row counts, in place of `Rows.counts`.
    """

    is_stand_in: Bool[Array, " n"]
    counts: Float[Array, "n d"]


class _Shared(NamedTuple):
    """What all the blocks of a fit read."""

    rows: Rows
    design: Design
    counts: Shaped[Array, "d n"]
    task: Task
    relational_squares: Float[Array, "n q"] | None
    per_parent: bool
    has_bonus: bool
    has_label_weights: bool
    l1_ratio: Float[Array, ""] | None
    reads_logits: bool
    is_stand_in: Bool[Array, " n"] | None


Packed = Float[Array, "K d ... p"]


def regress(
    rows: Rows,
    task: Task,
    start: AbstractLinear,
    tolerance: Scalar,
    max_steps: int | Array,
    precision: Packed | None = None,
    *,
    l1_ratio: Float[Array, ""] | None = None,
    reads_logits: bool = False,
    stand_ins: StandIns | None = None,
) -> Fitted:
    """Fit every label of every structure. `Convex` describes `l1_ratio` and `reads_logits`.

    Targets that are all alike have no finite optimum: such a label keeps its start, unless that is
    the mean of a prior with this `precision`.
    """
    on_block = partial(_solve_block, tolerance=tolerance, max_steps=max_steps)
    packed, converged, steps, held_out_loss = _over_blocks(
        on_block, rows, task, start, precision, stand_ins, l1_ratio, reads_logits
    )
    return Fitted(_unpacked(packed, start), converged, steps, held_out_loss)


def measure_curvature(
    rows: Rows,
    task: Task,
    fitted: AbstractLinear,
    precision: Packed | None,
    stand_ins: StandIns | None = None,
) -> Packed:
    """The diagonal of each regression's Hessian, with its penalty, in the design's basis."""
    return _over_blocks(_measure_block, rows, task, fitted, precision, stand_ins)[0]


def _over_blocks(
    on_block: Callable[[_Regressions, _Shared, Loss], tuple],
    rows: Rows,
    task: Task,
    start: AbstractLinear,
    precision: Packed | None,
    stand_ins: StandIns | None,
    l1_ratio: Float[Array, ""] | None = None,
    reads_logits: bool = False,
) -> tuple:
    """Problems are posed a block at a time, so no array of all rows by all problems ever exists."""
    assert rows.design is not None
    structures = task.structures
    shape = start.intercept.shape
    per_parent = isinstance(start, PerParent)
    K, d, values = (*shape, 1)[:3]
    task = task._replace(penalties={k: xp.broadcast_to(x, K) for k, x in task.penalties.items()})
    has_parents = structures.max_parents != 0 and not per_parent
    counts = rows.counts
    if stand_ins is not None:
        counts = xp.where(stand_ins.is_stand_in[:, None], stand_ins.counts, counts)
    shared = _Shared(
        rows=rows,
        design=rows.design,
        counts=counts.T,
        task=task,
        relational_squares=None if rows.relational is None else rows.relational.values**2,
        per_parent=per_parent,
        has_bonus=isinstance(start, LinearWithBonus),
        has_label_weights=has_parents,
        l1_ratio=l1_ratio,
        reads_logits=reads_logits,
        is_stand_in=None if stand_ins is None else stand_ins.is_stand_in,
    )
    packed = _packed(start).reshape(K, d, values, -1)
    parents = structures.parents

    def flat(items: _Regressions, loss: Loss) -> tuple:
        """A softmax's classes go into one block, and there side by side."""
        each = map_arrays(lambda leaf: xp.asarray(leaf).reshape(-1, *leaf.shape[2:]), items)
        found = on_block(each, shared, loss)
        return map_arrays(lambda leaf: leaf.reshape(*items.fit.shape, *leaf.shape[1:]), found)

    def solve_all(loss: Loss, kinds: Int[np.ndarray, "problems C"]) -> tuple:
        """The results for `kinds.ravel()`, along the second axis."""
        count, width = kinds.shape
        fit, value, problem, place = np.indices((K, values, count, width)).reshape(4, -1, width)
        kind = kinds[problem, place]
        label = np.where(kind < 0, kinds[problem, 0], kind)
        size = block_of_problems(rows, fit.size)
        # Where a block's parents are few among many labels, it takes only their columns.
        is_listed = has_parents and size * (structures.max_parents or d) < d
        listed = structures.lists[fit, label, : structures.max_parents] if is_listed else None
        first = packed[fit, label, value]
        first = xp.where(kind[..., None] < 0, 0, first) if width > 1 else first
        prior = None if precision is None else precision.reshape(packed.shape)[fit, label, value]
        items = _Regressions(fit, label, kind, value, parents[fit, label], listed, first, prior)
        wanted = None if task.active is None else task.active[fit[:, 0]]
        found = map_blocks(flat, items, loss, size=max(1, size // width), where=wanted)
        return map_arrays(
            lambda x: xp.moveaxis(x.reshape(K, values, -1, *x.shape[2:]), 1, 2), found
        )

    parts = _problems(structures.rules, d, start.loss)
    found = [solve_all(*part) for part in parts]
    if len(parts) > 1 or parts[0][1].shape[1] > 1:
        kinds = np.concatenate([part[1].ravel() for part in parts])
        places = np.argsort(kinds)[-d:]
        found = [map_arrays(lambda *each: xp.concatenate(each, axis=1)[:, places], *found)]
    return map_arrays(lambda x: x.reshape(*shape, *x.shape[3:]), found[0])


def _problems(
    rules: models.Rules | None, d: int, loss: BinaryLoss
) -> list[tuple[Loss, np.ndarray]]:
    """Each loss, with the labels of each problem that has it: one label, or a softmax's classes."""
    if rules is None or not rules.classes.size:
        return [(loss, np.arange(d)[:, None])]
    classes = np.where(rules.classes < 0, PADDING, rules.classes)
    if not (is_choice := rules.is_choice[classes[:, 0]]).all():
        classes = np.c_[classes, np.where(is_choice, PADDING, NO_CLASS)]
    alone = np.flatnonzero(~rules.is_class)[:, None]
    return [(Softmax(classes.shape[1]), classes), *([(loss, alone)] if len(alone) else [])]


def block_of_problems(rows: Rows, count: int) -> int:
    """How many of `count` regressions go through the solver together."""
    n, d = rows.Y.shape
    floats = 20 * n + 24 * (rows.X.shape[1] + d)
    # A CPU's threads each get some, unless that leaves them too little to do.
    is_small = isinstance(rows.X, np.ndarray) and count * rows.X.size < LEAST_FOR_THREADS
    threads = 1 if is_small else n_threads()
    cached = min(256, max(32, 2**18 // n), max(-(-count // threads), 2**16 // n))
    return min(count, block_size(floats, on_cpu=cached))


def _packed(linear: AbstractLinear) -> Float[Array, "K d ... p"]:
    parts = [linear.weights, linear.intercept[..., None]]
    if isinstance(linear, LinearWithBonus):
        parts.insert(1, linear.bonus[..., None])
    if isinstance(linear, Linear | ListedLinear):
        parts.insert(1, linear.label_weights)
    return xp.concatenate(parts, axis=-1)


def _unpacked(packed: Float[Array, "K d ... p"], form: AbstractLinear) -> models.AnyConditional:
    m = form.weights.shape[-1]
    weights = packed[..., :m]
    on_labels = packed[..., m : m + packed.shape[1]]
    intercept = packed[..., -1]
    if isinstance(form, PerParent):
        return PerParent(weights, intercept, form.loss)
    if isinstance(form, LinearWithBonus):
        return LinearWithBonus(weights, on_labels, intercept, form.loss, bonus=packed[..., -2])
    if isinstance(form, ListedLinear):
        on_listed = xp.take_along_axis(on_labels, form.listed, axis=-1)
        return ListedLinear(weights, form.listed, on_listed, intercept, form.loss)
    return Linear(weights, on_labels, intercept, form.loss)


def _solve_block(
    items: _Regressions, shared: _Shared, loss: Loss, tolerance: Scalar, max_steps: int | Array
) -> tuple:
    solution = solve(loss, *_pose(items, shared, loss), tolerance, max_steps)
    held_out_loss = None
    if shared.task.held_out is not None:
        held_out = _targets_and_weights(items, shared, loss, shared.task.held_out)
        held_out_loss = loss.value(solution.scores, *held_out)
    coefficients = _read(items, shared, shared.design.leave(solution.coefficients))
    return coefficients, solution.converged, solution.steps, held_out_loss


def _measure_block(items: _Regressions, shared: _Shared, loss: Loss) -> tuple:
    inputs, problems, start = _pose(items, shared, loss)
    second = loss.derivatives(inputs.scores(start), problems.targets, problems.weights)[1]
    if isinstance(loss, Softmax):
        second = second * (1 - second / (problems.weights + 1e-30))
    return (_read(items, shared, problems.penalty + inputs.sums(second, squared=True)),)


def _targets_and_weights(
    items: _Regressions, shared: _Shared, loss: Loss, row_weights: Float[Array, "K n"]
) -> tuple[Float[Array, "B n"], Float[Array, "B n"]]:
    rows = shared.rows
    targets = rows.Y.T[items.label]
    weights = (row_weights * rows.weight[None])[items.fit]
    weights *= shared.counts[items.label]
    if shared.per_parent:
        on = rows.Y.T[items.parents.argmax(1)] * items.parents.any(1, keepdims=True)
        weights *= xp.where(items.parent_value[:, None] == 1, on, 1 - on)
    if not isinstance(loss, Softmax):
        return targets, weights
    kind = items.kind[:, None]
    targets = xp.where(kind < 0, 0, targets)
    targets = xp.where(kind == NO_CLASS, 1 - loss.total(targets), targets)
    # A row has one weight in a softmax, which is that of its class.
    return targets, loss.total(targets * weights) * (kind != PADDING)


def _label_columns(
    items: _Regressions, shared: _Shared
) -> tuple[slice | Array, Bool[Array, "B c"]]:
    """Which labels are the block's columns, and which of those each regression may see."""
    if not shared.has_label_weights:
        return slice(0), items.parents[:, :0]
    if items.listed is None:
        return slice(None), items.parents
    own = xp.repeat(xp.eye(len(items.fit), dtype=bool), items.listed.shape[1], axis=1)
    return items.listed.ravel(), own & (items.listed.ravel() >= 0)[None]


class _Part(NamedTuple):
    """Some of a block's coefficients: which are free, their penalty, and their start."""

    free: Bool[Array, "B c"]
    penalty: Float[Array, "#B #c"]
    start: Float[Array, "B c"]


def _pose(items: _Regressions, shared: _Shared, loss: Loss) -> tuple[Inputs, Problems, Array]:
    """The block's inputs, its problems, and their start."""
    rows = shared.rows
    design = shared.design
    start = items.start
    count = len(items.fit)
    n, d = rows.Y.shape
    m = rows.X.shape[1]
    penalties = {name: values[items.fit] for name, values in shared.task.penalties.items()}
    targets, weights = _targets_and_weights(items, shared, loss, shared.task.row_weights)
    occurs = xp.vecdot(weights, targets) > 0
    varies = occurs & (xp.vecdot(weights, 1 - targets) > 0)
    if items.precision is not None:
        varies = items.kind >= 0
    elif isinstance(loss, Softmax):
        # A class that no row has keeps its smoothed rate, which the others would otherwise flee.
        varies = varies & (items.kind >= 0)
        weights = weights * (occurs | (items.kind < 0))[:, None]

    on_columns = by_column(rows.columns, [penalties[kind] for kind in rows.columns])
    parts = [_Part(xp.ones((count, m), bool), on_columns, start[:, :m])]
    blocks = [design.matrix]
    squares = [design.squares]
    width = m
    if (relational := rows.relational) is not None and shared.relational_squares is not None:
        blocks = [*blocks, relational.values]
        squares = [*squares, shared.relational_squares]
        visible, fixed, scale = (each[items.label] for each in relational[1:])
        width += visible.shape[1]
        parts.append(
            _Part(visible, fixed + scale * penalties["neighbours"][:, None], start[:, m:width])
        )
    picked, visible = _label_columns(items, shared)
    on_labels = penalties["labels"][:, None]
    columns = [rows.Y.T[picked]]
    parts.append(_Part(visible, on_labels, start[:, width : width + d][:, picked]))
    if shared.has_bonus:
        columns.append(xp.maximum(1 - xp.floats(items.parents) @ rows.Y.T, 0))
        own = xp.eye(count, dtype=bool) & items.parents.any(1, keepdims=True)
        parts.append(_Part(own, xp.minimum(on_labels, BONUS_PENALTY), start[:, -2:-1]))
    parts.append(_Part(xp.ones((count, 1), bool), 0 * on_labels, start[:, -1:]))
    last = xp.concatenate([*columns, xp.ones((1, n))]).T

    free = xp.hstack([part.free for part in parts])
    strengths = xp.hstack([xp.broadcast_to(part.penalty, part.free.shape) for part in parts])
    start = design.enter(xp.hstack([xp.where(part.free, part.start, 0) for part in parts]))
    place = xp.arange(free.shape[1])[None]
    prior = None
    if shared.reads_logits:
        prior = design.enter(xp.floats((items.label[:, None] == place) & varies[:, None]))
    if (given := items.precision) is not None:
        strengths = xp.hstack([given[:, :m], given[:, m:-1][:, picked], given[:, -1:]])
        prior = start
    problems = Problems(targets, weights, free & varies[:, None], strengths, prior)
    if shared.l1_ratio is not None:
        # The relational inputs have penalties that are scaled for squares.
        ratio = shared.l1_ratio * ((place < m) | (place >= width))
        problems = problems._replace(penalty=(1 - ratio) * strengths, l1=ratio * strengths)
    inputs = Inputs((*blocks, last), (*squares, last**2), design.axes)
    if shared.is_stand_in is not None:
        # With targets of 0, the first derivative is the row's weight times its probability.
        weighted = loss.derivatives(inputs.scores(start), 0 * targets, weights)[0]
        expected = weighted / xp.where(weights > 0, weights, 1)
        problems = problems._replace(targets=xp.where(shared.is_stand_in[None], expected, targets))
    return inputs, problems, start


def _read(
    items: _Regressions, shared: _Shared, coefficients: Float[Array, "B c"]
) -> Float[Array, "B p"]:
    """The block's coefficients in a conditional's layout."""
    count, d = items.parents.shape
    visible = _label_columns(items, shared)[1]
    end = coefficients.shape[1] - 1 - count * shared.has_bonus
    parts = [coefficients[:, : end - visible.shape[1]]]
    on_columns = coefficients[:, end - visible.shape[1] : end] * visible
    if items.listed is not None:
        parts.append(on_columns @ xp.floats(items.listed.reshape(-1, 1) == xp.arange(d)[None]))
    elif not shared.per_parent:
        parts.append(on_columns if shared.has_label_weights else xp.zeros((count, d)))
    if shared.has_bonus:
        parts.append(xp.diagonal(coefficients[:, end:-1])[:, None])
    return xp.hstack([*parts, coefficients[:, -1:]])
