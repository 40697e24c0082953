"""The searches for a tree and for a chain, on prepared rows."""

from __future__ import annotations

from typing import NamedTuple

from jaxtyping import Bool, Float

from .. import _backend as backend
from .. import fitting
from .._backend import Array, Seed, xp
from ..fitting import Convex, Fitter, Penalties, Rows, Task
from ..models import Linear, Structure, chain_of, no_parents, tree_of
from ..solvers import Logistic
from ._branching import maximum_branching


def _fit_without_parents(
    fitter: Convex, rows: Rows, held_out: Float[Array, "F n"], penalties: Penalties
) -> tuple[Linear, Float[Array, "d n"]]:
    """Each label's regression in each fold, and its logits, out of fold where a row is in one."""
    independent = no_parents(rows.Y.shape[1], 0)
    trial = fitting.cross_validate(fitter.logistic, independent, rows, held_out, penalties)
    by_fold = fitting.as_linear(trial.conditionals)
    return by_fold, fitting.out_of_fold(by_fold, rows.X, held_out).T


@backend.step
def screened_gains(rows: Rows, seed: Seed) -> Float[Array, "d d"]:
    """`parent_gains`."""
    penalties = fitting.first_guess(rows)
    _, logits = _fit_without_parents(fitting.LOGISTIC, rows, rows.search_folds(seed), penalties)
    return _score_test(rows, logits, penalties)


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


@backend.step
def search_tree(fitter: Fitter, rows: Rows, penalties: Penalties, seed: Seed) -> Structure:
    """`learn_tree`. Candidates are scored by the fitter's linear stand-in."""
    d = rows.Y.shape[1]
    if d == 1:
        return no_parents(1, 1)
    convex = fitter.linear
    held_out = rows.search_folds(seed)
    without_parents, logits = _fit_without_parents(convex, rows, held_out, penalties)
    screened = _score_test(rows, logits, penalties) - _never_parents(rows) - xp.eye(d)
    n_candidates = d - 1 if d <= 8 else 4 if d <= 128 else 2
    candidates = xp.argtopk(screened, n_candidates).T

    # There is a fit for each choice of parents in each fold. The first choice is to have none.
    choices = xp.concatenate([xp.filled((1, d), -1, int), candidates])
    parent = xp.repeat(choices, len(held_out), axis=0)
    lists = xp.stack([parent, 0 * parent - 1], axis=2)
    trees = Structure(None, xp.broadcast_to(xp.arange(d), parent.shape), 1, lists=lists)
    folds, start = backend.map_arrays(
        lambda leaf: xp.concatenate([leaf] * len(choices)), (held_out, without_parents)
    )
    task = Task(trees, 1 - folds, penalties, start if convex.is_logistic else None, held_out=folds)
    task = task._replace(start=convex.start(rows, task))
    losses = convex.fit(rows, task, fitting.SEARCH_TOLERANCE, fitting.SEARCH_STEPS).held_out_loss
    assert losses is not None
    loss = losses.reshape(len(choices), len(held_out), d, -1).sum((1, 3))
    gains = xp.write(xp.filled((d, d), -1), (xp.arange(d)[None], candidates), loss[:1] - loss[1:])
    return tree_of(maximum_branching(xp.where(_never_parents(rows), -1, gains)))


class _Appending(NamedTuple):
    """The labels that are `waiting` for a place, with their logits and losses given the others."""

    logits: Float[Array, "d n"]
    losses: Float[Array, " d"]
    waiting: Bool[Array, " d"]


@backend.step
def search_chain(fitter: Fitter, rows: Rows, penalties: Penalties, seed: Seed) -> Structure:
    """`learn_chain`, which always goes by logistic regressions."""
    _, logits = _fit_without_parents(fitter.linear, rows, rows.search_folds(seed), penalties)
    logits = xp.ascontiguousarray(logits)
    n, d = rows.Y.shape
    loss = Logistic()
    targets = rows.Y.T
    weights = rows.counts.T * rows.weight[None]
    totals = weights.sum(1) + 1e-30
    size = backend.block_size(8 * n, on_cpu=max(8, 2**17 // n))

    def correct(
        block: tuple[Array, Array, Array], surprise: Float[Array, " n"]
    ) -> tuple[Array, Array]:
        """Some labels' logits and losses, once each has a weight on the new label's surprise."""
        logits, targets, weights = block

        def newton_step(logits: Array, _: Array) -> tuple[Array, None]:
            residuals, curvature = loss.derivatives(logits, targets, weights)
            newton = residuals @ surprise / (curvature @ surprise**2 + penalties["labels"] + 1e-30)
            return logits - xp.clip(newton, -3, 3)[:, None] * surprise[None], None

        logits, _ = xp.scan(newton_step, logits, xp.arange(3 if d <= 64 else 1))
        return logits, loss.value(logits, targets, weights)

    def append(state: _Appending, _: Array) -> tuple[_Appending, Array]:
        label = xp.where(state.waiting, xp.nan_to_num(state.losses / totals), xp.inf).argmin()
        # Only what is surprising about the new label tells the others anything.
        surprise = (weights[label] > 0) * (targets[label] - xp.sigmoid(state.logits[label]))
        waiting = xp.write(state.waiting, label, False)
        by_label = state.logits, targets, weights
        logits, losses = backend.map_blocks(correct, by_label, surprise, size=size, where=waiting)
        return _Appending(logits, losses, waiting), label

    start = _Appending(logits, loss.value(logits, targets, weights), xp.ones(d, bool))
    _, order = xp.scan(append, start, xp.arange(d))
    return chain_of(order)
