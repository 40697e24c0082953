"""Learning a tree, a chain or a sparse graph of labels from weighted rows."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..models._conditionals import Linear
from ..models._mixture import map_arrays
from ..models._structure import Structure, chain, independent, tree
from ..solvers._batch import Problem, solve
from ..solvers._blocks import block_size, map_blocks
from ..solvers._compile import compiled
from ..solvers._losses import Logistic
from ._branching import maximum_branching
from ._penalties import SEARCH_TOLERANCE, first_guess
from ._regressions import LOGISTIC, ConditionalName, Family, family_named, regress
from ._rows import Penalty, Rows, inner_folds, penalties, rows_of


class Learner(Protocol):
    """Any function of this form can learn the structure of an expert."""

    def __call__(
        self, X: Any, Y: Float[Array, "n d"], sample_weight: Float[Array, " n"], /, *, key: Any
    ) -> Structure: ...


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
    return search_tree(
        family_named(conditional), rows, _or_guess(rows, penalty, label_penalty), key
    )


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
    return search_chain(rows, _or_guess(rows, penalty, label_penalty), key)


def parent_gains(
    X: Any, Y: Any, sample_weight: Any = None, *, key: PRNGKeyArray
) -> Float[Array, "d d"]:
    """About how much log-likelihood label `i` gains, beyond `x`, from label `j` as a parent.

    It takes one fit of independent labels and two matrix products: a cheap guide for learners.
    """
    rows = rows_of(X, Y, sample_weight)
    return _parent_gains(rows, _or_guess(rows, None, None), key)


def _or_guess(rows: Rows, penalty: ArrayLike | None, label_penalty: ArrayLike | None) -> Penalty:
    guess = first_guess(rows)
    return penalties(
        guess[0] if penalty is None else penalty,
        guess[1] if label_penalty is None else label_penalty,
    )


def _independent_fits(
    rows: Rows, held_out: Float[Array, "F n"], penalty: Penalty
) -> tuple[Linear, Float[Array, "d n"]]:
    """Each label fitted alone in each fold, and its logits, out of fold where a row is in one."""
    alone = map_arrays(lambda leaf: jnp.stack([leaf] * len(held_out)), independent(rows.Y.shape[1]))
    fitted, _ = regress(
        LOGISTIC, alone, rows, 1 - held_out, penalty, tolerance=SEARCH_TOLERANCE, max_steps=60
    )
    assert isinstance(fitted, Linear)
    logits = jax.lax.map(lambda fold: fold.encode(rows.X).T, fitted)
    return fitted, jnp.take_along_axis(logits, held_out.argmax(0)[None, None], axis=0)[0]


@compiled
def _parent_gains(rows: Rows, penalty: Penalty, key: PRNGKeyArray) -> Float[Array, "d d"]:
    _, logits = _independent_fits(rows, inner_folds(rows, key=key), penalty)
    return _screen(rows, logits, penalty)


def _screen(rows: Rows, logits: Float[Array, "d n"], penalty: Penalty) -> Float[Array, "d d"]:
    """The score test of each parent's residual, with a variance that holds for rare labels too."""
    weights = jnp.where(rows.observed.T, rows.weight[None], 0)
    probability = jax.nn.sigmoid(logits)
    residuals = jnp.where(rows.observed.T, rows.Y.T - probability, 0)
    slope = (weights * residuals) @ residuals.T
    spread = weights * (probability * (1 - probability) + residuals**2) / 2
    gains = slope**2 / (2 * (spread @ (residuals**2).T + penalty.labels) + 1e-30)
    return jnp.where(jnp.eye(len(gains), dtype=bool), 0, gains)


@compiled
def search_tree(family: Family, rows: Rows, penalty: Penalty, key: PRNGKeyArray) -> Structure:
    """`learn_tree` on prepared rows."""
    d = rows.Y.shape[1]
    if d == 1:
        return tree(jnp.array([-1]))
    held_out = inner_folds(rows, key=key)
    alone, logits = _independent_fits(rows, held_out, penalty)
    screened = _screen(rows, logits, penalty) - jnp.eye(d)
    _, candidates = jax.lax.top_k(screened, d - 1 if d <= 8 else 4 if d <= 128 else 2)
    # A label as its own candidate stands for no parent.
    candidates = jnp.concatenate([jnp.arange(d)[:, None], candidates.astype(int)], axis=1)
    inputs = rows.Y[:, :0] if family.per_parent else rows.Y

    def describe(item: Int[Array, " 4"]) -> Problem:
        label, choice, fold, value = item
        parent = candidates[label, choice]
        targets, weights = rows.column(label)
        if family.per_parent:
            on = jnp.where(parent == label, 0, rows.Y.T[parent])
            weights = weights * jnp.where(value == 1, on, 1 - on)
        visible = (jnp.arange(inputs.shape[1]) == parent) & (parent != label)
        train, test = weights * (1 - held_out[fold]), weights * held_out[fold]
        return Problem(targets, train, visible, penalty.features, penalty.labels, test)

    shape = (*candidates.shape, len(held_out), 2 if family.per_parent else 1)
    items = jnp.indices(shape).reshape(4, -1).T
    start = None
    if family == LOGISTIC:
        parts = [alone.weights, alone.label_weights, alone.intercept[..., None]]
        start = jnp.concatenate(parts, axis=-1)[items[:, 2], items[:, 0]]
    solution = solve(
        rows.design,
        inputs,
        family.loss,
        describe,
        items,
        start=start,
        tolerance=SEARCH_TOLERANCE,
        max_steps=60,
        memory_budget=rows.memory_budget,
    )
    assert solution.held_out_loss is not None
    loss = solution.held_out_loss.reshape(shape).sum((2, 3))
    gain = jnp.full((d, d), -1.0).at[jnp.arange(d)[:, None], candidates].set(loss[:, :1] - loss)
    return tree(maximum_branching(gain))


@compiled
def search_chain(rows: Rows, penalty: Penalty, key: PRNGKeyArray) -> Structure:
    """`learn_chain` on prepared rows."""
    n, d = rows.Y.shape
    _, logits = _independent_fits(rows, inner_folds(rows, key=key), penalty)
    targets, weights = rows.Y.T, jnp.where(rows.observed.T, rows.weight[None], 0)
    loss, steps = Logistic(), 3 if d <= 64 else 1

    def mean_loss(logits: Array, targets: Array, weights: Array) -> Float[Array, " b"]:
        return (weights * loss.value(logits, targets)).sum(1) / (weights.sum(1) + 1e-30)

    def append(state: tuple, _: None) -> tuple[tuple, Array]:
        logits, losses, waiting = state
        label = jnp.where(waiting, losses, jnp.inf).argmin()
        # Only what is surprising about the new label tells the others anything.
        surprise = jnp.where(weights[label] > 0, targets[label] - jax.nn.sigmoid(logits[label]), 0)

        def correct(block: tuple) -> tuple[Array, Array]:
            logits, targets, weights = block
            for _ in range(steps):
                residuals, curvature = loss.derivatives(logits, targets)
                slope = (weights * residuals) @ surprise
                newton = slope / ((weights * curvature) @ surprise**2 + penalty.labels + 1e-30)
                logits = logits - jnp.clip(newton, -3, 3)[:, None] * surprise[None]
            return logits, mean_loss(logits, targets, weights)

        size = block_size(d, 4 * n, rows.memory_budget, at_most=max(16, 2**19 // n))
        logits, losses = map_blocks(correct, (logits, targets, weights), size)
        return (logits, losses, waiting.at[label].set(False)), label

    state = logits, mean_loss(logits, targets, weights), jnp.ones(d, bool)
    return chain(jax.lax.scan(append, state, None, d)[1])
