"""Many masked, weighted regressions over one shared matrix, solved a block at a time."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from ._blocks import MEMORY_BUDGET, block_size, map_blocks
from ._descent import descend
from ._design import Design
from ._losses import BinaryLoss, Softmax
from ._objective import Objective
from ._sparse import CACHED_COLUMNS, Matrix, SparseMatrix, append_columns

TOLERANCE = 1e-7
MAX_STEPS = 500


class Problem(NamedTuple):
    """One regression on all `m` features and on the `visible` ones of `q` further inputs."""

    targets: Float[Array, " n"]
    weights: Float[Array, " n"]
    visible: Bool[Array, " q"]
    feature_penalty: Float[Array, ""]
    input_penalty: Float[Array, ""] | Float[Array, " q"]
    held_out: Float[Array, " n"] | None = None
    """Row weights under which to report the solution's loss."""
    fixed: Float[Array, " q"] | None = None
    """The coefficients of the inputs that are not visible, which give an offset. None means 0."""


class Solution(NamedTuple):
    """Coefficients are `[features, further inputs, intercept]`, and fixed where not visible."""

    coefficients: Float[Array, "B p"]
    converged: Bool[Array, " B"]
    steps: Int[Array, " B"]
    held_out_loss: Float[Array, " B"] | None


def solve(
    design: Design,
    inputs: Float[Array, "n q"],
    loss: BinaryLoss,
    describe: Callable[[PyTree], Problem],
    items: PyTree,
    *,
    start: Float[Array, "B p"] | None = None,
    count: Int[Array, ""] | None = None,
    tolerance: float | Array = TOLERANCE,
    max_steps: int | Array = MAX_STEPS,
    memory_budget: int = MEMORY_BUDGET,
) -> Solution:
    """Solve `describe(item)` for each item along the leading axis of `items`.

    Problems are described block by block, so no array of `n` rows by `B` problems ever exists.
    Only the first `count` are sure to be solved. Targets that are all alike have no finite
    optimum: such a problem keeps its `start`, or else the rate `(ones + ½) / (rows + 1)`.
    """
    matrix = _with_intercept(design.matrix, inputs)
    m, (n, p) = len(design.mean), matrix.shape

    def solve_block(block: tuple[PyTree, Float[Array, "b p"] | None]) -> Solution:
        items, start = block
        problems = jax.vmap(describe)(items)
        ones = (problems.weights * problems.targets).sum(1)
        zeros = (problems.weights * (1 - problems.targets)).sum(1)
        varies = (ones > 0) & (zeros > 0)
        visible, penalty = jax.vmap(lambda problem: _columns(problem, m))(problems)
        if start is None:
            row = jnp.clip(problems.weights.max(1), 1e-30, 1)
            rate = jnp.clip((ones + row / 2) / (ones + zeros + row), 1e-7, 1 - 1e-7)
            start = jnp.zeros_like(penalty).at[:, -1].set(loss.intercept(rate))
        else:
            start = design.enter(jnp.where(visible, start, 0))
        if problems.fixed is not None:
            is_fixed = ~problems.visible & varies[:, None]
            start = start.at[:, m:-1].add(jnp.where(is_fixed, problems.fixed, 0))
        free = visible & varies[:, None]
        objective = Objective(
            matrix, loss, problems.targets, problems.weights, penalty, free, design.axes
        )
        coefficients, scores, converged, steps = descend(objective, start, tolerance, max_steps)
        held_out_loss = None
        if problems.held_out is not None:
            held_out_loss = (problems.held_out * loss.value(scores, problems.targets)).sum(1)
        steps = jnp.full(len(converged), steps)
        return Solution(design.leave(coefficients), converged, steps, held_out_loss)

    total = len(jax.tree.leaves(items)[0])
    if isinstance(matrix, SparseMatrix):
        floats, at_most = 8 * n + 12 * p + matrix.n_chunks, CACHED_COLUMNS
    else:
        floats, at_most = 8 * n + 12 * p, 256 if count is None else 32
    size = block_size(total, floats, memory_budget, at_most=at_most)
    return map_blocks(solve_block, (items, start), size, count)


def solve_softmax(
    design: Design,
    targets: Float[Array, "K n"],
    weights: Float[Array, " n"],
    active: Bool[Array, " K"],
    penalty: Float[Array, ""],
    start: Float[Array, "K m+1"],
    *,
    tolerance: float | Array = TOLERANCE,
    max_steps: int | Array = MAX_STEPS,
) -> Float[Array, "K m+1"]:
    """Softmax regression onto soft targets, over the active classes."""
    objective = Objective(
        _with_intercept(design.matrix),
        Softmax(active),
        targets,
        jnp.broadcast_to(weights, targets.shape),
        jnp.full_like(start, penalty).at[:, -1].set(0),
        jnp.broadcast_to(active[:, None], start.shape),
        design.axes,
    )
    return design.leave(descend(objective, design.enter(start), tolerance, max_steps)[0])


def _with_intercept(matrix: Matrix, *inputs: Float[Array, "n q"]) -> Matrix:
    return append_columns(matrix, *inputs, jnp.ones((matrix.shape[0], 1)))


def _columns(problem: Problem, m: int) -> tuple[Bool[Array, " p"], Float[Array, " p"]]:
    """Which coefficients a problem has, and the penalty on each."""
    visible = [jnp.ones(m, bool), problem.visible, jnp.ones(1, bool)]
    penalty = [
        jnp.full(m, problem.feature_penalty),
        jnp.broadcast_to(problem.input_penalty, problem.visible.shape),
        jnp.zeros(1),
    ]
    return jnp.concatenate(visible), jnp.concatenate(penalty)
