"""Scaling sparse features by how much they matter, since most words say nothing of any label."""

from typing import Any

from jaxtyping import Array, Float

from ..models import Standardize, Structure
from ..solvers import Seed, cond, is_traced, moments, namespace, staged, while_loop
from ._fitters import fit_expert
from ._penalties import SEARCH_TOLERANCE, cross_validate
from ._regressions import LOGISTIC
from ._rows import Penalty, Rows

PENALTY_FACTORS = (1, 3)


def scale_by_relevance(
    structure: Structure, rows: Rows, penalty: Penalty, seed: Seed
) -> tuple[tuple[Standardize, ...], Rows, Penalty]:
    """A feature map, the rows under it and their penalty; or no map, if that validates better.

    Each feature is scaled by its largest weight in a first fit: one step towards a group lasso.
    Every inner fold finds its own scales, since ones that had seen its rows would always win.
    """
    held_out = rows.search_folds(seed)[:3]

    def stronger(factor: Any) -> Penalty:
        return penalty._replace(features=factor * penalty.features)

    def add_fold(state: tuple) -> tuple:
        fold, losses = state
        judged = _fold(held_out, fold)
        plain = cross_validate(LOGISTIC, structure, rows, judged, penalty)
        scaled = rows.mapped(relevance_scaling(rows, plain.conditionals.weights[0], 1 - judged[0]))
        trials = [
            cross_validate(LOGISTIC, structure, scaled, judged, stronger(x))
            for x in PENALTY_FACTORS
        ]
        found = [trial.loss for trial in (plain, *trials)]
        return fold + 1, losses + namespace(found).stack(found)

    def fitted_scaling() -> Standardize:
        expert: Any = fit_expert(
            LOGISTIC, structure, rows, penalty, seed, tolerance=SEARCH_TOLERANCE
        )[0]
        return relevance_scaling(rows, expert.conditional.weights, 1)

    state = namespace().asarray(0), namespace().zeros(1 + len(PENALTY_FACTORS))
    best = while_loop(lambda state: state[0] < len(held_out), add_fold, state)[1].argmin()
    if not is_traced(best) and best == 0:
        return (), rows, penalty
    scaling = cond(best > 0, fitted_scaling, Standardize(None, namespace().ones(rows.X.shape[1])))
    factor = namespace(best).floats((1, *PENALTY_FACTORS))[best]
    return (scaling,), rows.mapped(scaling), stronger(factor)


@staged
def _fold(held_out: Float[Array, "F n"], fold: Array) -> Float[Array, "1 n"]:
    return held_out[fold][None]


@staged
def relevance_scaling(rows: Rows, weights: Float[Array, "d m"], share: Any) -> Standardize:
    """Each feature by its largest weight. The total variance stays, and so does the penalty."""
    relevance = abs(weights).max(0) + 1e-6
    variance = moments(rows.X, rows.weight * share)[1] + 1e-12
    return Standardize(None, (variance @ relevance**2 / variance.sum()) ** 0.5 / relevance)
