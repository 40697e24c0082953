"""Blending several scores of each label, under weights that all the labels share.

A few labelled nodes cannot tell each label how far to trust each score. They can tell all the
labels together, since that takes one weight for each kind of score.
"""

from __future__ import annotations

from typing import NamedTuple

from jaxtyping import Float

from .. import _backend as backend
from .._backend import Array, xp
from ..fitting import Rows

NEWTON_STEPS = 8
STEP_LENGTHS = (1.0, 0.3, 0.05, 0.0)
PENALTY = 0.1
"""On the intercepts. It keeps that of a label which no node has finite."""
LEAST_GAIN = 3.0
"""Further scores must take so many nats off the loss. Two that are noise take about one."""


class Blend(NamedTuple):
    """`logits = Σ_s weights_s · scores_s + intercept`, with no weight below 0."""

    weights: Float[Array, " S"]
    intercept: Float[Array, " d"]

    def logits(self, scores: Float[Array, "S n d"]) -> Float[Array, "n d"]:
        return xp.tensordot(self.weights, scores, 1) + self.intercept[None]


@backend.step
def fit_blend(scores: Float[Array, "S n d"], rows: Rows) -> tuple[Blend, Float[Array, ""]]:
    """The likeliest blend of scores out of fold, and its gain over the first score alone.

    The gain is a share of the loss, or 0 if it could be chance.
    """
    blend, loss = _likeliest(scores, rows)
    _, loss_of_first = _likeliest(scores[:1], rows)
    return blend, xp.where(loss_of_first - loss > LEAST_GAIN, 1 - loss / loss_of_first, 0)


def _likeliest(scores: Float[Array, "S n d"], rows: Rows) -> tuple[Blend, Float[Array, ""]]:
    """Logistic regression by projected Newton steps, and its loss."""
    Y = rows.Y
    weight = rows.weight * (rows.weight > 0).sum() / rows.weight.sum()
    counts = weight[:, None] * rows.observed
    total = counts.sum(0)
    rate = ((counts * Y).sum(0) + 0.5) / (total + 1)
    base = xp.log(rate / (1 - rate))
    scores = xp.where(counts[None] > 0, scores, 0)
    centre = (scores * counts[None]).sum(1) / (total + 1e-30)[None]
    scores = scores - centre[:, None]

    def loss(blend: Blend) -> Float[Array, ""]:
        misfit = (counts * xp.softplus((1 - 2 * Y) * blend.logits(scores))).sum()
        return misfit + PENALTY / 2 * ((blend.intercept - base) ** 2).sum()

    def newton_step(blend: Blend, _: Array) -> tuple[Blend, None]:
        probability = xp.sigmoid(blend.logits(scores))
        residual = counts * (probability - Y)
        curvature = counts * probability * (1 - probability)
        slope = xp.tensordot(scores, residual, 2)
        own_slope = residual.sum(0) + PENALTY * (blend.intercept - base)
        own_curvature = curvature.sum(0) + PENALTY

        # The intercepts are independent given the weights, and are eliminated.
        weighted = scores * curvature[None]
        coupling = weighted.sum(1)
        eliminated = coupling / own_curvature[None]
        hessian = xp.tensordot(weighted, scores, ((1, 2), (1, 2))) - eliminated @ coupling.T
        slope = slope - eliminated @ own_slope
        is_free = (blend.weights > 0) | (slope < 0)
        damping = xp.diag(1e-4 * xp.diagonal(hessian) + 1e-3)
        hessian = xp.where(is_free[:, None] & is_free[None], hessian, 0) + damping
        step = -xp.linalg.solve(hessian, slope * is_free)

        def try_length(_: None, length: Float[Array, ""]) -> tuple[None, tuple[Blend, Array]]:
            weights = xp.maximum(blend.weights + length * step, 0)
            own_step = (length * own_slope + (weights - blend.weights) @ coupling) / own_curvature
            tried = Blend(weights, blend.intercept - own_step)
            return None, (tried, loss(tried))

        tried, losses = xp.scan(try_length, None, xp.floats(STEP_LENGTHS))[1]
        return backend.item(tried, losses.argmin()), None

    start = Blend(xp.zeros(len(scores)), base)
    blend = xp.scan(newton_step, start, xp.arange(NEWTON_STEPS))[0]
    return Blend(blend.weights, blend.intercept - blend.weights @ centre), loss(blend)
