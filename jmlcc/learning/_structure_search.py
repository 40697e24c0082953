"""Learning a tree or a chain of labels from weighted rows."""

from typing import Any, Protocol

from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..models import Linear, Structure, chain_of, map_arrays, no_parents, obeying, tree_of
from ..solvers import (
    Logistic,
    Seed,
    block_size,
    is_traced,
    key_of,
    map_blocks,
    namespace,
    public,
    seed_of,
    staged,
    to_device,
    uniform,
)
from ._branching import maximum_branching
from ._condensing import out_of_fold
from ._fitters import ConditionalName, Fitter, convex_named
from ._penalties import SEARCH_STEPS, SEARCH_TOLERANCE, cross_validate, first_guess
from ._regressions import LOGISTIC, Convex, regress
from ._rows import Penalty, Rows, penalties, rows_of


class Learner(Protocol):
    """Any function of this form can learn the structure of an expert."""

    def __call__(
        self, X: Any, Y: Float[Array, "n d"], sample_weight: Float[Array, " n"], /, *, key: Any
    ) -> Structure: ...


@public
def learn_tree(
    X: Any,
    Y: Any,
    sample_weight: Any = None,
    *,
    key: PRNGKeyArray,
    penalty: ArrayLike | None = None,
    label_penalty: ArrayLike | None = None,
    conditional: ConditionalName = "linear",
) -> Structure:
    """The forest with the best weighted, cross-validated conditional log-likelihood.

    Each label is scored alone and with each candidate parent, and the maximum branching is taken.
    Past 8 labels, the candidates are those with the greatest `parent_gains`. The penalties default
    to a guess from the features' variance.
    """
    rows = rows_of(X, Y, sample_weight)
    strengths = _or_guess(rows, penalty, label_penalty)
    return search_tree(convex_named(conditional), rows, strengths, seed_of(key))


@public
def learn_chain(
    X: Any,
    Y: Any,
    sample_weight: Any = None,
    *,
    key: PRNGKeyArray,
    penalty: ArrayLike | None = None,
    label_penalty: ArrayLike | None = None,
) -> Structure:
    """The chain that appends, greedily, the label best predicted from `x` and the labels so far.

    The features are fitted once, by cross-validation. Each appended label then corrects the logits
    of the others, so the whole search costs `O(n·d²)` whatever the number of features.
    """
    rows = rows_of(X, Y, sample_weight)
    return search_chain(rows, _or_guess(rows, penalty, label_penalty), seed_of(key))


@public
def parent_gains(
    X: Any, Y: Any, sample_weight: Any = None, *, key: PRNGKeyArray
) -> Float[Array, "d d"]:
    """About how much log-likelihood label `i` gains, beyond `x`, from label `j` as a parent.

    It takes one fit of independent labels and two matrix products: a cheap guide for learners.
    """
    rows = rows_of(X, Y, sample_weight)
    penalty = first_guess(rows)
    _, logits = _fit_alone(rows, rows.search_folds(seed_of(key)), penalty, 0)
    return _screen(rows, logits, penalty)


@public
def random_chain(X: Any, Y: Any, sample_weight: Any = None, *, key: PRNGKeyArray) -> Structure:
    """A chain in a random order."""
    return _random_chain(seed_of(key), Y.shape[1])


@staged
def _random_chain(seed: Seed, d: int) -> Structure:
    xp = namespace(seed)
    return chain_of(xp.argsort(uniform(seed, xp.arange(d))))


def learn_structure(
    learner: Learner | Structure, fitter: Fitter, rows: Rows, penalty: Penalty, seed: Seed
) -> Structure:
    """A learner's structure, under the rows' rules."""
    return obeying(_learned(learner, fitter, rows, penalty, seed), rows.rules)


def _learned(
    learner: Learner | Structure, fitter: Fitter, rows: Rows, penalty: Penalty, seed: Seed
) -> Structure:
    """Our own learners reuse the prepared rows and the chosen penalties."""
    if learner is learn_chain:
        return search_chain(rows, penalty, seed)
    if learner is learn_tree:
        return search_tree(fitter if isinstance(fitter, Convex) else LOGISTIC, rows, penalty, seed)
    if learner is random_chain:
        return _random_chain(seed, rows.Y.shape[1])
    structure = learner
    if not isinstance(structure, Structure):
        structure = structure(*to_device((rows.X, rows.Y, rows.weight)), key=key_of(seed))
    if not isinstance(structure, Structure):
        raise ValueError(f"A learner returns a jmlcc.Structure, not {type(structure).__name__}.")
    if not is_traced(structure) and not structure.valid:
        raise ValueError("The structure has a cycle, or an order that puts a parent last.")
    return structure


def _or_guess(rows: Rows, penalty: ArrayLike | None, label_penalty: ArrayLike | None) -> Penalty:
    guess = first_guess(rows)
    return penalties(
        guess.features if penalty is None else penalty,
        guess.labels if label_penalty is None else label_penalty,
    )


def _fit_alone(
    rows: Rows, held_out: Float[Array, "F n"], penalty: Penalty, max_parents: int | None
) -> tuple[Linear, Float[Array, "d n"]]:
    """Each label fitted alone in each fold, and its logits, out of fold where a row is in one.

    With the `max_parents` of the structure to come, the solver's program is the same as for that.
    """
    alone = no_parents(rows.Y.shape[1], max_parents)
    fitted = cross_validate(LOGISTIC, alone, rows, held_out, penalty).conditionals
    return fitted, out_of_fold(fitted, rows.X, held_out).T


@staged
def _screen(rows: Rows, logits: Float[Array, "d n"], penalty: Penalty) -> Float[Array, "d d"]:
    """The score test of each parent's residual, with a variance that holds for rare labels too."""
    xp = namespace(logits)
    weights, probability = rows.counts.T * rows.weight[None], xp.sigmoid(logits)
    residuals = rows.observed.T * (rows.Y.T - probability)
    slope = (weights * residuals) @ residuals.T
    spread = weights * (probability * (1 - probability) + residuals**2) / 2
    gains = slope**2 / (2 * (spread @ (residuals**2).T + penalty.labels) + 1e-30)
    return xp.where(xp.eye(len(gains), bool), 0, gains)


def search_tree(fitter: Convex, rows: Rows, penalty: Penalty, seed: Seed) -> Structure:
    """`learn_tree` on prepared rows."""
    if rows.Y.shape[1] == 1:
        return no_parents(1, 1)
    held_out = rows.search_folds(seed)
    alone, logits = _fit_alone(rows, held_out, penalty, 1)
    candidates, structures, held_out, start = _candidates(
        _screen(rows, logits, penalty), held_out, alone
    )
    fitted = regress(
        fitter,
        structures,
        rows,
        1 - held_out,
        penalty,
        held_out=held_out,
        start=start if fitter == LOGISTIC else None,
        active=held_out.any(1),
        tolerance=SEARCH_TOLERANCE,
        max_steps=SEARCH_STEPS,
    )
    return _best_tree(candidates, fitted.held_out_loss)


@staged
def _candidates(
    gains: Float[Array, "d d"], held_out: Float[Array, "F n"], alone: Linear
) -> tuple[Int[Array, "C d"], Structure, Float[Array, "C*F n"], Linear]:
    """Each label's candidate parents, the first being none, and a slot for each in each fold."""
    xp, d = namespace(gains), len(gains)
    best = xp.largest(gains - xp.eye(d), d - 1 if d <= 8 else 4 if d <= 128 else 2).T
    candidates = xp.concatenate([xp.full((1, d), -1, int), best])
    parent = xp.repeat(candidates, len(held_out), axis=0)
    order = xp.broadcast_to(xp.arange(d), parent.shape)
    structures = Structure(None, order, 1, lists=xp.stack([parent, 0 * parent - 1], axis=2))
    tiled = map_arrays(lambda leaf: xp.concatenate([leaf] * len(candidates)), (held_out, alone))
    return candidates, structures, *tiled


@staged
def _best_tree(candidates: Int[Array, "C d"], losses: Any) -> Structure:
    xp, (count, d) = namespace(candidates), candidates.shape
    loss = losses.reshape(count, len(losses) // count, d, -1).sum((1, 3))
    place = xp.arange(d)[None], candidates[1:]
    return tree_of(maximum_branching(xp.write(xp.full((d, d), -1), place, loss[:1] - loss[1:])))


def search_chain(rows: Rows, penalty: Penalty, seed: Seed) -> Structure:
    """`learn_chain` on prepared rows."""
    max_parents = 0 if namespace(rows.Y).is_host else None
    _, logits = _fit_alone(rows, rows.search_folds(seed), penalty, max_parents)
    return _order_greedily(rows, logits, penalty)


@staged
def _order_greedily(rows: Rows, logits: Float[Array, "d n"], penalty: Penalty) -> Structure:
    xp, (n, d), loss = namespace(logits), rows.Y.shape, Logistic()
    targets, weights = rows.Y.T, rows.counts.T * rows.weight[None]
    totals, cached = weights.sum(1) + 1e-30, max(8, 2**17 // n)
    size = block_size(8 * n, rows.memory_budget, on_processor=cached, arrays=logits)

    def correct(block: tuple, surprise: Float[Array, " n"]) -> tuple[Array, Array]:
        logits, targets, weights = block
        for _ in range(3 if d <= 64 else 1):
            residuals, curvature = loss.derivatives(logits, targets, weights)
            newton = residuals @ surprise / (curvature @ surprise**2 + penalty.labels + 1e-30)
            logits = logits - xp.clip(newton, -3, 3)[:, None] * surprise[None]
        return logits, xp.vecdot(weights, loss.value(logits, targets))

    def append(state: tuple, _: Array) -> tuple[tuple, Array]:
        logits, losses, waiting = state
        label = xp.where(waiting, xp.nan_to_num(losses / totals), xp.inf).argmin()
        # Only what is surprising about the new label tells the others anything.
        surprise = (weights[label] > 0) * (targets[label] - xp.sigmoid(logits[label]))
        waiting = xp.write(waiting, label, False)
        block = logits, targets, weights
        return (*map_blocks(correct, block, surprise, size=size, where=waiting), waiting), label

    logits = xp.by_rows(logits)
    state = logits, xp.vecdot(weights, loss.value(logits, targets)), xp.ones(d, bool)
    return chain_of(xp.scan(append, state, xp.arange(d))[1])
