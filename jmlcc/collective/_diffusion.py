"""Evidence from further than two hops: features and known labels, diffused over the graph.

Both spread by personalised PageRank, `H ← α·S·H + (1 − α)·H₀`, where `S` is the normalised
adjacency with self-loops. A step is one product with each relation, so the cost is linear in the
edges. Each gives one score for each label, which a training node gets from the fold that hides it.
"""

from __future__ import annotations

from typing import NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Float

from .. import _backend as backend
from .._backend import Array, Matrix, Seed, xp
from ..fitting import predict_held_out
from ._aggregates import Labels, label_rates, log_odds
from ._graph import Graph
from ._nodes import Nodes

FEATURE_DAMPING = 0.85
FEATURE_STEPS = 4
LABEL_DAMPING = 0.9
LABEL_STEPS = 8
"""`α`, and the number of steps, for the features and for the labels."""
PRIOR_MASS = 1e-3
"""A node's odds are smoothed towards a label's rate, as if so much had reached it at that rate."""

MOST_COMPONENTS = 256
FEWEST_COMPONENTS = 32
MOST_CELLS = 2**24
"""Many features are cut to their leading components: fewer, where nodes or features are many."""
LEAST_LENGTH = 0.03
"""Diffused rows get length 1, unless they are about this short, and so have no clear direction."""
RIDGE_PENALTIES = tuple(2.0**power for power in range(8, -5, -1))
"""In units of a row's variance. The strongest comes first, and so wins a tie."""


def diffuse(
    graph: Graph, start: Float[Array, "n c"], damping: float, n_steps: int
) -> Float[Array, "n c"]:
    """Personalised PageRank over all the relations together, with edges running both ways."""

    def around(values: Float[Array, "n c"]) -> Float[Array, "n c"]:
        for_self = values
        for A in graph.relations:
            for_self = for_self + (A @ values) / A.unit
        return for_self

    degrees = around(xp.ones((len(start), 1)))
    # With `G = H / √degrees`, a step needs one scaling in place of two.
    first = start / degrees**0.5
    restart = (1 - damping) * first

    def step(values: Float[Array, "n c"], _: Array) -> tuple[Float[Array, "n c"], None]:
        return around(values) * (damping / degrees) + restart, None

    return xp.scan(step, first, xp.arange(n_steps))[0] * degrees**0.5


@backend.step
def label_scores(graph: Graph, known: Labels, rate: Float[Array, " d"], whole: bool) -> Labels:
    """The log-odds of each label among the known ones that reach a node.

    `whole` says that no node has only some of its labels known.
    """
    is_known = xp.floats(~xp.isnan(known[:, :1] if whole else known))
    start = xp.hstack([xp.floats(known == 1), is_known])
    mass = diffuse(graph, start, LABEL_DAMPING, LABEL_STEPS) / PRIOR_MASS
    ones, total = xp.split(mass, [len(rate)], axis=1)
    return log_odds(ones, total, rate)


@backend.step
def label_scores_out_of_fold(
    graph: Graph, known: Labels, folds: Float[Array, "F n"], whole: bool
) -> Labels:
    """`label_scores` at each labelled node, with the labels of its whole fold hidden."""

    def add_fold(scores: Labels, held_out: Float[Array, " n"]) -> tuple[Labels, None]:
        is_hidden = held_out[:, None] > 0
        seen = xp.where(is_hidden, xp.nan, known)
        found = label_scores(graph, seen, label_rates(seen), whole)
        return xp.where(is_hidden, found, scores), None

    return xp.scan(add_fold, xp.zeros(known.shape), folds)[0]


@backend.runs_in_numpy
class FeatureDiffusion(eqx.Module):
    """A ridge regression of the labels on the diffused features.

    Attributes:
        components: The leading directions of the training graph's features, if they are many.
        length: The length of a usual row of features.
        n_later_maps: How many of a model's last feature maps come after the features that it reads.
    """

    components: Float[Array, "m r"] | None
    length: Float[Array, ""]
    weights: Float[Array, "r d"]
    intercept: Float[Array, " d"]
    n_later_maps: int = eqx.field(static=True, default=0)

    def __call__(self, X: Matrix, graph: Graph) -> Labels:
        """How far each label's probability is estimated to be from its rate."""
        diffused = _diffused_features(X, graph, self.components, self.length)
        return diffused @ self.weights + self.intercept[None]


def fit_feature_diffusion(nodes: Nodes, seed: Seed) -> tuple[FeatureDiffusion, Labels]:
    """The regression, and each labelled node's scores out of fold."""
    X = nodes.X
    sample = nodes._replace(X=nodes.Y[:, :0], columns=None).sample()
    length = _usual_length(X, nodes.weight)
    components = _leading_components(X, length, seed)
    diffused = _diffused_features(X, nodes.graph, components, length)
    rows = sample.rows
    by_fold = _ridge_by_fold(sample.take(diffused), rows.Y, rows.weight, sample.folds)
    mean, scores = _out_of_fold(by_fold, diffused, nodes.folds)
    return FeatureDiffusion(components, length, mean.weights, mean.intercept), scores


@backend.step
def _usual_length(X: Matrix, weight: Float[Array, " n"]) -> Float[Array, ""]:
    mean = weight @ xp.where(weight > 0, backend.row_lengths(X), 0) / weight.sum()
    return xp.where(mean > 0, mean, 1)


def _bounded(X: Matrix, length: Float[Array, ""]) -> Matrix:
    """Rows of length under 1, so that no node's huge values drown those of all around it."""
    return backend.scale_rows(X, 1 / xp.hypot(backend.row_lengths(X), length))


@backend.step
def _leading_components(
    X: Matrix, length: Float[Array, ""], seed: Seed
) -> Float[Array, "m r"] | None:
    """By two rounds of subspace iteration from a random start (Halko, Martinsson and Tropp)."""
    m = X.shape[1]
    count = int(np.clip(MOST_CELLS // max(X.shape), FEWEST_COMPONENTS, MOST_COMPONENTS))
    if m <= count:
        return None
    X = _bounded(X, length)
    basis = backend.uniform(seed, xp.arange(m)[:, None], xp.arange(count)[None]) - 0.5
    for _ in range(2):
        basis = xp.linalg.qr(((X @ basis).T @ X).T)[0]
    return basis


@backend.step
def _diffused_features(
    X: Matrix, graph: Graph, components: Float[Array, "m r"] | None, length: Float[Array, ""]
) -> Float[Array, "n r"]:
    X = _bounded(X, length)
    start = backend.densify(X) if components is None else X @ components
    diffused = diffuse(graph, start, FEATURE_DAMPING, FEATURE_STEPS)
    return diffused / (xp.vecdot(diffused, diffused) + LEAST_LENGTH**2)[:, None] ** 0.5


class _Ridge(NamedTuple):
    weights: Float[Array, "*F r d"]
    intercept: Float[Array, "*F d"]


@backend.step
def _ridge_by_fold(
    X: Float[Array, "n r"], Y: Labels, weight: Float[Array, " n"], folds: Float[Array, "F n"]
) -> _Ridge:
    """A regression without each fold, under the penalty of least squared error on those folds.

    Each predicts how far the labels are from their rates, which it also takes without its fold.
    """
    weight = weight * (weight > 0).sum() / weight.sum()
    spread = X - (weight @ X / weight.sum())[None]
    variance = weight @ xp.vecdot(spread, spread) / weight.sum()
    penalties = xp.floats(RIDGE_PENALTIES) * (variance + 1e-6)

    def without(_: None, held_out: Float[Array, " n"]) -> tuple[None, tuple[_Ridge, Array]]:
        kept = weight * (1 - held_out)
        shares = kept / (kept.sum() + 1e-30)
        centre = shares @ X
        inputs = X - centre[None]
        targets = Y - (shares @ Y)[None]
        weighted = kept[:, None] * inputs
        variances, axes = xp.eigh(weighted.T @ inputs)
        shrinkage = 1 / (xp.maximum(variances, 0)[None] + penalties[:, None])
        weights = axes[None] @ (shrinkage[..., None] * (axes.T @ (weighted.T @ targets))[None])

        scored, (inputs, targets) = backend.without_zeros(weight * held_out, (inputs, targets))

        def error(_: None, weights: Float[Array, "r d"]) -> tuple[None, Float[Array, ""]]:
            return None, scored @ ((inputs @ weights - targets) ** 2).sum(1)

        return None, (_Ridge(weights, -centre @ weights), xp.scan(error, None, weights)[1])

    ridges, errors = xp.scan(without, None, folds)[1]
    return backend.item(ridges, (slice(None), errors.sum(0).argmin()))


@backend.step
def _out_of_fold(
    by_fold: _Ridge, X: Float[Array, "n r"], folds: Float[Array, "F n"]
) -> tuple[_Ridge, Labels]:
    """The mean of the regressions, and each node's scores from the one that did not see it."""
    mean = backend.map_arrays(lambda leaf: leaf.mean(0), by_fold)

    def predict(ridge: _Ridge, X: Matrix) -> Labels:
        return X @ ridge.weights + ridge.intercept[None]

    blank = xp.zeros((len(X), len(mean.intercept)))
    return mean, predict_held_out(predict, by_fold, X, folds, blank)
