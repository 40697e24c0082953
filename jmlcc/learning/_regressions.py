"""Linear conditionals as problems for the batched solver: the convex fitter.

A conditional's coefficients are laid out as `[features, relational inputs, labels, bonus, 1]`.
"""

from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int

from ..models import (
    Linear,
    LinearWithBonus,
    Mixture,
    PerParent,
    Structure,
    map_arrays,
    no_parents,
    repeat,
)
from ..solvers import (
    MAX_STEPS,
    TOLERANCE,
    BinaryLoss,
    Inputs,
    Logistic,
    Problems,
    Seed,
    Solution,
    as_array,
    block_size,
    map_blocks,
    n_threads,
    namespace,
    runs_on_host,
    solve,
    solve_with_l1,
    staged,
)
from ._rows import Penalty, Rows

BONUS_PENALTY = 0.3
M_STEPS = 3
"""An M-step need only improve, and three steps of the solver gain nearly all that there is."""


class Regressions(NamedTuple):
    """`K` fitted conditionals, and how each label's regression went."""

    conditionals: Linear | PerParent
    converged: Bool[Array, "K d ..."]
    steps: Int[Array, "K d ..."]
    held_out_loss: Float[Array, "K d ..."] | None


class Convex(NamedTuple):
    """Fits linear conditionals by the solver: `Linear`, `PerParent` or `LinearWithBonus`."""

    loss: BinaryLoss
    per_parent: bool = False
    bonus: bool = False

    def fit(
        self,
        structures: Structure,
        rows: Rows,
        shares: Float[Array, "K n"],
        penalty: Penalty,
        seed: Seed | None = None,
        **stopping: Any,
    ) -> tuple[Any, Bool[Array, "K ..."], Int[Array, "K ..."]]:
        start = None
        if len(shares) > 4 and not structures.is_tree:
            # Structures over one `X` have most of their work in common.
            alone = repeat(no_parents(rows.Y.shape[1], structures.max_parents), 1)
            rough = regress(self, alone, rows, shares.mean(0)[None], penalty, tolerance=1e-2)
            start = _tiled(rough.conditionals, len(shares))
        return regress(self, structures, rows, shares, penalty, start=start, **stopping)[:3]

    def improve(
        self, mixture: Mixture, rows: Rows, shares: Float[Array, "K n"], penalty: Penalty
    ) -> Any:
        experts: Any = mixture.experts
        options: Any = {"start": experts.conditional, "active": mixture.active}
        options |= {"tolerance": 1e-5, "max_steps": M_STEPS}
        return regress(self, experts.structure, rows, shares, penalty, **options).conditionals


LOGISTIC = Convex(Logistic())


class _Items(NamedTuple):
    """One regression each: whose it is, its parents, and where it starts."""

    slot: Int[Array, " B"]
    label: Int[Array, " B"]
    parent_value: Int[Array, " B"]
    parents: Bool[Array, "B d"]
    listed: Int[Array, "B P"] | None
    start: Float[Array, "B p"]


class _Shared(NamedTuple):
    fitter: Convex
    rows: Rows
    counts: Array
    shares: Float[Array, "K n"]
    held_out: Float[Array, "K n"] | None
    penalty: Penalty
    relational_squares: Float[Array, "n q"] | None
    has_label_weights: bool


def regress(
    fitter: Convex,
    structures: Structure,
    rows: Rows,
    shares: Float[Array, "K n"],
    penalty: Penalty,
    *,
    held_out: Float[Array, "K n"] | None = None,
    start: Linear | PerParent | None = None,
    active: Bool[Array, " K"] | None = None,
    tolerance: Any = TOLERANCE,
    max_steps: Any = MAX_STEPS,
) -> Regressions:
    """Fit `K` stacked structures, each to its own `shares` of the rows' weights.

    Problems are posed a block at a time, so no array of all rows by all problems ever exists.
    `held_out` gives the shares under which to report each solution's loss. Targets that are all
    alike have no finite optimum: such a label keeps its start, by default its smoothed rate.
    """
    d = rows.Y.shape[1]
    if structures.order.shape[1] != d:
        raise ValueError(
            f"The structure has {structures.order.shape[1]} labels, but Y has {d} columns."
        )
    if fitter.per_parent and not structures.is_tree:
        raise ValueError("One regression per parent value needs a tree: at most one parent each.")
    start = base_rates(fitter, rows, shares, structures) if start is None else start
    size = _block_size(rows, len(shares) * d * (1 + fitter.per_parent))
    # Where a block's parents are few among many labels, it takes only their columns.
    is_listed = bool(structures.max_parents) and size * (structures.max_parents or 0) < d
    has_label_weights = structures.max_parents != 0 and not fitter.per_parent
    items, wanted = _list_items(structures, start, active, is_listed and has_label_weights)
    squares = None if rows.relational is None else _squared(rows.relational.values)
    shared = _Shared(
        fitter, rows, _counts(rows), shares, held_out, penalty, squares, has_label_weights
    )
    stopping = as_array(tolerance), namespace(max_steps).asarray(max_steps)
    found = map_blocks(_solve_block, items, shared, stopping, size=size, where=wanted)
    return _collect(start, found, active)


def _block_size(rows: Rows, count: int) -> int:
    n, d = rows.Y.shape
    floats = 20 * n + 24 * (rows.X.shape[1] + d)
    cached = min(256, max(32, 2**18 // n))
    size = block_size(floats, rows.memory_budget, on_processor=cached, arrays=rows.Y)
    if runs_on_host(rows.Y):
        return min(size, max(-(-count // n_threads()), 2**16 // n))
    # It must not depend on the count, so that one program serves every step of a fit.
    return min(size, 10 * d)


@staged
def _counts(rows: Rows) -> Float[Array, "d n"]:
    return rows.counts.T


@staged
def _squared(values: Array) -> Array:
    return values**2


@staged
def _tiled(conditionals: Any, count: int) -> Any:
    return map_arrays(lambda leaf: namespace(leaf).repeat(leaf, count, axis=0), conditionals)


@staged
def base_rates(
    fitter: Convex, rows: Rows, shares: Float[Array, "K n"], structures: Structure
) -> Linear | PerParent:
    """`K` conditionals that know only each label's rate, `(ones + ½) / (rows + 1)`."""
    xp, (slots, d) = namespace(shares), structures.order.shape
    weights, row = shares * rows.weight[None], xp.clip(rows.weight.max(), 1e-30, 1)

    def intercept(weights: Array, counted: Float[Array, "n d"]) -> Float[Array, "K d"]:
        rate = (weights @ (rows.Y * counted) + row / 2) / (weights @ counted + row)
        return fitter.loss.intercept(xp.clip(rate, 1e-7, 1 - 1e-7))

    known = xp.floats(rows.counts)
    m = rows.X.shape[1] + (0 if rows.relational is None else rows.relational.values.shape[1])
    if fitter.per_parent:

        def by_parent_value(_: None, slot: tuple) -> tuple[None, Float[Array, "d 2"]]:
            on = rows.Y[:, slot[1]] * (slot[1] >= 0)[None]
            return None, xp.stack([intercept(slot[0], known * x) for x in (1 - on, on)], axis=1)

        intercepts = xp.scan(by_parent_value, None, (weights, structures.lists[..., 0]))[1]
        return PerParent(xp.zeros((slots, d, 2, m)), intercepts, fitter.loss)
    parts = xp.zeros((slots, d, m)), xp.zeros((slots, d, d)), intercept(weights, known), fitter.loss
    return LinearWithBonus(*parts, bonus=xp.zeros((slots, d))) if fitter.bonus else Linear(*parts)


@staged
def _list_items(
    structures: Structure, start: Any, active: Array | None, is_listed: bool
) -> tuple[_Items, Array | None]:
    xp, shape = namespace(structures), start.intercept.shape
    slot, label, value = xp.indices((*shape, 1)[:3]).reshape(3, -1)
    parts = [start.weights, start.intercept[..., None]]
    if isinstance(start, LinearWithBonus):
        parts.insert(1, start.bonus[..., None])
    if isinstance(start, Linear):
        parts.insert(1, start.label_weights)
    packed = xp.concatenate(parts, axis=-1).reshape(len(slot), -1)
    listed = structures.lists[slot, label, : structures.max_parents] if is_listed else None
    items = _Items(slot, label, value, structures.parents[slot, label], listed, packed)
    return items, None if active is None else active[slot]


def _solve_block(items: _Items, shared: _Shared, stopping: tuple[Array, Array]) -> tuple:
    method = solve if shared.rows.l1_ratio is None else solve_with_l1
    solution = method(shared.fitter.loss, *_pose(items, shared), *stopping)
    return _read(items, shared, solution)


def _targets_and_weights(items: _Items, shared: _Shared, shares: Array) -> tuple[Array, Array]:
    xp, rows = namespace(shares), shared.rows
    weights = (shares * rows.weight[None])[items.slot]
    weights *= shared.counts[items.label]
    if shared.fitter.per_parent:
        on = rows.Y.T[items.parents.argmax(1)] * items.parents.any(1, keepdims=True)
        weights *= xp.where(items.parent_value[:, None] == 1, on, 1 - on)
    return rows.Y.T[items.label], weights


def _label_columns(items: _Items, shared: _Shared) -> tuple[Any, Bool[Array, "B c"]]:
    """Which labels are the block's columns, and which of those each regression may see."""
    xp, count = namespace(items), len(items.slot)
    if not shared.has_label_weights:
        return slice(0), items.parents[:, :0]
    if items.listed is None:
        return slice(None), items.parents
    own = xp.repeat(xp.eye(count, bool), items.listed.shape[1], axis=1)
    return items.listed.ravel(), own & (items.listed.ravel() >= 0)[None]


@staged
def _pose(items: _Items, shared: _Shared) -> tuple[Inputs, Problems, Float[Array, "B p"]]:
    """The block's inputs, its problems, and their start."""
    xp, rows, penalty = namespace(items), shared.rows, shared.penalty
    count, (n, d), m = len(items.slot), rows.Y.shape, rows.X.shape[1]
    targets, weights = _targets_and_weights(items, shared, shared.shares)
    ones = xp.vecdot(weights, targets)
    varies = (ones > 0) & (xp.vecdot(weights, 1 - targets) > 0)

    # For each part of the coefficients: which are free, the penalty, and the start.
    parts: list[tuple] = [(xp.ones((count, m), bool), penalty.features, items.start[:, :m])]
    blocks, squares, width = [rows.design.matrix], [rows.design.squares], m
    if (relational := rows.relational) is not None:
        blocks, squares = [*blocks, relational.values], [*squares, shared.relational_squares]
        strength = (relational.penalty + relational.scale * penalty.neighbours)[items.label]
        width += strength.shape[1]
        parts.append((relational.visible[items.label], strength, items.start[:, m:width]))
    picked, visible = _label_columns(items, shared)
    columns = [rows.Y.T[picked]]
    parts.append((visible, penalty.labels, items.start[:, width : width + d][:, picked]))
    if shared.fitter.bonus:
        columns.append(xp.maximum(1 - xp.floats(items.parents) @ rows.Y.T, 0))
        own = xp.eye(count, bool) & items.parents.any(1, keepdims=True)
        parts.append((own, xp.minimum(penalty.labels, BONUS_PENALTY), items.start[:, -2:-1]))
    parts.append((xp.ones((count, 1), bool), 0, items.start[:, -1:]))
    last = xp.concatenate([*columns, xp.ones((1, n))]).T

    free = xp.concatenate([seen for seen, _, _ in parts], axis=1)
    strengths = xp.concatenate([xp.full(seen.shape, x) for seen, x, _ in parts], axis=1)
    start = rows.design.enter(
        xp.concatenate([xp.where(seen, x, 0) for seen, _, x in parts], axis=1)
    )
    prior = None
    if rows.own_scores:
        own_score = (items.label[:, None] == xp.arange(free.shape[1])[None]) & varies[:, None]
        prior = rows.design.enter(xp.floats(own_score))
    inputs = Inputs((*blocks, last), (*squares, last**2), rows.design.axes)
    problems = Problems(targets, weights, free & varies[:, None], strengths, prior)
    if (ratio := rows.l1_ratio) is not None:
        # The relational inputs have penalties that are scaled for squares.
        place = xp.arange(free.shape[1])[None]
        ratio = ratio * ((place < m) | (place >= width))
        problems = problems._replace(penalty=(1 - ratio) * strengths, l1=ratio * strengths)
    return inputs, problems, start


@staged
def _read(items: _Items, shared: _Shared, solution: Solution) -> tuple:
    """The block's coefficients in a conditional's layout, and how each regression went."""
    xp, rows, fitter = namespace(items), shared.rows, shared.fitter
    count, d = items.parents.shape
    coefficients = rows.design.leave(solution.coefficients)
    picked, visible = _label_columns(items, shared)
    end = coefficients.shape[1] - 1 - count * fitter.bonus
    parts = [coefficients[:, : end - visible.shape[1]]]
    on_columns = coefficients[:, end - visible.shape[1] : end] * visible
    if items.listed is not None:
        parts.append(on_columns @ xp.floats(picked[:, None] == xp.arange(d)[None]))
    elif not fitter.per_parent:
        parts.append(on_columns if shared.has_label_weights else xp.zeros((count, d)))
    if fitter.bonus:
        parts.append(xp.diagonal(coefficients[:, end:-1])[:, None])
    held_out_loss = None
    if shared.held_out is not None:
        targets, weights = _targets_and_weights(items, shared, shared.held_out)
        held_out_loss = xp.vecdot(weights, fitter.loss.value(solution.scores, targets))
    packed = xp.concatenate([*parts, coefficients[:, -1:]], axis=1)
    return packed, solution.converged, solution.steps, held_out_loss


@staged
def _collect(start: Any, found: tuple, active: Array | None) -> Regressions:
    """Idle slots get zeros."""
    xp, shape, m = namespace(start), start.intercept.shape, start.weights.shape[-1]

    def by_slot(values: Array | None) -> Any:
        if values is None:
            return None
        values = values.reshape(*shape, *values.shape[1:])
        if active is None:
            return values
        return xp.where(active.reshape(-1, *(1,) * (values.ndim - 1)), values, values.dtype.type(0))

    packed, *report = map(by_slot, found)
    weights, intercept = packed[..., :m], packed[..., -1]
    if isinstance(start, PerParent):
        return Regressions(PerParent(weights, intercept, start.loss), *report)
    parts = weights, packed[..., m : m + shape[1]], intercept, start.loss
    if isinstance(start, LinearWithBonus):
        return Regressions(LinearWithBonus(*parts, bonus=packed[..., -2]), *report)
    return Regressions(Linear(*parts), *report)
