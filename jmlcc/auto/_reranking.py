"""Fitting the reranker: how far to trust chains, members and counts about whole label sets."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float

from .._backend import Array, host_step, real, xp
from ..fitting import Rows
from ..models import PROBABILITY_FLOOR, Reranker
from ._members import ListedSets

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
    listed: ListedSets,
    by_experts: Float[np.ndarray, "J S+1"],
    of_sets: list[Float[Array, "J S"]],
) -> Reranking:
    """The weights under which the validation rows' label sets are most probable.

    `by_experts` has the log-probability of each listed set, and last of the row's own. These and
    the members' `of_sets` are out of fold. A set's count leaves out the row's own group in the
    same way, so a set that only that group has is no candidate for it.

    A set's score is linear in its log-probability under the experts and under each member, the log
    of its frequency, and its size. The parameters are those weights, then the reranker's `gate`.
    """
    from scipy.optimize import minimize
    from scipy.special import log_expit

    weight = np.asarray(rows.weight, float)
    weight = weight / weight[weight > 0].mean()
    group = np.asarray(rows.group)
    classes = np.minimum(listed.classes, listed.n_sets)
    validation = listed.validation_rows
    shape = len(group), listed.n_sets + 1
    by_group = scipy.sparse.csr_array((weight, (group, classes)), shape)[:, :-1]
    counts = by_group.sum(0)
    in_other_groups = (counts[None] - by_group[group[validation]].toarray()).astype(real())
    sample_weight = weight[validation]

    def frequency_and_size(counts: np.ndarray) -> list[np.ndarray]:
        sizes = np.broadcast_to(listed.label_sets.sum(1, dtype=real()), counts.shape)
        return [np.log(np.maximum(counts, 1e-3) / real().type(weight.sum())), sizes]

    terms = [
        by_experts[:, :-1],
        *(np.log(probabilities + PROBABILITY_FLOOR) for probabilities in of_sets),
        *frequency_and_size(in_other_groups),
    ]
    start = np.r_[0.6, np.full(len(of_sets), 0.5 / max(len(of_sets), 1)), 0, 0, 0, 0]

    # Each row's candidates are chosen once, by the starting weights.
    first_scores = sum(real().type(x) * term for x, term in zip(start[:-2], terms, strict=True))
    is_seen = in_other_groups > 1e-6
    candidates = np.argsort(np.where(is_seen, -first_scores, np.inf))[:, :LENGTH]
    inputs = np.stack([np.take_along_axis(term, candidates, axis=1) for term in terms], axis=2)
    is_seen = np.take_along_axis(is_seen, candidates, axis=1)
    mask = np.where(is_seen, 0, -1e4).astype(real())
    has_candidates = is_seen.any(1)
    is_true = candidates == classes[validation, None]
    is_truth_listed = (is_true & is_seen).any(1)
    true_inputs = (inputs * is_true[..., None]).sum(1)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The penalised `−ln P(y | x)`, and its gradient."""
        weights = parameters[:-2]
        slope, intercept = parameters[-2:]
        scores = inputs @ weights.astype(real()) + mask
        log_normaliser = xp.logsumexp(scores)
        gate = np.where(has_candidates, slope * log_normaliser + intercept, -30)
        reranked = log_expit(gate) + true_inputs @ weights - log_normaliser
        reranked = np.where(is_truth_listed, reranked, -np.inf)
        log_prob = np.logaddexp(reranked, log_expit(-gate) + by_experts[:, -1])

        responsibility = np.exp(reranked - log_prob)
        mean_inputs = (np.exp(scores - log_normaliser[:, None])[:, None] @ inputs)[:, 0]
        on_gate = sample_weight * (responsibility - np.exp(log_expit(gate))) * has_candidates
        on_weights = (sample_weight * responsibility) @ (true_inputs - mean_inputs)
        on_weights += slope * on_gate @ mean_inputs
        gradient = np.r_[on_weights, on_gate @ log_normaliser, on_gate.sum()]

        moved = parameters - start
        penalty = PENALTY * np.r_[np.ones(len(parameters) - 1), 0.05]
        return penalty @ moved**2 / 2 - sample_weight @ log_prob, penalty * moved - gradient

    # A set that the rules forbid has a log-probability of −∞, which needs a positive weight.
    bounds = [(0.05, None), *[(0, None)] * len(of_sets), *[(None, None)] * 4]
    found = minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6}
    )
    on_experts, on_members, on_counts, gate = np.split(found.x.astype(real()), [1, -4, -2])
    return Reranking(
        reranker=Reranker(listed.label_sets, on_experts.reshape(()), gate, LENGTH),
        on_sets=on_members,
        set_scores=on_counts @ np.stack(frequency_and_size(counts.astype(real()))),
        loss=found.fun / sample_weight.sum(),
    )
