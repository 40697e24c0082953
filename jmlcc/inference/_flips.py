"""How well each label fits the features and the other labels of its row."""

import math

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, PRNGKeyArray

from .._backend import Array, ArrayOrSparse, Features, Seed, runs_in_numpy, seed_of, xp
from ..models import Model, may_have_unknown, require_probabilities
from ._batches import JointAtRows, infer, query
from ._joint import Joint
from ._particles import resample

DRAWS = 8
TRIES = 16


@query
def flip_odds(
    model: Model,
    X: Features,
    *,
    known: ArrayOrSparse,
    key: PRNGKeyArray,
    mesh: Mesh | None,
    memory_budget: int,
) -> Float[Array, "n d"]:
    """For each known label, the log-odds that it has the other value, given all the rest.

    The features' part is computed once for each row. Unknown labels are averaged over by sampling.
    To turn on a label that excludes others is also to turn those off.
    """
    require_probabilities(model)
    seed = seed_of(key) if may_have_unknown(known) else None
    return infer(_flip_odds, model, X, known, mesh, seed=seed)


@runs_in_numpy
def _flip_odds(batch: JointAtRows, seed: Seed | None) -> Float[Array, "n d"]:
    K, _, d = batch.joint.shape
    is_tree = batch.joint.tree is not None
    of_sets = _on_trees if is_tree else _by_scoring

    def on_block(joint: Joint, known: Array) -> Array:
        if seed is None:
            return of_sets(joint, known)
        drawn = resample(joint, known, xp.zeros(known.shape[0], int), DRAWS, TRIES, seed)
        odds = xp.scan(lambda _, y: (_, of_sets(joint, y)), None, drawn.swapaxes(0, 1))[1]
        return xp.logsumexp(odds, axis=0) - math.log(DRAWS)

    sets = (4 if is_tree else d) + (0 if seed is None else DRAWS * TRIES)
    return batch.map(on_block, 6 * K * sets * (d + batch.joint.state_size))


def _by_scoring(joint: Joint, y: Float[Array, "n d"]) -> Float[Array, "n d"]:
    d = y.shape[1]
    rules = joint.rules
    flipped = abs(y[:, None] - xp.eye(d)[None])
    if rules is None or not rules.others_in_group.size:
        return joint.log_prob(flipped) - joint.log_prob(y[:, None])
    excludes = (rules.as_matrix(rules.others_in_group).toarray() > 0)[None]
    flipped = xp.where(excludes & (y == 0)[:, :, None], 0, flipped)
    odds = joint.log_prob(flipped) - joint.log_prob(y[:, None])
    # A label that is on is also wrong if one that excludes it is right.
    instead = xp.where(excludes & (y == 1)[:, :, None], odds[:, None], -np.inf)
    return xp.logaddexp(odds, xp.logsumexp(instead))


def _on_trees(joint: Joint, y: Float[Array, "n d"]) -> Float[Array, "n d"]:
    """A flip changes only the label's own factor and its children's."""
    K, n, d = joint.shape
    parent = joint.tree
    assert parent is not None
    both = joint.logits.every(joint.codes, xp.stack([xp.zeros(d), xp.ones(d)])[None, None])
    is_on = ((y[:, parent] == 1) & (parent >= 0)[None]).swapaxes(0, 1)
    logits, otherwise = (xp.where(x, both[:, :, 1], both[:, :, 0]) for x in (is_on, ~is_on))
    sign = 1 - 2 * y[None]
    factors = -xp.softplus(sign * logits)
    changes = (-xp.softplus(sign * otherwise) - factors).mT.reshape(K * d, n)
    places = (parent % (d + 1) + (d + 1) * xp.arange(K)[:, None]).ravel()
    of_children = xp.segment_sum(changes, places, K * (d + 1)).reshape(K, d + 1, n)
    log_probs = factors.sum(2)
    odds = sign * logits + of_children[:, :d].mT
    if joint.empty_set is not None:
        size = y.sum(1, keepdims=True)
        before = joint.empty_set.log_factors((size == 0)[None])
        odds = odds + joint.empty_set.log_factors(size[None] + sign == 0) - before
        log_probs = log_probs + before[..., 0]
    log_responsibilities = xp.log_softmax(joint.log_weights + log_probs, axis=0)
    return xp.logsumexp(log_responsibilities[..., None] + odds, axis=0)
