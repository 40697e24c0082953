"""Fitting a shortlist: how far to trust chains, members and counts about whole label sets."""

from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse
from jaxtyping import Bool, Float
from scipy.special import log_expit

from ..models import SHARE_FLOOR, Shortlist
from ..solvers import namespace, real
from ._members import Judges
from ._rows import Rows

LENGTH = 128
PENALTY = 2.0


class Listing(NamedTuple):
    """A shortlist, the committee's part in its scores, and the judges' mean `−ln P(y | x)`."""

    shortlist: Shortlist
    on_shares: Float[np.ndarray, " V"]
    set_scores: Float[np.ndarray, " S"]
    loss: float


def fit_shortlist(
    rows: Rows,
    judges: Judges,
    label_sets: Bool[np.ndarray, "S d"],
    by_experts: Float[np.ndarray, "J S+1"],
    shares: list[Float[np.ndarray, "J S"]],
) -> Listing:
    """The weights under which the judges' label sets are most probable.

    `by_experts` has the log-probability of each listed set, and last of the judge's own. These and
    the `shares` are out of fold. A set's count leaves out the judge's unit in the same way, so a
    set that only the judge has is not on its list.
    """
    xp, weight, unit = namespace(), np.asarray(rows.weight, float), np.asarray(rows.unit)
    n_sets, classes = judges.n_sets, np.minimum(judges.classes, judges.n_sets)
    weight = weight / weight[weight > 0].mean()
    by_unit = scipy.sparse.csr_array((weight, (unit, classes)), (len(unit), n_sets + 1))[:, :-1]
    counts = by_unit.sum(0)
    others = (counts[None] - by_unit[unit[judges.rows]].toarray()).astype(real())
    stake, alone = weight[judges.rows], by_experts[:, -1]

    def by_count(counts: np.ndarray) -> list[np.ndarray]:
        sizes = np.broadcast_to(label_sets.sum(1, dtype=real()), counts.shape)
        return [np.log(np.maximum(counts, 1e-3) / real().type(weight.sum())), sizes]

    terms = [by_experts[:, :-1], *(np.log(x + SHARE_FLOOR) for x in shares), *by_count(others)]
    start = np.r_[0.6, np.full(len(shares), 0.5 / max(len(shares), 1)), 0, 0, 0, 0]
    first = sum(real().type(x) * term for x, term in zip(start, terms, strict=False))
    places = xp.largest(np.where(others > 1e-6, first, -np.inf), LENGTH)
    inputs = np.stack([np.take_along_axis(term, places, axis=1) for term in terms], axis=2)
    absent = np.where(np.take_along_axis(others, places, axis=1) > 1e-6, 0, -1e4).astype(real())
    is_own, is_empty = places == classes[judges.rows, None], absent.max(1) < 0
    is_listed = (is_own & (absent == 0)).any(1)
    own = (inputs * is_own[..., None]).sum(1)

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        weights, (slope, level) = theta[:-2], theta[-2:]
        scores = inputs @ weights.astype(real()) + absent
        total = xp.logsumexp(scores)
        mean = (np.exp(scores - total[:, None])[:, None] @ inputs)[:, 0]
        odds = np.where(is_empty, -30, slope * total + level)
        listed = np.where(is_listed, log_expit(odds) + own @ weights - total, -np.inf)
        both = np.logaddexp(listed, log_expit(-odds) + alone)
        owed = np.exp(listed - both)
        on_odds = stake * (owed - np.exp(log_expit(odds))) * ~is_empty
        on_weights = (stake * owed) @ (own - mean) + slope * on_odds @ mean
        gradient, away = np.r_[on_weights, on_odds @ total, on_odds.sum()], theta - start
        penalty = PENALTY * np.r_[np.ones(len(theta) - 1), 0.05]
        return penalty @ away**2 / 2 - stake @ both, penalty * away - gradient

    # A set that the rules forbid has a log-probability of −∞, which needs a positive weight.
    bounds = [(0.05, None), *[(0, None)] * len(shares), *[(None, None)] * 4]
    found: Any = scipy.optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}
    )
    theta: Any = found.x.astype(real())
    set_scores = theta[-4:-2] @ np.stack(by_count(counts.astype(real())))
    shortlist = Shortlist(label_sets, np.asarray(theta[0]), theta[-2:], LENGTH)  # pyright: ignore
    return Listing(shortlist, theta[1:-4], set_scores, found.fun / stake.sum())
