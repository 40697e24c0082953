"""The searches for a tree and for a chain, on prepared rows."""

from __future__ import annotations

from jaxtyping import Bool, Float

from .. import fitting
from .._backend import Array, Seed, block_size, map_arrays, map_blocks, step, xp
from ..fitting import Convex, Fitter, Penalties, Rows, Task
from ..models import Linear, Structure, chain_of, no_parents, tree_of
from ..solvers import Logistic
from ._branching import maximum_branching


def _fit_alone(
    rows: Rows, held_out: Float[Array, "F n"], penalties: Penalties
) -> tuple[Linear, Float[Array, "d n"]]:
    """Each label fitted alone in each fold, and its logits, out of fold where a row is in one."""
    alone = no_parents(rows.Y.shape[1], 0)
    fitted = fitting.as_linear(
        fitting.cross_validate(fitting.LOGISTIC, alone, rows, held_out, penalties).conditionals
    )
    return fitted, fitting.out_of_fold(fitted, rows.X, held_out).T


@step
def screened_gains(rows: Rows, seed: Seed) -> Float[Array, "d d"]:
    """`parent_gains`."""
    penalties = fitting.first_guess(rows)
    return _score_test(rows, _fit_alone(rows, rows.search_folds(seed), penalties)[1], penalties)


def _score_test(
    rows: Rows, logits: Float[Array, "d n"], penalties: Penalties
) -> Float[Array, "d d"]:
    """The score test of each parent's residual, with a variance that holds for rare labels too."""
    weights = rows.counts.T * rows.weight[None]
    probability = xp.sigmoid(logits)
    residuals = rows.observed.T * (rows.Y.T - probability)
    slope = (weights * residuals) @ residuals.T
    spread = weights * (probability * (1 - probability) + residuals**2) / 2
    gains = slope**2 / (2 * (spread @ (residuals**2).T + penalties["labels"]) + 1e-30)
    return xp.where(_never_parents(rows), 0, gains)


def _never_parents(rows: Rows) -> Bool[Array, "d d"]:
    """A label itself, and the other classes of its softmax."""
    first = xp.arange(rows.Y.shape[1]) if rows.rules is None else xp.asarray(rows.rules.first_class)
    return first[:, None] == first[None]


@step
def search_tree(fitter: Fitter, rows: Rows, penalties: Penalties, seed: Seed) -> Structure:
    """`learn_tree`. Candidates are scored by linear conditionals, the fitter's if it has those."""
    if (d := rows.Y.shape[1]) == 1:
        return no_parents(1, 1)
    held_out = rows.search_folds(seed)
    fitter = fitter if isinstance(fitter, Convex) else fitting.LOGISTIC
    alone, logits = _fit_alone(rows, held_out, penalties)
    gains = _score_test(rows, logits, penalties) - _never_parents(rows) - xp.eye(d)
    best = xp.argtopk(gains, d - 1 if d <= 8 else 4 if d <= 128 else 2).T

    # There is a slot for each candidate, the first being no parent, in each fold.
    parent = xp.repeat(xp.concatenate([xp.filled((1, d), -1, int), best]), len(held_out), axis=0)
    lists = xp.stack([parent, 0 * parent - 1], axis=2)
    order = xp.broadcast_to(xp.arange(d), parent.shape)
    held_out, alone = map_arrays(
        lambda leaf: xp.concatenate([leaf] * (1 + len(best))), (held_out, alone)
    )
    start = alone if fitter.own is None and fitter == fitting.LOGISTIC else None
    task = Task(
        Structure(None, order, 1, lists=lists), 1 - held_out, penalties, start, None, held_out
    )
    task = task._replace(start=fitter.start(rows, task))
    losses = fitter.fit(rows, task, fitting.SEARCH_TOLERANCE, fitting.SEARCH_STEPS).held_out_loss
    assert losses is not None
    loss = losses.reshape(1 + len(best), len(losses) // (1 + len(best)), d, -1).sum((1, 3))
    gains = xp.write(xp.filled((d, d), -1), (xp.arange(d)[None], best), loss[:1] - loss[1:])
    return tree_of(maximum_branching(xp.where(_never_parents(rows), -1, gains)))


@step
def search_chain(fitter: Fitter, rows: Rows, penalties: Penalties, seed: Seed) -> Structure:
    """`learn_chain`, which always goes by logistic regressions."""
    logits = xp.ascontiguousarray(_fit_alone(rows, rows.search_folds(seed), penalties)[1])
    n, d = rows.Y.shape
    loss = Logistic()
    targets = rows.Y.T
    weights = rows.counts.T * rows.weight[None]
    totals = weights.sum(1) + 1e-30
    size = block_size(8 * n, rows.memory_budget, on_cpu=max(8, 2**17 // n))

    def correct(block: tuple, surprise: Float[Array, " n"]) -> tuple[Array, Array]:
        logits, targets, weights = block

        def newton_step(logits: Array, _: Array) -> tuple[Array, None]:
            residuals, curvature = loss.derivatives(logits, targets, weights)
            newton = residuals @ surprise / (curvature @ surprise**2 + penalties["labels"] + 1e-30)
            return logits - xp.clip(newton, -3, 3)[:, None] * surprise[None], None

        logits = xp.scan(newton_step, logits, xp.arange(3 if d <= 64 else 1))[0]
        return logits, loss.value(logits, targets, weights)

    def append(state: tuple, _: Array) -> tuple[tuple, Array]:
        logits, losses, waiting = state
        label = xp.where(waiting, xp.nan_to_num(losses / totals), xp.inf).argmin()
        # Only what is surprising about the new label tells the others anything.
        surprise = (weights[label] > 0) * (targets[label] - xp.sigmoid(logits[label]))
        waiting = xp.write(waiting, label, False)
        block = logits, targets, weights
        return (*map_blocks(correct, block, surprise, size=size, where=waiting), waiting), label

    state = logits, loss.value(logits, targets, weights), xp.ones(d, bool)
    return chain_of(xp.scan(append, state, xp.arange(d))[1])
