"""Fitting the reranker: how far to trust chains, members and counts about whole label sets."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float

from .._backend import Array, host_step, real, xp
from ..fitting import Rows
from ..models import PROBABILITY_FLOOR, Reranker
from ._members import ValidationRows

LENGTH = 128
PENALTY = 2.0


class Reranking(NamedTuple):
    """A reranker, the ensemble's part in its scores, and the validation mean of `−ln P(y | x)`."""

    reranker: Reranker
    on_sets: Float[np.ndarray, " V"]
    set_scores: Float[np.ndarray, " S"]
    loss: float


@host_step
def fit_reranker(
    rows: Rows,
    validation: ValidationRows,
    label_sets: Bool[Array, "S d"],
    by_experts: Float[np.ndarray, "J S+1"],
    of_sets: list[Float[Array, "J S"]],
) -> Reranking:
    """The weights under which the validation rows' label sets are most probable.

    `by_experts` has the log-probability of each listed set, and last of the row's own. These and
    the members' `of_sets` are out of fold. A set's count leaves out the row's own group in the
    same way, so a set that only that group has is no candidate for it.
    """
    from scipy.optimize import minimize
    from scipy.special import log_expit

    weight = np.asarray(rows.weight, float)
    group = np.asarray(rows.group)
    n_sets = validation.n_sets
    classes = np.minimum(validation.classes, validation.n_sets)
    weight = weight / weight[weight > 0].mean()
    by_group = scipy.sparse.csr_array((weight, (group, classes)), (len(group), n_sets + 1))[:, :-1]
    counts = by_group.sum(0)
    others = (counts[None] - by_group[group[validation.rows]].toarray()).astype(real())
    sample_weight = weight[validation.rows]
    alone = by_experts[:, -1]

    def by_count(counts: np.ndarray) -> list[np.ndarray]:
        sizes = np.broadcast_to(label_sets.sum(1, dtype=real()), counts.shape)
        return [np.log(np.maximum(counts, 1e-3) / real().type(weight.sum())), sizes]

    terms = [
        by_experts[:, :-1],
        *(np.log(x + PROBABILITY_FLOOR) for x in of_sets),
        *by_count(others),
    ]
    start = np.r_[0.6, np.full(len(of_sets), 0.5 / max(len(of_sets), 1)), 0, 0, 0, 0]
    first = sum(real().type(x) * term for x, term in zip(start, terms, strict=False))
    places = np.argsort(np.where(others > 1e-6, -first, np.inf))[:, :LENGTH]
    inputs = np.stack([np.take_along_axis(term, places, axis=1) for term in terms], axis=2)
    absent = np.where(np.take_along_axis(others, places, axis=1) > 1e-6, 0, -1e4).astype(real())
    is_own = places == classes[validation.rows, None]
    is_empty = absent.max(1) < 0
    is_listed = (is_own & (absent == 0)).any(1)
    own = (inputs * is_own[..., None]).sum(1)

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        weights = theta[:-2]
        slope, level = theta[-2:]
        scores = inputs @ weights.astype(real()) + absent
        total = xp.logsumexp(scores)
        mean = (np.exp(scores - total[:, None])[:, None] @ inputs)[:, 0]
        odds = np.where(is_empty, -30, slope * total + level)
        listed = np.where(is_listed, log_expit(odds) + own @ weights - total, -np.inf)
        both = np.logaddexp(listed, log_expit(-odds) + alone)
        responsibility = np.exp(listed - both)
        on_odds = sample_weight * (responsibility - np.exp(log_expit(odds))) * ~is_empty
        on_weights = (sample_weight * responsibility) @ (own - mean) + slope * on_odds @ mean
        gradient = np.r_[on_weights, on_odds @ total, on_odds.sum()]
        away = theta - start
        penalty = PENALTY * np.r_[np.ones(len(theta) - 1), 0.05]
        return penalty @ away**2 / 2 - sample_weight @ both, penalty * away - gradient

    # A set that the rules forbid has a log-probability of −∞, which needs a positive weight.
    bounds = [(0.05, None), *[(0, None)] * len(of_sets), *[(None, None)] * 4]
    found = minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}
    )
    theta = found.x.astype(real())
    set_scores = theta[-4:-2] @ np.stack(by_count(counts.astype(real())))
    reranker = Reranker(label_sets, np.asarray(theta[0]), theta[-2:], LENGTH)
    return Reranking(reranker, theta[1:-4], set_scores, found.fun / sample_weight.sum())
