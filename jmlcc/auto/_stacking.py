"""Stacking: the weights of the members' log-odds, from their predictions out of fold."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from .._backend import Array, host_step, in_threads, real, xp
from ..fitting import Rows
from ..models import MANY, MAX_LOGIT
from ..solvers import Logistic

SHARED_PENALTY = 4.0
OWN_PENALTY = 100.0
OWN_PENALTY_AMONG_MANY = 30.0
"""Hundreds of labels differ more in how far the features foretell them, so they share less."""
NEWTON_STEPS = 8

_Local = Sequence[np.ndarray]
"""An objective's value, gradient and Hessian at a point."""


@host_step
def stacking_weights(
    logits: list[Float[Array, "n d"]], rows: Rows
) -> tuple[Float[np.ndarray, "M d"], Float[np.ndarray, " d"], Float[np.ndarray, "n d"]]:
    """The members' weights on each label, the intercepts, and the log-odds that they give.

    A member counts by how far it departs from a label's rate. All labels first share weights,
    which are never negative. A label then moves from those as far as its own rows warrant.
    """
    from scipy.optimize import lsq_linear

    Y = np.asarray(rows.Y).T
    count = len(logits)
    weight = np.asarray(rows.weight)
    counts = (np.asarray(rows.observed) * (weight / weight[weight > 0].mean())[:, None]).T
    base = xp.floats(Logistic().intercept((np.vecdot(counts, Y) + 0.5) / (counts.sum(1) + 1)))
    blocks = np.array_split(np.arange(len(Y)), min(len(Y), 1 + Y.size * count // 2**20))

    def inputs(labels: np.ndarray) -> Float[np.ndarray, "b M+1 n"]:
        own = [each.T[labels].clip(-MAX_LOGIT, MAX_LOGIT) - base[labels, None] for each in logits]
        return np.stack([*own, np.ones_like(own[0])], axis=1)

    def measure(weights: Float[np.ndarray, "d M+1"]) -> list[np.ndarray]:
        """Each label's loss, gradient and Hessian, and its log-odds."""

        def on_block(labels: np.ndarray) -> tuple:
            X = inputs(labels)
            y = Y[labels]
            sample_weight = counts[labels]
            scores = (weights[labels, None].astype(real()) @ X)[:, 0] + base[labels, None]
            probability = xp.sigmoid(scores)
            loss = np.vecdot(sample_weight, xp.softplus((1 - 2 * y) * scores))
            hessian = (X * (sample_weight * probability * (1 - probability))[:, None]) @ X.mT
            return loss, np.vecdot(X, (sample_weight * (probability - y))[:, None]), hessian, scores

        return [np.concatenate(part) for part in zip(*in_threads(on_block, blocks), strict=True)]

    def shared(weights: Float[np.ndarray, " M+1"]) -> _Local:
        found = measure(np.tile(weights, (len(Y), 1)))[:3]
        loss, gradient, hessian = (x.sum(0, float)[None] for x in found)
        return _penalised(loss, gradient, hessian, weights - even, SHARED_PENALTY)

    def non_negative_step(
        weights: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
    ) -> np.ndarray:
        root = np.linalg.cholesky(hessian[0] + 1e-5 * np.diag(hessian[0].diagonal()))
        target = root.T @ weights[0] - np.linalg.solve(root, gradient[0])
        lowest = np.r_[np.zeros(count), -np.inf]
        return lsq_linear(root.T, target, (lowest, np.inf), "bvls").x - weights

    def free_step(_: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        return -np.linalg.solve(hessian, gradient[..., None])[..., 0]

    even = np.r_[np.full(count, 1 / count), 0]
    common = _descend(lambda weights: shared(weights[0]), non_negative_step, even[None])
    # A member that no label needs is left out, and need not be kept.
    is_kept = np.r_[common[0, :-1] > 0, True]
    penalty = np.where(is_kept, OWN_PENALTY_AMONG_MANY if len(Y) > MANY else OWN_PENALTY, 1e12)

    def own(weights: Float[np.ndarray, "d M+1"]) -> _Local:
        loss, gradient, hessian, _ = measure(weights)
        return _penalised(loss, gradient, hessian, weights - common, penalty)

    weights = _descend(own, free_step, np.tile(common, (len(Y), 1))) * is_kept
    intercept = weights[:, -1] + base * (1 - weights[:, :-1].sum(1))
    return weights[:, :-1].T.astype(real()), intercept.astype(real()), measure(weights)[3].T


def _penalised(
    loss: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    away: np.ndarray,
    penalty: float | np.ndarray,
) -> _Local:
    extra = penalty * np.eye(away.shape[-1])
    return loss + (penalty * away**2).sum(-1) / 2, gradient + penalty * away, hessian + extra


def _descend(
    measure: Callable[[np.ndarray], _Local],
    step: Callable[..., np.ndarray],
    weights: Float[np.ndarray, "B p"],
) -> np.ndarray:
    """Newton's method on `B` problems. A step that does not lower a loss is halved next time."""
    found = measure(weights)
    length = np.ones((len(weights), 1))
    for _ in range(NEWTON_STEPS):
        tried = weights + length * step(weights, *found[1:])
        fresh = measure(tried)
        better = fresh[0] <= found[0]
        if (abs(fresh[0] - found[0]) < 1e-4 * found[0]).all():
            return tried
        weights = np.where(better[:, None], tried, weights)
        length = length / (2 - better[:, None])
        found = [np.where(better, new.T, old.T).T for new, old in zip(fresh, found, strict=True)]
    return weights
